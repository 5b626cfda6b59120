"""Heavy operations on a running site. Each blocks until it is done, and returns a description.

Bodies are encoded in advance, so that the load generator in this process keeps the GIL.
"""

import socket
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from http import HTTPStatus
from itertools import batched, cycle, islice
from pathlib import Path

import orjson
from celery import current_app
from django.conf import settings
from django.db import connection

from evaluation.benchmarks.harness.database_state import ITEM_ID_PREFIX
from evaluation.benchmarks.harness.event_sampling import sample_views
from evaluation.benchmarks.harness.impression_log import fill_impression_log
from evaluation.benchmarks.harness.load_generator import HOST
from evaluation.benchmarks.harness.web_server import WebServer
from evaluation.benchmarks.harness.workload import JsonRow, clone_listings, generate_events
from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError
from recommender.models import Scrub, TrainingRun

_IMPRESSION_COUNT = 10_000_000
_BATCH_SIZE = 10_000
_EXPORTED_EVENT_COUNT = 100_000
_SELLER_LISTING_COUNT = 50_000
_MERGED_ID_COUNT = 30
_EVENTS_PER_MERGED_ID = 110
_STALLED_SENDER_COUNT = 8
_SAMPLED_VIEW_COUNT = 20_000

_SELLER_ID = "benchmark-seller"
_EXPORTED_USER_ID = "benchmark-exported"
_ERASED_USER_ID = "benchmark-erased"
_POLL_SECONDS = 0.5
_JOB_TIMEOUT_SECONDS = 3600


class Disturbances:
    """Creating this fills the impression log. A `config.scale` below 1 reduces every count."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._config = config
        self._events = generate_events(config)
        views = sample_views(config, _SAMPLED_VIEW_COUNT, with_searches=False)
        item_ids = [view.item_id for view in views]
        seller_item_ids = [
            f"{ITEM_ID_PREFIX}seller-{index}"
            for index in range(self._scale_count(_SELLER_LISTING_COUNT))
        ]
        self._listing_count = len(seller_item_ids)
        self._listing_batches = self._encode_batches(
            row | {"item_id": item_id, "seller_id": _SELLER_ID}
            for item_id, row in zip(seller_item_ids, cycle(clone_listings(item_ids)))
        )
        self._event_count = self._scale_count(_EXPORTED_EVENT_COUNT)
        self._event_batches = self._encode_batches(
            self._create_events(_EXPORTED_USER_ID, self._event_count)
        )
        self.impression_count = self._scale_count(_IMPRESSION_COUNT)
        fill_impression_log(self.impression_count, item_ids, seller_item_ids, _ERASED_USER_ID)

    def create_merged_account(self, server: WebServer) -> None:
        """Create the account that `erase_account` erases."""
        for index in range(_MERGED_ID_COUNT):
            visitor_id = f"benchmark-visitor-{index}"
            server.ingest_rows("events", self._create_events(visitor_id, _EVENTS_PER_MERGED_ID))
            merge = {"from_user_id": visitor_id, "to_user_id": _ERASED_USER_ID}
            _call_api(server, "POST", "users/merge", orjson.dumps(merge))

    def stall_senders(self, server: WebServer) -> str:
        request = server.encode_post("events", self._create_events("benchmark-stalled", 10))
        with ExitStack() as sockets:
            for _ in range(_STALLED_SENDER_COUNT):
                sender = sockets.enter_context(socket.create_connection((HOST, server.port)))
                sender.sendall(request[:-100])
            time.sleep(10 * self._config.seconds)
        return f"{_STALLED_SENDER_COUNT} senders"

    def post_events(self, server: WebServer) -> str:
        return _post_batches(server, "events", self._event_batches, self._event_count)

    def post_listings(self, server: WebServer) -> str:
        return _post_batches(server, "items", self._listing_batches, self._listing_count)

    def export_events(self, server: WebServer) -> str:
        """Export the events of `post_events`."""
        body = _call_api(server, "GET", f"users/export?user_id={_EXPORTED_USER_ID}")
        # Searching the whole body at once would hold the GIL for several milliseconds.
        field, step = b'"event_id"', 2**18
        event_count = sum(
            body.count(field, start, start + step + len(field) - 1)
            for start in range(0, len(body), step)
        )
        return _describe_count("exported events", event_count, self._event_count)

    def erase_account(self, server: WebServer) -> str:
        response = orjson.loads(_call_api(server, "DELETE", f"users?user_id={_ERASED_USER_ID}"))
        self.finish_scrubbing(server)
        expected_count = _MERGED_ID_COUNT * _EVENTS_PER_MERGED_ID
        return _describe_count("erased events", response["deleted"], expected_count)

    def take_down_seller(self, server: WebServer) -> str:
        """Take down the listings of `post_listings`."""
        response = orjson.loads(_call_api(server, "DELETE", f"items?seller_id={_SELLER_ID}"))
        return _describe_count("deleted listings", response["deleted"], self._listing_count)

    def finish_scrubbing(self, _server: WebServer) -> str:
        """Scrub without the worker's pauses: a heavier load, which ends four times as soon."""
        self._config.run_task("scrub")
        if Scrub.objects.exists():
            raise BenchmarkError("The scrubbing is unfinished.")
        return f"{self.impression_count:,} logged lists"

    def dump_during_training(self, _server: WebServer) -> str:
        """Queue a training for the trainer, and run the documented backup."""
        deadline = time.monotonic() + _JOB_TIMEOUT_SECONDS
        task = current_app.send_task("recommender.retrain")
        runs = TrainingRun.objects.filter(task_id=task.id)
        while not runs.exists():
            _sleep_before(deadline, "The training")
        started_at = time.monotonic()
        subprocess.run(
            _build_dump_command(), stdout=subprocess.DEVNULL, check=True, start_new_session=True
        )
        dump_seconds = time.monotonic() - started_at
        while (run := runs.get()).is_unfinished:
            _sleep_before(deadline, "The training")
        if run.status not in {TrainingRun.Status.ACTIVATED, TrainingRun.Status.REJECTED}:
            raise BenchmarkError(f"Training ended with status {run.status}: {run.message}")
        return f"a dump of {dump_seconds:,.0f} s, and a model {run.status}"

    def _scale_count(self, count: int) -> int:
        return max(1, round(count * min(1, self._config.scale)))

    def _create_events(self, user_id: str, count: int) -> list[JsonRow]:
        return [event | {"user_id": user_id} for event in islice(self._events, count)]

    def _encode_batches(self, rows: Iterable[JsonRow]) -> list[bytes]:
        batches = batched(rows, self._scale_count(_BATCH_SIZE), strict=False)
        return [orjson.dumps(batch) for batch in batches]


def _call_api(server: WebServer, method: str, route: str, body: bytes | None = None) -> bytes:
    status, content = server.send_bytes(method, f"/api/v1/{route}", body)
    if status != HTTPStatus.OK:
        raise BenchmarkError(f"{method} {route} returned status {status}: {content[:300]!r}")
    return content


def _post_batches(server: WebServer, table: str, bodies: Sequence[bytes], row_count: int) -> str:
    responses = [orjson.loads(_call_api(server, "POST", table, body)) for body in bodies]
    accepted_count = sum(response["accepted"] for response in responses)
    return f"{_describe_count('rows', accepted_count, row_count)} in {len(bodies)} batches"


def _describe_count(noun: str, count: int, expected_count: int) -> str:
    if count != expected_count:
        raise BenchmarkError(f"Expected {expected_count:,} {noun}, got {count:,}.")
    return f"{count:,} {noun}"


def _sleep_before(deadline: float, job_name: str) -> None:
    if time.monotonic() > deadline:
        raise BenchmarkError(f"{job_name} did not finish in {_JOB_TIMEOUT_SECONDS} s.")
    time.sleep(_POLL_SECONDS)


def _build_dump_command() -> list[str]:
    (psql_path, *_), _ = connection.client.settings_to_cmd_args_env(connection.settings_dict, [])
    database = settings.DATABASES["default"]
    return [
        str(Path(psql_path).with_name("pg_dump")),
        "--format=custom",
        "--exclude-table-data=recommender_embedding*",
        f"--host={database['HOST']}",
        f"--username={database['USER']}",
        f"--dbname={database['NAME']}",
    ]
