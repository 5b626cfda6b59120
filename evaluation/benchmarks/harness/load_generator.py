"""A load generator on raw keep-alive sockets, light enough to share the server's cores."""

import re
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

HOST = "127.0.0.1"
_TIMEOUT_SECONDS = 30.0  # a request without a response by then has failed
_POLL_SECONDS = 0.1
_RECEIVE_BYTES = 65536
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_RETRY_AFTER = re.compile(rb"\r\nretry-after:", re.IGNORECASE)
_HEADER_TERMINATOR = b"\r\n\r\n"
_STATUS_CODE = slice(9, 12)  # in b"HTTP/1.1 200 OK"


@dataclass
class LoadResult:
    seconds: float = 0.0
    latencies_ms: list[float] = field(default_factory=list)  # of the responses with status 200
    failure_count: int = 0
    shed_count: int = 0  # of those failures, the responses with status 503 and Retry-After
    sampled_bodies: list[bytes] = field(default_factory=list)  # to be parsed after the timing

    @property
    def rate(self) -> float:
        """Successful responses per second."""
        return len(self.latencies_ms) / self.seconds

    def get_percentile(self, percent: float) -> float:
        """Return that percentile of `latencies_ms`, or the timeout if no request succeeded."""
        return float(np.percentile(self.latencies_ms or [_TIMEOUT_SECONDS * 1000], percent))


def generate_load(
    port: int,
    requests: Iterator[bytes],
    until: float | Callable[[], bool],
    *,
    rate: float | None = None,
    connection_count: int = 16,
    sample_every: int = 10,
) -> LoadResult:
    """Send `requests` to `port` on loopback, and keep every `sample_every`-th response body.

    Stop when they are exhausted, or after `until` seconds, or when `until()` is true.

    Without `rate` the loop is closed: a connection sends again as soon as it has a response. With
    `rate` requests per second, latency counts from a request's scheduled time, so a stall is
    charged to every request that it delays.
    """
    with ExitStack() as sockets:
        pool = _ConnectionPool(
            lambda: sockets.enter_context(_open_connection(port)), connection_count, sample_every
        )
        started_at = time.perf_counter()
        sent_count = 0
        is_done = until if callable(until) else lambda: time.perf_counter() > started_at + until
        while not is_done():
            now = time.perf_counter()
            scheduled_at = started_at + sent_count / rate if rate else now
            if pool.idle and scheduled_at <= now:
                if (request := next(requests, None)) is None:
                    break
                pool.send_request(request, scheduled_at)
                sent_count += 1
            else:
                pool.receive_responses(scheduled_at - now if pool.idle else _POLL_SECONDS)
        while pool.pending:
            pool.receive_responses(_POLL_SECONDS)
        pool.result.seconds = time.perf_counter() - started_at
    return pool.result


def _open_connection(port: int) -> socket.socket:
    connection = socket.create_connection((HOST, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class _PendingRequest(NamedTuple):
    scheduled_at: float
    deadline: float
    response: bytearray  # the bytes received so far


class _ConnectionPool:
    def __init__(self, connect: Callable[[], socket.socket], size: int, sample_every: int) -> None:
        self._connect = connect
        self._sample_every = sample_every
        self.result = LoadResult()
        self.idle = [connect() for _ in range(size)]
        self.pending: dict[socket.socket, _PendingRequest] = {}

    def send_request(self, request: bytes, scheduled_at: float) -> None:
        connection = self.idle.pop(0)  # round robin, which spreads load over the web processes
        deadline = time.perf_counter() + _TIMEOUT_SECONDS
        self.pending[connection] = _PendingRequest(scheduled_at, deadline, bytearray())
        try:
            connection.sendall(request)
        except ConnectionError:
            self._fail_request(connection)

    def receive_responses(self, timeout_seconds: float) -> None:
        # select, because poll and epoll round their timeouts up to a millisecond.
        readable, _, _ = select.select(list(self.pending), [], [], timeout_seconds)
        for connection in readable:
            self._read_response(connection)
        if not readable:
            for connection, request in list(self.pending.items()):
                if time.perf_counter() > request.deadline:
                    self._fail_request(connection)

    def _read_response(self, connection: socket.socket) -> None:
        scheduled_at, _, response = self.pending[connection]
        try:
            chunk = connection.recv(_RECEIVE_BYTES)
        except ConnectionError:
            chunk = b""
        if not chunk:
            self._fail_request(connection)
            return
        response += chunk
        header_end = response.find(_HEADER_TERMINATOR)
        body_start = header_end + len(_HEADER_TERMINATOR)
        length_match = _CONTENT_LENGTH.search(response, 0, header_end) if header_end > 0 else None
        if length_match is None or len(response) < body_start + int(length_match[1]):
            return
        del self.pending[connection]
        self.idle.append(connection)
        if response[_STATUS_CODE] != b"200":
            self.result.failure_count += 1
            if response[_STATUS_CODE] == b"503" and _RETRY_AFTER.search(response, 0, header_end):
                self.result.shed_count += 1
            return
        if len(self.result.latencies_ms) % self._sample_every == 0:
            self.result.sampled_bodies.append(bytes(response[body_start:]))
        self.result.latencies_ms.append((time.perf_counter() - scheduled_at) * 1000)

    def _fail_request(self, connection: socket.socket) -> None:
        self.result.failure_count += 1
        del self.pending[connection]
        connection.close()
        self.idle.append(self._connect())
