"""Reads Parquet files and workbooks in a subprocess with a memory limit.

Their libraries decompress a whole page, row or string table at once, and the sizes that a file
declares may be wrong.
"""

import os
import pickle
import resource
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from recommender.files.errors import DataError

# The limit counts address space, which thread pools and Arrow's allocator would reserve.
_LOW_MEMORY_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}


class ReaderSubprocess:
    """Starts a process when none is idle. All exit with this object, or with the parent."""

    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._idle_processes: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _kill_processes, self._idle_processes)

    def run[Item](
        self, read: Callable[..., Iterator[Item]], path: Path, *args: object
    ) -> Iterator[Item]:
        """Call `read(path, *args)` in a subprocess, and yield its items."""
        process = self._acquire_process()
        is_finished = False
        try:
            _send_message((read, path, args), process.stdin)
            while (response := _receive_message(process.stdout)) is not None:
                if isinstance(response, Exception):
                    raise response
                yield response
            is_finished = True
        except (MemoryError, EOFError, pickle.UnpicklingError) as error:  # C++ may abort instead
            raise DataError(
                f"{path} takes over {self._megabytes:,} MB of memory to unpack. Its cells are far "
                "too long or too many. Save it as CSV, or raise AUCTION_RECS_UNPACK_MEGABYTES."
            ) from error
        finally:
            if is_finished:
                self._idle_processes.append(process)
            else:
                _kill_processes([process])

    def _acquire_process(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            return self._idle_processes.pop()
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._megabytes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _LOW_MEMORY_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # so that Ctrl-C reaches only the parent
        )


def _kill_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        with process:
            process.kill()


def _send_message(message: object, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _receive_message(pipe: Any) -> Any:
    return pickle.load(pipe)  # noqa: S301 - this module wrote it


def _iter_responses(
    read: Callable[..., Iterator[object]], path: Path, args: Any
) -> Iterator[object]:
    """Yield the items of `read`, then None on success or an exception on failure."""
    try:
        yield from read(path, *args)
        yield None
    except DataError as error:
        yield error
    except Exception as error:  # noqa: BLE001 - a corrupt file can raise any exception
        is_out_of_memory = isinstance(error, MemoryError) or "out of memory" in str(error).lower()
        yield MemoryError() if is_out_of_memory else DataError(f"{path} cannot be read: {error}")


def _serve_requests(megabytes: int, requests: IO[bytes], responses: IO[bytes]) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, BrokenPipeError, MemoryError):
        while True:
            for response in _iter_responses(*_receive_message(requests)):
                _send_message(response, responses)


if __name__ == "__main__":
    _serve_requests(int(sys.argv[1]), sys.stdin.buffer, sys.stdout.buffer)
    os._exit(0)  # skips flushing stdout, which the parent may have closed
