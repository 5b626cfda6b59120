"""The artifact store over HTTP: outages, checksums and memory."""

import errno
import shutil
import tracemalloc
from hashlib import file_digest

import pytest
from celery.exceptions import Retry
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.core.management import CommandError, call_command
from xxhash import xxh3_64

from auction_recs import s3_storage
from auction_recs.embedded.preparation import train_if_stale
from recommender.models import Listing, ModelVersion, PublishedIndex
from recommender.services.ingestion.uploads import UploadOptions, store_upload
from recommender.services.live import get_status, start_synchronization
from recommender.services.registry import artifact_store
from recommender.services.registry.artifact_types import ModelArtifact
from recommender.services.registry.compaction import compact_index
from recommender.services.registry.store_errors import StoreUnavailableError
from recommender.services.replication import synchronizer
from recommender.tasks.console import import_upload
from tests.support.s3_server import run_s3_server
from tests.support.seeded_site import ingest_listing, is_served, recommend_item_ids
from tests.support.waiting import wait_until


@pytest.fixture
def s3_server(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(synchronizer, "_MAX_OUTAGE_BACKOFF_SECONDS", 0.1)
    settings.HOME_DIR = tmp_path
    with run_s3_server(tmp_path / "bucket") as server:
        options = {
            "bucket_name": "models",
            "location": "artifacts",
            "endpoint_url": server.url,
            "access_key": "dummy",
            "secret_key": "dummy",
            "region_name": "us-east-1",
        }
        store = {"BACKEND": "auction_recs.s3_storage.S3Storage", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"artifacts": store}
        yield server


@pytest.fixture
def clear_cache(tmp_path):
    """Return a function after which this process knows the store as little as another node."""
    return lambda: shutil.rmtree(tmp_path / "artifact-cache")


@pytest.mark.parametrize("failure", ["503", "credentials", "timeout"])
def test_node_that_starts_during_an_outage_publishes_nothing_and_heals(
    s3_server, seeded_site, train, clear_cache, monkeypatch, settings, failure
):
    version = train()
    index = version.indexes.get()
    clear_cache()
    if failure == "timeout":
        monkeypatch.setattr(s3_storage, "_READ_TIMEOUT_SECONDS", 0.3)
        settings.STORAGES = dict(settings.STORAGES)  # creates a new client
    s3_server.failure = failure
    start_synchronization()
    served_number, item_ids = recommend_item_ids("buyer1")
    assert (served_number, len(item_ids)) == (None, 20)
    assert get_status().is_store_unavailable
    assert "store is unavailable" in get_status().error
    with pytest.raises(StoreUnavailableError):
        compact_index()
    with pytest.raises(CommandError, match="store is unavailable"):
        call_command("train", "--if-stale", "--recommenders=tfidf", verbosity=0)
    train_if_stale(lambda _: None)  # `up` starts regardless

    s3_server.failure = None
    wait_until(lambda: not get_status().error)
    assert (get_status().version, get_status().is_store_unavailable) == (version.number, False)
    assert list(PublishedIndex.objects.all()) == [index]


def test_outage_during_a_swap_keeps_the_old_model_current(
    s3_server, seeded_site, train, clear_cache
):
    first, second = train(), train()
    ModelVersion.objects.update(is_active=False)
    ModelVersion.objects.filter(pk=first.pk).update(is_active=True)
    start_synchronization()
    index_ids = set(PublishedIndex.objects.values_list("pk"))
    clear_cache()
    s3_server.failure = "503"
    ModelVersion.objects.update(is_active=False)
    ModelVersion.objects.filter(pk=second.pk).update(is_active=True)
    wait_until(lambda: get_status().is_store_unavailable)
    ingest_listing("meanwhile")
    wait_until(lambda: is_served("meanwhile"))
    assert get_status().version == first.number

    s3_server.failure = None
    wait_until(lambda: get_status().version == second.number)
    assert set(PublishedIndex.objects.values_list("pk")) == index_ids


def test_model_that_survives_only_in_the_cache_is_stale(s3_server, seeded_site, train):
    version = train()
    call_command("train", "--if-stale", "--recommenders=tfidf", verbosity=0)
    assert ModelVersion.get_active() == version
    artifact_store.delete_artifact(version.artifact["name"])
    call_command("train", "--if-stale", "--recommenders=tfidf", verbosity=0)
    assert ModelVersion.get_active().number > version.number


@pytest.mark.parametrize("target", ["file_digest", "numpy.load"])
@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.EMFILE])
def test_failing_file_system_is_not_damage(monkeypatch, code, target):
    def raise_error(*_, **__):
        raise OSError(code, "failed")

    ref = artifact_store.store_artifact(ModelArtifact(), artifact_store.MODEL_KIND)
    monkeypatch.setattr(
        target if "." in target else f"{artifact_store.__name__}.{target}", raise_error
    )
    with pytest.raises(StoreUnavailableError):
        artifact_store.fetch_artifact(ModelArtifact, ref)
    artifact_store.delete_artifact(ref["name"])


def test_import_of_an_upload_is_retried_after_an_outage(s3_server, transactional_db, monkeypatch):
    monkeypatch.setattr(import_upload, "retry", lambda **_: Retry())
    files = [ContentFile(b"item_id,title\n1,lamp\n", "items.csv")]
    upload = store_upload(files, UploadOptions())
    s3_server.failure = "503"
    assert "could not be stored" in store_upload(files, UploadOptions()).message
    for _ in range(4):  # more than a killed worker is allowed
        with pytest.raises(Retry):
            import_upload(upload.pk)
    s3_server.failure = None
    import_upload(upload.pk)
    assert Listing.objects.get().title == "lamp"


def test_300_mb_file_passes_through_the_store_in_bounded_memory(s3_server, tmp_path):
    storage = storages["artifacts"]
    storage.listdir("")  # loads boto3
    checksum = xxh3_64()
    with (tmp_path / "large").open("w+b") as file:
        for offset in range(0, 300 * 10**6 + 1, 10**7):
            file.seek(offset)
            file.write(str(offset).encode())
        file.seek(0)
        expected = file_digest(file, xxh3_64).digest()
        tracemalloc.start()
        try:
            storage.save("large", File(file))
            with storage.open("large") as stored_file:
                for chunk in stored_file.chunks(2**20):
                    checksum.update(chunk)
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    storage.delete("large")
    assert checksum.digest() == expected
    assert peak_bytes < 60 * 10**6
