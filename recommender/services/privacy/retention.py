"""Deletes events and listings that are older than the retention settings."""

from datetime import timedelta
from itertools import batched

from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from recommender.conf import get_settings
from recommender.models import Event, Listing, PendingListing, Scrub
from recommender.options import DataRetention
from recommender.services.db.sql import CATALOGUE_LOCK, lock_transaction
from recommender.services.privacy import listing_deletion

_EVENT_BATCH_SIZE = 2000


def apply_retention() -> dict[str, int]:
    """Delete the data that is older than the retention settings, and return counts by table."""
    retention = get_settings(DataRetention)
    now = timezone.now()
    deleted_counts = {"events": 0, "listings": 0}
    if retention.event_retention_days:
        # A scrub deletes the erased ones, and keeps the hashes of their ids.
        expired = Event.objects.exclude_erased().filter(
            timestamp__lt=now - timedelta(retention.event_retention_days)
        )
        oldest = expired.order_by("timestamp").values("pk")[:_EVENT_BATCH_SIZE]
        while count := Event.objects.filter(pk__in=oldest).delete()[0]:
            deleted_counts["events"] += count
    if retention.listing_retention_days:
        cutoff = now - timedelta(retention.listing_retention_days)
        PendingListing.objects.filter(written_at__lt=cutoff).delete()
        # No column holds the time of selling out, which is at most the current state's start.
        listings = Listing.objects.alias(
            unchanged_since=Greatest(Coalesce("valid_from", "written_at"), "listed_at")
        )
        ended = listings.filter_ended(cutoff) | listings.filter(
            quantity=0, unchanged_since__lte=cutoff
        )
        deleted_counts["listings"] = _delete_listings(ended)
    return deleted_counts


def _delete_listings(listings: QuerySet[Listing]) -> int:
    """Find `listings` without the lock, and check each batch again under it. Return the count."""
    keys = listings.values_list("key", flat=True)
    deleted_count = 0
    for batch in batched(keys.iterator(), listing_deletion.BATCH_SIZE, strict=False):
        with lock_transaction(CATALOGUE_LOCK) as cursor:
            confirmed_keys = list(keys.filter(key__in=batch))
            if item_ids := listing_deletion.delete_stored_listings(cursor, confirmed_keys):
                Scrub.objects.create(
                    steps=[Scrub.Step.EMBEDDINGS, Scrub.Step.IMPRESSION_ITEMS],
                    until=listing_deletion.get_last_shown_time(),
                    item_ids=item_ids,
                )
        deleted_count += len(item_ids)
    return deleted_count
