"""The base class of every task. The broker delivers at least once; this executes at most once."""

import logging
from contextlib import ExitStack
from typing import Any, NoReturn

from celery.contrib.django.task import DjangoTask
from celery.exceptions import Ignore, Reject, Retry
from django.conf import settings
from django.db import Error, OperationalError, connection
from kombu.exceptions import OperationalError as BrokerError

from recommender.models import TaskRun
from recommender.models.jobs import describe_exception
from recommender.services.schedules.task_runs import Claim, TaskOutcome, claim_task, finish_task

logger = logging.getLogger(__name__)

Status = TaskRun.Status


class ExclusiveTask(DjangoTask):  # type: ignore[misc]
    """Runs again only if an earlier execution was interrupted."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        request = self.request
        if request.called_directly or request.is_eager:
            return super().__call__(*args, **kwargs)
        schedule_name = (request.headers or {}).get("periodic_task_name")
        with ExitStack() as stack:
            try:
                claim = stack.enter_context(claim_task(request.id, schedule_name))
            except OperationalError:
                self._postpone("the database is unavailable")
            if claim is Claim.RUNNING_ELSEWHERE:
                # Both deliveries share one acknowledgement, and the other worker may yet die.
                self._postpone("it is already running")
            if claim is Claim.FINISHED:
                logger.info("Task %s[%s] was delivered again after it ended", self.name, request.id)
                raise Ignore
            try:
                result = super().__call__(*args, **kwargs)
            except Retry:
                raise
            except Exception as error:
                _record_outcome(request.id, TaskOutcome(Status.FAILED, describe_exception(error)))
                raise
            _record_outcome(
                request.id, result if isinstance(result, TaskOutcome) else TaskOutcome()
            )
            return result

    def _postpone(self, reason: str) -> NoReturn:
        logger.warning("Task %s[%s] is postponed: %s", self.name, self.request.id, reason)
        try:
            self.signature_from_request(countdown=settings.REDELIVER_SECONDS).apply_async()
        except BrokerError as error:
            raise Reject(error, requeue=True) from error
        raise Ignore


def _record_outcome(task_id: str, outcome: TaskOutcome) -> None:
    """Call this under the claim, so that no duplicate starts between the end and its record."""
    try:
        if connection.errors_occurred:
            connection.close_if_unusable_or_obsolete()
        finish_task(task_id, outcome)
    except Error:
        logger.exception("The outcome of task %s could not be recorded", task_id)
