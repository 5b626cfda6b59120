"""Converts the rows that reading rejects to the text cells that a rejects file holds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from recommender.files.dialect import RAW_TEXT, Dialect
from recommender.files.parsing.raw_batch import RawBatch, convert_json_objects
from recommender.files.rejection import Rejection
from recommender.files.schema import CLEAR, TableSchema


def attach_dialect(
    rejections: Sequence[Rejection], batch: RawBatch, dialect: Dialect
) -> Iterator[Rejection]:
    """Yield each rejection from `batch` with `dialect`, and with its row as text."""
    has_mappings = bool(rejections and dialect.value_map)
    lines = batch.row_numbers.tolist() if has_mappings else []
    row_indexes = {line: index for index, line in enumerate(lines)}
    for rejection in rejections:
        row = format_json_object(rejection.row or {}, dialect.schema)
        if (index := row_indexes.get(rejection.index)) is not None:
            for name in dialect.value_map.keys() & row.keys() & batch.columns.keys():
                if row[name].strip() in dialect.value_map[name]:  # it would be mapped twice
                    row[name] = batch.columns[name][index].as_py() or row[name]
        yield replace(rejection, row=row, dialect=dialect)


def format_json_object(row: Mapping[str, object], schema: TableSchema) -> dict[str, str]:
    """Return the text cells of an unvalidated JSON object. A null goes to the CLEAR cell."""
    cells = {RAW_TEXT: str(row[RAW_TEXT])} if RAW_TEXT in row else {}
    for name in filter(schema.input_fields.__contains__, row):
        value = row[name]
        if isinstance(value, str):
            texts = {name: value}
        elif (parsed := convert_json_objects(schema, [(0, {name: value})])).rejections:
            texts = {name: json.dumps(value, ensure_ascii=False, default=str)}
        else:
            texts = {key: column[0].as_py() for key, column in parsed.columns.items()}
        if CLEAR in texts:
            texts[CLEAR] = f"{cells.get(CLEAR, '')} {texts[CLEAR]}".strip()
        cells |= texts
    return cells
