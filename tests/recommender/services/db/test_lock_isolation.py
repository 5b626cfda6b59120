"""What proceeds while another session holds a lock."""

import logging

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from recommender.models import Deletion, Event, Listing, PublishedIndex
from recommender.services.db import schema_locks
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.db.sql import CATALOGUE_LOCK, USERS_LOCK
from recommender.services.ingestion import catalogue_writes, event_writes
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.privacy import listing_deletion
from recommender.services.privacy.takedowns import delete_listings
from recommender.services.privacy.users import erase_user, merge_users
from recommender.services.registry.upgrade import migrate_artifacts
from recommender.services.serving.user_context import load_user_context
from tests.support.database_locks import (
    count_lock_waits,
    fail_on_lock_wait,
    hold_transaction,
    submit_call,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

LOT = {"item_id": "lot", "title": "Lamp", "format": "english", "price": 1}


def post_bid(amount, item_id="lot"):
    bid = {"user_id": "bob", "type": "bid", "item_id": item_id, "amount": amount}
    return ingest_events([bid | {"event_id": f"bid-{amount}"}])


def hold_advisory_lock(lock):
    return hold_transaction(f"SELECT pg_advisory_xact_lock({lock})")


def test_a_bid_waits_for_the_catalogue_lock_only_if_its_listing_is_being_written():
    ingest_items([LOT])
    with hold_advisory_lock(CATALOGUE_LOCK) as writer:
        with fail_on_lock_wait():
            post_bid(5)
        assert Listing.objects.get().top_bid == 5
        # Like a listing write, this replaces the row before the next bid is committed.
        writer.execute(
            """WITH old AS (DELETE FROM recommender_listing RETURNING *)
            INSERT INTO recommender_listing SELECT * FROM old"""
        )
        bid = submit_call(post_bid, 9)
        wait_until(count_lock_waits)
    bid.result()
    assert Listing.objects.get().top_bid == 9


def test_a_small_write_waits_for_one_batch_of_a_large_one(monkeypatch):
    monkeypatch.setattr(catalogue_writes, "MERGE_BATCH_SIZE", 2)
    monkeypatch.setattr(event_writes, "_TRANSACTION_ROWS", 2)
    with hold_advisory_lock(CATALOGUE_LOCK):
        large = submit_call(ingest_items, [{"item_id": n, "title": "t"} for n in range(6)])
        wait_until(lambda: count_lock_waits() == 1)
        small = submit_call(ingest_items, [LOT])
        wait_until(lambda: count_lock_waits() == 2)
    assert (large.result().accepted, small.result().accepted) == (6, 1)
    assert list(Listing.objects.order_by("txid").values_list("pk", flat=True)).index("lot") == 2

    searches = [{"user_id": "ann", "event_id": n, "query": "q"} for n in range(6)]
    result = ingest_events([*searches, searches[5] | {"user_id": "al"}])
    assert [row.index for row in result.rejected] == [6]
    assert (Event.objects.count(), Event.objects.values("txid").distinct().count()) == (6, 3)


def test_a_small_write_waits_for_one_batch_of_a_takedown_whose_txids_are_in_order(monkeypatch):
    monkeypatch.setattr(listing_deletion, "BATCH_SIZE", 2)
    ingest_items([{"item_id": n, "title": "t", "seller_id": "sam"} for n in range(6)])
    with hold_transaction("LOCK recommender_revision"):
        takedown = submit_call(delete_listings, seller_id="sam")
        wait_until(lambda: count_lock_waits() == 1)
        small_write = submit_call(ingest_items, [LOT])
        wait_until(lambda: count_lock_waits() == 2)
        other_takedown = submit_call(delete_listings, item_id="5")
        wait_until(lambda: count_lock_waits() == 3)
    assert (takedown.result(), small_write.result().accepted, other_takedown.result()) == (5, 1, 1)
    earlier_deletions = Deletion.objects.filter(txid__lt=Listing.objects.values("txid"))
    assert earlier_deletions.count() == 2  # the first batch, and not the takedown that came later


def test_writes_proceed_while_a_takedown_or_an_erasure_reads_a_log():
    ingest_items([LOT, LOT | {"item_id": "fake"}])
    with hold_transaction("LOCK recommender_rejectedrow"):
        removals = [submit_call(delete_listings, item_id="fake"), submit_call(erase_user, "ann")]
        wait_until(lambda: count_lock_waits() == 2)
        with fail_on_lock_wait():
            assert ingest_items([LOT | {"price": 2}]).accepted == post_bid(5).accepted == 1
            assert merge_users("bob", "account") == 1
    assert [removal.result() for removal in removals] == [1, 0]

    with hold_transaction("LOCK recommender_impression"):
        takedown = submit_call(delete_listings, item_id="lot")
        wait_until(count_lock_waits)
        with fail_on_lock_wait():
            assert ingest_items([LOT | {"item_id": "new"}]).accepted == 1
            assert post_bid(7, "new").accepted == 1
            connection.cursor().execute(f"SELECT pg_advisory_xact_lock({USERS_LOCK})")
        assert Listing.objects.get().pk == "new"
    assert takedown.result() == 1


@pytest.fixture
def install_migration(settings, tmp_path, monkeypatch, request):
    """Return a function that makes two ALTER TABLE statements a pending migration."""

    def write_migration(*, atomic):
        package = tmp_path / f"migrations_{request.node.originalname}_{atomic}"
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "0001_test.py").write_text(
            "from django.db import migrations\n"
            "class Migration(migrations.Migration):\n"
            f"    atomic = {atomic}\n"
            "    operations = [migrations.RunSQL([\n"
            "        'ALTER TABLE recommender_event ALTER amount DROP DEFAULT',\n"
            "        'ALTER TABLE recommender_impression ALTER query DROP DEFAULT'])]\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        settings.MIGRATION_MODULES = {"auction_recs": package.name}

    yield write_migration
    connection.cursor().execute("DELETE FROM django_migrations WHERE app = 'auction_recs'")


@pytest.mark.parametrize("atomic", [True, False])
def test_a_migration_waits_for_a_dump_without_holding_or_queueing_for_a_lock(
    install_migration, caplog, atomic
):
    install_migration(atomic=atomic)
    caplog.set_level(logging.WARNING)
    with hold_transaction("TABLE recommender_impression", application_name="pg_dump"):
        migration = submit_call(call_command, "migrate", "auction_recs", verbosity=0)
        wait_until(lambda: "(pg_dump)" in caplog.text or migration.done())
        with fail_on_lock_wait():
            assert not len(load_user_context("ann", 10, 0).history)
        with connection.schema_editor():
            assert connection.cursor().execute("SHOW lock_timeout").fetchone() == ("1ms",)
        assert not migration.done()
    migration.result()
    query = "SELECT name FROM django_migrations WHERE app = 'auction_recs'"
    assert connection.cursor().execute(query).fetchall() == [("0001_test",)]


def test_a_migration_names_the_session_that_it_gave_up_on(install_migration, monkeypatch):
    install_migration(atomic=True)
    monkeypatch.setattr(schema_locks, "MAX_WAIT_SECONDS", 0)
    with hold_transaction("TABLE recommender_event", application_name="pg_dump") as dump:
        expected = rf"pid {dump.info.backend_pid} \(pg_dump\)"
        with pytest.raises(CommandError, match=expected):
            call_command("migrate", "auction_recs", verbosity=0)


def test_migrate_does_not_wait_for_a_compaction_if_it_has_nothing_to_convert():
    with acquire_lock(LockId.COMPACTION):
        submit_call(migrate_artifacts).result(timeout=60)


@pytest.mark.django_db
def test_compile_kernels_asks_for_a_missing_migration():
    connection.cursor().execute(f"DROP TABLE {PublishedIndex._meta.db_table}")
    with pytest.raises(CommandError, match="Run `auction-recs migrate` first"):
        call_command("compile_kernels")
