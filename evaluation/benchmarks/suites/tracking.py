"""The tracker's calls and Segment batches over HTTP, beside the same events through POST events."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice

from evaluation.benchmarks.harness.load_generator import LoadResult, generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.web_server import WebServer, run_server
from evaluation.benchmarks.harness.workload import JsonRow, generate_events
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from recommender.models import Event
from recommender.services.ingestion.visitors import sign_visitor
from recommender.services.serving.api_keys import create_api_key

_ORIGIN = "https://shop.example"
_TRACKER_BATCH_SIZE = 10  # a screen of cards
_SEGMENT_BATCH_SIZE = 100  # the default of Segment's Python library
_REQUEST_COUNT = 200
_WARMUP_REQUEST_COUNT = 10
_TIMEOUT_SECONDS = 60


def measure_tracking(config: BenchmarkConfig) -> Iterator[Measurement]:
    """Send one request at a time, so that each median is a latency without queueing."""
    key = create_api_key("benchmark", ["track"], origins=[_ORIGIN], rate_limit=0)
    events = generate_events(config)
    with run_server(config) as server:

        def encode_public_post(route: str, content: object) -> bytes:
            return server.encode_post(f"{route}?key={key}", content, origin=_ORIGIN)

        def encode_track(rows: list[JsonRow]) -> bytes:
            browser_events = [{"type": row["type"], "item_id": row["item_id"]} for row in rows]
            token = sign_visitor(rows[0]["user_id"]).token
            return encode_public_post("track", {"visitor": token, "events": browser_events})

        def encode_segment_batch(rows: list[JsonRow]) -> bytes:
            return server.encode_post("segment/v1/batch", {"batch": list(map(_to_message, rows))})

        for route, encode_rows, size in (
            ("track", encode_track, _TRACKER_BATCH_SIZE),
            ("segment/v1/batch", encode_segment_batch, _SEGMENT_BATCH_SIZE),
        ):
            yield _measure_event_route(server, route, encode_rows, events, size)
        for route, encode_request in (
            ("visitors/anonymous", lambda: encode_public_post("visitors/anonymous", {})),
            ("visitors/sign", lambda: server.encode_post("visitors/sign", {"user_id": "ann"})),
        ):
            load = _send_requests(server, encode_request)
            yield Measurement(
                f"POST {route}",
                load.get_percentile(50),
                "ms",
                check=f"{load.failure_count} of {_REQUEST_COUNT} requests failed",
                sound=not load.failure_count,
            )


def _measure_event_route(
    server: WebServer,
    route: str,
    encode_rows: Callable[[list[JsonRow]], bytes],
    events: Iterator[JsonRow],
    batch_size: int,
) -> Measurement:
    def take_batch() -> list[JsonRow]:
        return list(islice(events, batch_size))

    baseline = _send_requests(server, lambda: server.encode_post("events", take_batch()))
    last_event_id = Event.objects.latest("id").id
    load = _send_requests(server, lambda: encode_rows(take_batch()))
    stored_count = Event.objects.filter(id__gt=last_event_id).count()
    sent_count = batch_size * (_WARMUP_REQUEST_COUNT + _REQUEST_COUNT)
    return Measurement(
        f"POST {route}, {batch_size} events",
        load.get_percentile(50),
        "ms",
        baseline=baseline.get_percentile(50),
        baseline_name="POST events",
        check=f"{stored_count:,} stored of {sent_count:,} sent",
        sound=stored_count == sent_count and not baseline.failure_count,
    )


def _send_requests(server: WebServer, encode_request: Callable[[], bytes]) -> LoadResult:
    """Send the warm-up requests, and then return the result of the timed ones."""
    for count in (_WARMUP_REQUEST_COUNT, _REQUEST_COUNT):
        requests = iter([encode_request() for _ in range(count)])
        load = generate_load(server.port, requests, _TIMEOUT_SECONDS, connection_count=1)
    return load


def _to_message(row: JsonRow) -> JsonRow:
    return {
        "type": "track",
        "event": "Product Viewed",
        "messageId": row["event_id"],
        "userId": row["user_id"],
        "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "properties": {"product_id": row["item_id"]},
    }
