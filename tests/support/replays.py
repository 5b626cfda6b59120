"""Generates a small, seeded marketplace, and replays it."""

import numpy as np

from evaluation.replay.aggregation import summarize_outcomes
from evaluation.replay.plan import ReplayPlan
from evaluation.replay.protocol import ReplayProtocol
from evaluation.replay.runner import ReplayCallbacks, run_replay
from recommender.core.data.parameters import Parameters
from recommender.core.training.replayer import PointInTimeDataset
from tests.support.marketplace_files import write_csv

HOUR = 3600
DAY = 86400
FIRST_DAY = 1_699_920_000  # 2023-11-14, at midnight
SMALL_PARAMETERS = Parameters(dimensions=8)
_TOPIC_WORDS = [
    [f"{topic}{letter}" for letter in "abcdefghij"] for topic in ("lamp", "bike", "coat", "book")
]
_TOPIC_COUNT = len(_TOPIC_WORDS)


def generate_title(rng, topic):
    return " ".join(rng.choice(_TOPIC_WORDS[topic], 3, replace=False))


def generate_marketplace(seed, first_day=FIRST_DAY, days=14, listings=320, users=40, sessions=500):
    """Return item rows and event rows. Times are whole minutes, so that many are equal."""
    rng = np.random.default_rng(seed)
    items = []
    revisions = []
    for number in range(listings):
        item = _generate_item(rng, number, first_day + int(rng.integers(-48, days * 24)) * HOUR)
        items.append(item)
        if rng.random() < 0.3:
            revisions.append(_generate_revision(rng, item))
    events = []
    for _ in range(sessions):
        user = int(rng.integers(users))
        start = first_day + int(rng.integers(days * 24)) * HOUR
        events += _generate_session(rng, user, start, items[user % _TOPIC_COUNT :: _TOPIC_COUNT])
    return items + revisions, events


def _generate_item(rng, number, listed_at):
    topic = number % _TOPIC_COUNT
    ends_at = listed_at + int(rng.integers(5, 10)) * DAY
    closed_at = listed_at + int(rng.integers(24, 120)) * HOUR if rng.random() < 0.3 else ""
    return {
        "item_id": f"i{number}",
        "title": generate_title(rng, topic),
        "category_id": f"c{topic}",
        "seller_id": f"s{rng.integers(12)}",
        "listed_at": listed_at,
        "ends_at": ends_at,
        "closed_at": closed_at,
        "format": ("english", "fixed_price")[number // _TOPIC_COUNT % 2],
        "start_price": 5,
        "price": rng.integers(5, 90),
    }


def _generate_revision(rng, item):
    return {
        "item_id": item["item_id"],
        "updated_at": item["listed_at"] + int(rng.integers(1, 96)) * HOUR,
        "ends_at": item["ends_at"] + DAY,
        "price": rng.integers(5, 90),
    }


def _generate_session(rng, user, start, topic_items):
    live_items = [
        item
        for item in topic_items
        if item["listed_at"] < start < (item["closed_at"] or item["ends_at"])
    ]
    events = []
    for index in range(rng.integers(1, 7) if live_items else 0):
        event_type = rng.choice(["view", "view", "view", "watch", "bid", "purchase", "search"])
        item = live_items[int(len(live_items) * rng.random() ** 2)]
        event = {"user_id": f"u{user}", "timestamp": start + index // 2 * 60, "type": event_type}
        if event_type == "search":
            event["query"] = item["title"][:11]
        else:
            event["item_id"] = item["item_id"]
        event["amount"] = rng.integers(5, 90) if event_type == "bid" else ""
        events.append(event)
    return events


def write_marketplace(directory, items, events):
    directory.mkdir(parents=True, exist_ok=True)
    write_csv(directory / "items.csv", items)
    write_csv(directory / "events.csv", events)
    categories = [
        {"category_id": f"c{topic}", "name": words[0]} for topic, words in enumerate(_TOPIC_WORDS)
    ]
    write_csv(directory / "categories.csv", categories)
    return directory


def build_plan(dataset, **protocol):
    return ReplayPlan.build(
        PointInTimeDataset(dataset), ReplayProtocol(**protocol), SMALL_PARAMETERS
    )


def replay_lists(dataset, **protocol):
    """Return the item ids of each list, keyed by recommender, user id and request time."""
    lists = {}

    def record_list(name, request, item_ids):
        lists[name, dataset.user_ids[request.user], request.now] = item_ids

    run_replay(build_plan(dataset, **protocol), ReplayCallbacks(on_list=record_list))
    return lists


def replay_summary(dataset, **protocol):
    plan = build_plan(dataset, **protocol)
    return summarize_outcomes(plan, run_replay(plan, ReplayCallbacks()), "a test")


def strip_timings(summary):
    """Return the deterministic results in `summary`."""
    results = {
        name: {metric: value for metric, value in values.items() if not metric.endswith("_ms")}
        for name, values in summary["results"].items()
    }
    other_keys = ("requests", "users", "intervals", "differences", "activity", "fallbacks")
    return {"results": results, **{key: summary[key] for key in other_keys}}
