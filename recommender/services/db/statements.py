"""The few queries that every request makes, at the least cost in Python."""

import threading
from typing import Any

import psycopg
from django.db import connections

from recommender.services.db.sql import Cursor, discard_stale_plans, open_cursor


class PreparedStatement(threading.local):
    """Prepared once for each connection, on a cursor that keeps its adapters between calls."""

    def __init__(self, query: str) -> None:
        self._query = query
        self._cursor: Cursor | None = None
        self._database: Any = None

    def fetch_rows(self, parameters: Any) -> list[tuple[Any, ...]]:
        """Execute the query with the bind values `parameters`, and return all rows."""
        if self._cursor is None or self._cursor.connection is not self._database.connection:
            with open_cursor() as cursor:
                self._cursor = psycopg.Cursor(cursor.connection)
            self._database = connections["default"]
        with self._database.wrap_database_errors:
            discard_stale_plans(self._cursor.connection)
            self._cursor.execute(self._query, parameters, prepare=True, binary=True)
            return self._cursor.fetchall()
