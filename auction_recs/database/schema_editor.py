"""Gives every statement of a migration, and of `flush`, a lock timeout."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from django.db import Error, transaction
from django.db.backends.postgresql import operations, schema

from recommender.services.db import schema_locks

# These wait for other transactions without making readers wait.
_NON_BLOCKING_STATEMENT = re.compile(
    r"\s*(VACUUM|ANALYZE|WITH|INSERT|UPDATE|DELETE|(CREATE|DROP)( UNIQUE)? INDEX CONCURRENTLY)\b",
    re.IGNORECASE,
)


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    """Retries a statement outside a transaction.

    Inside one, waiting would keep the earlier locks, so `migrate` retries the whole migration.
    """

    def __enter__(self) -> Self:
        super().__enter__()
        if self.atomic_migration and not self.collect_sql:
            schema_locks.set_lock_timeout(self.connection)  # for RunPython's own statements
        return self

    def execute(self, sql: Any, params: Sequence[Any] | None = ()) -> None:
        if self.collect_sql:
            super().execute(sql, params)
        elif self.connection.in_atomic_block:
            self._execute_blocking(sql, params)
        elif _NON_BLOCKING_STATEMENT.match(str(sql)):
            self._execute_non_blocking(sql, params)
        else:
            change = partial(self._execute_blocking, sql, params)
            schema_locks.retry_on_lock_timeout(self.connection, change)

    def _execute_blocking(self, sql: Any, params: Sequence[Any] | None) -> None:
        with transaction.atomic(self.connection.alias, savepoint=False):
            schema_locks.set_lock_timeout(self.connection)
            super().execute(sql, params)

    def _execute_non_blocking(self, sql: Any, params: Sequence[Any] | None) -> None:
        super().execute(f"SET lock_timeout = '{schema_locks.MAX_WAIT_SECONDS}s'")
        try:
            super().execute(sql, params)
        finally:
            with suppress(Error):  # so that a lost connection reports the first error
                super().execute("RESET lock_timeout")


class DatabaseOperations(operations.DatabaseOperations):
    def execute_sql_flush(self, sql_list: Iterable[str]) -> None:
        execute_statements = super().execute_sql_flush

        def truncate_tables() -> None:
            with transaction.atomic(self.connection.alias):
                schema_locks.set_lock_timeout(self.connection)
                execute_statements(sql_list)

        schema_locks.retry_on_lock_timeout(self.connection, truncate_tables)
