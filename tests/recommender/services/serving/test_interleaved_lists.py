"""Lists that are computed in one batch, as the server computes those that are queued together."""

import random
import time
from collections import Counter
from functools import partial

import pytest

from recommender.core.index.filters import ItemFilter
from recommender.core.structures.interleaving import run_interleaved
from recommender.models import Rule
from recommender.services.db.statements import PreparedStatement
from recommender.services.lists import ListQuery
from recommender.services.live import live, reset_runtime
from recommender.services.matching import alternatives, search
from recommender.services.runtime.process import get_runtime
from recommender.services.serving import pipeline
from recommender.services.serving.pipeline import recommendations
from recommender.services.shelves import front_page
from tests.support.api import TITLES_BY_CATEGORY

USER_IDS = ["ann", "fan0", "fan1", "fan2", "seller1", "kiosk"]
ITEM_IDS = [f"{category}-{n}" for category in TITLES_BY_CATEGORY for n in range(1, 30)]


@pytest.fixture
def replica(api, monkeypatch):
    """The process's replica. As between two polls of a web process, no request synchronizes it."""
    with live() as replica:
        monkeypatch.setattr(get_runtime().synchronizer, "get_replica", lambda: replica)
    return replica


def call_interleaved(calls):
    results = {}

    def store_result(index):
        results[index] = calls[index]()

    run_interleaved(partial(store_result, index) for index in range(len(calls)))
    return [results[index] for index in range(len(calls))]


def recommend_interleaved(*user_ids):
    queries = [ListQuery(user_id, record=False) for user_id in user_ids]
    return call_interleaved([partial(recommendations, query) for query in queries])


def get_item_ids(item_list):
    return [item.item_id for item in item_list.items]


def write_randomly(rng, api):
    user_id = rng.choice(USER_IDS)
    item_id = rng.choice(ITEM_IDS)
    match rng.randrange(10):
        case 0:
            merge = {"from_user_id": "kiosk", "to_user_id": user_id}
            api.request_json("POST", "users/merge", merge)
        case 1:
            api.request_json("DELETE", "users", user_id=user_id)
        case 2:
            api.request_json("DELETE", "items", item_id=item_id)
        case 3:
            fields = rng.choice([{"closed_at": time.time()}, {"price": rng.randrange(1, 99)}])
            api.request_json("POST", "items", [{"item_id": item_id} | fields])
        case 4:
            api.post_rows("items", {"item_id": f"new-{rng.random()}", "title": "toy piano"})
        case 5:
            Rule.objects.create(action="block", target="listing", target_id=item_id)
        case _:
            events = [
                {"item_id": rng.choice(ITEM_IDS), "type": event_type}
                for event_type in rng.choices(["view", "watch", "unwatch", "dismiss", "bid"], k=4)
            ]
            events.append({"query": rng.choice(["drum", "brass lamps", "pianoo"])})
            identity = {"user_id": user_id, "timestamp": time.time()}
            api.post_rows("events", *(event | identity for event in events))


def build_random_call(rng):
    query = ListQuery(
        user_id=rng.choice([*USER_IDS, "", "stranger"]),
        n=rng.choice([5, 20]),
        filter=rng.choice([ItemFilter(), ItemFilter(), ItemFilter(max_price=25)]),
        exclude_seen=rng.random() < 0.3,
        record=False,
    )
    endpoints = [front_page, partial(search, "toy"), partial(alternatives, "pianos-0")]
    return partial(rng.choice([*endpoints, *3 * [recommendations]]), query)


def test_interleaved_and_sequential_lists_are_equal_under_random_writes(api, replica, monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(pipeline, "_generate_request_id", lambda _: "")
    for _ in range(12):
        for _ in range(3):
            write_randomly(rng, api)
        if rng.random() < 0.5:
            replica.catch_up()
        now = time.time()
        calls = [build_random_call(rng) for _ in range(8)]
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=now: now)
            assert call_interleaved(calls) == [call() for call in calls]


def test_batch_makes_one_query_for_its_users_and_one_for_its_listings(replica, monkeypatch):
    query_counts = Counter()
    fetch_rows = PreparedStatement.fetch_rows

    def count_query(statement, parameters):
        query_counts[statement] += 1
        return fetch_rows(statement, parameters)

    monkeypatch.setattr(PreparedStatement, "fetch_rows", count_query)
    lists = recommend_interleaved("ann", "", "fan3", "stranger", "ann")
    assert [len(item_list.items) for item_list in lists] == [20] * 5
    assert list(query_counts.values()) == [1, 1]


def test_next_batch_sees_writes_that_the_index_has_not_followed(api, replica):
    before, _ = recommend_interleaved("ann", "fan0")
    closed, deleted, blocked, dismissed, repriced = get_item_ids(before)[2:7]
    api.post_rows("items", {"item_id": closed, "closed_at": time.time()})
    api.post_rows("items", {"item_id": repriced, "price": 777})
    api.request_json("DELETE", "items", item_id=deleted)
    Rule.objects.create(action="block", target="listing", target_id=blocked)
    dismissal = {"type": "dismiss", "item_id": dismissed, "timestamp": time.time()}
    api.post_rows("events", {"user_id": "ann"} | dismissal)
    api.post_rows("events", {"user_id": "kiosk", "item_id": "drums-3", "timestamp": time.time()})
    api.request_json("POST", "users/merge", {"from_user_id": "kiosk", "to_user_id": "bob"})
    api.request_json("DELETE", "users", user_id="fan0")

    ann, bob, kiosk, erased = recommend_interleaved("ann", "bob", "kiosk", "fan0")
    assert len(ann.items) == 20
    assert {closed, deleted, blocked, dismissed}.isdisjoint(get_item_ids(ann))
    assert {item.item_id: item.price for item in ann.items}[repriced] == 777
    assert get_item_ids(bob)[0] == "drums-3"
    assert (kiosk.fallback, erased.fallback) == ("no_history", "no_history")


def test_first_batch_of_a_process_loads_the_index(api):
    reset_runtime()
    lists = recommend_interleaved("ann", "fan0", "")
    assert [len(item_list.items) for item_list in lists] == [20] * 3


def test_index_is_not_synchronized_while_another_request_is_ranking(api, replica):
    query = ListQuery("ann", record=False)
    expected_ids = get_item_ids(recommendations(query))
    api.post_rows("items", {"item_id": "new", "title": "toy piano baby", "category_id": "pianos"})
    item_list, _ = call_interleaved([partial(recommendations, query), replica.catch_up])
    assert get_item_ids(item_list) == expected_ids
    assert "new" in get_item_ids(recommend_interleaved("ann", "fan0")[0])
