"""Events as fixed-width records, which hold the engine's columns and load in bulk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.data.dataset import Events, Pairs
from recommender.core.structures.arrays import Array, Ints, Keys, Objects, to_object_array
from recommender.core.structures.hashing import NO_KEY, combine_hashes, hash_ids
from recommender.files.encoding.duplicates import find_duplicate_events
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.files.schema import EVENT_TYPES

# Stored with every event, so this layout and the fingerprint change only with a migration.
# It excludes the timestamp, so that a time shift need not rewrite it.
EVENT_RECORD = np.dtype(
    [
        ("user", "<i8"),
        ("session", "<i8"),
        ("listing", "<i8"),
        ("category", "<i8"),
        ("amount", "<f8"),
        ("fingerprint", "<i8"),
        ("type", "i1"),
        ("has_text", "?"),  # a query or filters
    ]
)
HAS_TEXT_OFFSET = EVENT_RECORD.itemsize - 1
MISSING_AMOUNT = -1.0  # replaces NaN when amounts are hashed or compared
_SORT_CHUNK_ROWS = 1 << 15
_MAX_CACHED_OBJECTS = 200_000


@dataclass(frozen=True)
class FingerprintedEvents(Events):
    """An event's identity is its user, its time and its fingerprint."""

    fingerprint: Keys  # the hash of the event_id, or else of the content

    def drop_fingerprints(self) -> Events:
        columns = {name: column for name, column in vars(self).items() if name != "fingerprint"}
        return Events(**columns)


def hash_column(column: pa.ChunkedArray) -> Keys:
    """Return the key of each string in `column`, hashing each distinct value once."""
    encoded = column.combine_chunks().dictionary_encode()
    keys = hash_ids([*encoded.dictionary.to_pylist(), None])
    codes: Ints = encoded.indices.fill_null(len(keys) - 1).to_numpy()
    return keys[codes]


def encode_events(events: pa.Table) -> Array:
    """Return an EVENT_RECORD for each row of the validated `events`."""
    records = np.zeros(len(events), EVENT_RECORD)
    amounts = events["amount"].to_numpy()
    query_keys = hash_column(events["query"])
    filter_keys = hash_column(events["filters"])
    records["user"] = hash_column(events["user_id"])
    records["session"] = hash_column(events["session_id"])
    records["listing"] = hash_column(events["item_id"])
    records["category"] = hash_column(events["category_id"])
    records["amount"] = amounts
    records["type"] = pc.index_in(events["type"], pa.array(EVENT_TYPES)).to_numpy()
    records["has_text"] = (query_keys != NO_KEY) | (filter_keys != NO_KEY)

    content_hashes = records["type"].astype(np.int64)
    for keys in (
        records["session"],
        records["listing"],
        records["category"],
        np.nan_to_num(amounts, nan=MISSING_AMOUNT).view(np.int64),
        query_keys,
        filter_keys,
        hash_column(events["request_id"]),
    ):
        content_hashes = combine_hashes(content_hashes, keys)
    event_id_keys = hash_column(events["event_id"])
    records["fingerprint"] = np.where(event_id_keys != NO_KEY, event_id_keys, content_hashes)
    return records


class StringInterner:
    """Keeps one object for each distinct string and pair, which repeat often in a large dataset."""

    def __init__(self) -> None:
        self._strings: dict[str | None, str] = {None: ""}
        self._pairs_by_json: dict[str | None, Pairs] = {}
        self._pairs: dict[tuple[str, str], tuple[str, str]] = {}

    def intern_strings(self, texts: Iterable[str | None]) -> Objects:
        """Return `texts` as an object array, with an empty string for None."""
        intern = self._strings.setdefault
        return to_object_array([intern(text, text or "") for text in texts])

    def intern_pairs(self, texts: Sequence[str | None]) -> Objects:
        """Return the sorted (name, value) pairs of each JSON object in `texts`."""
        intern = self._pairs.setdefault
        if len(self._pairs_by_json) > _MAX_CACHED_OBJECTS:  # the keys cost more than they save
            self._pairs_by_json.clear()
        for text in set(texts).difference(self._pairs_by_json):
            pairs = sorted(
                (name, value)
                for name, values in orjson.loads(text or "{}").items()
                for value in (values if isinstance(values, list) else (values,))
            )
            self._pairs_by_json[text] = tuple(map(intern, pairs, pairs, strict=True))
        return to_object_array([self._pairs_by_json[text] for text in texts])


def decode_events(
    records: Array,
    times: Ints,
    queries: Sequence[str | None],
    filters: Sequence[str | None],
    interner: StringInterner,
) -> FingerprintedEvents:
    """Return `records` as the engine's columns.

    `times` has shape (len(records),) and is in microseconds. `queries` and `filters` have an entry
    only for each record whose `has_text` is set.
    """
    query = np.empty(len(records), object)
    pairs = np.empty(len(records), object)
    query.fill("")
    pairs.fill(())
    if queries:
        query[records["has_text"]] = interner.intern_strings(queries)
        pairs[records["has_text"]] = interner.intern_pairs(filters)
    columns = {
        name: records[name].copy() for name in EVENT_RECORD.names or () if name != "has_text"
    }
    return FingerprintedEvents(
        time=times / MICROSECONDS_PER_SECOND, query=query, filters=pairs, **columns
    )


def create_empty_events() -> FingerprintedEvents:
    return decode_events(np.zeros(0, EVENT_RECORD), np.zeros(0, np.int64), [], [], StringInterner())


def sort_and_deduplicate(events: FingerprintedEvents) -> Events:
    """Return the distinct `events`, in an order that does not depend on their input order."""
    order = events.compute_sort_order(events.fingerprint)
    duplicates = find_duplicate_events(
        order, users=events.user, times=events.time, fingerprints=events.fingerprint
    )
    return events.drop_fingerprints()[np.delete(order, duplicates) if len(duplicates) else order]


def merge_event_batches(batches: list[FingerprintedEvents]) -> Events:
    """Apply `sort_and_deduplicate` to all `batches`, with little extra memory. Clears `batches`."""
    batch_columns = [vars(batch) for batch in (create_empty_events(), *batches)]
    batches.clear()
    times = np.concatenate([columns["time"] for columns in batch_columns])
    order = np.argsort(times, kind="stable")
    del times
    events = FingerprintedEvents(**concatenate_and_reorder(batch_columns, order))
    # Sorting by every column is several times faster in chunks that fit in the CPU cache.
    chunk_starts = np.unique(np.searchsorted(events.time, events.time[::_SORT_CHUNK_ROWS]))
    result = events.drop_fingerprints()  # the same arrays, overwritten from the start
    row_count = 0
    for start, stop in pairwise([*chunk_starts, len(events)]):
        chunk = sort_and_deduplicate(events[start:stop])
        result[row_count : row_count + len(chunk)] = chunk
        row_count += len(chunk)
    return result[:row_count]


def concatenate_and_reorder(batch_columns: list[dict[str, Array]], order: Ints) -> dict[str, Array]:
    """Return each column of `batch_columns`, concatenated and indexed by `order`.

    Columns are removed from the input one at a time, so that only one is ever held twice.
    """
    return {
        name: np.concatenate([columns.pop(name) for columns in batch_columns])[order]
        for name in list(batch_columns[0])
    }
