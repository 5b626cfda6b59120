"""One source's parsing options, which its rejected rows keep so that they parse identically."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from recommender.files.schema import (
    CATEGORIES,
    EVENTS,
    ITEMS,
    RATING_SCALES,
    SCHEMAS,
    USERS,
    FieldType,
    TableSchema,
    ValueMap,
)

RAW_TEXT = "text"  # the key of a row that could not be split into cells
SCHEMAS_BY_NAME = {schema.name: schema for schema in SCHEMAS}
_TYPED_NUMBER = re.compile(r"-?\d\.\d{17}e[+-]\d+")  # as `convert_json_objects` formats a float
_FLOAT_ID = re.compile(r"\s*(\d+)\.0\s*")


@dataclass(frozen=True)
class Dialect:
    """The field names are stored as JSON with each rejected row."""

    table: str
    columns: Sequence[str] = ()  # the field of each column; "" for an ignored column
    renames: Mapping[str, str] = field(default_factory=dict)  # `--map`, for a JSON source
    delimiter: str = ""  # empty unless the source is delimited text
    time_zone: str = "UTC"
    date_order: str | None = None
    decimal: str | None = None
    point_zero: str | None = None
    value_map: ValueMap = field(default_factory=dict)
    rating_scale: int | None = None
    has_native_nulls: bool = False  # JSON and Parquet, where the string "NULL" is text
    shift_to_now: bool = False

    @classmethod
    def from_json(cls, json_text: str) -> Dialect:
        """Parse `json_text`, or raise ValueError if it is not a valid dialect."""
        try:
            dialect = cls(**json.loads(json_text))
            ZoneInfo(dialect.time_zone)
            mappings = (dialect.renames, *dialect.value_map.values())
            texts = [
                *dialect.columns,
                *(value for mapping in mappings for value in mapping.values()),
            ]
            is_valid = (
                dialect.table in SCHEMAS_BY_NAME
                and all(isinstance(text, str) for text in texts)
                and dialect.delimiter in ("", ",", ";", "\t", "|")
                and dialect.date_order in (None, "dmy", "mdy")
                and dialect.decimal in (None, ".", ",")
                and dialect.point_zero in (None, "drop", "keep")
                and dialect.rating_scale in (None, *RATING_SCALES)
            )
        except (AttributeError, KeyError, OSError, RecursionError, TypeError) as error:
            raise ValueError(f"invalid dialect: {error}") from error
        if not is_valid:
            raise ValueError("invalid dialect: an option has an unknown value")
        return dialect

    @cached_property
    def json_text(self) -> str:
        options = {name: value for name, value in asdict(self).items() if value}
        return json.dumps(options, separators=(",", ":"))

    @property
    def schema(self) -> TableSchema:
        return USERS if self.table == USERS.name else SCHEMAS_BY_NAME[self.table]

    def format_values(self, row: Mapping[str, object]) -> dict[str, str]:
        """Return `row` as text cells. An integer in a time field is microseconds since 1970."""
        cells = {RAW_TEXT: str(row[RAW_TEXT])} if RAW_TEXT in row else {}
        for name, spec in self.schema.input_fields.items():
            value = row.get(name)
            if isinstance(value, str):
                cells[name] = self._format_text(value, spec.type)
            elif isinstance(value, int) and spec.type is FieldType.TIME:
                time = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=value)
                cells[name] = time.isoformat().replace("+00:00", "Z")
            elif isinstance(value, int | float):
                cells[name] = self._format_number(value)
                if name == "seller_rating" and self.rating_scale not in (None, 1):
                    cells[name] += "/1"  # it has been scaled already
            elif value is not None:
                cells[name] = json.dumps(value, ensure_ascii=False)
        return cells

    def _format_text(self, text: str, field_type: FieldType) -> str:
        if field_type is FieldType.NUMBER and _TYPED_NUMBER.fullmatch(text):
            return self._format_number(float(text))
        if (
            field_type is FieldType.ID
            and self.point_zero == "drop"
            and (match := _FLOAT_ID.fullmatch(text))
        ):
            return match[1]  # the id that an erasure or a takedown names
        return text

    def _format_number(self, value: float) -> str:
        text = np.format_float_positional(value, trim="-")
        if self.decimal is None and len(text.partition(".")[2]) == 3:
            text += "0"  # 1.234 could be read as 1234, but 1.2340 cannot
        return text.replace(".", self.decimal or ".")


def infer_schema(row: Mapping[str, object]) -> TableSchema | None:
    """Return the schema of a `row` that has no dialect, from its field names."""
    known_fields = {name for schema in SCHEMAS for name in schema.fields if name in row}
    for schema in (CATEGORIES, ITEMS, EVENTS):
        if known_fields and known_fields <= schema.fields.keys():
            return schema
    return None
