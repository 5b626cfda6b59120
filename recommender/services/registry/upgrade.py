"""Brings the stored artifacts up to date, as the last step of `migrate`."""

from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from recommender.models import PublishedIndex
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.registry.compaction import compact_index
from recommender.services.registry.format_migration import (
    filter_format_1_versions,
    has_format_1_index,
    migrate_models,
)


def migrate_artifacts() -> None:
    """Convert the models, and replace a format 1 index, whose terms are an older tokenizer's."""
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes("recommender")):
        return  # the database was migrated to an earlier state
    if filter_format_1_versions().exists():  # or else do not wait for a running compaction
        with acquire_lock(LockId.COMPACTION):
            migrate_models()
    if has_format_1_index() and not PublishedIndex.objects.exists():
        compact_index(replacing=0)
