"""A marketplace's traffic: list requests, and a steady stream of events and listings."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from random import randrange
from secrets import token_hex
from threading import Event
from typing import Any

import orjson

from evaluation.benchmarks.harness.database_state import ITEM_ID_PREFIX
from evaluation.benchmarks.harness.event_sampling import sample_searches, sample_users, sample_views
from evaluation.benchmarks.harness.session_traffic import SessionTraffic
from evaluation.benchmarks.harness.web_server import WebServer
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.models import Listing

type JsonRow = dict[str, Any]

REFINED_SEARCH = "search, personal with facets"
ALSO_VIEWED = "related, also_viewed"
COMPLEMENTS = "related, complements"
RERANK_HIT_COUNT = 200
RERANK = f"rerank, {RERANK_HIT_COUNT} ids"
_RERANK_POOL_SIZE = 20 * RERANK_HIT_COUNT
_COPIED_FIELDS = (
    "title",
    "category_id",
    "seller_id",
    "price",
    "start_price",
    "quantity",
    "format",
    "condition",
    "location",
    "latitude",
    "longitude",
    "seller_rating",
    "attributes",
)
_CLONE_DURATION = timedelta(days=7)
# Background ingestion posts 200 events and 20 listings per second.
_INGEST_INTERVAL_SECONDS = 0.5
_EVENTS_PER_BATCH = 100
_LISTINGS_PER_BATCH = 10
_CLONED_VIEW_COUNT = 1000


def generate_list_requests(
    config: BenchmarkConfig, server: WebServer, endpoint: str, sample_size: int
) -> Iterator[bytes]:
    """Return an endless cycle of `sample_size` encoded requests for `endpoint`."""
    parameter_sets: Iterable[dict[str, str]]
    if endpoint == RERANK:
        return _generate_rerank_requests(config, server, sample_size)
    if endpoint in {ALSO_VIEWED, COMPLEMENTS}:
        kind = endpoint.rpartition(" ")[2]
        parameter_sets = (
            {"item_id": view.item_id, "user_id": view.user_id, "kind": kind}
            for view in sample_views(config, sample_size, with_searches=False)
        )
    elif endpoint == "alternatives":
        parameter_sets = (view._asdict() for view in sample_views(config, sample_size))
    elif endpoint == "search":
        parameter_sets = ({"query": query} for query in sample_searches(config, sample_size))
    elif endpoint == REFINED_SEARCH:
        searches = sample_searches(config, sample_size)
        parameter_sets = (
            {"query": query, "user_id": user_id, "facets": "category_id,condition,location"}
            for query, user_id in zip(searches, sample_users(config, sample_size), strict=True)
        )
    elif endpoint == "suggest":
        searches = sample_searches(config, sample_size)
        parameter_sets = ({"prefix": query[: len(query) // 2 + 1]} for query in searches)
    else:
        parameter_sets = ({"user_id": user_id} for user_id in sample_users(config, sample_size))
    path = f"/api/v1/{endpoint.partition(',')[0]}"
    return cycle([server.encode_get(path, **parameters) for parameters in parameter_sets])


def _generate_rerank_requests(
    config: BenchmarkConfig, server: WebServer, sample_size: int
) -> Iterator[bytes]:
    """The hits of a request are live listings of neighboring categories, as a search's are."""
    listings = Listing.objects.live().order_by("key")[:_RERANK_POOL_SIZE]
    pool = sorted(listings.values_list("category_id", "item_id"), key=lambda row: row[0] or "")
    item_ids = [item_id for _, item_id in pool]
    requests = []
    for view in sample_views(config, sample_size):
        start = randrange(max(1, len(item_ids) - RERANK_HIT_COUNT))
        hits = item_ids[start : start + RERANK_HIT_COUNT]
        body = {"user_id": view.user_id, "item_ids": hits, "query": view.query}
        requests.append(server.encode_post("rerank", body))
    return cycle(requests)


def parse_items(body: bytes) -> list[JsonRow]:
    """Return the items of a list response, or of all shelves of a front-page response."""
    response = orjson.loads(body)
    return [item for shelf in response.get("shelves", [response]) for item in shelf["items"]]


def generate_events(config: BenchmarkConfig, sample_size: int = 10_000) -> Iterator[JsonRow]:
    """Return endless view events with unique ids, cycling through `sample_size` stored views."""
    views = sample_views(config, sample_size, with_searches=False)
    id_prefix = token_hex(4)
    return (
        {"event_id": f"{id_prefix}-{index}", "user_id": user_id, "item_id": item_id, "type": "view"}
        for index, (user_id, item_id, _) in enumerate(cycle(views))
    )


def clone_listings(item_ids: list[str]) -> list[JsonRow]:
    """Return a new listing for the same product as each of `item_ids`."""
    ends_at = datetime.now(UTC) + _CLONE_DURATION
    return [
        {**fields, "item_id": _generate_item_id(), "ends_at": ends_at}
        for fields in Listing.objects.filter(pk__in=item_ids).values(*_COPIED_FIELDS)
    ]


@contextmanager
def ingest_in_background(
    config: BenchmarkConfig, server: WebServer, traffic: SessionTraffic | None = None
) -> Iterator[None]:
    """Post events and listings during the block. Raise BenchmarkError on exit if any failed.

    All events of `traffic` are posted, even if they exceed the usual rate.
    """
    events = generate_events(config)
    views = sample_views(config, _CLONED_VIEW_COUNT, with_searches=False)
    templates = clone_listings([view.item_id for view in views])
    listings = (row | {"item_id": _generate_item_id()} for row in cycle(templates))
    stop_event = Event()

    def post_events(rows: list[JsonRow]) -> None:
        rows += islice(events, max(_EVENTS_PER_BATCH - len(rows), 0))
        server.ingest_rows("events", rows)

    def post_batches() -> None:
        while not stop_event.wait(_INGEST_INTERVAL_SECONDS):
            if traffic:
                traffic.post_events(post_events)
            else:
                post_events([])
            server.ingest_rows("items", list(islice(listings, _LISTINGS_PER_BATCH)))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(post_batches)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def _generate_item_id() -> str:
    return ITEM_ID_PREFIX + token_hex(8)
