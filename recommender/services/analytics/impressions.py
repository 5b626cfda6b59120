"""The impression log's rows, and how erasures, merges, takedowns and time shifts change them."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

import orjson
from django.db.models import F
from django.dispatch import receiver

from recommender.models import Impression, Scrub
from recommender.services.db.sql import IMPRESSIONS_LOCK, Cursor, lock_transaction
from recommender.services.db.user_rows import USER_IMPRESSIONS
from recommender.services.signals import times_shifted, user_erased, users_merged

_REMOVE_ITEMS_SQL = """
UPDATE recommender_impression SET
    seed_item_id = CASE WHEN NOT removed.ids ? seed_item_id THEN seed_item_id END,
    item_ids = ARRAY(
        SELECT CASE WHEN NOT removed.ids ? id THEN id END
        FROM unnest(item_ids) WITH ORDINALITY AS listed (id, rank) ORDER BY rank)
FROM jsonb_each(%s::jsonb) removed (impression_id, ids) WHERE request_id = impression_id"""
_DELETE_SQL = f"DELETE FROM recommender_impression WHERE {USER_IMPRESSIONS.range_condition}"
_MERGE_SQL = f"""
UPDATE recommender_impression SET user_id = %(to)s WHERE {USER_IMPRESSIONS.range_condition}"""


@dataclass
class PendingImpression:
    """A queued row of `Impression`. The field names are those of its columns."""

    request_id: str
    user_id: str | None
    shown_at: datetime
    endpoint: str
    placement: str
    recommender: str
    model_version: int | None
    latency_ms: float
    fallback: str
    experiment_id: int | None
    arm: str
    item_ids: list[str]
    sightings: str | None = None  # hex-encoded `Fatigue.encode_new_impressions`
    shelves: list[str] | None = None
    seed_item_id: str | None = None
    query: str | None = None
    coverages: list[float] | None = None
    similarities: list[float] | None = None


class RemovedListings:
    """The deleted listings whose ids `scrubs` have yet to remove from the impressions."""

    def __init__(self, scrubs: Iterable[Scrub]) -> None:
        self._until_by_id: dict[str | None, datetime] = {}
        for scrub in sorted(scrubs, key=lambda scrub: scrub.until):
            self._until_by_id.update(dict.fromkeys(scrub.item_ids, scrub.until))

    @classmethod
    def load_pending(cls) -> RemovedListings:
        return cls(Scrub.objects.filter(steps__contains=[Scrub.Step.IMPRESSION_ITEMS]))

    def find_ids(self, item_ids: Iterable[str | None], shown_at: datetime) -> list[str]:
        """Return those of `item_ids` that an impression from `shown_at` must not hold."""
        matches = self._until_by_id.keys() & item_ids
        return [
            item_id for item_id in matches if item_id and shown_at <= self._until_by_id[item_id]
        ]


def remove_impression_items(cursor: Cursor, ids_by_request: Mapping[str, Sequence[str]]) -> None:
    """Replace each request_id's item ids with NULL, and keep the ranks of the others."""
    cursor.execute(_REMOVE_ITEMS_SQL, [orjson.dumps(ids_by_request).decode()])


def export_impressions(user_id: str) -> list[dict[str, Any]]:
    """Return the stored impressions of `user_id`, oldest first, for a user export."""
    removed_listings = RemovedListings.load_pending()  # first, as a scrub may end at any time
    columns = [field.name for field in fields(PendingImpression) if field.name != "sightings"]
    impressions = Impression.objects.exclude_erased().filter(user_id=user_id).order_by("shown_at")
    rows = [dict(row) for row in impressions.values(*columns)]
    for row in rows:
        item_ids = [row["seed_item_id"], *row["item_ids"]]
        if removed_ids := removed_listings.find_ids(item_ids, row["shown_at"]):
            kept_ids = [None if item_id in removed_ids else item_id for item_id in item_ids]
            row.update(seed_item_id=kept_ids[0], item_ids=kept_ids[1:])
    return rows


@receiver(user_erased)
def _erase_impressions(user_id: str, erased_until: datetime, **_: object) -> None:
    """Delete those that the scrub does not cover, which come from a node whose clock is ahead."""
    with lock_transaction(IMPRESSIONS_LOCK) as cursor:
        cursor.execute(_DELETE_SQL, {"user": user_id, "after": erased_until, "until": None})


@receiver(users_merged)
def _merge_impressions(
    from_user_id: str, to_user_id: str, valid_until: datetime, **_: object
) -> None:
    with lock_transaction(IMPRESSIONS_LOCK) as cursor:
        params = {"user": from_user_id, "to": to_user_id, "after": None, "until": valid_until}
        cursor.execute(_MERGE_SQL, params)


@receiver(times_shifted)
def _shift_impressions(seconds: int, **_: object) -> None:
    """Shift impressions by the same `seconds` as the events that are attributed to them."""
    Impression.objects.update(shown_at=F("shown_at") + timedelta(seconds=seconds), sightings=None)
