"""The admin's tasks: importing uploads, aggregating traffic and recording task failures."""

from datetime import timedelta

from celery import Task, shared_task, signals
from django.db import close_old_connections, connections
from django.utils import timezone

from recommender.core.data.option_constraints import RowId
from recommender.models import TaskFailure, TaskRun
from recommender.models.jobs import WORKER_DIED_MESSAGE, describe_exception
from recommender.services.analytics import traffic
from recommender.services.db.server import ReadOnlyDatabaseError
from recommender.services.ingestion import uploads
from recommender.services.ingestion.temporary_files import migrate_rejects_files
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.schedules.task_runs import TaskOutcome, finish_task

_FAILURE_RETENTION = timedelta(days=30)
_UPLOAD_RETRY_SECONDS = 15
_MAX_UPLOAD_RETRIES = 240  # an hour


@shared_task(name="recommender.import_upload", bind=True, max_retries=_MAX_UPLOAD_RETRIES)
def import_upload(task: Task, upload_id: RowId) -> None:
    try:
        uploads.run_import(upload_id)
    except (ReadOnlyDatabaseError, StoreUnavailableError) as error:
        if task.request.retries >= task.max_retries:
            uploads.mark_upload_failed(upload_id, str(error))
        raise task.retry(exc=error, countdown=_UPLOAD_RETRY_SECONDS) from error


@shared_task(name="recommender.abandon_upload")
def mark_upload_failed(upload_id: RowId) -> None:
    """For an import whose process was killed, and so could not say so itself."""
    uploads.mark_upload_failed(upload_id, WORKER_DIED_MESSAGE)


@shared_task(name="recommender.count_traffic")
def count_traffic() -> None:
    traffic.aggregate_traffic()


@signals.worker_ready.connect
def _migrate_rejects_files(**_: object) -> None:
    migrate_rejects_files()
    connections.close_all()  # forked worker processes must not share this connection


@signals.task_failure.connect
def _record_failure(sender: Task, task_id: str, exception: BaseException, **_: object) -> None:
    if not sender.request.is_eager:
        close_old_connections()  # the failure may have been a lost connection
    message = describe_exception(exception)[:2000].replace("\0", "")
    finish_task(task_id, TaskOutcome(TaskRun.Status.FAILED, message))  # if its process was killed
    TaskFailure.objects.create(task=sender.name, message=message)
    TaskFailure.objects.filter(failed_at__lt=timezone.now() - _FAILURE_RETENTION).delete()
