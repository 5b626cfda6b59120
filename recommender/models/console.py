"""The overview's aggregates, and proxy models that give permissions to pages without a table."""

from typing import ClassVar

from django.contrib.postgres.fields import ArrayField
from django.db import models

from recommender.models.events import Event
from recommender.models.versions import ModelVersion


class ListHour(models.Model):
    """An hour's impressions. Written by `services.analytics.traffic`."""

    hour = models.DateTimeField(db_index=True)
    endpoint = models.TextField()
    recommender = models.TextField()
    lists = models.BigIntegerField()
    fallbacks = models.BigIntegerField()
    clicked = models.BigIntegerField()
    # A histogram: the non-empty bucket indexes, and the list count of each.
    latency_buckets = ArrayField(models.SmallIntegerField())
    latency_counts = ArrayField(models.BigIntegerField())

    class Meta:
        default_permissions = ()
        permissions: ClassVar = [("view_overview", "Can view the overview")]

    def __str__(self) -> str:
        return f"{self.endpoint} at {self.hour}"


class EventHour(models.Model):
    """An hour's events. Written by `services.analytics.traffic`."""

    hour = models.DateTimeField(primary_key=True)
    events = models.BigIntegerField()
    counted_at = models.DateTimeField()
    last_event = models.BigIntegerField()  # the highest event id at `counted_at`

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Events at {self.hour}"


class TaskFailure(models.Model):
    task = models.TextField()
    message = models.TextField()
    failed_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering: ClassVar = ["-failed_at"]
        verbose_name = "failed task"
        default_permissions = ("delete", "view")

    def __str__(self) -> str:
        return self.task


class History(Event):
    """`view_history` guards every page that shows user activity; `delete_history` erases a user."""

    class Meta:
        proxy = True
        verbose_name = "browsing history"
        verbose_name_plural = "user inspector"
        default_permissions = ("delete", "view")


class Cluster(ModelVersion):
    """Clusters are part of a version's artifact. This gives their pages `view_cluster`."""

    class Meta:
        proxy = True
        default_permissions = ("view",)
