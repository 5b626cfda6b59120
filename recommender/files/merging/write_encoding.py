"""A state and its writes as one stored row.

The `writes` column is a JSON array of `[age, kind, field_mask, overrides]`, oldest first. `age` is
the microseconds before `written_at`, and `overrides`, where present, holds the values that differ
from the state's own. Times are relative, so that shifting `written_at` shifts them all. NULL stands
for one write of every field that has a value, which is how a listing of one row is stored.
"""

from typing import Any

import orjson

from recommender.files.merging.listing_history import HAS_DEFAULT_LISTED_AT, StateWithWrites
from recommender.files.merging.listing_writes import ListingWrite, WriteKind
from recommender.files.merging.rows import Row
from recommender.files.parsing.values import MIN_TIME
from recommender.files.schema import LISTING_TIMES

# A field's index is its bit in the stored mask: append, and never reorder.
MASK_FIELDS = (
    "title",
    "category_id",
    "listed_at",
    "ends_at",
    "closed_at",
    "price",
    "start_price",
    "quantity",
    "seller_id",
    "format",
    "condition",
    "location",
    "seller_rating",
    "attributes",
    "promoted_until",
    "updated_at",
    "buy_now_price",
    "url",
    "image_url",
    "valid_from",
    "description",
    "embedding",
    "latitude",
    "longitude",
    "sold_price",
)
_BIT_BY_FIELD = {name: 1 << index for index, name in enumerate(MASK_FIELDS)}


def get_written_at(row: Row) -> int:
    """Return the time of the latest write of a stored row, in microseconds."""
    return int(row["written_at"] if "written_at" in row else row.get("valid_from", MIN_TIME))


def encode_state(state: StateWithWrites) -> Row:
    written_at = state.writes[-1].time
    # A pending row, which has no title, stores its writes alone.
    values = state.values if "title" in state.values else {"item_id": state.values["item_id"]}
    row = values | {"written_at": written_at}
    if "title" not in row or state.writes != [_get_implicit_write(row)]:
        entries = [_encode_write(write, row) for write in state.writes]
        row["writes"] = orjson.dumps(entries, option=orjson.OPT_SORT_KEYS).decode()
    return row


def decode_state(row: Row) -> StateWithWrites:
    values = {name: value for name, value in row.items() if name not in {"written_at", "writes"}}
    if "writes" not in row:
        return StateWithWrites(values, [_get_implicit_write(row)])
    return StateWithWrites(
        values, [_decode_write(row, *entry) for entry in orjson.loads(row["writes"])]
    )


def _get_implicit_write(row: Row) -> ListingWrite:
    values = {name: row[name] for name in MASK_FIELDS if name in row}
    if row.get(HAS_DEFAULT_LISTED_AT):
        del values["listed_at"]
    kind = WriteKind.UNDATED if values.pop("valid_from", None) is None else WriteKind.DATED
    return ListingWrite(get_written_at(row), kind, values)


def _encode_write(write: ListingWrite, row: Row) -> list[Any]:
    field_mask = sum(map(_BIT_BY_FIELD.__getitem__, write.values))
    entry: list[Any] = [row["written_at"] - write.time, write.kind.value, field_mask]
    overrides = {name: value for name, value in write.values.items() if value != row.get(name)}
    return [*entry, shift_listing_times(overrides, -row["written_at"])] if overrides else entry


def _decode_write(
    row: Row, age: int, kind: int, field_mask: int, overrides: Row | None = None
) -> ListingWrite:
    values = {name: row.get(name) for name, bit in _BIT_BY_FIELD.items() if field_mask & bit}
    if overrides:
        values |= shift_listing_times(overrides, row["written_at"])
    return ListingWrite(row["written_at"] - age, WriteKind(kind), values)


def shift_listing_times(values: Row, offset: int) -> Row:
    return {
        name: value + offset if name in LISTING_TIMES and value is not None else value
        for name, value in values.items()
    }
