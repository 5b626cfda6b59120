"""Celery tasks that replay the stored dataset."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from celery import Task, shared_task
from kombu.exceptions import OperationalError

from evaluation.replay.protocol import ReplayError
from evaluation.runs import lifecycle
from recommender.core.data.option_constraints import RowId
from recommender.models.jobs import WORKER_DIED_MESSAGE, describe_exception

logger = logging.getLogger(__name__)


def enqueue_run(run_id: int) -> None:
    try:
        _enqueue_task(plan_shards, run_id)
    except OperationalError:
        logger.exception("Run %s could not be queued", run_id)
        lifecycle.fail_run(run_id, "The task broker could not be reached.")


@shared_task(name="evaluation.divide_run")
def plan_shards(run_id: RowId) -> None:
    from evaluation.runs import sharding  # imports NumPy and the engine

    with _record_failure(run_id):
        sharding.plan_shards(run_id, partial(_enqueue_task, evaluate_shard, run_id))


@shared_task(name="evaluation.play_shard")
def evaluate_shard(run_id: RowId, shard_id: RowId) -> None:
    from evaluation.runs import sharding

    with _record_failure(run_id):
        sharding.evaluate_shard(run_id, shard_id, partial(_enqueue_task, evaluate_shard, run_id))


@shared_task(name="evaluation.abandon_run")
def mark_run_failed(run_id: RowId) -> None:
    """The error callback, for a task whose process was killed before it recorded a failure."""
    lifecycle.fail_run(run_id, WORKER_DIED_MESSAGE)


def _enqueue_task(task: Task, run_id: int, *arguments: int) -> None:
    task.apply_async((run_id, *arguments), link_error=mark_run_failed.si(run_id))


@contextmanager
def _record_failure(run_id: int) -> Iterator[None]:
    """Mark the run as failed if the block raises."""
    try:
        yield
    except ReplayError as error:
        lifecycle.fail_run(run_id, str(error))
    except Exception as error:
        # Finishing a run deletes its shards and artifacts, so errors after that are expected.
        if lifecycle.filter_unfinished(run_id).exists():
            lifecycle.fail_run(run_id, describe_exception(error))
            raise
    finally:
        lifecycle.delete_unused_artifacts()
