"""A dataset whose older events are on disk gives the results of one that is all in memory."""

from dataclasses import replace

import numpy as np
import pytest

from recommender.core.data import user_buckets
from recommender.core.data.dataset import EventType
from recommender.core.data.event_archive import EventArchive
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import combine_hashes
from recommender.core.training.replayer import PointInTimeDataset
from tests.support.datasets import NOW, build_dataset, make_event, make_listing

LISTING_COUNT = 40
EVENT_COUNT = 600


def build_random_dataset(rng):
    listings = [
        make_listing(
            f"lot{number}",
            f"lamp model{number % 9}",
            seller=f"seller{number % 3}",
            format=rng.choice(["english", "fixed_price"]),
            listed_at=NOW - rng.uniform(6, 12) * DAY,
            ends_at=NOW + rng.uniform(-9, 9) * DAY,
        )
        for number in range(LISTING_COUNT)
    ]
    listings.append(listings[0] | {"listed_at": NOW - 4 * DAY, "valid_from": NOW - 4 * DAY})
    events = []
    for event_type in rng.choice([*EventType, *[EventType.VIEW] * 30], EVENT_COUNT):
        user = f"user{int(rng.exponential(40))}"
        time = NOW - rng.uniform(0, 6) * DAY
        fields = {"type": EventType(event_type).name, "amount": rng.integers(100)}
        if event_type == EventType.SEARCH:
            fields |= {"query": rng.choice(["", "lamp", "väri"]), "filters": {"size": user}}
        else:
            fields["item"] = f"lot{rng.integers(LISTING_COUNT + 2)}"
        events.append(make_event(user, time, **fields))
    return build_dataset(listings, events)


@pytest.fixture(params=range(6))
def datasets(request, tmp_path, monkeypatch):
    """A random dataset, and a copy with a random number of its events in an archive."""
    monkeypatch.setattr(user_buckets, "_PARTITION_SIZE", 100)
    rng = np.random.default_rng(request.param)
    dataset = build_random_dataset(rng)
    archived_count = rng.integers(1, EVENT_COUNT)
    archive = EventArchive(tmp_path)
    for batch in np.array_split(rng.permutation(archived_count), 3):
        archive.append(dataset.events[batch])
    return dataset, replace(dataset, events=dataset.events[archived_count:], archive=archive)


def assert_same_columns(actual, expected):
    for name, column in vars(expected).items():
        np.testing.assert_array_equal(getattr(actual, name), column, name)


def test_every_event_is_read_back_and_no_file_has_a_name(datasets, tmp_path):
    in_memory, streamed = datasets
    events = streamed.select_events(lambda batch: np.ones(len(batch), bool), with_text=True)
    assert_same_columns(events, in_memory.events)
    assert not list(tmp_path.iterdir())


def test_partitions_are_bounded_and_hold_whole_users(datasets):
    in_memory, streamed = datasets
    partitions = list(streamed.iter_user_partitions())
    assert sum(map(len, partitions)) == EVENT_COUNT
    assert max(map(len, partitions)) <= 100
    assert sum(len(set(each.user)) for each in partitions) == len(set(in_memory.events.user))


def read_counters(state, dataset):
    rows = state.index.get_rows(dataset.listings.key)
    activity = state.activity
    counters = activity.counters[rows]
    sellers = state.index.content.seller[rows]
    is_live = state.index.get_rows(dataset.events.listing) >= state.index.base_start
    pairs = combine_hashes(dataset.events.user, dataset.events.listing)[is_live]
    return {
        "listings": counters.listing_log_counts,
        "chains": activity.counters.chain_log_decayed_counts[state.relist_chains.first_row[rows]],
        "trends": activity.counters.log_trend[state.relist_chains.get_latest_rows(rows)],
        "users": counters.unique_user_count,
        "last events": counters.last_event_at - NOW,
        "sellers": activity.seller_table.values.log_decayed_counts[sellers + 1],
        "classes": activity.users.get_classes(dataset.events.user),
        "ticks": activity.last_counted_ticks.get(pairs),
    }


def test_streamed_counters_equal_those_of_one_batch_in_memory(datasets):
    in_memory, streamed = datasets
    expected = ServingState.build(Model(), replace(in_memory, events=in_memory.events[:0]), NOW)
    expected.record_events(in_memory.events)
    actual = read_counters(ServingState.build(Model(), streamed, NOW), in_memory)
    for name, values in read_counters(expected, in_memory).items():
        np.testing.assert_allclose(actual[name], values, atol=1e-4, err_msg=name)


def test_archived_trades_count_and_those_before_a_relisting_do_not(datasets):
    expected, actual = (ServingState.build(Model(), dataset, NOW) for dataset in datasets)
    np.testing.assert_array_equal(actual.index.content.key, expected.index.content.key)
    counters = [state.activity.counters for state in (actual, expected)]
    np.testing.assert_array_equal(*(each.is_sold for each in counters))
    assert_same_columns(
        actual.activity.bids.columns.values[counters[0].bid_index],
        expected.activity.bids.columns.values[counters[1].bid_index],
    )


def test_a_replay_sees_archived_trades_and_histories(datasets):
    expected, streamed = map(PointInTimeDataset, datasets)
    users = np.unique(expected.events.user)[::4]
    actual = streamed.with_complete_histories(users)
    assert_same_columns(*(each.timeline.get_listings_at(NOW) for each in (actual, expected)))
    for user in users:
        assert_same_columns(*(each.get_history(user, NOW, 50) for each in (actual, expected)))
        assert repr(actual.get_feedback(user, NOW)) == repr(expected.get_feedback(user, NOW))


def test_a_time_within_the_archive_is_refused_because_later_events_would_leak(datasets):
    _, streamed = datasets
    with pytest.raises(ValueError, match="now must be > the archive's end"):
        PointInTimeDataset(streamed).get_dataset_before(streamed.archive.last_time)
