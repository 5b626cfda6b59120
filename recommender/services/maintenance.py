"""The nightly clean-up."""

from datetime import timedelta

from django.utils import timezone

from recommender.models import EmbeddingProgress, PublishedIndex, TrainingRun
from recommender.services.changefeed.backlog import is_cursor_invalid
from recommender.services.changefeed.position import FeedPosition
from recommender.services.db.sql import open_cursor
from recommender.services.hooks import cleaning_up
from recommender.services.privacy.retention import apply_retention
from recommender.services.registry.versions import prune_versions
from recommender.services.training.runs import mark_interrupted_runs_failed

_RUN_RETENTION = timedelta(days=90)


def clean_up() -> dict[str, int]:
    """Apply every retention rule, and return the number of deleted objects of each kind."""
    outcomes = cleaning_up.send_robust(None)
    mark_interrupted_runs_failed()
    old_runs = TrainingRun.objects.filter(
        finished_at__lt=timezone.now() - _RUN_RETENTION, version=None
    )
    deleted_counts = {
        **apply_retention(),
        "runs": old_runs.delete()[0],
        "artifacts": prune_versions(),
    }
    deleted_counts["deletions"] = _delete_applied_deletions()
    if errors := [outcome for _, outcome in outcomes if isinstance(outcome, Exception)]:
        raise ExceptionGroup("Some of the clean-up failed", errors)
    return deleted_counts


def _delete_applied_deletions() -> int:
    """Delete the Deletion rows that every index and embedding partition has applied."""
    cursors = [
        *PublishedIndex.objects.values_list("cursor", flat=True),
        *EmbeddingProgress.objects.values_list("cursor", flat=True),
    ]
    positions = [FeedPosition.parse(cursor) for cursor in cursors if not is_cursor_invalid(cursor)]
    oldest = min(
        (min(position.running_txids, default=position.xmax) for position in positions), default=0
    )
    with open_cursor() as database:
        statement = "DELETE FROM recommender_deletion WHERE txid < %s::text::xid8"
        return database.execute(statement, [str(oldest)]).rowcount
