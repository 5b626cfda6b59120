"""Shows how far `up` has come: as a bar on a terminal, and as periodic lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

_REFRESH_SECONDS = 0.25
_LOG_INTERVAL_SECONDS = 10  # when the output is not a terminal
_STEP_SHARE = 0.1  # of a stage's remainder, since its number of steps depends on the data


class Stage(Enum):
    """The percentages at which each stage starts and ends, as in the demo's first start."""

    SERVERS = 0, 20
    IMPORT = 20, 40
    TRAINING = 40, 90
    WEB = 90, 100


class StartupProgress:
    def __init__(self, started_at: float) -> None:
        self.started_at = started_at  # by the monotonic clock, which processes share
        self._percentage = 0.0
        self._stage_end = 0.0
        self._step = ""
        self._detail = ""
        self._console = Console(soft_wrap=True)  # a printed path or command stays on one line
        self._written_at = time.monotonic()

    def report_step(self, step: str) -> None:
        self._step = step
        self._detail = ""
        self._percentage += _STEP_SHARE * (self._stage_end - self._percentage)
        self._write_line(step)

    def report_detail(self, detail: str) -> None:
        """Show `detail` beside the current step, without writing a line."""
        self._detail = f" ({detail})"

    @contextmanager
    def show_stage(self, stage: Stage) -> Iterator[None]:
        """Show progress until the block ends. Other output appears above the bar."""
        self._percentage, self._stage_end = stage.value
        label = TextColumn("{task.percentage:3.0f}% {task.description}", markup=False)
        bar = Progress(
            SpinnerColumn(),
            BarColumn(),
            label,
            console=self._console,
            auto_refresh=False,
            transient=True,
            disable=not sys.stdout.isatty(),
        )
        stopped = threading.Event()
        thread = threading.Thread(target=self._refresh_until, args=(bar, stopped), daemon=True)
        if not bar.disable:
            bar.start()
            self._console.show_cursor()  # or it would stay hidden if this process were killed
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            if not bar.disable:
                bar.stop()

    def _refresh_until(self, bar: Progress, stopped: threading.Event) -> None:
        task = bar.add_task("", completed=int(self._percentage))
        while not stopped.wait(_REFRESH_SECONDS):
            now = time.monotonic()
            step = self._step + self._detail
            description = f"{now - self.started_at:.0f} s  {step}"
            bar.update(task, completed=self._percentage, description=description, refresh=True)
            if bar.disable and now - self._written_at > _LOG_INTERVAL_SECONDS:
                self._write_line(f"{self._percentage:.0f}%, still at: {step}")

    def _write_line(self, text: str) -> None:
        self._written_at = time.monotonic()
        sys.stdout.write(f"[{self._written_at - self.started_at:5.1f} s] {text}\n")
        sys.stdout.flush()
