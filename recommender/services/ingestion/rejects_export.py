"""Writes an import's rejected rows as CSV, to correct in a spreadsheet and import again."""

import csv
import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from io import StringIO

from django.conf import settings

from recommender.files.dialect import RAW_TEXT, Dialect, infer_schema
from recommender.files.parsing.headers import find_schema_by_name
from recommender.files.rejects.cell_formatting import format_json_object
from recommender.files.rejects.csv_format import (
    compute_checksum,
    encode_line_breaks,
    escape_cell,
    preview_cells,
)
from recommender.files.schema import (
    CAUSE_COLUMNS,
    CHECKSUM_COLUMN,
    DATA_FIELDS,
    ITEMS,
    OPTIONS_COLUMN,
    REJECTS,
    TEXT_COLUMN,
    FieldType,
)
from recommender.models import RejectedRow, Upload
from recommender.services.privacy.rejected_row_filter import exclude_scrubbed_rows

_NUMBER_FIELDS = {name for name, spec in DATA_FIELDS.items() if spec.type is FieldType.NUMBER}
_parse_dialect = lru_cache(maxsize=64)(Dialect.from_json)


def stream_rejects_csv(upload: Upload) -> Iterator[bytes]:
    rows = upload.rejected_rows.order_by("pk")
    used_columns = {*CAUSE_COLUMNS, OPTIONS_COLUMN}
    for row in exclude_scrubbed_rows(rows.iterator()):
        used_columns.update(_build_cells(row, upload))
    columns = [name for name in REJECTS.fields if name in used_columns]
    yield "\ufeff".encode() + _encode_line(columns)  # Excel needs the BOM to detect UTF-8
    for row in exclude_scrubbed_rows(rows.iterator()):
        cells = _build_cells(row, upload)
        yield _encode_line(
            escape_cell(cells.get(name, ""), is_number=name in _NUMBER_FIELDS) for name in columns
        )


def _build_cells(row: RejectedRow, upload: Upload) -> dict[str, str]:
    """Include a blank cell for each field that a correction may have to fill."""
    cause = (row.file, str(row.line), row.field, row.message)
    cells = dict(zip(CAUSE_COLUMNS, cause, strict=True))
    content: dict[str, str] = json.loads(row.row)
    if not content:
        return cells
    if row.dialect:
        dialect = _parse_dialect(row.dialect)
    else:
        dialect = _infer_dialect(row, content, upload)
        content = dialect.format_values(format_json_object(content, dialect.schema))
    cells |= dict.fromkeys((*dialect.columns, *dialect.schema.required_fields, row.field), "")
    if (text := content.pop(RAW_TEXT, None)) is not None:
        cells |= preview_cells(text, dialect)
        cells |= {TEXT_COLUMN: encode_line_breaks(text), CHECKSUM_COLUMN: compute_checksum(text)}
    return cells | content | {OPTIONS_COLUMN: dialect.json_text}


def _infer_dialect(row: RejectedRow, content: dict[str, str], upload: Upload) -> Dialect:
    """For a row stored without a dialect, from the options of its upload."""
    schema = infer_schema(content) or find_schema_by_name(row.file.rpartition("/")[2]) or ITEMS
    names = ("date_order", "decimal", "point_zero", "shift_to_now")
    options = {name: value for name in names if (value := upload.options.get(name))}
    time_zone = upload.options.get("time_zone") or settings.TIME_ZONE
    return Dialect(schema.name, time_zone=time_zone, **options)


def _encode_line(cells: Iterable[str]) -> bytes:
    line = StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode(errors="backslashreplace")
