"""Tasks that make a model version. Each is recorded as a `TrainingRun`."""

from typing import Annotated, Any

from celery import Task, shared_task

from recommender.core.data.option_constraints import Constraint, RowId
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import TaskRun, TrainingRun
from recommender.services.schedules.task_runs import TaskOutcome

RecommenderNames = Annotated[
    list[str] | None,
    Constraint(
        f"a list of recommender names ({', '.join(RECOMMENDERS)})",
        lambda names: set(names or ()) <= RECOMMENDERS.keys(),
    ),
]


class TrainingFailedError(Exception):
    """Makes the task count as failed. The run has the details."""


@shared_task(name="recommender.retrain", bind=True)
def retrain(
    task: Task, recommenders: RecommenderNames = None, gated: bool = True, if_stale: bool = False
) -> TaskOutcome:
    return _run_training(task, recommenders=recommenders, gated=gated, if_stale=if_stale)


@shared_task(name="recommender.rebuild_category_similarities", bind=True)
def rebuild_category_similarities(task: Task) -> TaskOutcome:
    return _run_training(task, kind=TrainingRun.Kind.CATEGORIES)


@shared_task(name="recommender.rebuild_clusters", bind=True)
def rebuild_clusters(task: Task) -> TaskOutcome:
    return _run_training(task, kind=TrainingRun.Kind.CLUSTERS)


@shared_task(name="recommender.train_stage")
def train_stage(stage_id: RowId) -> None:
    """Run a stage that a training has offered, unless that has run it by now."""
    from recommender.services.training import stage_scheduling

    stage_scheduling.run_offered_stage(stage_id)


def _run_training(task: Task, **request_fields: Any) -> TaskOutcome:
    from recommender.services.training import retraining  # loads the numerical stack

    request = retraining.TrainingRequest(
        **request_fields,
        task_id=task.request.id or "",
        is_scheduled="celery_beat_task" in (task.request.headers or {}),
    )
    run = retraining.run_training(request)
    if run.status == TrainingRun.Status.FAILED:
        raise TrainingFailedError(run.message)
    is_activated = run.status == TrainingRun.Status.ACTIVATED
    return TaskOutcome(TaskRun.Status.DONE if is_activated else run.status, run.message)
