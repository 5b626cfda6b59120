"""Imports the simulated marketplace as a demo, and keeps its listings live across restarts."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from evaluation.simulator.marketplace import DirectoryInUseError, simulate
from evaluation.simulator.size import DEFAULT_END, DEMO
from recommender.models import Category, Event, Listing, Site
from recommender.services.ingestion.file_import import ImportOptions, import_paths
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.ingestion.time_shift import shift_times

MAX_IDLE_TIME = timedelta(hours=6)
EXTENSION = timedelta(days=14)


def prepare_demo(report_progress: Callable[[str], None]) -> None:
    """Import or refresh the demo. Raise CommandError if the database has non-demo data."""
    if Site.get_current().is_demo:
        _shift_to_present(report_progress)
        _extend_ended_listings(report_progress)
    elif has_marketplace_data():
        raise CommandError(
            "The database contains real data, so the demo cannot be imported into it. "
            "Set AUCTION_RECS_HOME to another directory (or DATABASE_URL to another database)."
        )
    else:
        _import_simulation(report_progress)


def has_marketplace_data() -> bool:
    return any(model.objects.exists() for model in (Listing, Event, Category))


def _import_simulation(report_progress: Callable[[str], None]) -> None:
    directory = Path(settings.HOME_DIR) / "demo"
    report_progress("Simulating a marketplace")
    try:
        simulate(directory, DEMO)
    except DirectoryInUseError as error:
        raise CommandError(error) from error
    report_progress("Importing the simulated marketplace")
    # Atomic, because the next start would treat a partial import as real data.
    with transaction.atomic():
        Site.objects.update(is_demo=True, time_offset=None)
        import_paths([directory], ImportOptions(shift_to_now=True))


def _shift_to_present(report_progress: Callable[[str], None]) -> None:
    """Shift all timestamps by the idle time, so that no visitor's event moves into the future."""
    now = timezone.now()
    times = [
        *Event.objects.aggregate(Max("timestamp")).values(),
        *Listing.objects.filter(listed_at__lte=now)
        .aggregate(Max("listed_at"), Max("valid_from"), Max("written_at"))
        .values(),
    ]
    idle_time = now - max(filter(None, times), default=now)
    if idle_time > MAX_IDLE_TIME:
        report_progress("Shifting the demo's timestamps to the present")
        shift_times(idle_time.total_seconds())


def _extend_ended_listings(report_progress: Callable[[str], None]) -> None:
    """Extend unsold listings once most have ended, since the demo receives no new ones."""
    now = timezone.now()
    simulated_until = DEFAULT_END + timedelta(seconds=Site.get_current().time_offset or 0)
    unsold_listings = Listing.objects.filter(
        closed_at=None, sold_at=None, ends_at__gt=simulated_until
    )
    ended = list(unsold_listings.filter(ends_at__lte=now).values_list("item_id", "ends_at"))
    if 2 * len(ended) > unsold_listings.count():
        report_progress("Extending the demo's unsold listings")
        ingest_items(
            [
                {"item_id": item_id, "ends_at": _extend_end_time(end, now=now).isoformat()}
                for item_id, end in ended
                if end
            ]
        )


def _extend_end_time(end: datetime, *, now: datetime) -> datetime:
    """Return `end` plus the smallest multiple of EXTENSION that puts it after `now`."""
    return end + ((now - end) // EXTENSION + 1) * EXTENSION
