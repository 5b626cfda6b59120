"""Runs one program until standard input closes, then kills its whole process group.

The parent holds the other end of the pipe, so the program stops even if the parent gets SIGKILL.
The first line of input is a `Program` as JSON. This file runs as a script and imports only the
standard library, to keep its memory use low.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_AUTOGROUP_ATTEMPT_COUNT = 20
_AUTOGROUP_RETRY_SECONDS = 0.1


def main() -> None:
    program = json.loads(sys.stdin.readline())
    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    if program["niceness"]:
        lower_session_priority(program["niceness"])
    user_id, group_id = program["run_as"] or (None, None)
    process = subprocess.Popen(
        program["command"],
        cwd=program["working_directory"],
        stdin=subprocess.DEVNULL,
        user=user_id,
        group=group_id,
        extra_groups=None if user_id is None else [],
        env=None if user_id is None else {"PATH": os.defpath},  # root's environment has secrets
    )

    def wait_for_parent_exit() -> None:
        sys.stdin.read()
        stop_event.set()

    def wait_for_program_exit() -> None:
        process.wait()
        stop_event.set()

    for target in (wait_for_parent_exit, wait_for_program_exit):
        threading.Thread(target=target, daemon=True).start()
    stop_event.wait()
    process.send_signal(program["stop_signal"])
    with suppress(subprocess.TimeoutExpired):
        process.wait(program["stop_timeout_seconds"])
    os.killpg(0, signal.SIGKILL)  # the program's children, and this process


def lower_session_priority(niceness: int) -> None:
    """Give `niceness` to this process, which must lead its session, and to its later children."""
    os.nice(niceness)
    # With autogroup scheduling, Linux divides CPU time among sessions by the session's niceness.
    with suppress(OSError):
        for _ in range(_AUTOGROUP_ATTEMPT_COUNT):
            try:
                Path("/proc/self/autogroup").write_text(str(niceness), encoding="ascii")
                return
            except BlockingIOError:  # Linux allows one unprivileged write per 0.1 s, system-wide
                time.sleep(_AUTOGROUP_RETRY_SECONDS)


if __name__ == "__main__":
    main()
