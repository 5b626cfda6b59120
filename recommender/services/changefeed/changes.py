"""Follows what is committed, in whatever order, by transaction id.

A cursor is a snapshot. What is new is what a later snapshot sees and this one did not, so a
transaction that stays open delays only its own rows.
"""

# ruff: noqa: S608 - statements are put together from constants, never from input

from dataclasses import dataclass, field

import numpy as np
import psycopg

from recommender.core.data.dataset import Category, Events, Listings
from recommender.core.structures.arrays import Keys
from recommender.files.encoding.event_records import (
    StringInterner,
    create_empty_events,
    sort_and_deduplicate,
)
from recommender.files.encoding.listing_columns import create_empty_listings
from recommender.options import SyncSettings
from recommender.services.changefeed.position import (
    IS_TXID_LOCAL,
    POSITION_COLUMNS,
    FeedPosition,
    build_max_txid_query,
)
from recommender.services.changefeed.stored_dataset import (
    PACKED_EVENTS,
    STATE_COLUMNS,
    decode_listing_rows,
    load_categories,
    unpack_events,
)
from recommender.services.db.sql import Cursor, open_cursor, open_snapshot

_TABLES = ("category", "listing", "deletion", "event")
_MAX_TXIDS = ", ".join(f"({build_max_txid_query(f'recommender_{table}')})" for table in _TABLES)
_POLL = f"SELECT {POSITION_COLUMNS}, {_MAX_TXIDS}"
_NO_EVENTS = sort_and_deduplicate(create_empty_events())


class CannotCatchUpError(Exception):
    """The replica must be rebuilt from `load_dataset`."""


class InvalidCursorError(CannotCatchUpError):
    """The replica may hold commits that the database has lost."""


class ChangedListings:
    """Current states, kept in the database's wire format until a slice is decoded.

    A large backlog would otherwise be a million objects, whose memory Python does not give back.
    """

    def __init__(self, result: Cursor | None = None) -> None:
        self._result = result

    def __len__(self) -> int:
        return self._result.rowcount if self._result else 0

    def __getitem__(self, rows: slice) -> Listings:
        start, stop, _ = rows.indices(len(self))
        if self._result is None or start >= stop:
            return create_empty_listings()
        self._result.scroll(start, "absolute")
        return decode_listing_rows(self._result.fetchmany(stop - start), StringInterner())


@dataclass(frozen=True)
class ChangeSet:
    """What was committed between two cursors. It is falsy if nothing was."""

    cursor: str
    categories: list[Category] | None = None  # all of them, if any changed
    listings: ChangedListings = field(default_factory=ChangedListings)
    deleted: Keys = field(default_factory=lambda: np.zeros(0, np.int64))  # none is in `listings`
    events: Events = _NO_EVENTS  # in order; each is delivered once

    def __bool__(self) -> bool:
        parts = (self.listings, self.deleted, self.events)
        return self.categories is not None or any(len(part) for part in parts)


def get_current_cursor() -> str:
    with open_cursor() as database:
        return str(_poll_position(database)[0])


def load_changes(cursor: str, limit: int = SyncSettings.follow_limit) -> ChangeSet:
    """Return what was committed after `cursor`.

    Raise CannotCatchUpError if `cursor` is invalid or a table has more than `limit` changed rows.
    """
    old = FeedPosition.parse(cursor)
    with open_cursor() as database:
        new, max_txids = _poll_position(database)
    if not _find_changed_tables(old, new, max_txids):
        return ChangeSet(str(new))
    with open_snapshot() as database:
        new, max_txids = _poll_position(database)
        # Statistics on transaction ids are always stale, and one scan of the events is too slow.
        database.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        return _read_changes(database, old, new, _find_changed_tables(old, new, max_txids), limit)


def _poll_position(database: Cursor) -> tuple[FeedPosition, list[str | None]]:
    """Return the current position, and the greatest txid in each of _TABLES."""
    origin, snapshot, *max_txids = database.execute(_POLL, prepare=True).fetchall()[0]
    return FeedPosition(origin, snapshot), max_txids


def _find_changed_tables(
    old: FeedPosition, new: FeedPosition, max_txids: list[str | None]
) -> set[str]:
    """Return the tables that may have changed between `old` and `new`."""
    if not old.can_advance_to(new):
        raise InvalidCursorError(
            "The database was restarted, restored or replaced, or its times shifted."
        )
    min_txid = min(old.running_txids - new.running_txids, default=old.xmax)
    pairs = zip(_TABLES, max_txids, strict=True)
    return {table for table, txid in pairs if txid and int(txid) >= min_txid}


def _read_changes(
    database: Cursor, old: FeedPosition, new: FeedPosition, changed_tables: set[str], limit: int
) -> ChangeSet:
    finished_txids = ",".join(map(str, old.running_txids - new.running_txids))
    is_new = f"""(txid = ANY('{{{finished_txids}}}')
        OR txid >= '{old.xmax}' AND txid < '{new.xmax}') AND {IS_TXID_LOCAL}"""

    def build_query(table: str, columns: str, condition: str = "true") -> str:
        return f"""SELECT {columns} FROM recommender_{table} AS changed
            WHERE {is_new if table in changed_tables else "false"} AND {condition}"""

    subqueries = ", ".join(
        f"(SELECT count(*) FROM ({build_query(table, '1')} LIMIT {limit + 1}) counted)"
        for table in _TABLES
    )
    counts = dict(zip(_TABLES, database.execute(f"SELECT {subqueries}").fetchall()[0], strict=True))
    if max(counts.values()) > limit:
        raise CannotCatchUpError(f"More than {limit:,} changes are waiting.")
    listings = ChangedListings()
    events = _NO_EVENTS
    deleted_keys = []
    if counts["listing"]:
        result = psycopg.Cursor(database.connection)  # its rows outlive `database`
        listings = ChangedListings(
            result.execute(build_query("listing", STATE_COLUMNS), binary=True)
        )
    if counts["deletion"]:
        is_absent = "NOT EXISTS (SELECT FROM recommender_listing WHERE key = changed.key)"
        deleted_keys = [
            key for (key,) in database.execute(build_query("deletion", "key", is_absent))
        ]
    if counts["event"]:
        packed = database.execute(build_query("event", PACKED_EVENTS), binary=True).fetchall()[0]
        events = sort_and_deduplicate(unpack_events(packed, StringInterner()))
    categories = load_categories() if counts["category"] else None
    return ChangeSet(str(new), categories, listings, np.array(deleted_keys, dtype=np.int64), events)
