"""A user with 100,000 events and filters that match 0.1%, timed through the list service."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import batched, cycle

import numpy as np
from django.db.models import QuerySet
from sklearn.metrics.pairwise import haversine_distances

from evaluation.benchmarks.harness import event_sampling
from evaluation.benchmarks.harness.engine_fixture import (
    CASE_COUNT,
    EngineFixture,
    get_engine_fixture,
)
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.timing import TimedCalls, time_calls
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.core.index.coordinates import EARTH_RADIUS_KM, Circle
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.structures.arrays import Floats
from recommender.core.structures.hashing import hash_id
from recommender.models import Category, Listing
from recommender.services import live
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.lists import Item, ItemList, ListQuery
from recommender.services.serving import recommendations

_HEAVY_USER_EVENT_COUNT = 100_000
_HEAVY_USER_INTERVAL_SECONDS = 10
_INGEST_BATCH_SIZE = 10_000
_FILTER_SELECTIVITY = 0.001  # the share of live listings that a filter should match
_FILTER_COUNT = 20
_PRICE_RANGE_SAMPLE_COUNT = 1000
_DISTANCE_TOLERANCE_KM = 0.01
_WARMUP_COUNT = 30
_QUERY_COUNT = CASE_COUNT + _WARMUP_COUNT


def measure_edge_cases(config: BenchmarkConfig) -> Iterator[Measurement]:
    fixture = get_engine_fixture(config)
    match_counts_by_kind = {
        "category": _build_category_filters(fixture),
        "price": _build_price_filters(fixture),
        "distance": _build_distance_filters(),
        "listed_after": _build_time_filters(fixture),
    }
    live.start_synchronization()  # as in a web process, where requests do not poll for changes

    def sample_queries(filters: Iterable[ItemFilter]) -> list[ListQuery]:
        user_ids = event_sampling.sample_users(config, _QUERY_COUNT)
        return [
            ListQuery(user_id, filter=item_filter, record=False)
            for user_id, item_filter in zip(user_ids, cycle(filters))
        ]

    queries = {kind: sample_queries(filters) for kind, filters in match_counts_by_kind.items()}
    queries["unfiltered"] = sample_queries([NO_FILTER])
    queries["heavy"] = [ListQuery(_create_heavy_user(config), record=False)] * _QUERY_COUNT
    timings = _time_interleaved(queries)

    def build_measurement(name: str, kind: str, is_valid: list[bool], claim: str) -> Measurement:
        return Measurement(
            name,
            timings[kind].median_ms,
            "ms",
            baseline=timings["unfiltered"].median_ms,
            baseline_name="the usual list",
            least_ratio=0.5,
            check=f"{np.mean(is_valid):.0%} full and {claim}; {timings[kind].tail_summary}",
            sound=all(is_valid),
        )

    for kind, match_counts in match_counts_by_kind.items():
        is_valid = [
            _is_valid_filtered_list(result, query, match_counts[query.filter])
            for query, result in zip(queries[kind], timings[kind].results, strict=False)
        ]
        selectivity = np.median(list(match_counts.values())) / fixture.live_mask.sum()
        claim = f"within its {selectivity:.2%}"
        yield build_measurement(f"List, narrow {kind} filter", kind, is_valid, claim)
    is_valid = [
        len(result.items) == ListQuery.n and not result.fallback
        for result in timings["heavy"].results
    ]
    name = f"List, user with {_HEAVY_USER_EVENT_COUNT:,} events"
    yield build_measurement(name, "heavy", is_valid, "personal")


def _time_interleaved(queries: dict[str, list[ListQuery]]) -> dict[str, TimedCalls[ItemList]]:
    """Alternate between the kinds of `queries`, so that none gets a colder database cache."""
    kind_count = len(queries)
    interleaved = [query for group in zip(*queries.values(), strict=True) for query in group]
    cases = interleaved[: kind_count * CASE_COUNT]
    warmup_cases = interleaved[kind_count * CASE_COUNT :]
    results, times_ms = time_calls(recommendations, cases, warmup_cases, time.perf_counter)
    return {
        kind: TimedCalls(results[offset::kind_count], times_ms[offset::kind_count])
        for offset, kind in enumerate(queries)
    }


def _build_category_filters(fixture: EngineFixture) -> dict[ItemFilter, int]:
    """Return selective category filters, with the number of live listings that each matches."""
    category_ids = {hash_id(pk): pk for pk in Category.objects.values_list("pk", flat=True)}
    listing_categories = fixture.index.get_category_keys(fixture.catalogue.rows)
    keys, counts = np.unique(listing_categories, return_counts=True)
    distances = np.abs(counts - _FILTER_SELECTIVITY * counts.sum())
    return {
        ItemFilter(categories=(category_ids[keys[index]],)): int(counts[index])
        for index in np.argsort(distances)[:_FILTER_COUNT]
    }


def _build_price_filters(fixture: EngineFixture) -> dict[ItemFilter, int]:
    """Return selective price filters, with the number of live listings that each matches."""
    prices = np.sort(fixture.index.mutable.price[fixture.catalogue.rows])
    prices = prices[np.isfinite(prices)]
    width = int(_FILTER_SELECTIVITY * len(prices))
    starts = np.linspace(0, len(prices) - width - 1, _PRICE_RANGE_SAMPLE_COUNT).astype(int)
    lows = prices[starts]
    highs = prices[starts + width]
    counts = prices.searchsorted(highs, "right") - prices.searchsorted(lows)  # ties add to `width`
    return {
        ItemFilter(min_price=float(lows[index]), max_price=float(highs[index])): int(counts[index])
        for index in np.argsort(counts)[:_FILTER_COUNT]
    }


def _build_time_filters(fixture: EngineFixture) -> dict[ItemFilter, int]:
    times = np.sort(fixture.index.mutable.listed_at[fixture.catalogue.rows])
    listed_after = times.item(-1 - int(_FILTER_SELECTIVITY * len(times)))
    return {ItemFilter(listed_after=listed_after): int((times > listed_after).sum())}


def _build_distance_filters() -> dict[ItemFilter, int]:
    """Return small circles around live listings, with the number of live listings in each."""
    positions = _load_positions(Listing.objects.live().exclude(latitude=None))
    match_counts = {}
    for center in np.random.default_rng(0).choice(positions, _FILTER_COUNT):
        distances = _compute_distances(positions, center)
        radius_km = float(np.quantile(distances, _FILTER_SELECTIVITY)) + _DISTANCE_TOLERANCE_KM
        circle = Circle(center.item(0), center.item(1), radius_km)
        match_counts[ItemFilter(within=circle)] = int((distances <= radius_km).sum())
    return match_counts


def _load_positions(listings: QuerySet[Listing]) -> Floats:
    return np.array(listings.values_list("latitude", "longitude"), float).reshape(-1, 2)


def _compute_distances(positions: Floats, center: Floats) -> Floats:
    angles = haversine_distances(np.radians(positions), np.radians([center]))
    distances: Floats = EARTH_RADIUS_KM * angles[:, 0]
    return distances


def _is_valid_filtered_list(result: ItemList, query: ListQuery, match_count: int) -> bool:
    # Half of `match_count` suffices: duplicates are shown once, and listings end during the run.
    is_long_enough = len(result.items) >= min(query.n, match_count // 2)
    return is_long_enough and all(_matches_filter(item, query.filter) for item in result.items)


def _matches_filter(item: Item, item_filter: ItemFilter) -> bool:
    if circle := item_filter.within:
        position = _load_positions(Listing.objects.filter(pk=item.item_id))
        distance = _compute_distances(position, np.array([circle.latitude, circle.longitude]))
        return bool(distance <= circle.radius_km + _DISTANCE_TOLERANCE_KM)
    if item_filter.listed_after is not None:
        return item.listed_at is not None and item.listed_at.timestamp() > item_filter.listed_after
    if item_filter.min_price is None or item_filter.max_price is None:
        return item.category_id in item_filter.categories
    return item.price is not None and item_filter.min_price <= item.price <= item_filter.max_price


def _create_heavy_user(config: BenchmarkConfig) -> str:
    """Ingest regularly spaced views up to now, and return their user's id."""
    user_id = "benchmark-crawler"
    now = time.time()
    views = event_sampling.sample_views(config, _INGEST_BATCH_SIZE, with_searches=False)
    item_ids = cycle(view.item_id for view in views)
    for indices in batched(range(_HEAVY_USER_EVENT_COUNT), _INGEST_BATCH_SIZE, strict=True):
        timestamps = (
            datetime.fromtimestamp(now - _HEAVY_USER_INTERVAL_SECONDS * index, UTC)
            for index in indices
        )
        events = [
            {"user_id": user_id, "item_id": next(item_ids), "timestamp": str(timestamp)}
            for timestamp in timestamps
        ]
        if rejected := ingest_events(events).rejected:
            raise ValueError(rejected[0])
    with live.live() as replica:
        replica.catch_up()
    return user_id
