import numpy as np
import pytest

from recommender.core.index.search_scope import (
    build_category_scope,
    build_full_scope,
    create_category_count_cache,
)
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.query.encoding import encode_queries
from recommender.core.vectors.sparse import SparseSpace
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing
from tests.support.serving_states import build_state


def generate_title(rng):
    return " ".join(f"w{word}" for word in rng.zipf(1.3, rng.integers(1, 7)) % 500)


@pytest.mark.parametrize("allowed_share", [1, 0.01])
def test_search_is_exact_over_many_blocks_and_a_tail(allowed_share):
    rng = np.random.default_rng(0)
    listings = [
        make_listing(f"lot-{number}", generate_title(rng), category="abc"[number % 7 % 3])
        for number in range(36_000)
    ]
    state = ServingState.build(Model(), build_dataset(listings[:26_000]), NOW)
    state.upsert_listings(build_listings(listings[26_000:]))
    index = state.index
    allowed = rng.random(len(index)) < allowed_share
    # The second scope takes the count of category 3 from the cache.
    cache = create_category_count_cache(index)
    build_category_scope(index, np.array([2, 3]), allowed, len(index), category_counts=cache)
    scope = build_category_scope(
        index, np.array([3, 1]), allowed, len(index), category_counts=cache
    )
    rows = np.flatnonzero(allowed & np.isin(index.content.category, (1, 3)))
    assert scope.listing_count == len(rows)

    queries = encode_queries(index, [generate_title(rng) for _ in range(12)])
    titles = index.title_terms.row_terms.take_rows(rows)
    neighbors = SparseSpace(index).search_texts(queries, scope, 10)
    for query in range(queries.row_count):
        terms = queries.get_row(query)
        shared_counts = np.bincount(titles.row_indexes, np.isin(titles.codes, terms))
        cosines = np.zeros(len(index) + 1)  # without a vocabulary, all terms have equal weights
        cosines[rows] = shared_counts / np.sqrt(titles.row_lengths * len(terms))
        assert neighbors.cosines[query] == pytest.approx(np.sort(cosines)[::-1][:10])
        assert neighbors.cosines[query] == pytest.approx(cosines[neighbors.rows[query]])


def test_a_term_with_zero_weight_matches_nothing():
    """The term weights of a very old view decay to exactly 0."""
    lamps = [make_listing(f"i{number}", "old brass lamp") for number in range(30)]
    index = build_state([*lamps, make_listing("vase", "vase")]).index
    queries = encode_queries(index, ["old brass lamp vase"])
    weights = np.array([0, 0, 0, 1.0])
    scope = build_full_scope(index, index.get_live_mask(NOW))
    rows = SparseSpace(index).search_weighted_terms(queries, weights, scope, 5).rows[0]
    assert index.item_ids.get_strings(rows[rows >= 0]) == ["vase"]
