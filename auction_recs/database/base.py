"""Starts and migrates the embedded server on first use, and replaces unusable connections."""

import select
import time
from functools import cached_property
from types import TracebackType

from django.conf import settings
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper
from psycopg.errors import ReadOnlySqlTransaction

from auction_recs.database.client import DatabaseClient
from auction_recs.database.schema import apply_migrations
from auction_recs.database.schema_editor import DatabaseOperations, DatabaseSchemaEditor
from auction_recs.embedded.file_locks import acquire_file_lock
from auction_recs.embedded.servers import Postgres
from recommender.services.db.server import ReadOnlyDatabaseError, is_session_read_only

# A session can stay read-only, or on a demoted server, after writes have become possible.
_READ_ONLY_MAX_AGE_SECONDS = 1.0


class _ErrorWrapper(DatabaseErrorWrapper):
    """Django reports a refused write as an InternalError, which callers take for a bug."""

    wrapper: DatabaseWrapper

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(exc_value, ReadOnlySqlTransaction):
            self.wrapper.close_at = time.monotonic()
            raise ReadOnlyDatabaseError(f"The database is read-only: {exc_value}") from exc_value
        super().__exit__(exc_type, exc_value, traceback)


class DatabaseWrapper(base.DatabaseWrapper):
    client_class = DatabaseClient
    ops_class = DatabaseOperations
    SchemaEditorClass = DatabaseSchemaEditor
    is_migrated = False  # shared by the connections of all threads
    _connected_at = 0.0

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _ErrorWrapper(self)

    def connect(self) -> None:
        self._connected_at = time.monotonic()
        server: Postgres | None = settings.EMBEDDED_DATABASE
        if server is None:
            super().connect()
            return
        server.start()
        super().connect()
        is_main_database = self.settings_dict["NAME"] == server.database
        if settings.AUTO_MIGRATE and is_main_database and not DatabaseWrapper.is_migrated:
            with acquire_file_lock(server.directory / "migrate.lock"):
                apply_migrations(self.alias)
            DatabaseWrapper.is_migrated = True

    def close_if_unusable_or_obsolete(self) -> None:
        """Runs around each request. Unlike CONN_HEALTH_CHECKS, this costs no round trip and
        also covers code that uses the driver's connection directly."""
        if self.connection is not None:
            if self._is_possibly_disconnected() and not self.is_usable():
                self.close()
            elif is_session_read_only(self.connection):
                self.close_at = self.close_at or self._connected_at + _READ_ONLY_MAX_AGE_SECONDS
        super().close_if_unusable_or_obsolete()

    def _is_possibly_disconnected(self) -> bool:
        """An idle connection's socket is readable only if the server has sent a message or EOF."""
        if self.connection.closed:
            return True
        poller = select.poll()
        poller.register(self.connection.fileno(), select.POLLIN)
        return bool(poller.poll(0))
