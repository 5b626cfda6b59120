"""Reads and writes the rows that `ListingMerge` works on. Callers hold CATALOGUE_LOCK."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.structures.hashing import hash_ids
from recommender.files.merging.listing_history import DERIVED_TIMES, HAS_DEFAULT_LISTED_AT
from recommender.files.merging.rows import Row
from recommender.files.parsing.validation import build_arrow_schema
from recommender.files.parsing.values import normalize_pairs
from recommender.files.schema import ITEMS, LARGE_FIELDS, LISTING_FIELDS, REVISION_FIELDS
from recommender.services.db.copy_rows import CopyRows, build_listing_columns
from recommender.services.db.listing_sql import LISTING_WITH_CONTENT, WHERE_KEY_IN
from recommender.services.db.sql import Cursor, from_microseconds, to_microseconds
from recommender.services.ingestion.embedding_store import (
    encode_embeddings,
    format_stored_embedding,
)

_TIME = pa.timestamp("us")
# Columns of the current row alone, which no write sets.
SERVICE_COLUMNS = {
    "posted_at": _TIME,
    "sent_closed_at": _TIME,
    "top_bid": pa.float64(),
    "sold_at": _TIME,
}
# A row that differs only in these is updated without appearing in the change feed.
CLOCK_COLUMNS = ("written_at", "writes", "updated_at", "posted_at")
_STATE_COLUMNS = {
    "written_at": _TIME,
    "writes": pa.string(),
    HAS_DEFAULT_LISTED_AT: pa.bool_(),
    **dict.fromkeys(DERIVED_TIMES, _TIME),
}
_FIELD_TYPES = {field.name: field.type for field in build_arrow_schema(ITEMS)}
_REVISION = pa.schema({name: _FIELD_TYPES[name] for name in REVISION_FIELDS} | _STATE_COLUMNS)
_LISTING = pa.schema(
    {name: _FIELD_TYPES[name] for name in LISTING_FIELDS} | _STATE_COLUMNS | SERVICE_COLUMNS
)
_LISTING_ROW = pa.schema(field for field in _LISTING if field.name not in LARGE_FIELDS)
_CONTENT = pa.schema(map(_LISTING.field, ("item_id", *LARGE_FIELDS)))
_PENDING = pa.schema(map(_LISTING.field, ("item_id", "written_at", "writes", "sent_closed_at")))


def _build_select_list(schema: pa.Schema) -> str:
    def build_expression(field: pa.Field) -> str:
        if field.name == "embedding":
            return "CASE WHEN sketch IS NOT NULL THEN coalesce(vector_send(embedding), '') END"
        if field.name in ITEMS.fields:
            return build_listing_columns([field.name])
        return to_microseconds(field.name) if field.type == _TIME else str(field.name)

    return ", ".join(map(build_expression, schema))


_WRITTEN_AT = "coalesce(written_at, valid_from, '-infinity')"
_REVISIONS_FROM = f"""
SELECT {_build_select_list(_REVISION)}, id
FROM unnest(%b::text[], %b::bigint[]) late(late_id, late_time),
    LATERAL (SELECT coalesce(max({_WRITTEN_AT}), '-infinity') AS base_time FROM recommender_revision
        WHERE item_id = late_id AND {_WRITTEN_AT} < {from_microseconds("late_time")}
    ) base,
    LATERAL (SELECT * FROM recommender_revision
        WHERE item_id = late_id AND {_WRITTEN_AT} >= base_time OFFSET 0) revision
ORDER BY valid_from NULLS FIRST, id"""
_UPDATE_CLOCKS = f"""
UPDATE recommender_listing SET written_at = {from_microseconds("new.written_at")},
    writes = new.writes, updated_at = {from_microseconds("new.updated_at")},
    posted_at = {from_microseconds("new.posted_at")}
FROM unnest(%b::bigint[], %b::bigint[], %b::text[], %b::bigint[], %b::bigint[])
    new(listing_key, {", ".join(CLOCK_COLUMNS)})
WHERE key = listing_key"""


def load_current_rows(cursor: Cursor, keys: list[int]) -> dict[str, Row]:
    """Return each listing's current row or, if it has no title yet, its pending one, by item_id."""
    rows = {}
    for table, schema in (
        ("recommender_pendinglisting", _PENDING),
        (LISTING_WITH_CONTENT, _LISTING),
    ):
        query = f"SELECT {_build_select_list(schema)} FROM {table} {WHERE_KEY_IN}"
        names = schema.names
        for values in cursor.execute(query, [keys], binary=True).fetchall():
            rows[values[0]] = _build_row(names, values)
    return rows


def load_revisions(cursor: Cursor, times: Mapping[str, int]) -> dict[str, dict[int, Row]]:
    """Return the revisions written since each item_id's time, and the one before, by row id."""
    revisions: dict[str, dict[int, Row]] = {}
    if times:
        names, params = _REVISION.names, [list(times), list(times.values())]
        for *values, row_id in cursor.execute(_REVISIONS_FROM, params, binary=True).fetchall():
            revisions.setdefault(values[0], {})[row_id] = _build_row(names, values)
    return revisions


def encode_listings(rows: list[Row], bulk_rows: pa.Table | None) -> tuple[CopyRows, list[int]]:
    """Return the current rows ready for COPY, and their keys."""
    table = _build_table(rows, _LISTING_ROW)
    if bulk_rows is not None:
        bulk_rows = bulk_rows.drop_columns(list(LARGE_FIELDS))
        index = bulk_rows.column_names.index("written_at")
        bulk_rows = bulk_rows.set_column(index, "written_at", bulk_rows[index].cast(_TIME))
        table = pa.concat_tables([table, bulk_rows], promote_options="default")
    return _encode_with_keys(table)


def encode_contents(rows: list[Row], bulk_rows: pa.Table | None) -> CopyRows:
    """Return the LARGE_FIELDS ready for COPY, of the current rows that have any."""
    table = _build_table(rows, _CONTENT)
    if bulk_rows is not None:
        table = pa.concat_tables([table, bulk_rows.select(_CONTENT.names)])
    table = table.filter(reduce(pc.or_, (table[name].is_valid() for name in LARGE_FIELDS)))
    keys = pa.array(hash_ids(table["item_id"].to_pylist()))
    return _encode_large_fields(table.drop_columns("item_id").append_column("key", keys))


def encode_revisions(rows: list[Row]) -> CopyRows:
    return _encode_large_fields(_build_table(rows, _REVISION))


def encode_pending_rows(rows: list[Row]) -> CopyRows:
    return _encode_with_keys(_build_table(rows, _PENDING))[0]


def delete_rows(cursor: Cursor, table: str, item_ids: Sequence[str]) -> None:
    if item_ids:
        cursor.execute(f"DELETE FROM {table} {WHERE_KEY_IN}", [hash_ids(item_ids).tolist()])


def delete_contents(cursor: Cursor, keys: list[int]) -> None:
    if keys:
        cursor.execute(f"DELETE FROM recommender_listingcontent {WHERE_KEY_IN}", [keys])


def update_clocks(cursor: Cursor, rows: Sequence[Row]) -> None:
    if rows:
        keys = hash_ids(row["item_id"] for row in rows).tolist()
        columns = [[row.get(name) for row in rows] for name in CLOCK_COLUMNS]
        cursor.execute(_UPDATE_CLOCKS, [keys, *columns])


def _encode_large_fields(table: pa.Table) -> CopyRows:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= encode_embeddings(table["embedding"].to_pylist())
    return CopyRows.from_table(pa.table(columns), ITEMS)


def _encode_with_keys(table: pa.Table) -> tuple[CopyRows, list[int]]:
    keys = hash_ids(table["item_id"].to_pylist())
    return CopyRows.from_table(table.append_column("key", pa.array(keys)), ITEMS), keys.tolist()


def _build_row(names: Iterable[str], values: Sequence[Any]) -> Row:
    row = {name: value for name, value in zip(names, values, strict=True) if value is not None}
    if "attributes" in row:
        row["attributes"] = normalize_pairs(row["attributes"])
    if "embedding" in row:
        row["embedding"] = format_stored_embedding(row["embedding"])
    return row


def _build_table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))
