"""Deletes one batch of listings."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from recommender.models import Listing
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.sql import Cursor
from recommender.services.signals import listings_deleted

BATCH_SIZE = 1000
_MAX_NODE_CLOCK_SKEW = timedelta(minutes=1)
_DELETE = f"""
WITH deleted AS (DELETE FROM recommender_listing {WHERE_KEY_IN} RETURNING item_id, key),
revisions AS (
    DELETE FROM recommender_revision WHERE item_id = ANY(ARRAY(SELECT item_id FROM deleted))),
contents AS (
    DELETE FROM recommender_listingcontent WHERE key = ANY(ARRAY(SELECT key FROM deleted))),
deletions AS (
    INSERT INTO recommender_deletion (key) SELECT key FROM deleted
    ON CONFLICT (key) DO UPDATE SET txid = DEFAULT)
SELECT item_id, key FROM deleted"""


def delete_stored_listings(cursor: Cursor, keys: Sequence[int]) -> list[str]:
    """Delete the listings with `keys` with their revisions and content, and return their item ids.

    The caller holds CATALOGUE_LOCK, and stores a Scrub for the ids in the same transaction.
    """
    deleted: dict[str, int] = dict(cursor.execute(_DELETE, [list(keys)]).fetchall())
    if deleted:
        listings_deleted.send(Listing, item_ids=list(deleted), keys=list(deleted.values()))
    return list(deleted)


def get_last_shown_time() -> datetime:
    """Return the latest shown_at, by any node's clock, of a listing that was just deleted."""
    return timezone.now() + _MAX_NODE_CLOCK_SKEW
