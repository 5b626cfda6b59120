"""Supervises a group of processes that start and stop together."""

import http.client
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Self

from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.embedded.supervised_process import Program, SupervisedProcess, format_log_tail

START_TIMEOUT_SECONDS = 180
_POLL_INTERVAL_SECONDS = 0.1


class Supervisor:
    """A context manager that stops its processes on exit. `report` gets a line for each restart."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._processes: list[SupervisedProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.request_stop()
        for process in self._processes:
            process.stop()

    def start_program(self, program: Program, environment: Mapping[str, str]) -> None:
        self._processes.append(SupervisedProcess(program, environment))
        self.poll_processes()

    def poll_processes(self) -> None:
        """Restart the processes that have exited. Call this periodically."""
        for process in self._processes:
            if process.poll_process():
                program = process.program
                self._report(f"{program.name} exited; restarting it. See {program.log_path}")

    def wait_until_ready(self, is_ready: Callable[[], object]) -> None:
        """Poll until `is_ready()` is true. Raise EmbeddedServerError on a crash loop or timeout."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_ready():
            self.poll_processes()
            for process in self._processes:
                if process.is_crash_looping or time.monotonic() > deadline:
                    log_tail = format_log_tail(Path(process.program.log_path))
                    raise EmbeddedServerError(f"{process.program.name} failed to start. {log_tail}")
            time.sleep(_POLL_INTERVAL_SECONDS)


def fetch_http_status(
    host: str, port: int, path: str, headers: Mapping[str, str] | None = None, timeout: float = 2
) -> int | None:
    """Return the status code of GET `path`, or None without a response in `timeout` seconds."""
    with closing(http.client.HTTPConnection(host, port, timeout=timeout)) as connection:
        try:
            connection.request("GET", path, headers={"Host": "localhost", **(headers or {})})
            return connection.getresponse().status
        except OSError, http.client.HTTPException:
            return None
