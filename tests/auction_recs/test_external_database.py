"""The oldest supported PostgreSQL, as a role without superuser or TEMP: life cycle and recovery."""

import os
import re
import subprocess
import sys

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.test import override_settings
from django.utils import timezone

from auction_recs.database.requirements import (
    check_database,
    find_database_errors,
    load_database_state,
)
from recommender.core.structures.hashing import hash_id
from recommender.models import Deletion, Embedding, Event, Impression, PublishedIndex
from recommender.services.analytics.impression_queue import ImpressionQueue
from recommender.services.analytics.impressions import PendingImpression
from recommender.services.changefeed.changes import (
    InvalidCursorError,
    get_current_cursor,
    load_changes,
)
from recommender.services.changefeed.position import FeedPosition
from recommender.services.db.server import ReadOnlyDatabaseError
from recommender.services.live import get_status, live, start_synchronization
from recommender.services.maintenance import clean_up
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.registry.compaction import compact_index
from recommender.services.registry.versions import prune_versions
from tests.support.api import LIST_ENDPOINT_PARAMETERS, ApiClient, seed_catalogue
from tests.support.postgres_cluster import PostgresCluster
from tests.support.processes import REPOSITORY_ROOT
from tests.support.replays import generate_marketplace, write_marketplace
from tests.support.seeded_site import ingest_listing, is_served
from tests.support.waiting import wait_until

TXID_GAP = 2000  # between the two clusters; far more than a restore uses


@pytest.fixture(scope="module")
def cluster(django_db_blocker, tmp_path_factory):
    """A cluster whose database `site` is migrated, loaded and trained."""
    home = tmp_path_factory.mktemp("home")
    store = {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": home / "artifacts"},
    }
    with (
        django_db_blocker.unblock(),
        override_settings(
            AUCTION_RECS={"DEFAULT_RECOMMENDER": "tfidf", "POLL_SECONDS": 0.05},
            STORAGES=settings.STORAGES | {"artifacts": store},
        ),
        PostgresCluster() as cluster,
    ):
        cluster.create_database("site")
        cluster.consume_txids(TXID_GAP)
        with cluster.connect_django("site"):
            call_command("migrate", verbosity=0)
            files = write_marketplace(home / "files", *generate_marketplace(0, listings=60))
            for _ in range(2):
                call_command("import_data", files, verbosity=0)
            seed_catalogue(ApiClient())
            call_command("train", "--recommenders=lsi", verbosity=0)
        yield cluster


@pytest.fixture
def site_api(cluster):
    with cluster.connect_django("site"):
        yield ApiClient()


def run_documented_command(cluster, program, database):
    """Run the line of the manual's Backup section that begins with `program`."""
    page = (REPOSITORY_ROOT / "docs" / "deployment.md").read_text()
    command = re.search(rf"^{program} .*", page.partition("## Backup")[2], re.MULTILINE)[0]
    environment = {"PATH": str(cluster.bin_directory), "DATABASE_URL": cluster.build_url(database)}
    subprocess.run(["/bin/sh", "-c", command], env=environment, check=True)


def build_impression(item_id):
    fields = dict.fromkeys(("endpoint", "placement", "recommender", "fallback", "arm"), "")
    return PendingImpression(
        request_id=item_id,
        user_id=None,
        shown_at=timezone.now(),
        model_version=None,
        latency_ms=1,
        experiment_id=None,
        item_ids=[item_id],
        **fields,
    )


def test_restricted_role_writes_serves_and_erases(site_api):
    with connection.cursor() as cursor:
        cursor.execute("SELECT has_database_privilege('site', 'TEMP')")
        assert cursor.fetchone() == (False,)
    event = {"event_id": "1", "user_id": "bob", "query": "toy", "filters": {"colour": "red"}}
    site_api.post_rows("events", event)
    site_api.post_rows("events", event, event | {"event_id": "2"})
    assert Event.objects.filter(user_id="bob").count() == 2
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        assert site_api.get_item_ids(route, **parameters)
    assert Embedding.objects.exists()
    site_api.request_json("DELETE", "users", user_id="bob")
    site_api.request_json("DELETE", "items", item_id="drums-0")
    clean_up()
    assert not Event.objects.filter(user_id="bob").exists()
    assert not is_served("drums-0")


def test_missing_privileges_are_named_before_anything_runs(cluster, tmp_path):
    cluster.create_database("bare", grant=False)
    environment = {
        **os.environ,
        "AUCTION_RECS_HOME": str(tmp_path),
        "BROKER_URL": f"redis+socket://{tmp_path}/absent.sock",
        "DATABASE_URL": cluster.build_url("bare"),
        "DJANGO_SETTINGS_MODULE": "auction_recs.settings",
    }
    for arguments in (
        ["manage.py", "up", "--port=0"],
        ["-c", "import auction_recs.wsgi"],
        ["-m", "celery", "--app=auction_recs.celery", "worker"],
    ):
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=REPOSITORY_ROOT,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == 1
        assert "GRANT USAGE, CREATE ON SCHEMA public TO recs" in result.stderr
        assert "Traceback" not in result.stderr

    with cluster.connect_django("bare"):
        cluster.execute_sql("bare", "GRANT CREATE ON SCHEMA public TO recs")
        with pytest.raises(ImproperlyConfigured, match=r"CREATE EXTENSION vector.* superuser"):
            call_command("migrate", verbosity=0)
        assert not connection.introspection.table_names()
        cluster.execute_sql(
            "bare",
            "CREATE SCHEMA extensions",
            "CREATE EXTENSION vector SCHEMA extensions",
            "CREATE TABLE recommender_event ()",
        )
        with pytest.raises(ImproperlyConfigured, match=r"search_path.*\n.*own recommender_event"):
            check_database()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"postgres_major": 15}, "PostgreSQL 16 or later is required, found 15"),
        ({"encoding": "SQL_ASCII"}, "must be UTF8, found SQL_ASCII"),
        ({"created_pgvector_version": "0.6.2"}, "0.7.0 or later is required, found 0.6.2"),
        ({"created_pgvector_version": None, "available_pgvector_version": None}, "none is"),
    ],
)
def test_unsupported_server_is_named(site_api, changes, expected):
    (error,) = find_database_errors(load_database_state()._replace(**changes))
    assert expected in error


def test_restore_into_clusters_with_lower_and_higher_txids(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with cluster.connect_django("site"):
        delete_listings(item_id="drums-1")
        dumped_xmax = FeedPosition.parse(get_current_cursor()).xmax
        expected_ids = ApiClient().get_item_ids(user_id="ann")
    run_documented_command(cluster, "pg_dump", "site")
    with PostgresCluster() as target:
        for database in ("lower", "higher"):
            target.create_database(database)
            run_documented_command(target, "pg_restore", database)
            with target.connect_django(database):
                check_database()
                assert ApiClient().get_item_ids(user_id="ann") == expected_ids
                assert get_status().error == ""
                cursor = get_current_cursor()
                assert (FeedPosition.parse(cursor).xmax < dumped_xmax) == (database == "lower")

                queue = ImpressionQueue()
                queue.append(build_impression("drums-2"))
                queue.flush()
                queue.append(build_impression("drums-3"))
                delete_listings(item_id="drums-3")
                queue.flush()
                assert Impression.objects.get(pk="drums-3").item_ids == [None]

                ingest_listing("restored")
                target.consume_txids(dumped_xmax)  # passes the txid of every restored row
                changes = load_changes(cursor)
                assert changes.listings[:].item_id.tolist() == ["restored"]
                assert (changes.deleted.tolist(), len(changes.events)) == ([hash_id("drums-3")], 0)
                compact_index()
                clean_up()
                assert not Deletion.objects.exists()


def test_promotion_of_a_standby_that_lacks_the_last_commits(cluster, site_api):
    surviving_index = compact_index()
    start_synchronization()
    standby_options = ["--checkpoint=fast", "--write-recovery-conf", "--no-sync", "-D", "standby"]
    url = cluster.build_url("", "postgres")
    cluster.run_program("pg_basebackup", f"--dbname={url}", *standby_options)
    # The standby will take the primary's address, so it must not try to follow that.
    (cluster.directory / "standby" / "postgresql.auto.conf").write_text("")
    lost_ids = [f"lost{number}" for number in range(5)]
    for item_id in lost_ids:
        ingest_listing(item_id)
    delete_listings(item_id="lamps-0")
    wait_until(lambda: not is_served("lamps-0"))
    lost_cursor = get_current_cursor()
    cluster.stop()
    connection.close()

    cluster.start("standby")
    response = site_api.send_request("POST", "items", [{"item_id": "refused", "title": "lamp"}])
    assert (response.status_code, response["Retry-After"]) == (503, "1")
    with pytest.raises(ReadOnlyDatabaseError):
        prune_versions()
    wait_until(lambda: is_served("lamps-0") and not get_status().error)

    cluster.run_program("pg_ctl", "promote", "-D", "standby")
    new_ids = [f"new{number}" for number in range(8)]
    for item_id in new_ids:
        ingest_listing(item_id)
    cluster.consume_txids(100)
    with pytest.raises(InvalidCursorError):
        load_changes(lost_cursor)
    wait_until(lambda: all(map(is_served, new_ids)) and not get_status().error)
    assert not any(map(is_served, lost_ids))
    with live() as replica:
        assert replica.published_index == surviving_index  # nothing had to be rebuilt
        assert replica.version


def test_published_index_that_holds_lost_commits_is_replaced(cluster, site_api):
    """The copy has the same timeline, and its next commits use the lost ones' txids at once."""
    start_synchronization()
    url = cluster.build_url("", "postgres")
    cluster.run_program("pg_basebackup", f"--dbname={url}", "-cfast", "--no-sync", "-D", "copy")
    ingest_listing("published and lost")
    lost_index = compact_index()  # this prunes the artifact that the copy names
    wait_until(lambda: get_served_index() == lost_index)
    cluster.stop()
    connection.close()

    cluster.start("copy")
    ingest_listing("written to the copy")
    wait_until(lambda: not is_served("published and lost") and not get_status().error)
    assert is_served("written to the copy")
    assert get_served_index().artifact == PublishedIndex.objects.get().artifact
    assert get_status().version


def get_served_index():
    with live() as replica:
        return replica.published_index
