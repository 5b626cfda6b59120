"""The steps of a run. Each tolerates redelivery, and a run that has finished in the meantime."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, cast

from django.db import transaction
from django.db.models import QuerySet

from evaluation.models import EvaluationRun, RunShard
from evaluation.options import ShardOptions
from evaluation.replay.aggregation import summarize_outcomes
from evaluation.replay.evaluated_models import EvaluatedModels
from evaluation.replay.outcomes import ReplayOutcomes
from evaluation.replay.plan import ReplayPlan
from evaluation.replay.runner import ReplayCallbacks, Shard, replay_window
from evaluation.runs import lifecycle
from evaluation.runs.serialization import SerializedDataset
from recommender.conf import get_settings
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.training.replayer import PointInTimeDataset
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.registry.artifact_store import ArtifactRef, fetch_artifact, store_artifact

type EnqueueShard = Callable[[int], None]  # takes the id of a RunShard

_PROGRESS_INTERVAL_SECONDS = 1.0


class RunFinishedError(Exception):
    """The run was cancelled or deleted, or failed in another task."""


def plan_shards(run_id: int, enqueue_shard: EnqueueShard) -> None:
    """Copy the dataset, create the run's shards, and enqueue the first shard of each window."""
    if not EvaluationRun.objects.filter(pk=run_id).mark_running():
        raise RunFinishedError
    run = _get_unfinished_run(run_id)
    if run.log is None:
        dataset = load_dataset()[0]
        plan = _build_plan(run, dataset)
        shards = _build_shards(run, plan)
        dataset_ref = _store_artifact(run_id, SerializedDataset.from_dataset(dataset))
        with transaction.atomic():
            unplanned_run = lifecycle.filter_unfinished(run_id).filter(log__isnull=True)
            if unplanned_run.update(log=dataset_ref, protocol=asdict(plan.protocol)):
                RunShard.objects.bulk_create(shards)
    for shard in run.shards.filter(number=0).order_by("window"):
        enqueue_shard(shard.pk)


def evaluate_shard(run_id: int, shard_id: int, enqueue_shard: EnqueueShard) -> None:
    """Replay one shard and store its outcomes. The last shard to finish completes the run."""
    run = _get_unfinished_run(run_id)
    dataset = fetch_artifact(SerializedDataset, cast("ArtifactRef", run.log)).to_dataset()
    plan = _build_plan(run, dataset)
    shard = run.shards.get(pk=shard_id)
    if shard.outcomes is None:
        models = _load_or_train_models(plan, shard)
        if shard.number == 0:
            for other_shard in _filter_window(shard).filter(number__gt=0, outcomes__isnull=True):
                enqueue_shard(other_shard.pk)
        outcomes = replay_window(
            plan,
            plan.windows[shard.window],
            models,
            ReplayCallbacks(on_request=_ProgressReporter(shard_id).count_request),
            Shard(shard.number, shard.of),
        )
        pending_shard = run.shards.filter(pk=shard_id, outcomes__isnull=True)
        pending_shard.update(outcomes=_store_artifact(run_id, outcomes), done=shard.size)
    _complete_if_evaluated(run, plan)


def _build_shards(run: EvaluationRun, plan: ReplayPlan) -> list[RunShard]:
    options = get_settings(ShardOptions)
    shards = []
    for window_index, window in enumerate(plan.windows):
        request_count = len(window.requests)
        shard_count = options.get_shard_count(request_count * len(plan.protocol.recommenders))
        shards += [
            RunShard(run=run, window=window_index, number=index, of=shard_count, size=request_count)
            for index in range(shard_count)
        ]
    return shards


def _load_or_train_models(plan: ReplayPlan, shard: RunShard) -> EvaluatedModels:
    """Return the models of `shard`'s window. Newly trained ones are stored for its other shards."""
    if shard.model is not None:
        return fetch_artifact(EvaluatedModels, shard.model)
    reporter = _ProgressReporter(shard.pk)
    window_start = plan.windows[shard.window].start
    models = EvaluatedModels.train(plan, window_start, lambda _: reporter.save_progress())
    if shard.of > 1:
        models_ref = _store_artifact(shard.run_id, models)
        _filter_window(shard).filter(model__isnull=True).update(model=models_ref)
    return models


def _complete_if_evaluated(run: EvaluationRun, plan: ReplayPlan) -> None:
    refs: list[Any] = list(run.shards.values_list("outcomes", flat=True))
    if refs and all(refs):
        outcomes = ReplayOutcomes.concatenate([fetch_artifact(ReplayOutcomes, ref) for ref in refs])
        summary = summarize_outcomes(plan, outcomes, lifecycle.DATABASE_SOURCE)
        lifecycle.complete_run(run.pk, summary)


def _filter_window(shard: RunShard) -> QuerySet[RunShard]:
    return RunShard.objects.filter(run=shard.run_id, window=shard.window)


def _get_unfinished_run(run_id: int) -> EvaluationRun:
    if (run := lifecycle.filter_unfinished(run_id).first()) is None:
        raise RunFinishedError
    return run


def _build_plan(run: EvaluationRun, dataset: Dataset) -> ReplayPlan:
    return ReplayPlan.build(
        PointInTimeDataset(dataset), lifecycle.get_protocol(run), Parameters(**run.parameters)
    )


def _store_artifact(run_id: int, value: object) -> ArtifactRef:
    return store_artifact(value, lifecycle.get_artifact_kind(run_id))


class _ProgressReporter:
    """Saves a shard's request count, and raises RunFinishedError once its row is deleted."""

    def __init__(self, shard_id: int) -> None:
        self._shard_id = shard_id
        self._request_count = 0
        self._saved_at = time.monotonic()

    def count_request(self) -> None:
        self._request_count += 1
        if time.monotonic() > self._saved_at + _PROGRESS_INTERVAL_SECONDS:
            self.save_progress()

    def save_progress(self) -> None:
        self._saved_at = time.monotonic()
        if not RunShard.objects.filter(pk=self._shard_id).update(done=self._request_count):
            raise RunFinishedError
