"""Stored schedules, including those that the admin refuses."""

from django.db import connection
from django_celery_beat.models import (
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    SolarSchedule,
)


def create_schedule(name="Mine", task="recommender.compact", **fields):
    """Create a schedule for 03:00 daily, and set `fields` without any validation."""
    crontab = CrontabSchedule.objects.create(minute="0", hour="3")
    schedule = PeriodicTask.objects.create(name=name, task=task, crontab=crontab)
    PeriodicTask.objects.filter(pk=schedule.pk).update(**fields)
    schedule.refresh_from_db()
    return schedule


def create_invalid_schedules():
    """Return each schedule's name, with a part of its expected error."""
    crontabs = CrontabSchedule.objects
    solar = SolarSchedule.objects.create(event="sunset", latitude=60, longitude=25)
    interval = IntervalSchedule.objects.create(every=5, period="microseconds")
    cases = {
        "task": ({"task": "recommender.retrian"}, "no task named"),
        "json": ({"kwargs": "{"}, "kwargs must be a JSON object"),
        "argument": ({"kwargs": '{"replace": 1}'}, "takes replacing"),
        "queue": ({"queue": "trainig"}, "queue must be one of"),
        "solar": ({"crontab": None, "solar": solar}, "Solar schedules are not supported"),
        "no timing": ({"crontab": None}, "exactly one of"),
        "interval": ({"crontab": None, "interval": interval}, "must be 1 second to 366 days"),
        "hour": ({"crontab": crontabs.create(hour="25")}, "The timing is invalid"),
        "date": ({"crontab": crontabs.create(day_of_month="30", month_of_year="2")}, "never"),
        "zone": ({"crontab": crontabs.create(timezone="Asia/Baku")}, "The timing is invalid"),
    }
    for name, (fields, _) in cases.items():
        create_schedule(name, **fields)
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE django_celery_beat_crontabschedule SET timezone = 'Mars/Olympus' "
            "WHERE timezone = 'Asia/Baku'"
        )
    return {name: expected_error for name, (_, expected_error) in cases.items()}
