"""Imports and trains for `up`, in a subprocess so that the memory is freed afterwards."""

import json
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import django
from django.conf import settings
from django.core.management import CommandError
from django.db import OperationalError

from auction_recs.embedded.attached_process import attach_to_parent, start_attached_process
from auction_recs.embedded.startup_progress import Stage, StartupProgress
from auction_recs.fast_exit import skip_final_collection

if TYPE_CHECKING:
    from recommender.services.training.retraining import TrainingRequest

type _Reporter = Callable[[str], None]


@dataclass(frozen=True)
class PreparationRequest:
    started_at: float
    data_path: str | None  # None selects the demo
    shift_to_now: bool


def run_preparation_subprocess(request: PreparationRequest) -> None:
    """Block until done."""
    with start_attached_process(__name__, json.dumps(asdict(request))) as child:
        exit_code = child.wait()
    if exit_code < 0:
        raise CommandError(
            "Importing or training was killed, possibly because it ran out of memory."
        )
    if exit_code:
        raise SystemExit(exit_code)  # the child has printed the error


def _import_and_train(request: PreparationRequest) -> None:
    progress = StartupProgress(request.started_at)
    report = progress.report_step
    with progress.show_stage(Stage.IMPORT):
        skip_final_collection()
        django.setup()
        from recommender.services.registry.text_model_cache import cache_text_model

        # The training repeats a failed download, and reports the cause.
        download = threading.Thread(target=cache_text_model, args=[lambda _: None], daemon=True)
        download.start()
        _import_data(request, progress)
        if download.is_alive():
            report("Fetching the text model")
            download.join()
    with progress.show_stage(Stage.TRAINING):
        if request.data_path is None:
            train_first_model(report)
        else:
            train_if_stale(report)


def _import_data(request: PreparationRequest, progress: StartupProgress) -> None:
    from auction_recs.embedded.initial_import import import_if_changed
    from evaluation.demo import prepare_demo

    if request.data_path is None:
        prepare_demo(progress.report_step)
    else:
        import_if_changed(
            Path(request.data_path),
            shift_to_now=request.shift_to_now,
            home=settings.HOME_DIR,
            progress=progress,
        )


def train_first_model(report: _Reporter) -> None:
    """Train what the first page needs, unless a model is live. A worker trains the rest."""
    from recommender.models import ModelVersion
    from recommender.services.training.retraining import TrainingRequest

    if ModelVersion.get_active() is None:
        report("Training what the first page needs")
        _run_training(TrainingRequest(recommenders=["tfidf"], is_preliminary=True), report)


def train_if_stale(report: _Reporter) -> None:
    """Train behind the gate, so that a restart cannot activate a model that it rejects."""
    from recommender.services.training.retraining import TrainingRequest

    report("Training, unless the active model covers the data")
    _run_training(TrainingRequest(if_stale=True, gated=True), report)


def _run_training(request: TrainingRequest, report: _Reporter) -> None:
    from recommender.models import ModelVersion, TrainingRun
    from recommender.services.registry.artifact_store import is_store_available
    from recommender.services.training.retraining import run_training

    run = run_training(request, report)
    outcome = f"{run.get_status_display()}. {run.message}"
    # The web processes load the live model once the store is back.
    if run.status == TrainingRun.Status.FAILED and (
        ModelVersion.get_active() is None or is_store_available()
    ):
        raise CommandError(outcome)
    report(outcome)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    attach_to_parent()
    try:
        _import_and_train(PreparationRequest(**json.loads(sys.argv[1])))
    except (CommandError, OperationalError) as error:
        sys.exit(f"{type(error).__name__}: {error}")
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    main()
