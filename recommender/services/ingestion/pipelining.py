"""Runs parsing in Python and writing in PostgreSQL concurrently."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from django.db import connections


def prefetch_batches[Batch](batches: Iterator[Batch]) -> Generator[Batch]:
    """Yield `batches`, computing the next in a thread while the caller handles this one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(lambda: next(batches, None))
        while (batch := future.result()) is not None:
            future = executor.submit(lambda: next(batches, None))
            yield batch


@contextmanager
def start_parallel_writers[Batch, Result](
    writer_count: int, write: Callable[[Batch], Result]
) -> Iterator[Callable[[Sequence[Batch]], list[Result]]]:
    """Yield a function that calls `write` on up to `writer_count` batches concurrently.

    The first batch uses the caller's database connection, and each other batch its own.
    """
    with ExitStack() as stack:
        executors = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(writer_count - 1)]
        for executor in executors:
            stack.callback(executor.submit, connections.close_all)

        def write_all(batches: Sequence[Batch]) -> list[Result]:
            futures = [
                executors[index].submit(write, batch) for index, batch in enumerate(batches[1:])
            ]
            return [write(batches[0]), *(future.result() for future in futures)]

        yield write_all
