"""Replays of the stored dataset, and the shards into which they are split."""

from django.db import models

from recommender.models.jobs import BackgroundJob, JobQuerySet


class EvaluationRun(BackgroundJob):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    name = models.CharField(max_length=100, blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    message = models.TextField(blank=True)  # the error, if it failed
    protocol = models.JSONField()  # a ReplayProtocol
    parameters = models.JSONField()  # the engine's Parameters
    summary = models.JSONField(null=True)  # a ReplaySummary
    log = models.JSONField(null=True)  # ArtifactRef of the dataset copy that shards read
    created_at = models.DateTimeField("started", auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Run {self.pk}: {self.name}" if self.name else f"Run {self.pk}"

    @property
    def percent_done(self) -> int:
        sums = self.shards.aggregate(done=models.Sum("done"), size=models.Sum("size"))
        return int(100 * sums["done"] / sums["size"]) if sums["size"] else 0


class RunShard(models.Model):
    """Exists until its run finishes. Shard 0 of a window trains the models for all its shards."""

    run = models.ForeignKey(EvaluationRun, models.CASCADE, related_name="shards")
    window = models.PositiveIntegerField()  # index into ReplayPlan.windows
    number = models.PositiveIntegerField()  # shard index within the window
    of = models.PositiveIntegerField()  # shard count of the window
    size = models.PositiveIntegerField()  # request count of the window
    done = models.PositiveIntegerField(default=0)  # how many of those have been processed
    model = models.JSONField(null=True)  # ArtifactRef of EvaluatedModels
    outcomes = models.JSONField(null=True)  # ArtifactRef of ReplayOutcomes

    def __str__(self) -> str:
        return f"Window {self.window + 1}, shard {self.number + 1} of {self.of}"
