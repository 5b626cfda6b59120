"""The task with which workers share the shards of `recommend_batch`."""

import logging

from celery import shared_task
from kombu.exceptions import OperationalError

from recommender.core.data.option_constraints import RowId
from recommender.services.batch import lifecycle

logger = logging.getLogger(__name__)


def enqueue_batch_task(job_id: int) -> None:
    try:
        compute_batch_shards.delay(job_id)
    except OperationalError as error:
        logger.warning("The broker is down, so no worker joins batch job %s: %s", job_id, error)


@shared_task(name="recommender.compute_batch_shards")
def compute_batch_shards(job_id: RowId) -> None:
    job = lifecycle.filter_unfinished(job_id).first()
    if job and not lifecycle.is_interrupted(job):
        from recommender.services.batch.runner import join_batch  # imports the engine

        join_batch(job, enqueue_batch_task)
