"""The stages that build a workspace. Each runs in its own process, and records its cost.

Imports are local, so that a stage's peak memory includes only the modules that it needs.
"""

import resource
import shutil
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.db import connection
from django.db.models import Max

from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError
from recommender.conf import get_settings
from recommender.models import Event, Listing, ModelVersion, TrainingRun
from recommender.services.db.sql import open_cursor

WORD2VEC_DIRECTORY = "words"  # holds a model with `w2v`, if the served model lacks it

type StageRecord = dict[str, Any]


class _StageTimer:
    def __init__(self) -> None:
        self._started_at = time.monotonic()
        self.steps: dict[str, float] = {}  # seconds from the start to each step's last report

    def record_step(self, step: str) -> None:
        seconds = round(time.monotonic() - self._started_at, 2)
        if step not in self.steps:
            sys.stderr.write(f"{seconds:8.1f} s  {step}\n")
        self.steps[step] = seconds

    def get_record(self) -> StageRecord:
        return {
            "seconds": time.monotonic() - self._started_at,
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
            "steps": self.steps,
            "on": f"{datetime.now(UTC):%F %R} UTC",
        }


def build_stage(config: BenchmarkConfig, stage: str) -> StageRecord:
    sys.stderr.write(f"Building the stage {stage!r} in {config.directory}\n")
    return _STAGE_BUILDERS[stage](config)


def _build_data(config: BenchmarkConfig) -> StageRecord:
    from evaluation.simulator.marketplace import simulate

    if not config.data_directory:
        simulate(config.directory / "data", config.marketplace_size)
    return {"folder": config.data_directory or str(config.directory / "data")}


def _build_database(config: BenchmarkConfig) -> StageRecord:
    from recommender.services.ingestion.file_import import ImportOptions, import_paths

    connection.ensure_connection()
    timer = _StageTimer()
    now = datetime.now(UTC)
    report = import_paths(
        [config.stage_records["data"]["folder"]],
        ImportOptions(shift_to_now=True),
        lambda table, _: timer.record_step(table),
    )
    record = timer.get_record()
    _vacuum_and_checkpoint()
    last_event = Event.objects.aggregate(id=Max("id"), at=Max("timestamp"))
    return record | {
        "events": report.events.changed,
        "listings": report.listings.changed,
        "rejected": report.rejects.count,
        "live_listings": Listing.objects.live(max(now, last_event["at"])).count(),
        "last_event": last_event["id"],
        "ends": last_event["at"].timestamp(),
    }


def _build_model(config: BenchmarkConfig) -> StageRecord:
    from evaluation.benchmarks.harness.database_state import reopen_listings, restore_database

    restore_database(config)
    reopen_listings(config, reindex=False)
    record = time_training(TrainingRun.Kind.FULL)
    _vacuum_and_checkpoint()
    return record


def time_training(kind: str) -> StageRecord:
    """Run a gated training of `kind`, as the schedule does. The peak memory is the process's."""
    from recommender.services.training.retraining import TrainingRequest, run_training

    timer = _StageTimer()
    run = run_training(TrainingRequest(kind, gated=True), timer.record_step)
    record = timer.get_record()
    if run.status != TrainingRun.Status.ACTIVATED or run.version is None:
        raise BenchmarkError(f"Training ended with status {run.status}: {run.message}")
    return record | {"recommenders": run.version.recommenders, "trial": run.trial}


def _build_word2vec(config: BenchmarkConfig) -> StageRecord:
    """Train `w2v` separately, so that training time and serving memory reflect the defaults."""
    from recommender.core.data.parameters import Parameters
    from recommender.core.model import artifacts
    from recommender.core.training.replayer import PointInTimeDataset
    from recommender.core.training.trainer import train_model
    from recommender.services.changefeed.stored_dataset import load_dataset

    shutil.rmtree(config.directory / WORD2VEC_DIRECTORY, ignore_errors=True)
    timer = _StageTimer()
    if not ModelVersion.objects.filter(is_active=True, spaces__contains=["w2v"]).exists():
        model = train_model(
            PointInTimeDataset(load_dataset()[0]),
            time.time(),
            ["w2v"],
            get_settings(Parameters),
            timer.record_step,
        )
        artifacts.save_artifact(model, config.directory / WORD2VEC_DIRECTORY)
    return timer.get_record()


def _vacuum_and_checkpoint() -> None:
    """Do the maintenance that PostgreSQL would otherwise start during a measurement."""
    with open_cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")


_STAGE_BUILDERS: dict[str, Callable[[BenchmarkConfig], StageRecord]] = {
    "data": _build_data,
    "database": _build_database,
    "model": _build_model,
    "words": _build_word2vec,
}
