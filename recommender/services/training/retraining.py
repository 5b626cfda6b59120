"""Trains a model version on the stored dataset, and activates it."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import numpy as np
from django.db import transaction
from django.utils import timezone

from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.core.index.taxonomy import CategorySimilarity
from recommender.core.structures.arrays import find_unique_values
from recommender.core.structures.progress import observe_progress
from recommender.core.training.category_similarity import train_category_similarity
from recommender.core.training.corpus import Corpus
from recommender.core.training.trainer import (
    ProgressCallback,
    complete_model,
    needs_ranker,
    train_content_model,
)
from recommender.core.vectors.text_encoder import TextEncoder
from recommender.models import ModelVersion, PublishedIndex, TrainingRun
from recommender.options import GateOptions
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.artifact_types import IndexArtifact, ModelArtifact
from recommender.services.registry.compaction import load_model
from recommender.services.registry.text_model import fetch_text_encoder
from recommender.services.replication.warmup import warm_up_index
from recommender.services.runtime.memory import (
    freeze_existing_objects,
    lower_mmap_threshold,
)
from recommender.services.training.embeddings import embed_listings
from recommender.services.training.gate import GateResult
from recommender.services.training.planning import (
    get_training_settings,
    is_up_to_date,
    select_recommenders_to_train,
)
from recommender.services.training.progress import ProgressReporter
from recommender.services.training.runs import (
    Status,
    execute_run,
    finish_run,
    load_rejection_streak,
)
from recommender.services.training.stage_scheduling import StageScheduler
from recommender.services.training.stages import (
    CLUSTERS_STAGE,
    RANKER_STAGE,
    STAGES,
    StageArguments,
    TrainingData,
)

logger = logging.getLogger(__name__)

Kind = TrainingRun.Kind


@dataclass(frozen=True)
class TrainingRequest:
    kind: str = Kind.FULL
    recommenders: Collection[str] | None = None  # None selects them by the dataset's size
    gated: bool = False  # keep the live model if the candidate is significantly worse
    if_stale: bool = False  # skip the run if the live model is up to date
    is_preliminary: bool = False  # leave `hybrid` its fixed weights; the version is stale at once
    task_id: str = ""  # detects a redelivered task
    is_scheduled: bool = False  # skip the run if one of the same kind is unfinished


def run_training(request: TrainingRequest, progress: ProgressCallback = logger.info) -> TrainingRun:
    """Execute `request`, and return the run, which records the outcome.

    The live model changes only if the run's status is ACTIVATED.
    """
    run = TrainingRun(kind=request.kind, task_id=request.task_id)
    job = _TrainingJob(request, run, progress)
    with freeze_existing_objects(), observe_progress(job.reporter.report_detail):
        execute_run(run, job.execute, is_scheduled=request.is_scheduled, progress=progress)
    if run.status == Status.ACTIVATED:
        progress("Storing embeddings")
        for step in (versions.prune_versions, embed_listings):
            try:
                step()
            except Exception:
                logger.exception("%s failed; its scheduled task will retry", step.__name__)
    return run


class _TrainingJob:
    def __init__(
        self, request: TrainingRequest, run: TrainingRun, progress: ProgressCallback
    ) -> None:
        self.request = request
        self.run = run
        self.progress = progress
        self.reporter = ProgressReporter(self._save_message, progress)
        self.parameters = get_settings(Parameters)

    def execute(self) -> None:
        live_version = ModelVersion.get_active()
        lower_mmap_threshold()
        versions.prune_versions()  # frees the disk space of files that a killed run left
        if self.request.kind == Kind.FULL:
            self._train_full_model(live_version)
        elif live_version is None:
            finish_run(self.run, Status.SKIPPED, "There is no live model to update.")
        else:
            self._refresh_component(live_version)

    def _train_full_model(self, live_version: ModelVersion | None) -> None:
        recommenders = select_recommenders_to_train(self.request.recommenders)
        text_encoder = fetch_text_encoder(self.progress)
        if self.request.if_stale and live_version and is_up_to_date(live_version, recommenders):
            finish_run(self.run, Status.SKIPPED, f"{live_version} is up to date.")
            return
        self._wait_for_compaction()
        is_gated = self.request.gated and get_settings(GateOptions).gate_days > 0
        arguments = StageArguments(
            until=time.time(),
            trains_ranker=needs_ranker(recommenders) and not self.request.is_preliminary,
            gate_version=live_version.number if live_version and is_gated else None,
        )
        scheduler = StageScheduler(self.run, arguments, self.reporter)
        try:
            has_ranker_stage = arguments.trains_ranker or arguments.gate_version
            scheduler.offer_stages(STAGES.values() if has_ranker_stage else [CLUSTERS_STAGE])
            data = TrainingData()
            trained = self._train_artifacts(scheduler, data, recommenders, text_encoder)
            gate_result = scheduler.get_result(RANKER_STAGE, data).gate_result
        finally:
            scheduler.withdraw_stages()
        self.run.trial = asdict(gate_result) if gate_result else None
        if trained is None:
            finish_run(self.run, Status.REJECTED, f"{live_version} stays live. {gate_result}")
            if (streak := load_rejection_streak()) and streak.is_overdue:
                logger.error("%s %s", streak, self.run.message)
            return
        event_times = data.history.events.slice_by_time(-np.inf, data.loaded_at).time
        trained_until = datetime.fromtimestamp(event_times[-1], UTC) if len(event_times) else None
        version = ModelVersion(
            recommenders=recommenders,
            spaces=list(trained[0].model.spaces),
            parameters=get_training_settings(is_preliminary=self.request.is_preliminary),
            listing_count=len(find_unique_values(data.dataset.listings.key)),
            event_count=data.event_count,
            trained_until=trained_until,
            time_offset=data.time_offset,
            cursor=data.cursor,
        )
        del data, event_times
        self._publish_version(version, *trained, version.cursor, live_version, gate_result)

    def _train_artifacts(
        self,
        scheduler: StageScheduler,
        data: TrainingData,
        recommenders: Collection[str],
        text_encoder: TextEncoder | None,
    ) -> tuple[ModelArtifact, IndexArtifact] | None:
        """Return the model and its index, or None if the gate rejects the candidate."""
        if not scheduler.is_claimed(RANKER_STAGE):
            # No worker is idle. The stages run first, so that they need no memory beside the index.
            if scheduler.get_result(RANKER_STAGE, data).is_rejected:
                return None
            if not scheduler.is_claimed(CLUSTERS_STAGE):
                scheduler.get_result(CLUSTERS_STAGE, data)

        until = data.loaded_at
        report_step = self.reporter.report_step
        model = train_content_model(data.history, until, recommenders, self.parameters, report_step)
        model = replace(model, text_encoder=text_encoder)
        report_step("Building the index")
        # The collaborative model reads the index's counters, so later events are added after it.
        earlier_dataset = replace(
            data.dataset, events=data.dataset.events.slice_by_time(-np.inf, until)
        )
        index = IndexArtifact.build(ModelArtifact(model), earlier_dataset)

        if not scheduler.is_claimed(CLUSTERS_STAGE):
            scheduler.get_result(CLUSTERS_STAGE, data)
        ranker_result = scheduler.get_result(RANKER_STAGE, data)
        if ranker_result.is_rejected:
            return None
        model = replace(model, ranker=ranker_result.ranker)
        model = complete_model(
            model, data.history, until, recommenders, self.parameters, report_step, index.state
        )
        index.state.set_completed_model(model)
        index.state.record_events(data.dataset.events.slice_by_time(until, np.inf))
        clusters = scheduler.get_result(CLUSTERS_STAGE, data)
        return ModelArtifact(model, clusters), replace(index, clusters=clusters)

    def _refresh_component(self, live_version: ModelVersion) -> None:
        """Publish a copy of `live_version` with new clusters or category similarities."""
        artifact = load_model(live_version)
        self._wait_for_compaction()
        data = TrainingData()
        if self.request.kind == Kind.CLUSTERS:
            arguments = StageArguments(data.loaded_at)
            clusters = CLUSTERS_STAGE.compute(data, arguments, self.reporter.report_step)
            artifact = replace(artifact, clusters=clusters)
        else:
            similarity = self._train_category_similarity(data)
            model = replace(artifact.model, category_similarity=similarity)
            artifact = replace(artifact, model=model)
        version = copy(live_version)
        version.pk = None
        version._state.adding = True
        version.refresh_of = live_version.training_number
        self.reporter.report_step("Building the index")
        index_artifact = IndexArtifact.build(artifact, data.dataset)
        cursor = data.cursor
        del data
        self._publish_version(version, artifact, index_artifact, cursor, live_version)

    def _train_category_similarity(self, data: TrainingData) -> CategorySimilarity:
        self.reporter.report_step("Training category similarities")
        dataset = data.history.get_dataset_before(data.loaded_at)
        corpus = Corpus.from_dataset(dataset, self.parameters)
        return train_category_similarity(corpus.event_sessions, corpus.event_categories)

    def _wait_for_compaction(self) -> None:
        """A running compaction holds the catalog in memory too."""
        self.reporter.report_step("Loading the log")
        with acquire_lock(LockId.COMPACTION):
            pass

    def _publish_version(
        self,
        version: ModelVersion,
        artifact: ModelArtifact,
        index_artifact: IndexArtifact,
        cursor: str,
        live_version: ModelVersion | None,
        gate_result: GateResult | None = None,
    ) -> None:
        """Store both artifacts, verify them, and replace `live_version`."""
        self.reporter.report_step("Saving")
        try:
            with acquire_lock(LockId.STORING, shared=True):
                version.artifact = artifact_store.store_artifact(
                    artifact, artifact_store.MODEL_KIND
                )
                index_ref = artifact_store.store_artifact(index_artifact, artifact_store.INDEX_KIND)
                index = PublishedIndex(
                    cursor=cursor,
                    artifact=index_ref,
                    text_model=index_artifact.text_model_name,
                )
                self.reporter.report_step("Verifying the saved index")
                warm_up_index(artifact_store.fetch_artifact(IndexArtifact, index_ref))
                version.created_at = timezone.now()
                with transaction.atomic():
                    versions.activate_version(version, index, replacing=live_version)
                    self.run.version = version
                    message = f"{version} is live. {gate_result or ''}".strip()
                    finish_run(self.run, Status.ACTIVATED, message)
        except Exception:
            self.run.version = None
            with suppress(Exception):  # so that the first error is the one reported
                versions.prune_versions()
            raise

    def _save_message(self, message: str) -> None:
        self.run.message = message
        self.run.save(update_fields=["message"])
