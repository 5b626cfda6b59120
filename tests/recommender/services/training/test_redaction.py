"""Deleted text leaves the stored artifacts, and a rejected candidate never goes live."""

import shutil
import time
from datetime import timedelta
from importlib import import_module

import numpy as np
import pytest
from django.apps import apps
from django.db.models import F
from django_celery_beat.models import PeriodicTask

from auction_recs.embedded.preparation import train_if_stale
from recommender.core.model.artifacts import ArtifactError
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import combine_hashes, hash_id, hash_ids
from recommender.models import ModelVersion, PublishedIndex, RedactionRequest, TrainingRun
from recommender.services import live
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.privacy.retention import apply_retention
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user
from recommender.services.registry import artifact_store
from recommender.services.registry.compaction import compact_index
from recommender.services.registry.versions import roll_back
from recommender.services.replication import synchronizer
from recommender.services.training import stages
from recommender.services.training.gate import GateResult
from recommender.services.training.redaction import redact_versions
from recommender.services.training.retraining import TrainingRequest, run_training
from recommender.tasks import maintenance
from tests.support.seeded_site import ingest_listings, recommend_item_ids
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fresh_runtime")

GATED = TrainingRequest(recommenders=(), gated=True)


def find_artifacts(directory, content):
    """Return the names of the artifacts in `directory` whose bytes contain `content`."""
    return {path.parent.name for path in directory.glob("*/*") if content in path.read_bytes()}


def record_search(user_id, query, age_days=1):
    event = {"user_id": user_id, "query": query, "timestamp": time.time() - age_days * DAY}
    assert not ingest_events([event]).rejected


@pytest.fixture
def rejecting_gate(monkeypatch):
    trial = GateResult("tfidf", 100, 0.5, 0.1, clearly_worse=True)
    monkeypatch.setattr(stages, "evaluate_candidate", lambda *_, **__: (trial, None))


def test_deleted_text_leaves_every_version_and_index(seeded_site, train, store):
    record_search("ann", "theme0word1 quokka")
    record_search("ann", "theme1word2 theme1word7 theme1word4")  # only the combination is hers
    record_search("bob", "platypus")
    counterfeit = {"title": "wombat bag", "seller_id": "forger", "attributes": {"brand": "numbat"}}
    ingest_listings([counterfeit | {"item_id": f"counterfeit{number}"} for number in range(20)])
    ingest_listings(
        {"item_id": f"set{n}", "title": "theme1word4 theme1word2 theme1word7"} for n in range(9)
    )
    bid = {"user_id": "ann", "item_id": "0-0", "event_type": "bid", "amount": 5}
    assert not ingest_events([bid | {"timestamp": time.time() - DAY}]).rejected
    oldest = train("lsi")
    run_training(TrainingRequest("categories"))
    newest = train()
    planted = [
        *(b"quokka", b"theme1word2 theme1word7 theme1word4", b"wombat", b"numbat", b"counterfeit"),
        *(np.int64(hash_id(text)).tobytes() for text in ("quokka", "wombat", "ann")),
        combine_hashes(
            hash_ids(["ann"]), hash_ids(["0-0"])
        ).tobytes(),  # in `Activity.last_counted`
    ]
    assert [content for content in planted if not find_artifacts(store, content)] == []

    erase_user("ann")
    delete_listings(seller_id="forger")
    maintenance.redact_versions.apply(throw=True)

    assert [content for content in planted if find_artifacts(store, content)] == []
    assert len(find_artifacts(store, b"platypus")) == 5  # 3 models and 2 indexes
    assert recommend_item_ids("buyer1")[0] == newest.number
    roll_back(oldest.number)
    assert recommend_item_ids("buyer1", "lsi")[0] == oldest.number
    assert find_artifacts(store, b"quokka") == set()


def test_redaction_changes_no_ranking(seeded_site, train):
    def rank_for_all():
        return [recommend_item_ids(f"buyer{n}", name) for name in RECOMMENDERS for n in range(5)]

    record_search("ann", "theme0word1 quokka")
    train(*RECOMMENDERS)
    erase_user("ann")
    delete_listings(item_id="0-0")
    unredacted_index = compact_index()
    expected = rank_for_all()
    redact_versions()
    assert PublishedIndex.objects.get() != unredacted_index
    assert rank_for_all() == expected


def test_artifacts_are_rewritten_only_after_a_deletion(seeded_site, train):
    train()
    erase_user("buyer0")
    redact_versions()
    artifact = ModelVersion.get_active().artifact
    redact_versions()
    assert ModelVersion.get_active().artifact == artifact


def test_event_retention_is_redacted_too(seeded_site, train, store, options):
    record_search("ann", "quokka", age_days=20)
    train()
    options(EVENT_RETENTION_DAYS=10)
    apply_retention()
    assert find_artifacts(store, b"quokka")
    redact_versions()
    assert not find_artifacts(store, b"quokka")


def test_unreadable_version_is_reported_and_the_others_are_redacted(seeded_site, train, store):
    record_search("ann", "quokka")
    unreadable, *_ = [train() for _ in range(3)]
    shutil.rmtree(store / unreadable.artifact["name"])
    erase_user("ann")
    with pytest.raises(ArtifactError, match=f"{unreadable} cannot be redacted"):
        redact_versions()
    assert not find_artifacts(store, b"quokka")
    assert RedactionRequest.objects.exists()


@pytest.mark.parametrize("node", ["web", "worker"])
def test_another_node_deletes_its_cached_copies(
    seeded_site, train, settings, tmp_path, monkeypatch, node
):
    in_memory = {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    settings.STORAGES = settings.STORAGES | {"artifacts": in_memory}
    record_search("ann", "quokka")
    settings.HOME_DIR = tmp_path / "other"
    train()
    erase_user("ann")
    settings.HOME_DIR = tmp_path / "trainer"
    redact_versions()
    assert not find_artifacts(tmp_path / "trainer/artifact-cache", b"quokka")

    settings.HOME_DIR, cache = tmp_path / "other", tmp_path / "other/artifact-cache"
    stale_names = find_artifacts(cache, b"quokka")
    assert len(stale_names) == 2
    if node == "web":
        monkeypatch.setattr(synchronizer, "_CACHE_PRUNE_INTERVAL_SECONDS", 0)
        live.start_synchronization()
    else:
        maintenance.embed_listings.apply(throw=True)
    wait_until(lambda: not any((cache / name).exists() for name in stale_names))


def test_migration_schedules_redaction_and_requests_it_for_existing_artifacts(seeded_site, train):
    train()
    import_module("recommender.migrations.0014_redaction").schedule_redaction(apps, None)
    assert PeriodicTask.objects.get(task=maintenance.redact_versions.name).crontab.hour == "5"
    assert RedactionRequest.objects.count() == 1


def test_rejected_candidate_never_goes_live_and_the_console_says_so(
    seeded_site, train, rejecting_gate, admin_client, caplog
):
    version = train()
    assert run_training(GATED).status == "rejected"
    assert run_training(TrainingRequest("categories")).status == "activated"
    assert '"warning">The gate has rejected 1 candidate since' in admin_client.get("/admin/").text

    TrainingRun.objects.update(started_at=F("started_at") - timedelta(61))
    assert run_training(GATED).status == "rejected"
    assert ModelVersion.get_active().training_number == version.number
    assert '"failed">The gate has rejected 2 candidates since' in admin_client.get("/admin/").text
    assert "The gate has rejected 2 candidates" in caplog.text

    train()
    assert "The gate has rejected" not in admin_client.get("/admin/").text


def test_up_starts_with_the_live_model_if_the_candidate_is_rejected(
    seeded_site, train, rejecting_gate, options
):
    version, messages = train(), []
    options(SEED=1)
    train_if_stale(messages.append)
    assert ModelVersion.get_active() == version
    assert f"{version} stays live" in messages[-1]


def test_staged_result_of_a_killed_training_is_deleted(seeded_site, store):
    record_search("ann", "theme1word2 theme1word7 theme1word4")
    ingest_listings(
        {"item_id": f"set{n}", "title": "theme1word4 theme1word2 theme1word7"} for n in range(9)
    )
    arguments = stages.StageArguments(time.time())
    clusters = stages.CLUSTERS_STAGE.compute(stages.TrainingData(), arguments, print)
    artifact = artifact_store.store_artifact(clusters, artifact_store.STAGE_KIND)
    killed_run = TrainingRun.objects.create(status=TrainingRun.Status.RUNNING)
    killed_run.stages.create(name="clusters", arguments={}, settings={}, artifact=artifact)
    assert find_artifacts(store, b"theme1word2 theme1word7 theme1word4")
    erase_user("ann")
    redact_versions()
    assert not find_artifacts(store, b"theme1word2 theme1word7 theme1word4")
