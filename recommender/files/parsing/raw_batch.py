"""Rows as columns of text, the form in which every source reaches validation."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import orjson
import pyarrow as pa

from recommender.core.structures.arrays import Ints
from recommender.files.dialect import RAW_TEXT
from recommender.files.errors import quote_value
from recommender.files.parsing.descriptions import join_json_texts
from recommender.files.parsing.headers import ColumnMatcher, list_unmatched_names
from recommender.files.rejection import Rejection
from recommender.files.schema import CLEAR, EXPORTED_AT, FieldType, TableSchema

BATCH_ROWS = 100_000
BATCH_BYTES = 16 << 20
MAX_IGNORED_FIELDS = 100
MAX_NAME_LENGTH = 100
_MAX_EXACT_FLOAT = 2**53
# A JSON null in these means an empty cell. They get defaults on loading, and are never cleared.
_NON_NULLABLE_FIELDS = frozenset({"listed_at", "updated_at", "valid_from", EXPORTED_AT, CLEAR})


@dataclass(frozen=True)
class RawBatch:
    columns: Mapping[str, pa.Array]  # by field; a field that the source lacks is absent
    row_numbers: Ints  # line numbers in a file, or indexes in a request
    rejections: list[Rejection] = field(default_factory=list)  # rows that could not be split
    ignored_fields: list[str] = field(default_factory=list)  # JSON keys that match no field


def iter_batches[Item](
    sized_items: Iterable[tuple[Item, int]], max_count: int = BATCH_ROWS
) -> Iterator[list[Item]]:
    """Group (item, byte count) pairs into lists of `max_count` items, or of about BATCH_BYTES."""
    batch: list[Item] = []
    byte_count = 0
    for item, size in sized_items:
        batch.append(item)
        byte_count += size
        if len(batch) == max_count or byte_count > BATCH_BYTES:
            yield batch
            batch = []
            byte_count = 0
    if batch:
        yield batch


def convert_json_objects(
    schema: TableSchema,
    rows: Iterable[tuple[int, object]],
    renames: Mapping[str, str] | None = None,
    feed_fields: Sequence[str] = (),
) -> RawBatch:
    """Convert `rows`, which are (row number, JSON object) pairs, to text columns of `schema`.

    Keys are matched like a file's column names, with `renames` and `feed_fields` as in
    `ColumnMatcher`. A row with a value of the wrong JSON type is rejected.
    """
    matcher = ColumnMatcher(schema, renames or {}, feed_fields)
    field_types = {name: spec.type for name, spec in schema.input_fields.items()}
    field_types |= {
        name: FieldType.NUMBER if name == "sale_price" else FieldType.TEXT for name in feed_fields
    }
    nullable_fields = schema.fields.keys() - _NON_NULLABLE_FIELDS if schema.is_clearable else set()
    ignored_keys: set[str] = set()

    @lru_cache(maxsize=1000)
    def match_keys(keys: tuple[str, ...]) -> list[tuple[str, str, list[str]]]:
        """Return each field with its first key and its other keys."""
        matches = matcher.match_names(keys)
        ignored_keys.update(list_unmatched_names(keys, matches))
        return [
            (name, keys[first], [keys[index] for index in others])
            for name, (first, *others) in matches.items()
        ]

    text_rows: list[dict[str, str]] = []
    row_numbers: list[int] = []
    rejections: list[Rejection] = []
    for row_number, row in rows:
        if not isinstance(row, dict):
            content = {RAW_TEXT: json.dumps(row, ensure_ascii=False, default=str)}
            rejections.append(Rejection(row_number, None, "must be a JSON object", content))
            continue
        texts: dict[str, str] = {}
        cleared_fields = []
        matches = match_keys(tuple(row))
        try:
            for name, key, other_keys in matches:
                value = row[key]
                for other_key in other_keys:
                    if row[other_key] != value:
                        raise ValueError(
                            f"differs between {quote_value(key)} and {quote_value(other_key)}"
                        )
                if value is not None:
                    texts[name] = _format_json_value(value, field_types[name])
                elif name in nullable_fields:
                    cleared_fields.append(name)
        except ValueError as error:
            # Keyed by field, because erasure searches rejected rows by user_id and item_id.
            original_row = {name: row[key] for name, key, _ in matches}
            original_row |= {key: row[key] for _, _, other_keys in matches for key in other_keys}
            rejections.append(Rejection(row_number, name, str(error), original_row))
            continue
        if cleared_fields:
            texts[CLEAR] = " ".join([texts.get(CLEAR, ""), *cleared_fields])
        text_rows.append(texts)
        row_numbers.append(row_number)
    columns = {
        name: pa.array([texts.get(name) for texts in text_rows], pa.string())
        for name in set().union(*text_rows)
    }
    return RawBatch(
        columns, np.array(row_numbers, dtype=np.int64), rejections, truncate_names(ignored_keys)
    )


def truncate_names(names: Iterable[str]) -> list[str]:
    """Return `names` sorted, valid as UTF-8, and truncated in count and length for a report."""
    truncated = {name[:MAX_NAME_LENGTH].encode(errors="replace").decode() for name in names}
    return sorted(truncated)[:MAX_IGNORED_FIELDS]


def _format_json_embedding(value: object) -> str:
    if not isinstance(value, list):
        raise ValueError("must be a list of numbers")
    try:
        return orjson.dumps(value).decode()  # NaN and infinities become null
    except TypeError:
        raise ValueError("must be a flat list of finite numbers") from None


def _format_json_pairs(value: object) -> str:
    with suppress(TypeError):
        return orjson.dumps(value).decode()
    try:
        return json.dumps(value)  # slower, but accepts integers of over 64 bits
    except TypeError, RecursionError:
        raise ValueError("must map names to text, numbers or lists of them") from None


def _format_json_value(value: object, field_type: FieldType) -> str:
    if field_type is FieldType.HTML:
        return join_json_texts(value)
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise ValueError("is not valid Unicode") from None
        return value
    if field_type is FieldType.EMBEDDING:
        return _format_json_embedding(value)
    if field_type is FieldType.PAIRS:
        return _format_json_pairs(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("must be text or a number")
    if isinstance(value, int):
        return str(value)
    if not np.isfinite(value):
        raise ValueError("must be finite")
    if field_type is FieldType.ID:
        if not value.is_integer() or abs(value) >= _MAX_EXACT_FLOAT:
            raise ValueError("is not exact as a number; send ids as text")
        return str(int(value))
    # With an exponent, the point in 1.234 cannot be parsed as a thousands separator.
    return f"{value:.17e}" if field_type is FieldType.NUMBER else repr(value)
