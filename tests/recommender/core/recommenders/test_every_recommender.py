"""The contract of `Recommender`, checked for every registered one."""

from dataclasses import replace

import numpy as np
import pytest

from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data.dataset import ListingFormat
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import ItemFilter
from recommender.core.model import artifacts
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

pytestmark = pytest.mark.parametrize("name", list(RECOMMENDERS))

TITLES = ["brass lamp", "oak table", "wool rug", "clay vase", "steel clock"]


def recommend_ids(replayer, name, user="ann", n=20, now=NOW, **fields):
    request = replace(replayer.build_request(hash_id(user), now, n), **fields)
    return get_item_ids(replayer.engine, replayer.engine.recommend(name, request))


def build_small_dataset(**fields):
    listings = [make_listing(f"i{n}", f"{TITLES[n % 5]} no{n}", **fields) for n in range(40)]
    users = ["ann", "bob", "cy", "di"]
    events = [make_event(users[n % 4], NOW - DAY + n * HOUR / 4, f"i{n % 13}") for n in range(40)]
    return build_dataset(listings, events)


def test_lists_are_full_distinct_live_and_explained(market, name):
    replayer = market.build_replayer()
    for case in replayer.iter_cases(
        market.get_replay_requests(step=5), 20, include_cold_start=True
    ):
        ranking = replayer.engine.recommend(name, case.request)
        mutable = replayer.engine.state.index.mutable
        assert ranking.recommender == name
        assert len(set(ranking.rows.tolist())) == len(ranking.reasons) == 20
        assert (mutable.listed_at[ranking.rows] < case.request.now).all()
        assert (mutable.live_until[ranking.rows] > case.request.now).all()
        assert np.isfinite(ranking.scores).all()
        for reason in ranking.reasons:
            assert isinstance(reason.kind, ReasonKind)
            assert ("{}" in reason.template) == (bool(reason.subject) or reason.subject_row >= 0)


@pytest.fixture(scope="module")
def rebuilt_engines(market):
    """Pairs of a replay request and an engine whose index is built at its time."""
    return [
        (replay_request, market.build_replayer(replay_request.time).engine)
        for replay_request in market.get_replay_requests(step=40)[1:]
    ]


def test_incremental_updates_give_the_lists_of_a_rebuilt_index(market, rebuilt_engines, name):
    updated = market.build_replayer()
    for replay_request, rebuilt in rebuilt_engines:
        request = updated.build_request(replay_request.user, replay_request.time, 20)
        expected = get_item_ids(rebuilt, rebuilt.recommend(name, request))
        assert get_item_ids(updated.engine, updated.engine.recommend(name, request)) == expected


def test_a_saved_state_ranks_and_updates_like_the_original(market, name, tmp_path):
    original = market.build_replayer()
    restored = market.build_replayer()
    artifacts.save_artifact(original.engine.state, tmp_path)
    restored.engine = Engine(artifacts.load_artifact(ServingState, tmp_path), market.parameters)
    for replay_request in market.get_replay_requests(step=30):
        lists = [
            get_item_ids(
                replayer.engine,
                replayer.engine.recommend(
                    name, replayer.build_request(replay_request.user, replay_request.time, 20)
                ),
            )
            for replayer in (original, restored)
        ]
        assert lists[0] == lists[1]


def test_a_longer_list_begins_with_the_shorter(market, name):
    replayer = market.build_replayer()
    for case in replayer.iter_cases(market.get_replay_requests(step=20), 100):
        long_rows = replayer.engine.recommend(name, case.request).rows
        short_rows = replayer.engine.recommend(name, replace(case.request, n=20)).rows
        assert len(long_rows) == 100
        assert long_rows[:20].tolist() == short_rows.tolist()


def test_filters_apply_before_ranking(market, name):
    replayer = market.build_replayer()
    for case in replayer.iter_cases(market.get_replay_requests(step=40), 10):
        index = replayer.engine.state.index
        item_filter = ItemFilter(min_price=20, max_price=24, formats=(ListingFormat.FIXED_PRICE,))
        rows = replayer.engine.recommend(name, replace(case.request, filter=item_filter)).rows
        mutable = index.mutable
        matching = index.get_live_mask(case.request.now) & (
            mutable.format == ListingFormat.FIXED_PRICE
        )
        matching &= (mutable.price >= 20) & (mutable.price <= 24)
        assert matching.sum() > 12
        assert len(rows) == 10
        assert matching[rows].all()


def test_an_unknown_user_gets_a_full_list(name):
    assert len(recommend_ids(build_replayer(build_small_dataset(), [name]), name, "nobody")) == 20


def test_an_empty_catalog_gives_an_empty_list(name):
    assert recommend_ids(build_replayer(build_dataset(), [name]), name) == []
    dataset = build_dataset(
        [], [make_event("ann", NOW - 60, query="lamp"), make_event("ann", NOW - 30, "gone")]
    )
    assert recommend_ids(build_replayer(dataset, [name]), name) == []


def test_a_catalog_that_has_ended_gives_an_empty_list(name):
    assert recommend_ids(build_replayer(build_small_dataset(ends_at=NOW - 60), [name]), name) == []


def test_an_untrained_model_still_answers(name):
    replayer = Replayer(PointInTimeDataset(build_small_dataset()), Model(), Parameters(), NOW)
    assert len(recommend_ids(replayer, name)) == 20


def test_a_dataset_without_events_still_answers(name):
    listings = [make_listing(f"i{n}", TITLES[n]) for n in range(5)]
    assert len(recommend_ids(build_replayer(build_dataset(listings), [name]), name)) == 5


@pytest.mark.parametrize("title", ["", "?!", "x", "腕時計", "🎹"])
def test_titles_with_no_usable_term_are_still_recommended(name, title):
    dataset = build_dataset(
        [make_listing(f"i{n}", title) for n in range(4)], [make_event("ann", NOW - 60, "i0")]
    )
    assert sorted(recommend_ids(build_replayer(dataset, [name]), name)) == ["i0", "i1", "i2", "i3"]


def test_lists_reflect_inserted_updated_ended_and_deleted_listings(name):
    replayer = build_replayer(build_small_dataset(ends_at=NOW + 60), [name])
    state = replayer.engine.state
    state.upsert_listings(
        build_listings(
            [
                make_listing("new", "zzyzx", listed_at=NOW, category="unheard of"),
                make_listing("i1", "retitled", ends_at=NOW + DAY),
                make_listing("i2", "wool rug no2", ends_at=NOW + DAY),
                make_listing("i3", "clay vase no3", ends_at=NOW + DAY, closed_at=NOW),
                make_listing("i4", "steel clock no4", ends_at=NOW + DAY),
            ]
        )
    )
    state.delete_listings(hash_ids(["i4"]))
    assert len(recommend_ids(replayer, name, n=50, now=NOW + 1)) == 39
    assert sorted(recommend_ids(replayer, name, now=NOW + 60)) == ["i1", "i2", "new"]


def test_sellers_do_not_see_their_own_listings(name):
    listings = [
        make_listing(f"i{n}", TITLES[n], seller="ann" if n < 3 else "bob") for n in range(5)
    ]
    dataset = build_dataset(listings, [make_event("ann", NOW - 60, "i0")])
    assert sorted(recommend_ids(build_replayer(dataset, [name]), name)) == ["i3", "i4"]


def test_a_bot_neither_breaks_training_nor_its_own_list(name):
    listings = [
        make_listing(f"i{n}", f"{TITLES[n % 5]} no{n}", category=f"c{n}") for n in range(600)
    ]
    events = [make_event("bot", NOW - 5000 + n, f"i{n % 600}") for n in range(3000)]
    replayer = build_replayer(build_dataset(listings, events), [name], dimensions=8)
    assert len(recommend_ids(replayer, name, "bot")) == 20
