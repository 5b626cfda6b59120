"""Forks and restarts the server's processes, which share the memory of all imported code."""

import ctypes
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from auction_recs.embedded.supervised_process import CRASH_LOOP_EXIT_COUNT, STABLE_UPTIME_SECONDS

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_SECONDS = 4  # for all processes together; `up` kills the server after 5
_RESTART_DELAY_SECONDS = 1  # of a process that is killed repeatedly
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_PR_SET_PDEATHSIG = 1  # from linux/prctl.h

type Target = Callable[[], None]


class CrashLoopError(Exception):
    pass


def run_processes(targets: Mapping[str, Target]) -> None:
    """Run each of `targets` in a child process until SIGTERM or SIGINT, then stop them in order.

    The caller must have no other thread and no database connection.
    """
    children = [_Child(name, target) for name, target in targets.items()]
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        while True:
            wait([child.ensure_running().sentinel for child in children])
    except KeyboardInterrupt:
        return
    finally:
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_IGN)
        _stop_processes([child.process for child in children if child.process])


class _Child:
    def __init__(self, name: str, target: Target) -> None:
        self.process: BaseProcess | None = None
        self._name = name
        self._target = target
        self._started_at = 0.0
        self._early_exit_count = 0

    def ensure_running(self) -> BaseProcess:
        if self.process:
            if self.process.is_alive():
                return self.process
            logger.error("%s exited with status %s", self._name, self.process.exitcode)
            is_early = time.monotonic() - self._started_at < STABLE_UPTIME_SECONDS
            self._early_exit_count = self._early_exit_count + 1 if is_early else 0
            if self._early_exit_count >= CRASH_LOOP_EXIT_COUNT:
                # A retried request can get a process killed repeatedly, and the others must serve.
                if not _was_killed(self.process):
                    raise CrashLoopError(f"{self._name} exits repeatedly. The log has the cause.")
                time.sleep(_RESTART_DELAY_SECONDS)
        process = multiprocessing.get_context("fork").Process(
            target=self._run_target, args=[os.getpid()], name=self._name
        )
        self._started_at = time.monotonic()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # until the child has its handlers
        try:
            process.start()
            self.process = process
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        return process

    def _run_target(self, parent_id: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        os.setsid()  # Linux divides CPU time among sessions, and each PostgreSQL process is one
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() == parent_id:
            self._target()


def _was_killed(process: BaseProcess) -> bool:
    """Return whether a signal ended `process`, as when the kernel runs out of memory."""
    return (process.exitcode or 0) < 0


def _stop_processes(processes: list[BaseProcess]) -> None:
    """Stop the last of `processes` after the others, whose open requests may depend on it."""
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    for group in (processes[:-1], processes[-1:]):
        for process in group:
            process.terminate()
        for process in group:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
