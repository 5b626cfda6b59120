"""Exports the three tables as CSV files, from which an import restores the same data."""

# ruff: noqa: S608 - statements are built from constants, never from input

from pathlib import Path

from psycopg import sql

from recommender.core.data.dataset import EventType
from recommender.files.formula_escaping import build_formula_escape_sql
from recommender.files.parsing.null_markers import GENERATED_ID_FIELDS, LITERAL_PREFIX, NULL_MARKERS
from recommender.files.schema import (
    CATEGORIES,
    CLEAR,
    EVENT_FIELDS,
    EVENT_TYPES,
    EVENTS,
    ITEMS,
    LARGE_FIELDS,
    LISTING_FIELDS,
    REVISION_FIELDS,
    FieldType,
    TableSchema,
)
from recommender.services.db.listing_sql import (
    EFFECTIVE_CLOSED_AT,
    LISTING_WITH_CONTENT,
    REPORTED_CLOSED_AT,
)
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import open_snapshot

_NOT_ERASED = build_not_erased_condition("recommender_event")
# A sale is written as a closing only where importing the events would not repeat it. A snapshot's
# closing that was undone is imported as a cleared closed_at, which discards earlier purchases.
_CLOSED_AT = f"""CASE WHEN sold_at IS NULL OR (sold_at < listed_at) IS NOT TRUE AND EXISTS (
        SELECT FROM recommender_event
        WHERE listing_key = key AND type = {EventType.PURCHASE.value} AND timestamp >= sold_at
            AND {_NOT_ERASED})
    AND NOT EXISTS (SELECT FROM recommender_revision revision
        WHERE revision.item_id = recommender_listing.item_id AND revision.missing_since >= sold_at)
    THEN {REPORTED_CLOSED_AT} ELSE {EFFECTIVE_CLOSED_AT} END"""
# As text, in the encoding of `files.merging.large_values`
_REVISION_VALUES = {
    "description": "description",
    "embedding": "CASE WHEN sketch IS NOT NULL THEN coalesce(embedding::text, '') END",
}


def export_tables(output_directory: Path) -> dict[Path, int]:
    """Write the tables to `output_directory`, and return the row count of each file.

    All files come from one database snapshot, and each is replaced atomically.
    """
    queries = {
        "categories": f"""
            SELECT {_build_select_list(CATEGORIES, "category_id", "parent_id", "name")}
            FROM recommender_category stored ORDER BY stored.category_id""",
        "items": _build_items_query(),
        "events": f"""
            SELECT {_build_select_list(EVENTS, *EVENT_FIELDS)}
            FROM recommender_event stored WHERE {build_not_erased_condition("stored")}
            ORDER BY stored.timestamp, id""",
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    row_counts = {}
    with open_snapshot() as cursor:
        for name, query in queries.items():
            partial_path = output_directory / f".{name}.partial"
            statement = f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)"
            with partial_path.open("wb") as file, cursor.copy(statement) as rows:
                file.writelines(rows)
            row_counts[partial_path.replace(output_directory / f"{name}.csv")] = cursor.rowcount
    return row_counts


def _build_items_query() -> str:
    """Select a row for each state. `clear` names the blank cells that an import must not fill."""
    small_fields = [name for name in LISTING_FIELDS if name not in LARGE_FIELDS]
    columns = ", ".join(small_fields)
    listing_columns = columns.replace("closed_at", f"{_CLOSED_AT} AS closed_at")
    revision_columns = ", ".join(
        name if name in REVISION_FIELDS else "NULL" for name in small_fields
    ).replace("closed_at", REPORTED_CLOSED_AT)
    current_values = ", ".join(f"coalesce({name}::text, '') AS {name}" for name in LARGE_FIELDS)
    fill_conditions = {name: f"lag({name}) OVER states IS NOT NULL" for name in REVISION_FIELDS}
    fill_conditions |= {"listed_at": "true", "valid_from": "updated_at IS NOT NULL"}
    conditions = {name: f"{name} IS NULL AND {each}" for name, each in fill_conditions.items()}
    conditions |= {name: f"{name} = '' AND row_number() OVER states > 1" for name in LARGE_FIELDS}
    cleared_names = ", ".join(
        f"CASE WHEN {condition} THEN '{name}' END" for name, condition in conditions.items()
    )
    window = "WINDOW states AS (PARTITION BY item_id ORDER BY valid_from NULLS FIRST)"
    return f"""
        SELECT {_build_select_list(ITEMS, *LISTING_FIELDS)},
            nullif(concat_ws(' ', {cleared_names}), '') AS {CLEAR}
        FROM (
            SELECT {columns}, {", ".join(map(_build_new_value_column, LARGE_FIELDS))}
            FROM (
                SELECT {listing_columns}, {current_values} FROM {LISTING_WITH_CONTENT}
                UNION ALL SELECT {revision_columns}, {", ".join(_REVISION_VALUES.values())}
                FROM recommender_revision
            ) state {window}
        ) stored {window}
        ORDER BY stored.item_id, stored.valid_from NULLS FIRST"""


def _build_new_value_column(name: str) -> str:
    """Select the large field `name` in the first state that has each value; '' stands for none."""
    value = _REVISION_VALUES[name]
    return f"""CASE WHEN lag({name} IS NOT NULL, 1, true) OVER states THEN coalesce(
        {name},
        (SELECT {value} FROM recommender_revision
            WHERE item_id = state.item_id AND {value} IS NOT NULL
                AND coalesce(valid_from, '-infinity') > coalesce(state.valid_from, '-infinity')
            ORDER BY valid_from LIMIT 1),
        (SELECT {name}::text FROM {LISTING_WITH_CONTENT} WHERE item_id = state.item_id),
        '') END AS {name}"""


def _build_select_list(schema: TableSchema, *names: str) -> str:
    return ", ".join(f"{_build_cell_expression(schema, name)} AS {name}" for name in names)


def _build_cell_expression(schema: TableSchema, name: str) -> str:
    """Return the SQL expression that formats the column `name` as a CSV cell."""
    if name == "type":
        return f"(ARRAY{list(EVENT_TYPES)})[type + 1]"
    field_type = schema.fields[name].type
    if field_type is FieldType.TIME:
        return f"(to_json({name} AT TIME ZONE 'UTC') #>> '{{}}') || 'Z'"
    if field_type is FieldType.HTML:
        # Only what an import would parse as an entity or a tag is escaped.
        entities = rf"regexp_replace({name}, '&(?=#|\w+;|nbsp)', '&amp;', 'g')"
        tags = f"regexp_replace({entities}, '<(?=[a-zA-Z/!?])', '&lt;', 'g')"
        cell = _escape_null_markers(name, field_type, build_formula_escape_sql(tags))
        return f"CASE WHEN {name} <> '' THEN {cell} END"
    if name in LARGE_FIELDS:
        return f"nullif({name}, '')"
    if field_type in (FieldType.ID, FieldType.TEXT):
        return _escape_null_markers(name, field_type, build_formula_escape_sql(name))
    return name


def _escape_null_markers(name: str, field_type: FieldType, expression: str) -> str:
    """Wrap the SQL `expression` so that a stored value such as NULL is imported as text."""
    markers = NULL_MARKERS[field_type]
    value = name
    if name in GENERATED_ID_FIELDS:
        markers = tuple(map(str.lower, markers))
        value = f"lower({name})"
    literals = ", ".join(map(sql.quote, markers))
    return (
        f"CASE WHEN {value} IN ({literals}) THEN '{LITERAL_PREFIX}' || {name} ELSE {expression} END"
    )
