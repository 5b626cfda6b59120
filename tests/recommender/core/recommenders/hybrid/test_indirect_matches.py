"""How `hybrid` recommends listings by their descriptions, and by synonyms in their titles."""

from dataclasses import replace

import pytest

from recommender.core.context.ranking_request import RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import NO_FILTER, exclude_keys
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.trainer import train_model
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    get_item_ids,
    make_event,
    make_listing,
)
from tests.support.text_model import build_text_encoder

LEICAS = [
    make_listing("leica0", "Leica M6 black body", category="cameras"),
    make_listing("leica1", "Leica M6 chrome camera", category="cameras"),
]
LEICA_VIEWS = [make_event("ann", NOW - 60 + n, f"leica{n}") for n in range(2)]
COUCH = make_listing("couch", "Velvet couch", category="seats")
SOFA = make_listing("sofa", "Leather sofa", category="seats", listed_at=NOW - 5)


def make_lot(item_id, description, category="cameras"):
    fields = {"description": description, "category": category, "listed_at": NOW - 11 * DAY}
    return make_listing(item_id, f"Old camera {item_id}", **fields)


def build_engine(listings, ranker=None, *, has_encoder=True, has_categories=True):
    """Add 60 newer and popular listings, which are unrelated to `listings`."""
    others = [
        make_listing(f"other{n}", f"gadget{n} part{n}", category="gadgets", listed_at=NOW - DAY)
        for n in range(60)
    ]
    listings = [row if has_categories else row | {"category": None} for row in (*listings, *others)]
    events = [make_event(f"user{n % 7}", NOW - 2 * HOUR + n, f"other{n % 60}") for n in range(180)]
    dataset = build_dataset(listings, events)
    encoder = build_text_encoder() if has_encoder else None
    model = train_model(PointInTimeDataset(dataset), NOW, (), Parameters(), text_encoder=encoder)
    model = replace(model, ranker=ranker or model.ranker)
    return Engine(ServingState.build(model, dataset, NOW), Parameters())


@pytest.fixture(params=["fixed weights", "learned ranker"])
def ranker(request, market):
    return market.model.ranker if request.param == "learned ranker" else None


def build_request(events, item_filter=NO_FILTER):
    return RankingRequest(hash_id("ann"), build_events(events), NOW, 20, item_filter)


def recommend_reasons(engine, events):
    """Return reason texts by item id, in rank order. A text names listings by item id."""
    ranking = engine.recommend("hybrid", build_request(events))
    item_ids = engine.state.index.item_ids.to_list()
    texts = [reason.format_text(item_ids[reason.subject_row]) for reason in ranking.reasons]
    return dict(zip(get_item_ids(engine, ranking), texts, strict=True))


def find_matched_ids(engine, events, item_filter=NO_FILTER):
    request = RequestContext(engine.state, engine.parameters, build_request(events, item_filter))
    item_ids = engine.state.index.item_ids.to_list()
    return {item_ids[row] for row in HybridContext(request).indirect_matches}


@pytest.mark.parametrize("has_categories", [True, False])
def test_a_listing_described_with_the_terms_of_an_interest_is_recommended(ranker, has_categories):
    lots = [make_lot("described", "Leica M6 rangefinder"), make_lot("plain", "Zenit with a strap")]
    engine = build_engine([*LEICAS, *lots], ranker, has_categories=has_categories)
    reasons = recommend_reasons(engine, LEICA_VIEWS)
    assert reasons["described"] == "Its description matches the “leica1” you viewed"
    unseen_ids = [item_id for item_id in reasons if not item_id.startswith("leica")]
    assert unseen_ids[0] == "described"


def test_a_search_for_a_word_that_no_title_has_matches_descriptions(ranker):
    engine = build_engine([make_lot("described", "A Hasselblad, I think")], ranker)
    reasons = recommend_reasons(engine, [make_event("ann", NOW - 60, query="hasselblad")])
    assert reasons["described"] == "Its description matches your search for “hasselblad”"


def test_descriptions_match_only_with_enough_terms_in_the_category_and_within_the_filter():
    lots = [
        make_lot("described", "Leica M6"),
        make_lot("uncategorized", "Leica M6", category=None),
        make_lot("filtered", "Leica M6"),
        make_lot("accessory", "Fits a Leica M6", category="bags"),
        make_listing("color", "Tripod", description="Black", category="cameras"),
    ]
    engine = build_engine([*LEICAS, *lots])
    engine.state.upsert_listings(build_listings([make_lot("posted", "Leica M6")]))
    item_filter = exclude_keys(NO_FILTER, hash_ids(["filtered"]))
    expected_ids = {"described", "uncategorized", "posted"}
    assert find_matched_ids(engine, LEICA_VIEWS, item_filter) == expected_ids


def test_terms_that_many_descriptions_have_match_nothing():
    lots = [make_lot(f"lot{n}", "We also sell the Leica M6") for n in range(30)]
    assert not find_matched_ids(build_engine([*LEICAS, *lots]), LEICA_VIEWS)


@pytest.mark.parametrize("has_categories", [True, False])
@pytest.mark.parametrize(
    ("listings", "fields", "expected_reason"),
    [
        ([COUCH], {"item": "couch"}, "Like the “couch” you viewed"),
        ([COUCH], {"query": "couch"}, "Like your search for “couch”"),
        ([], {"query": "couch"}, "Like your search for “couch”"),
    ],
)
def test_a_just_posted_synonym_is_recommended(
    ranker, has_categories, listings, fields, expected_reason
):
    engine = build_engine(listings, ranker, has_categories=has_categories)
    events = [make_event("ann", NOW - 60, **fields)]
    recommend_reasons(engine, events)  # fills the caches before any title has the synonym
    stools = [SOFA | {"item_id": f"stool{n}", "title": f"Pine{n} stool{n}"} for n in range(5)]
    engine.state.upsert_listings(build_listings([*stools, SOFA]))
    reasons = recommend_reasons(engine, events)
    assert reasons["sofa"] == expected_reason
    posted_ids = [item_id for item_id in reasons if item_id.startswith(("sofa", "stool"))]
    assert posted_ids[0] == "sofa"


@pytest.mark.parametrize(
    ("listings", "has_encoder", "expected_ids"),
    [
        ([SOFA], True, {"sofa"}),
        ([SOFA], False, set()),
        ([SOFA | {"category": "dollhouses"}], True, set()),
        ([SOFA, *(COUCH | {"item_id": f"couch{n}"} for n in range(4))], True, set()),
    ],
    ids=["few titles", "no text model", "another category", "enough titles"],
)
def test_when_a_synonym_is_used(listings, has_encoder, expected_ids):
    engine = build_engine([COUCH, *listings], has_encoder=has_encoder)
    assert find_matched_ids(engine, [make_event("ann", NOW - 60, "couch")]) == expected_ids
