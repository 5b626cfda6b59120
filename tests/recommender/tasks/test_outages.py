"""A disk that is really full, a broker that is really down, and an importer that is killed."""

import os
import shutil
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from kombu.exceptions import OperationalError

from auction_recs.celery import app
from auction_recs.embedded.servers import Valkey
from recommender.files.folder import read_log
from recommender.models import Event, Listing, ModelVersion
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.file_import import import_paths
from recommender.services.maintenance import clean_up
from recommender.tasks import training
from tests.support.api import ApiClient
from tests.support.marketplace_files import assert_same_table
from tests.support.processes import (
    REPOSITORY_ROOT,
    build_node_environment,
    run_web_server,
    run_worker,
)
from tests.support.replays import generate_marketplace, write_marketplace
from tests.support.seeded_site import recommend_item_ids
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fresh_runtime")


@pytest.fixture
def small_disk(settings, tmp_path):
    """The artifact store, on a file system of 16 MB."""
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, check=False).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    store = settings.STORAGES["artifacts"] | {"OPTIONS": {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"artifacts": store}
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("models_that_fit", [0.5, 1.5])
def test_training_on_a_full_disk_says_so_and_works_once_there_is_room(
    seeded_site, train, small_disk, models_that_fit
):
    version = train()
    before, page = set(small_disk.iterdir()), recommend_item_ids("buyer1")
    model = sum(path.stat().st_blocks * 512 for path in small_disk.glob("v2-model-*/*"))
    free_bytes = int(model * models_that_fit)
    (filler := small_disk / "ballast").write_bytes(
        bytes(shutil.disk_usage(small_disk).free - free_bytes)
    )
    with pytest.raises(CommandError, match=r"Saving: .*No space left"):
        call_command("train", "--recommenders=tfidf", verbosity=0)
    assert set(small_disk.iterdir()) == before | {filler}
    assert recommend_item_ids("buyer1") == page
    filler.unlink()
    assert train().number > version.number


def test_a_broker_outage_stops_only_tasks_and_they_resume(seeded_site, settings, tmp_path):
    broker = Valkey(tmp_path, settings.CACHE_DIR, settings.SERVICE_USER)

    def queue_training():
        with app.connection_for_write(broker.url) as broker_connection:
            training.retrain.apply_async([["tfidf"]], connection=broker_connection)

    broker.start()
    try:
        with (
            run_worker(BROKER_URL=broker.url),
            run_web_server(1, BROKER_URL=broker.url) as url,
        ):
            broker.release_lease()
            assert not broker.is_ready()
            with pytest.raises(OperationalError):
                queue_training()
            api = ApiClient(url)
            api.post_rows("events", {"event_id": "meanwhile", "user_id": "ann", "item_id": "3-3"})
            api.post_rows("items", {"item_id": "3-4", "closed_at": "2020-01-01"})
            shown = api.get_item_ids(user_id="ann", n=300)
            assert (shown[0], len(shown), "3-4" in shown) == ("3-3", 299, False)
            broker.start()
            queue_training()
            wait_until(lambda: api.get()["model_version"])
    finally:
        broker.release_lease()
    assert ModelVersion.get_active().event_count == Event.objects.count()


def test_a_killed_import_loses_nothing_and_is_finished_by_running_it_again(settings, tmp_path):
    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    directory = write_marketplace(tmp_path / "shop", *generate_marketplace(0))
    expected = read_log(directory)
    ApiClient().post_rows("events", {"event_id": "acknowledged", "user_id": "ann", "query": "lamp"})
    command = [sys.executable, REPOSITORY_ROOT / "manage.py", "import_data", directory]
    with transaction.atomic():  # the lock stops the import between its events and its listings
        connection.cursor().execute("LOCK TABLE recommender_listing IN SHARE MODE")
        with subprocess.Popen(command, env=build_node_environment()) as importer:
            try:
                wait_until(lambda: is_waiting() or importer.poll() is not None)
            finally:
                importer.kill()
    assert (Event.objects.count(), Listing.objects.count()) == (len(expected.events) + 1, 0)

    report = import_paths([directory])
    assert report.events.changed == 0
    assert_same_table(load_dataset()[0].listings, expected.listings)
    assert Event.objects.filter(event_id="acknowledged").exists()

    (scratch,) = settings.HOME_DIR.glob("staging-*")
    clean_up()
    assert scratch.exists()  # it could be a running import's
    os.utime(scratch, (0, 0))
    clean_up()
    assert not scratch.exists()
