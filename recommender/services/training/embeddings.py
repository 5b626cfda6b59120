"""Stores the live listings' vectors in pgvector, and queries their nearest neighbors."""

# ruff: noqa: S608 - statements interpolate only constants and numbers

import struct
import time
from typing import NamedTuple

import numpy as np
from django.db import transaction

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.model.model import Model
from recommender.core.structures.arrays import Floats, Keys
from recommender.core.vectors.dense import DenseSpace
from recommender.files.encoding.event_records import StringInterner
from recommender.models import EmbeddingProgress, ModelVersion
from recommender.services.changefeed.backlog import build_changed_condition, is_cursor_invalid
from recommender.services.changefeed.changes import get_current_cursor
from recommender.services.changefeed.stored_dataset import STATE_COLUMNS, decode_listing_rows
from recommender.services.db.copy_rows import CopyRows, to_binary_array
from recommender.services.db.listing_sql import build_live_condition, build_not_ended_condition
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.db.sql import Cursor, open_cursor, open_snapshot
from recommender.services.live import live
from recommender.services.registry.compaction import load_model
from recommender.services.registry.embedding_table import TABLE, get_partition_name, reset_partition

_BATCH_SIZE = 50_000
_MAX_COMPARED_ROWS = 200_000  # of one category, which bounds the time of a query
_INT4_BYTES = 4
_INT8_BYTES = 8
_NOT_ENDED = build_not_ended_condition()

# An exact scan of one category. Listings are looked up in order of distance until there are
# enough live ones, so that ended ones never shorten the result.
_NEAREST_NEIGHBORS_SQL = f"""
SELECT item_id, -distance FROM (
    SELECT key, vector <#> %(vector)s::real[]::halfvec AS distance FROM (
        SELECT key, vector FROM {TABLE}
        WHERE version = %(version)s AND space = %(space)s AND category_key = %(category)s
            AND key <> %(key)s
        LIMIT {_MAX_COMPARED_ROWS}) compared
    ORDER BY distance OFFSET 0) nearest,
    LATERAL (SELECT item_id FROM recommender_listing WHERE key = nearest.key
        AND {build_live_condition()} OFFSET 0) listing
ORDER BY distance LIMIT %(n)s"""


class EmbeddingNeighbor(NamedTuple):
    item_id: str
    cosine: float


def find_nearest_neighbors(item_id: str, space: str, n: int = 10) -> list[EmbeddingNeighbor]:
    """Return the `n` live listings of the same category that are nearest to `item_id` in `space`.

    The result is empty for an unknown listing or space.
    """
    with live() as replica:
        replica.catch_up()
        state = replica.engine.state
        row = state.index.get_row(item_id)
        version_number = replica.version
        if row < 0 or version_number is None or space not in state.model.spaces:
            return []
        params = {
            "vector": state.get_dense_space(space).embed_rows(np.array([row]))[0].tolist(),
            "key": int(state.index.content.key[row]),
            "category": state.index.taxonomy.keys[state.index.content.category[row]],
        }
    if (version := ModelVersion.objects.filter(pk=version_number).first()) is None:
        return []
    params |= {"version": version.training_number, "space": space, "n": n}
    with open_snapshot() as database:
        database.execute("SET LOCAL jit = off")
        records = database.execute(_NEAREST_NEIGHBORS_SQL, params)
        return [EmbeddingNeighbor(*record) for record in records]


def embed_listings() -> int:
    """Embed the listings that changed since the last call, for the live version.

    Return the number of listings processed. The next call repeats an interrupted one.
    """
    with acquire_lock(LockId.EMBEDDING):
        version = ModelVersion.get_active()
        if version is None or not version.spaces:
            return 0
        training_number = version.training_number
        cursor = get_current_cursor()
        progress = EmbeddingProgress.objects.filter(pk=training_number)
        since = progress.values_list("cursor", flat=True).first()
        if since is None or is_cursor_invalid(since):
            progress.delete()
            reset_partition(training_number)
            since = None
        keys = _load_pending_keys(since)
        if len(keys):
            model = load_model(version).model
            for start in range(0, len(keys), _BATCH_SIZE):
                _write_embeddings(
                    training_number, model, keys[start : start + _BATCH_SIZE].tolist()
                )
        EmbeddingProgress.objects.update_or_create(
            version=training_number, defaults={"cursor": cursor}
        )
    return len(keys)


def _load_pending_keys(since: str | None) -> Keys:
    # Ordered by category, so that a query reads adjacent pages.
    query = f"SELECT key FROM recommender_listing WHERE {_NOT_ENDED} ORDER BY category_id"
    if since:
        query = " UNION ".join(
            f"SELECT key FROM recommender_{table} WHERE {build_changed_condition(since)}"
            for table in ("listing", "deletion")
        )
    with open_snapshot() as database:
        database.execute(f"SET LOCAL jit = off; SET LOCAL enable_seqscan = {not since}")
        return np.fromiter((key for (key,) in database.execute(query, binary=True)), np.int64)


def _write_embeddings(version: int, model: Model, keys: list[int]) -> None:
    key_condition = "key = ANY(%b::bigint[])"
    query = (
        f"SELECT {STATE_COLUMNS} FROM recommender_listing WHERE {key_condition} AND {_NOT_ENDED}"
    )
    with transaction.atomic(), open_cursor() as database:
        records = database.execute(query, [keys], binary=True).fetchall()
        listings = decode_listing_rows(records, StringInterner())
        del records
        taxonomy = Taxonomy(model.category_similarity)
        index = ListingIndex.build(listings, model.vocabulary, taxonomy, time.time())
        database.execute(f"DELETE FROM {get_partition_name(version)} WHERE {key_condition}", [keys])
        categories = np.array(taxonomy.keys)[index.content.category]
        for space, term_vectors in model.spaces.items():
            vectors = DenseSpace.build(index, term_vectors).embed_rows(np.arange(len(index)))
            _copy_vectors(database, version, space, index.content.key, categories, vectors)


def _copy_vectors(
    database: Cursor, version: int, space: str, keys: Keys, categories: Keys, vectors: Floats
) -> None:
    """Write with binary COPY: a row is its field count, then each field's length and bytes."""
    column_names = ["version", "space", "key", "category_key", "vector"]
    name = space.encode()
    dimensions = vectors.shape[1]
    header = struct.pack(
        f">hiii{len(name)}s", len(column_names), _INT4_BYTES, version, len(name), name
    )
    # A halfvec is its dimension count and a reserved field, as int16, and then float16 values.
    vector_header = struct.pack(">ihh", _INT4_BYTES + 2 * dimensions, dimensions, 0)
    columns = {
        "header": (f"V{len(header)}", header),
        "key_length": (">i4", _INT8_BYTES),
        "key": (">i8", keys),
        "category_length": (">i4", _INT8_BYTES),
        "category": (">i8", categories),
        "vector_header": ("V8", vector_header),
        "vector": (f"({dimensions},)>f2", vectors),
    }
    rows = np.empty(len(keys), [(column, dtype) for column, (dtype, _) in columns.items()])
    for column, (_, values) in columns.items():
        rows[column] = values
    CopyRows(column_names, to_binary_array(rows)).copy_into(database, get_partition_name(version))
