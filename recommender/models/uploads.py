"""Imports that were uploaded through the admin or that rejected rows, and those rows."""

from typing import ClassVar

from django.db import models

from recommender.models.columns import IdField
from recommender.models.jobs import BackgroundJob, JobQuerySet


class Upload(BackgroundJob):
    """An upload, whose files are stored until it ends, or an `import_data` that rejected rows."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    file_names = models.JSONField(default=list)
    size = models.BigIntegerField(default=0)  # bytes
    options = models.JSONField(default=dict)  # an `UploadOptions`
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    message = models.TextField(blank=True)  # the error, or notes on the import
    counts = models.JSONField(default=dict)  # by table: {"valid": n, "changed": n}
    rejected = models.BigIntegerField(default=0)
    attempts = models.PositiveSmallIntegerField(default=0)
    created_at = models.DateTimeField("sent", auto_now_add=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering: ClassVar = ["-id"]
        default_permissions = ("add", "delete", "view")

    def __str__(self) -> str:
        return f"Upload {self.pk}"


class RejectedRow(models.Model):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="rejected_rows")
    file = models.TextField()
    line = models.BigIntegerField()
    field = models.TextField(blank=True)
    message = models.TextField()
    row = models.TextField()  # JSON; jsonb rejects NUL, which may be why the row was rejected
    dialect = models.TextField(blank=True, db_default="")  # JSON; the source file's parsing options
    user_id = IdField(blank=True, db_index=True)  # for erasure

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"
