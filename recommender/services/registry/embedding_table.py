"""The partitions of the embeddings table, and the rows of listings that were taken down."""

# ruff: noqa: S608 - statements are put together from constants and numbers

import logging
from collections.abc import Collection, Sequence
from functools import partial

from django.db import OperationalError, connection

from recommender.models import EmbeddingProgress
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.locks import LockId, try_lock
from recommender.services.db.schema_locks import is_lock_failure, retry_on_lock_timeout
from recommender.services.db.sql import open_cursor

logger = logging.getLogger(__name__)

TABLE = "recommender_embedding"


def get_partition_name(version: int) -> str:
    return f"{TABLE}_{version:d}"


def reset_partition(version: int) -> None:
    """Create the partition of `version` or empty it, without a lock that conflicts with readers."""
    name = get_partition_name(version)
    if name in _list_partitions():
        with open_cursor() as cursor:
            cursor.execute(f"DELETE FROM {name}")
        return
    # Unlike CREATE TABLE ... PARTITION OF, attaching needs no ACCESS EXCLUSIVE lock on the parent.
    statements = f"""CREATE TABLE {name} (LIKE {TABLE} INCLUDING STORAGE);
        ALTER TABLE {TABLE} ATTACH PARTITION {name} FOR VALUES IN ({version:d})"""
    retry_on_lock_timeout(connection, partial(_change_schema, statements))


def keep_partitions(versions: Collection[int]) -> None:
    """Drop the partitions of other `versions`.

    While the embedding task runs, or a reader such as pg_dump holds the table, a later call does.
    """
    with try_lock(LockId.EMBEDDING) as is_acquired:
        if not is_acquired:
            return
        EmbeddingProgress.objects.exclude(version__in=versions).delete()
        if names := sorted(_list_partitions() - set(map(get_partition_name, versions))):
            try:
                _change_schema(f"DROP TABLE {', '.join(names)}")
            except OperationalError as error:
                if not is_lock_failure(error):
                    raise
                logger.info("%s is in use, so the drop of %s is deferred.", TABLE, names)


def _list_partitions() -> set[str]:
    query = "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = %s::regclass"
    with open_cursor() as cursor:
        return {name for (name,) in cursor.execute(query, [TABLE])}


def _change_schema(statements: str) -> None:
    with connection.schema_editor() as editor:  # one transaction, with a lock timeout
        editor.execute(statements, None)


def delete_embeddings(keys: Sequence[int]) -> None:
    """Delete the rows of `keys` that have no listing. The embedding task deletes any it locked."""
    with open_cursor() as cursor:
        cursor.execute(
            f"""DELETE FROM {TABLE} WHERE (key, space, version) IN (
                SELECT key, space, version FROM {TABLE} stored {WHERE_KEY_IN}
                    AND NOT EXISTS (SELECT FROM recommender_listing WHERE key = stored.key OFFSET 0)
                FOR UPDATE SKIP LOCKED)""",
            [list(keys)],
        )
