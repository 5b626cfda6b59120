"""Reads JSON Lines, or a single JSON array."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import orjson

from recommender.files.dialect import RAW_TEXT
from recommender.files.errors import DataError
from recommender.files.parsing.headers import (
    MAX_COLUMNS,
    TableHeader,
    find_header_row,
    list_unmatched_names,
)
from recommender.files.parsing.raw_batch import (
    RawBatch,
    convert_json_objects,
    iter_batches,
    truncate_names,
)
from recommender.files.readers.streams import open_stream
from recommender.files.rejection import Rejection
from recommender.files.schema import TableSchema

MAX_LINE_LENGTH = 1 << 20
MAX_ARRAY_LENGTH = 32 << 20  # an array cannot be streamed
MAX_ARRAY_VALUES = 3_000_000  # a parsed value takes far more memory than its text
MAX_KEY_SETS = 1000
_VALUE_BYTES = 20  # the estimated memory of a parsed value


@dataclass(frozen=True)
class JsonLinesReader:
    path: Path
    encoding: str
    header: TableHeader
    renames: Mapping[str, str]

    @classmethod
    def open(
        cls,
        path: Path,
        encoding: str,
        named_schemas: Sequence[TableSchema],
        renames: Mapping[str, str],
    ) -> JsonLinesReader:
        """Scan the keys of every row, since a key may first appear anywhere in the file."""
        key_sets = _scan_key_sets(path, encoding)
        names = list(dict.fromkeys(chain.from_iterable(key_sets)))
        if named_schemas and not names:
            names = list(named_schemas[0].required_fields)
        matcher, _, _ = find_header_row(str(path), [(0, names)], named_schemas, renames)
        header = matcher.build_header(str(path), names, 0)
        ignored = (list_unmatched_names(keys, matcher.match_names(keys)) for keys in key_sets)
        header = replace(header, ignored_columns=truncate_names(chain.from_iterable(ignored)))
        return cls(path, encoding, header, renames)

    def __iter__(self) -> Iterator[RawBatch]:
        # orjson would convert ids of over 64 bits to floats.
        for numbered_rows in iter_batches(_iter_json_rows(self.path, self.encoding, json.loads)):
            rows = [(line, row) for line, row in numbered_rows if not isinstance(row, Rejection)]
            raw_batch = convert_json_objects(
                self.header.schema, rows, self.renames, self.header.feed_fields
            )
            raw_batch.rejections.extend(
                row for _, row in numbered_rows if isinstance(row, Rejection)
            )
            yield raw_batch


def _scan_key_sets(path: Path, encoding: str) -> list[tuple[str, ...]]:
    """Return the rows' distinct key tuples; past MAX_KEY_SETS, only those with a new key."""
    key_sets: dict[tuple[str, ...], None] = {}
    all_keys: set[str] = set()
    for (_, row), _ in _iter_json_rows(path, encoding, _parse_for_keys):
        if not isinstance(row, dict) or (keys := tuple(row)) in key_sets:
            continue
        if len(key_sets) < MAX_KEY_SETS or not all_keys.issuperset(keys):
            key_sets[keys] = None
            all_keys.update(keys)
            if len(all_keys) > MAX_COLUMNS:  # find_header_row refuses the file
                break
    return list(key_sets)


def _parse_for_keys(line: str) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return json.loads(line)  # slower, but accepts NaN


def _iter_json_rows(
    path: Path, encoding: str, parse: Callable[[str], object]
) -> Iterator[tuple[tuple[int, object], int]]:
    """Yield ((row number, value or Rejection), estimated byte count) for each row."""
    with io.TextIOWrapper(open_stream(path), encoding) as file:
        is_first_row = True
        for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
            if is_first_row and line.lstrip("\ufeff \t").startswith("["):
                array = _parse_json_array(path, line + file.read(MAX_ARRAY_LENGTH))
                yield from ((numbered_row, 0) for numbered_row in array)
                return
            if len(line) == MAX_LINE_LENGTH:
                raise DataError(
                    f"{path}, line {line_number} is over 1 MB. Write one object a line."
                )
            if line := line.removeprefix("\ufeff").strip():
                is_first_row = False
                try:
                    row = parse(line)
                except ValueError, RecursionError:
                    row = Rejection(line_number, None, "is not valid JSON", {RAW_TEXT: line})
                yield (line_number, row), len(line) + _VALUE_BYTES * _count_values(line)


def _count_values(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _parse_json_array(path: Path, text: str) -> Iterable[tuple[int, object]]:
    if len(text) > MAX_ARRAY_LENGTH:
        raise DataError(f"{path} is a JSON array of over 32 MB. Write one object a line.")
    if _count_values(text) > MAX_ARRAY_VALUES:
        raise DataError(f"{path} holds over {MAX_ARRAY_VALUES:,} values. Write one object a line.")
    try:
        return enumerate(json.loads(text.removeprefix("\ufeff")), 1)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a valid JSON array: {error}") from error
