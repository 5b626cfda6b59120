"""Rewrites a file's cells into the standard form that validation expects."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from recommender.files.dialect import Dialect
from recommender.files.parsing.headers import TableHeader
from recommender.files.parsing.merchant_feed import convert_feed_columns
from recommender.files.parsing.null_markers import GENERATED_ID_FIELDS, NULL_MARKERS
from recommender.files.parsing.ratings import RatingScale
from recommender.files.parsing.raw_batch import RawBatch
from recommender.files.parsing.validation import ValidationContext
from recommender.files.schema import FieldType


def preprocess_batch(
    batch: RawBatch,
    header: TableHeader,
    dialect: Dialect,
    context: ValidationContext,
    rating_scale: RatingScale,
) -> RawBatch:
    """Apply partitions, null markers, value mappings, feed columns and the rating scale."""
    columns = dict(batch.columns)
    for name, value in header.partition_values.items():
        columns.setdefault(name, pa.repeat(pa.scalar(value, pa.string()), len(batch.row_numbers)))
    for name, column in columns.items():
        columns[name] = _remove_null_markers(name, column, dialect)
        if name in dialect.value_map:  # which can also keep a marker as text
            mapped = _map_values(column, dialect.value_map[name])
            columns[name] = pc.coalesce(mapped, columns[name])
    columns = convert_feed_columns(columns, context.file, context.parser)
    if (ratings := columns.get("seller_rating")) is not None:
        columns["seller_rating"] = rating_scale.append_scale(ratings, context.file, context.parser)
    return replace(batch, columns=columns)


def _remove_null_markers(name: str, column: pa.Array, dialect: Dialect) -> pa.Array:
    spec = dialect.schema.fields.get(name)
    markers = NULL_MARKERS.get(spec.type if spec else FieldType.TEXT)
    is_generated_id = name in GENERATED_ID_FIELDS
    if markers is None or (dialect.has_native_nulls and not is_generated_id):
        return column
    texts = pc.ascii_trim_whitespace(column)
    if is_generated_id:
        texts, markers = pc.ascii_lower(texts), tuple(map(str.lower, markers))
    is_marker = pc.is_in(texts, pa.array(markers))
    return pc.if_else(is_marker, None, column) if is_marker.true_count else column


def _map_values(column: pa.Array, values: Mapping[str, str]) -> pa.Array:
    """Return the entry of `values` for each trimmed cell, or null if it has none."""
    indexes = pc.index_in(pc.utf8_trim_whitespace(column), pa.array(list(values), pa.string()))
    return pa.array(list(values.values()), pa.string()).take(indexes)
