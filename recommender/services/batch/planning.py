"""Selects the users of a batch job, or finds the interrupted job that a command resumes."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Iterable
from dataclasses import asdict
from datetime import timedelta
from hashlib import sha256
from itertools import batched

from django.db import transaction
from django.utils import timezone

from recommender.core.data.dataset import FEEDBACK_TYPES, EventType
from recommender.models import BatchJob
from recommender.services.batch.lifecycle import RESUME_HOURS, BatchOptions, finish_job
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import open_cursor

_INSERT_BATCH_SIZE = 5000
_PASSIVE_TYPES = ", ".join(str(kind.value) for kind in (EventType.IMPRESSION, *FEEDBACK_TYPES))
# The first condition lets a look-up by user skip the impressions in the index.
_IS_ACTIVITY = f"""(type = {EventType.IMPRESSION.value}) IS FALSE AND type NOT IN ({_PASSIVE_TYPES})
    AND timestamp >= %(since)s::timestamptz AND {build_not_erased_condition("event")}"""
_INSERT_ACTIVE_USERS = f"""
INSERT INTO recommender_batchlist (job_id, position, user_id)
SELECT %(job)s, row_number() OVER (ORDER BY user_id), user_id
FROM (SELECT DISTINCT user_id FROM recommender_event event WHERE {_IS_ACTIVITY}) active"""
# OFFSET 0 keeps each subquery an index look-up, whatever the statistics of the growing table.
_INSERT_LISTED_USERS = f"""
INSERT INTO recommender_batchlist (job_id, position, user_id)
SELECT %(job)s, %(count)s + row_number() OVER (ORDER BY ordinal), id
FROM unnest(%(users)b::text[]) WITH ORDINALITY listed(id, ordinal)
WHERE %(job)s <> ALL(SELECT job_id FROM recommender_batchlist WHERE user_id = id OFFSET 0)
    AND (%(since)s::timestamptz = '-infinity' OR EXISTS (
        SELECT FROM recommender_event event WHERE user_id = listed.id AND {_IS_ACTIVITY}
        OFFSET 0))"""


def compute_digest(user_ids: Iterable[str]) -> str:
    """Return `BatchOptions.users_digest` for `user_ids`."""
    digest = sha256()
    for user_id in user_ids:
        digest.update(f"{user_id}\0".encode())
    return digest.hexdigest()


def find_resumable_job(output_path: str, options: BatchOptions) -> BatchJob | None:
    """Return the interrupted job of `output_path` if it has `options`, or else cancel it.

    The caller holds the command lock of `output_path`.
    """
    oldest_start = timezone.now() - timedelta(hours=RESUME_HOURS)
    job: BatchJob
    for job in BatchJob.objects.filter(output_path=output_path).filter_unfinished():
        if job.options == asdict(options) and job.created_at >= oldest_start:
            return job
        finish_job(job.pk, BatchJob.Status.CANCELLED, message="A later job replaced it.")
    return None


@transaction.atomic
def create_job(output_path: str, options: BatchOptions, user_ids: Iterable[str] | None) -> BatchJob:
    """Create a job for the distinct `user_ids`, in order, or else for all users with activity."""
    job: BatchJob = BatchJob.objects.create(output_path=output_path, options=asdict(options))
    since = "-infinity"
    if options.active_days is not None:
        since = (job.created_at - timedelta(days=options.active_days)).isoformat()
    params = {"job": job.pk, "since": since}
    with open_cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        if user_ids is None:
            job.user_count = cursor.execute(_INSERT_ACTIVE_USERS, params).rowcount
        else:
            cursor.execute("SET LOCAL enable_seqscan = off")
            for batch in batched(user_ids, _INSERT_BATCH_SIZE, strict=False):
                params |= {"users": list(dict.fromkeys(batch)), "count": job.user_count}
                job.user_count += cursor.execute(_INSERT_LISTED_USERS, params).rowcount
    job.save(update_fields=["user_count"])
    return job
