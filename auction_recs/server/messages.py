"""Fully buffered requests and responses, so that no thread ever waits for a client."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

from recommender.api.errors import ApiError, build_error_response
from recommender.services.analytics.impressions import PendingImpression
from recommender.services.runtime.process import get_runtime

CHUNK_BYTES = 256 * 1024
_MAX_MEMORY_BYTES = 64 * 1024

type Environ = dict[str, Any]
type DisconnectFuture = asyncio.Future[Any]  # done once the client has disconnected


class Body:
    """Holds `content`, or else what is appended: in memory, then in an unlinked temporary file."""

    def __init__(self, content: bytes | None = None) -> None:
        self.size = len(content or b"")
        self.file: IO[bytes] = (
            SpooledTemporaryFile(_MAX_MEMORY_BYTES) if content is None else BytesIO(content)  # noqa: SIM115
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def append(self, chunk: bytes) -> None:
        self.size += self.file.write(chunk)

    async def append_async(self, chunk: bytes) -> None:
        """Append `chunk` without blocking the event loop on the disk."""
        if self.size + len(chunk) <= _MAX_MEMORY_BYTES:
            self.append(chunk)
        else:
            await asyncio.to_thread(self.append, chunk)

    def iter_chunks(self) -> Iterator[bytes]:
        self.file.seek(0)
        while chunk := self.file.read(CHUNK_BYTES):
            yield chunk


@dataclass(slots=True)
class Request:
    environ: Environ  # WSGI's, without `wsgi.input`
    body: Body


@dataclass(slots=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: Body
    impressions: Sequence[PendingImpression] = ()  # of the lists in `body`

    @classmethod
    def from_error(cls, error: ApiError) -> Self:
        headers, content = _render_error(error.status, error.message)
        return cls(error.status, headers, Body(content))

    def log_impressions(self) -> None:
        """Call this once the response is sent to a client that is still connected."""
        for impression in self.impressions:
            get_runtime().log_impression(impression)


@lru_cache(maxsize=32)
def _render_error(status: int, message: str) -> tuple[list[tuple[str, str]], bytes]:
    response = build_error_response(ApiError(status, message))
    return [*response.items(), ("Cache-Control", "no-store")], response.content
