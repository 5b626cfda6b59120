"""A run that starts during another waits for it."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from django.db import connection

from recommender.admin.base import reverse_admin_url
from recommender.models import TrainingRun
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.training.runs import (
    execute_run,
    finish_run,
    mark_interrupted_runs_failed,
)
from recommender.tasks import training
from tests.support.waiting import wait_until

TASK_ID = "00000000-0000-4000-8000-000000000001"


def apply_retrain(**options):
    try:
        training.retrain.apply([["tfidf"]], throw=True, **options)
    finally:
        connection.close()


@pytest.mark.parametrize("headers", [{}, {"celery_beat_task": True}], ids=["operator", "beat"])
def test_retraining_waits_for_a_rebuild_and_then_runs(
    seeded_site, admin_client, monkeypatch, headers
):
    monkeypatch.setattr(
        training.retrain, "apply_async", lambda *_, **__: SimpleNamespace(id=TASK_ID)
    )
    with ThreadPoolExecutor(1) as executor, acquire_lock(LockId.TRAINING):
        rebuild = TrainingRun.objects.create(kind="clusters")
        url = admin_client.post(reverse_admin_url("modelversion_retrain"), {"work": "gated"}).url
        assert "this one starts after it" in admin_client.get(url).text
        future = executor.submit(apply_retrain, task_id=TASK_ID, headers=headers)
        run = wait_until(TrainingRun.objects.filter(status="queued").first)
        page = admin_client.get(url).text
        assert "Waiting for the training or redaction that is under way" in page
        assert "data-busy" in page

        training.retrain.apply(headers={"celery_beat_task": True}, throw=True)
        assert TrainingRun.objects.first().message == f"{run} is already doing the same work."
        finish_run(rebuild, "skipped", "")
    future.result()
    run.refresh_from_db()
    assert (run.status, run.version.is_active) == ("activated", True)


def test_task_that_was_stopped_while_queued_runs_when_redelivered(db):
    for _ in range(3):
        TrainingRun.objects.create(status="queued", task_id=TASK_ID)
    mark_interrupted_runs_failed()
    assert not TrainingRun.objects.filter_unfinished().exists()
    run = TrainingRun(task_id=TASK_ID)
    execute_run(run, lambda: finish_run(run, "activated", ""), is_scheduled=False, progress=str)
    assert run.status == "activated"

    repeat = TrainingRun(task_id=TASK_ID)
    execute_run(repeat, pytest.fail, is_scheduled=False, progress=str)
    assert repeat.message == f"Delivered twice: run {run.pk} was the same task."
