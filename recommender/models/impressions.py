"""The lists that were served."""

# ruff: noqa: DJ001 - unknown is NULL in every column, as it is null in JSON

from typing import ClassVar, Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from recommender.models.columns import IdField
from recommender.models.privacy import build_is_erased

IS_EMPTY_SEARCH = Q(endpoint="search", item_ids=[])


class ServingDimensions(models.Model):
    """The columns by which impressions are grouped."""

    endpoint = models.TextField()  # the list's route, such as recommendations or related
    placement = models.TextField(blank=True)
    recommender = models.TextField()
    experiment_id = models.BigIntegerField(null=True, blank=True)
    arm = models.TextField(blank=True)

    class Meta:
        abstract = True


class ImpressionQuerySet(models.QuerySet["Impression"]):
    def exclude_erased(self) -> Self:
        """Omit the rows that an erasure has yet to delete."""
        return self.filter(~build_is_erased("shown_at"))


class Impression(ServingDimensions):
    """One served list. Events are attributed to it by `request_id`."""

    request_id = IdField(primary_key=True)
    user_id = IdField(null=True, blank=True)  # after merges
    shown_at = models.DateTimeField()
    model_version = models.IntegerField(null=True, blank=True)
    latency_ms = models.FloatField()
    fallback = models.TextField(blank=True)  # the fallback reason, if any
    item_ids = ArrayField(models.TextField(null=True))  # NULL for a deleted listing
    seed_item_id = IdField(null=True, blank=True)
    query = models.TextField(null=True, blank=True)
    # Parallel to item_ids: the first for a front page, the others for alternatives.
    shelves = ArrayField(models.TextField(), null=True, blank=True)
    coverages = ArrayField(models.FloatField(), null=True, blank=True)
    similarities = ArrayField(models.FloatField(), null=True, blank=True)
    # The listings first shown in this visit, as `core.postprocessing.fatigue.IMPRESSION_DTYPE`.
    sightings = models.BinaryField(null=True)

    objects = ImpressionQuerySet.as_manager()

    class Meta:
        indexes: ClassVar = [
            models.Index(fields=["shown_at"], name="impression_by_time"),
            models.Index(
                fields=["shown_at"], condition=IS_EMPTY_SEARCH, name="empty_search_by_time"
            ),
            models.Index(
                "user_id",
                models.ExpressionWrapper(Q(sightings__isnull=True), models.BooleanField()),
                "shown_at",
                condition=Q(user_id__isnull=False),
                name="impression_by_user",
            ),
        ]

    def __str__(self) -> str:
        return str(self.request_id)


class ImpressionTotal(ServingDimensions):
    """Daily aggregates, which are kept after the impressions are deleted."""

    day = models.DateField(db_index=True)  # in UTC
    lists = models.BigIntegerField()
    fallbacks = models.BigIntegerField()
    latency_ms = models.FloatField()  # summed
    clicked = models.BigIntegerField()  # list count, as are the next two
    bid = models.BigIntegerField()
    purchased = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.endpoint} on {self.day}"
