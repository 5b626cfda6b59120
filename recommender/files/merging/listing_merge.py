"""Merges one listing's new rows with what is stored of it, and reports what it cannot store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from recommender.files.merging.large_values import decode_large_values, encode_large_values
from recommender.files.merging.listing_history import StateWithWrites, replay_writes
from recommender.files.merging.listing_writes import (
    DATE_FIELDS,
    ListingUpdates,
    ListingWrite,
    WriteKey,
    WriteKind,
    combine_writes,
    convert_rows,
)
from recommender.files.merging.rows import Row
from recommender.files.merging.write_encoding import decode_state, encode_state
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, MIN_TIME
from recommender.files.rejection import Rejection
from recommender.files.schema import UNREVISED_FIELDS

_BEFORE_ALL_WRITES = MIN_TIME - 2
_TITLE_REQUIRED = "is required for a new listing"


@dataclass(frozen=True)
class MergeContext:
    """What applies to a whole batch. Times are in microseconds."""

    arrival_time: int | None = None  # None for rows from files
    item_takedowns: Mapping[str, int] = field(default_factory=dict)  # by item_id
    seller_takedowns: Mapping[str, int] = field(default_factory=dict)  # by seller_id
    latest_snapshot_time: int | None = None


class ListingMerge:
    """Works in two steps, so that revisions are loaded only for a row that arrives late.

    `stored` is the listing's current row, or its pending one if no row has had a title.
    """

    def __init__(self, updates: ListingUpdates, stored: Row | None, context: MergeContext) -> None:
        self.item_id = updates.item_id
        self.rejections: list[Rejection] = []
        self._updates = updates
        self._context = context
        self._stored = (
            decode_state(stored) if stored else StateWithWrites({"item_id": self.item_id}, [])
        )
        self._is_new = "title" not in self._stored.values
        self._arrivals = self._accept_rows()
        self.has_accepted_rows = bool(self._arrivals) or (updates.is_implied and not self._is_new)
        if not self._is_new:
            self._arrivals += [(write, {}) for write in self._get_snapshot_writes()]
        if all(self._is_stored(write) for write, _ in self._arrivals):
            self._arrivals = []

    @property
    def arrival_times(self) -> list[int]:
        return [write.time for write, _ in self._arrivals]

    @property
    def revisions_from(self) -> int | None:
        """The time from which `compute_rows` needs the revisions, or None if it needs none."""
        if self._is_new or not self._arrivals:
            return None
        earliest_time = min(self.arrival_times)
        return earliest_time if earliest_time <= self._stored.writes[-1].time else None

    def compute_rows(self, revisions: Sequence[Row] = ()) -> list[Row]:
        """Return the rows that replace `revisions` and the stored row, oldest first.

        `revisions` are those written since `revisions_from` and the one before them, oldest first.
        The result is empty if nothing changes, and is one row without a title if none has one yet.
        """
        if not self._arrivals:
            return []
        revisions = decode_large_values(revisions, self._stored.values)
        states = [*map(decode_state, revisions), self._stored]
        default_listed_at = self._updates.default_listed_at
        if not self._is_new:
            default_listed_at = states[0].values.get("listed_at")
        base = StateWithWrites({"item_id": self.item_id}, [])
        if not self._is_new and states[0].writes[-1].time < min(self.arrival_times):
            base = states.pop(0)
        writes = self._combine_writes([write for state in states for write in state.writes])
        new_states = replay_writes(base, map(writes.__getitem__, sorted(writes)), default_listed_at)
        self._reject_discarded_values(writes, new_states)
        rows = list(map(encode_state, new_states))
        encode_large_values(rows)
        return rows

    def reject_pending_rows(self) -> None:
        """Report the rows that wait for a title, where no further row can come."""
        reported = {(rejection.file, rejection.index) for rejection in self.rejections}
        for _, row in self._arrivals:
            if (row.get("file", ""), row["index"]) not in reported:
                self._reject_row(row, "title", _TITLE_REQUIRED)

    def _accept_rows(self) -> list[tuple[ListingWrite, Row]]:
        updates = self._updates
        if not updates.rows or (updates.is_implied and not self._is_new):
            return []
        writes = convert_rows(updates.rows, self._get_arrival_time())
        arrivals = [
            pair for pair in zip(writes, updates.rows, strict=True) if self._validate_write(*pair)
        ]
        if self._is_new and not any("title" in write.values for write, _ in arrivals):
            arrivals = [pair for pair in arrivals if self._validate_untitled_write(*pair)]
        if self._context.arrival_time is not None:
            self._mark_provisional([write for write, _ in arrivals])
        if self.rejections and updates.is_implied:
            self.rejections.clear()  # the events are stored, and this row was only derived
        return arrivals

    def _get_arrival_time(self) -> int | None:
        """An undated request follows all that is stored, even what a fast clock has dated."""
        if (arrival_time := self._context.arrival_time) is None:
            return None
        stored_time = self._stored.writes[-1].time if self._stored.writes else _BEFORE_ALL_WRITES
        return max(arrival_time, stored_time + 1, self._get_takedown_time({}) + 1)

    def _get_takedown_time(self, row: Row) -> int:
        seller_id = row.get("seller_id") or self._stored.values.get("seller_id") or ""
        return max(
            self._context.item_takedowns.get(self.item_id, _BEFORE_ALL_WRITES),
            self._context.seller_takedowns.get(seller_id, _BEFORE_ALL_WRITES),
        )

    def _validate_write(self, write: ListingWrite, row: Row) -> bool:
        if write.time <= (takedown_time := self._get_takedown_time(row)):
            taken_down_at = datetime.fromtimestamp(takedown_time / MICROSECONDS_PER_SECOND, UTC)
            message = (
                f"is not later than the listing's takedown at {taken_down_at:%Y-%m-%dT%H:%M:%SZ}; "
                "only a later row restores it"
            )
            # Without the row, whose text must not be kept.
            rejection = Rejection(row["index"], "updated_at", message, None, row.get("file", ""))
            self.rejections.append(rejection)
            return False
        if write.values.get("title", "") is None:
            self._reject_row(row, "title", "cannot be cleared")
            return False
        return True

    def _validate_untitled_write(self, write: ListingWrite, row: Row) -> bool:
        """A dated row or a closing may have overtaken the listing's first row, and waits for it."""
        is_closing = write.values.get("closed_at") is not None or write.values.get("quantity") == 0
        if write.kind is WriteKind.DATED or is_closing:
            return True
        self._reject_row(row, "title", _TITLE_REQUIRED)
        return False

    def _mark_provisional(self, writes: list[ListingWrite]) -> None:
        """Mark the undated rows that create the listing, or that repeat those that did."""
        creation = _find_undated_creation(writes)
        if not creation:
            return
        time = creation[0].time
        stored_writes = self._stored.writes
        values = {name: value for write in creation for name, value in write.values.items()}
        if not self._is_new:
            latest = stored_writes[-1]
            if latest.kind is not WriteKind.PROVISIONAL or latest.values != values:
                return
        elif stored_writes:
            # Pending updates have overtaken this row, unless they predate its listed_at.
            listed_at = values.get("listed_at") or _BEFORE_ALL_WRITES
            time = max(
                stored_writes[0].time - 1, listed_at if listed_at <= time else _BEFORE_ALL_WRITES
            )
        for write in creation:
            write.time = time
            write.kind = WriteKind.PROVISIONAL

    def _is_stored(self, write: ListingWrite) -> bool:
        return any(
            stored.key == write.key and write.values.items() <= stored.values.items()
            for stored in self._stored.writes
        )

    def _get_snapshot_writes(self) -> list[ListingWrite]:
        writes = [self._updates.snapshot] if self._updates.snapshot else []
        stored_time = self._stored.writes[-1].time
        if writes and writes[0].kind is WriteKind.MISSING and writes[0].time <= stored_time:
            return []  # a later write shows that the listing has stayed open
        latest_time = self._context.latest_snapshot_time
        if "missing_since" in self._stored.values and latest_time is not None:
            # Later snapshots lacked the listing too, but write nothing to one that is closed.
            times = [write.time for write in writes] + self.arrival_times
            if min(times, default=latest_time) < latest_time > stored_time:
                writes.append(ListingWrite(latest_time, WriteKind.MISSING, {}))
        return writes

    def _combine_writes(self, stored_writes: list[ListingWrite]) -> dict[WriteKey, ListingWrite]:
        """Return the stored and the new writes, with one write for each key."""
        writes = [*combine_writes(stored_writes).values(), *(write for write, _ in self._arrivals)]
        dates = [write.time for write, _ in self._arrivals if write.kind is WriteKind.DATED]
        if dates and self._context.arrival_time is not None:
            for write in writes:
                if write.kind is WriteKind.PROVISIONAL:
                    write.time = min(write.time, min(dates) - 1)
        return combine_writes(writes)

    def _reject_discarded_values(
        self, combined: Mapping[WriteKey, ListingWrite], states: Sequence[StateWithWrites]
    ) -> None:
        """Report each row that lost to an equally dated one, unless its sender then replaced it.

        A value that `states` hold anyway, as they do those of an exported row, is not lost.
        """
        message = (
            "differs from the value of another row with the same updated_at, which is kept; "
            "send this one with a later updated_at"
        )
        later_fields: dict[WriteKey, set[str]] = {}
        for write, row in reversed(self._arrivals):
            kept = combined[write.key]
            if kept is write:
                continue
            ignored = later_fields.setdefault(write.key, set(DATE_FIELDS))
            discarded = {
                name
                for name, value in write.values.items()
                if value != kept.values[name] and value != _get_value_at(states, name, write.time)
            }
            if discarded := discarded - ignored:
                self._reject_row(row, min(discarded), message)
            ignored.update(write.values)

    def _reject_row(self, row: Row, name: str, message: str) -> None:
        cells = {name: value for name, value in row.items() if name not in {"index", "file"}}
        self.rejections.append(Rejection(row["index"], name, message, cells, row.get("file", "")))


def _get_value_at(states: Sequence[StateWithWrites], name: str, time: int) -> object:
    """Return the field `name` at `time`, or its current value if it has no revisions."""
    for state in reversed(states):
        if name in UNREVISED_FIELDS or state.values.get("valid_from", time) <= time:
            return state.values.get(name)
    return states[0].values.get(name)


def _find_undated_creation(writes: list[ListingWrite]) -> list[ListingWrite]:
    """Return the undated writes up to the first dated one that follows the first title."""
    creation: list[ListingWrite] = []
    has_title = False
    for write in writes:
        if write.kind is WriteKind.UNDATED:
            creation.append(write)
            has_title = has_title or "title" in write.values
        elif has_title or "title" in write.values:
            break
    return creation if has_title else []
