"""Computes and stores an experiment's results, so that its page needs no aggregation."""

# ruff: noqa: S608 - SQL is built from constants, never from input

from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import batched
from typing import Any

from django.db.models import F, Q
from django.dispatch import receiver
from django.utils import timezone

from recommender.core.statistics.confidence_intervals import RateSample
from recommender.core.statistics.experiment_analysis import (
    METRICS,
    AnalysisStage,
    ArmObservations,
    analyze_experiment,
)
from recommender.models.experiments import Experiment
from recommender.services.db.sql import open_cursor
from recommender.services.experiments.user_days import COUNT_COLUMNS, aggregate_user_days
from recommender.services.hooks import rolling_up

_CLICK_DELAY = timedelta(hours=1)
_CONVERSION_DELAY = timedelta(days=14) + _CLICK_DELAY  # the attribution window
_PROPAGATION_DELAY = timedelta(minutes=1)  # until every web process has seen a stop

# For each metric: the fields of RateSample after `user_count`.
_METRIC_COLUMNS_SQL = ", ".join(
    f"count(*) FILTER (WHERE {metric} > 0), avg({metric} / lists), "
    f"coalesce(var_samp({metric} / lists), 0)"
    for metric in METRICS
)
_COLUMNS_PER_METRIC = 3
_SIZE_KEYS = ("users", "mixed", "lists", "untrained")
# A merge can put one user in two arms. They count in the first, which was assigned at random.
# Excluding them would remove more of the active users from a small arm than from a large one.
_ARM_STATISTICS_SQL = f"""
SELECT arm, count(*), count(*) FILTER (WHERE is_mixed), sum(lists)::bigint, sum(untrained)::bigint,
    {_METRIC_COLUMNS_SQL}
FROM (
    SELECT (array_agg(arm ORDER BY first_shown_at))[1] AS arm, min(arm) <> max(arm) AS is_mixed,
        {", ".join(f"sum({column})::float8 AS {column}" for column in COUNT_COLUMNS)}
    FROM recommender_tally WHERE experiment_id = %s GROUP BY user_id) user_totals
GROUP BY arm"""
_EMPTY_ARM_ROW = (0,) * (len(_SIZE_KEYS) + _COLUMNS_PER_METRIC * len(METRICS))


def get_final_analysis_time(experiment: Experiment) -> datetime | None:
    """Return when the goal's outcomes are complete; None for a draft or a stopped experiment."""
    if experiment.ends_at is None or experiment.state == "stopped":
        return None
    return experiment.ends_at + (
        _CLICK_DELAY if experiment.goal == "clicked" else _CONVERSION_DELAY
    )


@receiver(rolling_up)  # count impressions before their deletion, even without the schedule
def refresh_due_results(**_: object) -> None:
    """Refresh each started experiment whose results may have changed since they were stored."""
    is_due = (
        Q(counted_at=None)
        | Q(counted_at__lt=F("ends_at") + _CONVERSION_DELAY)
        | Q(counted_at__lt=F("outdated_at") + _PROPAGATION_DELAY)
    )
    started = Experiment.objects.filter(is_due, started_at__isnull=False)
    for experiment_id in started.values_list("pk", flat=True):
        refresh_results(experiment_id)


def refresh_results(experiment_id: int, *, recount_all_days: bool = False) -> None:
    """Recount the days that may still change, or with `recount_all_days` all, for late events."""
    now = timezone.now()
    queryset = Experiment.objects.filter(pk=experiment_id)
    experiment = queryset.first()
    if not experiment or not experiment.started_at or not experiment.ends_at:
        return
    since = experiment.started_at
    if experiment.counted_at and not recount_all_days:
        since = max(since, experiment.counted_at - _CONVERSION_DELAY)
    aggregate_user_days(experiment_id, since, min(now, experiment.ends_at + _PROPAGATION_DELAY))
    results = _compute_results(experiment, now)
    queryset.exclude(counted_at__gt=now).update(results=results, counted_at=now)


def _compute_results(experiment: Experiment, now: datetime) -> dict[str, Any]:
    with open_cursor() as cursor:
        rows = cursor.execute(_ARM_STATISTICS_SQL, [experiment.pk])
        row_by_arm = {arm: row for arm, *row in rows}
    observations = []
    sizes = {}
    for arm in experiment.list_arms():
        row = row_by_arm.get(arm.name, _EMPTY_ARM_ROW)
        sizes[arm.name] = dict(zip(_SIZE_KEYS, row, strict=False))
        metric_columns = batched(row[len(_SIZE_KEYS) :], _COLUMNS_PER_METRIC, strict=True)
        samples = {
            metric: RateSample(sizes[arm.name]["users"], *columns)
            for metric, columns in zip(METRICS, metric_columns, strict=True)
        }
        observations.append(ArmObservations(arm.name, arm.share, samples))
    stage = _get_analysis_stage(experiment, now)
    analysis = analyze_experiment(observations, experiment.goal, stage)
    return asdict(analysis) | {"sizes": sizes, "look": stage.value}


def _get_analysis_stage(experiment: Experiment, now: datetime) -> AnalysisStage:
    final_time = get_final_analysis_time(experiment)
    if final_time is None:
        return AnalysisStage.STOPPED_EARLY
    return AnalysisStage.FINAL if now >= final_time else AnalysisStage.INTERIM
