"""A server that starts when the first process needs it and stops when the last one exits."""

import atexit
import fcntl
import hashlib
import json
import os
import pwd
import re
import stat
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO, ClassVar

from auction_recs.embedded import server_daemon
from auction_recs.embedded.file_locks import acquire_file_lock, is_lock_free, try_file_lock
from auction_recs.embedded.installation import EmbeddedServerError, ensure_servers_installed
from auction_recs.embedded.supervised_process import Program, format_log_tail
from auction_recs.home import create_private_directory

START_TIMEOUT_SECONDS = 300  # recovery after a crash replays the write-ahead log
_START_POLL_SECONDS = 0.03
_STOP_POLL_SECONDS = 0.02
# Fits in a Unix socket address with room for the socket's name, and needs no quoting in a URL.
PLAIN_SHORT_PATH = re.compile(r"[\w/.-]{1,85}", re.ASCII)


class LeasedServer(ABC):
    """Data and logs go in `home`, executables in `cache_directory`. Root runs the server as
    `service_user`."""

    name: ClassVar[str]

    def __init__(self, home: Path, cache_directory: Path, service_user: str) -> None:
        self.cache_directory = cache_directory
        self.service_user = service_user
        self.directory = home / "servers" / self.name
        self.data_directory = self.directory / "data"
        self.log_path = home / "logs" / f"{self.name}.log"
        self.socket_directory = _choose_socket_directory(self.data_directory)
        self._daemon_lock_path = self.directory / server_daemon.DAEMON_LOCK_FILE_NAME
        self._lease: BinaryIO | None = None

    @abstractmethod
    def is_ready(self) -> bool: ...

    @abstractmethod
    def prepare_program(self, bin_directory: Path) -> Program:
        """Initialize the data directory if it is new, and return the server's `Program`."""

    @property
    def run_as(self) -> tuple[int, int] | None:
        """The user id and group id of `service_user`, or None unless this process is root."""
        if os.geteuid() != 0:
            return None
        try:
            user = pwd.getpwnam(self.service_user)
        except KeyError:
            raise EmbeddedServerError(
                f"Cannot run {self.name}: the user {self.service_user!r} does not exist. "
                "Set AUCTION_RECS_SERVICE_USER to an unprivileged user."
            ) from None
        return user.pw_uid, user.pw_gid

    def start(self) -> None:
        """Block until the server is ready. It runs until `release_lease` or this process's exit."""
        try:
            self._acquire_lease()
            self._link_socket_directory()
            self._wait_until_ready()
        except OSError as error:
            raise EmbeddedServerError(
                f"Cannot run {self.name} in {self.directory}: {error}\n"
                "AUCTION_RECS_HOME must be a writable directory with free space."
            ) from error

    def release_lease(self) -> None:
        """Release the lease and, if it was the last, wait for the server to stop."""
        if self._lease is None:
            return
        self._lease.close()
        self._lease = None
        lease_path = self.directory / server_daemon.LEASE_FILE_NAME
        while lease_path.exists() and not is_lock_free(self._daemon_lock_path):
            if not is_lock_free(lease_path) and is_lock_free(lease_path, fcntl.LOCK_SH):
                return  # other clients hold leases
            time.sleep(_STOP_POLL_SECONDS)

    def _acquire_lease(self) -> None:
        if self._lease is None:
            create_private_directory(self.log_path.parent)
            self._lease = acquire_file_lock(
                create_private_directory(self.directory) / server_daemon.LEASE_FILE_NAME,
                fcntl.LOCK_SH,
            )
            atexit.register(self.release_lease)

    def _link_socket_directory(self) -> None:
        if self.socket_directory == self.data_directory:
            return
        links_directory = create_private_directory(self.socket_directory.parent)
        status = links_directory.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise EmbeddedServerError(f"{links_directory} is not private to this user. Remove it.")
        with acquire_file_lock(links_directory / "lock"):
            if not self.socket_directory.is_symlink():
                self.socket_directory.symlink_to(self.data_directory)

    def _wait_until_ready(self) -> None:
        crash_loop_path = self.directory / server_daemon.CRASH_LOOP_FILE_NAME
        deadline = None
        while not self.is_ready():
            if daemon_lock := try_file_lock(self._daemon_lock_path):
                with daemon_lock:
                    crash_loop_path.unlink(missing_ok=True)
                    self._start_daemon(daemon_lock)
            if deadline is None:
                crash_loop_path.unlink(missing_ok=True)
                deadline = time.monotonic() + START_TIMEOUT_SECONDS
            if crash_loop_path.exists() or time.monotonic() > deadline:
                raise EmbeddedServerError(
                    f"The embedded {self.name} failed to start. {format_log_tail(self.log_path)}"
                )
            time.sleep(_START_POLL_SECONDS)

    def _start_daemon(self, daemon_lock: BinaryIO) -> None:
        program = self.prepare_program(ensure_servers_installed(self.cache_directory))
        with self.log_path.open("ab") as log_file:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", server_daemon.__name__, self.directory],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[daemon_lock.fileno()],
                start_new_session=True,
            )
        program_json = json.dumps(asdict(program)).encode()
        threading.Thread(target=process.communicate, args=[program_json], daemon=True).start()


def _choose_socket_directory(data_directory: Path) -> Path:
    """Return `data_directory` if it can be in a socket address, or else a path for a symlink."""
    if PLAIN_SHORT_PATH.fullmatch(str(data_directory)):
        return data_directory
    digest = hashlib.sha256(os.fsencode(data_directory)).hexdigest()[:16]
    return Path(f"/tmp/auction-recs-{os.geteuid()}") / digest  # noqa: S108 (checked before use)
