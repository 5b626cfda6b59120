"""Event ingestion throughput: batches over HTTP, and a file import against a bare COPY."""

# ruff: noqa: S608 - statements are composed of constants and numbers

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from evaluation.benchmarks.harness.load_generator import generate_load
from evaluation.benchmarks.harness.measurement import Measurement
from evaluation.benchmarks.harness.web_server import run_server
from evaluation.benchmarks.harness.workload import generate_events
from evaluation.benchmarks.harness.workspace import BenchmarkConfig
from evaluation.benchmarks.suites.build_stages import MIN_IMPORT_EVENTS_PER_SECOND
from recommender.core.data.dataset import EventType
from recommender.files.schema import EVENT_FIELDS
from recommender.models import Event
from recommender.services.db.sql import Cursor, open_cursor
from recommender.services.ingestion.file_import import import_paths

_BATCH_SIZE = 1000
_WARMUP_BATCH_COUNT = 16
_WARMUP_TIMEOUT_SECONDS = 30
_CONNECTION_COUNT = 8
_SAMPLED_VIEW_COUNT = 50_000
_MAX_POSTED_EVENTS = 150_000  # too few to trigger a compaction
_MAX_IMPORTED_EVENTS = 300_000


def measure_posting(config: BenchmarkConfig) -> Iterator[Measurement]:
    database = config.stage_records["database"]
    events = generate_events(config, _SAMPLED_VIEW_COUNT)
    with run_server(config) as server:

        def encode_batches(count: int) -> Iterator[bytes]:
            """Encode them all now, so that the encoding is not timed."""
            batches = (list(islice(events, _BATCH_SIZE)) for _ in range(count))
            return iter([server.encode_post("events", batch) for batch in batches])

        warmup_requests = encode_batches(_WARMUP_BATCH_COUNT)
        requests = encode_batches(min(_MAX_POSTED_EVENTS, database["events"]) // _BATCH_SIZE)
        post_requests = partial(generate_load, server.port, connection_count=_CONNECTION_COUNT)
        post_requests(warmup_requests, _WARMUP_TIMEOUT_SECONDS)
        added_events = Event.objects.filter(id__gt=database["last_event"])
        warmup_count = added_events.count()
        load = post_requests(requests, 4 * config.seconds)
        stored_count = added_events.count() - warmup_count
    sent_count = _BATCH_SIZE * (len(load.latencies_ms) + load.failure_count)
    yield Measurement(
        "POST events",
        stored_count / load.seconds,
        "events/s",
        bound=20_000,
        check=f"{stored_count:,} stored of {sent_count:,} sent, in batches of {_BATCH_SIZE:,}",
        sound=stored_count == sent_count,
    )


def measure_import(config: BenchmarkConfig) -> Iterator[Measurement]:
    """Import shifted copies of the newest events, so that they land in existing users' pages."""
    last_event_id = config.stage_records["database"]["last_event"]
    type_names = ",".join(event_type.name.lower() for event_type in EventType)
    type_expression = f"('{{{type_names}}}'::text[])[type + 1] AS type"
    file_columns = [type_expression if name == "type" else name for name in EVENT_FIELDS]
    newest_events = f"id > {last_event_id - _MAX_IMPORTED_EVENTS} ORDER BY timestamp"
    with open_cursor() as cursor, TemporaryDirectory(dir=config.directory) as directory:
        csv, row_count = _export_shifted_events(cursor, file_columns, newest_events, header=True)
        path = Path(directory) / "events.csv"
        path.write_bytes(csv)
        cursor.execute("CHECKPOINT")  # so that both sides pay for the same full-page writes
        started_at = time.perf_counter()
        stored_count = import_paths([path]).events.changed
        import_rate = stored_count / (time.perf_counter() - started_at)
        copy_rate = _measure_copy_rate(cursor, f"id > {last_event_id} ORDER BY id")
    yield Measurement(
        "Import into the full table",
        import_rate,
        "events/s",
        baseline=copy_rate,
        baseline_name="bare COPY",
        bound=MIN_IMPORT_EVENTS_PER_SECOND,
        least_ratio=1 / 3,
        check=f"{stored_count:,} stored of {row_count:,}",
        sound=stored_count == row_count,
    )


def _measure_copy_rate(cursor: Cursor, condition: str) -> float:
    """Return the events per second at which COPY inserts shifted copies of those in `condition`."""
    columns = [field.name for field in Event._meta.fields if field.name not in {"id", "txid"}]
    csv, row_count = _export_shifted_events(cursor, columns, condition)
    cursor.execute("CHECKPOINT")
    started_at = time.perf_counter()
    statement = f"COPY recommender_event ({', '.join(columns)}) FROM STDIN (FORMAT csv)"
    with cursor.copy(statement) as copy:
        copy.write(memoryview(csv))
    return row_count / (time.perf_counter() - started_at)


def _export_shifted_events(
    cursor: Cursor, columns: list[str], condition: str, *, header: bool = False
) -> tuple[bytes, int]:
    """Return the events that match the SQL `condition` as CSV, and their count.

    Each timestamp is one millisecond later, so that the event is not a duplicate.
    """
    shifted_timestamp = "timestamp + interval '1 ms' AS timestamp"
    expressions = [shifted_timestamp if column == "timestamp" else column for column in columns]
    query = f"SELECT {', '.join(expressions)} FROM recommender_event WHERE {condition}"
    with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER {header})") as copy:
        csv = b"".join(map(bytes, copy))
    return csv, cursor.rowcount
