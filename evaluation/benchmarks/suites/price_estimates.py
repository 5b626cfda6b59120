"""Throughput of `GET price-estimate`, for stored listings and for drafts."""

from collections.abc import Iterator
from itertools import cycle

import orjson

from evaluation.benchmarks.harness.event_sampling import sample_views
from evaluation.benchmarks.harness.load_generator import LoadResult, generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.web_server import run_server
from evaluation.benchmarks.harness.workload import generate_list_requests
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.models import Listing

_SAMPLE_SIZE = 2000
_PATH = "/api/v1/price-estimate"
_MIN_ANSWERED_SHARE = 0.8  # a title may be unlike any sale


def measure_price_estimates(config: BenchmarkConfig) -> Iterator[Measurement]:
    item_ids = [view.item_id for view in sample_views(config, _SAMPLE_SIZE, with_searches=False)]
    drafts = Listing.objects.filter(pk__in=item_ids).values_list("title", "category_id")
    with run_server(config) as server:
        request_cycles = [
            generate_list_requests(config, server, "recommendations", _SAMPLE_SIZE),
            cycle([server.encode_get(_PATH, item_id=item_id) for item_id in item_ids]),
            cycle(
                [
                    server.encode_get(_PATH, title=title, category_id=category_id or "")
                    for title, category_id in drafts
                ]
            ),
        ]
        loads = []
        for requests in request_cycles:
            generate_load(server.port, requests, config.seconds / 4)  # warm-up
            loads.append(generate_load(server.port, requests, config.seconds))
    recommendations, by_item_id, by_title = loads
    yield _report_load("GET price-estimate, by item_id", by_item_id, recommendations)
    yield _report_load("GET price-estimate, by title", by_title, recommendations)


def _report_load(name: str, load: LoadResult, recommendations: LoadResult) -> Measurement:
    responses = [orjson.loads(body) for body in load.sampled_bodies]
    answered_count = sum(
        bool(response.get("comparables"))
        and response["low"] <= response["estimate"] <= response["high"]
        for response in responses
    )
    return Measurement(
        name,
        load.rate,
        "requests/s",
        baseline=recommendations.rate,
        baseline_name="recommendations",
        check=f"{load.failure_count} failed; of {len(responses)} read, {answered_count} with an "
        f"estimate and comparables; p50 {load.get_percentile(50):.1f} ms",
        sound=not load.failure_count and answered_count > _MIN_ANSWERED_SHARE * len(responses),
    )
