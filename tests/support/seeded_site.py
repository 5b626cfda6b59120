"""A small stored marketplace with a known ground truth: each buyer views only one topic."""

import time

import numpy as np

from recommender.core.context.ranking_request import RankingRequest
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from recommender.services.ingestion.json_ingest import (
    ingest_categories,
    ingest_events,
    ingest_items,
)
from recommender.services.live import live
from recommender.services.serving.user_context import load_user_context

TOPIC_COUNT = 12
LISTINGS_PER_TOPIC = 25


def seed_site(days=4, buyer_count=40):
    now = time.time()
    rng = np.random.default_rng(0)
    ingest_categories([{"category_id": name, "name": name} for name in ("even", "odd")])
    ingest_listings(
        {
            "item_id": f"{topic}-{number}",
            "title": " ".join(f"theme{topic}word{word}" for word in rng.choice(8, 3, False)),
            "category_id": "odd" if topic % 2 else "even",
            "listed_at": now - 30 * DAY,
            "ends_at": now + 5 * DAY,
        }
        for topic in range(TOPIC_COUNT)
        for number in range(LISTINGS_PER_TOPIC)
    )
    for day in range(days, 0, -1):
        ingest_sessions(now - day * DAY, buyer_count)


def ingest_sessions(start, buyer_count):
    rng = np.random.default_rng(int(start))
    events = [
        {
            "user_id": f"buyer{buyer}",
            "timestamp": start + buyer * HOUR / buyer_count + step,
            "item_id": f"{buyer % TOPIC_COUNT}-{number}",
        }
        for buyer in range(buyer_count)
        for step, number in enumerate(rng.choice(LISTINGS_PER_TOPIC, 4, False))
    ]
    assert not ingest_events(events).rejected


def ingest_listings(items):
    assert not ingest_items(list(items)).rejected


def ingest_listing(item_id, title="zebra lamp", **fields):
    ingest_listings([{"item_id": item_id, "title": title, **fields}])


def recommend_item_ids(user_id, recommender="tfidf", n=20):
    """Return the serving model's version and the item ids that it recommends to `user_id`."""
    now = time.time()
    request = RankingRequest(
        hash_id(user_id), load_user_context(user_id, 1000, now).history, now, n
    )
    with live() as state:
        rows = state.engine.recommend(recommender, request).rows
        return state.version, state.engine.state.index.item_ids.get_strings(rows)


def is_served(item_id):
    with live() as state:
        index = state.engine.state.index
        row = index.get_row(item_id)
        return bool(row >= 0 and index.get_live_mask(time.time())[row])
