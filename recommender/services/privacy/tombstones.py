"""Records when listings and sellers were taken down, so that older rows cannot restore them."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Collection, Iterable
from datetime import datetime

from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.models import Tombstone
from recommender.services.db.listing_sql import WHERE_KEY_IN
from recommender.services.db.sql import Cursor, to_microseconds

_SELLER_PREFIX = "seller\0"  # no item_id contains a NUL
_LOAD = f"SELECT key, {to_microseconds('taken_down_at')} FROM recommender_tombstone {WHERE_KEY_IN}"
_INSERT = "INSERT INTO recommender_tombstone (key, taken_down_at)"
_KEEP_LATEST = """
ON CONFLICT (key) DO UPDATE
SET taken_down_at = greatest(recommender_tombstone.taken_down_at, excluded.taken_down_at)"""
_SAVE_SELLER = f"{_INSERT} VALUES (%s, %s) {_KEEP_LATEST}"
# A stored row may be dated ahead of this clock, and its retry must not count as later.
_SAVE_ITEMS = f"""{_INSERT}
SELECT key, greatest(%s,
    (SELECT written_at FROM recommender_listing WHERE key = taken_down.key),
    (SELECT written_at FROM recommender_pendinglisting WHERE key = taken_down.key))
FROM unnest(%b::bigint[]) taken_down (key) {_KEEP_LATEST}"""


def save_item_tombstones(cursor: Cursor, keys: list[int], now: datetime) -> None:
    """Call it before deleting the listings with `keys`, which must be distinct."""
    cursor.execute(_SAVE_ITEMS, [now, keys])


def save_seller_tombstone(cursor: Cursor, seller_id: str, now: datetime) -> None:
    cursor.execute(_SAVE_SELLER, [hash_id(_SELLER_PREFIX + seller_id), now])


def load_tombstones(
    cursor: Cursor, item_ids: Collection[str], seller_ids: Iterable[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the takedown times, in microseconds, by item_id and by seller_id."""
    if not Tombstone.objects.exists():
        return {}, {}

    def load_times(ids: Collection[str], prefix: str) -> dict[str, int]:
        id_by_key = dict(
            zip(hash_ids(prefix + entity_id for entity_id in ids).tolist(), ids, strict=True)
        )
        return {id_by_key[key]: time for key, time in cursor.execute(_LOAD, [list(id_by_key)])}

    return load_times(item_ids, ""), load_times(set(seller_ids), _SELLER_PREFIX)
