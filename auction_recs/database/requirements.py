"""The oldest PostgreSQL and pgvector that work, and the privileges that the role needs."""

import re
from typing import NamedTuple

from django.core.exceptions import ImproperlyConfigured
from django.db import ProgrammingError, connection

MIN_POSTGRES_MAJOR = 16  # for subqueries without an alias
MIN_PGVECTOR_VERSION = "0.7.0"  # for halfvec

_STATE_SQL = """
SELECT current_setting('server_version_num')::int / 10000,
    current_setting('server_encoding'),
    quote_ident(current_user),
    quote_ident(current_schema()),
    has_schema_privilege(current_schema(), 'CREATE'),
    (SELECT extversion FROM pg_extension WHERE extname = 'vector'),
    (SELECT default_version FROM pg_available_extensions WHERE name = 'vector'),
    to_regtype('halfvec') IS NOT NULL,
    (SELECT min(relname::text) FROM pg_class
        WHERE relkind IN ('r', 'p') AND starts_with(relname, 'recommender_')
            AND pg_table_is_visible(oid) AND NOT pg_has_role(relowner, 'USAGE'))"""


class DatabaseState(NamedTuple):
    postgres_major: int
    encoding: str
    role: str
    schema: str | None  # the first usable one in search_path
    can_create_tables: bool | None
    created_pgvector_version: str | None  # in this database
    available_pgvector_version: str | None  # on this server
    is_halfvec_visible: bool
    unowned_table: str | None


def check_database() -> None:
    """Raise ImproperlyConfigured, with every cause, unless the database meets the requirements."""
    if errors := find_database_errors(load_database_state()):
        raise ImproperlyConfigured("\n".join(errors))


def prepare_database(**_: object) -> None:
    """Check the database before a migration, and create the pgvector extension if it is absent."""
    check_database()
    state = load_database_state()
    if state.created_pgvector_version is None:
        try:
            with connection.cursor() as cursor:
                cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except ProgrammingError as error:
            raise ImproperlyConfigured(
                f"The role {state.role} may not create the pgvector extension. "
                "Run `CREATE EXTENSION vector` in this database as a superuser."
            ) from error


def load_database_state() -> DatabaseState:
    with connection.cursor() as cursor:
        cursor.execute(_STATE_SQL)
        return DatabaseState(*cursor.fetchone())


def find_database_errors(state: DatabaseState) -> list[str]:
    errors = []
    if state.postgres_major < MIN_POSTGRES_MAJOR:
        errors.append(
            f"PostgreSQL {MIN_POSTGRES_MAJOR} or later is required, found {state.postgres_major}."
        )
    if state.encoding != "UTF8":
        errors.append(f"The database's encoding must be UTF8, found {state.encoding}.")
    if pgvector_error := _describe_pgvector_error(state):
        errors.append(pgvector_error)
    if not state.can_create_tables:
        errors.append(
            f"The role {state.role} may not create tables, which migrations and training do. Run "
            f"`GRANT USAGE, CREATE ON SCHEMA {state.schema or 'public'} TO {state.role}`."
        )
    if state.unowned_table:
        errors.append(
            f"The role {state.role} must own its tables, and does not own {state.unowned_table}. "
            "Migrate and restore as that role."
        )
    return errors


def _describe_pgvector_error(state: DatabaseState) -> str:
    requirement = f"pgvector {MIN_PGVECTOR_VERSION} or later is required"
    version = state.created_pgvector_version or state.available_pgvector_version
    if version is None:
        return f"{requirement}, and none is installed on the database server."
    if _parse_version(version) < _parse_version(MIN_PGVECTOR_VERSION):
        return (
            f"{requirement}, found {version}. Upgrade it, and run `ALTER EXTENSION vector UPDATE`."
        )
    if state.created_pgvector_version and not state.is_halfvec_visible:
        return f"The schema of the pgvector extension must be in the search_path of {state.role}."
    return ""


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
