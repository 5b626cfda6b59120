from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from evaluation.replay import protocol, ranker_cache
from evaluation.replay.protocol import ReplayError, ReplayProtocol
from evaluation.replay.user_sampling import sample_stratified
from recommender.core.structures.hashing import hash_id
from recommender.files.folder import read_log
from tests.support.datasets import build_dataset, make_event, make_listing
from tests.support.replays import (
    DAY,
    FIRST_DAY,
    HOUR,
    build_plan,
    replay_lists,
    replay_summary,
)

PUBLIC_DATA = Path(__file__).parents[4] / "shared" / "data"
LISTINGS = [
    make_listing(item, f"thing {item}", listed_at=FIRST_DAY - 9 * DAY + n)
    for n, item in enumerate("abcd")
]


def plan_events(events, **options):
    return build_plan(build_dataset(LISTINGS, events), **options)


@pytest.mark.parametrize(
    ("clock", "expected"),
    [
        ("session", [(1 * HOUR, "ab"), (5 * HOUR, "c")]),
        ("daily", [(0, "abc")]),
        ("event", [(HOUR, "ab"), (HOUR + 60, "ab"), (HOUR + 120, "b"), (5 * HOUR, "c")]),
    ],
)
def test_each_clock_schedules_requests_at_its_own_times(clock, expected):
    events = [
        make_event("u", FIRST_DAY + HOUR, query="thing"),
        make_event("u", FIRST_DAY + HOUR + 60, "a"),
        make_event("u", FIRST_DAY + HOUR + 120, "b"),
        make_event("u", FIRST_DAY + HOUR + 130, "d", type="impression"),
        make_event("u", FIRST_DAY + 5 * HOUR, "c"),
    ]
    (window,) = plan_events(events, test_start=FIRST_DAY, test_days=1, clock=clock).windows
    assert [
        (request.time - FIRST_DAY, set(request.relevant_keys)) for request in window.requests
    ] == [(time, set(map(hash_id, items))) for time, items in expected]


def test_without_dates_the_test_is_the_last_full_week():
    plan = plan_events([make_event("u", FIRST_DAY + day * DAY + HOUR, "a") for day in range(20)])
    assert (plan.start, plan.stop, plan.request_count) == (
        FIRST_DAY + 12 * DAY,
        FIRST_DAY + 19 * DAY,
        7,
    )


def test_refits_create_windows_only_for_days_with_requests():
    events = [make_event("u", FIRST_DAY + day * DAY, "a") for day in (0, 1, 4, 5)]
    plan = plan_events(events, test_start=FIRST_DAY, test_days=5, refit_days=2)
    assert [(window.start, len(window.requests)) for window in plan.windows] == [
        (FIRST_DAY, 2),
        (FIRST_DAY + 4 * DAY, 1),
    ]


def test_refits_train_a_new_ranker_only_after_a_tenth_more_sessions(monkeypatch):
    days = [*[-1] * 30, 0, 1, 2, 3, 4]
    events = [make_event(f"u{n}", FIRST_DAY + day * DAY, "a") for n, day in enumerate(days)]
    plan = plan_events(events, test_start=FIRST_DAY, test_days=5, refit_days=1)
    train_ranker = Mock(side_effect=lambda _, cutoff, *rest: cutoff)
    monkeypatch.setattr(ranker_cache, "train_ranker", train_ranker)
    cache = ranker_cache.RankerCache(plan)

    cutoffs = [cache.get_or_train_ranker(window.start, print) for window in plan.windows]

    assert cutoffs == [FIRST_DAY + day * DAY for day in (0, 0, 0, 3, 3)]
    assert train_ranker.call_count == 2


def test_the_user_filter_counts_sessions_in_the_period_before_the_test():
    days_ago_by_user = {"rare": [1], "usual": [1, 2], "bot": [1, 2, 3, 4], "lapsed": [1, 40, 41]}
    events = [
        make_event(user, FIRST_DAY - day * DAY, "a")
        for user, days in days_ago_by_user.items()
        for day in days
    ]
    events += [
        make_event(user, FIRST_DAY + hour * HOUR, "b")
        for user in days_ago_by_user
        for hour in (1, 2)
    ]
    plan = plan_events(events, test_start=FIRST_DAY, min_sessions=2, max_sessions=3, period_days=30)

    assert {request.user for request in plan.windows[0].requests} == {hash_id("usual")}
    with pytest.raises(ReplayError, match="4 users passes the filter"):
        plan_events(events, test_start=FIRST_DAY, min_sessions=9)
    assert plan_events(events, test_start=FIRST_DAY, sample=3).request_count == 6


def test_the_sample_is_proportional_to_each_stratum():
    session_counts = np.random.default_rng(0).permutation(1000)
    sample = sample_stratified(session_counts, 100, seed=1)
    stratum_sizes = np.histogram(session_counts[sample], [0, 100, 250, 500, 750, 900, 1000])[0]

    assert stratum_sizes.tolist() == [10, 15, 25, 25, 15, 10]
    assert set(sample) != set(sample_stratified(session_counts, 100, seed=2))
    assert all(len(set(sample_stratified(np.zeros(13), size, 0))) == size for size in range(1, 14))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recommenders": ("best",)}, "Unknown recommender 'best'"),
        ({"recommenders": ()}, "recommenders must not be empty"),
        ({"test_days": 0}, "test_days must be between 1 and 3660, got 0"),
        ({"refit_days": 10**9}, "refit_days must be between 1"),
        ({"min_sessions": 5, "max_sessions": 4}, "max_sessions must be >= 5, got 4"),
        ({"sample": 0}, "sample must be >= 1, got 0"),
        ({"test_start": FIRST_DAY + 99 * DAY}, "The events run from 2023-11-14"),
    ],
)
def test_an_invalid_protocol_names_the_field_and_value(options, message):
    with pytest.raises(ReplayError, match=message):
        plan_events([make_event("u", FIRST_DAY, "a")], **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(protocol, "find_spec", lambda name: None)
    with pytest.raises(ReplayError, match=r"auction-recs\[baselines\]"):
        ReplayProtocol(recommenders=("als",))


def test_each_simple_baseline_has_its_own_order():
    events = [make_event("u", FIRST_DAY - DAY + n, item) for n, item in enumerate("aab")]
    events += [make_event(other, FIRST_DAY - HOUR, "c") for other in "vwx"]
    events.append(make_event("u", FIRST_DAY, "a"))
    names = ("newest", "popular", "frequent", "revisit_newest", "revisit_popular")
    lists = replay_lists(build_dataset(LISTINGS, events), recommenders=names, test_start=FIRST_DAY)
    orders = ["".join(lists[name, "u", FIRST_DAY]) for name in names]
    assert orders == ["dcba", "cbad", "abcd", "badc", "bacd"]


@pytest.mark.parametrize("name", protocol.COLLABORATIVE_BASELINES)
def test_collaborative_baselines_follow_a_history_newer_than_their_model(name):
    pytest.importorskip("implicit")
    items_by_user = {f"fan{n}": "ab" if n < 4 else "cd" for n in range(12)}
    events = [
        make_event(user, FIRST_DAY - DAY, item)
        for user, items in items_by_user.items()
        for item in items
    ]
    events += [make_event("u", FIRST_DAY + HOUR, "a"), make_event("u", FIRST_DAY + 3 * HOUR, "b")]
    lists = replay_lists(
        build_dataset(LISTINGS, events), recommenders=(name,), test_start=FIRST_DAY
    )
    assert set(lists[name, "u", FIRST_DAY + 3 * HOUR][:2]) == {"a", "b"}


@pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="needs the public data sets")
def test_recall_on_real_auctions_matches_an_independent_implementation():
    names = ("lastitems", "revisit_newest")
    start = np.datetime64("2019-01-01", "s").astype(float)
    dataset = read_log(PUBLIC_DATA / "superrare")
    summary = replay_summary(dataset, recommenders=names, test_start=start, test_days=98)

    assert summary["requests"] == 2405
    recalls = [summary["results"][name]["recall@20"] for name in names]
    assert recalls == pytest.approx([0.196, 0.630], abs=0.002)


def test_exclude_seen_omits_earlier_listings_and_keeps_the_requests():
    events = [
        make_event("u", FIRST_DAY - DAY, "a"),
        make_event("u", FIRST_DAY + HOUR, "b"),
        make_event("u", FIRST_DAY + 5 * HOUR, "a"),
    ]
    names = ("hybrid", "tfidf", "frequent")
    lists = replay_lists(
        build_dataset(LISTINGS, events),
        recommenders=names,
        test_start=FIRST_DAY,
        test_days=1,
        exclude_seen=True,
    )
    for name in names:
        assert sorted(lists[name, "u", FIRST_DAY + HOUR]) == ["b", "c", "d"]
        assert sorted(lists[name, "u", FIRST_DAY + 5 * HOUR]) == ["c", "d"]
