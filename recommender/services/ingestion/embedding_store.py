"""The listings' own embeddings in pgvector: their encoding, their dimension and their removal."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import pyarrow as pa
from pgvector import Vector

from recommender.core.data.embedding_sketch import NO_SKETCH, compute_sketch
from recommender.files.errors import DataError
from recommender.files.merging.large_values import NO_VALUE
from recommender.files.merging.write_encoding import decode_state, encode_state
from recommender.files.parsing.embeddings import decode_embedding, format_embedding
from recommender.models import ListingContent, PendingListing, Revision
from recommender.services.db.sql import CATALOGUE_LOCK, Cursor, lock_transaction, open_cursor

_DIMENSION_RANGE = """
SELECT min(vector_dims(embedding)), max(vector_dims(embedding))
FROM recommender_listingcontent WHERE embedding IS NOT NULL"""
_CLEAR_BATCH_SIZE = 2000


def encode_embeddings(texts: Sequence[str | None]) -> dict[str, pa.Array]:
    """Return the columns of `LargeFields` for the valid embeddings `texts`, ready for COPY."""
    vectors: list[bytes | None] = [None] * len(texts)
    sketches = vectors.copy()
    for index, text in enumerate(texts):
        if text:
            embedding = decode_embedding(text)
            vectors[index] = Vector(embedding).to_binary()
            sketches[index] = compute_sketch(embedding)
        elif text == NO_VALUE:
            sketches[index] = NO_SKETCH
    return {"embedding": pa.array(vectors, pa.binary()), "sketch": pa.array(sketches, pa.binary())}


def format_stored_embedding(vector: bytes) -> str:
    """Convert the result of `vector_send`, or b"" for NO_VALUE, to the form of valid rows."""
    if not vector:
        return NO_VALUE
    return format_embedding(np.asarray(Vector.from_binary(vector).to_numpy()))


def load_embedding_dimension() -> int | None:
    """Return the dimension of the stored embeddings, or None if there is none."""
    with open_cursor() as cursor:
        dimension: int | None = cursor.execute(_DIMENSION_RANGE).fetchall()[0][0]
    return dimension


def validate_stored_dimensions(cursor: Cursor) -> None:
    """Raise DataError if they differ, as when two writers both send a site's first embeddings."""
    min_dimension, max_dimension = cursor.execute(_DIMENSION_RANGE).fetchall()[0]
    if min_dimension != max_dimension:
        raise DataError(
            f"The batch would mix embeddings of {min_dimension:,} and {max_dimension:,} "
            "dimensions, counting those of concurrent and pending rows. Send it again, after "
            "replacing any pending embedding by a row with a later updated_at."
        )


def clear_embeddings() -> int:
    """Remove every listing's embedding, and return their count. This bypasses the change feed."""
    contents = ListingContent.objects.filter(embedding__isnull=False)
    keys = list(contents.values_list("key", flat=True))
    for batch in batched(keys, _CLEAR_BATCH_SIZE, strict=False):
        with lock_transaction(CATALOGUE_LOCK):
            ListingContent.objects.filter(key__in=batch, description=None).delete()
            ListingContent.objects.filter(key__in=batch).update(embedding=None, sketch=None)
    revision_ids = list(Revision.objects.filter(sketch__isnull=False).values_list("id", flat=True))
    for batch in batched(revision_ids, _CLEAR_BATCH_SIZE, strict=False):
        with lock_transaction(CATALOGUE_LOCK):
            Revision.objects.filter(id__in=batch).update(embedding=None, sketch=None)
    with lock_transaction(CATALOGUE_LOCK):
        for pending in PendingListing.objects.filter(writes__contains='"embedding":'):
            # Times are relative to written_at, so any value decodes and encodes them alike.
            row = {"item_id": pending.item_id, "written_at": 0, "writes": pending.writes}
            state = decode_state(row)
            for write in state.writes:
                write.values.pop("embedding", None)
            pending.writes = encode_state(state)["writes"]
            pending.save(update_fields=["writes"])
    return len(keys)
