"""Reads Parquet files, formatting their typed columns as text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.descriptions import join_json_texts
from recommender.files.parsing.headers import TableHeader, find_header
from recommender.files.parsing.raw_batch import BATCH_ROWS, RawBatch, iter_batches
from recommender.files.readers.reader_subprocess import ReaderSubprocess
from recommender.files.schema import FieldType, TableSchema

CHUNK_ROWS = 1000
MAX_CHUNK_BYTES = 32 << 20  # per column
_UUID_STORAGE = pa.binary(16)


@dataclass(frozen=True)
class ParquetReader:
    path: Path
    header: TableHeader
    subprocess: ReaderSubprocess

    @classmethod
    def open(
        cls,
        path: Path,
        named_schemas: Sequence[TableSchema],
        renames: Mapping[str, str],
        subprocess: ReaderSubprocess,
    ) -> ParquetReader:
        (header,) = subprocess.run(_read_header, path, named_schemas, renames)
        return cls(path, header, subprocess)

    def __iter__(self) -> Iterator[RawBatch]:
        return self.subprocess.run(_read_batches, self.path, self.header)


def _read_header(
    path: Path, named_schemas: Sequence[TableSchema], renames: Mapping[str, str]
) -> Iterator[TableHeader]:
    with parquet.ParquetFile(path) as file:
        header = find_header(str(path), [(0, file.schema_arrow.names)], named_schemas, renames)
        used_names = {
            header.column_names[index]
            for field, index in header.column_indexes.items()
            if field != "description"
        }
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if column.path_in_schema in used_names:
                    size = column.total_uncompressed_size
                    _check_size(path, column.path_in_schema, size, group.num_rows)
    yield header


def _read_batches(path: Path, header: TableHeader) -> Iterator[RawBatch]:
    row_count = 0
    for chunks in iter_batches(_read_chunks(path, header), BATCH_ROWS // CHUNK_ROWS):
        batch = pa.concat_batches(chunks)
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        yield RawBatch(columns, np.arange(len(batch)) + row_count + 1)
        row_count += len(batch)


def _read_chunks(path: Path, header: TableHeader) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield small chunks, because dictionary decoding can copy one long value to every row."""
    names = {field: header.column_names[index] for field, index in header.column_indexes.items()}
    field_types = {field: spec.type for field, spec in header.schema.fields.items()}
    # In nanoseconds, an INT96 time after the year 2262 would overflow.
    with parquet.ParquetFile(
        path, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
    ) as file:
        int96_names = {column.path for column in file.schema if column.physical_type == "INT96"}
        for rows in file.iter_batches(CHUNK_ROWS, columns=[*names.values()], use_threads=False):
            texts = {
                field: _format_column(
                    rows[name], field_types.get(field), is_int96=name in int96_names
                )
                for field, name in names.items()
            }
            for field in texts.keys() - {"description"}:  # which is truncated, never refused
                _check_size(path, names[field], texts[field].nbytes, len(rows))
            chunk = pa.record_batch(texts)
            yield chunk, chunk.nbytes


def _check_size(path: Path, column: str, byte_count: int, row_count: int) -> None:
    if byte_count > MAX_CHUNK_BYTES * max(1, row_count / CHUNK_ROWS):
        raise DataError(
            f"{path}: the column {quote_value(column)} has over {MAX_CHUNK_BYTES >> 20} MB in "
            f"{CHUNK_ROWS:,} rows. Shorten its cells."
        )


def _format_column(column: pa.Array, field_type: FieldType | None, *, is_int96: bool) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.BaseExtensionType):  # UUID or JSON
        column = column.storage
    if pa.types.is_timestamp(column.type) or pa.types.is_date32(column.type):
        # INT96 has no zone annotation, but Spark and Hive store UTC in it.
        return _format_times(column, is_utc=is_int96 or bool(getattr(column.type, "tz", None)))
    if pa.types.is_nested(column.type):
        values = column.to_pylist(maps_as_pydicts="lossy")
        if field_type is FieldType.HTML:
            return pa.array(map(join_json_texts, values), pa.string())
        texts = [None if value is None else orjson.dumps(value, default=str) for value in values]
        return pa.array(texts, pa.string())
    if field_type is FieldType.ID and column.type == _UUID_STORAGE:
        return pa.array([raw and str(UUID(bytes=raw)) for raw in column.to_pylist()], pa.string())
    if field_type in (FieldType.ID, FieldType.TIME) and pa.types.is_decimal(column.type):
        decimals = [None if value is None else f"{value:f}" for value in column.to_pylist()]
        return pc.replace_substring_regex(pa.array(decimals, pa.string()), r"\.0+$", "")
    if field_type in (FieldType.ID, FieldType.TIME) and pa.types.is_floating(column.type):
        # Data frames convert an integer column to floats if any cell is empty.
        significand_bits = np.finfo(f"f{column.type.byte_width}").nmant + 1
        is_precise_time = field_type is FieldType.TIME and pa.types.is_float64(column.type)
        limit = np.inf if is_precise_time else 2**significand_bits
        return pa.array([_format_float(value, limit) for value in column.to_pylist()], pa.string())
    if field_type is FieldType.HTML and pa.types.is_binary(column.type):
        texts = [raw and raw.decode(errors="replace") for raw in column.to_pylist()]
        return pa.array(texts, pa.string())
    return column.cast(pa.string())


def _format_times(column: pa.Array, *, is_utc: bool) -> pa.Array:
    """DuckDB stores an infinite time as the largest or smallest integer of its type."""
    bit_width = column.type.bit_width
    ticks = column.view(f"int{bit_width}")
    infinity = 2 ** (bit_width - 1) - 1
    is_latest = pc.equal(ticks, infinity)
    is_earliest = pc.less_equal(ticks, -infinity)
    finite = pc.if_else(pc.or_(is_latest, is_earliest), None, column)
    texts = finite.cast(pa.timestamp("us"), safe=False).cast(pa.string())
    texts = pc.binary_join_element_wise(texts, "Z" if is_utc else "", "")
    return pc.if_else(is_latest, "infinity", pc.if_else(is_earliest, "-infinity", texts))


def _format_float(number: float | None, exact_below: float) -> str | None:
    if number is None or np.isnan(number):
        return None
    if abs(number) >= exact_below:
        return f"{number:E}"  # validation rejects E notation as rounded
    return np.format_float_positional(number, trim="-")
