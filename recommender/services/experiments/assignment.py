"""Assigns users to the arms of running experiments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import time

from django.utils import timezone

from recommender.core.statistics.traffic_split import BUCKET_COUNT, compute_bucket
from recommender.models.experiments import Arm, Experiment
from recommender.services.db.table_cache import CachedQuery
from recommender.services.runtime.process import get_runtime


@dataclass(frozen=True)
class Assignment:
    recommender: str = ""  # empty for the default recommender
    overrides: Mapping[str, float] = field(default_factory=dict)  # of `Parameters`
    experiment_id: int | None = None
    arm: str = ""


UNASSIGNED = Assignment()


@dataclass(frozen=True)
class _TrafficSplit:
    endpoints: set[str]
    placement: str  # empty for all placements
    ends_at: float  # Unix seconds
    salt: int
    assignment_by_bucket: list[Assignment]


def get_assignment(account: str, endpoint: str, placement: str) -> Assignment:
    """Return the arm of the user `account` for this `endpoint` and `placement`, or UNASSIGNED.

    It runs on every request that names no recommender, so it reads only the table cache.
    """
    for split in get_runtime().table_caches.get(running_experiments):
        is_in_scope = endpoint in split.endpoints and split.placement in {"", placement}
        if is_in_scope and time() < split.ends_at:
            return split.assignment_by_bucket[compute_bucket(account, split.salt)]
    return UNASSIGNED


def _load_traffic_splits() -> list[_TrafficSplit]:
    experiments = Experiment.objects.filter(ends_at__gt=timezone.now()).defer("results")
    return [
        _TrafficSplit(
            experiment.endpoints,
            experiment.placement,
            experiment.ends_at.timestamp(),
            experiment.salt,
            _allocate_buckets(experiment),
        )
        for experiment in experiments
        if experiment.ends_at
    ]


def _allocate_buckets(experiment: Experiment) -> list[Assignment]:
    buckets = []
    for arm in experiment.list_arms():
        buckets += [Assignment(arm.recommender, arm.overrides, experiment.pk, arm.name)] * arm.share
    return buckets + [UNASSIGNED] * (BUCKET_COUNT - len(buckets))


running_experiments = CachedQuery(_load_traffic_splits, Experiment, Arm)
