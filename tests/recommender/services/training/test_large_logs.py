"""Streaming of older events, and stages on workers. A thread stands in for a worker's process."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event as ThreadEvent
from threading import current_thread, main_thread

import pytest
from django.db import OperationalError, connection
from kombu.exceptions import OperationalError as BrokerError

from recommender.core.model.serving_state import ServingState
from recommender.core.structures.hashing import hash_id
from recommender.models import Event, TrainingStage
from recommender.services.changefeed.stored_dataset import load_bounded_dataset
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.live import reset_runtime
from recommender.services.registry import artifact_store
from recommender.services.registry.artifact_types import IndexArtifact
from recommender.services.registry.compaction import compact_index, load_model
from recommender.services.training import progress, retraining, stage_scheduling, stages
from recommender.services.training.retraining import TrainingRequest, run_training
from recommender.services.training.stage_scheduling import run_offered_stage
from tests.support.seeded_site import recommend_item_ids

pytestmark = pytest.mark.usefixtures("seeded_site")


def test_only_the_newest_events_are_in_memory_and_the_lists_are_the_same(train, options):
    def compute_lists():
        compact_index()
        reset_runtime()
        return [
            recommend_item_ids(user_id, recommender)
            for user_id in ("buyer1", "stranger")
            for recommender in ("hybrid", "trending")
        ]

    train("hybrid")
    expected = compute_lists()
    options(MAX_EVENTS_IN_MEMORY=100)
    dataset, _, event_count = load_bounded_dataset()
    assert (len(dataset.events), len(dataset.archive), event_count) == (100, 540, 640)
    assert dataset.archive.last_time < dataset.events.time[0]
    assert compute_lists() == expected
    assert train("hybrid").event_count == 640


def test_an_event_from_a_clock_that_is_ahead_reaches_the_index_but_not_the_model(
    train, monkeypatch
):
    def count_users(state: ServingState):
        return len(state.activity.users.encoder)

    def complete_model(*arguments):
        user_counts.append(count_users(arguments[-1]))
        return original(*arguments)

    user_counts = []
    original = retraining.complete_model
    monkeypatch.setattr(retraining, "complete_model", complete_model)
    ingest_events([{"user_id": "early", "timestamp": time.time() + 500, "item_id": "0-0"}])
    version = train("hybrid")
    index = artifact_store.fetch_artifact(IndexArtifact, version.indexes.get().artifact)
    assert (user_counts, count_users(index.state)) == ([40], 41)
    assert version.trained_until < Event.objects.latest("timestamp").timestamp


def test_long_steps_report_how_far_they_are(monkeypatch):
    monkeypatch.setattr(progress, "_DETAIL_INTERVAL_SECONDS", 0)
    messages = []
    assert run_training(TrainingRequest(recommenders=()), messages.append).status == "activated"
    assert {"Loading the log (640 events)", "Building the index (listings, 0%)"} <= set(messages)


class ThreadWorker:
    """Takes the clusters stage as soon as it is offered, and calls `on_start` within it."""

    def __init__(self, executor):
        self.executor = executor
        self.on_start = lambda: None
        self.future = None
        self.started = ThreadEvent()
        self.is_awaited = ThreadEvent()
        self.trainers = []  # "training" or "worker", for each call of `learn_clusters`

    def send_task(self, name, arguments):
        def run_task():
            with closing(connection):
                try:
                    run_offered_stage(*arguments)
                finally:
                    self.started.set()

        assert name == "recommender.train_stage"
        self.future = self.executor.submit(run_task)
        assert self.started.wait(60)

    def observe_progress(self, message):
        if message.startswith("Waiting for the worker"):
            self.is_awaited.set()

    def record_call(self):
        is_worker = current_thread() is not main_thread()
        self.trainers.append("worker" if is_worker else "training")
        if is_worker:
            self.started.set()
            assert self.is_awaited.wait(60)
            self.on_start()


@pytest.fixture
def worker(options, settings, monkeypatch):
    def learn_clusters(*arguments):
        worker.record_call()
        return original(*arguments)

    options(PARALLEL_TRAINING_EVENTS=0)
    settings.EMBEDDED_BROKER = None
    original = stages.learn_clusters
    monkeypatch.setattr(stages, "learn_clusters", learn_clusters)
    with ThreadPoolExecutor(1) as executor:
        worker = ThreadWorker(executor)
        monkeypatch.setattr(stage_scheduling, "current_app", worker)
        yield worker


def assert_training_finishes(worker, store):
    run = run_training(TrainingRequest(recommenders=()), worker.observe_progress)
    assert run.status == "activated", run.message
    assert load_model(run.version).clusters.count_matching("theme1word1")
    assert not TrainingStage.objects.exists()
    assert not list(store.glob(f"{artifact_store.STAGE_KIND}*"))


def test_a_stage_that_a_worker_has_claimed_is_awaited_and_not_repeated(worker, store):
    assert_training_finishes(worker, store)
    worker.future.result()
    assert worker.trainers == ["worker"]


def test_the_stage_of_a_worker_that_dies_is_run_by_the_training(worker, store):
    def drop_connection():
        connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

    worker.on_start = drop_connection
    assert_training_finishes(worker, store)
    assert isinstance(worker.future.exception(), OperationalError)
    assert worker.trainers == ["worker", "training"]


def test_a_task_that_starts_after_its_training_has_run_the_stage_does_nothing(worker, store):
    queued = []
    worker.send_task = lambda _, arguments: queued.append(arguments)
    worker.observe_progress = lambda step: (
        step == "Building the index" and (run_offered_stage(*queued.pop()))
    )
    assert_training_finishes(worker, store)
    assert (queued, worker.trainers) == ([], ["training"])


def test_a_worker_with_other_settings_declines(worker, store):
    def send_task(name, arguments):
        offer = TrainingStage.objects.get()
        TrainingStage.objects.update(settings=offer.settings | {"seed": hash_id("other")})
        ThreadWorker.send_task(worker, name, arguments)

    worker.send_task = send_task
    assert_training_finishes(worker, store)
    assert worker.trainers == ["training"]


def test_training_needs_no_broker(worker, store):
    def send_task(*_):
        raise BrokerError("connection refused")

    worker.send_task = send_task
    assert_training_finishes(worker, store)
    assert worker.trainers == ["training"]
