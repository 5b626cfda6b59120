from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate

# The modules of `services` that listen for signals.
RECEIVERS = (
    "analytics.attribution",
    "analytics.impressions",
    "analytics.traffic",
    "batch.lifecycle",
    "experiments.coverage",
    "experiments.lifecycle",
    "experiments.results",
    "experiments.user_days",
    "ingestion.temporary_files",
    "ingestion.uploads",
    "registry.redaction_requests",
    "replication.active_requests",
    "runtime.process",
    "schedules.task_runs",
    "schedules.time_zones",
)


class RecommenderConfig(AppConfig):
    name = "recommender"

    def ready(self) -> None:
        for module in RECEIVERS:
            import_module(f"recommender.services.{module}")
        post_migrate.connect(_migrate_artifacts, sender=self)


def _migrate_artifacts(**_: object) -> None:
    from recommender.services.registry.upgrade import migrate_artifacts  # loads NumPy

    migrate_artifacts()
