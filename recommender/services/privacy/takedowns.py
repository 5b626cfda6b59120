"""Takes down a listing, or all of a seller's."""

import orjson
from django.db import transaction
from django.utils import timezone

from recommender.files.errors import DataError
from recommender.files.merging.write_encoding import decode_state
from recommender.models import BatchList, Listing, PendingListing, PrivacyAction, Scrub
from recommender.services.db.sql import CATALOGUE_LOCK, lock_transaction
from recommender.services.privacy.audit import record_action
from recommender.services.privacy.id_validation import validate_id
from recommender.services.privacy.listing_deletion import get_last_shown_time
from recommender.services.privacy.scrubbing import start_scrub
from recommender.services.privacy.tombstones import save_seller_tombstone

_STEPS = (
    Scrub.Step.LISTINGS,
    Scrub.Step.EMBEDDINGS,
    Scrub.Step.REJECTED_ROWS,
    Scrub.Step.IMPRESSION_ITEMS,
)


def delete_listings(
    *, item_id: str | None = None, seller_id: str | None = None, actor: str = ""
) -> int:
    """Take down one listing, or all of a seller's, and return how many were stored.

    Rows dated before now are refused from here on, even for a listing that has yet to arrive.
    """
    if item_id is not None and seller_id is None:
        id_field, id_value = "item_id", validate_id("item_id", item_id)
        item_ids = [id_value]
    elif seller_id is not None and item_id is None:
        seller_id = validate_id("seller_id", seller_id)
        id_field, id_value = "seller_id", seller_id
        with lock_transaction(CATALOGUE_LOCK) as cursor:
            save_seller_tombstone(cursor, seller_id, timezone.now())
        # Pending ones are read first, since a title may arrive and make one a listing.
        pending_ids = _find_pending_ids(seller_id)
        stored_ids = Listing.objects.filter(seller_id=seller_id).values_list("item_id", flat=True)
        item_ids = sorted({*pending_ids, *stored_ids})
    else:
        raise DataError("Give either an item_id or a seller_id.")
    steps = [*_STEPS, Scrub.Step.BATCH_LISTS] if BatchList.objects.exists() else list(_STEPS)
    with transaction.atomic():
        action = record_action(PrivacyAction.Kind.TAKEDOWN, id_field, id_value, actor)
        scrub = Scrub.objects.create(
            action=action,
            steps=steps,
            until=get_last_shown_time(),
            seller_id=seller_id,
            item_ids=item_ids,
        )
    start_scrub(scrub)
    action.refresh_from_db()
    return action.row_count


def _find_pending_ids(seller_id: str) -> list[str]:
    """Return the item ids of the pending listings whose latest seller_id is `seller_id`."""
    candidates = PendingListing.objects.filter(writes__contains=orjson.dumps(seller_id).decode())
    item_ids = []
    for item_id, encoded_writes in candidates.values_list("item_id", "writes"):
        # Times are relative to written_at, and only their order matters here.
        writes = decode_state({"written_at": 0, "writes": encoded_writes}).writes
        seller_ids = [write.values["seller_id"] for write in writes if "seller_id" in write.values]
        if seller_ids[-1:] == [seller_id]:
            item_ids.append(item_id)
    return item_ids
