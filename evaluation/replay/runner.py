"""Sends each request of a plan to every evaluated recommender."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from typing import NamedTuple

from evaluation.replay.evaluated_models import EvaluatedModels
from evaluation.replay.outcomes import ReplayOutcomes
from evaluation.replay.plan import ReplayPlan, ReplayWindow
from evaluation.replay.protocol import MAX_CUTOFF
from evaluation.replay.ranker_cache import RankerCache
from evaluation.replay.recorder import OutcomeRecorder
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.index.filters import exclude_keys
from recommender.core.training.replayer import Replayer
from recommender.core.training.trainer import ProgressCallback


class Shard(NamedTuple):
    """Selects every `shard_count`-th request, starting at `shard_index`.

    Each shard still applies all of the window's changes, so all shards see identical states.
    """

    shard_index: int = 0
    shard_count: int = 1


@dataclass(frozen=True)
class ReplayCallbacks:
    on_stage: ProgressCallback = lambda _: None
    # Called once for each request of the window, including those that are skipped.
    on_request: Callable[[], None] = lambda: None
    # Called with the recommender's name, the request and the item ids, for returning users only.
    on_list: Callable[[str, RankingRequest, list[str]], None] | None = None


def run_replay(plan: ReplayPlan, callbacks: ReplayCallbacks) -> ReplayOutcomes:
    """Train and replay each window of `plan` in this process."""
    window_outcomes = []
    ranker_cache = RankerCache(plan)
    for window in plan.windows:
        models = EvaluatedModels.train(plan, window.start, callbacks.on_stage, ranker_cache)
        callbacks.on_stage("Replaying")
        window_outcomes.append(replay_window(plan, window, models, callbacks, Shard()))
    return ReplayOutcomes.concatenate(window_outcomes)


def replay_window(
    plan: ReplayPlan,
    window: ReplayWindow,
    models: EvaluatedModels,
    callbacks: ReplayCallbacks,
    shard: Shard,
) -> ReplayOutcomes:
    """Replay the requests that `shard` selects from `window`, using the trained `models`."""

    def iter_requests() -> Iterator[ReplayRequest]:
        for request in window.requests:
            yield request
            callbacks.on_request()

    recorder = OutcomeRecorder(plan, capacity=len(window.requests) // shard.shard_count + 1)
    replayer = Replayer(plan.dataset, models.model, plan.parameters, window.start)
    cases = replayer.iter_cases(iter_requests(), MAX_CUTOFF, include_cold_start=True)
    for index, case in enumerate(islice(cases, shard.shard_index, None, shard.shard_count)):
        engine = replayer.engine
        state = engine.state
        recorder.record_request(engine, case)
        request = case.request
        if plan.protocol.exclude_seen:
            seen_keys = plan.dataset.get_interacted_keys(request.user, request.now)
            request = replace(request, filter=exclude_keys(request.filter, seen_keys))
        for name in plan.protocol.recommenders:
            if index == 0:  # warm-up, so that loading the kernels is not timed
                models.recommend(engine, name, request)
            started_at = perf_counter()
            ranking = models.recommend(engine, name, request)
            recorder.record_result(state, name, ranking, perf_counter() - started_at)
            if callbacks.on_list and recorder.is_returning_user:
                item_ids = state.index.item_ids.get_strings(ranking.rows)
                callbacks.on_list(name, request, item_ids)
    return recorder.get_outcomes()
