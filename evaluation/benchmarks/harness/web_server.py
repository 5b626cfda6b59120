"""Runs the web server on a free loopback port, with an API key for it."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson

from evaluation.benchmarks.harness.load_generator import HOST
from evaluation.benchmarks.harness.process_usage import (
    MemoryUsage,
    list_process_tree,
    read_process_memory,
    read_tree_cpu_seconds,
)
from evaluation.benchmarks.harness.workspace import (
    PYTHON_MODULE_COMMAND,
    BenchmarkConfig,
    BenchmarkError,
)
from recommender.services.serving.api_keys import create_api_key

# The server that `up` runs, with the baseline view added.
WEB_COMMAND = [*PYTHON_MODULE_COMMAND, "evaluation.benchmarks.baselines.idle_view"]
_SERVER_COMMAND_LINE = re.compile(rb"(django\0serve|idle_view)\0")
_START_TIMEOUT_SECONDS = 300
_START_POLL_SECONDS = 0.02
_IDLE_SAMPLE_SECONDS = 2
_MAX_IDLE_CPU_SHARE = 0.15  # of one core


@dataclass
class WebServer:
    process: subprocess.Popen[bytes]
    port: int
    api_key: str
    startup_seconds: float = 0.0  # until the first list from the trained model

    def encode_get(self, path: str, **parameters: str) -> bytes:
        """Return a raw HTTP request for `generate_load`. Empty `parameters` are omitted."""
        query = urlencode({name: value for name, value in parameters.items() if value})
        return f"GET {path}?{query} HTTP/1.1\r\n{self._headers}\r\n".encode()

    def encode_post(self, route: str, content: object, origin: str = "") -> bytes:
        """Return a raw HTTP request for `generate_load` that posts `content` to `route`."""
        body = orjson.dumps(content)
        headers = (
            f"{self._headers}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        )
        if origin:
            headers += f"Origin: {origin}\r\n"
        return f"POST /api/v1/{route} HTTP/1.1\r\n{headers}\r\n".encode() + body

    def send_request(self, path: str, rows: object = None, cookie: str = "") -> tuple[int, bytes]:
        """GET `path`, or POST `rows` to it, on a new connection. Return the status and the body."""
        method, body = ("GET", None) if rows is None else ("POST", orjson.dumps(rows))
        return self.send_bytes(method, path, body, cookie)

    def send_bytes(
        self, method: str, path: str, body: bytes | None, cookie: str = ""
    ) -> tuple[int, bytes]:
        headers = {
            "Authorization": f"Bearer {self.api_key}",
            "Content-Type": "application/json",
            "Cookie": cookie,
        }
        with closing(HTTPConnection(HOST, self.port, timeout=_START_TIMEOUT_SECONDS)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def ingest_rows(self, table: str, rows: list[dict[str, Any]]) -> None:
        """POST `rows` to `table`, and raise BenchmarkError unless all are accepted."""
        status, body = self.send_request(f"/api/v1/{table}", rows)
        if status != HTTPStatus.OK or orjson.loads(body)["rejected"]:
            raise BenchmarkError(f"POST {table} returned status {status}: {body[:300]!r}")

    def read_memory_usage(self) -> list[MemoryUsage]:
        """Return the usage of the server's parent process, and of each of its children."""
        server_pid = next(
            pid
            for pid in list_process_tree(self.process.pid)
            if _SERVER_COMMAND_LINE.search(Path(f"/proc/{pid}/cmdline").read_bytes())
        )
        return [read_process_memory(pid) for pid in list_process_tree(server_pid)]

    def wait_until_idle(self) -> None:
        """Wait until the workers have started and run their overdue tasks."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            earlier_seconds = read_tree_cpu_seconds(self.process.pid)
            time.sleep(_IDLE_SAMPLE_SECONDS)
            busy_seconds = read_tree_cpu_seconds(self.process.pid) - earlier_seconds
            if 0 <= busy_seconds < _MAX_IDLE_CPU_SHARE * _IDLE_SAMPLE_SECONDS:
                return
        raise BenchmarkError(f"The server is still busy after {_START_TIMEOUT_SECONDS} s.")

    @property
    def _headers(self) -> str:
        return f"Host: {HOST}\r\nAuthorization: Bearer {self.api_key}\r\n"


@contextmanager
def run_server(
    config: BenchmarkConfig, workers: int | None = None, *, full_stack: bool = False
) -> Iterator[WebServer]:
    """Yield a ready server with `workers` web processes; by default, `config.workers`.

    `full_stack` runs all of `up`. Its scheduled tasks change the home, so use it only on a copy.
    """
    api_key = create_api_key("benchmark", ["read", "write", "erase"], rate_limit=0)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *([*PYTHON_MODULE_COMMAND, "django", "up"] if full_stack else WEB_COMMAND),
        f"--host={HOST}",
        f"--port={port}",
        f"--workers={workers or config.workers}",
    ]
    log_path = config.directory / ("up.log" if full_stack else "web.log")
    environment = os.environ | {
        "AUCTION_RECS_AUTO_MIGRATE": "false",
        "AUCTION_RECS_NEW_VISITOR_RATE_LIMIT": "0",
    }
    if not full_stack:
        metrics_directory = config.directory / "metrics"
        shutil.rmtree(metrics_directory, ignore_errors=True)
        metrics_directory.mkdir()
        environment["PROMETHEUS_MULTIPROC_DIR"] = str(metrics_directory)
    started_at = time.monotonic()
    deadline = started_at + _START_TIMEOUT_SECONDS
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            server = WebServer(process, port, api_key)
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"The web server did not become ready. See {log_path}.")
                time.sleep(_START_POLL_SECONDS)
            server.startup_seconds = time.monotonic() - started_at
            yield server
        finally:
            process.terminate()


def _is_ready(server: WebServer) -> bool:
    """Return whether `server` serves lists from the trained model, and not from the fallback."""
    try:
        status, body = server.send_request("/api/v1/recommendations")
    except ConnectionError:
        return False
    return status == HTTPStatus.OK and orjson.loads(body)["model_version"] is not None
