import numpy as np

from evaluation.benchmarks.baselines.numpy_reference import (
    DenseReference,
    ReferenceCatalogue,
    count_agreement,
)
from recommender.core.index.search_scope import build_category_scope
from recommender.core.vectors.dense import DenseSpace, TermVectors
from tests.support.datasets import NOW, make_listing
from tests.support.serving_states import build_state

LISTING_COUNT = 2000
QUERY_COUNT = 200
DIMENSIONS = 100
DEPTH = 14


def test_quantization_preserves_recall_among_nearly_identical_vectors():
    rng = np.random.default_rng(0)
    listings = [
        make_listing(f"lot-{number}", f"word{number}", listed_at=0)
        for number in range(LISTING_COUNT)
    ]
    index = build_state(listings).index
    term_count = len(index.title_terms.encoder)
    vectors = rng.normal(size=DIMENSIONS) + 0.2 * rng.normal(size=(term_count, DIMENSIONS))
    term_vectors = TermVectors(vectors.astype(np.float32), np.ones(term_count, bool), 1.0)
    space = DenseSpace.build(index, term_vectors)
    live_mask = index.get_live_mask(NOW)
    queries = index.title_terms.row_terms.take_rows(np.arange(QUERY_COUNT))
    categories = index.taxonomy.rank_categories(index.content.category[:1])

    scope = build_category_scope(index, categories, live_mask, LISTING_COUNT)
    actual = space.search_texts(queries, scope, DEPTH)
    reference = DenseReference(space, ReferenceCatalogue.from_index(index, live_mask))
    expected = reference.find_nearest(queries, categories, LISTING_COUNT, DEPTH)
    agreed_count, total_count = count_agreement(actual, expected)
    assert total_count == QUERY_COUNT * DEPTH
    assert agreed_count >= 0.99 * total_count
