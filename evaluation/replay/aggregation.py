"""Aggregates a replay's per-request outcomes into its summary."""

from dataclasses import asdict
from importlib.metadata import version
from itertools import chain, pairwise
from typing import Any

import numpy as np

from evaluation.replay import metrics
from evaluation.replay.bootstrap import bootstrap_ratios, compute_interval
from evaluation.replay.metrics import Ratio
from evaluation.replay.outcomes import HitFlag, ReplayOutcomes, RequestStats, ResultStats
from evaluation.replay.plan import ReplayPlan
from evaluation.replay.protocol import HEADLINE_CUTOFF, format_timestamp
from evaluation.replay.summary import RECALL_METRICS, ActivityGroup, MetricEstimate, ReplaySummary
from recommender.core.data import names
from recommender.core.data.dataset import Listings
from recommender.core.data.liveness import has_ended
from recommender.core.structures.arrays import Floats, Keys
from recommender.core.structures.hashing import NO_KEY

type _ValuesByRecommender = dict[str, dict[str, float | None]]  # then by metric
type _BootstrapSamples = dict[tuple[str, str], Floats]  # by recommender and metric

_BOOTSTRAPPED_METRICS = (
    *RECALL_METRICS,
    f"precision@{HEADLINE_CUTOFF}",
    f"f1@{HEADLINE_CUTOFF}",
    f"ndcg@{HEADLINE_CUTOFF}",
    "r20",
    "r100",
    "ndcg",
)
_ACTIVITY_BOUNDS = (0, 1, 5, 20, 100, np.inf)  # of `RequestStats.prior_event_count`
# As the thesis defines them, these may return short lists.
_BACKFILLED_RECOMMENDERS = frozenset(names.THESIS) - {"randomized"}


def summarize_outcomes(plan: ReplayPlan, outcomes: ReplayOutcomes, source: str) -> ReplaySummary:
    """Compute every metric from `outcomes`. `source` names the dataset in the report.

    New users count only in the summary's `activity`. Raise ReplayError if there are no others.
    """
    is_returning = outcomes.requests.prior_event_count > 0
    requests = outcomes.requests[is_returning]
    if not len(requests):
        raise plan.build_empty_test_error()
    catalogue = plan.dataset.timeline.get_listings_at(plan.stop)
    catalogue = catalogue[~has_ended(catalogue.live_until, plan.start)]
    user_count = len(np.unique(plan.dataset.events.slice_by_time(-np.inf, plan.stop).user))

    values: _ValuesByRecommender = {}
    bootstrapped_ratios: dict[tuple[str, str], Ratio] = {}
    for name, all_results in outcomes.results.items():
        results = all_results[is_returning]
        ratios = chain(
            metrics.compute_accuracy_metrics(requests, results),
            _compute_unfilled_recall(name, requests, results).items(),
            _compute_coverage(catalogue, outcomes.shown_keys[name]).items(),
            metrics.compute_beyond_accuracy_metrics(requests, results, user_count).items(),
        )
        values[name] = {}
        for metric, ratio in ratios:
            values[name][metric] = ratio.value
            if metric in _BOOTSTRAPPED_METRICS:
                bootstrapped_ratios[name, metric] = ratio

    samples = bootstrap_ratios(requests.user, bootstrapped_ratios, plan.protocol.seed)
    return ReplaySummary(
        requests=len(requests),
        users=len(np.unique(requests.user)),
        results=values,
        intervals={name: _compute_intervals(name, samples) for name in values},
        differences={
            metric: _compute_differences(metric, values, samples) for metric in RECALL_METRICS
        },
        activity=_group_by_activity(outcomes, plan.protocol.seed),
        fallbacks=outcomes.fallbacks,
        protocol={**asdict(plan.protocol), "test_start": format_timestamp(plan.start)},
        parameters=asdict(plan.parameters),
        data=_describe_dataset(plan, source, len(catalogue)),
    )


def _describe_dataset(plan: ReplayPlan, source: str, listing_count: int) -> dict[str, Any]:
    events = plan.dataset.events
    return {
        "source": source,
        "events": len(events),
        "first_event": format_timestamp(events.time[0]),
        "last_event": format_timestamp(events.time[-1]),
        "listings_in_test": listing_count,
        "models_trained_until": [format_timestamp(window.start) for window in plan.windows],
        "software": f"auction-recs {version('auction-recs')}",
    }


def _compute_unfilled_recall(
    name: str, requests: RequestStats, results: ResultStats
) -> dict[str, Ratio]:
    if name not in _BACKFILLED_RECOMMENDERS:
        return {}
    recall = metrics.compute_recall_ratio(results, HitFlag.NOT_BACKFILL, requests.relevant_count)
    return {f"recall_unfilled@{HEADLINE_CUTOFF}": recall}


def _compute_coverage(catalogue: Listings, shown_keys: Keys) -> dict[str, Ratio]:
    is_listing_shown = np.isin(catalogue.key, shown_keys)
    sellers = np.unique(catalogue.seller[catalogue.seller != NO_KEY])
    is_seller_shown = np.isin(sellers, catalogue.seller[is_listing_shown])
    return {
        f"catalogue_coverage@{HEADLINE_CUTOFF}": metrics.build_mean_ratio(is_listing_shown),
        f"seller_coverage@{HEADLINE_CUTOFF}": metrics.build_mean_ratio(is_seller_shown),
    }


def _compute_intervals(name: str, samples: _BootstrapSamples) -> dict[str, list[float] | None]:
    return {metric: compute_interval(samples[name, metric]) for metric in _BOOTSTRAPPED_METRICS}


def _compute_differences(
    metric: str, values: _ValuesByRecommender, samples: _BootstrapSamples
) -> dict[str, dict[str, MetricEstimate]]:
    """Return the paired difference in `metric` for each ordered pair of recommenders."""

    def estimate_difference(name: str, other: str) -> MetricEstimate:
        value = values[name][metric]
        other_value = values[other][metric]
        return MetricEstimate(
            value=None if value is None or other_value is None else value - other_value,
            interval=compute_interval(samples[name, metric] - samples[other, metric]),
        )

    return {
        name: {other: estimate_difference(name, other) for other in values if other != name}
        for name in values
    }


def _group_by_activity(outcomes: ReplayOutcomes, seed: int) -> list[ActivityGroup]:
    """Return the headline recall for each non-empty range of `_ACTIVITY_BOUNDS`."""
    event_counts = outcomes.requests.prior_event_count
    groups = []
    for low, high in pairwise(_ACTIVITY_BOUNDS):
        is_member = (low <= event_counts) & (event_counts < high)
        if not is_member.any():
            continue
        users = outcomes.requests.user[is_member]
        relevant_counts = outcomes.requests.relevant_count[is_member]
        ratios = {
            name: metrics.compute_recall_ratio(
                results[is_member], HitFlag.RELEVANT, relevant_counts
            )
            for name, results in outcomes.results.items()
        }
        samples = bootstrap_ratios(users, ratios, seed)
        estimates = {
            name: MetricEstimate(value=ratio.value, interval=compute_interval(samples[name]))
            for name, ratio in ratios.items()
        }
        range_label = f"{low} or more" if high == np.inf else f"{low} to {high - 1}"
        groups.append(
            ActivityGroup(
                name=f"{range_label} events" if low else "new users",
                requests=len(users),
                users=len(np.unique(users)),
                results=estimates,
            )
        )
    return groups
