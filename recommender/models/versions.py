"""Trained models, the indexes that serve them, and the runs that trained them."""

from typing import ClassVar

from django.db import models
from django.db.models import Q
from django.utils import timezone

from recommender.models.jobs import BackgroundJob, JobQuerySet


class ModelVersion(models.Model):
    """Written by `services.registry.versions`, which keeps at most one active."""

    number = models.AutoField(primary_key=True)
    created_at = models.DateTimeField(default=timezone.now)
    is_active = models.BooleanField(default=False)
    activated_at = models.DateTimeField(null=True, blank=True)
    # Set when a rollback passes this version. Later rollbacks skip it, until it is activated again.
    rolled_back_at = models.DateTimeField(null=True, blank=True)
    refresh_of = models.IntegerField(
        null=True, blank=True, help_text="The fully trained version that this one amends."
    )
    recommenders = models.JSONField(default=list)
    spaces = models.JSONField(default=list, help_text="The dense spaces that it holds.")
    parameters = models.JSONField(default=dict)
    listing_count = models.BigIntegerField(default=0)
    event_count = models.BigIntegerField(default=0)
    trained_until = models.DateTimeField(
        null=True, blank=True, help_text="The time of the newest event that it learned from."
    )
    time_offset = models.BigIntegerField(default=0, editable=False)  # the site's, at training
    cursor = models.TextField(editable=False)  # the change feed position at training
    artifact = models.JSONField(editable=False)  # an `ArtifactRef`

    class Meta:
        ordering: ClassVar = ["-number"]
        constraints: ClassVar = [
            models.UniqueConstraint(
                fields=["is_active"], condition=Q(is_active=True), name="one_active_version"
            )
        ]

    def __str__(self) -> str:
        return f"Version {self.number}"

    @classmethod
    def get_active(cls) -> ModelVersion | None:
        return cls.objects.filter(is_active=True).first()

    @classmethod
    def list_earlier(cls) -> models.QuerySet[ModelVersion]:
        """Return the versions that were live before and not rolled back, the latest first."""
        return cls.objects.filter(
            is_active=False, activated_at__isnull=False, rolled_back_at=None
        ).order_by("-activated_at")

    @classmethod
    def find_rollback_target(cls) -> ModelVersion | None:
        """Return the last live version of another training, or else of the active training.

        A daily rebuild amends the active model, so undoing only that would keep the same model.
        """
        if (active := cls.get_active()) is None:
            return None
        return min(
            cls.list_earlier(),
            key=lambda version: version.training_number == active.training_number,
            default=None,
        )

    @property
    def training_number(self) -> int:
        """The version whose term vectors, and so whose embeddings, this one uses."""
        return self.refresh_of or self.number

    @property
    def size(self) -> int:
        """The artifact's size in bytes."""
        return int(self.artifact["size"])


class PublishedIndex(models.Model):
    """A stored serving index. Processes serve the newest one of the active version."""

    version = models.ForeignKey(
        ModelVersion,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="indexes",
        db_constraint=False,
    )
    # The version whose model it holds, which differs when that of `version` could not be read.
    model_number = models.IntegerField(null=True, blank=True)
    problem = models.TextField(blank=True)
    text_model = models.TextField(blank=True, db_default="")  # the name of its text encoder, if any
    built_at = models.DateTimeField(default=timezone.now)
    cursor = models.TextField(editable=False)
    artifact = models.JSONField(editable=False)

    class Meta:
        ordering: ClassVar = ["-id"]
        # Each artifact format has its own table, so that two releases can run side by side.
        db_table = "recommender_publishedindex_v2"
        verbose_name_plural = "published indexes"

    def __str__(self) -> str:
        return f"Index {self.pk}"


class RedactionRequest(models.Model):
    """Data was deleted, and stored artifacts may still hold its text. It names no user."""

    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Redaction request {self.pk}"


class TrainingRun(BackgroundJob):
    """One attempt to train a version, and its outcome."""

    class Kind(models.TextChoices):
        FULL = "full", "Everything"
        CATEGORIES = "categories", "Category similarities"
        CLUSTERS = "clusters", "Clusters"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        ACTIVATED = "activated"
        REJECTED = "rejected"
        SKIPPED = "skipped"
        FAILED = "failed"

    kind = models.TextField(choices=Kind, default=Kind.FULL)
    status = models.TextField(choices=Status, default=Status.RUNNING)
    message = models.TextField(blank=True, help_text="What it is doing, or why it ended so.")
    task_id = models.TextField(blank=True, db_index=True)  # empty for a command
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)
    version = models.ForeignKey(
        ModelVersion, models.SET_NULL, null=True, blank=True, related_name="runs"
    )
    trial = models.JSONField(null=True, blank=True, help_text="The replay against the live model.")

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering: ClassVar = ["-id"]

    def __str__(self) -> str:
        return f"Run {self.pk}"


class TrainingStage(models.Model):
    """A part of a running training that is offered to workers."""

    run = models.ForeignKey(TrainingRun, models.CASCADE, related_name="stages")
    name = models.TextField()
    arguments = models.JSONField()
    settings = models.JSONField()  # the training's; a worker with others declines
    message = models.TextField(blank=True)  # what the worker is doing
    artifact = models.JSONField(null=True)  # an `ArtifactRef` of the worker's result

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"The {self.name} stage of run {self.run_id}"
