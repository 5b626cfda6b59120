"""Clusters of the oldest supported PostgreSQL and pgvector, each on a private Unix socket."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test import override_settings

from auction_recs.database.requirements import MIN_PGVECTOR_VERSION, MIN_POSTGRES_MAJOR
from auction_recs.embedded.installation import ensure_packages_installed
from recommender.services.live import reset_runtime

ROLE = "recs"
_PACKAGES = [f"postgresql {MIN_POSTGRES_MAJOR}.*", f"pgvector =={MIN_PGVECTOR_VERSION}"]
_SETTINGS = "listen_addresses = ''\nfsync = off\nautovacuum = off\nshared_buffers = 32MB\n"


class PostgresCluster:
    """Its data directories take turns at one socket, as servers do behind one address."""

    def __init__(self):
        name = f"postgres-{MIN_POSTGRES_MAJOR}-pgvector-{MIN_PGVECTOR_VERSION}"
        self.bin_directory = ensure_packages_installed(settings.CACHE_DIR / name, _PACKAGES)
        self.directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.running_name = None
        self._user = settings.SERVICE_USER if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.directory, self._user)

    def __enter__(self):
        self.run_program(
            "initdb",
            "-Upostgres",
            "-EUTF8",
            "--locale=C",
            "--no-sync",
            "--wal-segsize=1",
            "primary",
        )
        with (self.directory / "primary" / "postgresql.conf").open("a") as file:
            file.write(f"{_SETTINGS}unix_socket_directories = '{self.directory}'\n")
        self.start("primary")
        self.execute_sql("postgres", f"CREATE ROLE {ROLE} LOGIN")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def run_program(self, name, *arguments):
        command = [self.bin_directory / name, *arguments]
        subprocess.run(command, cwd=self.directory, user=self._user, check=True)

    def start(self, name):
        self.run_program("pg_ctl", "start", "-D", name, "--log", f"{name}.log")
        self.running_name = name

    def stop(self):
        if self.running_name:
            self.run_program("pg_ctl", "stop", "-D", self.running_name, "--mode=immediate")
            self.running_name = None

    def build_url(self, database, role=ROLE):
        return f"postgres://{role}@/{database}?host={self.directory}"

    def execute_sql(self, database, *statements):
        """Run `statements` as the superuser."""
        with psycopg.connect(self.build_url(database, "postgres"), autocommit=True) as session:
            for statement in statements:
                session.execute(statement)

    def create_database(self, name, *, grant=True):
        """Create a database that ROLE does not own. `grant` gives it the documented minimum."""
        self.execute_sql(
            "postgres", f"CREATE DATABASE {name}", f"REVOKE TEMP ON DATABASE {name} FROM PUBLIC"
        )
        if grant:
            grant_sql = f"GRANT USAGE, CREATE ON SCHEMA public TO {ROLE}"
            self.execute_sql(name, "CREATE EXTENSION vector", grant_sql)

    def consume_txids(self, count):
        body = f"FOR i IN 1..{count} LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP"
        self.execute_sql("postgres", f"DO $$ BEGIN {body}; END $$")

    @contextmanager
    def connect_django(self, database):
        """Point every thread's Django connection at `database`, as ROLE."""
        original_settings = dict(connection.settings_dict)
        _disconnect_django()
        connection.settings_dict.update(HOST=str(self.directory), NAME=database, USER=ROLE)
        try:
            with override_settings(EMBEDDED_DATABASE=None):
                yield
        finally:
            _disconnect_django()
            connection.settings_dict.update(original_settings)


def _disconnect_django():
    reset_runtime()
    connection.close()
    ContentType.objects.clear_cache()
