"""What a batch of rows changes in the stored listings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from recommender.core.structures.hashing import hash_id
from recommender.files.merging.listing_history import HAS_DEFAULT_LISTED_AT
from recommender.files.merging.listing_merge import ListingMerge
from recommender.files.merging.rows import Row
from recommender.files.rejection import Rejection
from recommender.files.schema import LARGE_FIELDS
from recommender.services.db.copy_rows import CopyRows
from recommender.services.db.sql import Cursor
from recommender.services.db.trade_outcomes import refresh_trade_outcomes
from recommender.services.ingestion import listing_store
from recommender.services.ingestion.embedding_store import validate_stored_dimensions
from recommender.services.ingestion.listing_store import CLOCK_COLUMNS, SERVICE_COLUMNS

_BID_WINDOW_COLUMNS = ("bids_from", "listed_at", HAS_DEFAULT_LISTED_AT)


@dataclass
class ListingWriteResult:
    """The outcome of a batch."""

    valid_count: int = 0  # listings with a title and an accepted row
    changed_count: int = 0  # of those, the new or changed
    pending_item_ids: list[str] = field(default_factory=list)  # stored, and waiting for a title
    rejections: list[Rejection] = field(default_factory=list)

    def add_result(self, other: ListingWriteResult) -> None:
        self.valid_count += other.valid_count
        self.changed_count += other.changed_count
        self.pending_item_ids += other.pending_item_ids
        self.rejections += other.rejections


@dataclass(frozen=True)
class _EncodedRows:
    listings: CopyRows
    listing_keys: list[int]
    contents: CopyRows
    revisions: CopyRows
    pending: CopyRows


class ListingChanges:
    """Call `add_merge` for each listing, then `encode`, which needs no database, then `write`."""

    def __init__(self, bulk_rows: pa.Table | None = None) -> None:
        """`bulk_rows` are new listings that needed no merging."""
        bulk_count = 0 if bulk_rows is None else len(bulk_rows)
        self.result = ListingWriteResult(valid_count=bulk_count, changed_count=bulk_count)
        self._bulk_rows = bulk_rows
        self._listings: list[Row] = []
        self._contents: list[Row] = []
        self._unchanged_content_keys: set[int] = set()
        self._revisions: list[Row] = []
        self._pending: list[Row] = []
        self._clock_updates: list[Row] = []
        self._replaced_item_ids: list[str] = []
        self._replaced_pending_ids: list[str] = []
        self._replaced_revision_ids: list[int] = []
        self._encoded: _EncodedRows | None = None

    def add_merge(
        self,
        merge: ListingMerge,
        stored: Row,
        revisions: Mapping[int, Row],
        service_values: Row | None = None,
    ) -> None:
        """`stored` is empty for an unknown listing, and `revisions` are by row id."""
        rows = merge.compute_rows(list(revisions.values()))
        result = self.result
        result.rejections += merge.rejections
        if merge.has_accepted_rows:
            if "title" in (rows[-1] if rows else stored):
                result.valid_count += 1
            else:
                result.pending_item_ids.append(merge.item_id)
        if not rows:
            return
        current = rows.pop()
        current |= _keep_service_values(stored, current) | (service_values or {})
        if stored and "title" not in stored:
            self._replaced_pending_ids.append(merge.item_id)
        if "title" not in current:
            self._pending.append(current)
            return
        changed_columns = {name for name, _ in stored.items() ^ current.items()}
        has_new_revisions = self._replace_revisions(revisions, rows)
        if changed_columns <= set(CLOCK_COLUMNS):
            self._clock_updates += [current] if changed_columns else []
            result.changed_count += has_new_revisions
            return
        result.changed_count += 1
        self._listings.append(current)
        if "title" in stored and changed_columns.isdisjoint(LARGE_FIELDS):
            self._unchanged_content_keys.add(hash_id(merge.item_id))
        else:
            self._contents.append(current)
        if "title" in stored:
            self._replaced_item_ids.append(merge.item_id)

    def _replace_revisions(self, old_rows: Mapping[int, Row], new_rows: list[Row]) -> bool:
        """Replace them from the first that differs. Return whether their number has grown."""
        pairs = enumerate(zip(old_rows.values(), new_rows, strict=False))
        shared_count = min(len(old_rows), len(new_rows))
        first_index = next((index for index, (old, new) in pairs if old != new), shared_count)
        self._replaced_revision_ids += list(old_rows)[first_index:]
        self._revisions += new_rows[first_index:]
        return len(new_rows) > len(old_rows)

    def encode(self) -> _EncodedRows:
        if self._encoded is None:
            self._encoded = _EncodedRows(
                *listing_store.encode_listings(self._listings, self._bulk_rows),
                listing_store.encode_contents(self._contents, self._bulk_rows),
                listing_store.encode_revisions(self._revisions),
                listing_store.encode_pending_rows(self._pending),
            )
        return self._encoded

    def write(self, cursor: Cursor) -> None:
        """Replace rows with DELETE and COPY, which is faster than UPDATE and as atomic."""
        encoded = self.encode()
        listing_store.delete_rows(cursor, "recommender_listing", self._replaced_item_ids)
        listing_store.delete_rows(cursor, "recommender_pendinglisting", self._replaced_pending_ids)
        # Also for new listings: a node of the previous release deletes one without its content.
        content_keys = list(set(encoded.listing_keys) - self._unchanged_content_keys)
        listing_store.delete_contents(cursor, content_keys)
        if self._replaced_revision_ids:
            statement = "DELETE FROM recommender_revision WHERE id = ANY(%b::bigint[])"
            cursor.execute(statement, [self._replaced_revision_ids])
        encoded.listings.copy_into(cursor, "recommender_listing")
        encoded.contents.copy_into(cursor, "recommender_listingcontent")
        if len(encoded.contents):
            validate_stored_dimensions(cursor)
        encoded.revisions.copy_into(cursor, "recommender_revision")
        encoded.pending.copy_into(cursor, "recommender_pendinglisting")
        listing_store.update_clocks(cursor, self._clock_updates)
        refresh_trade_outcomes(cursor, encoded.listing_keys)


def get_state_columns(stored: Row) -> Row:
    """Return a stored row without the columns that no write sets."""
    return {name: value for name, value in stored.items() if name not in SERVICE_COLUMNS}


def _keep_service_values(stored: Row, current: Row) -> Row:
    values = {name: stored[name] for name in SERVICE_COLUMNS if name in stored}
    if any(stored.get(name) != current.get(name) for name in _BID_WINDOW_COLUMNS):
        values.pop("top_bid", None)
    return values
