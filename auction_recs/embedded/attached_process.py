"""Subprocesses of `up` that exit when their stdin closes, so that SIGKILL leaves no orphan."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from auction_recs.embedded.programs import PYTHON

_STOP_TIMEOUT_SECONDS = 3


@contextmanager
def start_attached_process(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run `module`, which must call `attach_to_parent`. It has exited once the block has."""
    # The child inherits the mask, so that Ctrl-C during its imports prints no traceback.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        child = subprocess.Popen([*PYTHON, module, *arguments], stdin=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    try:
        yield child
    finally:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=_STOP_TIMEOUT_SECONDS)  # closes its stdin
        child.kill()  # a kernel that holds the GIL keeps it from noticing
        child.wait()


def attach_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_TIMEOUT_SECONDS)  # compiled kernels do not check for signals
    os._exit(1)
