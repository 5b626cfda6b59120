from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from evaluation import demo
from evaluation.demo import prepare_demo
from evaluation.simulator.size import TINY
from recommender.models import Event, Listing, Revision, Site
from recommender.services.ingestion.file_import import import_paths
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from recommender.services.ingestion.time_shift import shift_times

pytestmark = pytest.mark.django_db
EXPECTED_LIVE_COUNT = pytest.approx(TINY.live_listings, rel=0.05)


@pytest.fixture(autouse=True)
def tiny_demo(monkeypatch, settings, tmp_path):
    monkeypatch.setattr(demo, "DEMO", TINY)
    settings.HOME_DIR = tmp_path


def start_demo():
    progress_messages = []
    prepare_demo(progress_messages.append)
    return progress_messages


def advance_clock(**duration):
    shift_times(-timedelta(**duration).total_seconds())


def ingest_view():
    row = {"user_id": "visitor", "item_id": "10000001", "timestamp": timezone.now().isoformat()}
    assert ingest_events([row]).accepted == 1


def test_empty_database_is_filled_with_live_listings(tmp_path):
    start_demo()

    assert Site.get_current().is_demo
    assert Listing.objects.live().count() == EXPECTED_LIVE_COUNT
    assert Revision.objects.exists()
    assert Event.objects.count() == pytest.approx(TINY.events, rel=0.1)
    assert not list(tmp_path.glob("rejects/*"))


def test_restart_within_the_idle_limit_changes_nothing():
    start_demo()
    advance_clock(hours=2)
    before = list(Listing.objects.order_by("pk").values())

    assert start_demo() == []
    assert list(Listing.objects.order_by("pk").values()) == before


def test_restart_after_a_month_shifts_timestamps():
    start_demo()
    advance_clock(hours=1)
    ingest_view()
    advance_clock(days=31)
    assert not Listing.objects.live().exists()

    start_demo()

    assert Listing.objects.live().count() == EXPECTED_LIVE_COUNT
    age = timezone.now() - Event.objects.get(user_id="visitor").timestamp
    assert timedelta(0) <= age < timedelta(hours=1)


def test_ended_listings_are_extended_in_a_demo_in_continuous_use():
    start_demo()
    for _ in range(2):
        advance_clock(days=31)
        ingest_view()

        start_demo()

        assert Listing.objects.live().count() == EXPECTED_LIVE_COUNT


def test_database_with_real_data_is_rejected_and_unchanged():
    ingest_items([{"item_id": "real", "title": "Brass lamp"}])

    with pytest.raises(CommandError, match="contains real data"):
        start_demo()

    assert not Site.get_current().is_demo
    assert Listing.objects.count() == 1


def test_interrupted_import_can_be_retried(monkeypatch):
    def raise_interrupt(table, row_count):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(demo, "import_paths", lambda *args: import_paths(*args, raise_interrupt))
        with pytest.raises(KeyboardInterrupt):
            start_demo()

    start_demo()

    assert Listing.objects.live().count() == EXPECTED_LIVE_COUNT
