"""Keeps the older events of a large log in a file, and reads them back a few users at a time."""

import os
import pickle
import weakref
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Events
from recommender.core.data.user_buckets import BUCKET_COUNT, compute_user_buckets
from recommender.core.structures.arrays import Ints, to_object_array

_TEXT_COLUMNS = ("query", "filters")


class _Segment(NamedTuple):
    """One appended batch. Each array has the file offset of every bucket, and then of the end."""

    record_offsets: Ints
    text_offsets: Ints


class EventArchive:
    """The file has no name, so it is deleted with this object, even if the process is killed."""

    def __init__(self, directory: Path) -> None:
        self.bucket_sizes = np.zeros(BUCKET_COUNT, np.int64)  # events, by `compute_user_buckets`
        self.last_time = -np.inf
        self._file = TemporaryFile(dir=directory)  # noqa: SIM115 - closed by the finalizer
        weakref.finalize(self, self._file.close)
        self._segments: list[_Segment] = []
        self._record_type = np.dtype([("has_text", bool)])

    def __len__(self) -> int:
        return int(self.bucket_sizes.sum())

    def append(self, events: Events) -> None:
        """Write `events`, which may be in any order."""
        if not len(events):
            return
        buckets = compute_user_buckets(events.user)
        events = events[np.argsort(buckets, kind="stable")]
        sizes = np.bincount(buckets, minlength=BUCKET_COUNT)
        bounds = np.append(0, sizes.cumsum())

        columns = {name: each for name, each in vars(events).items() if name not in _TEXT_COLUMNS}
        columns["has_text"] = events.query.astype(bool) | events.filters.astype(bool)
        self._record_type = np.dtype([(name, each.dtype) for name, each in columns.items()])
        records = np.empty(len(events), self._record_type)
        for name, column in columns.items():
            records[name] = column
        record_offsets = self._file.tell() + bounds * records.itemsize
        self._file.write(records.tobytes())

        searches = np.flatnonzero(columns["has_text"])
        texts = list(zip(events.query[searches], events.filters[searches], strict=True))
        text_offsets = [self._file.tell()]
        for start, stop in pairwise(searches.searchsorted(bounds).tolist()):
            text_offsets.append(
                text_offsets[-1] + self._file.write(pickle.dumps(texts[start:stop]))
            )
        self._file.flush()
        self._segments.append(_Segment(record_offsets, np.array(text_offsets)))
        self.bucket_sizes += sizes
        self.last_time = max(self.last_time, events.time.max())

    def read_buckets(self, buckets: range, *, with_text: bool) -> Events:
        """Return the events of the users in `buckets`, unsorted. The archive must not be empty.

        Unless `with_text`, their queries and filters are empty.
        """
        content = b"".join(
            self._read_bytes(offsets[buckets.start], offsets[buckets.stop])
            for offsets, _ in self._segments
        )
        records = np.frombuffer(content, self._record_type)
        columns = {name: records[name].copy() for name in self._record_type.names or ()}
        has_text = columns.pop("has_text")
        columns["query"] = to_object_array([""]).repeat(len(records))
        columns["filters"] = to_object_array([()]).repeat(len(records))
        if with_text:
            texts = list(self._iter_texts(buckets))
            for index, name in enumerate(_TEXT_COLUMNS):
                columns[name][has_text] = to_object_array([text[index] for text in texts])
        return Events(**columns)

    def _iter_texts(self, buckets: range) -> Iterator[tuple[object, object]]:
        for _, offsets in self._segments:
            for bucket in buckets:
                content = self._read_bytes(offsets[bucket], offsets[bucket + 1])
                yield from pickle.loads(content)  # noqa: S301 - written by `append`

    def _read_bytes(self, start: int, stop: int) -> bytes:
        return os.pread(self._file.fileno(), stop - start, start)
