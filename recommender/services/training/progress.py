"""Reports a training's steps, and how far a long one is."""

import time
from collections.abc import Callable

from django.db import connection

from recommender.core.training.trainer import ProgressCallback
from recommender.services.runtime.memory import release_free_memory

_DETAIL_INTERVAL_SECONDS = 5


class ProgressReporter:
    """Passes each message to `save_message`, which writes to the database, and to `progress`."""

    def __init__(self, save_message: Callable[[str], object], progress: ProgressCallback) -> None:
        self._save_message = save_message
        self._progress = progress
        self._step = ""
        self._reported_at = time.monotonic()

    def report_step(self, step: str) -> None:
        release_free_memory()
        self._step = step
        self._save_message(step)
        self._report_message(step)

    def report_detail(self, detail: str) -> None:
        """Report "<step> (<detail>)", unless the previous message is recent."""
        if time.monotonic() - self._reported_at >= _DETAIL_INTERVAL_SECONDS:
            message = f"{self._step} ({detail})"
            if not connection.in_atomic_block:  # the dataset's snapshot is read-only
                self._save_message(message)
            self._report_message(message)

    def _report_message(self, message: str) -> None:
        self._progress(message)
        self._reported_at = time.monotonic()
