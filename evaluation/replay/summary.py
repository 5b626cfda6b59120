"""The schema of a replay's results, as `--json` writes them and `EvaluationRun` stores them."""

from typing import Any, TypedDict

from evaluation.replay.protocol import HEADLINE_CUTOFF

RECALL_METRICS = tuple(f"recall{suffix}@{HEADLINE_CUTOFF}" for suffix in ("", "_new", "_untouched"))
HEADLINE_METRIC = RECALL_METRICS[0]


class MetricEstimate(TypedDict):
    value: float | None  # None when the denominator is zero
    interval: list[float] | None  # 95%; None when too few users contribute


class ActivityGroup(TypedDict):
    """The requests of users whose number of earlier events is in one range."""

    name: str
    requests: int
    users: int
    results: dict[str, MetricEstimate]  # HEADLINE_METRIC, by recommender


class ReplaySummary(TypedDict):
    requests: int
    users: int
    results: dict[str, dict[str, float | None]]  # by recommender, then by metric
    intervals: dict[str, dict[str, list[float] | None]]  # likewise
    differences: dict[str, dict[str, dict[str, MetricEstimate]]]  # [metric][a][b] is a minus b
    activity: list[ActivityGroup]
    fallbacks: dict[str, str]  # for a recommender with too little data to train, its fallback
    protocol: dict[str, Any]
    parameters: dict[str, Any]
    data: dict[str, Any]
