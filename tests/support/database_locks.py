"""Other database sessions, for tests that hold a lock while the product runs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
from django.conf import settings
from django.db import connection

from auction_recs.embedded.installation import ensure_servers_installed


@contextmanager
def hold_transaction(statement, **parameters):
    """Yield another session, whose open transaction has run `statement`. It commits on exit."""
    names = {"dbname": "NAME", "host": "HOST", "port": "PORT", "user": "USER"}
    address = {name: connection.settings_dict[key] or None for name, key in names.items()}
    with psycopg.connect(**address, **parameters) as session:
        session.execute(statement)
        yield session


@contextmanager
def fail_on_lock_wait():
    """Make this thread's queries raise instead of waiting for a lock that stays held."""
    connection.cursor().execute("SET lock_timeout = '5s'")
    try:
        yield
    finally:
        connection.cursor().execute("RESET lock_timeout")


@contextmanager
def run_stalled_dump():
    """Run pg_dump into a pipe that nobody reads, so that it keeps its locks.

    The database must hold more data than the pipe's buffer.
    """
    database = connection.settings_dict
    program = ensure_servers_installed(settings.CACHE_DIR) / "pg_dump"
    command = [program, "-h", database["HOST"], "-U", database["USER"], database["NAME"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
        try:
            assert any(line.startswith(b"COPY ") for line in dump.stdout)
            yield
            assert dump.poll() is None
            dump.communicate()
            assert dump.returncode == 0
        finally:
            dump.kill()


def submit_call(function, *arguments, **keywords):
    """Return the future of a call on another thread, which has its own connection."""

    def call_function():
        try:
            return function(*arguments, **keywords)
        finally:
            connection.close()

    executor = ThreadPoolExecutor(1)
    future = executor.submit(call_function)
    executor.shutdown(wait=False)
    return future


def find_waiting_sessions(query_pattern="%"):
    """Return the process ids of the sessions that wait for a lock."""
    query = """SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE %s"""
    return {pid for (pid,) in connection.cursor().execute(query, [query_pattern]).fetchall()}


def count_lock_waits(query_pattern="%"):
    return len(find_waiting_sessions(query_pattern))
