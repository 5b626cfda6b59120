"""The embedded PostgreSQL and Valkey. Each listens only on a socket in its data directory.

Both refer to that directory as their working directory, so a server that root runs as another
user needs no search permission on the parent directories.
"""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from auction_recs.embedded.installation import EmbeddedServerError
from auction_recs.embedded.lease import LeasedServer
from auction_recs.embedded.supervised_process import Program

POSTGRES_SETTINGS = """
listen_addresses = ''
unix_socket_directories = '.'
shared_buffers = 256MB
work_mem = 32MB
maintenance_work_mem = 256MB
max_wal_size = 4GB
random_page_cost = 1.1
jit = off
client_connection_check_interval = 2s
log_checkpoints = off
"""


class Postgres(LeasedServer):
    name = "postgres"
    database = "auction_recs"

    @property
    def django_settings(self) -> dict[str, str]:
        host = str(self.socket_directory)
        return {"HOST": host, "PORT": "5432", "NAME": self.database, "USER": "postgres"}

    def is_ready(self) -> bool:
        from psycopg import pq

        connection_string = (
            f"host={self.socket_directory} port=5432 user=postgres connect_timeout=3"
        )
        return pq.PGconn.ping(connection_string.encode()) == pq.Ping.OK

    def prepare_program(self, bin_directory: Path) -> Program:
        if not self.data_directory.exists():
            self._create_cluster(bin_directory)
        self._remove_stale_lock_files()
        return Program(
            self.name,
            [str(bin_directory / "postgres"), "-D", self._working_directory, "-p", "5432"],
            log_path=str(self.log_path),
            working_directory=str(self.data_directory),
            run_as=self.run_as,
            stop_signal=signal.SIGINT,  # "fast shutdown" mode
            stop_timeout_seconds=60,
        )

    @property
    def _working_directory(self) -> str:
        # PostgreSQL would expand "." to the full path.
        return "/proc/self/cwd" if self.run_as else "."

    def _remove_stale_lock_files(self) -> None:
        """PostgreSQL would mistake a zombie, or a process that reuses its pid, for a server."""
        for lock_path in (
            self.data_directory / "postmaster.pid",
            self.data_directory / ".s.PGSQL.5432.lock",
        ):
            try:
                pid = lock_path.read_text().partition("\n")[0]
                is_alive = b"bin/postgres\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
            except OSError:
                is_alive = False
            if not is_alive:
                lock_path.unlink(missing_ok=True)

    def _create_cluster(self, bin_directory: Path) -> None:
        # Renamed at the end, so that an interrupted start leaves no partial cluster.
        staging_directory = self.directory / "draft"
        shutil.rmtree(staging_directory, ignore_errors=True)
        _create_data_directory(staging_directory, self.run_as)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
        self._run_setup_command(
            [bin_directory / "initdb", *options, "--no-sync", "-D", self._working_directory],
            staging_directory,
        )
        with (staging_directory / "postgresql.conf").open("a") as configuration:
            configuration.write(POSTGRES_SETTINGS)
        self._run_setup_command(
            [bin_directory / "postgres", "--single", "-D", self._working_directory, "postgres"],
            staging_directory,
            script=f"CREATE DATABASE {self.database}",
        )
        self._run_setup_command(
            [bin_directory / "initdb", "--sync-only", "-D", self._working_directory],
            staging_directory,
        )
        staging_directory.rename(self.data_directory)

    def _run_setup_command(
        self, command: list[Path | str], directory: Path, script: str = ""
    ) -> None:
        user_id, group_id = self.run_as or (None, None)
        result = subprocess.run(
            command,
            cwd=directory,
            input=script,
            capture_output=True,
            text=True,
            check=False,
            user=user_id,
            group=group_id,
            extra_groups=None if user_id is None else [],
        )
        if result.returncode:
            raise EmbeddedServerError(
                f"Could not create the database in {directory}:\n{result.stderr}"
            )


class Valkey(LeasedServer):
    name = "valkey"

    @property
    def url(self) -> str:
        return f"redis+socket://{self.socket_directory}/valkey.sock"

    def is_ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(3)
            try:
                client.connect(str(self.socket_directory / "valkey.sock"))
                client.sendall(b"PING\r\n")
                return client.recv(16).startswith(b"+PONG")
            except OSError:
                return False

    def prepare_program(self, bin_directory: Path) -> Program:
        _create_data_directory(self.data_directory, self.run_as)
        listen_options = ["--port", "0", "--unixsocket", "valkey.sock"]
        persistence_options = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        return Program(
            self.name,
            [str(bin_directory / "valkey-server"), *listen_options, *persistence_options],
            log_path=str(self.log_path),
            working_directory=str(self.data_directory),
            run_as=self.run_as,
        )


def _create_data_directory(directory: Path, run_as: tuple[int, int] | None) -> None:
    directory.mkdir(mode=0o700, exist_ok=True)
    if run_as:
        os.chown(directory, *run_as)
