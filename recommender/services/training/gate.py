"""Compares a candidate model with the live one, on requests that neither was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import (
    ReplayRequest,
    RequestSchedule,
    build_replay_requests,
)
from recommender.core.model.model import Model
from recommender.core.model.ranker import Ranker
from recommender.core.statistics.recall import RECALL_CUTOFF, compute_recall
from recommender.core.structures.arrays import DAY, Floats
from recommender.core.structures.progress import track_progress
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import (
    ProgressCallback,
    complete_model,
    needs_ranker,
    train_content_model,
    train_ranker,
)
from recommender.options import GateOptions

_ONE_SIDED_95_Z_SCORE = 1.645


@dataclass(frozen=True)
class GateResult:
    """Stored as `TrainingRun.trial`. The recalls are None if there were too few requests."""

    recommender: str
    requests: int
    live_recall: float | None = None
    candidate_recall: float | None = None
    clearly_worse: bool = False

    def __str__(self) -> str:
        if self.live_recall is None:
            return f"Not gated: only {self.requests} requests are new to the live model."
        return (
            f"On {self.requests:,} unseen requests, {self.recommender}'s recall@{RECALL_CUTOFF} "
            f"was {self.candidate_recall:.1%} against the live model's {self.live_recall:.1%}."
        )


def evaluate_candidate(
    dataset: PointInTimeDataset,
    now: float,
    live_model: Model,
    live_trained_until: float,
    recommender: str,
    *,
    parameters: Parameters,
    options: GateOptions,
    progress: ProgressCallback,
) -> tuple[GateResult, Ranker | None]:
    """Train a candidate for `recommender`, and compare its recall with that of `live_model`.

    The test period is the later half of the events between `live_trained_until` and `now`, up to
    `options.gate_days`. Also return the candidate's ranker for reuse, if it has a network.
    """
    times = dataset.events.slice_by_time(-np.inf, now).time
    new_times = times[times.searchsorted(live_trained_until, "right") :]
    if not len(new_times):
        return GateResult(recommender, 0), None
    start = float(max(new_times[len(new_times) // 2], new_times[-1] - options.gate_days * DAY))
    requests = _sample_requests(dataset, start, now, options.gate_requests, parameters.seed)
    if len(requests) < options.gate_min_requests:
        return GateResult(recommender, len(requests)), None

    dataset = dataset.with_complete_histories(request.user for request in requests)

    progress("Replaying the live model")
    live_recalls = _compute_recalls(
        Replayer(dataset, live_model, parameters, start), recommender, requests
    )
    if len(live_recalls) < options.gate_min_requests:
        return GateResult(recommender, len(live_recalls)), None
    replayer = _train_candidate(
        dataset, start, recommender, parameters, lambda stage: progress(f"Gate: {stage}")
    )
    ranker = replayer.engine.state.model.ranker
    progress("Replaying the candidate")
    candidate_recalls = _compute_recalls(replayer, recommender, requests)
    is_worse = is_significantly_worse(candidate_recalls, live_recalls, options.gate_tolerance)
    result = GateResult(
        recommender=recommender,
        requests=len(live_recalls),
        live_recall=float(live_recalls.mean()),
        candidate_recall=float(candidate_recalls.mean()),
        clearly_worse=is_worse,
    )
    return result, ranker if ranker.network else None


def _train_candidate(
    dataset: PointInTimeDataset,
    until: float,
    recommender: str,
    parameters: Parameters,
    progress: ProgressCallback,
) -> Replayer:
    """Return a replayer at `until`, of a model that was trained on the replayer's own index."""
    names = [recommender]
    ranker = train_ranker(dataset, until, parameters, progress) if needs_ranker(names) else Ranker()
    model = replace(train_content_model(dataset, until, names, parameters, progress), ranker=ranker)
    progress("Building the index")
    replayer = Replayer(dataset, model, parameters, until)
    state = replayer.engine.state
    state.set_completed_model(
        complete_model(model, dataset, until, names, parameters, progress, state)
    )
    return replayer


def is_significantly_worse(
    candidate_recalls: Floats, live_recalls: Floats, tolerance: float
) -> bool:
    """Return whether the relative loss exceeds `tolerance`, by a paired one-sided test at 95%."""
    margins = candidate_recalls - (1 - tolerance) * live_recalls
    standard_error = margins.std(ddof=1) / np.sqrt(len(margins))
    return bool(margins.mean() + _ONE_SIDED_95_Z_SCORE * standard_error < 0)


def _sample_requests(
    dataset: PointInTimeDataset, start: float, stop: float, count: int, seed: int
) -> list[ReplayRequest]:
    """Sample one session per user, so that the requests are independent and no bot dominates."""
    events = dataset.events.slice_by_time(start - DAY, stop)
    requests = build_replay_requests(events, start, stop, RequestSchedule.SESSION)
    request_by_user: dict[int, ReplayRequest] = {}
    for index in np.random.default_rng(seed).permutation(len(requests)):
        request: ReplayRequest = requests[index]
        if len(request.relevant_keys) and len(
            dataset.get_interacted_keys(request.user, request.time)
        ):
            request_by_user.setdefault(request.user, request)
        if len(request_by_user) == count:
            break
    return sorted(request_by_user.values(), key=lambda request: request.time)


def _compute_recalls(
    replayer: Replayer, recommender: str, requests: Sequence[ReplayRequest]
) -> Floats:
    recalls = []
    for case in replayer.iter_cases(track_progress(requests, "requests"), RECALL_CUTOFF):
        rows = replayer.engine.recommend(recommender, case.request).rows
        recalls.append(compute_recall(np.isin(rows, case.relevant_rows), len(case.relevant_rows)))
    return np.array(recalls)
