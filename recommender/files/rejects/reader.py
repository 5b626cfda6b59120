"""Reads a rejects file back: each row into its own table, with its source's dialect."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Protocol

from recommender.files.dialect import RAW_TEXT, Dialect
from recommender.files.errors import DataError
from recommender.files.parsing.headers import ColumnMatcher, TableHeader
from recommender.files.parsing.raw_batch import RawBatch, convert_json_objects
from recommender.files.rejection import Rejection
from recommender.files.rejects.csv_format import (
    assign_cells,
    compute_checksum,
    decode_line_breaks,
    preview_cells,
    split_rows,
    unescape_cell,
)
from recommender.files.schema import (
    CHECKSUM_COLUMN,
    DATA_FIELDS,
    EXPORTED_AT,
    FEED_FIELDS,
    OPTIONS_COLUMN,
    TEXT_COLUMN,
)

_UNCORRECTED = f"still cannot be split into cells; edit {TEXT_COLUMN}, or the row's other cells"


class _FileReader(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def header(self) -> TableHeader: ...
    def __iter__(self) -> Iterator[RawBatch]: ...


@dataclass(frozen=True)
class _RejectsRow:
    line: int
    cells: dict[str, str]  # unescaped, without the blank ones


@dataclass(frozen=True)
class RejectsReader:
    """The rows of one table in a rejects file."""

    reader: _FileReader
    header: TableHeader
    dialects: dict[str, Dialect]  # by the text of OPTIONS_COLUMN

    @property
    def path(self) -> Path:
        return self.reader.path

    def iter_batches(self) -> Iterator[tuple[Dialect, RawBatch]]:
        """Yield each run of consecutive rows that share a dialect."""
        for batch in self.reader:
            for options, rows in groupby(_iter_rows(batch), lambda row: row.cells[OPTIONS_COLUMN]):
                if dialect := self.dialects.get(options):
                    yield dialect, _build_batch(rows, dialect)


def is_from_shifted_import(sources: Iterable[object]) -> bool:
    """Whether any source holds rows that an import with --shift-to-now rejected."""
    tables = (source for source in sources if isinstance(source, RejectsReader))
    return any(dialect.shift_to_now for table in tables for dialect in table.dialects.values())


def open_rejects_readers(reader: _FileReader) -> list[RejectsReader]:
    """Validate the whole rejects file of `reader`, and return a reader for each table in it."""
    dialects: dict[str, Dialect] = {}
    for batch in reader:
        if batch.rejections:
            raise DataError(f"{replace(batch.rejections[0], file=str(reader.path))}.")
        for row in _iter_rows(batch):
            if (options := row.cells[OPTIONS_COLUMN]) not in dialects:
                try:
                    dialects[options] = Dialect.from_json(options)
                except ValueError as error:
                    raise DataError(
                        f"{reader.path}, line {row.line}: {OPTIONS_COLUMN} is empty or invalid. "
                        "Copy it from a row of the same file and table."
                    ) from error
    if not dialects:
        raise DataError(f"{reader.path} has no row with cells to import.")
    schemas = {dialect.table: dialect.schema for dialect in dialects.values()}
    return [
        RejectsReader(
            reader,
            replace(reader.header, schema=schema),
            {options: dialect for options, dialect in dialects.items() if dialect.table == table},
        )
        for table, schema in schemas.items()
    ]


def _iter_rows(batch: RawBatch) -> Iterator[_RejectsRow]:
    """Skip the rows that hold only a cause, such as those of an erased user."""
    columns = {name: column.to_pylist() for name, column in batch.columns.items()}
    for index, line in enumerate(batch.row_numbers.tolist()):
        texts = {name: unescape_cell(column[index] or "") for name, column in columns.items()}
        cells = {name: text for name, text in texts.items() if text.strip()}
        if TEXT_COLUMN in cells:
            cells[TEXT_COLUMN] = decode_line_breaks(cells[TEXT_COLUMN])
        if not cells.keys().isdisjoint((*DATA_FIELDS, TEXT_COLUMN)):
            yield _RejectsRow(line, {OPTIONS_COLUMN: ""} | cells)


def _build_batch(rows: Iterable[_RejectsRow], dialect: Dialect) -> RawBatch:
    objects: list[tuple[int, object]] = []
    rejections = []
    fields = dialect.schema.input_fields
    source_columns = dict.fromkeys(filter(None, dialect.columns), "")
    for row in rows:
        cells = {name: text for name, text in row.cells.items() if name in fields}
        defaults = {EXPORTED_AT: cells[EXPORTED_AT]} if EXPORTED_AT in cells else {}
        if corrected := _select_correction(row, cells, dialect):
            objects += [
                (row.line, source_columns | defaults | corrected_row) for corrected_row in corrected
            ]
        else:
            content = {RAW_TEXT: row.cells.get(TEXT_COLUMN, ""), **defaults}
            rejections.append(Rejection(row.line, None, _UNCORRECTED, content))
    batch = convert_json_objects(
        dialect.schema,
        objects,
        feed_fields=[name for name in FEED_FIELDS if name in dialect.columns],
    )
    batch.rejections.extend(rejections)
    return batch


def _select_correction(
    row: _RejectsRow, cells: dict[str, str], dialect: Dialect
) -> list[dict[str, str]]:
    """Return the rows to import: from TEXT_COLUMN if it was edited, else `cells` if they were.

    The cells of a row of the wrong width may be misaligned, so it never loads unedited.
    """
    if (text := row.cells.get(TEXT_COLUMN)) is None:
        return [cells]
    if compute_checksum(text) != row.cells.get(CHECKSUM_COLUMN):
        return _parse_text(text, dialect)
    preview = preview_cells(text, dialect)
    is_edited = any(
        cells.get(name, "").split() != preview.get(name, "").split()
        for name in (cells.keys() | preview.keys()) - {EXPORTED_AT}
    )
    return [cells] if is_edited else []


def _parse_text(text: str, dialect: Dialect) -> list[dict[str, str]]:
    """Return no rows unless all of `text` is readable."""
    if dialect.delimiter:
        rows = split_rows(text, dialect.delimiter)
        has_header_width = all(len(row) == len(dialect.columns) for row in rows)
        return [assign_cells(row, dialect) for row in rows] if has_header_width else []
    try:
        values = json.loads(text)
    except ValueError, RecursionError:
        return []
    if not isinstance(values, dict):
        return []
    keys = list(values)
    matches = ColumnMatcher(dialect.schema, dialect.renames).match_names(keys)
    return [{name: values[keys[indexes[0]]] for name, indexes in matches.items()}]
