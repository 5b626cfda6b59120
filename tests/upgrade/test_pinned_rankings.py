"""The model stored by release 0.1.0 gives the pinned lists, scores and reasons.

After an intended change of ranking, run it with UPDATE_PINNED_RANKINGS=1 and review the diff.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installation import Installation
from tests.support.processes import REPOSITORY_ROOT

PINNED_PATH = Path(__file__).with_name("pinned_rankings.jsonl")


def parse_lists(text):
    return dict(map(json.loads, text.splitlines()))


def test_the_stored_model_gives_the_pinned_lists(restored_environment):
    installation = Installation(restored_environment["AUCTION_RECS_HOME"], **restored_environment)
    assert installation.run_command("migrate").returncode == 0
    command = [sys.executable, "-m", "tests.upgrade.dump_rankings"]
    output = subprocess.check_output(
        command, cwd=REPOSITORY_ROOT, env=installation.environment, encoding="utf-8"
    )
    if os.environ.get("UPDATE_PINNED_RANKINGS"):
        PINNED_PATH.write_text(output, encoding="utf-8")
    actual, expected = parse_lists(output), parse_lists(PINNED_PATH.read_text(encoding="utf-8"))
    assert list(actual) == list(expected)
    for label, items in expected.items():
        # The order of a float32 sum depends on the processor.
        assert actual[label] == [
            [item_id, pytest.approx(score, rel=1e-4, abs=1e-5), *reason]
            for item_id, score, *reason in items
        ], label
    network_ids, heuristic_ids = (
        [item[0] for item in actual[label]]
        for label in ("hybrid u0", "hybrid u0 without the network")
    )
    assert network_ids != heuristic_ids
