import json
from importlib.util import find_spec
from io import StringIO
from unittest.mock import Mock

import pytest
from django.core.management import call_command

from evaluation import tasks
from evaluation.models import EvaluationRun
from evaluation.replay.evaluated_models import EvaluatedModels
from evaluation.replay.protocol import ALL_RECOMMENDERS, COLLABORATIVE_BASELINES, ReplayProtocol
from evaluation.runs import lifecycle, sharding
from evaluation.runs.serialization import SerializedDataset
from recommender.core.model import artifacts
from recommender.files.folder import read_log
from recommender.services.ingestion.json_ingest import ingest_events
from tests.support.marketplace_files import assert_same_table, write_random_marketplace
from tests.support.processes import purge_task_queues, run_worker
from tests.support.replays import DAY, FIRST_DAY, SMALL_PARAMETERS, replay_summary, strip_timings
from tests.support.waiting import wait_until

RECOMMENDER_NAMES = tuple(
    name
    for name in ALL_RECOMMENDERS
    if name not in COLLABORATIVE_BASELINES or find_spec("implicit")
)
TWO_WINDOWS = {"test_start": FIRST_DAY + 10 * DAY, "test_days": 2, "refit_days": 1}


def wait_until_finished(run):
    return wait_until(
        lambda: EvaluationRun.objects.filter(pk=run.pk).exclude(finished_at=None).first()
    )


@pytest.fixture
def three_shards(settings):
    settings.AUCTION_RECS = {"EVALUATION_SHARD_LISTS": 1, "EVALUATION_MAX_SHARDS": 3}


def test_a_sharded_run_gives_the_same_metrics_as_a_single_process(
    imported_directory, three_shards, list_run_artifacts
):
    run = lifecycle.create_run(ReplayProtocol(RECOMMENDER_NAMES, **TWO_WINDOWS), SMALL_PARAMETERS)
    purge_task_queues()
    with run_worker():
        tasks.enqueue_run(run.pk)
        expected = replay_summary(
            read_log(imported_directory), recommenders=RECOMMENDER_NAMES, **TWO_WINDOWS
        )
        run = wait_until_finished(run)
        wait_until(lambda: not list_run_artifacts())

    assert run.status == "done", run.message
    assert strip_timings(run.summary) == strip_timings(expected)
    assert run.summary["parameters"]["dimensions"] == SMALL_PARAMETERS.dimensions
    assert not run.shards.exists()


def test_each_window_is_trained_once_and_ignores_later_ingestion(
    imported_directory, three_shards, monkeypatch
):
    train = Mock(wraps=EvaluatedModels.train)
    monkeypatch.setattr(EvaluatedModels, "train", train)
    queue = []
    run = lifecycle.create_run(ReplayProtocol(("w2v",), **TWO_WINDOWS), SMALL_PARAMETERS)
    sharding.plan_shards(run.pk, queue.append)
    sharding.plan_shards(run.pk, queue.append)  # delivered twice
    late_events = [
        {"user_id": "u1", "timestamp": FIRST_DAY + 10 * DAY, "item_id": f"i{n}"} for n in range(99)
    ]
    assert ingest_events(late_events).accepted == 99

    progress = []
    while run.shards.exists():
        progress.append(run.percent_done)
        sharding.evaluate_shard(run.pk, queue.pop(0), queue.append)

    assert train.call_count == 2
    assert progress == sorted(progress)
    assert len(set(progress)) == 6
    expected = replay_summary(read_log(imported_directory), recommenders=("w2v",), **TWO_WINDOWS)
    assert strip_timings(wait_until_finished(run).summary) == strip_timings(expected)


def test_a_cancelled_run_stops_and_deletes_its_dataset_copy(
    imported_directory, three_shards, list_run_artifacts
):
    run = lifecycle.create_run(ReplayProtocol(("tfidf",), **TWO_WINDOWS), SMALL_PARAMETERS)
    queue = []
    sharding.plan_shards(run.pk, queue.append)
    assert list_run_artifacts()
    sharding.evaluate_shard(run.pk, queue[0], lambda _: lifecycle.cancel_run(run.pk))
    tasks.evaluate_shard(run.pk, queue[1])

    assert wait_until_finished(run).status == "cancelled"
    assert not list_run_artifacts()


def test_a_run_without_events_fails_with_a_message(db):
    run = lifecycle.create_run(ReplayProtocol(), SMALL_PARAMETERS)
    tasks.plan_shards(run.pk)
    run = wait_until_finished(run)
    assert (run.status, run.message) == ("failed", "There are no events to replay.")


def test_the_command_gives_the_same_metrics_for_the_database_and_the_directory(
    imported_directory, tmp_path
):
    def run_evaluate(*arguments):
        file = tmp_path / "out.json"
        streams = {"stdout": StringIO(), "stderr": StringIO()}
        call_command("evaluate", *arguments, "--recommenders=tfidf", f"--json={file}", **streams)
        return json.loads(file.read_text())

    assert strip_timings(run_evaluate()) == strip_timings(run_evaluate(str(imported_directory)))
    assert strip_timings(EvaluationRun.objects.get().summary) == strip_timings(
        run_evaluate(str(imported_directory))
    )


def test_a_serialized_dataset_round_trips(tmp_path):
    dataset = read_log(write_random_marketplace(tmp_path / "random", 0))
    artifacts.save_artifact(SerializedDataset.from_dataset(dataset), tmp_path / "serialized")
    restored = artifacts.load_artifact(SerializedDataset, tmp_path / "serialized").to_dataset()

    assert restored.categories == list(dataset.categories)
    assert_same_table(restored.listings, dataset.listings)
    assert_same_table(restored.events, dataset.events.drop_impressions())


def test_a_run_whose_process_is_killed_fails_and_does_not_hang(imported_directory):
    run = lifecycle.create_run(ReplayProtocol(("tfidf",)), SMALL_PARAMETERS)
    purge_task_queues()
    with run_worker(include="tests.evaluation.runs.kill_worker"):
        tasks.enqueue_run(run.pk)
        assert "process died" in wait_until_finished(run).message
