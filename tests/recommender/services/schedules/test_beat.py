"""Beat runs the valid schedules in the site's time zone, and workers record the outcomes."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, PeriodicTask

from auction_recs.celery import app
from recommender.models import TaskRun, TrainingRun
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.maintenance import clean_up
from recommender.services.runtime.metrics import render_metrics
from recommender.services.runtime.process import Runtime
from recommender.services.schedules.beat import ValidatingScheduler
from recommender.services.schedules.status import list_failing_schedules, load_status
from tests.support.processes import purge_task_queues, run_worker
from tests.support.schedules import create_invalid_schedules, create_schedule
from tests.support.waiting import wait_until


@pytest.fixture
def scheduler(db):
    scheduler = ValidatingScheduler(app, lazy=True)
    yield scheduler
    scheduler._finalize.cancel()


def load_time_zones(scheduler):
    return {name: str(entry.schedule.tz) for name, entry in scheduler.all_as_schedule().items()}


def test_valid_schedules_run_beside_invalid_ones_and_record_outcomes(transactional_db, scheduler):
    invalid_names = set(create_invalid_schedules())
    done = create_schedule("done", "recommender.count_traffic", headers='{"task": "celery.map"}')
    skipped = create_schedule("skipped", "recommender.rebuild_clusters")
    failed = create_schedule("failed", "recommender.refresh_experiment", args="[1]")
    running_run = TrainingRun.objects.create(kind="clusters")
    PeriodicTask.objects.update(last_run_at=timezone.now() - timedelta(days=2))
    purge_task_queues()
    scheduler.setup_schedule()
    assert scheduler.schedule.keys() >= {"done", "skipped", "failed"}
    assert not scheduler.schedule.keys() & invalid_names
    while scheduler.tick() <= 0:
        pass
    assert load_status(done).last_run is None  # although beat has sent it

    with acquire_lock(LockId.TRAINING), connection.cursor() as cursor:
        cursor.execute("ALTER TABLE recommender_experiment RENAME TO absent")
        try:
            with run_worker():
                finished = TaskRun.objects.filter(schedule__in=[done, skipped, failed])
                wait_until(lambda: finished.exclude(finished_at=None).count() == 3)
        finally:
            cursor.execute("ALTER TABLE absent RENAME TO recommender_experiment")
    for schedule in (done, skipped, failed):
        assert load_status(schedule).last_run.status == schedule.name
    assert load_status(skipped).last_run.message == f"{running_run} is already doing the same work."
    assert "recommender_experiment" in load_status(failed).last_run.message
    assert {schedule.name for schedule in list_failing_schedules()} == invalid_names | {"failed"}

    runtime = Runtime()
    runtime.synchronizes_on_first_use = True
    runtime._flush_state()
    runtime.update_gauges()
    assert f"auction_recs_schedules_failing {len(invalid_names) + 1}.0" in render_metrics().decode()


def test_schedules_follow_the_site_time_zone_unless_they_have_their_own(settings, scheduler):
    create_schedule("following")
    create_schedule("own", crontab=CrontabSchedule.objects.create(timezone="Asia/Tokyo"))
    for time_zone in ("Europe/Helsinki", "Asia/Tokyo", "America/New_York"):
        settings.TIME_ZONE = time_zone
        time_zones = load_time_zones(scheduler)
        assert time_zones.pop("own") == "Asia/Tokyo"
        assert set(time_zones.values()) == {time_zone}
        assert time_zones.keys() == set(
            PeriodicTask.objects.exclude(name="own").values_list("name", flat=True)
        )


def test_clean_up_keeps_recent_runs_and_the_last_of_each_schedule(db):
    schedule = create_schedule("yearly")
    for task_id, age_days, schedule_id in [
        ("older", 400, schedule.pk),
        ("last", 40, schedule.pk),
        ("unscheduled", 40, None),
        ("recent", 1, None),
    ]:
        started_at = timezone.now() - timedelta(days=age_days)
        TaskRun.objects.create(task_id=task_id, schedule_id=schedule_id, started_at=started_at)
    clean_up()
    assert list(TaskRun.objects.values_list("pk", flat=True)) == ["recent", "last"]
