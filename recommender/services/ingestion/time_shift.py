"""Shifts all stored times, so that a historical dataset has live listings today."""

# ruff: noqa: S608 - statements are built from constants, never from input

from datetime import timedelta

from django.db.models import F

from recommender.files.merging.listing_history import DERIVED_TIMES
from recommender.files.schema import LISTING_TIMES
from recommender.models import (
    Alias,
    Erasure,
    Event,
    LatestSnapshot,
    Listing,
    PendingListing,
    Revision,
    Scrub,
    Site,
    Tombstone,
)
from recommender.services.db.sql import CATALOGUE_LOCK, USERS_LOCK, lock_transaction
from recommender.services.privacy.scrubbing import finish_scrubs
from recommender.services.signals import times_shifted


def shift_times(seconds: float) -> None:
    """Add `seconds`, truncated to an integer, to every stored time and to the site's offset.

    This invalidates change feed cursors. Models trained earlier keep the old times.
    """
    if not (whole_seconds := int(seconds)):
        return
    shift = timedelta(seconds=whole_seconds)
    finish_scrubs(Scrub.objects.all())  # their bounds and checkpoints are times
    with lock_transaction(CATALOGUE_LOCK), lock_transaction(USERS_LOCK) as cursor:
        state_times = (*LISTING_TIMES, *DERIVED_TIMES, "written_at")
        for model, names in (
            (Listing, (*state_times, "posted_at", "sold_at")),
            (Revision, state_times),
            (PendingListing, ("written_at",)),
            (LatestSnapshot, ("taken_at",)),
        ):
            model._default_manager.update(**{name: F(name) + shift for name in names})
        if whole_seconds > 0:
            # File times are not shifted, so an earlier taken_down_at would let an old dump restore
            # the listing.
            Tombstone.objects.update(taken_down_at=F("taken_down_at") + shift)
        Scrub.objects.update(until=F("until") + shift, position=None)  # any that began since
        Erasure.objects.update(erased_until=F("erased_until") + shift)
        Alias.objects.update(
            valid_after=F("valid_after") + shift, valid_until=F("valid_until") + shift
        )
        # An UPDATE could give an event the time of an identical one that has not moved yet, and
        # violate the unique index. The sort completes the DELETE before the first INSERT.
        columns = [field.column or field.name for field in Event._meta.concrete_fields]
        values = ["timestamp + %s" if name == "timestamp" else name for name in columns]
        cursor.execute(
            f"""WITH old AS (DELETE FROM recommender_event RETURNING *)
            INSERT INTO recommender_event ({", ".join(columns)})
            SELECT {", ".join(values)} FROM old ORDER BY id""",
            [shift],
        )
        site = Site.get_current()
        site.time_offset = (site.time_offset or 0) + whole_seconds
        site.save(update_fields=["time_offset"])
        times_shifted.send(Site, seconds=whole_seconds)
