"""The stages of a training that depend only on the stored dataset, so any process can run them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from recommender.conf import get_settings
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.data.parameters import Parameters
from recommender.core.model.artifacts import ArtifactError
from recommender.core.model.ranker import Ranker
from recommender.core.training.clusters.cluster_learning import learn_clusters
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.trainer import ProgressCallback, train_ranker
from recommender.models import ModelVersion, Site
from recommender.options import GateOptions
from recommender.services.changefeed.stored_dataset import load_bounded_dataset
from recommender.services.registry.compaction import load_model
from recommender.services.registry.recommenders_in_use import get_default_recommender
from recommender.services.training.gate import GateResult, evaluate_candidate

_TIMESTAMP_TOLERANCE = 1e-3  # seconds; covers the rounding of `trained_until`


class TrainingData:
    """One snapshot of the stored dataset."""

    def __init__(self) -> None:
        self.dataset, self.cursor, self.event_count = load_bounded_dataset()
        self.loaded_at = time.time()
        self.time_offset = Site.get_current().time_offset or 0

    @cached_property
    def history(self) -> PointInTimeDataset:
        return PointInTimeDataset(self.dataset)


@dataclass(frozen=True)
class StageArguments:
    """Sent to workers as JSON."""

    until: float  # Unix seconds; no stage learns from anything later
    trains_ranker: bool = False
    gate_version: int | None = None  # the number of the live version, if the gate applies


@dataclass(frozen=True)
class RankerResult:
    ranker: Ranker
    gate_result: GateResult | None

    @property
    def is_rejected(self) -> bool:
        return self.gate_result is not None and self.gate_result.clearly_worse


class Stage[Result](NamedTuple):
    name: str
    result_type: type[Result]  # a dataclass that `save_artifact` can write
    compute: Callable[[TrainingData, StageArguments, ProgressCallback], Result]


def _train_gated_ranker(
    data: TrainingData, arguments: StageArguments, progress: ProgressCallback
) -> RankerResult:
    """Run the gate, and keep the ranker that it tested, or else train one."""
    gate_result, ranker = _run_gate(data, arguments, progress)
    result = RankerResult(Ranker(), gate_result)
    if result.is_rejected or not arguments.trains_ranker:
        return result
    ranker = ranker or train_ranker(
        data.history, arguments.until, get_settings(Parameters), progress
    )
    return RankerResult(ranker, gate_result)


def _run_gate(
    data: TrainingData, arguments: StageArguments, progress: ProgressCallback
) -> tuple[GateResult | None, Ranker | None]:
    """Return the result of `evaluate_candidate`, or two Nones if the gate does not apply."""
    if arguments.gate_version is None:
        return None, None
    live_version = ModelVersion.objects.filter(pk=arguments.gate_version).first()
    if live_version is None or live_version.trained_until is None:
        return None, None
    try:
        live_model = load_model(live_version).model
    except ArtifactError:
        return None, None  # any model is better than an unreadable one
    # `shift_times` may have moved the events since the live model was trained.
    time_shift = data.time_offset - live_version.time_offset
    return evaluate_candidate(
        data.history,
        arguments.until,
        live_model,
        live_version.trained_until.timestamp() + time_shift + _TIMESTAMP_TOLERANCE,
        get_default_recommender(),
        parameters=get_settings(Parameters),
        options=get_settings(GateOptions),
        progress=progress,
    )


def _train_clusters(
    data: TrainingData, arguments: StageArguments, progress: ProgressCallback
) -> Clusters:
    progress("Training clusters")
    return learn_clusters(
        data.dataset,
        arguments.until,
        get_settings(Parameters),
        get_settings(ClusterOptions),
        data.history.timeline,
    )


RANKER_STAGE = Stage("ranker", RankerResult, _train_gated_ranker)
CLUSTERS_STAGE = Stage("clusters", Clusters, _train_clusters)
STAGES: dict[str, Stage[Any]] = {
    RANKER_STAGE.name: RANKER_STAGE,
    CLUSTERS_STAGE.name: CLUSTERS_STAGE,
}
