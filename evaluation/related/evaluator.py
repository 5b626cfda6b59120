"""Replays sessions through the engine of `related` and its baselines, and scores the lists."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from evaluation.related.baselines import RelatedBaselines
from evaluation.related.cases import iter_cases, sample_sessions, select_kind_events
from evaluation.related.summary import (
    COLD_SEED_RECALL,
    CUTOFF,
    PRECISION,
    RECALL,
    KindSummary,
)
from evaluation.replay.bootstrap import bootstrap_ratios, compute_interval
from evaluation.replay.metrics import build_mean_ratio
from recommender.core.data import names
from recommender.core.data.names import RelatedKind
from recommender.core.data.parameters import Parameters
from recommender.core.related.engine import RelatedRequest, rank_related
from recommender.core.structures.arrays import Array
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model

_TRAINED_RECOMMENDERS = ("covisit",)  # the cheapest one that trains the collaborative model


class CaseResult(NamedTuple):
    kind: RelatedKind
    user: int
    time: float
    seed_item_id: str
    is_cold_seed: bool
    expected_item_ids: set[str]
    lists: dict[str, list[str]]  # item ids, by recommender


def replay_related(
    dataset: PointInTimeDataset,
    start: float,
    stop: float,
    parameters: Parameters,
    max_sessions: int,
    report_progress: Callable[[str], None],
) -> Iterator[CaseResult]:
    """Train on the data before `start`, and rank a seed of each sampled session before `stop`."""
    if not (sessions := sample_sessions(dataset.events, start, stop, max_sessions, 0)):
        return
    model = train_model(dataset, start, _TRAINED_RECOMMENDERS, parameters, report_progress)
    report_progress("Replaying")
    replayer = Replayer(dataset, model, parameters, start)
    training_events = dataset.events.slice_by_time(-np.inf, start)
    seller_share = float(parameters.seller_share)
    baselines_by_kind: dict[RelatedKind, RelatedBaselines] = {}
    for case in iter_cases(replayer, sessions):
        state = replayer.engine.state
        now, user, kind, _ = case.session
        baselines = baselines_by_kind.get(kind)
        if baselines is None or baselines.state is not state:  # a rebuild renumbers the rows
            baselines = RelatedBaselines(
                state, select_kind_events(training_events, kind), seller_share
            )
            baselines_by_kind[kind] = baselines
        request = RelatedRequest(case.seed.row, kind, now, CUTOFF, seller_share=seller_share)
        rows_by_name = {name: rank_related(state, request, name).rows for name in names.RELATED}
        rows_by_name |= baselines.rank_rows(case, CUTOFF)
        get_item_ids = state.index.item_ids.get_strings
        yield CaseResult(
            kind,
            user,
            now,
            seed_item_id=get_item_ids(np.array([case.seed.row]))[0],
            is_cold_seed=not baselines.has_sessions(case.seed.row),
            expected_item_ids=set(get_item_ids(case.expected_rows)),
            lists={name: get_item_ids(rows) for name, rows in rows_by_name.items()},
        )


def summarize_results(results: list[CaseResult]) -> dict[str, KindSummary]:
    """Return the summary of each kind that occurs in `results`."""
    results_by_kind = defaultdict(list)
    for result in results:
        results_by_kind[result.kind.value].append(result)
    return {kind: _summarize_kind(results_by_kind[kind]) for kind in sorted(results_by_kind)}


def _summarize_kind(results: list[CaseResult]) -> KindSummary:
    expected_counts = np.array([len(result.expected_item_ids) for result in results])
    is_cold = np.array([result.is_cold_seed for result in results])
    hit_counts = {
        name: np.array([len(each.expected_item_ids & {*each.lists[name]}) for each in results])
        for name in results[0].lists
    }
    recalls = {name: hits / expected_counts for name, hits in hit_counts.items()}
    lead_ratios = {
        name: build_mean_ratio(recalls[names.DEFAULT_RELATED] - values)
        for name, values in recalls.items()
        if name != names.DEFAULT_RELATED
    }
    users = np.array([result.user for result in results])
    return KindSummary(
        requests=len(results),
        cold_seed_requests=int(is_cold.sum()),
        results={
            name: {
                RECALL: _compute_mean(recalls[name]),
                PRECISION: _compute_mean(hits / CUTOFF),
                COLD_SEED_RECALL: _compute_mean(recalls[name][is_cold]),
            }
            for name, hits in hit_counts.items()
        },
        distinct_listings={
            name: len({item_id for result in results for item_id in result.lists[name]})
            for name in hit_counts
        },
        lead_intervals={
            name: compute_interval(samples)
            for name, samples in bootstrap_ratios(users, lead_ratios, seed=0).items()
        },
    )


def _compute_mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
