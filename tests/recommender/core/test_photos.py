"""Planted photos in alternatives, duplicate detection and `hybrid`."""

from dataclasses import replace

import numpy as np
import pytest

from recommender.core.alternatives.finder import AlternativesFinder
from recommender.core.alternatives.options import AlternativesOptions
from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.data.embedding_sketch import compute_sketch, stack_sketches
from recommender.core.data.parameters import Parameters
from recommender.core.model.artifacts import load_artifact, save_artifact
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.structures.hashing import hash_id, hash_ids
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    make_event,
    make_listing,
)

DIMENSION = 384


def make_photo(subject, shot=0, noise=0.5):
    """Shots of one subject are alike. As with many encoders, every raw cosine exceeds 0.9."""
    subject_vector = np.random.default_rng(subject).normal(size=DIMENSION)
    shot_vector = np.random.default_rng([subject, shot, 1]).normal(size=DIMENSION)
    return 5 + subject_vector + noise * shot_vector


def make_lot(item_id, title, embedding, **fields):
    defaults = {"category": "home", "seller": item_id, "listed_at": NOW - 9000}
    return make_listing(item_id, title, embedding=embedding, **defaults | fields)


# They are newer than the planted listings, and share a word with the seed.
OTHERS = [
    make_lot(f"other{n}", f"vintage gadget{n} part{n}", make_photo(100 + n), listed_at=NOW - 99)
    for n in range(200)
]
SEED = make_lot("seed", "vintage brass lamp", make_photo(1))
LOOKALIKES = [
    make_lot("twin1", "desk light", make_photo(1, 1)),
    make_lot("twin2", "valaisin", make_photo(1, 2), category="other"),
]


@pytest.fixture(params=["built", "followed"])
def build_state(request, tmp_path):
    def build(listings):
        is_built = request.param == "built"
        state = ServingState.build(Model(), build_dataset(listings if is_built else [], []), NOW)
        if not is_built:
            state.upsert_listings(build_listings(listings[:-3]))
            save_artifact(state, tmp_path)
            state = load_artifact(ServingState, tmp_path)
            for listing in listings[-3:]:
                state.upsert_listings(build_listings([listing]))
        return state

    return build


def get_reasons(state, ranking):
    item_ids = state.index.item_ids.to_list()
    return {
        item_ids[row]: reason.format_text(item_ids[reason.subject_row])
        for row, reason in zip(ranking.rows, ranking.reasons, strict=True)
    }


def find_alternatives(state, seed, n=5):
    finder = AlternativesFinder(state, Clusters(), AlternativesOptions())
    request = AlternativesRequest(seed=build_listings([seed]), now=NOW, n=n)
    return get_reasons(state, finder.recommend("nuq", request).ranking)


def count_distinct_listings(state, listings):
    rows = state.index.get_rows(hash_ids(listing["item_id"] for listing in listings))
    return len(set(state.index.get_duplicate_keys(rows).tolist()))


@pytest.mark.parametrize(("dimension", "tolerance"), [(3, 0.01), (256, 0.01), (1024, 0.15)])
def test_sketches_preserve_cosines(dimension, tolerance):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(8, dimension)) + rng.normal(size=dimension)
    sketches = stack_sketches([compute_sketch(vector) for vector in vectors]).astype(float)
    expected, actual = (
        each / np.linalg.norm(each, axis=1, keepdims=True) for each in (vectors, sketches)
    )
    assert actual @ actual.T == pytest.approx(expected @ expected.T, abs=tolerance)


def test_the_stored_projection_is_unchanged():
    assert hash_id(compute_sketch(np.arange(600.0)).hex()) == -4889607088450116498


def test_alternatives_find_lookalikes_without_a_common_word(build_state):
    state = build_state([*OTHERS, SEED, *LOOKALIKES])
    reasons = list(find_alternatives(state, SEED).items())
    assert dict(reasons[:2]) == {"twin1": "Looks similar", "twin2": "Looks similar"}

    state.upsert_listings(build_listings([twin | {"embedding": None} for twin in LOOKALIKES]))
    assert not {"twin1", "twin2"} & find_alternatives(state, SEED).keys()


def test_a_photo_orders_equal_titles_and_a_missing_one_costs_nothing(build_state):
    photos = {"unlike": make_photo(2), "like": make_photo(1, 1), "none": None}
    lamps = [make_lot(name, "brass lamp", photo) for name, photo in photos.items()]
    first, *others = find_alternatives(build_state([*OTHERS, SEED, *lamps]), SEED, n=3)
    assert (first, set(others)) == ("like", {"unlike", "none"})


def test_a_placeholder_makes_no_listings_similar(build_state):
    blanks = [make_lot(f"blank{n}", f"thing{n}", make_photo(9)) for n in range(300)]
    seed = SEED | {"embedding": make_photo(9)}
    reasons = find_alternatives(build_state([*OTHERS, *blanks, seed]), seed)
    assert set(reasons.values()) == {"In common: vintage"}


@pytest.mark.parametrize(
    ("titles", "fields", "expected_count"),
    [
        (["Brass desk lamp", "Old reading light"], {}, 2),
        (["Pokemon card Pikachu", "Pokemon card Mew", "Pokemon card Eevee"], {}, 3),
        (["Lamp", "Lamp table in walnut"], {}, 2),
        (["Brass desk lamp", "Lovely brass desk lamp", "Brass lamp", "Desk lamp, brass"], {}, 1),
        (["Phone 64GB", "Unlocked phone 64GB", "Phone 128GB"], {}, 2),
        (["Wool coat XL", "Wool coat small"], {}, 2),
        (["Season 1 part 2", "Season 2 part 1"], {}, 2),
        (["Rocky II", "Rocky III"], {}, 2),
        (["Wool coat", "Warm wool coat"], {"attributes": {"size": "L"}}, 2),
        (["Brass lamp", "Old brass lamp"], {"seller": "bo"}, 2),
        (["Brass lamp", "Old brass lamp"], {"embedding": make_photo(1, 1)}, 2),
        (["Vintage lamp", "Vintage scarf", "Vintage kettle"], {}, 3),  # the seller's logo
    ],
)
def test_duplicates_by_photo(build_state, titles, fields, expected_count):
    lots = [
        make_lot(f"lot{shot}", title, make_photo(1, shot, noise=0.05), seller="ann", price=shot)
        for shot, title in enumerate(titles)
    ]
    lots[-1] |= fields
    assert count_distinct_listings(build_state([*OTHERS, *lots]), lots) == expected_count


def test_listings_stop_being_duplicates_when_other_sellers_use_their_photo(build_state):
    titles = {"short": "brass lamp", "long": "old brass lamp"}
    lots = [make_lot(*pair, make_photo(1), seller="ann") for pair in titles.items()]
    state = build_state([*OTHERS, *lots])
    assert count_distinct_listings(state, lots) == 1
    assert "long" not in find_alternatives(state, lots[0])
    assert "short" not in find_alternatives(state, lots[1])

    state.upsert_listings(build_listings([make_lot(name, name, make_photo(1)) for name in "xy"]))
    assert count_distinct_listings(state, lots) == 2


def test_a_revised_listing_keeps_its_duplicates_by_title(build_state):
    lots = [make_lot(f"lot{n}", "lamp", make_photo(n), seller="ann", price=5) for n in range(2)]
    state = build_state([*OTHERS, *lots])
    state.upsert_listings(build_listings([lot | {"description": "a", "price": 4} for lot in lots]))
    state.upsert_listings(build_listings([lots[0] | {"description": "a", "price": 3}]))
    assert count_distinct_listings(state, lots) == 2
    state.upsert_listings(build_listings([lots[1] | {"description": "a", "price": 3}]))
    assert count_distinct_listings(state, lots) == 1


def recommend_after_view(state):
    history = build_events([make_event("ann", NOW - 60, "seed")])
    request = RankingRequest(hash_id("ann"), history, NOW, n=10)
    return get_reasons(state, Engine(state, Parameters()).recommend("hybrid", request))


def test_hybrid_ranks_a_lookalike_with_fixed_weights(build_state):
    without_photo = LOOKALIKES[0] | {"item_id": "control", "embedding": None, "seller": "control"}
    reasons = recommend_after_view(build_state([*OTHERS, SEED, LOOKALIKES[0], without_photo]))
    assert reasons["twin1"] == "Looks like the “seed” you viewed"
    assert list(reasons)[:2] == ["seed", "twin1"]
    assert "Looks like" not in reasons.get("control", "")  # it may be there for variety


def test_a_network_trained_without_photos_ignores_them(market):
    model = replace(Model(), ranker=market.model.ranker)
    rankings = []
    for overrides in ({}, {"embedding": None}):
        dataset = build_dataset([lot | overrides for lot in (*OTHERS[:5], SEED, *LOOKALIKES)], [])
        rankings.append(list(recommend_after_view(ServingState.build(model, dataset, NOW))))
    assert rankings[0] == rankings[1]


def test_a_site_without_embeddings_stores_nothing(build_state):
    index = build_state([lot | {"embedding": None} for lot in OTHERS]).index
    assert (len(index.photos), index.photos.photo_by_row.size) == (0, 0)
    assert index.photo_duplicates.table.size == 0
