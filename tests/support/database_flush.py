"""Makes the `flush` after each transactional test skip the tables that need no truncation."""

from django.db.backends.postgresql.operations import DatabaseOperations

# `flush` would delete their rows and then insert them again.
_CONSTANT_TABLES = {"auth_permission", "django_content_type"}
_WRITTEN_TABLES_SQL = """
SELECT relname FROM pg_class
WHERE relname = ANY(%s) AND (relkind = 'p' OR pg_relation_size(oid) > 0)"""


def build_flush_statements(operations, style, tables, *, reset_sequences=False, **_):
    """Replaces `DatabaseOperations.sql_flush`. Truncation costs the same for an empty table."""
    with operations.connection.cursor() as cursor:
        cursor.execute(_WRITTEN_TABLES_SQL, [list(set(tables) - _CONSTANT_TABLES)])
        written_tables = [name for (name,) in cursor]
    return DatabaseOperations.sql_flush(
        operations, style, written_tables, reset_sequences=reset_sequences, allow_cascade=True
    )
