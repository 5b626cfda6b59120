"""Throughput, latency and memory of each list endpoint over HTTP, against a trivial view."""

import time
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import orjson

from evaluation.benchmarks.harness.event_sampling import sample_sessions, sample_users
from evaluation.benchmarks.harness.load_generator import LoadResult, generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.process_usage import MemoryUsage
from evaluation.benchmarks.harness.session_traffic import LIST_PATH, SessionTraffic
from evaluation.benchmarks.harness.web_server import WebServer, run_server
from evaluation.benchmarks.harness.workload import (
    ALSO_VIEWED,
    COMPLEMENTS,
    REFINED_SEARCH,
    RERANK,
    generate_list_requests,
    ingest_in_background,
    parse_items,
)
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.models import Impression

# Each endpoint's target throughput, relative to that of `recommendations`.
_MIN_RATE_RATIOS = {
    "alternatives": 1,
    "search": 1,
    REFINED_SEARCH: 0.5,
    "suggest": 0.5,
    "front-page": 0.5,
    ALSO_VIEWED: 0.5,
    COMPLEMENTS: 0.5,
    RERANK: 0.5,
}
# Other lists may be short.
_FULL_LIST_LENGTHS = {"recommendations": 20, "alternatives": 5, ALSO_VIEWED: 10, COMPLEMENTS: 10}
_MIN_SEARCH_HIT_SHARE = 0.9  # a query with a typo can match nothing
_MIN_SUGGEST_HIT_SHARE = 0.5  # a prefix is not corrected
_BASELINE_NAME = "idle DRF view"
_MAX_UTILIZATION = 0.8  # of the saturated rate; above it, latency measures only queueing
_MAX_EXPECTED_RATE = 2500  # requests per second, for which requests are sampled in advance


class _EndpointLoad(NamedTuple):
    saturated: LoadResult  # closed loop
    paced: LoadResult  # open loop
    paced_rate: float  # requests per second


def measure_http_lists(config: BenchmarkConfig) -> Iterator[Measurement]:
    with run_server(config) as server:
        sample_size = int(2 * config.seconds * _MAX_EXPECTED_RATE)
        traffic = SessionTraffic(sample_sessions(config, sample_size), server)
        cold_users = dict.fromkeys(sample_users(config, sample_size))
        cold_requests = (server.encode_get(LIST_PATH, user_id=user_id) for user_id in cold_users)
        requests_by_endpoint: dict[str, Iterator[bytes]] = {
            "nothing": repeat(server.encode_get("/api/v1/nothing")),
            "recommendations": traffic,
        }
        requests_by_endpoint |= {
            endpoint: generate_list_requests(config, server, endpoint, sample_size)
            for endpoint in _MIN_RATE_RATIOS
        }
        with ingest_in_background(config, server, traffic):
            for requests in requests_by_endpoint.values():
                generate_load(server.port, requests, config.seconds / 4)  # warm-up
            cold = generate_load(server.port, cold_requests, config.seconds)
            loads = {
                endpoint: _measure_endpoint(config, server, requests)
                for endpoint, requests in requests_by_endpoint.items()
            }
        memory = server.read_memory_usage()
    idle = loads["nothing"]
    recommendations = loads["recommendations"]
    check, is_sound = _check_responses(
        "recommendations", recommendations.saturated, recommendations.paced
    )
    yield Measurement(
        "GET recommendations",
        recommendations.saturated.rate,
        "requests/s",
        baseline=idle.saturated.rate,
        baseline_name=_BASELINE_NAME,
        bound=500,
        least_ratio=0.28,
        check=f"{check}; {traffic.repeat_share:.0%} continued a session",
        sound=is_sound and not idle.saturated.failure_count,
    )
    check, is_sound = _check_responses("recommendations", cold)
    yield Measurement(
        "GET recommendations, cold users",
        cold.rate,
        "requests/s",
        baseline=idle.saturated.rate,
        baseline_name=_BASELINE_NAME,
        check=check,
        sound=is_sound,
    )
    yield _report_latency(config, "recommendations", recommendations, idle, max_p90_ms=7)
    for endpoint, min_ratio in _MIN_RATE_RATIOS.items():
        check, is_sound = _check_responses(
            endpoint, loads[endpoint].saturated, loads[endpoint].paced
        )
        yield Measurement(
            _format_call(endpoint),
            loads[endpoint].saturated.rate,
            "requests/s",
            baseline=recommendations.saturated.rate,
            baseline_name="recommendations",
            least_ratio=min_ratio,
            check=check,
            sound=is_sound,
        )
        yield _report_latency(config, endpoint, loads[endpoint], idle)
    yield from _report_memory(config, memory)


def _format_call(endpoint: str) -> str:
    return f"{'POST' if endpoint == RERANK else 'GET'} {endpoint}"


def _measure_endpoint(
    config: BenchmarkConfig, server: WebServer, requests: Iterator[bytes]
) -> _EndpointLoad:
    saturated = generate_load(server.port, requests, config.seconds)
    paced_rate = min(config.rate, max(1, _MAX_UTILIZATION * saturated.rate))
    time.sleep(config.seconds / 10)  # lets the server write the impressions that have queued up
    paced = generate_load(server.port, requests, config.seconds, rate=paced_rate)
    return _EndpointLoad(saturated, paced, paced_rate)


def _check_responses(endpoint: str, *results: LoadResult) -> tuple[str, bool]:
    """Return the findings on the sampled responses, and whether they pass.

    Call it after the server has stopped, which flushes its last impressions.
    """
    bodies = [body for result in results for body in result.sampled_bodies]
    responses = [orjson.loads(body) for body in bodies]
    failure_count = sum(result.failure_count for result in results)
    if endpoint == "suggest":
        hit_count = sum(bool(response["suggestions"]) for response in responses)
        check = f"{failure_count} failed; of {len(responses)} read, {hit_count} with suggestions"
        return check, not failure_count and hit_count > len(responses) * _MIN_SUGGEST_HIT_SHARE
    lists = [[item["item_id"] for item in parse_items(body)] for body in bodies]
    min_length = _FULL_LIST_LENGTHS.get(endpoint, 1)
    full_count = sum(len(item_ids) == len(set(item_ids)) >= min_length for item_ids in lists)
    fallbacks = [response["fallback"] for response in responses if response["fallback"]]
    request_ids = [response["request_id"] for response in responses]
    logged_count = Impression.objects.filter(pk__in=request_ids).count()
    check = (
        f"{failure_count} failed; of {len(lists)} read, {full_count} whole, "
        f"{len(fallbacks)} fallbacks, {logged_count} logged"
    )
    min_full_share = _MIN_SEARCH_HIT_SHARE if endpoint in {"search", REFINED_SEARCH} else 1
    is_sound = (
        full_count >= len(lists) * min_full_share
        and not failure_count
        and "untrained" not in fallbacks
        and logged_count == len(lists) > 0
    )
    return check, is_sound


def _report_latency(
    config: BenchmarkConfig,
    endpoint: str,
    load: _EndpointLoad,
    idle_load: _EndpointLoad,
    max_p90_ms: float | None = None,
) -> Measurement:
    p90_ms = load.paced.get_percentile(90)
    if max_p90_ms and load.paced_rate < config.rate and p90_ms <= max_p90_ms:
        max_p90_ms = None  # below `config.rate`, the target can be missed but cannot be met
    return Measurement(
        f"{_format_call(endpoint)}, p90",
        p90_ms,
        "ms",
        baseline=idle_load.paced.get_percentile(90),
        baseline_name=_BASELINE_NAME,
        bound=max_p90_ms,
        check=f"at {load.paced_rate:,.0f} a second: p50 {load.paced.get_percentile(50):.1f} ms; "
        f"saturated: p50 {load.saturated.get_percentile(50):.1f}, "
        f"p90 {load.saturated.get_percentile(90):.1f} ms",
    )


def _report_memory(config: BenchmarkConfig, usages: list[MemoryUsage]) -> Iterator[Measurement]:
    total_mb = sum(usage.proportional_mb for usage in usages)
    check = f"PSS of {config.workers} frontends, the backend and their parent, after the load"
    yield Measurement("Serving memory, in all", total_mb, "MB", bound=1500, check=check)
    largest = max(usages, key=lambda usage: usage.private_mb)
    check = f"private to the largest; {largest.anonymous_mb:,.0f} MB of its PSS is not mapped files"
    yield Measurement("Serving memory, a process", largest.private_mb, "MB", bound=300, check=check)
