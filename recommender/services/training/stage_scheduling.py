"""Offers a training's stages to idle workers, and runs those that none has finished.

A worker holds a session-level lock while it runs a stage, so a training waits only for a process
that is alive and at work, and never for a queue.
"""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from celery import current_app
from django.conf import settings
from django.db import Error
from kombu.exceptions import OperationalError as BrokerError

from recommender.conf import get_settings
from recommender.core.model.artifacts import ArtifactError
from recommender.core.structures.progress import observe_progress
from recommender.models import TrainingRun, TrainingStage
from recommender.options import GateOptions, TrainingOptions
from recommender.services.changefeed.backlog import has_more_rows
from recommender.services.db.locks import LockId, acquire_lock, is_lock_held, try_lock
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.recommenders_in_use import get_default_recommender
from recommender.services.runtime.memory import freeze_existing_objects, lower_mmap_threshold
from recommender.services.training.planning import get_training_settings
from recommender.services.training.progress import ProgressReporter
from recommender.services.training.stages import STAGES, Stage, StageArguments, TrainingData

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class _StageWithdrawnError(Exception):
    """The training has ended, so a worker's result is no longer needed."""


class StageScheduler:
    """The training's side. Call `withdraw_stages` when the training ends."""

    def __init__(
        self, run: TrainingRun, arguments: StageArguments, reporter: ProgressReporter
    ) -> None:
        self._run = run
        self._arguments = arguments
        self._reporter = reporter
        self._results: dict[str, Any] = {}

    def offer_stages(self, stages: Iterable[Stage[Any]]) -> None:
        """Queue a task for each of `stages`, unless the log is too small to repay a second load."""
        if not has_more_rows(get_settings(TrainingOptions).parallel_training_events, "event"):
            return
        if settings.EMBEDDED_BROKER and not settings.EMBEDDED_BROKER.is_ready():
            return  # any worker would have started it
        for stage in stages:
            offer = self._run.stages.create(
                name=stage.name, arguments=asdict(self._arguments), settings=_get_stage_settings()
            )
            try:
                current_app.send_task("recommender.train_stage", [offer.pk])
            except BrokerError as error:
                logger.warning("The broker is down, so this process runs every stage: %s", error)
                return

    def is_claimed(self, stage: Stage[Any]) -> bool:
        """Return whether a worker is running `stage`, or has finished it."""
        offers = self._run.stages.filter(name=stage.name)
        return is_lock_held(_get_lock_name(self._run.pk, stage.name)) or (
            offers.filter(artifact__isnull=False).exists()
        )

    def get_result[Result](self, stage: Stage[Result], data: TrainingData) -> Result:
        """Return the result of the worker that has claimed `stage`, or else compute it."""
        if stage.name not in self._results:
            if (new_result := self._fetch_result(stage)) is None:
                new_result = stage.compute(data, self._arguments, self._reporter.report_step)
            self._results[stage.name] = new_result
        result: Result = self._results[stage.name]
        return result

    def withdraw_stages(self) -> None:
        """Stop the workers at their next report. Pruning then deletes their results."""
        with suppress(Error):  # pruning also deletes the stages of a finished run
            self._run.stages.all().delete()

    def _fetch_result[Result](self, stage: Stage[Result]) -> Result | None:
        """Wait for any worker that is running `stage`. Without a result, no other will start."""
        offers = self._run.stages.filter(name=stage.name)
        lock_name = _get_lock_name(self._run.pk, stage.name)
        if is_lock_held(lock_name):
            self._reporter.report_step(f"Waiting for the worker that trains the {stage.name}")
        while True:
            with try_lock(lock_name) as is_acquired:
                if is_acquired:
                    offers.filter(artifact__isnull=True).delete()
                    break
            for message in offers.values_list("message", flat=True):
                self._reporter.report_detail(message)
            time.sleep(_POLL_SECONDS)
        if (offer := offers.first()) is None or offer.artifact is None:
            return None
        try:
            return artifact_store.fetch_artifact(stage.result_type, offer.artifact)
        except ArtifactError as error:
            logger.warning("The worker's %s cannot be read: %s", stage.name, error)
            return None


def run_offered_stage(stage_id: int) -> None:
    """Compute and store the stage `stage_id`, unless it is withdrawn, claimed or finished."""
    offers = TrainingStage.objects.filter(
        pk=stage_id, artifact__isnull=True, run__status=TrainingRun.Status.RUNNING
    )
    if (offer := offers.first()) is None or not is_lock_held(LockId.TRAINING):
        return
    if offer.settings != _get_stage_settings():
        logger.warning("%s is left to its training, whose settings differ from these", offer)
        return

    def save_message(message: str) -> None:
        if not offers.update(message=message):
            raise _StageWithdrawnError

    reporter = ProgressReporter(save_message, logger.info)
    with (
        try_lock(_get_lock_name(offer.run_id, offer.name)) as is_acquired,
        suppress(_StageWithdrawnError),
        observe_progress(reporter.report_detail),
        freeze_existing_objects(),
    ):
        if not is_acquired:
            return
        lower_mmap_threshold()
        reporter.report_step("Loading the log")
        arguments = StageArguments(**offer.arguments)
        result = STAGES[offer.name].compute(TrainingData(), arguments, reporter.report_step)
        with acquire_lock(LockId.STORING, shared=True):
            artifact = artifact_store.store_artifact(result, artifact_store.STAGE_KIND)
            is_needed = offers.update(artifact=artifact)
        if not is_needed:
            versions.prune_versions()


def _get_lock_name(run_id: int, stage_name: str) -> str:
    return f"training {run_id} stage {stage_name}"


def _get_stage_settings() -> dict[str, object]:
    """Return the settings on which the result of a stage depends."""
    return {
        **get_training_settings(),
        **asdict(get_settings(GateOptions)),
        "default_recommender": get_default_recommender(),
        "max_events_in_memory": get_settings(TrainingOptions).max_events_in_memory,
    }
