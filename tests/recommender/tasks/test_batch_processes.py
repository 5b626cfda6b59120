"""`recommend_batch` with a real worker, a real kill and real subprocesses."""

import csv
import os
import subprocess
import sys
from collections import Counter
from io import StringIO

import pytest
from django.core.management import call_command

from recommender.models import BatchJob
from recommender.services.batch import lifecycle, runner, subprocesses
from recommender.services.db.locks import try_lock
from tests.support.batches import record_computed_ids
from tests.support.processes import build_node_environment, purge_task_queues, run_worker
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fresh_runtime", "seeded_site")

USER_IDS = sorted(f"buyer{number}" for number in range(40))
LIST_SIZE = 250  # gives two shards of 20 users
# The command stops once it has enqueued the task, so only the worker computes lists.
STALLED_COMMAND = """
import signal, sys, django
django.setup()
from django.core.management import call_command
from recommender.services.batch import runner
runner.compute_shards = lambda job: signal.pause()
call_command("recommend_batch", *sys.argv[1:])
"""


@pytest.fixture
def computed_ids(monkeypatch):
    return record_computed_ids(monkeypatch)


def assert_is_complete(path):
    with path.open(newline="") as file:
        row_counts = Counter(row["user_id"] for row in csv.DictReader(file))
    assert list(row_counts.items()) == [(user_id, LIST_SIZE) for user_id in USER_IDS]


def test_a_killed_command_resumes_with_the_shard_of_a_worker(computed_ids, tmp_path):
    arguments = [tmp_path / "lists.csv", f"-n{LIST_SIZE}"]
    purge_task_queues()
    command = [sys.executable, "-c", STALLED_COMMAND, *arguments]
    with subprocess.Popen(command, env=build_node_environment()) as process:
        try:
            job = wait_until(BatchJob.objects.first, 300)
            with try_lock(f"batch {job.pk} shard 20"), run_worker("evaluation"):
                wait_until(BatchJob.objects.filter(done_count=20).exists, 300)
        finally:
            process.kill()
    wait_until(lambda: lifecycle.is_interrupted(job))
    assert not arguments[0].exists()

    progress = StringIO()
    call_command("recommend_batch", *arguments, stdout=StringIO(), stderr=progress)
    assert f"Resuming job {job.pk}: 20 of 40 users" in progress.getvalue()
    assert computed_ids == USER_IDS[20:]
    assert_is_complete(arguments[0])


def test_a_subprocess_computes_shards_without_a_worker(computed_ids, tmp_path, monkeypatch):
    def wait_for_subprocess(_):
        wait_until(BatchJob.objects.filter(done_count=len(USER_IDS)).exists, 300)

    monkeypatch.setattr(subprocesses, "_MIN_USERS_PER_PROCESS", 20)
    monkeypatch.setattr(os, "environ", build_node_environment())
    path = tmp_path / "lists.csv"
    callbacks = runner.BatchCallbacks(enqueue_task=wait_for_subprocess)
    runner.run_batch(path, lifecycle.BatchOptions(LIST_SIZE), callbacks, process_count=2)
    assert not computed_ids
    assert_is_complete(path)
