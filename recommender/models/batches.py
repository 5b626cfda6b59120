"""The jobs of `recommend_batch`, and the lists that they have yet to write."""

# ruff: noqa: DJ001 - NULL is a list that is not computed yet, and "" is an empty list

from typing import ClassVar

from django.db import models
from django.utils import timezone

from recommender.models.columns import IdField
from recommender.models.jobs import BackgroundJob, JobQuerySet


class BatchJob(BackgroundJob):
    """Holds no personal data. It stays RUNNING when its command is killed, and can be resumed."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    message = models.TextField(blank=True)  # why it failed or was cancelled
    output_path = models.TextField()  # on the command's host
    options = models.JSONField()  # a BatchOptions
    user_count = models.PositiveIntegerField("users", default=0)
    done_count = models.PositiveIntegerField(default=0)  # the users whose lists are computed
    row_count = models.PositiveBigIntegerField("rows", null=True)  # of the output file
    created_at = models.DateTimeField("started", default=timezone.now)
    finished_at = models.DateTimeField("finished", null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering: ClassVar = ["-pk"]
        default_permissions = ("view", "change")

    def __str__(self) -> str:
        return f"Batch job {self.pk}"

    @property
    def percent_done(self) -> int:
        return min(100, 100 * self.done_count // self.user_count) if self.user_count else 100


class BatchList(models.Model):
    """One user's list. It is deleted when its job ends, or when the user is erased."""

    pk = models.CompositePrimaryKey("job", "position")
    job = models.ForeignKey(BatchJob, models.CASCADE, related_name="lists", db_index=False)
    position = models.PositiveIntegerField()  # in the output, from 1
    user_id = IdField()
    csv_rows = models.TextField(null=True)
    # Listing keys, as arrays of int64: those of the list, and those that its reasons quote.
    item_keys = models.BinaryField(db_default=b"")
    quoted_keys = models.BinaryField(db_default=b"")

    class Meta:
        default_permissions = ()
        indexes: ClassVar = [models.Index(fields=["user_id"], name="batch_list_by_user")]

    def __str__(self) -> str:
        return f"List {self.position} of batch job {self.job_id}"
