"""A process that is restarted with exponential backoff, and stopped with all its children."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from auction_recs.embedded import watchdog

STABLE_UPTIME_SECONDS = 10  # an exit before this counts as a failed start
CRASH_LOOP_EXIT_COUNT = 3
BASE_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 5
MAX_BACKOFF_EXPONENT = 10  # prevents a float overflow
MAX_LOG_BYTES = 10_000_000


@dataclass(frozen=True)
class Program:
    """How to run a process. Paths are strings, because it is passed to the watchdog as JSON."""

    name: str
    command: list[str]
    log_path: str
    working_directory: str | None = None
    run_as: tuple[int, int] | None = None  # user id and group id
    stop_signal: int = signal.SIGTERM
    stop_timeout_seconds: float = 5  # from `stop_signal` to SIGKILL
    niceness: int = 0


def format_log_tail(log_path: Path, line_count: int = 12) -> str:
    """Return a heading and the last `line_count` lines of `log_path`, which may be missing."""
    text = log_path.read_text(errors="replace") if log_path.exists() else ""
    return "\n".join([f"Last lines of {log_path}:", *text.splitlines()[-line_count:]])


class SupervisedProcess:
    """Runs `program` under a watchdog, with `environment` or else this process's environment."""

    def __init__(self, program: Program, environment: Mapping[str, str] | None = None) -> None:
        self.program = program
        self.early_exit_count = 0
        self._environment = environment
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._start_time = 0.0  # monotonic; of the current run or, while stopped, of the next

    @property
    def is_crash_looping(self) -> bool:
        return self.early_exit_count >= CRASH_LOOP_EXIT_COUNT

    def poll_process(self) -> bool:
        """Start the program if its backoff has elapsed. Return True if it has just exited."""
        now = time.monotonic()
        self._rotate_log()
        if self._watchdog is None:
            if now >= self._start_time:
                self._start_time = now
                self._start_watchdog()
        elif self._watchdog.poll() is not None:
            self.stop()
            self.early_exit_count += 1
            exponent = min(self.early_exit_count, MAX_BACKOFF_EXPONENT)
            self._start_time = now + min(BASE_BACKOFF_SECONDS * 2**exponent, MAX_BACKOFF_SECONDS)
            return True
        elif now - self._start_time > STABLE_UPTIME_SECONDS:
            self.early_exit_count = 0
        return False

    def request_stop(self) -> None:
        """Begin the shutdown without waiting for it."""
        if self._watchdog and self._watchdog.stdin:
            with suppress(BrokenPipeError):
                self._watchdog.stdin.close()

    def stop(self) -> None:
        if self._watchdog is None:
            return
        self.request_stop()
        self._watchdog.wait()
        with suppress(ProcessLookupError, PermissionError):  # in case the watchdog was killed
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog = None

    def _start_watchdog(self) -> None:
        with Path(self.program.log_path).open("ab") as log_file:
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                env=self._environment,
                bufsize=0,
                start_new_session=True,
            )
        if self._watchdog.stdin:
            self._watchdog.stdin.write(json.dumps(asdict(self.program)).encode() + b"\n")

    def _rotate_log(self) -> None:
        """Keep one backup. The program appends, so its file can be truncated in place."""
        log_path = Path(self.program.log_path)
        with suppress(OSError):  # a full disk must not end supervision
            if log_path.stat().st_size > MAX_LOG_BYTES:
                content = log_path.read_bytes()
                os.truncate(log_path, 0)
                log_path.with_suffix(".log.1").write_bytes(content)
