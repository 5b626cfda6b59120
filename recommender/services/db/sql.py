"""psycopg on Django's connection, for the work that the ORM is too slow for."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection, transaction

Cursor = psycopg.Cursor[tuple[Any, ...]]

# Ids for `lock_transaction`. Nodes of different releases share them, so they never change.
CATALOGUE_LOCK = 0x6175_6374_0001
USERS_LOCK = 0x6175_6374_0002
CATEGORIES_LOCK = 0x6175_6374_0003
# Inserts hold it shared and privacy changes exclusively, so one always sees the other.
IMPRESSIONS_LOCK = 0x6175_6374_0100
ACTIVATION_LOCK = 0x6175_6374_0101
TRAFFIC_LOCK = 0x6175_6374_0200
EXPERIMENT_START_LOCK = 0x6175_6374_0300

PLAN_SECONDS = 1.0
_planned_at: WeakKeyDictionary[psycopg.Connection[Any], float] = WeakKeyDictionary()


@contextmanager
def open_cursor() -> Iterator[Cursor]:
    """Yield a cursor that binds on the server, can prepare, and raises Django's errors."""
    connection.ensure_connection()
    psycopg_connection = connection.connection
    if psycopg_connection.prepare_threshold is None:  # which would overrule `prepare=True`
        psycopg_connection.prepare_threshold = 2**31
    with connection.wrap_database_errors, psycopg.Cursor(psycopg_connection) as cursor:
        discard_stale_plans(psycopg_connection)
        yield cursor


def discard_stale_plans(psycopg_connection: psycopg.Connection[Any]) -> None:
    """Discard the cached plans of `psycopg_connection` every PLAN_SECONDS.

    A plan made for an empty table scans all of it, and PostgreSQL keeps that plan until the table
    is next analysed. A busy site adds tens of thousands of rows in that time.
    """
    now = monotonic()
    if (
        now >= _planned_at.setdefault(psycopg_connection, now) + PLAN_SECONDS
        and psycopg_connection.autocommit
    ):
        _planned_at[psycopg_connection] = now
        psycopg_connection.execute("DISCARD PLANS")


@contextmanager
def lock_transaction(lock: int, *, shared: bool = False) -> Iterator[Cursor]:
    """Open a transaction that holds the advisory `lock` until it ends."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with transaction.atomic(), open_cursor() as cursor:
        cursor.execute(f"SELECT {function}({lock})")
        yield cursor


@contextmanager
def open_snapshot() -> Iterator[Cursor]:
    """Open a read-only transaction whose queries all see the same snapshot."""
    is_outermost = not connection.in_atomic_block
    with transaction.atomic(), open_cursor() as cursor:
        if is_outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield cursor


def to_microseconds(column: str) -> str:
    """Return SQL for the timestamp `column` in epoch microseconds."""
    return f"(extract(epoch FROM {column}) * 1000000)::bigint"


def from_microseconds(expression: str) -> str:
    """Return SQL for the timestamp at `expression` epoch microseconds, exact in any year."""
    value = f"({expression})::bigint"
    return f"(to_timestamp({value} / 1000000) + mod({value}, 1000000) * interval '1 microsecond')"
