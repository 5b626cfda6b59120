"""The daemon that runs one embedded server while any process holds a lease on it.

Each client holds a shared lock on the lease file. The daemon waits for the exclusive lock, and
holds it while the server stops, so a new client never connects to a server that is shutting down.
"""

import json
import signal
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import BinaryIO

from auction_recs.embedded.file_locks import acquire_file_lock
from auction_recs.embedded.supervised_process import Program, SupervisedProcess

# In the server's directory. Processes of different releases share these files.
LEASE_FILE_NAME = "lease.lock"
DAEMON_LOCK_FILE_NAME = "keeper.lock"  # locked while the daemon runs
CRASH_LOOP_FILE_NAME = "failing"  # touched at each exit of a crash-looping server

_POLL_INTERVAL_SECONDS = 0.1


def run_daemon(directory: Path, program: Program) -> None:
    """Supervise `program` until the last lease in `directory` is released, or until SIGTERM."""
    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    exclusive_lock: Future[BinaryIO] = Future()  # keeps the file open until this process exits

    def wait_for_last_client() -> None:
        exclusive_lock.set_result(acquire_file_lock(directory / LEASE_FILE_NAME))
        stop_event.set()

    threading.Thread(target=wait_for_last_client, daemon=True).start()
    server = SupervisedProcess(program)
    server.poll_process()
    while not stop_event.wait(_POLL_INTERVAL_SECONDS):
        if server.poll_process() and server.is_crash_looping:
            (directory / CRASH_LOOP_FILE_NAME).touch()
    server.stop()


if __name__ == "__main__":
    run_daemon(Path(sys.argv[1]), Program(**json.load(sys.stdin)))
