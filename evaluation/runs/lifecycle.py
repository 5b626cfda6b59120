"""Creates and finishes evaluation runs, and deletes their temporary artifacts."""

from dataclasses import asdict

from django.core.files.storage import storages
from django.db import transaction
from django.db.models import QuerySet

from evaluation.models import EvaluationRun, RunShard
from evaluation.replay.protocol import ReplayProtocol
from evaluation.replay.summary import ReplaySummary
from recommender.core.data.parameters import Parameters
from recommender.services.registry.artifact_store import delete_artifact

DATABASE_SOURCE = "the stored log"  # a summary's `source`, where a directory gives its name
_ARTIFACT_PREFIX = "replay"


def create_run(protocol: ReplayProtocol, parameters: Parameters) -> EvaluationRun:
    return EvaluationRun.objects.create(protocol=asdict(protocol), parameters=asdict(parameters))


def get_protocol(run: EvaluationRun) -> ReplayProtocol:
    return ReplayProtocol(**{**run.protocol, "recommenders": tuple(run.protocol["recommenders"])})


def filter_unfinished(run_id: int) -> QuerySet[EvaluationRun]:
    return EvaluationRun.objects.filter(pk=run_id).filter_unfinished()


def complete_run(run_id: int, summary: ReplaySummary) -> None:
    _finish_run(run_id, EvaluationRun.Status.DONE, summary=summary)


def fail_run(run_id: int, message: str) -> None:
    _finish_run(run_id, EvaluationRun.Status.FAILED, message=message)


def cancel_run(run_id: int) -> None:
    _finish_run(run_id, EvaluationRun.Status.CANCELLED)


def get_artifact_kind(run_id: int) -> str:
    return f"{_ARTIFACT_PREFIX}-{run_id}"


def delete_unused_artifacts() -> None:
    """Delete the artifacts of finished or deleted runs, including those left by killed workers."""
    try:
        artifact_names, _ = storages["artifacts"].listdir("")
    except FileNotFoundError:
        return
    run_ids = EvaluationRun.objects.filter_unfinished().values_list("pk", flat=True)
    used_prefixes = tuple(f"{get_artifact_kind(run_id)}-" for run_id in run_ids)
    for name in artifact_names:
        if name.startswith(f"{_ARTIFACT_PREFIX}-") and not name.startswith(used_prefixes):
            delete_artifact(name)


@transaction.atomic
def _finish_run(run_id: int, status: str, **fields: object) -> None:
    """Set `status` and `fields`, unless the run has already finished."""
    if EvaluationRun.objects.filter(pk=run_id).mark_finished(status, log=None, **fields):
        RunShard.objects.filter(run=run_id).delete()
    transaction.on_commit(delete_unused_artifacts, robust=True)
