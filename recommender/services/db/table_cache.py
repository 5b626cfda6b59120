"""In-process caches of the small tables that every request reads."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from django.db import connection, models
from django.db.models.signals import post_delete, post_migrate, post_save

from recommender.services.db.server import SERVER_RUN_ID
from recommender.services.db.sql import open_cursor

_MAX_AGE_SECONDS = 1.0
_DECLARED_QUERIES: list[CachedQuery[Any]] = []


class CachedQuery[Value]:
    """Declares a value that `load` computes from `tables`. Create it at module level.

    It holds no state: it is the key under which `TableCaches` stores the value.
    """

    def __init__(self, load: Callable[[], Value], *tables: type[models.Model]) -> None:
        self.load = load
        self.tables = tables
        # Any write gives a row another transaction id (xmin) or another location (ctid), but a
        # server that has lost commits uses both again.
        self.checksum_sql = f"SELECT {SERVER_RUN_ID}, " + ", ".join(
            "(SELECT sum(hashtextextended(xmin::text || ctid::text, 0))"
            f" FROM {table._meta.db_table})"
            for table in tables
        )
        _DECLARED_QUERIES.append(self)


class TableCaches:
    """The values of all `CachedQuery` objects in one process, each at most a second old.

    In a web process the background flush refreshes them sooner, so no request waits for a refresh.
    """

    def __init__(self) -> None:
        self._entries: dict[CachedQuery[Any], _CacheEntry[Any]] = {}

    def get[Value](self, query: CachedQuery[Value]) -> Value:
        """Return the value of `query`, after refreshing it if it has expired."""
        entry = self._get_entry(query)
        if entry.loaded is None or monotonic() - entry.checked_at >= _MAX_AGE_SECONDS:
            return entry.refresh()
        return entry.loaded.value

    def get_stale[Value](self, query: CachedQuery[Value]) -> Value | None:
        """Return the last loaded value of `query`, or None, without querying the database."""
        loaded = self._get_entry(query).loaded
        return loaded.value if loaded else None

    def refresh[Value](self, query: CachedQuery[Value]) -> Value:
        """Return the value of `query`, after reloading it if its tables have changed."""
        return self._get_entry(query).refresh()

    def refresh_all(self) -> None:
        for query in _DECLARED_QUERIES:
            self.refresh(query)

    def _get_entry[Value](self, query: CachedQuery[Value]) -> _CacheEntry[Value]:
        return self._entries.get(query) or self._entries.setdefault(query, _CacheEntry(query))


class _LoadedValue[Value](NamedTuple):
    checksums: object
    value: Value


class _CacheEntry[Value]:
    def __init__(self, query: CachedQuery[Value]) -> None:
        self._query = query
        self.loaded: _LoadedValue[Value] | None = None
        self.checked_at = -inf
        # Signals hold receivers weakly, so a discarded entry disconnects itself.
        for table in query.tables:
            post_save.connect(self._expire_value, table)
            post_delete.connect(self._expire_value, table)
        post_migrate.connect(self._expire_value)

    def refresh(self) -> Value:
        started_at = monotonic()
        loaded = self.loaded
        with open_cursor() as cursor:
            checksums = cursor.execute(self._query.checksum_sql, prepare=True).fetchall()
        if loaded is None or loaded.checksums != checksums:
            loaded = _LoadedValue(checksums, self._query.load())
            self.loaded = loaded
        # A value read inside a transaction expires at once, because a rollback may undo it.
        self.checked_at = -inf if connection.in_atomic_block else started_at
        return loaded.value

    def _expire_value(self, **_: object) -> None:
        self.checked_at = -inf
