"""What the product adds to Celery beat's tables."""

from typing import ClassVar

from django.db import models
from django.utils import timezone

from recommender.models.jobs import BackgroundJob, JobQuerySet


class TaskRun(BackgroundJob):
    """One execution of a Celery task. Written by `services.schedules.task_runs`."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        SKIPPED = "skipped"
        REJECTED = "rejected"
        FAILED = "failed"

    task_id = models.TextField(primary_key=True)
    schedule = models.ForeignKey(
        "django_celery_beat.PeriodicTask",
        models.DO_NOTHING,  # the clean-up deletes a deleted schedule's runs
        null=True,
        blank=True,
        related_name="+",
        db_constraint=False,
        db_index=False,
    )
    status = models.TextField(choices=Status, default=Status.RUNNING)
    message = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering: ClassVar = ["-started_at"]
        indexes: ClassVar = [
            models.Index(fields=["schedule", "-started_at"], name="task_run_by_schedule")
        ]
        default_permissions = ()

    def __str__(self) -> str:
        return f"Task {self.task_id}"


class FixedTimeZone(models.Model):
    """Marks a crontab whose time zone an operator chose. Any other follows the site's."""

    crontab = models.OneToOneField(
        "django_celery_beat.CrontabSchedule",
        models.CASCADE,
        primary_key=True,
        related_name="fixed_time_zone",
    )

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"The time zone of crontab {self.pk}"
