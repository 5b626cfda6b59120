"""A listing's rows as timestamped writes, whose order does not depend on their arrival."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from recommender.files.merging.rows import Row
from recommender.files.parsing.values import MIN_TIME
from recommender.files.schema import CLEAR, EXPORTED_AT, LISTING_FIELDS

type WriteKey = tuple[int, int]

DATE_FIELDS = ("updated_at", "valid_from")
_VALUE_FIELDS = frozenset(LISTING_FIELDS) - {"item_id", "valid_from"}
# Of two values with one updated_at the greater is kept, as prices and end times rise. These fall.
_DECREASING_FIELDS = frozenset({"quantity", "closed_at"})


class WriteKind(IntEnum):
    """Stored by value. At equal times, writes apply in this order."""

    MISSING = 0  # a snapshot lacks the listing
    PRESENT = 1  # a snapshot names it
    CARRIED = 2  # a field without revisions, copied forward from a superseded state
    DATED = 3  # a row with updated_at or valid_from
    UNDATED = 4  # a row dated by its arrival or by its file
    PROVISIONAL = 5  # the undated HTTP row that created the listing; it precedes any other request


@dataclass(slots=True)
class ListingWrite:
    time: int  # microseconds
    kind: WriteKind
    values: dict[str, Any]  # by field; None clears the field

    @property
    def key(self) -> WriteKey:
        """The sort key. Rows with equal times have equal keys, and are combined into one write."""
        return self.time, min(self.kind, WriteKind.CARRIED)


@dataclass(slots=True)
class ListingUpdates:
    """The input for one listing."""

    item_id: str
    rows: list[Row]  # in the order sent
    default_listed_at: int | None = None  # for a new listing whose rows give none
    is_implied: bool = False  # by events in the Table 6 layout, which can only create a listing
    snapshot: ListingWrite | None = None


def get_row_date(row: Row) -> int | None:
    date: int | None = row.get("valid_from", row.get("updated_at"))
    return date


def convert_rows(rows: Sequence[Row], arrival_time: int | None) -> Iterator[ListingWrite]:
    """Yield a write for each row.

    `arrival_time` dates the undated rows of a request. It is None for rows from files, where an
    undated row takes `exported_at`, unless a dated row of the listing follows it.
    """
    dates = [get_row_date(row) for row in rows]
    known_dates = [date for date in dates if date is not None]
    remaining_count = len(known_dates)
    earliest_time = min(known_dates, default=MIN_TIME) - 1
    for row, date in zip(rows, dates, strict=True):
        values = _get_values(row)
        if date is not None:
            remaining_count -= 1
            earliest_time = date + 1
            yield ListingWrite(date, WriteKind.DATED, values)
        elif arrival_time is not None:
            time = row.get(EXPORTED_AT, max(arrival_time, earliest_time))
            yield ListingWrite(time, WriteKind.UNDATED, values)
        elif remaining_count:
            yield ListingWrite(earliest_time, WriteKind.UNDATED, values)
        else:
            yield ListingWrite(
                max(row.get(EXPORTED_AT, MIN_TIME), earliest_time), WriteKind.UNDATED, values
            )


def combine_writes(writes: Iterable[ListingWrite]) -> dict[WriteKey, ListingWrite]:
    """Combine the writes that have equal keys. `writes` are in order of arrival.

    An undated write overrides. Between dated ones the values decide, so that arrival does not.
    """
    combined: dict[WriteKey, ListingWrite] = {}
    for later in writes:
        if (earlier := combined.setdefault(later.key, later)) is later:
            continue
        values = earlier.values | later.values
        if later.kind is earlier.kind is WriteKind.DATED:
            for name in earlier.values.keys() & later.values.keys():
                if _is_preferred(name, earlier.values[name], later.values[name]):
                    values[name] = earlier.values[name]
        kind = later.kind if earlier.kind is WriteKind.CARRIED else earlier.kind
        combined[later.key] = ListingWrite(earlier.time, kind, values)
    return combined


def _is_preferred(name: str, value: Any, other: Any) -> bool:
    if value is None or other is None:
        return value is not None
    return bool(value < other if name in _DECREASING_FIELDS else value > other)


def _get_values(row: Row) -> dict[str, Any]:
    values = {name: value for name, value in row.items() if name in _VALUE_FIELDS}
    for name in row.get(CLEAR, "").split():
        # Clearing valid_from says that a first state has held since the listing was posted.
        if name not in row and (name == "valid_from" or name in _VALUE_FIELDS - {"updated_at"}):
            values[name] = None
    return values
