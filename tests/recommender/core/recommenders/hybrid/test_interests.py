"""How `hybrid` derives a user's interests, and shares a page among them."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from recommender.core.context.ranking_request import RankingRequest
from recommender.core.index.filters import NO_FILTER, ItemFilter, exclude_keys
from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.engine import Engine
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

TITLES = {
    "trimmer": "garden trimmer",
    "camera": "film camera",
    "jeans": "denim jeans",
    "guitar": "electric guitar",
    "kettle": "copper kettle",
}


def replace_ranker(engine, ranker):
    model = replace(engine.state.model, ranker=ranker)
    return Engine(replace(engine.state, model=model), engine.parameters)


def build_engine(get_category):
    """Return an engine with 40 listings of each kind in TITLES. Trimmers are the most popular."""
    listings = [
        make_listing(
            f"{kind}-{n}",
            f"{kind}maker{n % 7} {title} x{kind}{n}",
            category=get_category(kind),
            seller=f"seller{n % 9}",
        )
        for kind, title in TITLES.items()
        for n in range(40)
    ]
    events = [make_event(f"fan{n % 6}", NOW - HOUR + n, f"trimmer-{n % 40}") for n in range(120)]
    return build_replayer(build_dataset(listings, events), ["hybrid"], dimensions=8).engine


@pytest.fixture(scope="module")
def categorized_engine():
    return build_engine(lambda kind: kind)


@pytest.fixture(scope="module", params=["leaf categories", "one category", "no categories"])
def planted_engine(request, categorized_engine):
    if request.param == "leaf categories":
        return categorized_engine
    return build_engine(lambda _: "goods" if request.param == "one category" else None)


@pytest.fixture(params=["fixed weights", "learned ranker"])
def ranker(request, market):
    return market.model.ranker if request.param == "learned ranker" else Ranker()


def make_session(kind, seconds_ago, count=4, **fields):
    start = NOW - seconds_ago
    return [make_event("ann", start + n, f"{kind}-{n}", **fields) for n in range(count)]


def build_request(events, n=20, item_filter=NO_FILTER, now=NOW):
    return RankingRequest(hash_id("ann"), build_events(events), now, n, item_filter)


def recommend_ids(engine, events, n=20, item_filter=NO_FILTER):
    return get_item_ids(engine, engine.recommend("hybrid", build_request(events, n, item_filter)))


def get_kind(item_id):
    return item_id.partition("-")[0]


def count_unseen(item_ids, events):
    seen_ids = {event["listing"] for event in events}
    return Counter(get_kind(item_id) for item_id in item_ids if item_id not in seen_ids)


THREE_DAYS = [
    *make_session("camera", 6 * DAY),
    *make_session("jeans", 2 * DAY),
    *make_session("trimmer", 300),
]


def test_each_of_three_interests_gets_three_new_listings_on_the_simulated_market(market, ranker):
    engine = replace_ranker(market.build_replayer().engine, ranker)
    index = engine.state.index
    live_rows = np.flatnonzero(index.get_live_mask(market.start))
    live_categories = index.content.category[live_rows]
    large_categories = np.flatnonzero(np.bincount(live_categories) >= 10)
    rng = np.random.default_rng(0)
    for _ in range(40):
        categories = rng.choice(large_categories, 3, replace=False)
        events = []
        seen_rows = []
        for category, seconds_ago in zip(categories, (5 * DAY, 2 * DAY, 300), strict=True):
            rows = rng.choice(live_rows[live_categories == category], 4, replace=False)
            seen_rows += rows.tolist()
            for n, item_id in enumerate(index.item_ids.get_strings(rows)):
                events.append(make_event("ann", market.start - seconds_ago + n, item_id))
        rows = engine.recommend("hybrid", build_request(events, now=market.start)).rows
        counts = Counter(index.content.category[np.setdiff1d(rows, seen_rows)].tolist())
        assert min(counts[category] for category in categories) >= 3


@pytest.mark.parametrize("page_size", [20, 10, 5])
def test_each_interest_gets_new_listings_whatever_the_tree_and_the_page_size(
    planted_engine, ranker, page_size
):
    engine = replace_ranker(planted_engine, ranker)
    item_ids = []
    while len(item_ids) < 20:  # as a cursor does
        item_filter = exclude_keys(NO_FILTER, hash_ids(item_ids))
        item_ids += recommend_ids(engine, THREE_DAYS, page_size, item_filter)
    counts = count_unseen(item_ids, THREE_DAYS)
    assert len(set(item_ids)) == 20
    assert min(counts["camera"], counts["jeans"], counts["trimmer"]) >= 3


def test_a_long_list_starts_with_the_first_page(categorized_engine):
    first_page = recommend_ids(categorized_engine, THREE_DAYS)
    assert recommend_ids(categorized_engine, THREE_DAYS, n=60)[:20] == first_page


def test_seen_listings_do_not_use_up_the_candidates_of_an_interest(categorized_engine, ranker):
    events = [*make_session("camera", 3 * DAY, count=35), *make_session("trimmer", 300)]
    item_ids = recommend_ids(replace_ranker(categorized_engine, ranker), events)
    assert count_unseen(item_ids, events)["camera"] == 5


def test_no_more_than_three_similar_listings_are_consecutive(planted_engine, ranker):
    item_ids = recommend_ids(replace_ranker(planted_engine, ranker), make_session("trimmer", 300))
    kinds = list(map(get_kind, item_ids))
    assert max(len(list(run)) for _, run in groupby(kinds)) <= 3
    assert kinds.count("trimmer") >= 10


def test_a_filter_that_admits_only_similar_listings_still_fills_the_page(categorized_engine):
    item_filter = ItemFilter(categories=("trimmer",))
    item_ids = recommend_ids(categorized_engine, THREE_DAYS, item_filter=item_filter)
    assert list(map(get_kind, item_ids)) == ["trimmer"] * 20


def test_a_lasting_interest_outweighs_a_passing_one_and_purchases_reserve_nothing(planted_engine):
    events = [
        *make_session("guitar", 60 * DAY),
        *make_session("camera", 30 * DAY),
        *make_session("jeans", 7 * DAY),
        *make_session("camera", 1),
        *make_session("kettle", 2 * HOUR, count=1, type="purchase"),
    ]
    profile = planted_engine.build_interest_profile(build_request(events))
    camera, *others = profile.describe_interests()
    jeans, kettle = sorted(others, key=lambda interest: -len(interest.events))
    # Four views in a session weigh 2, and halve in 30 days if lasting, or else in 7.
    total_weight = (2 + 1) + 1 + 1
    assert [camera.share, jeans.share, kettle.share] == pytest.approx(
        [3 / total_weight, 1 / total_weight, 1 / total_weight], abs=0.01
    )
    assert [camera.is_lasting, jeans.is_lasting] == [True, False]
    assert [camera.slot_count, jeans.slot_count, kettle.slot_count] == [6, 3, 0]
    assert set(camera.terms[:2]) == {"film", "camera"}
    assert len(camera.events) == 8


def test_a_search_joins_the_interest_of_its_clicks_or_starts_its_own(categorized_engine):
    events = [
        make_event("ann", NOW - DAY, query="copper kettle unheardofword"),
        make_event("ann", NOW - 400, query="film camera"),
        *make_session("camera", 300),
    ]
    profile = categorized_engine.build_interest_profile(build_request(events))
    camera, kettle = profile.describe_interests()
    assert (camera.events, kettle.events) == ([0, 1, 2, 3, 4], [5])
    assert "copper" in kettle.terms
    assert not len(categorized_engine.build_interest_profile(build_request([])))


def test_a_win_ends_the_interest_that_led_to_it():
    listings = [
        make_listing(f"{kind}-{n}", f"{TITLES[kind]} x{n}", category=kind, format="english")
        for kind in ("camera", "jeans")
        for n in range(4)
    ]
    events = [*make_session("jeans", DAY), *make_session("camera", HOUR)]
    events.append(make_event("ann", NOW - 60, "camera-0", type="purchase"))
    engine = build_replayer(build_dataset(listings, events)).engine
    (interest,) = engine.build_interest_profile(build_request(events)).describe_interests()
    assert set(interest.terms[:2]) == {"denim", "jeans"}
    assert interest.share == 1
