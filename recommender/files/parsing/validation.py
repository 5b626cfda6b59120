"""Validates and types a batch of rows, with the same rules for files and HTTP."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.data.dataset import EventType
from recommender.core.structures.arrays import Mask
from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.currencies import CurrencyChecker
from recommender.files.parsing.descriptions import convert_description
from recommender.files.parsing.embeddings import (
    EmbeddingDimension,
    count_dimensions,
    normalize_embedding,
)
from recommender.files.parsing.headers import ColumnMatcher
from recommender.files.parsing.ratings import parse_rating
from recommender.files.parsing.raw_batch import RawBatch
from recommender.files.parsing.synonyms import parse_choice
from recommender.files.parsing.values import (
    MAX_TIME,
    MICROSECONDS_PER_SECOND,
    MIN_TIME,
    NULL_VALUES,
    AmbiguousValueError,
    ValueParser,
    normalize_pairs,
)
from recommender.files.rejection import Rejection
from recommender.files.schema import (
    CLEAR,
    COORDINATE_FIELDS,
    EVENT_TYPES,
    EVENTS,
    FieldSpec,
    FieldType,
    TableSchema,
)
from recommender.options import IngestOptions

ARROW_TYPES = {
    FieldType.ID: pa.string(),
    FieldType.TEXT: pa.string(),
    FieldType.HTML: pa.string(),
    FieldType.EMBEDDING: pa.string(),
    FieldType.TIME: pa.int64(),
    FieldType.NUMBER: pa.float64(),
    FieldType.CHOICE: pa.string(),
    FieldType.PAIRS: pa.string(),
}
REQUIRED_MESSAGE = "is required"
_NULL_TEXT = pa.scalar(None, pa.string())
_EMPTY_TEXT = pa.scalar("")
_ISO_SAMPLE_ROWS = 8
_FLOAT_ID = r"^(\d+)\.0$"
# MySQL's zero date and PostgreSQL's infinities, where they mean that there is no such time.
_ZERO_DATE = r"0000-00-00(?:[ T]00:00(?::00(?:\.0+)?)?)?(?:Z|\+00(?::?00)?)?"
_UNBOUNDED_TIMES = {
    "ends_at": r"\+?infinity",
    "closed_at": r"\+?infinity",
    "listed_at": "-infinity",
    "promoted_until": "-infinity",
}
_ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"


@dataclass(frozen=True)
class ValidationContext:
    parser: ValueParser
    now: int  # microseconds
    # Seconds that a sender's clock may be ahead.
    clock_skew: float = IngestOptions.clock_skew_seconds
    file: str = ""  # empty for rows that came over HTTP
    currencies: CurrencyChecker = field(default_factory=CurrencyChecker)
    embedding_dimension: EmbeddingDimension = field(default_factory=EmbeddingDimension)


def build_arrow_schema(schema: TableSchema) -> pa.Schema:
    """Return the Arrow schema of valid rows: `schema`'s fields, and `index`, the row number."""
    fields = [(name, ARROW_TYPES[spec.type]) for name, spec in schema.fields.items()]
    return pa.schema([*fields, ("index", pa.int64())])


def validate_batch(
    schema: TableSchema, batch: RawBatch, context: ValidationContext
) -> tuple[pa.Table, list[Rejection]]:
    """Return the valid rows of `batch`, typed, and the first error of each other row.

    Raise DataError for mixed currencies, or for a file whose values are ambiguous.
    """
    context.currencies.check_columns(batch.columns, context.file)
    validator = _BatchValidator(schema, batch, context)
    columns = validator.parse_columns()
    if schema is EVENTS:
        _complete_events(columns, validator)
    for name in schema.required_fields:
        validator.reject_rows(_is_null(columns[name]), name, REQUIRED_MESSAGE)
    if "embedding" in batch.columns:
        _check_dimensions(columns["embedding"], validator)
    table = pa.table({**columns, "index": batch.row_numbers})
    if validator.errors:
        is_valid = np.ones(len(table), dtype=bool)
        is_valid[list(validator.errors)] = False
        table = table.filter(is_valid)
    return table, validator.list_rejections()


class _BatchValidator:
    def __init__(self, schema: TableSchema, batch: RawBatch, context: ValidationContext) -> None:
        self.schema = schema
        self.batch = batch
        self.context = context
        self.errors: dict[int, tuple[str, str]] = {}  # row index -> its first (field, message)

    def reject_rows(self, mask: Mask | pa.Array, name: str, message: str) -> None:
        for row in _find_true_indexes(mask):
            self.errors.setdefault(row, (name, message))

    def list_rejections(self) -> list[Rejection]:
        file = self.context.file
        rejections = [replace(rejection, file=file) for rejection in self.batch.rejections]
        for row, (name, message) in self.errors.items():
            texts = {field: column[row].as_py() for field, column in self.batch.columns.items()}
            cells = {field: text for field, text in texts.items() if text}
            row_number = int(self.batch.row_numbers[row])
            rejections.append(Rejection(row_number, name, message, cells, file))
        return sorted(rejections, key=lambda rejection: rejection.index)

    def parse_columns(self) -> dict[str, pa.Array]:
        """Return a typed column for every field, null where a cell is blank or invalid."""
        fields = self.schema.fields
        texts = {name: self._clean_text(name) for name in fields if name in self.batch.columns}
        self._remove_unbounded_times(texts)
        columns = {}
        # Every column informs the parser before any is parsed value by value.
        for name, column in texts.items():
            is_time = fields[name].type is FieldType.TIME
            if is_time and (times := _parse_iso_times(column, self.context.parser)):
                columns[name] = times
            elif self.context.file and name not in COORDINATE_FIELDS:
                self._infer_formats(column, fields[name].type)
        max_time = self.context.now + round(self.context.clock_skew * MICROSECONDS_PER_SECOND)
        for name, spec in fields.items():
            if name not in texts:
                columns[name] = pa.nulls(len(self.batch.row_numbers), ARROW_TYPES[spec.type])
                continue
            if name not in columns:
                columns[name] = self._parse_column(name, texts[name])
            if spec.must_be_past:
                is_future = pc.greater(columns[name], pa.scalar(max_time, pa.int64()))
                message = "is in the future; check its time zone and the clock"
                self.reject_rows(is_future, name, message)
        return {name: columns[name] for name in fields}

    def _infer_formats(self, column: pa.Array, field_type: FieldType) -> None:
        parser = self.context.parser
        if field_type is FieldType.TIME:
            dates = column.filter(pc.match_substring_regex(column, r"^\d\d?[./-]"))
            parser.infer_date_order(pc.unique(dates).to_pylist())
        elif field_type is FieldType.NUMBER and not parser.decimal:
            parser.infer_decimal_mark(pc.unique(column).drop_null().to_pylist())

    def _remove_unbounded_times(self, texts: dict[str, pa.Array]) -> None:
        """Set zero dates and infinities to null. In ends_at they also clear the stored value."""
        for name in [name for name in texts if self.schema.fields[name].type is FieldType.TIME]:
            content = bytes(texts[name].buffers()[2] or b"")  # faster than a match on each cell
            if not any(part in content for part in (b"0000-00", b"f", b"F")):
                continue
            pattern = f"(?i)^(?:{_ZERO_DATE}|{_UNBOUNDED_TIMES.get(name, _ZERO_DATE)})$"
            matches = pc.match_substring_regex(texts[name], pattern)
            is_unbounded = matches.fill_null(fill_value=False)
            if not is_unbounded.true_count:
                continue
            texts[name] = pc.if_else(is_unbounded, _NULL_TEXT, texts[name])
            if name == "ends_at":
                cleared = texts.get(CLEAR, pa.nulls(len(is_unbounded), pa.string()))
                extended = pc.binary_join_element_wise(cleared.fill_null(""), name, " ")
                texts[CLEAR] = pc.if_else(is_unbounded, extended, cleared)

    def _clean_text(self, name: str) -> pa.Array:
        """Return the column `name` trimmed, with null for empty and overlong cells."""
        spec = self.schema.fields[name]
        if spec.type is FieldType.HTML:
            cells = self.batch.columns[name].to_pylist()
            return pa.array([convert_description(cell or "") for cell in cells], pa.string())
        texts = pc.utf8_trim_whitespace(self.batch.columns[name])
        texts = pc.if_else(pc.equal(texts, _EMPTY_TEXT), _NULL_TEXT, texts)
        if texts.null_count == len(texts):
            return texts
        # One search of the data buffer avoids a search of each cell in most columns.
        content = texts.buffers()[2].to_pybytes()
        if b"\0" in content:
            self.reject_rows(pc.match_substring(texts, "\0"), name, "contains a NUL byte")
        is_id_in_file = spec.type is FieldType.ID and self.context.file
        if is_id_in_file and (b"E+" in content or b".0" in content):
            texts = self._normalize_float_ids(name, texts)
        if pc.max(pc.binary_length(texts)).as_py() > spec.max_length:
            is_too_long = pc.greater(pc.utf8_length(texts), spec.max_length)
            self.reject_rows(is_too_long, name, f"is longer than {spec.max_length:,} characters")
            texts = pc.if_else(is_too_long, _NULL_TEXT, texts)
        return texts

    def _normalize_float_ids(self, name: str, ids: pa.Array) -> pa.Array:
        """Reject ids in E notation, and apply `point_zero` to ids such as 12.0."""
        message = "was rounded by a spreadsheet or a floating-point type; save the column as text"
        self.reject_rows(pc.match_substring_regex(ids, _ROUNDED_ID), name, message)
        point_zero = self.context.parser.point_zero
        if point_zero is None and pc.all(pc.match_substring_regex(ids, _FLOAT_ID)).as_py():
            example = quote_value(ids.drop_null()[0].as_py())
            raise DataError(
                f"{self.context.file}: every {name} ends like {example}, as when a data frame "
                "saves integers as floats, so it may not match the other tables. "
                "Pass --point-zero drop or --point-zero keep."
            )
        return pc.replace_substring_regex(ids, _FLOAT_ID, r"\1") if point_zero == "drop" else ids

    def _select_parse_function(self, name: str) -> Callable[[str], object] | None:
        """Return None for a field that is stored as text."""
        parser = self.context.parser
        if name == "seller_rating":
            return partial(parse_rating, parser)
        if name == CLEAR:
            return partial(_parse_cleared_fields, self.schema)
        spec = self.schema.fields[name]
        parse_number = _parse_degrees if name in COORDINATE_FIELDS else parser.parse_number
        functions: dict[FieldType, Callable[[str], object]] = {
            FieldType.TIME: parser.parse_time,
            FieldType.NUMBER: partial(_parse_bounded_number, spec, parse_number),
            FieldType.CHOICE: partial(parse_choice, spec.choices),
            FieldType.PAIRS: normalize_pairs,
            FieldType.EMBEDDING: normalize_embedding,
        }
        return functions.get(spec.type)

    def _parse_column(self, name: str, column: pa.Array) -> pa.Array:
        """Parse each distinct value of `column` once, and reject the rows that fail."""
        if (parse := self._select_parse_function(name)) is None:
            return column
        encoded = column.dictionary_encode()
        values: list[object] = []
        errors_by_code: dict[int, ValueError] = {}
        for code, text in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(None if text.lower() in NULL_VALUES else parse(text))
            except ValueError as error:
                errors_by_code[code] = error.with_traceback(None)
                values.append(None)
        if errors_by_code:
            codes = encoded.indices.fill_null(-1).to_numpy()
            for row in _find_true_indexes(np.isin(codes, list(errors_by_code))):
                self._record_parse_error(row, name, errors_by_code[codes[row]])
        return pa.array(values, ARROW_TYPES[self.schema.fields[name].type]).take(encoded.indices)

    def _record_parse_error(self, row: int, name: str, error: ValueError) -> None:
        if self.context.file and isinstance(error, AmbiguousValueError):
            location = f"{self.context.file}, line {self.batch.row_numbers[row]}"
            raise DataError(f"{location}: {name} {error}. Pass {error.option}.")
        self.errors.setdefault(row, (name, str(error)))


def _check_dimensions(embeddings: pa.Array, validator: _BatchValidator) -> None:
    """Reject the otherwise valid rows whose embedding lacks the site's dimension."""
    dimension_by_row = {
        row: count_dimensions(text)
        for row, text in enumerate(embeddings.to_pylist())
        if text and row not in validator.errors
    }
    expected = validator.context.embedding_dimension
    expected.infer_value(dimension_by_row.values())
    for row, dimension in dimension_by_row.items():
        if dimension != expected.value:
            message = (
                f"has {dimension:,} dimensions, but the site's embeddings have {expected.value:,}; "
                "to change encoders, run `auction-recs clear_embeddings` first"
            )
            validator.errors[row] = ("embedding", message)


def _complete_events(columns: dict[str, pa.Array], validator: _BatchValidator) -> None:
    """Fill in the query, timestamp and type that an event may omit. Modifies `columns`."""
    if "words" in validator.batch.columns:  # the layout of the thesis's Table 6
        for name in ("item_id", "category_id", "words"):
            is_placeholder = pc.is_in(columns[name], pa.array(["-", "NaN"]))
            columns[name] = pc.if_else(is_placeholder, _NULL_TEXT, columns[name])
        queries = pc.if_else(columns["item_id"].is_null(), columns["words"], _NULL_TEXT)
        columns["query"] = pc.coalesce(columns["query"], queries)
    if "filters" in validator.batch.columns:
        is_empty = pc.equal(columns["filters"], "{}")
        columns["filters"] = pc.if_else(is_empty, None, columns["filters"])
    if not validator.context.file and columns["timestamp"].null_count:
        # The retry of an event without a timestamp can be detected only by its event_id.
        default_times = pc.if_else(columns["event_id"].is_valid(), validator.context.now, None)
        columns["timestamp"] = pc.coalesce(columns["timestamp"], default_times)
        message = "is required without an event_id"
        validator.reject_rows(_is_null(columns["timestamp"]), "timestamp", message)
    for name in EVENTS.required_fields:
        validator.reject_rows(_is_null(columns[name]), name, "is required")
    columns["type"] = _resolve_event_types(columns, validator)


def _resolve_event_types(columns: dict[str, pa.Array], validator: _BatchValidator) -> pa.Array:
    """Return each event's type, inferred where it is null. Reject events that lack its id."""
    lacks_item = _is_null(columns["item_id"])
    lacks_category = _is_null(columns["category_id"])
    lacks_search = _is_null(columns["query"]) & _is_null(columns["filters"])
    lacks_type = _is_null(columns["type"])
    message = "is required without an item_id, a query or a category_id"
    validator.reject_rows(lacks_type & lacks_item & lacks_search & lacks_category, "type", message)

    type_names = pa.array(EVENT_TYPES)
    type_codes = np.where(lacks_search, EventType.CATEGORY_VIEW, EventType.SEARCH)
    type_codes[~lacks_item] = EventType.VIEW
    type_codes[~lacks_type] = pc.index_in(columns["type"].drop_null(), type_names).to_numpy()

    needs_category = type_codes == EventType.CATEGORY_VIEW
    needs_item = ~needs_category & (type_codes != EventType.SEARCH)
    message = "is required for a category_view"
    validator.reject_rows(needs_category & lacks_category, "category_id", message)
    validator.reject_rows(needs_item & lacks_item, "item_id", "is required for this type of event")
    return type_names.take(type_codes)


def _parse_iso_times(column: pa.Array, parser: ValueParser) -> pa.Array | None:
    """Return `column` in microseconds if all of it is in one ISO 8601 form, or else None."""
    for zone in ("UTC", None):
        try:
            column[:_ISO_SAMPLE_ROWS].cast(pa.timestamp("us", zone))  # a failed cast is slow
            times = column.cast(pa.timestamp("us", zone))
            if zone is None and str(parser.time_zone) != "UTC":
                times = pc.assume_timezone(times, str(parser.time_zone), ambiguous="earliest")
        except pa.ArrowInvalid:
            continue
        times = times.cast(pa.int64())
        bounds = pc.min_max(times).as_py()
        is_in_range = bounds["min"] is None or (
            bounds["min"] >= MIN_TIME and bounds["max"] <= MAX_TIME
        )
        return times if is_in_range else None
    return None


def _parse_degrees(text: str) -> float:
    """Parse a coordinate. It has no thousands separator, so "51,507" is not ambiguous."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{quote_value(text)} is not a number of degrees") from None


def _parse_bounded_number(
    spec: FieldSpec, parse_number: Callable[[str], float], text: str
) -> float:
    value = parse_number(text)
    if not spec.min_value <= value <= spec.max_value:
        raise ValueError(f"{value:g} is not between {spec.min_value:g} and {spec.max_value:g}")
    return value + 0.0  # no negative zero


def _parse_cleared_fields(schema: TableSchema, text: str) -> str:
    """Return the fields that `text` names, space-separated. Names match as in a header."""
    fields = []
    for name in re.findall(r"[^\s,;|]+", text):
        if name in schema.fields:
            fields.append(name)
        elif matches := ColumnMatcher(schema, {}).match_names([name]):
            fields += matches
        elif name.lower() not in NULL_VALUES:
            raise ValueError(f"{quote_value(name)} is not a field of {schema.name}")
    return " ".join(fields)


def _is_null(column: pa.Array) -> Mask:
    is_null: Mask = column.is_null().to_numpy(zero_copy_only=False)
    return is_null


def _find_true_indexes(mask: Mask | pa.Array) -> list[int]:
    indexes = np.flatnonzero(mask) if isinstance(mask, np.ndarray) else pc.indices_nonzero(mask)
    index_list: list[int] = indexes.tolist()
    return index_list
