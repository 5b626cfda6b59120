"""Runs a batch job: in its command, which needs no worker, and in the workers that join it."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from django.db import Error

from recommender.models import BatchJob
from recommender.models.jobs import describe_exception
from recommender.services.batch import lifecycle, planning
from recommender.services.batch.lifecycle import BatchError, BatchOptions
from recommender.services.batch.output import write_output
from recommender.services.batch.shards import compute_shards
from recommender.services.batch.subprocesses import run_subprocesses
from recommender.services.db.locks import try_lock

# A task then gives its worker to any that waits, such as a compaction.
_TASK_SECONDS = 120


@dataclass(frozen=True)
class BatchCallbacks:
    enqueue_task: Callable[[int], None]  # takes the job's id
    on_start: Callable[[BatchJob], None] = lambda _: None  # `done_count` is not 0 if it resumes
    on_progress: Callable[[BatchJob], None] = lambda _: None


def run_batch(
    output_path: Path,
    options: BatchOptions,
    callbacks: BatchCallbacks,
    read_user_ids: Callable[[], Iterable[str]] | None = None,
    process_count: int = 1,
) -> BatchJob:
    """Write `output_path`, continuing any interrupted job for it. Return the finished job.

    `read_user_ids` is called twice, so that the ids are never all in memory.
    `process_count` is the maximum on this node, including the caller.
    """
    path_text = str(output_path.resolve())
    if read_user_ids:
        options = replace(options, users_digest=planning.compute_digest(read_user_ids()))
    with try_lock(lifecycle.get_command_lock(path_text)) as is_acquired:
        if not is_acquired:
            raise BatchError(f"Another recommend_batch command is writing {path_text}.")
        job = planning.find_resumable_job(path_text, options) or planning.create_job(
            path_text, options, read_user_ids() if read_user_ids else None
        )
        lifecycle.expire_jobs()
        try:
            with run_subprocesses(job, process_count - 1):
                _complete_job(job, callbacks)
        except Exception as error:
            with suppress(Error):  # the database may be the cause
                lifecycle.filter_unfinished(job.pk).update(message=describe_exception(error))
            raise
    job.refresh_from_db()
    return job


def _complete_job(job: BatchJob, callbacks: BatchCallbacks) -> None:
    callbacks.on_start(job)
    if job.user_count - job.done_count > BatchOptions(**job.options).shard_size:
        callbacks.enqueue_task(job.pk)
    for _ in compute_shards(job):
        job.refresh_from_db(fields=["done_count"])
        callbacks.on_progress(job)
    row_count = write_output(job)
    lifecycle.finish_job(
        job.pk, BatchJob.Status.DONE, row_count=row_count, done_count=job.user_count, message=""
    )


def join_batch(job: BatchJob, enqueue_task: Callable[[int], None]) -> None:
    """Compute shards of `job` in a worker, while its command runs.

    A task enqueues the next once it has found work. Every free worker therefore joins, and the
    queue holds one task for the job at most.
    """
    deadline = time.monotonic() + _TASK_SECONDS
    for shard_count, _ in enumerate(compute_shards(job), 1):
        if lifecycle.is_interrupted(job):
            return
        if shard_count == 1:
            enqueue_task(job.pk)
        if time.monotonic() > deadline:
            return
