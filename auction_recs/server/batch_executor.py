"""An executor with one thread, which interleaves the calls that are queued at the same time."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

from recommender.core.structures.interleaving import Call, run_interleaved


class BatchExecutor(Executor):
    """It never waits for a batch to fill, so a call that finds it idle starts at once, alone."""

    def __init__(self, name: str, get_max_batch_size: Callable[[], int]) -> None:
        self._get_max_batch_size = get_max_batch_size
        self._calls: SimpleQueue[Call] = SimpleQueue()
        Thread(target=self._run_batches, name=name, daemon=True).start()

    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        future: Future[Result] = Future()
        self._calls.put(partial(_resolve_future, future, partial(function, *args, **kwargs)))
        return future

    def _run_batches(self) -> None:
        while True:
            run_interleaved(self._take_batch())

    def _take_batch(self) -> Iterator[Call | None]:
        yield self._calls.get()
        for _ in range(self._get_max_batch_size() - 1):
            while self._calls.empty():
                yield None
            yield self._calls.get()


def _resolve_future[Result](future: Future[Result], function: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001 - the future raises it
            future.set_exception(error)
