"""The backend process, which runs writes, exports and pages at a low priority, and its client.

Each request is one connection to an abstract Unix socket. A message in either direction is two
lengths, a JSON head and a body. Closing the connection cancels a request that has not started.
"""

import asyncio
import os
import signal
import socket
import struct
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import orjson
from django.core.handlers.wsgi import WSGIHandler

from auction_recs.embedded.watchdog import lower_session_priority
from auction_recs.options import ServerOptions
from auction_recs.server.messages import CHUNK_BYTES, Body, DisconnectFuture, Request, Response
from auction_recs.server.request_pool import RequestPool
from auction_recs.server.routing import PoolName
from auction_recs.server.startup import finish_startup
from auction_recs.server.wsgi_adapter import call_application
from recommender.api.errors import ApiError
from recommender.conf import get_settings
from recommender.services.ingestion.temporary_files import migrate_rejects_files
from recommender.services.runtime.process import get_runtime

_NICENESS = 10
_LISTEN_BACKLOG = 4096
_THREAD_COUNTS = {
    PoolName.EVENTS: 2,
    PoolName.TRACKING: 1,
    PoolName.AUDIENCE: 1,
    PoolName.WRITES: 4,
    PoolName.BULK: 3,
    PoolName.PAGES: 4,
}
_LENGTHS = struct.Struct("!IQ")  # of the head and of the body
_PEER_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid
_CONNECTION_ERRORS = (OSError, asyncio.IncompleteReadError)


def create_backend_listener() -> socket.socket:
    """Return a listening socket. Its owner keeps it, so connections queue during a restart."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("")  # the kernel picks an unused abstract address
    listener.listen(_LISTEN_BACKLOG)
    return listener


def run_backend(application: WSGIHandler, listener: socket.socket) -> None:
    """Serve `listener`. On SIGTERM, finish the requests in progress and return."""
    lower_session_priority(_NICENESS)
    get_runtime().synchronizes_on_first_use = True  # only some pages need the index
    migrate_rejects_files()
    finish_startup()
    pools = {
        name: RequestPool(
            name,
            partial(call_application, application),
            thread_count=thread_count,
            max_queue_seconds=get_settings(ServerOptions).queue_seconds,
        )
        for name, thread_count in _THREAD_COUNTS.items()
    }

    async def serve_until_terminated() -> None:
        server = await asyncio.start_unix_server(
            partial(_handle_connection, pools), sock=listener, backlog=_LISTEN_BACKLOG
        )
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, server.close)
        await server.wait_closed()

    asyncio.run(serve_until_terminated())


async def forward_request(
    address: str, pool_name: PoolName, request: Request, disconnected: DisconnectFuture
) -> Response:
    """Run `request` in the backend at `address`. Raise a 503 ApiError if that exits first."""
    try:
        reader, writer = await asyncio.open_unix_connection(sock=_connect_socket(address))
        with closing(writer):
            disconnected.add_done_callback(lambda _: writer.transport.abort())
            await _write_message(writer, [pool_name, request.environ], request.body)
            (status, headers), body = await _read_message(reader)
    except _CONNECTION_ERRORS:
        raise ApiError(503, "The backend process failed. Retry in a moment.") from None
    return Response(status, [(name, value) for name, value in headers], body)


def _connect_socket(address: str) -> socket.socket:
    """uvloop cannot connect to an abstract address. This fails at once if the backlog is full."""
    with ExitStack() as cleanup:
        client = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        client.setblocking(False)
        client.connect(address)
        cleanup.pop_all()
    return client


async def _handle_connection(
    pools: dict[PoolName, RequestPool], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
        if _get_peer_user_id(writer) != os.geteuid():
            return  # an abstract socket has no permissions
        (pool_name, environ), body = await _read_message(reader)
        disconnected = asyncio.create_task(_wait_for_disconnect(reader))
        try:
            with body:
                pools[pool_name].check_capacity()
                response = await pools[pool_name].run_request(Request(environ, body), disconnected)
        except ApiError as error:
            response = Response.from_error(error)
        with response.body:
            if not disconnected.done():
                await _write_message(writer, [response.status, response.headers], response.body)
                response.log_impressions()


def _get_peer_user_id(writer: asyncio.StreamWriter) -> int:
    credentials = writer.get_extra_info("socket").getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size
    )
    return int(_PEER_CREDENTIALS.unpack(credentials)[1])


async def _wait_for_disconnect(reader: asyncio.StreamReader) -> None:
    with suppress(ConnectionError):
        await reader.read(1)


async def _write_message(writer: asyncio.StreamWriter, head: object, body: Body) -> None:
    encoded_head = orjson.dumps(head)
    writer.write(_LENGTHS.pack(len(encoded_head), body.size) + encoded_head)
    for chunk in body.iter_chunks():
        writer.write(chunk)
        await writer.drain()


async def _read_message(reader: asyncio.StreamReader) -> tuple[Any, Body]:
    head_size, body_size = _LENGTHS.unpack(await reader.readexactly(_LENGTHS.size))
    head = orjson.loads(await reader.readexactly(head_size))
    if body_size <= CHUNK_BYTES:
        return head, Body(await reader.readexactly(body_size))
    body = Body()
    while remaining_bytes := body_size - body.size:
        await body.append_async(await reader.readexactly(min(remaining_bytes, CHUNK_BYTES)))
    return head, body
