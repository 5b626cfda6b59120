"""Tasks that aggregate experiment results and the query coverage of alternatives."""

from celery import shared_task

from recommender.core.data.option_constraints import RowId
from recommender.services.experiments import coverage, results


@shared_task(name="recommender.count_experiments")
def count_experiments() -> None:
    results.refresh_due_results()
    coverage.aggregate_coverage()


@shared_task(name="recommender.refresh_experiment")
def refresh_experiment(experiment_id: RowId) -> None:
    results.refresh_results(experiment_id, recount_all_days=True)


@shared_task(name="recommender.count_coverage")
def count_coverage() -> None:
    coverage.aggregate_coverage()
