"""Real workers and web servers."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import boto3
import pytest
import requests
from django.contrib.auth.models import User
from django.db import connection
from moto.server import ThreadedMotoServer

from recommender.admin.base import reverse_admin_url
from recommender.core.structures.arrays import HOUR
from recommender.models import (
    ApiKey,
    Embedding,
    EmbeddingProgress,
    Event,
    Listing,
    ModelVersion,
    PublishedIndex,
    TaskRun,
    TrainingRun,
)
from recommender.services.db.locks import LockId, acquire_lock, is_lock_held
from recommender.services.serving.api_keys import create_api_key
from recommender.services.training.retraining import TrainingRequest, run_training
from recommender.tasks import maintenance, training
from tests.support.probe_tasks import block_until_released
from tests.support.processes import purge_task_queues, run_web_server, run_worker
from tests.support.seeded_site import ingest_listing, ingest_listings, ingest_sessions, is_served
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def wait_for_runs(count):
    """Return the ended runs, oldest first, once there are `count`."""
    ended = TrainingRun.objects.exclude(finished_at=None).order_by("pk")
    wait_until(lambda: ended.count() >= count, 300)
    return list(ended)


def test_a_training_waits_for_a_compaction_before_it_loads_the_log(seeded_site):
    def train():
        try:
            return run_training(TrainingRequest(recommenders=["tfidf"]))
        finally:
            connection.close()

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT FROM pg_locks WHERE objid = %s AND NOT granted", [compaction])
            return cursor.rowcount

    compaction = LockId.COMPACTION.value
    with ThreadPoolExecutor(1) as thread, acquire_lock(LockId.COMPACTION):
        run = thread.submit(train)
        wait_until(is_waiting)
        assert TrainingRun.objects.get().message == "Loading the log"
    assert run.result().status == "activated"


def test_a_killed_overlapping_or_repeated_run_leaves_the_live_model(seeded_site, train, tmp_path):
    def run_probe_worker():
        return run_worker(include="tests.support.probe_tasks", AUCTION_RECS_REDELIVER_SECONDS="2")

    first = train()
    purge_task_queues()
    for name in ("starts", "finish"):
        (tmp_path / name).touch()
    with (
        acquire_lock(LockId.STORING),
        run_probe_worker(),
    ):  # the lock stops the run just before it saves
        block_until_released.delay(str(tmp_path))
        group = int(wait_until((tmp_path / "starts").read_text))
        task = training.retrain.delay(["lsi"])
        wait_until(TrainingRun.objects.filter(message="Saving").exists, 300)
        assert run_training(TrainingRequest(is_scheduled=True)).status == "skipped"
        ingest_listing("during")
        ingest_sessions(time.time() - HOUR, buyer_count=5)
        acknowledged = Listing.objects.count(), Event.objects.count()
        os.killpg(group, signal.SIGKILL)
    assert ModelVersion.get_active() == first
    assert is_served("during")

    with run_probe_worker() as log_path:
        _, killed, _, redelivered = wait_for_runs(4)
        assert (killed.status, killed.message[:19]) == ("failed", "Saving: Interrupted")
        assert (redelivered.status, redelivered.task_id) == ("activated", task.id)
        assert redelivered.version.spaces == ["lsi"]
        assert (redelivered.version.listing_count, redelivered.version.event_count) == acknowledged
        wait_until(TaskRun.objects.filter(pk=task.id, status="done").exists)
        training.retrain.apply_async(task_id=task.id)
        wait_until(lambda: f"[{task.id}] was delivered again" in log_path.read_text())
    assert ModelVersion.get_active() == redelivered.version


def test_lda_trains_in_a_forked_worker_unlike_gensim_1588(seeded_site):
    purge_task_queues()
    with run_worker():
        training.retrain.delay(["ldaub"])
        (run,) = wait_for_runs(1)
    assert (run.status, run.version.spaces) == ("activated", ["ldaub"])


@pytest.fixture
def bucket():
    """The environment that points a node at an S3-compatible store on loopback, and its keys."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b"
    )
    client.create_bucket(Bucket="models")
    environment = {
        "AUCTION_RECS_S3_BUCKET": "models",
        "AUCTION_RECS_S3_ENDPOINT": endpoint,
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def list_artifact_names():
        listed = client.list_objects_v2(Bucket="models", Prefix="artifacts/", Delimiter="/")
        return {entry["Prefix"].split("/")[1] for entry in listed["CommonPrefixes"]}

    yield environment, list_artifact_names
    server.stop()


def revoke_key_in_console(base_url, key):
    """Log in to the node at `base_url`, which then leads to the confirmation, and confirm."""
    User.objects.create_superuser("olga", password="a long password")
    with requests.Session() as session:
        page = session.get(base_url + reverse_admin_url("apikey_revoke", key.pk))
        for form in ({"username": "olga", "password": "a long password"}, {}):
            token = session.cookies["csrftoken"]
            page = session.post(page.url, form | {"csrfmiddlewaretoken": token})
    assert "is revoked" in page.text


def test_nodes_share_only_the_database_the_broker_and_the_store(
    seeded_site, options, bucket, tmp_path
):
    environment, list_artifact_names = bucket
    options(
        FOLLOW_LIMIT=100,
        BUILD_IN_PLACE_ROWS=10,
        PARALLEL_TRAINING_EVENTS=0,
        SECRET_KEY="shared by the nodes",
    )
    headers = {"Authorization": f"Bearer {create_api_key('test', ['read'])}"}
    purge_task_queues()

    def get_node_environment(name):
        return environment | {"AUCTION_RECS_HOME": str(tmp_path / name)}

    def fetch_lists(**query):
        responses = [
            requests.get(f"{url}/api/v1/recommendations", query, headers=headers) for url in urls
        ]
        assert [response.status_code for response in responses] == [200, 200]
        return [response.json() for response in responses]

    def is_version_served(version):
        return all(body["model_version"] == version.number for body in fetch_lists())

    def is_item_served(item_id, **query):
        return all(item_id in str(body["items"]) for body in fetch_lists(**query))

    with ExitStack() as nodes:
        nodes.enter_context(run_worker("training", **get_node_environment("trainer")))
        nodes.enter_context(run_worker("default", **get_node_environment("worker")))
        urls = [
            nodes.enter_context(run_web_server(1, **get_node_environment(name))) for name in "ab"
        ]
        training.retrain.delay(["w2v"])
        (run,) = wait_for_runs(1)
        assert run.status == "activated", run.message
        wait_until(lambda: is_version_served(run.version))
        for body in fetch_lists(user_id="buyer1", recommender="w2v"):
            assert (body["recommender"], len(body["items"])) == ("w2v", 20)

        ingest_listing("fresh", category_id="new")
        wait_until(lambda: is_item_served("fresh", category_id="new"))
        embedded = Embedding.objects.filter(space="w2v")
        wait_until(EmbeddingProgress.objects.exists)
        wait_until(lambda: not is_lock_held(LockId.EMBEDDING))
        maintenance.embed_listings.delay()
        wait_until(lambda: embedded.count() == 301)

        before = PublishedIndex.objects.first().pk
        ingest_listings(
            {"item_id": f"bulk{n}", "title": "bulk", "category_id": "bulk"} for n in range(200)
        )
        wait_until(lambda: is_item_served("bulk", category_id="bulk"))
        training.rebuild_category_similarities.delay()
        amended = wait_for_runs(2)[-1].version
        wait_until(lambda: is_version_served(amended))
        assert amended.indexes.get().pk == before + 2  # so the bulk import cost one rebuild
        rows = [*ModelVersion.objects.all(), *PublishedIndex.objects.all()]
        wait_until(lambda: list_artifact_names() <= {row.artifact["name"] for row in rows})

        revoke_key_in_console(urls[0], ApiKey.objects.get(name="test"))
        time.sleep(1)  # the documented limit
        for url in urls:
            assert requests.get(f"{url}/api/v1/recommendations", headers=headers).status_code == 401

    assert not list(tmp_path.glob("*/artifacts"))
    assert 1 <= len(list(tmp_path.glob("a/artifact-cache/*"))) <= 3
