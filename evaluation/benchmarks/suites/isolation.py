"""Lists beside heavy operations and under overload, on all of `up`, in a copy of the home."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from django.db import connection

from evaluation.benchmarks.harness.database_state import disable_training_schedules
from evaluation.benchmarks.harness.disturbances import Disturbances
from evaluation.benchmarks.harness.load_generator import LoadResult, generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.web_server import WebServer, run_server
from evaluation.benchmarks.harness.workload import generate_events, generate_list_requests
from evaluation.benchmarks.harness.workspace import BenchmarkConfig

type Disturbance = Callable[[WebServer], str]

_UTILIZATION = 0.25  # of the saturated rate
_MAX_P99_FACTOR = 5
_OVERLOAD_FACTOR = 3
_MIN_GOODPUT_SHARE = 0.8
_GOODPUT_DEADLINE_MS = 1000  # a later list is of no use to its caller
_CONNECTION_COUNT = 128
_OVERLOAD_CONNECTION_COUNT = 768  # more than the server queues, and few enough for `select`
_SAMPLED_USER_COUNT = 50_000
_EVENT_POSTS_PER_SECOND = 10  # of one event each, during every phase
_REPLICATION_SECONDS = 2  # each phase lasts this much longer, while the frontends apply its writes


class _Phase(NamedTuple):
    lists: LoadResult
    event_posts: LoadResult
    description: str


class _Site(NamedTuple):
    server: WebServer
    list_requests: Iterator[bytes]
    event_requests: Iterator[bytes]
    rate: float  # lists per second

    def measure_phase(self, disturb: Disturbance) -> _Phase:
        """Send lists and single events at constant rates for as long as `disturb` runs."""

        def run_disturbance() -> str:
            started_at = time.monotonic()
            try:
                description = f"{disturb(self.server)}, {time.monotonic() - started_at:,.1f} s"
            finally:
                connection.close()  # this runs in a worker thread, which has its own connection
            time.sleep(_REPLICATION_SECONDS)
            return description

        port = self.server.port
        with ThreadPoolExecutor(2) as executor:
            disturbance = executor.submit(run_disturbance)
            event_posts = executor.submit(
                generate_load,
                port,
                self.event_requests,
                disturbance.done,
                rate=_EVENT_POSTS_PER_SECOND,
            )
            lists = generate_load(
                port,
                self.list_requests,
                disturbance.done,
                rate=self.rate,
                connection_count=_CONNECTION_COUNT,
                sample_every=1000,
            )
            return _Phase(lists, event_posts.result(), disturbance.result())


def measure_isolation(config: BenchmarkConfig) -> Iterator[Measurement]:
    disable_training_schedules(config)
    sys.stderr.write("Filling the impression log\n")
    disturbances = Disturbances(config)

    def stay_idle(_server: WebServer) -> str:
        time.sleep(20 * config.seconds)
        return f"{disturbances.impression_count:,} logged lists"

    with run_server(config, full_stack=True) as server:
        disturbances.create_merged_account(server)
        list_requests = generate_list_requests(
            config, server, "recommendations", _SAMPLED_USER_COUNT
        )
        event_requests = (server.encode_post("events", [row]) for row in generate_events(config))
        server.wait_until_idle()
        generate_load(server.port, list_requests, 5 * config.seconds)  # warm-up
        saturated = generate_load(server.port, list_requests, 10 * config.seconds)
        yield _measure_overload(config, server, list_requests, saturated)
        time.sleep(_REPLICATION_SECONDS)
        site = _Site(server, list_requests, event_requests, max(1, _UTILIZATION * saturated.rate))
        baseline = site.measure_phase(stay_idle)
        yield _report_phase(f"Lists at {_UTILIZATION:.0%} of saturation, p99", baseline, None)
        for name, disturb in {
            "stalled senders": disturbances.stall_senders,
            "event batches": disturbances.post_events,
            "an export": disturbances.export_events,
            "an erasure": disturbances.erase_account,
            "listing batches": disturbances.post_listings,
            "a takedown": disturbances.take_down_seller,
            "its scrubbing": disturbances.finish_scrubbing,
            "pg_dump and a training": disturbances.dump_during_training,
        }.items():
            yield _report_phase(f"Beside {name}, p99", site.measure_phase(disturb), baseline)


def _measure_overload(
    config: BenchmarkConfig, server: WebServer, requests: Iterator[bytes], saturated: LoadResult
) -> Measurement:
    load = generate_load(
        server.port,
        requests,
        10 * config.seconds,
        rate=max(1, _OVERLOAD_FACTOR * saturated.rate),
        connection_count=_OVERLOAD_CONNECTION_COUNT,
    )
    timely_count = sum(latency <= _GOODPUT_DEADLINE_MS for latency in load.latencies_ms)
    sent_count = len(load.latencies_ms) + load.failure_count
    error_count = load.failure_count - load.shed_count
    return Measurement(
        f"Goodput at {_OVERLOAD_FACTOR}× saturation",
        timely_count / load.seconds,
        "requests/s",
        baseline=saturated.rate,
        baseline_name="saturation",
        least_ratio=_MIN_GOODPUT_SHARE,
        check=f"{sent_count / load.seconds:,.0f} sent a second; {load.shed_count:,} got 503 with "
        f"Retry-After, {error_count} failed otherwise; p99 {load.get_percentile(99):,.0f} ms",
        sound=not (error_count or saturated.failure_count),
    )


def _report_phase(name: str, phase: _Phase, baseline: _Phase | None) -> Measurement:
    lists, event_posts, description = phase
    p99_ms = lists.get_percentile(99)
    baseline_ms = baseline.lists.get_percentile(99) if baseline else None
    factor = f"{p99_ms / baseline_ms:.1f}× undisturbed; " if baseline_ms else ""
    check = (
        f"{factor}{lists.failure_count} of {len(lists.latencies_ms) + lists.failure_count:,} "
        f"lists failed, p50 {lists.get_percentile(50):,.1f} ms, "
        f"max {lists.get_percentile(100):,.0f} ms; {event_posts.failure_count} event POSTs "
        f"failed, p99 {event_posts.get_percentile(99):,.0f} ms; {description}"
    )
    sys.stderr.write(f"{name}: {p99_ms:,.1f} ms; {check}\n")
    return Measurement(
        name,
        p99_ms,
        "ms",
        baseline=baseline_ms,
        baseline_name="undisturbed" if baseline else "",
        least_ratio=1 / _MAX_P99_FACTOR if baseline else None,
        check=check,
        sound=not (lists.failure_count or event_posts.failure_count),
    )
