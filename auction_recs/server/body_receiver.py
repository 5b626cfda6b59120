"""Receives request bodies on the event loop, within limits on size, time and concurrency."""

import asyncio
import logging
from collections import OrderedDict
from typing import Any

from granian.rsgi import RSGIReadError, Scope

from auction_recs.options import ServerOptions
from auction_recs.server.messages import Body
from recommender.api.errors import ApiError
from recommender.api.request_body import build_too_large_error
from recommender.conf import get_settings
from recommender.options import BodyLimits, UploadLimits

logger = logging.getLogger(__name__)

_FORM_OVERHEAD_BYTES = 2**20  # of an upload, besides its files


class BodyReceiver:
    """Beyond `max_concurrent_bodies`, or twice the largest body's bytes in all, the sender that
    has been idle longest times out at once. Stalled senders therefore lock nobody out."""

    def __init__(self) -> None:
        self._options = get_settings(ServerOptions)
        self._max_body_bytes = get_settings(BodyLimits).max_body_bytes
        self._max_upload_megabytes = get_settings(UploadLimits).upload_max_megabytes
        self._max_upload_bytes = self._max_upload_megabytes * 2**20 + _FORM_OVERHEAD_BYTES
        self._max_total_bytes = 2 * max(self._max_body_bytes, self._max_upload_bytes)
        self._sizes: OrderedDict[asyncio.Timeout, int] = OrderedDict()  # longest idle first
        self._total_bytes = 0

    async def receive_body(self, scope: Scope, protocol: Any, body: Body) -> None:
        """Append the request's content to `body`, or raise ApiError."""
        self._check_size(scope, int(scope.headers.get("content-length") or 0))
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._record_progress(timeout, 0)
                async for chunk in protocol.reader():
                    self._check_size(scope, body.size + len(chunk))
                    self._record_progress(timeout, body.size + len(chunk))
                    await body.append_async(chunk)
        except TimeoutError:
            raise ApiError(408, "The body stopped arriving before its end.") from None
        except RSGIReadError:
            raise ApiError(400, "The body is truncated or its encoding is invalid.") from None
        except OSError as error:
            logger.error("A request body could not be buffered: %s", error)
            raise ApiError(503, "The server has no temporary space for the body.") from None
        finally:
            self._total_bytes -= self._sizes.pop(timeout, 0)

    def _check_size(self, scope: Scope, size: int) -> None:
        content_type = scope.headers.get("content-type") or ""
        if scope.path.startswith("/admin/") and content_type.startswith("multipart/form-data"):
            if size > self._max_upload_bytes:
                message = f"An upload holds at most {self._max_upload_megabytes:,} MB."
                raise ApiError(413, f"{message} Use `import_data` instead.")
        elif size > self._max_body_bytes:
            raise build_too_large_error(self._max_body_bytes)

    def _record_progress(self, timeout: asyncio.Timeout, size: int) -> None:
        now = asyncio.get_running_loop().time()
        self._total_bytes += size - self._sizes.pop(timeout, 0)
        self._sizes[timeout] = size
        timeout.reschedule(now + self._options.body_timeout_seconds)
        while (
            len(self._sizes) > self._options.max_concurrent_bodies
            or self._total_bytes > self._max_total_bytes
        ):
            evicted_timeout, evicted_size = self._sizes.popitem(last=False)
            self._total_bytes -= evicted_size
            if not evicted_timeout.expired():
                evicted_timeout.reschedule(now)
