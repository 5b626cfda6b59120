"""Lets a long loop report how far it is, without a callback in every signature above it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_observer: ContextVar[Callable[[str], None] | None] = ContextVar("observer", default=None)


@contextmanager
def observe_progress(observer: Callable[[str], None]) -> Iterator[None]:
    """Pass each detail that this thread reports during the block to `observer`."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def report_detail(detail: str) -> None:
    if observer := _observer.get():
        observer(detail)


def track_progress[Item](items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield `items`, reporting `label` and the share that is done before each."""
    for index, item in enumerate(items):
        report_detail(f"{label}, {index / len(items):.0%}")
        yield item


def iter_batch_slices(row_count: int, batch_size: int, label: str) -> Iterator[slice]:
    """Yield the slices that cover `row_count` rows, through `track_progress`."""
    for start in track_progress(range(0, row_count, batch_size), label):
        yield slice(start, start + batch_size)
