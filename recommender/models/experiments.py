"""Online experiments, and the counts that outlive their impressions."""

from datetime import datetime, timedelta
from itertools import chain
from secrets import randbits
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.utils import timezone

from recommender.core.data import names
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.statistics.experiment_analysis import METRICS
from recommender.models.columns import IdField
from recommender.parameter_overrides import check_overrides

HOLDOUT = "holdout"

# For the lists that the front-page recommenders do not serve
RECOMMENDERS_BY_LISTS = {
    "alternatives": names.ALTERNATIVES,
    "related": names.RELATED,
    "rerank": names.RERANK,
}
_HOLDOUT_BY_LISTS = {
    "alternatives": "sir",
    "related": names.UNTRAINED_RELATED,
    "rerank": names.ORIGINAL_ORDER,
}


def new_salt() -> int:
    return randbits(63)


class Experiment(models.Model):
    """A draft until it is started. From then on only `services.experiments` writes it."""

    class Lists(models.TextChoices):
        PERSONAL = "personal", "Recommendations and the front page"
        RECOMMENDATIONS = "recommendations", "Recommendations"
        FRONT_PAGE = "front-page", "The front page"
        ALTERNATIVES = "alternatives", "Alternatives"
        RELATED = "related", "Related listings"
        RERANK = "rerank", "Reranked hits"

    name = models.CharField(max_length=100, unique=True)
    hypothesis = models.CharField(max_length=500, blank=True)
    lists = models.CharField(max_length=20, choices=Lists, default=Lists.PERSONAL)
    placement = models.CharField(
        max_length=50, blank=True, help_text="Only requests with this placement. Empty means all."
    )
    goal = models.CharField(
        max_length=20,
        choices={metric: label.capitalize() for metric, label in METRICS.items()},
        default="clicked",
        help_text="The one rate that decides the verdict.",
    )
    days = models.PositiveSmallIntegerField(
        default=14,
        validators=[MinValueValidator(1), MaxValueValidator(365)],
        help_text="It ends by itself after this long. Whole weeks even out the weekdays.",
    )
    holdout = models.PositiveSmallIntegerField(
        "holdout (%)",
        default=0,
        validators=[MaxValueValidator(50)],
        help_text="These users get a baseline (trending, sir, content or your original order), "
        "which shows what the arms are worth.",
    )
    salt = models.BigIntegerField(default=new_salt, editable=False)
    started_at = models.DateTimeField(null=True, editable=False)
    ends_at = models.DateTimeField(null=True, editable=False)  # as planned, or when it was stopped

    results = models.JSONField(null=True, editable=False)
    counted_at = models.DateTimeField(null=True, editable=False)
    outdated_at = models.DateTimeField(
        null=True, editable=False
    )  # a refresh is due after this time

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            if self.pk:
                _raise_if_started(self.pk)
            super().save(*args, **kwargs)

    @property
    def endpoints(self) -> set[str]:
        is_both = self.lists == self.Lists.PERSONAL
        return {"recommendations", "front-page"} if is_both else {self.lists}

    @property
    def planned_end(self) -> datetime | None:
        return self.started_at and self.started_at + timedelta(self.days)

    @property
    def state(self) -> str:
        if self.ends_at is None:
            return "draft"
        if self.ends_at != self.planned_end:
            return "stopped"
        return "running" if timezone.now() < self.ends_at else "done"

    def list_arms(self) -> list[Arm]:
        """Return the arms: the control first, and an unsaved holdout arm last, if any."""
        baseline = _HOLDOUT_BY_LISTS.get(self.lists, "trending")
        holdout_arm = Arm(name=HOLDOUT, recommender=baseline, share=self.holdout)
        return [*self.arms.all(), *([holdout_arm] if self.holdout else [])]


def get_recommender_choices() -> list[tuple[str, str]]:
    """Return the choices of `Arm.recommender`. As a callable, they stay out of migrations."""
    all_names = dict.fromkeys(chain(RECOMMENDERS, *RECOMMENDERS_BY_LISTS.values()))
    return [(name, name) for name in all_names]


class Arm(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="arms")
    name = models.CharField(max_length=40)
    recommender = models.CharField(max_length=40, choices=get_recommender_choices)
    share = models.PositiveSmallIntegerField(
        "share (%)", default=50, validators=[MinValueValidator(1), MaxValueValidator(99)]
    )
    overrides = models.JSONField("settings", default=dict, blank=True)

    class Meta:
        ordering: ClassVar = ["pk"]
        default_permissions = ()  # those of its experiment apply

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            _raise_if_started(self.experiment_id)
            super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with transaction.atomic():
            _raise_if_started(self.experiment_id)
            return super().delete(*args, **kwargs)

    def clean(self) -> None:
        if self.overrides is None:  # a form's empty field
            self.overrides = {}
        try:
            check_overrides(self.overrides)
        except ValueError as error:
            raise ValidationError({"overrides": str(error)}) from error


class Tally(models.Model):
    """One user's lists in one arm on one day, in UTC."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, db_index=False)
    user_id = IdField()
    day = models.DateField()
    arm = models.TextField()
    first_shown_at = models.DateTimeField()
    lists = models.IntegerField()
    untrained = models.IntegerField()  # lists served by a fallback recommender
    clicked = models.IntegerField()  # list count, as are the next two
    bid = models.IntegerField()
    purchased = models.IntegerField()

    class Meta:
        default_permissions = ()
        indexes: ClassVar = [models.Index(fields=["user_id"], name="tally_by_user")]
        constraints: ClassVar = [
            models.UniqueConstraint(
                fields=["experiment", "user_id", "day", "arm"], name="tally_by_experiment"
            )
        ]

    def __str__(self) -> str:
        return f"{self.user_id} on {self.day}"


class CoverageTally(models.Model):
    """Daily counts of alternatives, by band of query coverage and of similarity to the seed."""

    day = models.DateField()
    placement = models.TextField(blank=True)
    recommender = models.TextField()
    coverage_band = models.SmallIntegerField()
    similarity_band = models.SmallIntegerField()
    shown = models.BigIntegerField()  # listing count, as is the next
    clicked = models.BigIntegerField()
    counted_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints: ClassVar = [
            models.UniqueConstraint(
                fields=["day", "placement", "recommender", "coverage_band", "similarity_band"],
                name="coverage_by_day",
            )
        ]

    def __str__(self) -> str:
        return f"{self.recommender} on {self.day}"


class ExperimentFrozenError(RuntimeError):
    """An experiment or one of its arms was modified after the start."""


def _raise_if_started(experiment_id: int) -> None:
    """Lock the row, so that a concurrent start waits for the caller's transaction."""
    stored = Experiment.objects.filter(pk=experiment_id).select_for_update()
    if stored.values_list("started_at", flat=True).first():
        raise ExperimentFrozenError("An experiment cannot be changed once it has started.")
