"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, they cover all of a node's processes."""

import os
from datetime import UTC, datetime
from functools import cache
from math import nan
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from recommender.services.replication.status import IndexStatus

_registry = CollectorRegistry()


def _create_gauge(name: str, description: str) -> Gauge:
    """Create a gauge that reports the maximum over the running processes."""
    return Gauge(
        f"auction_recs_{name}", description, registry=_registry, multiprocess_mode="livemax"
    )


_request_seconds = Histogram(
    "auction_recs_request_seconds",
    "Latency of API requests.",
    ["endpoint", "status"],
    buckets=(0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5),
    registry=_registry,
)
_list_count = Counter(
    "auction_recs_lists",
    "Lists served, by fallback reason.",
    ["endpoint", "recommender", "fallback"],
    registry=_registry,
)
_shed_count = Counter(
    "auction_recs_shed_requests",
    "Requests that were not run, because of overload or because the client disconnected.",
    ["pool", "reason"],
    registry=_registry,
)
_index_lag = _create_gauge(
    "index_lag_seconds", "Time since the slowest process last synchronized its index."
)
# Created on first use, or a process without an index would report 0 in place of NaN.
_get_model_age = cache(
    lambda: _create_gauge("model_age_seconds", "Time since the served model was trained.")
)
_index_error = _create_gauge(
    "index_problem", "1 while a process lacks the live model or a complete index."
)
_queue_length = _create_gauge(
    "impressions_waiting", "Length of the longest impression queue of any process."
)
_scrub_age = _create_gauge(
    "oldest_pending_scrub_seconds", "Age of the oldest unfinished takedown or erasure, or 0."
)
_failing_schedule_count = _create_gauge(
    "schedules_failing", "Enabled schedules that are invalid or overdue, or whose last run failed."
)
_store_unavailable = _create_gauge(
    "store_unavailable", "1 while the artifact store keeps a process from replacing its index."
)
_database_read_only = _create_gauge("database_read_only", "1 while the database refuses writes.")
_dropped_impression_count = Counter(
    "auction_recs_impressions_dropped", "Impressions that were never written.", registry=_registry
)
_get_latency_histogram = cache(_request_seconds.labels)
_get_list_counter = cache(_list_count.labels)
_get_shed_counter = cache(_shed_count.labels)


def observe_request(endpoint: str, status_code: int, seconds: float) -> None:
    _get_latency_histogram(endpoint, status_code).observe(seconds)


def count_list(endpoint: str, recommender: str, fallback: str | None) -> None:
    _get_list_counter(endpoint, recommender, fallback or "none").inc()


def count_shed_request(pool: str, reason: str) -> None:
    _get_shed_counter(pool, reason).inc()


def set_gauges(status: IndexStatus, impression_queue_length: int) -> None:
    _index_lag.set(status.index_lag_seconds)
    _get_model_age().set(nan if status.model_age_seconds is None else status.model_age_seconds)
    _index_error.set(bool(status.error))
    _store_unavailable.set(status.is_store_unavailable)
    _queue_length.set(impression_queue_length)


def set_scrub_age(created_at: datetime | None) -> None:
    _scrub_age.set((datetime.now(UTC) - created_at).total_seconds() if created_at else 0)


def set_failing_schedule_count(schedule_count: int) -> None:
    _failing_schedule_count.set(schedule_count)


def set_database_read_only(is_read_only: bool) -> None:
    _database_read_only.set(is_read_only)


def count_dropped_impressions(count: int) -> None:
    _dropped_impression_count.inc(count)


def render_metrics() -> bytes:
    """Return all metrics in Prometheus's text format."""
    if not (directory := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(_registry)
    _remove_dead_process_gauges(directory)
    node_registry = CollectorRegistry()
    MultiProcessCollector(node_registry, directory)  # type: ignore[no-untyped-call]
    return generate_latest(node_registry)


def _remove_dead_process_gauges(directory: str) -> None:
    for path in Path(directory).glob("gauge_livemax_*.db"):
        process_id = int(path.stem.rpartition("_")[2])
        try:
            os.kill(process_id, 0)  # signal 0 only checks that the process exists
        except OSError:
            mark_process_dead(process_id, directory)  # type: ignore[no-untyped-call]
