"""Beat's scheduler. It leaves out invalid rows, so that they cannot stop the other schedules."""

import logging
from typing import Any

from django.db import Error
from django_celery_beat.models import PeriodicTask, PeriodicTasks
from django_celery_beat.schedulers import DatabaseScheduler, ModelEntry

from recommender.services.schedules.time_zones import apply_site_time_zone
from recommender.services.schedules.validation import find_schedule_error

logger = logging.getLogger(__name__)


class _Entry(ModelEntry):  # type: ignore[misc]
    def __init__(self, model: PeriodicTask, app: Any = None) -> None:
        # These could replace the task's name, or route its message to no queue.
        model.headers = "{}"
        model.exchange = model.routing_key = model.priority = None
        model.queue = model.queue or None
        super().__init__(model, app)

    def save(self) -> None:
        """Write only beat's own fields, so that `date_changed` is the operator's last change."""
        PeriodicTask.objects.filter(pk=self.model.pk).update(
            last_run_at=self.model.last_run_at, total_run_count=self.model.total_run_count
        )


class ValidatingScheduler(DatabaseScheduler):  # type: ignore[misc]
    Entry = _Entry

    def install_default_entries(self, data: object) -> None:
        """Omit celery.backend_cleanup, since there is no result backend."""
        PeriodicTasks.update_changed()  # without this row, beat would miss the first change

    def all_as_schedule(self) -> dict[str, ModelEntry]:
        try:
            apply_site_time_zone()
            entries = map(self._build_entry, PeriodicTask.objects.filter(enabled=True))
            return {entry.name: entry for entry in entries if entry}
        except Error:
            logger.exception("The schedules could not be reloaded, so the loaded ones stay in use")
            return self._schedule or {}

    def _build_entry(self, schedule: PeriodicTask) -> ModelEntry | None:
        if error := find_schedule_error(schedule):
            logger.error("The schedule %r cannot run: %s", schedule.name, error)
            return None
        return self.Entry(schedule, app=self.app)
