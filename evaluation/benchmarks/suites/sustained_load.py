"""Constant load on all of `up`, in a copy of the home, while its model and catalogue change."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import repeat
from typing import NamedTuple

import orjson
from django.db import connection

from evaluation.benchmarks.harness.database_state import ITEM_ID_PREFIX, disable_training_schedules
from evaluation.benchmarks.harness.load_generator import LoadResult, generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.process_usage import MemoryUsage
from evaluation.benchmarks.harness.web_server import WebServer, run_server
from evaluation.benchmarks.harness.workload import (
    clone_listings,
    generate_list_requests,
    ingest_in_background,
    parse_items,
)
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from evaluation.benchmarks.suites.build_stages import MAX_TRAINING_MB, MAX_TRAINING_SECONDS
from recommender.models import Listing, TrainingRun
from recommender.services.db.locks import LockId, is_lock_held
from recommender.services.registry.compaction import get_served_ids

_UTILIZATION = 0.25  # of the saturated rate, which leaves a core for the training
_CONNECTION_COUNT = 128  # with few, all of them would soon wait behind one write
_SAMPLED_USER_COUNT = 50_000
_MAX_LOAD_SECONDS = 3600  # the load stops then, even if the change has not finished
_COMPARISON_ROUND_COUNT = 4

_REPLACED_SHARE = 0.2  # of the live listings, in the soak test
_REPLACEMENT_BATCH_SIZE = 100
_REPLACEMENTS_PER_SECOND = 1000


class _SteadyState(NamedTuple):
    lists: LoadResult
    probes: LoadResult  # of /readyz, whose latency changes only with the machine's own speed
    memory: MemoryUsage  # summed over the web processes


class _ServerComparison(NamedTuple):
    """The processes that served during the change, and new ones on the same database."""

    old_load: LoadResult
    new_load: LoadResult
    old_private_mb: float  # of the largest process
    new_private_mb: float


class _ChangeUnderLoad(NamedTuple):
    before: _SteadyState
    during: LoadResult
    after: _SteadyState
    rate: float  # requests per second, in all three phases

    def to_measurement(self, name: str) -> Measurement:
        phases = (self.before.lists, self.during, self.after.lists)
        failure_count = sum(load.failure_count for load in phases)
        old_version = orjson.loads(self.before.lists.sampled_bodies[0])["model_version"]
        new_version = get_served_ids()[0]
        versions_after = {
            orjson.loads(body)["model_version"] for body in self.after.lists.sampled_bodies
        }
        serves_new_model = new_version != old_version and versions_after == {new_version}
        return Measurement(
            name,
            self.during.get_percentile(90),
            "ms",
            baseline=self.before.lists.get_percentile(90),
            baseline_name="before",
            check=f"at {self.rate:,.0f} a second: {failure_count} failed, "
            f"{len(self.during.latencies_ms):,} answered, "
            f"the slowest in {self.during.get_percentile(100):,.0f} ms; "
            f"the new model {'serves' if serves_new_model else 'does not serve'}",
            sound=serves_new_model and not failure_count,
        )


class _Site(NamedTuple):
    config: BenchmarkConfig
    server: WebServer
    requests: Iterator[bytes]

    def measure_change(self, apply_change: Callable[[], None]) -> _ChangeUnderLoad:
        """Measure a constant load before, during and after `apply_change`."""
        warmup = self._warm_up(self.server)
        rate = min(self.config.rate, max(1, _UTILIZATION * warmup.rate))
        before = self._measure_steady_state(warmup, rate)
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(apply_change)
            deadline = time.monotonic() + _MAX_LOAD_SECONDS
            during = generate_load(
                self.server.port,
                self.requests,
                lambda: future.done() or time.monotonic() > deadline,
                rate=rate,
                sample_every=1000,
                connection_count=_CONNECTION_COUNT,
            )
            future.result()
        after = self._measure_steady_state(self._warm_up(self.server), rate)
        return _ChangeUnderLoad(before, during, after, rate)

    def compare_with_new_server(self, rate: float) -> _ServerComparison:
        """Alternate the load between the two, so that drift in the machine's speed cancels out."""
        old_load = LoadResult()
        new_load = LoadResult()
        with run_server(self.config) as new_server:
            self._warm_up(new_server)
            for _ in range(_COMPARISON_ROUND_COUNT):
                for server, total in ((self.server, old_load), (new_server, new_load)):
                    load = generate_load(server.port, self.requests, self.config.seconds, rate=rate)
                    total.latencies_ms += load.latencies_ms
                    total.failure_count += load.failure_count
            return _ServerComparison(
                old_load,
                new_load,
                old_private_mb=max(usage.private_mb for usage in self.server.read_memory_usage()),
                new_private_mb=max(usage.private_mb for usage in new_server.read_memory_usage()),
            )

    def _warm_up(self, server: WebServer) -> LoadResult:
        """Saturate `server`, to map the index's pages and to outlast start-up or a model swap."""
        return generate_load(server.port, self.requests, 8 + 4 * self.config.seconds)

    def _measure_steady_state(self, warmup: LoadResult, rate: float) -> _SteadyState:
        port = self.server.port
        lists = generate_load(port, self.requests, 4 * self.config.seconds, rate=rate)
        lists.failure_count += warmup.failure_count
        probe_requests = repeat(self.server.encode_get("/readyz"))
        probes = generate_load(port, probe_requests, self.config.seconds, rate=rate)
        usage_columns = zip(*self.server.read_memory_usage(), strict=True)
        return _SteadyState(lists, probes, MemoryUsage(*map(sum, usage_columns)))


@contextmanager
def _start_site(config: BenchmarkConfig) -> Iterator[_Site]:
    disable_training_schedules(config)
    with run_server(config, full_stack=True) as server, ingest_in_background(config, server):
        requests = generate_list_requests(config, server, "recommendations", _SAMPLED_USER_COUNT)
        yield _Site(config, server, requests)


def measure_retraining(config: BenchmarkConfig) -> Iterator[Measurement]:
    training = {}
    with _start_site(config) as site:
        change = site.measure_change(
            lambda: training.update(config.run_task("retrain", TrainingRun.Kind.FULL))
        )
    yield change.to_measurement("During a retrain, p90")
    gate_result = training["trial"]
    replayed_count = gate_result["requests"] if gate_result["live_recall"] is not None else 0
    yield Measurement(
        "Training under load, time",
        training["seconds"],
        "s",
        bound=MAX_TRAINING_SECONDS,
        check=f"the gate replayed {replayed_count:,} requests",
    )
    yield Measurement(
        "Training under load, peak memory", training["peak_mb"], "MB", bound=MAX_TRAINING_MB
    )


def measure_soak(config: BenchmarkConfig) -> Iterator[Measurement]:
    """Replace `_REPLACED_SHARE` of the catalogue under load, with a compaction and a new model."""
    live_ids = list(Listing.objects.live().values_list("pk", flat=True))
    replaced_ids = random.sample(live_ids, int(_REPLACED_SHARE * len(live_ids)))

    def apply_change(server: WebServer) -> None:
        served_ids = get_served_ids()
        _replace_listings(server, replaced_ids[::2])
        # Replacing many listings may already have triggered a compaction.
        if get_served_ids() == served_ids and not is_lock_held(LockId.COMPACTION):
            config.run_task("compact")
        _replace_listings(server, replaced_ids[1::2])
        # This publishes a new version at a fraction of the cost of a full training.
        config.run_task("retrain", TrainingRun.Kind.CLUSTERS)

    with _start_site(config) as site:
        change = site.measure_change(lambda: apply_change(site.server))
        comparison = site.compare_with_new_server(change.rate)
    yield change.to_measurement("During the soak, p90")
    yield _report_latency(change.before, change.after, replaced_ids)
    yield _report_comparison(comparison)
    yield _report_memory(change.before.memory, change.after.memory)


def _report_latency(
    before: _SteadyState, after: _SteadyState, replaced_ids: list[str]
) -> Measurement:
    shown_ids = {
        item["item_id"] for body in after.lists.sampled_bodies for item in parse_items(body)
    }
    closed_count = len(shown_ids.intersection(replaced_ids))
    new_count = sum(item_id.startswith(ITEM_ID_PREFIX) for item_id in shown_ids)
    return Measurement(
        "After the soak, p50",
        after.lists.get_percentile(50),
        "ms",
        baseline=before.lists.get_percentile(50),
        baseline_name="before",
        least_ratio=0.8,
        check=f"{len(replaced_ids):,} listings replaced; "
        f"{new_count:,} new and {closed_count} closed ones shown; "
        f"/readyz takes {after.probes.get_percentile(50):.2f} ms, "
        f"from {before.probes.get_percentile(50):.2f}",
        sound=new_count > 0 and not closed_count,
    )


def _report_comparison(comparison: _ServerComparison) -> Measurement:
    return Measurement(
        "After the soak, p50 by turns",
        comparison.old_load.get_percentile(50),
        "ms",
        baseline=comparison.new_load.get_percentile(50),
        baseline_name="new processes",
        least_ratio=0.8,
        check=f"a process has {comparison.old_private_mb:,.0f} MB to itself, "
        f"a new one {comparison.new_private_mb:,.0f}",
        sound=not (comparison.old_load.failure_count or comparison.new_load.failure_count),
    )


def _report_memory(before: MemoryUsage, after: MemoryUsage) -> Measurement:
    return Measurement(
        "After the soak, memory",
        after.proportional_mb,
        "MB",
        baseline=before.proportional_mb,
        baseline_name="before",
        least_ratio=0.9,
        check=f"PSS, of which {_format_memory_breakdown(after)}; "
        f"before, {_format_memory_breakdown(before)}",
    )


def _format_memory_breakdown(memory: MemoryUsage) -> str:
    heap_mb = memory.anonymous_mb - memory.copied_mb
    shared_mb = memory.proportional_mb - memory.anonymous_mb
    return (
        f"{heap_mb:,.0f} heap, {memory.copied_mb:,.0f} copied from the index "
        f"and {shared_mb:,.0f} shared"
    )


def _replace_listings(server: WebServer, item_ids: list[str]) -> None:
    """Close each of `item_ids` and list a clone, at `_REPLACEMENTS_PER_SECOND`."""
    started_at = time.monotonic()
    for start in range(0, len(item_ids), _REPLACEMENT_BATCH_SIZE):
        time.sleep(max(0, started_at + start / _REPLACEMENTS_PER_SECOND - time.monotonic()))
        batch = item_ids[start : start + _REPLACEMENT_BATCH_SIZE]
        now = datetime.now(UTC)
        closings = [{"item_id": item_id, "closed_at": now} for item_id in batch]
        server.ingest_rows("items", closings + clone_listings(batch))
    connection.close()  # this runs in a worker thread, which has its own connection
