"""Finds the header row of a table, and matches its columns to fields."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.merchant_feed import is_merchant_feed
from recommender.files.parsing.partitions import parse_partitions
from recommender.files.parsing.synonyms import COLUMN_SYNONYMS, normalize_name
from recommender.files.schema import (
    CATEGORIES,
    EVENTS,
    FEED_FIELDS,
    ITEMS,
    JUDGMENTS,
    OPTIONS_COLUMN,
    REJECTS,
    SCHEMAS,
    TableSchema,
)

MAX_HEADER_ROWS = 50  # searched for the header, which may follow titles and notes
MAX_COLUMNS = 2000
_MAX_REPORTED_COLUMNS = 30
_SCHEMAS_BY_KEYWORD = {schema.name: schema for schema in SCHEMAS} | {"listings": ITEMS}
# Normalized names of columns that may hold an event's field. Ignoring one changes event types.
_CANDIDATE_PATTERNS = {
    "type": re.compile(
        r"(?!device|browser|os|platform|user(type|kind)|customer|item|product|listing|payment)"
        r".*(type|kind)(id|code|name)?"
        r"|.*(event|evt|(?<!trans)action|activity|behaviou?r|verb|operation)s?(name|code|label)?"
        r"|(action|behaviou?r)id"
    ),
    "item_id": re.compile(
        r"id|(.*(item|product|prod|listing|article|offer|auction|sku|asin|variant|goods)"
        r"|lot|ad|content|object|entity|target|stock)s?(u?u?ids?|no|nr|num|number|code|key|ref)?"
    ),
}


class MissingHeaderError(DataError):
    """No row names the required fields of a table."""


class _Precedence(IntEnum):
    """Of the columns that match one field, that with the lowest value is read."""

    MAPPED = auto()
    FIELD_NAME = auto()
    SYNONYM = auto()
    GENERIC_SYNONYM = auto()


@dataclass(frozen=True)
class TableHeader:
    schema: TableSchema
    column_names: Sequence[str]  # as written
    column_indexes: Mapping[str, int]  # by field
    row_index: int  # the number of rows above the header
    ignored_columns: list[str]
    partition_values: Mapping[str, str | None]  # by field, from the file's directories
    feed_fields: Sequence[str]  # FEED_FIELDS for a Google Merchant feed, otherwise empty


class ColumnMatcher:
    """Matches column names or JSON keys to the fields of `schema`.

    `renames` maps FIELD or TABLE.FIELD to a column; an empty column leaves the field unread.
    """

    def __init__(
        self, schema: TableSchema, renames: Mapping[str, str], feed_fields: Sequence[str] = ()
    ) -> None:
        self.schema = schema
        self._feed_fields = feed_fields
        fields = (*schema.input_fields, *feed_fields)
        self._targets: dict[str, tuple[_Precedence, str]] = {}
        for field, synonyms in COLUMN_SYNONYMS.get(schema.name, {}).items():
            specific, _, generic = synonyms.partition("|")
            self._add_names(specific.split(), field, _Precedence.SYNONYM)
            self._add_names(generic.split(), field, _Precedence.GENERIC_SYNONYM)
        for field in fields:
            self._add_names([field], field, _Precedence.FIELD_NAME)
        columns = {key.removeprefix(f"{schema.name}."): name for key, name in renames.items()}
        self._unread_fields = {field for field, name in columns.items() if not name}
        for field, name in columns.items():
            if name and field in fields:
                self._add_names([name], field, _Precedence.MAPPED)

    def _add_names(self, names: Iterable[str], field: str, precedence: _Precedence) -> None:
        self._targets |= {normalize_name(name): (precedence, field) for name in names}

    def match_names(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Return the indexes into `names` for each field; several if they tie in precedence."""
        matches: dict[str, dict[_Precedence, list[int]]] = {}
        for index, name in enumerate(names):
            if target := self._targets.get(normalize_name(name)):
                precedence, field = target
                matches.setdefault(field, {}).setdefault(precedence, []).append(index)
        return {
            # Of several descriptions the first is read: no file is refused for its descriptions.
            field: indexes[min(indexes)][: 1 if field == "description" else None]
            for field, indexes in matches.items()
            if field not in self._unread_fields
        }

    def build_header(self, file: str, names: Sequence[str], row_index: int) -> TableHeader:
        """Raise DataError if a column that may hold an event's type or item_id is not matched."""
        partitions = parse_partitions(Path(file))
        all_names = [*names, *partitions]
        # A column in the file takes precedence over a partition.
        column_matches = self.match_names(names)
        matches = self.match_names(all_names) | column_matches
        ignored_columns = list_unmatched_names(all_names, matches)
        candidate_patterns = _CANDIDATE_PATTERNS if self.schema is EVENTS else {}
        for field, pattern in candidate_patterns.items():
            candidates = [
                name for name in ignored_columns if pattern.fullmatch(normalize_name(name))
            ]
            if candidates and field not in matches and field not in self._unread_fields:
                raise DataError(
                    f"{file} has no {field} column, but {quote_value(candidates[0])} may be one. "
                    f"Pass --map {field}=COLUMN to read it, or --map {field}= if there is none."
                )
        column_indexes = {field: indexes[0] for field, indexes in column_matches.items()}
        partition_values = {
            field: partitions[all_names[indexes[0]]]
            for field, indexes in matches.items()
            if field not in column_indexes
        }
        return TableHeader(
            self.schema,
            names,
            column_indexes,
            row_index,
            ignored_columns,
            partition_values,
            self._feed_fields,
        )


def list_unmatched_names(names: Sequence[str], matches: Mapping[str, list[int]]) -> list[str]:
    matched = {index for indexes in matches.values() for index in indexes}
    return [name for index, name in enumerate(names) if index not in matched and name.strip()]


def list_schemas_in_name(name: str) -> tuple[TableSchema, ...]:
    """Return the tables that `name`, of a file, a directory or a sheet, mentions, in order."""
    words = re.findall("[a-z]+", name.lower())
    schemas = (_SCHEMAS_BY_KEYWORD[word] for word in words if word in _SCHEMAS_BY_KEYWORD)
    return tuple({schema.name: schema for schema in schemas}.values())


def find_schema_by_name(name: str) -> TableSchema | None:
    """Return the first table that `name` mentions."""
    return next(iter(list_schemas_in_name(name)), None)


def find_header(
    file: str,
    rows: Iterable[tuple[int, Sequence[str]]],
    named_schemas: Sequence[TableSchema],
    renames: Mapping[str, str],
) -> TableHeader:
    """Return the header among `rows`, the (row index, cells) pairs at the top of `file`.

    The table is one of `named_schemas`, or any if that is empty. `renames` is as in
    `ColumnMatcher`. Raise DataError if a required field has no column, or a field has two.
    """
    matcher, row_index, names = find_header_row(file, rows, named_schemas, renames)
    for field, indexes in matcher.match_names(names).items():
        if len(indexes) > 1:
            first, second = (names[index] for index in indexes[:2])
            if normalize_name(first) == normalize_name(second):
                raise DataError(f"{file} has two columns named {quote_value(second)}. Remove one.")
            raise DataError(
                f"{file}: both {quote_value(first)} and {quote_value(second)} may hold {field}. "
                f"Pass --map {field}=COLUMN."
            )
    return matcher.build_header(file, names, row_index)


def find_header_row(
    file: str,
    rows: Iterable[tuple[int, Sequence[str]]],
    named_schemas: Sequence[TableSchema],
    renames: Mapping[str, str],
) -> tuple[ColumnMatcher, int, Sequence[str]]:
    """Find the first row that has the required fields of a table. See `find_header`."""
    schemas = named_schemas or [EVENTS, JUDGMENTS, ITEMS, CATEGORIES]
    matchers = [ColumnMatcher(candidate, renames) for candidate in schemas]
    partition_names = list(parse_partitions(Path(file)))
    best_score = (-1, 0)
    best_names: list[str] = []
    best_missing = list(schemas[0].required_fields)
    for row_index, names in rows:
        if len(names) > MAX_COLUMNS:
            raise DataError(f"{file} has over {MAX_COLUMNS:,} columns. Remove the unused ones.")
        if OPTIONS_COLUMN in names:
            return ColumnMatcher(REJECTS, {}), row_index, names
        complete_matchers = []
        for matcher in matchers:
            matches = matcher.match_names([*names, *partition_names])
            missing = [field for field in matcher.schema.required_fields if field not in matches]
            if not missing and matcher.match_names(names):
                complete_matchers.append(matcher)
            elif missing and (score := (len(matches), len(names))) > best_score:
                best_score = score
                best_names = list(names)
                best_missing = missing
        if complete_matchers:
            scores = [_score_match(candidate, names) for candidate in complete_matchers]
            if named_schemas and scores.count(max(scores)) > 1:
                tables = " and ".join(candidate.schema.name for candidate in complete_matchers)
                raise DataError(f"{file}: its name and columns fit {tables}. Name it for one.")
            matcher = complete_matchers[scores.index(max(scores))]
            if matcher.schema is ITEMS and is_merchant_feed(names):
                matcher = ColumnMatcher(ITEMS, renames, FEED_FIELDS)
            return matcher, row_index, names
    hint = f"Pass --map {best_missing[0]}=COLUMN"
    if not named_schemas:
        hint += ", and name the file items, events or categories"
    found_columns = ", ".join(map(quote_value, best_names[:_MAX_REPORTED_COLUMNS])) or "none"
    raise MissingHeaderError(
        f"{file} has no {best_missing[0]} column (found: {found_columns}). {hint}."
    )


def _score_match(matcher: ColumnMatcher, names: Sequence[str]) -> tuple[bool, int, bool]:
    """Rank the tables that `names` could belong to. Synonyms alone are weak evidence."""
    required = set(map(normalize_name, matcher.schema.required_fields))
    is_exact = required.issubset(map(normalize_name, names))
    is_decisive = is_exact and matcher.schema in (EVENTS, JUDGMENTS)
    return is_decisive, len(matcher.match_names(names)), is_exact
