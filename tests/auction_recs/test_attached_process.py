"""Ctrl-C during one of the subprocesses of `up`."""

import signal
import sys

import pytest

from auction_recs.embedded import attached_process
from auction_recs.embedded.attached_process import start_attached_process


@pytest.fixture(autouse=True)
def run_source_code(monkeypatch):
    monkeypatch.setattr(attached_process, "PYTHON", [sys.executable, "-c"])


def test_child_that_ignores_its_stdin_is_killed_before_the_interrupt_propagates(monkeypatch):
    monkeypatch.setattr(attached_process, "_STOP_TIMEOUT_SECONDS", 0.1)
    with (
        pytest.raises(KeyboardInterrupt),
        start_attached_process("import time; time.sleep(20)") as child,
    ):
        raise KeyboardInterrupt
    assert child.returncode == -signal.SIGKILL


def test_child_survives_an_interrupt_before_it_has_attached():
    with start_attached_process("import os, signal; os.kill(os.getpid(), signal.SIGINT)") as child:
        assert child.wait() == 0
