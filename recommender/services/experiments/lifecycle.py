"""Validates, starts and stops experiments."""

from collections.abc import Sequence
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.dispatch import receiver
from django.utils import timezone

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models.experiments import HOLDOUT, RECOMMENDERS_BY_LISTS, Arm, Experiment
from recommender.services.db.sql import EXPERIMENT_START_LOCK, lock_transaction
from recommender.services.experiments.assignment import running_experiments
from recommender.services.hooks import naming_recommenders
from recommender.services.runtime.process import get_runtime

MAX_ARM_COUNT = 10


def validate_design(experiment: Experiment, arms: Sequence[Arm]) -> None:
    """Raise ValidationError unless `experiment` can run with `arms`, which may be unsaved."""
    errors = []
    min_arm_count = 1 if experiment.holdout else 2
    if not min_arm_count <= len(arms) <= MAX_ARM_COUNT:
        errors.append(f"Give 2 to {MAX_ARM_COUNT} arms, or one arm and a holdout.")
    if (total_share := experiment.holdout + sum(arm.share for arm in arms)) > 100:
        errors.append(
            f"The shares of the arms and the holdout add up to {total_share}%, over 100%."
        )
    if len({arm.name for arm in arms} - {HOLDOUT}) < len(arms):
        errors.append(f"Each arm needs a unique name, other than “{HOLDOUT}”.")
    is_personalized = experiment.lists not in RECOMMENDERS_BY_LISTS
    valid_names = RECOMMENDERS_BY_LISTS.get(experiment.lists, RECOMMENDERS)
    if any(arm.recommender not in valid_names for arm in arms):
        errors.append(f"The recommender of an arm must be one of {', '.join(valid_names)}.")
    if not is_personalized and any(arm.overrides for arm in arms):
        errors.append(f"The settings have no effect on {experiment.lists}. Leave them empty.")
    if errors:
        raise ValidationError(errors)


def start_experiment(experiment_id: int) -> None:
    """Start a draft. Raise ValidationError if it is invalid, untrained or overlaps another."""
    untrained_names = _find_untrained_recommenders()
    with lock_transaction(EXPERIMENT_START_LOCK):
        experiment = Experiment.objects.select_for_update().get(pk=experiment_id)
        if experiment.started_at:
            raise ValidationError("This experiment has already been started.")
        arms = list(experiment.arms.all())
        now = timezone.now()
        for instance in (experiment, *arms):
            instance.full_clean(exclude=["started_at", "ends_at"])
        validate_design(experiment, arms)
        if missing_names := sorted(untrained_names.intersection(arm.recommender for arm in arms)):
            raise ValidationError(
                f"The live model lacks {', '.join(missing_names)}. Retrain first: "
                "training includes the recommenders of drafts."
            )
        for other in Experiment.objects.filter(ends_at__gt=now):
            if _has_overlapping_traffic(experiment, other):
                raise ValidationError(f"“{other}” is running on the same lists. Stop it first.")
        Experiment.objects.filter(pk=experiment_id).update(
            started_at=now, ends_at=now + timedelta(experiment.days)
        )
    get_runtime().table_caches.refresh(running_experiments)


def stop_experiment(experiment_id: int) -> None:
    """End the experiment now. Raise ValidationError if it is not running."""
    now = timezone.now()
    if not Experiment.objects.filter(pk=experiment_id, ends_at__gt=now).update(ends_at=now):
        raise ValidationError("This experiment is not running.")
    get_runtime().table_caches.refresh(running_experiments)


def _has_overlapping_traffic(experiment: Experiment, other: Experiment) -> bool:
    have_distinct_placements = (
        experiment.placement and other.placement and experiment.placement != other.placement
    )
    return bool(experiment.endpoints & other.endpoints) and not have_distinct_placements


def _find_untrained_recommenders() -> set[str]:
    from recommender.services.live import live  # slow to import

    with live() as replica:
        return {name for name in RECOMMENDERS if not replica.engine.is_trained(name)}


@receiver(naming_recommenders)
def _list_arm_recommenders(**_: object) -> list[str]:
    is_draft_or_running = Q(experiment__ends_at=None) | Q(experiment__ends_at__gt=timezone.now())
    return list(Arm.objects.filter(is_draft_or_running).values_list("recommender", flat=True))
