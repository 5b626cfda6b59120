"""Converts listing states to the engine's columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recommender.core.data.dataset import DESCRIPTION_PREFIX_LENGTH, ListingFormat, Listings
from recommender.core.data.embedding_sketch import NO_SKETCH
from recommender.core.structures.arrays import Keys, Times, to_object_array
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.files.encoding.event_records import StringInterner, concatenate_and_reorder
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.files.schema import FORMATS, LARGE_FIELDS, REVISION_FIELDS

ENGINE_FIELDS = tuple(name for name in REVISION_FIELDS if name != "updated_at")
_EMPTY_LARGE_VALUES = {"description": "", "embedding": NO_SKETCH}
_FORMAT_CODES = {None: ListingFormat.UNKNOWN.value} | {
    name: ListingFormat[name.upper()].value for name in FORMATS
}


def build_listings(columns: Mapping[str, Sequence[Any]], interner: StringInterner) -> Listings:
    """Return `columns`, which has a sequence for each of ENGINE_FIELDS, as Listings.

    Times are in microseconds, and None is an unknown value. Embeddings are given as sketches.
    """

    def to_seconds(name: str, default: float) -> Times:
        seconds = np.array(columns[name], dtype=np.float64) / MICROSECONDS_PER_SECOND
        seconds[np.isnan(seconds)] = default
        return seconds

    def to_keys(name: str) -> Keys:
        keys_by_text = {text: hash_id(text) for text in set(columns[name])}
        return np.array([keys_by_text[text] for text in columns[name]], dtype=np.int64)

    return Listings(
        key=hash_ids(columns["item_id"]),
        item_id=StringInterner().intern_strings(columns["item_id"]),
        valid_from=to_seconds("valid_from", -np.inf),
        title=interner.intern_strings(columns["title"]),
        category=to_keys("category_id"),
        seller=to_keys("seller_id"),
        listed_at=to_seconds("listed_at", -np.inf),
        ends_at=to_seconds("ends_at", np.inf),
        closed_at=to_seconds("closed_at", np.inf),
        promoted_until=to_seconds("promoted_until", -np.inf),
        price=np.array(columns["price"], dtype=np.float64),
        start_price=np.array(columns["start_price"], dtype=np.float64),
        sold_price=np.array(columns["sold_price"], dtype=np.float64),
        quantity=np.array(columns["quantity"], dtype=np.float64),
        seller_rating=np.array(columns["seller_rating"], dtype=np.float64),
        latitude=np.array(columns["latitude"], dtype=np.float64),
        longitude=np.array(columns["longitude"], dtype=np.float64),
        format=np.array([_FORMAT_CODES[name] for name in columns["format"]], dtype=np.int8),
        condition=interner.intern_strings(columns["condition"]),
        location=interner.intern_strings(columns["location"]),
        attributes=interner.intern_pairs(columns["attributes"]),
        description=to_object_array(
            [(text or "")[:DESCRIPTION_PREFIX_LENGTH] for text in columns["description"]]
        ),
        embedding=to_object_array([sketch or NO_SKETCH for sketch in columns["embedding"]]),
    )


def build_state_batch(columns: Mapping[str, Sequence[Any]], interner: StringInterner) -> Listings:
    """As `build_listings`, for `merge_listing_batches`: None in LARGE_FIELDS stays None."""
    batch = build_listings(columns, interner)
    for name in LARGE_FIELDS:
        getattr(batch, name)[np.array([value is None for value in columns[name]], bool)] = None
    return batch


def create_empty_listings() -> Listings:
    return build_listings(dict.fromkeys(ENGINE_FIELDS, ()), StringInterner())


def merge_listing_batches(batches: list[Listings]) -> Listings:
    """Concatenate `batches`, sorted by key and then by valid_from. Clears `batches`.

    They come from `build_state_batch`. This decodes LARGE_FIELDS: see `merging.large_values`.
    """
    batch_columns = [vars(batch) for batch in (create_empty_listings(), *batches)]
    batches.clear()
    order = np.lexsort(
        [
            np.concatenate([columns[name] for columns in batch_columns])
            for name in ("valid_from", "key")
        ]
    )
    columns = concatenate_and_reorder(batch_columns, order)
    indexes = np.arange(len(order))
    is_current = np.searchsorted(columns["key"], columns["key"], side="right") - 1 == indexes
    for name, empty_value in _EMPTY_LARGE_VALUES.items():
        is_omitted = np.fromiter((value is None for value in columns[name]), bool, len(order))
        columns[name][is_omitted] = empty_value
        sources = np.where(is_omitted & ~is_current, len(order), indexes)
        columns[name] = columns[name][np.minimum.accumulate(sources[::-1])[::-1]]
    return Listings(**columns)
