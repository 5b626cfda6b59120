"""A frontend process: it owns the client connections, and runs lists, probes and small events.

Its event loop does all network I/O. It forwards every other request to the backend process.
"""

import asyncio
import signal
import time
from contextlib import suppress
from functools import partial
from typing import Any

import uvloop
from django.core.handlers.wsgi import WSGIHandler
from granian.log import LogLevels
from granian.rsgi import RSGIProtocolClosed, Scope
from granian.server.embed.asyncio import Server

from auction_recs.options import ServerOptions
from auction_recs.server.backend import forward_request
from auction_recs.server.body_receiver import BodyReceiver
from auction_recs.server.messages import CHUNK_BYTES, Body, Request, Response
from auction_recs.server.request_pool import RequestPool
from auction_recs.server.routing import PoolName, select_pool
from auction_recs.server.startup import finish_startup
from auction_recs.server.wsgi_adapter import build_environ, call_application
from recommender.api.errors import ApiError
from recommender.conf import get_settings
from recommender.services.live import start_synchronization

_LISTEN_BACKLOG = 4096
_OVERLOAD_PAUSE_SECONDS = 0.015
_MIN_SECONDS_BETWEEN_PAUSES = 0.002
_SAFE_METHODS = {"GET", "HEAD"}  # whose bodies no view reads
_HEALTH_HEADERS = [("Content-Type", "application/json"), ("Cache-Control", "no-store")]


def run_frontend(application: WSGIHandler, host: str, port: int, backend_address: str) -> None:
    """Load the index, then listen. On SIGTERM, finish the requests in progress and return."""
    start_synchronization()
    finish_startup()

    async def serve_until_terminated() -> None:
        server = Server(
            Frontend(application, backend_address).handle_request,
            address=host,
            port=port,
            websockets=False,
            backlog=_LISTEN_BACKLOG,
            log_level=LogLevels.error,
        )
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, server.stop)
        await server.serve()

    uvloop.run(serve_until_terminated())


class Frontend:
    def __init__(self, application: WSGIHandler, backend_address: str) -> None:
        options = get_settings(ServerOptions)
        self._send_timeout_seconds = options.body_timeout_seconds
        self._backend_address = backend_address
        self._body_receiver = BodyReceiver()
        self._next_pause_at = 0.0
        handle_request = partial(call_application, application)
        self._pools = {
            name: RequestPool(
                name,
                handle_request,
                thread_count=thread_count,
                max_queue_seconds=max_seconds,
                is_batched=name is PoolName.LISTS,
            )
            for name, thread_count, max_seconds in (
                (PoolName.LISTS, 1, options.list_queue_seconds),  # lists share the replica's lock
                (PoolName.EVENTS, 1, options.queue_seconds),
                (PoolName.PROBES, 2, options.queue_seconds),
            )
        }

    async def handle_request(self, scope: Scope, protocol: Any) -> None:
        """The RSGI application."""
        is_safe_method = scope.method in _SAFE_METHODS
        if is_safe_method and scope.path == "/healthz":
            protocol.write_bytes(200, _HEALTH_HEADERS, b'{"status":"ok"}')
            return
        try:
            with Body(b"" if is_safe_method else None) as body:
                if not is_safe_method:
                    await self._body_receiver.receive_body(scope, protocol, body)
                response = await self._dispatch_request(scope, protocol, body)
        except ApiError as error:
            response = Response.from_error(error)
        if response:
            with response.body:
                await self._send_response(protocol, response)
            response.log_impressions()

    async def _dispatch_request(self, scope: Scope, protocol: Any, body: Body) -> Response | None:
        """Return the response, or None if the client has disconnected."""
        pool_name = select_pool(scope.method, scope.path, scope.query_string, body.size)
        pool = self._pools.get(pool_name)
        if pool and pool_name is PoolName.EVENTS and pool.is_busy:
            pool = None  # the backend takes the overflow, so that a flood cannot displace lists
        if pool:
            self._admit_request(pool)
        request = Request(build_environ(scope, body.size), body)
        disconnected = protocol.watch()
        try:
            if pool:
                response = await pool.run_request(request, disconnected)
            else:
                response = await forward_request(
                    self._backend_address, pool_name, request, disconnected
                )
            return None if disconnected.done() else response
        finally:
            disconnected.cancel()

    def _admit_request(self, pool: RequestPool) -> None:
        """Raise a 503 ApiError if `pool` is overloaded, and then pause the event loop briefly.

        Requests are thus refused in batches. Otherwise each would interrupt a list to get the GIL.
        """
        try:
            pool.check_capacity()
        except ApiError:
            if (now := time.monotonic()) >= self._next_pause_at:
                self._next_pause_at = now + _OVERLOAD_PAUSE_SECONDS + _MIN_SECONDS_BETWEEN_PAUSES
                asyncio.get_running_loop().call_soon(time.sleep, _OVERLOAD_PAUSE_SECONDS)
            raise

    async def _send_response(self, protocol: Any, response: Response) -> None:
        chunks = response.body.iter_chunks()
        if response.body.size <= CHUNK_BYTES:
            protocol.write_bytes(response.status, response.headers, next(chunks, b""))
            return
        writer = protocol.writer(response.status, response.headers)
        try:
            with suppress(RSGIProtocolClosed):
                for chunk in chunks:
                    async with asyncio.timeout(self._send_timeout_seconds):
                        await writer.write_bytes(chunk)
        except TimeoutError:
            writer.abort()
