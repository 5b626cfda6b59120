"""Reads the sheets of Excel workbooks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from recommender.files.errors import DataError, UncachedFormula
from recommender.files.parsing.headers import (
    MAX_HEADER_ROWS,
    MissingHeaderError,
    TableHeader,
    find_header,
    list_schemas_in_name,
)
from recommender.files.parsing.raw_batch import RawBatch, convert_json_objects, iter_batches
from recommender.files.readers.reader_subprocess import ReaderSubprocess
from recommender.files.schema import TableSchema

MAX_WORKBOOK_BYTES = 2 << 30  # uncompressed; a full 20-column sheet is under half of this
MAX_ROWS = 1 << 20  # as in Excel
MAX_ROW_LENGTH = 1 << 20
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")


@dataclass(frozen=True)
class SheetReader:
    path: Path
    name: str
    header: TableHeader
    subprocess: ReaderSubprocess

    def __iter__(self) -> Iterator[RawBatch]:
        return self.subprocess.run(_read_batches, self.path, self.name, self.header)


def open_sheets(
    path: Path,
    named_schemas: Sequence[TableSchema],
    renames: Mapping[str, str],
    subprocess: ReaderSubprocess,
) -> list[SheetReader]:
    """Return a reader for each sheet that is named for a table, or else has a table's header."""
    return [
        SheetReader(path, *name_and_header, subprocess)
        for name_and_header in subprocess.run(_read_headers, path, named_schemas, renames)
    ]


def _read_headers(
    path: Path, named_schemas: Sequence[TableSchema], renames: Mapping[str, str]
) -> Iterator[tuple[str, TableHeader]]:
    with _open_workbook(path) as workbook:
        schemas_by_sheet = {
            sheet: list_schemas_in_name(sheet.title) for sheet in workbook.worksheets
        }
        sheet_titles = {
            schema.name: sheet.title
            for sheet, schemas in schemas_by_sheet.items()
            for schema in schemas
        }
        errors = []
        for sheet, schemas in schemas_by_sheet.items():
            location = f"{path} [{sheet.title}]"
            top_rows = (
                (row_number, _format_column_names(row))
                for row_number, row in islice(_iter_rows(path, sheet), MAX_HEADER_ROWS)
            )
            try:
                header = find_header(location, top_rows, schemas or named_schemas, renames)
            except MissingHeaderError as error:
                if schemas:
                    raise
                errors.append(error)  # a sheet of notes, unless every sheet fails
                continue
            table = header.schema.name
            if not schemas and table in sheet_titles and len(header.column_indexes) > 1:
                raise DataError(
                    f"{location} has the columns of {table}, as does [{sheet_titles[table]}]. "
                    f'To read it too, name it "{table} 2". Otherwise delete it.'
                )
            if schemas or table not in sheet_titles:
                yield sheet.title, header
        if errors and len(errors) == len(schemas_by_sheet):
            raise errors[0]


def _format_column_names(row: tuple[object, ...]) -> list[str]:
    names = ["" if cell is None else str(cell) for cell in row]
    while names and not names[-1]:  # formatted, but empty
        names.pop()
    return names


def _read_batches(path: Path, name: str, header: TableHeader) -> Iterator[RawBatch]:
    header_cells = _build_row_object(tuple(header.column_names), header)

    def iter_row_objects(sheet: Any) -> Iterator[tuple[tuple[int, object], int]]:
        for row_number, row in islice(_iter_rows(path, sheet), header.row_index, None):
            if (cells := _build_row_object(row, header)) and cells != header_cells:
                if UncachedFormula in map(type, cells.values()):
                    raise DataError(
                        f"{path} [{name}], line {row_number} has a formula without a cached value. "
                        "Open the workbook in a spreadsheet program and save it again."
                    )
                size = sum(len(cell) for cell in cells.values() if isinstance(cell, str))
                if size > MAX_ROW_LENGTH:
                    raise DataError(f"{path} [{name}], line {row_number} is over 1 MB. Shorten it.")
                yield (row_number, cells), size

    with _open_workbook(path) as workbook:
        for batch in iter_batches(iter_row_objects(workbook[name])):
            yield convert_json_objects(header.schema, batch, feed_fields=header.feed_fields)


def _build_row_object(row: tuple[object, ...], header: TableHeader) -> dict[str, object]:
    cells = {
        field: row[index] for field, index in header.column_indexes.items() if index < len(row)
    }
    return {
        field: str(cell) if isinstance(cell, date | time | timedelta | bool) else cell
        for field, cell in cells.items()
        if cell is not None and cell != ""
    }


def _open_workbook(path: Path) -> closing[Any]:
    # Importing openpyxl is slow, and only the subprocess needs it.
    from recommender.files.readers.openpyxl_reader import PatchedExcelReader

    with ZipFile(path) as archive:  # ZipFile reads at most a part's declared size
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB. Save it as CSV."
            )
    return closing(PatchedExcelReader(path).load_workbook())


def _iter_rows(path: Path, sheet: Any) -> Iterator[tuple[int, tuple[object, ...]]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    for row_number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if row_number > MAX_ROWS:
            raise DataError(f"{path} [{sheet.title}] has over {MAX_ROWS:,} rows. Save it as CSV.")
        yield (
            row_number,
            tuple(_decode_escapes(cell) if isinstance(cell, str) else cell for cell in row),
        )


def _decode_escapes(text: str) -> str:
    """Decode the `_xHHHH_` escapes of ECMA-376, each a UTF-16 code unit.

    >>> _decode_escapes("a_x0009_b _x005F_x0009_ _xD83C__xDFB9_")
    'a\\tb _x0009_ 🎹'
    """
    if "_x" not in text:
        return text
    return _ESCAPES.sub(
        lambda run: bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "replace"), text
    )
