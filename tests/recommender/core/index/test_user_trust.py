"""Fresh ids, crawlers and shills count for little, in popularity and in training."""

import numpy as np
import pytest

from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import RequestSchedule, build_replay_requests
from recommender.core.index.user_trust import UserClass
from recommender.core.model.artifacts import load_artifact, save_artifact
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import ANONYMOUS_ID_PREFIX, hash_id, hash_ids
from recommender.core.training.interactions import Interactions
from recommender.core.training.ranker_examples import generate_examples
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    make_event,
    make_listing,
)

LISTINGS = [
    make_listing(f"lot{n}", f"word{n} thing", seller=f"seller{n // 10}") for n in range(150)
]
# Each of lot10 to lot39 has three established users.
REGULAR_EVENTS = [
    make_event(f"regular{user}", NOW - age, f"lot{10 + (user + offset) % 30}")
    for user in range(30)
    for offset, age in ((0, 3 * DAY), (10, 2 * HOUR), (20, HOUR))
]


ANONYMOUS_ID = ANONYMOUS_ID_PREFIX + "51c2"


def make_visit(user, lots, *, start=NOW - HOUR, interval=40, **fields):
    return [
        make_event(user, start + interval * n, f"lot{lot}", **fields) for n, lot in enumerate(lots)
    ]


def make_crowd(size, lots, name="fresh", **fields):
    return [event for n in range(size) for event in make_visit(f"{name}{n}", lots, **fields)]


def build_untrained_state(events, listings=LISTINGS):
    return ServingState.build(Model(), build_dataset(listings, events), NOW)


def list_trending_ids(state, count):
    allowed = state.index.get_live_mask(NOW)
    rows = state.activity.select_trending_rows(state.index, NOW, allowed, count)
    return state.index.item_ids.get_strings(rows)


def get_class(state, user):
    return UserClass(state.activity.users.get_classes(hash_ids([user])).item())


def test_anonymous_id_is_established_by_a_trade_but_not_by_age():
    events = make_visit(ANONYMOUS_ID, [0, 10], start=NOW - 3 * DAY, interval=DAY)
    assert get_class(build_untrained_state(events), ANONYMOUS_ID) is UserClass.ENGAGED
    events += make_visit(ANONYMOUS_ID, [0], type="bid")
    assert get_class(build_untrained_state(events), ANONYMOUS_ID) is UserClass.ESTABLISHED


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], UserClass.FRESH),
        (make_visit("u", [0, 10, 20], interval=1), UserClass.FRESH),
        (make_visit("u", [0, 0], start=NOW - 3 * DAY, interval=2 * DAY), UserClass.FRESH),
        (make_visit("u", [0, 10, 20]), UserClass.ENGAGED),
        (make_visit("u", [0, 0, 0], type="watch"), UserClass.ENGAGED),
        (make_visit("u", [0, 10], start=NOW - 3 * DAY, interval=DAY), UserClass.ESTABLISHED),
        (make_visit("u", [0], type="bid"), UserClass.ESTABLISHED),
        (make_visit("u", range(5), type="bid"), UserClass.SINGLE_SELLER),
        (make_visit("u", range(101), interval=1), UserClass.CRAWLER),
        (make_visit("u", range(101), interval=1, type="purchase"), UserClass.ESTABLISHED),
        (make_visit("u", range(150), start=NOW - 7 * DAY, interval=HOUR), UserClass.ESTABLISHED),
    ],
)
def test_users_are_classified_by_their_events(events, expected):
    assert get_class(build_untrained_state(events), "u") == expected


@pytest.mark.parametrize("seller", ["shop", None])
def test_a_site_with_one_seller_or_unknown_sellers_has_no_shills(seller):
    listings = [listing | {"seller": seller} for listing in LISTINGS]
    state = build_untrained_state(make_visit("u", range(5), type="bid"), listings)
    assert get_class(state, "u") == UserClass.ESTABLISHED


@pytest.mark.parametrize(
    "attack",
    [
        [event for lot in range(10) for event in make_crowd(10, [lot], f"fresh{lot}-")],
        make_crowd(30, range(10)),
        make_crowd(10, range(10), type="bid"),
        make_crowd(20, [*range(10), *range(40, 150)], interval=1),
    ],
    ids=["one view each", "every lot", "shill bids", "crawlers"],
)
def test_fake_traffic_does_not_trend(attack):
    state = build_untrained_state(REGULAR_EVENTS + attack)
    assert set(list_trending_ids(state, 30)) == {f"lot{n}" for n in range(10, 40)}
    rows = state.index.get_rows(hash_ids(["lot0", "lot10"]))
    attacked_count, regular_count = state.activity.compute_discounted_user_counts(rows)
    assert attacked_count > 9
    assert regular_count == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    "rush",
    [
        make_crowd(5, [0], type="bid"),
        make_crowd(8, [0], "regular"),
        make_crowd(200, [0]),
        [event for n in range(30) for event in make_visit(f"new{n}", [0, 50 + n, 100 + n])],
    ],
    ids=["new bidders", "regulars", "a linked crowd", "new browsers"],
)
def test_a_rush_of_buyers_trends(rush):
    assert list_trending_ids(build_untrained_state(REGULAR_EVENTS + rush), 1) == ["lot0"]


def test_a_new_site_ranks_and_trains_by_its_fresh_visitors():
    events = [event for lot in range(1, 5) for event in make_crowd(lot**3, [lot], f"new{lot}-")]
    state = build_untrained_state(events)
    assert list_trending_ids(state, 5) == ["lot4", "lot3", "lot2", "lot1"]
    assert len(Interactions.from_events(state, build_events(events)).row) == len(events)


def test_counts_do_not_depend_on_order_batching_or_a_reload(tmp_path):
    rng = np.random.default_rng(0)
    events = [
        make_event(
            f"user{rng.integers(40)}",
            NOW - rng.exponential(8 * HOUR),
            f"lot{rng.integers(14)}",
            type=rng.choice(["view", "watch", "bid"], p=[0.9, 0.05, 0.05]),
        )
        for _ in range(160)
    ] + make_visit("crawler", range(120), interval=1)
    events += make_visit("shill", range(6), type="bid")
    renamed = LISTINGS[3] | {"title": "moves to a new row"}
    expected = build_untrained_state(events, [*LISTINGS[:3], renamed, *LISTINGS[4:]])
    assert set(expected.activity.users.columns.user_class) == set(UserClass)

    shuffled = [events[index] for index in rng.permutation(len(events))]
    save_artifact(build_untrained_state(shuffled[:90]), tmp_path)
    followed = load_artifact(ServingState, tmp_path)
    followed.upsert_listings(build_listings([renamed]))
    for start in range(80, len(events), 5):  # the batches overlap
        followed.record_events(build_events(shuffled[start : start + 7]))

    def get_log_counts(state):
        rows = state.index.get_rows(hash_ids(listing["item_id"] for listing in LISTINGS[:120]))
        counters = state.activity.counters
        sellers = state.index.content.seller[rows] + 1
        return np.column_stack(
            [
                counters.listing_log_counts[rows],
                counters.chain_log_decayed_counts[state.relist_chains.first_row[rows]],
                counters.log_trend[rows],
                state.activity.seller_table.values.log_decayed_counts[sellers],
            ]
        )

    assert get_log_counts(followed) == pytest.approx(get_log_counts(expected), abs=1e-3)


def test_training_keeps_established_users_and_few_fake_ones():
    attack = make_crowd(200, [10, 0]) + make_crowd(3, range(150), "crawler", interval=1)
    dataset = build_dataset(LISTINGS, REGULAR_EVENTS + attack)
    state = ServingState.build(Model(), dataset, NOW)
    rows = Interactions.from_events(state, dataset.events).row
    assert len(REGULAR_EVENTS) <= len(rows) <= len(REGULAR_EVENTS) + 6
    assert state.index.get_row("lot149") not in rows


def test_few_ranker_examples_come_from_fake_users():
    start = NOW - HOUR / 2
    attack = [make_event(f"fresh{n}", start + 1 + n, "lot0") for n in range(200)]
    regular = make_event("regular0", start + 500, "lot0", session="later")
    dataset = build_dataset(LISTINGS, [*REGULAR_EVENTS, *attack, regular])
    requests = build_replay_requests(dataset.events, start, NOW, RequestSchedule.SESSION)
    assert len(requests) == 201

    def count_examples(requests):
        replayer = Replayer(PointInTimeDataset(dataset), Model(), Parameters(), start)
        return len(list(generate_examples(replayer, requests)))

    assert count_examples(requests) < 15
    assert count_examples([each for each in requests if each.user == hash_id("regular0")]) == 1
