"""The rows of a batch of listings. They stay columnar unless they need merging."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, starmap
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.structures.arrays import Ints
from recommender.files.merging.listing_history import HAS_DEFAULT_LISTED_AT
from recommender.files.merging.listing_writes import ListingUpdates
from recommender.files.merging.rows import Row, convert_to_rows
from recommender.files.schema import CLEAR, EXPORTED_AT, LISTING_FIELDS, LISTING_TIMES

EVENT_SOURCE = -1  # the `source` of a row derived from events; its `index` is their first time


@dataclass(frozen=True)
class ListingRowBatch:
    """All the rows of each listing: those derived from events, then its own in file order."""

    rows: pa.Table  # validated items, with a `source` column
    files: Sequence[str]  # indexed by `source`

    def list_item_ids(self) -> list[str]:
        item_ids: list[str] = pc.unique(self.rows["item_id"]).to_pylist()
        return item_ids

    def list_seller_ids(self) -> list[str]:
        seller_ids: list[str] = pc.unique(self.rows["seller_id"]).drop_null().to_pylist()
        return seller_ids

    def shift_times(self, offset: int) -> ListingRowBatch:
        """Return a copy with `offset` microseconds added to every time."""
        columns = dict(zip(self.rows.column_names, self.rows.columns, strict=True))
        for name in LISTING_TIMES:
            columns[name] = pc.add(columns[name], offset)
        is_from_events = pc.equal(columns["source"], EVENT_SOURCE)
        columns["index"] = pc.add(columns["index"], pc.if_else(is_from_events, offset, 0))
        return replace(self, rows=pa.table(columns))

    def partition_listings(
        self, item_ids: Collection[str] = (), seller_ids: Collection[str] = ()
    ) -> tuple[pa.Table, list[ListingUpdates]]:
        """Return the states of the listings that have one complete row, and the others' updates.

        Listings with one of `item_ids` or `seller_ids` are always among the updates.
        """
        rows = self.rows
        starts = find_listing_starts(rows)
        row_counts = np.diff(starts, append=len(rows))
        last_rows = starts + row_counts - 1
        is_item_row = rows["source"].to_numpy() != EVENT_SOURCE
        is_complete = pc.and_(rows["title"].is_valid(), rows[CLEAR].is_null())
        for name, ids in (("item_id", item_ids), ("seller_id", seller_ids)):
            if ids:
                is_complete = pc.and_not(is_complete, pc.is_in(rows[name], pa.array(list(ids))))
        has_one_item_row = np.add.reduceat(is_item_row, starts, dtype=np.int64) == 1
        is_bulk = has_one_item_row & is_complete.to_numpy()[last_rows]
        first_rows = starts[is_bulk]
        first_event_times = pa.array(
            rows["index"].to_numpy()[first_rows], mask=is_item_row[first_rows]
        )
        states = _build_first_states(rows.take(last_rows[is_bulk]), first_event_times)
        other_rows = rows.filter(np.repeat(~is_bulk, row_counts))
        return states, list(self._iter_updates(other_rows))

    def _iter_updates(self, rows: pa.Table) -> Iterator[ListingUpdates]:
        groups = groupby(convert_to_rows(rows), itemgetter("item_id"))
        return filter(None, starmap(self._build_updates, groups))

    def _build_updates(self, item_id: str, rows: Iterable[Row]) -> ListingUpdates | None:
        event_rows: list[Row] = []
        item_rows: list[Row] = []
        for row in rows:
            if (source := row.pop("source")) == EVENT_SOURCE:
                event_rows.append(row)
            else:
                row["file"] = self.files[source]
                item_rows.append(row)
        first_event_time = event_rows[0]["index"] if event_rows else None
        if item_rows:
            return ListingUpdates(item_id, item_rows, first_event_time)
        # Without an item row, the earliest title and category in its events define the listing.
        event_rows.sort(
            key=lambda row: (row["index"], row.get("title", ""), row.get("category_id", ""))
        )
        implied = {name: value for row in reversed(event_rows) for name, value in row.items()}
        if "title" not in implied:
            return None
        return ListingUpdates(item_id, [implied], first_event_time, is_implied=True)


def _build_first_states(rows: pa.Table, first_event_times: pa.Array) -> pa.Table:
    """`ListingMerge` in bulk, for new listings of one row that has a title and clears nothing."""
    columns = {name: rows[name] for name in LISTING_FIELDS}
    has_default = pc.and_(rows["listed_at"].is_null(), first_event_times.is_valid())
    columns[HAS_DEFAULT_LISTED_AT] = pc.if_else(has_default, True, None)
    columns["listed_at"] = pc.coalesce(rows["listed_at"], first_event_times)
    columns["valid_from"] = pc.coalesce(rows["valid_from"], rows["updated_at"])
    columns["written_at"] = pc.coalesce(columns["valid_from"], rows[EXPORTED_AT])
    return pa.table(columns)


def find_listing_starts(rows: pa.Table) -> Ints:
    """Return the index of each listing's first row. `rows` is sorted by item_id."""
    item_ids = rows["item_id"]
    differs = pc.not_equal(item_ids[1:], item_ids[:-1]).to_numpy()
    return np.flatnonzero(np.concatenate([[True], differs]))
