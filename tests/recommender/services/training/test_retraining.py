import errno
import time
from dataclasses import replace
from html import unescape
from uuid import uuid4

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from recommender.admin.base import reverse_admin_url
from recommender.core.model import artifacts
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.hashing import hash_id
from recommender.models import Event, ModelVersion, PublishedIndex, TrainingRun
from recommender.services.hooks import naming_recommenders
from recommender.services.ingestion.json_ingest import ingest_events
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.live import live
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user
from recommender.services.registry import artifact_store
from recommender.services.registry.compaction import compact_if_due, compact_index, load_model
from recommender.services.registry.versions import roll_back
from recommender.services.training.gate import is_significantly_worse
from recommender.services.training.planning import select_recommenders_to_train
from recommender.services.training.retraining import TrainingRequest, run_training
from tests.support.seeded_site import (
    ingest_listing,
    ingest_listings,
    ingest_sessions,
    is_served,
    recommend_item_ids,
    seed_site,
)

pytestmark = pytest.mark.usefixtures("fresh_runtime")


def test_an_empty_site_can_be_trained():
    call_command("train")
    assert recommend_item_ids("nobody") == (ModelVersion.get_active().number, [])


def test_a_large_dataset_trains_only_recommenders_in_use_or_requested(seeded_site, options):
    def list_experiment_recommenders(**_):
        return ["lsi", "nuq"]

    assert select_recommenders_to_train(None) == list(RECOMMENDERS)
    options(SMALL_LOG_EVENTS=10, ALSO_TRAIN="ldaub")
    naming_recommenders.connect(list_experiment_recommenders)
    assert select_recommenders_to_train(None) == ["tfidf", "lsi", "ldaub"]
    assert select_recommenders_to_train(["w2v"]) == ["tfidf", "lsi", "w2v"]
    naming_recommenders.disconnect(list_experiment_recommenders)
    with pytest.raises(CommandError, match="Unknown recommender w3v"):
        call_command("train", "--recommenders=w2v,w3v")


def test_if_stale_trains_only_after_a_real_change(seeded_site, options):
    def is_retrained(recommenders="tfidf"):
        before = ModelVersion.get_active()
        call_command("train", "--if-stale", f"--recommenders={recommenders}")
        return ModelVersion.get_active() != before

    assert is_retrained()
    ingest_listing("just one")
    assert not is_retrained()
    ingest_sessions(time.time() - 7200, buyer_count=40)
    assert is_retrained()
    options(SEED=1)
    assert is_retrained()
    assert is_retrained("lsi")
    assert not is_retrained()


def test_a_listing_ingested_during_training_is_served_after_activation(seeded_site, train):
    train()
    run = run_training(TrainingRequest(recommenders=()), progress=ingest_listing)
    assert is_served("Building the index")
    assert recommend_item_ids("buyer1")[0] == run.version.number


def test_rollback_activates_earlier_versions_and_old_versions_are_pruned(
    seeded_site, train, options, store
):
    options(KEEP_VERSIONS=3)
    _, second, third, fourth = (train() for _ in range(4))
    assert list(ModelVersion.objects.all()) == [fourth, third, second]
    assert (len(list(store.glob("v2-model-*"))), len(list(store.glob("v2-index-*")))) == (3, 2)
    ingest_listing("latest")
    for expected in (third, second):
        call_command("rollback")
        assert recommend_item_ids("buyer1")[0] == expected.number
        assert is_served("latest")
    with pytest.raises(CommandError, match="no earlier version"):
        call_command("rollback")
    (store / third.artifact["name"] / artifacts.MANIFEST).unlink()
    with pytest.raises(CommandError, match="cannot be served"):
        call_command("rollback", third.number)
    call_command("rollback", fourth.number)
    assert recommend_item_ids("buyer1")[0] == fourth.number


def test_a_rollback_during_training_discards_the_model_without_a_failure(seeded_site, train):
    first, _ = train(), train()
    run = run_training(
        TrainingRequest(recommenders=()), lambda stage: stage == "Saving" and roll_back()
    )
    assert (run.status, run.version, ModelVersion.get_active()) == ("skipped", None, first)
    assert "in the meantime" in run.message


def test_a_full_disk_leaves_the_live_model_and_no_partial_artifact(
    seeded_site, train, store, monkeypatch
):
    version = train()
    save = artifacts.save_artifact
    before = set(store.iterdir())

    def save_until_disk_is_full(value, directory):
        save(value, directory)
        if directory.name.startswith("v2-index"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(artifact_store, "save_artifact", save_until_disk_is_full)
    with pytest.raises(CommandError, match=r"Saving: .*No space left"):
        call_command("train", "--recommenders=tfidf")
    assert TrainingRun.objects.first().status == "failed"
    assert set(store.iterdir()) == before
    assert recommend_item_ids("buyer1")[0] == version.number


def test_the_gate_rejects_a_harmful_setting_and_accepts_a_valid_one(options, superuser_client):
    options(DEFAULT_RECOMMENDER="lsiub")
    seed_site(days=3, buyer_count=150)
    gated = TrainingRequest(recommenders=(), gated=True)
    first = run_training(gated).version
    assert "Not gated" in run_training(gated).message
    roll_back(first.number)
    ingest_sessions(time.time() - 7200, buyer_count=150)
    shift_times(-86400)  # which must not make the new sessions look old

    options(DIMENSIONS=1)
    task_id = str(uuid4())
    run = run_training(replace(gated, task_id=task_id))
    assert (run.status, ModelVersion.get_active()) == ("rejected", first)
    assert run.trial["candidate_recall"] < run.trial["live_recall"]
    assert run.trial["requests"] == 75  # the later half of what the live model has not seen
    overview = superuser_client.get("/admin/").text
    assert "The gate has rejected 1 candidate" in overview
    assert "training failed" not in overview
    for url in (
        reverse_admin_url("modelversion_changelist"),
        reverse_admin_url("modelversion_run", task_id),
    ):
        page = unescape(superuser_client.get(url).text)
        assert 'data-tone="rejected"' in page
        assert f"{first} stays live. On 75 unseen requests" in page
        assert f"was {run.trial['candidate_recall']:.1%} against the live model's" in page
        assert "data-busy" not in page

    options(DIMENSIONS=100)
    run = run_training(gated)
    assert run.status == "activated"
    assert run.version.trained_until == Event.objects.latest("timestamp").timestamp
    assert "The gate has rejected" not in superuser_client.get("/admin/").text


def test_the_gate_rarely_rejects_noise_and_usually_rejects_a_real_loss():
    rng = np.random.default_rng(0)

    def compute_rejection_rate(recall):
        draws = rng.random((200, 2, 2000)) < [[recall], [0.2]]
        return np.mean([is_significantly_worse(*pair.astype(float), 0.05) for pair in draws])

    assert compute_rejection_rate(0.2) < 0.03
    assert compute_rejection_rate(0.14) > 0.95


def test_rebuilding_category_similarities_changes_nothing_else(seeded_site, train):
    assert run_training(TrainingRequest("categories")).status == "skipped"
    first = train("lsi")
    now = time.time() - 60
    ingest_events([{"user_id": "u", "timestamp": now, "item_id": i} for i in ("0-0", "1-0")])
    second = run_training(TrainingRequest("categories")).version
    old = load_model(first).model
    new = load_model(second).model
    assert hash_id("odd") not in old.category_similarity.get_neighbors(hash_id("even"))
    assert hash_id("odd") in new.category_similarity.get_neighbors(hash_id("even"))
    np.testing.assert_array_equal(old.spaces["lsi"].vectors, new.spaces["lsi"].vectors)
    assert (second.training_number, second.trained_until) == (first.number, first.trained_until)
    assert PublishedIndex.objects.first().version == ModelVersion.get_active() == second


def test_rebuilding_clusters_learns_from_new_listings(seeded_site, train):
    def count_clusters(word):
        with live() as state:
            return state.alternatives.clusters.count_matching(word)

    first = train()
    ingest_listings({"item_id": f"lamp{n}", "title": f"zebra lamp size{n % 2}"} for n in range(20))
    assert count_clusters("theme1word1")
    assert not count_clusters("zebra")
    assert run_training(TrainingRequest("clusters")).version.refresh_of == first.number
    assert count_clusters("zebra")


def contains_term(store, owner, word):
    directory = store / owner.artifact["name"]
    assert directory.is_dir()
    return any(
        word.encode() in file.read_bytes() for file in directory.rglob("*") if file.is_file()
    )


def test_an_erased_users_terms_leave_the_model_at_the_next_training(seeded_site, train, store):
    search = {"user_id": "ann", "query": "theme0word1 quokka"}
    ingest_events([search | {"timestamp": time.time() - day * 86400} for day in (1, 2, 3)])
    assert contains_term(store, train("tfidf", "w2v"), "quokka")
    erase_user("ann")
    version = train("tfidf", "w2v")
    assert not contains_term(store, version, "quokka")
    assert not contains_term(store, version.indexes.get(), "quokka")


def test_a_takedown_makes_a_compaction_due_which_drops_its_text(seeded_site, train, store):
    train()
    ingest_listing("fake", "quokka bag")
    assert contains_term(store, compact_index(), "quokka")
    delete_listings(item_id="fake")
    assert not contains_term(store, compact_if_due(), "quokka")
    assert compact_if_due() is None
