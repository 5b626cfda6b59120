"""Leakage tests: no data at or after a request's time may affect its list."""

from importlib.util import find_spec

import numpy as np
import pytest

from evaluation.replay.protocol import ALL_RECOMMENDERS, COLLABORATIVE_BASELINES
from recommender.core.data.timeline import Timeline
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.trainer import train_model
from recommender.files.folder import read_log
from tests.support.replays import (
    DAY,
    FIRST_DAY,
    HOUR,
    SMALL_PARAMETERS,
    generate_marketplace,
    generate_title,
    replay_lists,
    write_marketplace,
)

RECOMMENDER_NAMES = tuple(
    name
    for name in ALL_RECOMMENDERS
    if name not in COLLABORATIVE_BASELINES or find_spec("implicit")
)
TEST_START = FIRST_DAY + 9 * DAY


def is_revision(row):
    return "updated_at" in row


def generate_content(rng):
    return {"description": generate_title(rng, 1), "embedding": str(rng.normal(size=4).tolist())}


def delete_future(items, events, now, rng):
    future_ids = {row["item_id"] for row in items if row.get("listed_at", 0) >= now}
    past_items = [
        row for row in items if row["item_id"] not in future_ids and row.get("updated_at", 0) < now
    ]
    reopened_items = [
        row | {"closed_at": ""} if (row.get("closed_at") or 0) > now else row for row in past_items
    ]
    return reopened_items, [event for event in events if event["timestamp"] < now]


def replace_future(items, events, now, rng):
    def sample_future_time():
        return now + int(rng.choice([0, 1, HOUR, DAY]))

    past_items, events = delete_future(items, events, now, rng)
    items = [
        row | {"closed_at": sample_future_time() + 1}
        if not is_revision(row) and not row["closed_at"] and rng.random() < 0.3
        else row
        for row in past_items
    ]
    item_ids = [row["item_id"] for row in past_items if not is_revision(row)]
    for item_id in rng.choice(item_ids, 80, replace=False):
        items.append(
            {
                "item_id": item_id,
                "updated_at": sample_future_time(),
                "title": generate_title(rng, 0),
                "price": 999,
                "category_id": "c0",
                "seller_id": "s0",
                "ends_at": now + rng.choice([1, 30 * DAY]),
                "promoted_until": now + DAY,
                "clear": rng.choice(["", "closed_at"]),
                **generate_content(rng),
            }
        )
    items += [
        {"item_id": item_id, "updated_at": sample_future_time() + 2, **generate_content(rng)}
        for item_id in item_ids[::2]
    ]
    for number in range(40):
        new_item = {
            "item_id": f"new{number}",
            "listed_at": sample_future_time(),
            "category_id": "c9",
        }
        items.append({**new_item, "title": f"unheard {generate_title(rng, number % 4)}"})
    for _ in range(600):
        events.append(
            {
                "user_id": f"u{rng.integers(50)}",
                "timestamp": sample_future_time(),
                "item_id": rng.choice(item_ids),
                **[{"type": "bid", "amount": 500}, {"type": "purchase"}, {}][rng.integers(3)],
            }
        )
    return items, events


@pytest.mark.parametrize(("seed", "clock"), [(0, "session"), (1, "event"), (2, "daily")])
def test_deleting_or_changing_the_future_changes_no_list(tmp_path, seed, clock):
    rng = np.random.default_rng(seed)
    items, events = generate_marketplace(seed)
    items = [row | generate_content(rng) if rng.random() < 0.7 else row for row in items]
    protocol = {
        "recommenders": RECOMMENDER_NAMES,
        "test_start": TEST_START,
        "test_days": 1,
        "clock": clock,
    }
    original_lists = replay_lists(
        read_log(write_marketplace(tmp_path / "all", items, events)), **protocol
    )
    requests = sorted({(time, user) for _, user, time in original_lists})
    now, user = requests[rng.integers(len(requests))]
    # This event keeps the request in the replay, with a relevant listing.
    trigger_event = {
        "user_id": user,
        "timestamp": int(now),
        "item_id": original_lists["newest", user, now][0],
    }

    for transform in (delete_future, replace_future):
        changed_items, changed_events = transform(items, events, int(now), rng)
        directory = write_marketplace(
            tmp_path / transform.__name__, changed_items, [*changed_events, trigger_event]
        )
        changed_lists = replay_lists(read_log(directory), **protocol)

        assert all((name, user, now) in changed_lists for name in RECOMMENDER_NAMES)
        common_keys = [key for key in changed_lists if key in original_lists and key[2] <= now]
        assert [key for key in common_keys if changed_lists[key] != original_lists[key]] == [], (
            transform.__name__
        )


def test_the_marketplace_is_large_enough_to_train_the_ranker(tmp_path):
    dataset = PointInTimeDataset(read_log(write_marketplace(tmp_path, *generate_marketplace(0))))
    assert train_model(dataset, TEST_START, ["hybrid"], SMALL_PARAMETERS).ranker.network is not None


def test_the_same_changes_one_second_earlier_do_change_the_lists(tmp_path):
    rng = np.random.default_rng(0)
    items, events = generate_marketplace(0)
    names = ("tfidf", "trending", "lastitems")
    protocol = {"recommenders": names, "test_start": TEST_START, "test_days": 1, "clock": "daily"}
    original_lists = replay_lists(
        read_log(write_marketplace(tmp_path / "all", items, events)), **protocol
    )
    early_rows = replace_future(items, events, TEST_START - 1, rng)
    changed_lists = replay_lists(
        read_log(write_marketplace(tmp_path / "early", *early_rows)), **protocol
    )

    assert {
        key[0]
        for key in changed_lists
        if key in original_lists and changed_lists[key] != original_lists[key]
    } == set(names)


def test_a_listing_reopened_later_was_still_closed_in_between(tmp_path):
    def get_time(number):
        return FIRST_DAY + number * HOUR

    items = [
        {"item_id": "a", "title": "lamp", "listed_at": get_time(0)},
        {"item_id": "a", "updated_at": get_time(3), "closed_at": get_time(2)},
        {"item_id": "a", "updated_at": get_time(5), "clear": "closed_at"},
        {"item_id": "a", "updated_at": get_time(8), "closed_at": get_time(8)},
    ]
    events = [{"user_id": "u", "timestamp": get_time(1), "item_id": "a"}]
    timeline = Timeline(read_log(write_marketplace(tmp_path, items, events)))

    closings = [
        timeline.get_listings_at(get_time(number)).closed_at[0] for number in (1, 2, 4, 6, 8)
    ]
    assert closings == [np.inf, get_time(2), get_time(2), np.inf, get_time(8)]
