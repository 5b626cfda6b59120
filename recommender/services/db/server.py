"""Which database server a connection has reached, and whether it accepts writes."""

from typing import Any

import psycopg
from django.db import OperationalError

from recommender.services.db.sql import open_cursor

# An SQL expression that changes whenever commits may have been lost: at a failover, a promotion,
# a restart, or crash recovery, which resets the statistics.
SERVER_RUN_ID = """concat_ws('-',
    extract(epoch FROM pg_postmaster_start_time()),
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()),
    pg_is_in_recovery())"""


class ReadOnlyDatabaseError(OperationalError):
    """The server refuses writes for now, as during a failover."""


def is_session_read_only(psycopg_connection: psycopg.Connection[Any]) -> bool:
    """Return what the server reported with its last response. This costs no round trip."""
    get_parameter = psycopg_connection.pgconn.parameter_status
    return b"on" in (
        get_parameter(b"in_hot_standby"),
        get_parameter(b"default_transaction_read_only"),
    )


def is_database_read_only() -> bool:
    with open_cursor() as cursor:
        query = "SELECT current_setting('transaction_read_only')::boolean"
        return bool(cursor.execute(query).fetchall()[0][0])


def require_writable_database() -> None:
    """Raise ReadOnlyDatabaseError before work that would be wasted, or unsafe on a standby."""
    if is_database_read_only():
        raise ReadOnlyDatabaseError("The database is read-only.")
