"""A thread pool for one class of requests, which sheds load by queueing delay."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from auction_recs.server.batch_executor import BatchExecutor
from auction_recs.server.messages import DisconnectFuture, Request, Response
from auction_recs.server.routing import PoolName
from recommender.api.errors import ApiError
from recommender.core.structures.interleaving import get_batch_size
from recommender.services.runtime import metrics

_SMOOTHING_FACTOR = 0.05  # of the moving average of service times
# Of `max_queue_seconds`. One stalled request must not make the following ones look slow.
_MAX_SAMPLE_SHARE = 0.1
# Of `max_queue_seconds`. The margin lets nearly every admitted request start before its timeout.
_ADMISSION_SHARE = 0.5
_MAX_BATCH_SIZE = 16
# A batch holds the replica's lock, for which each step of the index synchronizer waits.
_MAX_BATCH_SECONDS = 0.12


class RequestPool:
    """Runs `handle_request` on up to `thread_count` threads. Use it from one event loop.

    With `is_batched`, one thread interleaves the requests that are queued together.
    """

    def __init__(
        self,
        name: PoolName,
        handle_request: Callable[[Request], Response],
        *,
        thread_count: int,
        max_queue_seconds: float,
        is_batched: bool = False,
    ) -> None:
        self._name = name
        self._handle_request = handle_request
        self._thread_count = thread_count
        self._max_queue_seconds = max_queue_seconds
        self._pending_count = 0  # queued or running
        self._mean_service_seconds = 0.0
        self._executor = (
            BatchExecutor(name, self._compute_max_batch_size)
            if is_batched
            else ThreadPoolExecutor(thread_count, thread_name_prefix=name)
        )

    @property
    def is_busy(self) -> bool:
        """Whether a new request would have to queue."""
        return self._pending_count >= self._thread_count

    def check_capacity(self) -> None:
        """Raise a 503 ApiError if a new request is expected to queue for too long."""
        queued_count = self._pending_count - self._thread_count
        expected_seconds = queued_count * self._mean_service_seconds / self._thread_count
        if expected_seconds > _ADMISSION_SHARE * self._max_queue_seconds:
            raise self._shed_request("overload")

    async def run_request(self, request: Request, disconnected: DisconnectFuture) -> Response:
        """Raise a 503 ApiError if the client or the queue times out before `request` starts."""
        future = self._executor.submit(self._run_timed, request)
        timer = None
        if self.is_busy:  # `cancel` has no effect on a request that has started
            timer = asyncio.get_running_loop().call_later(self._max_queue_seconds, future.cancel)
            disconnected.add_done_callback(lambda _: future.cancel())
        self._pending_count += 1
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._shed_request("disconnect" if disconnected.done() else "overload") from None
        finally:
            self._pending_count -= 1
            if timer:
                timer.cancel()

    def _run_timed(self, request: Request) -> Response:
        started_at = monotonic()
        response = self._handle_request(request)
        seconds = (monotonic() - started_at) / get_batch_size()
        seconds = min(seconds, _MAX_SAMPLE_SHARE * self._max_queue_seconds)
        self._mean_service_seconds += _SMOOTHING_FACTOR * (seconds - self._mean_service_seconds)
        return response

    def _compute_max_batch_size(self) -> int:
        seconds = max(self._mean_service_seconds, _MAX_BATCH_SECONDS / _MAX_BATCH_SIZE)
        return max(round(_MAX_BATCH_SECONDS / seconds), 1)

    def _shed_request(self, reason: str) -> ApiError:
        metrics.count_shed_request(self._name, reason)
        return ApiError(503, f"The server is overloaded: its queue for {self._name} is full.")
