"""Applies pending migrations."""

from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.migrations.executor import MigrationExecutor


def apply_migrations(alias: str = DEFAULT_DB_ALIAS) -> None:
    """Migrate the database `alias`. Unlike `migrate`, this is fast when nothing is pending."""
    executor = MigrationExecutor(connections[alias])
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", database=alias, interactive=False, verbosity=0)
