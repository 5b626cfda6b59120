"""The progress that `up` shows, on a terminal and in a log."""

import io
import sys
import time

from auction_recs.embedded import startup_progress
from auction_recs.embedded.initial_import import import_if_changed
from auction_recs.embedded.startup_progress import Stage, StartupProgress
from tests.support.waiting import wait_until

HIDE_CURSOR = "\x1b[?25l"
SHOW_CURSOR = "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_terminal_shows_a_bar_with_the_current_step(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setenv("TERM", "xterm")
    progress = StartupProgress(time.monotonic())
    with progress.show_stage(Stage.TRAINING):
        progress.report_step("Importing [red]")
        wait_until(lambda: "45% " in terminal.getvalue())
    bar = terminal.getvalue().rpartition("━")[2]
    assert "Importing [red]" in bar


def test_import_shares_the_bar_and_leaves_the_cursor_visible(db, monkeypatch, tmp_path):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "250")
    source = tmp_path / "items.csv"
    source.write_text("item_id,title\n1,brass telescope\n")
    long_step = "word " * 60
    progress = StartupProgress(time.monotonic())
    with progress.show_stage(Stage.IMPORT):
        import_if_changed(source, shift_to_now=False, home=tmp_path, progress=progress)
        wait_until(lambda: "items.csv (1 listings)" in terminal.getvalue())
        progress.report_step(long_step)
        output = terminal.getvalue()
    assert "Reading" not in output
    assert long_step in output
    assert output.rfind(SHOW_CURSOR) > output.rfind(HIDE_CURSOR)


def test_log_gets_a_plain_line_while_a_step_is_silent(monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(sys, "stdout", log)
    monkeypatch.setattr(startup_progress, "_LOG_INTERVAL_SECONDS", 0)
    progress = StartupProgress(time.monotonic())
    with progress.show_stage(Stage.TRAINING):
        progress.report_step("Training clusters")
        wait_until(lambda: "45%, still at: Training clusters\n" in log.getvalue())
    assert "\x1b" not in log.getvalue()
