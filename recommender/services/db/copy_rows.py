"""Valid rows to PostgreSQL's binary COPY format, and back from a SELECT."""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.adapt import Dumper
from psycopg.pq import Format

from recommender.core.structures.arrays import Array
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.files.schema import ITEMS, FieldType, TableSchema
from recommender.services.db.sql import Cursor, to_microseconds

POSTGRES_EPOCH = 946_684_800 * MICROSECONDS_PER_SECOND
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL = pa.scalar(b"\xff" * 4)  # a length of -1
_JSONB_VERSION = pa.scalar(b"\x01")
_NO_SEPARATOR = pa.scalar(b"")


@dataclass(frozen=True)
class CopyRows:
    """Encoded rows. Encoding needs no connection, so it can overlap the previous write."""

    columns: list[str]
    rows: pa.BinaryArray

    @classmethod
    def from_table(cls, table: pa.Table, schema: TableSchema) -> CopyRows:
        """Encode `table`, whose numbers must have the widths of their database columns."""
        parts = [pa.scalar(table.num_columns.to_bytes(2, "big"))]
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count == len(column):
                parts.append(_NULL)
                continue
            parts += _encode_fields(table, name, schema)
        if not len(table):
            return cls(table.column_names, pa.array([], pa.binary()))
        rows = pc.binary_join_element_wise(*parts, _NO_SEPARATOR, null_handling="replace")
        return cls(table.column_names, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def copy_into(self, cursor: Cursor, table: str) -> None:
        if not len(self):
            return
        statement = f"COPY {table} ({', '.join(self.columns)}) FROM STDIN (FORMAT binary)"
        with cursor.copy(statement) as copy:
            for part in (_HEADER, _concatenate_cells(self.rows), _TRAILER):
                copy.write(part)


@dataclass(frozen=True)
class _EncodedArray:
    data: bytes


class _EncodedArrayDumper(Dumper):
    """Its oid is 0, so the server takes the type from the parameter's cast."""

    format = Format.BINARY

    def dump(self, obj: _EncodedArray) -> bytes:
        return obj.data


def build_unnest_query(
    cursor: Cursor, table: pa.Table, schema: TableSchema, types: Mapping[str, int]
) -> tuple[str, dict[str, object]]:
    """Return a SELECT of the rows of `table`, and its named parameters, for `cursor`.

    `types` has each column's type oid. Unlike a temporary table, this needs no privilege.
    """
    cursor.adapters.register_dumper(_EncodedArray, _EncodedArrayDumper)
    params: dict[str, object] = {}
    expressions = []
    for name in table.column_names:
        # The dimension count, a has-nulls flag, the element type, the length and the lower bound.
        header = struct.pack(">iiIii", 1, 1, types[name], len(table), 1)
        fields = _encode_fields(table, name, schema)
        elements = pc.binary_join_element_wise(*fields, _NO_SEPARATOR, null_handling="replace")
        params[name] = _EncodedArray(header + _concatenate_cells(elements))
        type_name = cursor.adapters.types[types[name]].name
        expressions.append(f"unnest(%({name})b::{type_name}[]) AS {name}")
    return f"SELECT {', '.join(expressions)}", params


def _encode_fields(table: pa.Table, name: str, schema: TableSchema) -> list[pa.BinaryArray]:
    """Return the lengths and the cells of the column `name`, which the wire format interleaves."""
    field_type = schema.fields[name].type if name in schema.fields else None
    cells = _encode_cells(table[name].combine_chunks(), field_type)
    lengths = pc.binary_length(cells).fill_null(-1).to_numpy().astype(">i4")
    return [to_binary_array(lengths), cells]


def _concatenate_cells(cells: pa.BinaryArray) -> memoryview:
    _, offsets, data = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return memoryview(data)[start:stop]


def to_binary_array(values: Array, validity: pa.Buffer | None = None) -> pa.BinaryArray:
    """Return the bytes of each element of `values` as one cell, null where `validity` is 0."""
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.itemsize
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def _encode_cells(column: pa.Array, field_type: FieldType | None) -> pa.BinaryArray:
    if column.type in (pa.string(), pa.binary()):
        text = column.view(pa.binary())
        is_json = field_type is FieldType.PAIRS
        return pc.binary_join_element_wise(_JSONB_VERSION, text, _NO_SEPARATOR) if is_json else text
    validity = column.is_valid().buffers()[1] if column.null_count else None
    if pa.types.is_timestamp(column.type):
        column = column.view(pa.int64())
        field_type = FieldType.TIME
    elif pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    numbers = (column.fill_null(0) if column.null_count else column).to_numpy()
    if field_type is FieldType.TIME:
        numbers = numbers - POSTGRES_EPOCH
    return to_binary_array(numbers.astype(numbers.dtype.newbyteorder(">")), validity)


def build_listing_columns(names: Iterable[str], **expressions: str) -> str:
    """Return a select list of `names` in the types of validated rows. `expressions` override."""
    templates = {FieldType.TIME: to_microseconds("{0}"), FieldType.PAIRS: "{0}::text"}
    return ", ".join(
        templates.get(ITEMS.fields[name].type, "{0}").format(expressions.get(name, name))
        for name in names
    )
