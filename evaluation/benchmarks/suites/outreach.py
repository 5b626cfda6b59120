"""`recommend_batch` against the same lists over HTTP, and the latency of `GET audience`."""

import csv
import os
import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from itertools import batched, groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from evaluation.benchmarks.harness.event_sampling import sample_users, sample_views
from evaluation.benchmarks.harness.load_generator import generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.process_usage import read_process_memory, read_tree_cpu_seconds
from evaluation.benchmarks.harness.timing import time_calls
from evaluation.benchmarks.harness.web_server import WebServer, run_server
from evaluation.benchmarks.harness.workload import clone_listings, parse_items
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.models import Impression
from recommender.services.batch.lifecycle import BatchOptions
from recommender.services.batch.runner import BatchCallbacks, run_batch
from recommender.services.live import reset_runtime
from recommender.services.serving.api_keys import create_api_key

_USERS_PER_SECOND = 400  # of `config.seconds`
_WARMUP_USER_COUNT = 200
_COMPARISON_GROUP_SIZE = 10
_MIN_EQUAL_SHARE = 0.97  # a near tie at the end of a list may swap within a second
_TIMEOUT_SECONDS = 600
_AUDIENCE_SIZE = 100
_SEED_COUNT = 60
_WARMUP_SEED_COUNT = 10


def measure_batch(config: BenchmarkConfig) -> Iterator[Measurement]:
    """Compare CPU times, PostgreSQL's included: both rates grow with the number of processes."""
    user_count = int(config.seconds * _USERS_PER_SECOND)
    user_ids = list(dict.fromkeys(sample_users(config, _WARMUP_USER_COUNT + user_count)))
    warmup_count = min(_WARMUP_USER_COUNT, len(user_ids) // 4)
    warmup_ids, user_ids = user_ids[:warmup_count], user_ids[warmup_count:]
    impression_count = Impression.objects.count()
    _compute_batch_lists(config, warmup_ids)
    memory_mb = read_process_memory(os.getpid()).anonymous_mb
    start_seconds = time.process_time() + _read_database_cpu_seconds(config)
    batch_lists = _compute_batch_lists(config, user_ids)
    batch_seconds = time.process_time() + _read_database_cpu_seconds(config) - start_seconds
    growth_mb = read_process_memory(os.getpid()).anonymous_mb - memory_mb
    batch_item_count = sum(map(len, batch_lists.values()))
    logged_count = Impression.objects.count() - impression_count

    with run_server(config, workers=1) as server:
        _request_lists(server, warmup_ids)
        start_seconds = _read_server_cpu_seconds(config, server)
        bodies = _request_lists(server, user_ids)
        http_seconds = _read_server_cpu_seconds(config, server) - start_seconds
        equal_count = _count_equal_lists(config, server, warmup_ids)
    reset_runtime()
    http_item_count = sum(len(parse_items(body)) for body in bodies)
    yield Measurement(
        "recommend_batch, CPU time for a list",
        batch_seconds / len(user_ids) * 1000,
        "ms",
        baseline=http_seconds / len(user_ids) * 1000,
        baseline_name="GET recommendations",
        least_ratio=3,
        check=f"{len(user_ids):,} lists with {batch_item_count:,} listings, {logged_count} logged; "
        f"{equal_count} of {len(warmup_ids)} as over HTTP; memory grew by {growth_mb:.0f} MB",
        sound=len(bodies) == len(user_ids)
        and batch_item_count == http_item_count
        and equal_count >= _MIN_EQUAL_SHARE * len(warmup_ids)
        and not logged_count,
    )


def _count_equal_lists(config: BenchmarkConfig, server: WebServer, user_ids: list[str]) -> int:
    """Count the users who get the same listings both ways, in groups that are moments apart.

    Lists depend on the time, so those of the two timed runs cannot be compared.
    """
    equal_count = 0
    for group in batched(user_ids, _COMPARISON_GROUP_SIZE, strict=False):
        for user_id, item_ids in _compute_batch_lists(config, group).items():
            http_ids = [
                item["item_id"]
                for body in _request_lists(server, [user_id])
                for item in parse_items(body)
            ]
            equal_count += set(item_ids) == set(http_ids)
    return equal_count


def _request_lists(server: WebServer, user_ids: list[str]) -> list[bytes]:
    path = "/api/v1/recommendations"
    requests = (server.encode_get(path, user_id=user_id) for user_id in user_ids)
    load = generate_load(
        server.port, requests, _TIMEOUT_SECONDS, connection_count=2, sample_every=1
    )
    return load.sampled_bodies


def _compute_batch_lists(config: BenchmarkConfig, user_ids: Sequence[str]) -> dict[str, list[str]]:
    """Run a job in this process alone, and return the item ids in its file, by user."""
    with TemporaryDirectory(dir=config.directory) as directory:
        path = Path(directory) / "lists.csv"
        run_batch(path, BatchOptions(), BatchCallbacks(lambda _: None), lambda: user_ids)
        with path.open(encoding="utf-8", newline="") as file:
            groups = groupby(csv.DictReader(file), key=lambda row: row["user_id"])
            return {user_id: [row["item_id"] for row in rows] for user_id, rows in groups}


def _read_server_cpu_seconds(config: BenchmarkConfig, server: WebServer) -> float:
    return read_tree_cpu_seconds(server.process.pid) + _read_database_cpu_seconds(config)


def _read_database_cpu_seconds(config: BenchmarkConfig) -> float:
    (pid_path,) = config.home.glob("servers/*/data/postmaster.pid")
    return read_tree_cpu_seconds(int(pid_path.read_text().partition("\n")[0]))


def measure_audience(config: BenchmarkConfig) -> Iterator[Measurement]:
    """Request the audiences of listings that were just posted, one at a time."""
    views = sample_views(config, _WARMUP_SEED_COUNT + _SEED_COUNT, with_searches=False)
    listings = clone_listings([view.item_id for view in views])
    item_ids = [listing["item_id"] for listing in listings]
    with run_server(config, workers=1) as server:
        server.ingest_rows("items", listings)
        server.api_key = create_api_key("benchmark", ["audience"], rate_limit=0)

        def count_users(item_id: str) -> int:
            path = f"/api/v1/audience?item_id={item_id}&n={_AUDIENCE_SIZE}"
            status, body = server.send_request(path)
            return len(orjson.loads(body)["users"]) if status == HTTPStatus.OK else 0

        for item_id in item_ids[:_WARMUP_SEED_COUNT]:
            count_users(item_id)
        start_seconds = _read_server_cpu_seconds(config, server)
        calls = time_calls(count_users, item_ids[_WARMUP_SEED_COUNT:], [], time.perf_counter)
        cpu_seconds = _read_server_cpu_seconds(config, server) - start_seconds
    yield Measurement(
        "GET audience, p90",
        float(np.percentile(calls.times_ms, 90)),
        "ms",
        bound=100,
        check=f"p50 {calls.median_ms:.1f} ms, {cpu_seconds / len(calls.results) * 1000:.1f} ms of "
        f"CPU time; {np.mean(calls.results):.0f} of {_AUDIENCE_SIZE} users on average",
        sound=min(calls.results) > 0,
    )
