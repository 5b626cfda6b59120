"""An inverted index, from a code to the rows that have it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import jit_inline, kernel

# The fields of Postings. numba takes microseconds to find the type of a named tuple.
type PostingArrays = tuple[Ints, Ints, Ints, Ints]


class Postings(NamedTuple):
    """A shared base and a private tail. In both, the rows of a code ascend."""

    offsets: Ints  # the base rows of `code` are rows[offsets[code] : offsets[code + 1]]
    rows: Ints
    tail_codes: Ints  # sorted
    tail_rows: Ints  # parallel to tail_codes

    def with_rows(self, codes: Ints, rows: Ints) -> Postings:
        """Return a copy whose tail also has the pairs `(codes[i], rows[i])`.

        The `rows` of each code must ascend, and be greater than every existing row.
        """
        order = np.argsort(codes, kind="stable")
        codes = codes[order].astype(np.int32)
        rows = rows[order].astype(np.int32)
        indexes = self.tail_codes.searchsorted(codes, "right")
        return self._replace(
            tail_codes=_insert_sorted(self.tail_codes, indexes, codes),
            tail_rows=_insert_sorted(self.tail_rows, indexes, rows),
        )

    def with_tail_as_base(self) -> Postings:
        """Return postings whose base is this tail. The present base must be empty."""
        offsets = np.concatenate([[0], np.cumsum(np.bincount(self.tail_codes))])
        return create_empty_postings()._replace(offsets=offsets, rows=self.tail_rows)

    def get_rows(self, codes: Ints) -> Ints:
        """Return the concatenated rows of each of `codes`, including rows that are not live."""
        return _gather_rows(self, codes.astype(np.int64, copy=False))

    def intersect_rows(self, codes: Sequence[int]) -> Ints:
        """Return the ascending rows that have all of `codes`, including rows that are not live."""
        code_array = np.array(codes, np.int64)
        return _intersect_rows(self, code_array[self.count_rows(code_array).argsort()])

    def count_rows(self, codes: Ints) -> Ints:
        """Return the number of rows of each of `codes`, including rows that are not live."""
        return _count_rows(self, codes.astype(np.int64, copy=False))


def create_empty_postings() -> Postings:
    return Postings(
        offsets=np.zeros(1, np.int64),
        rows=np.zeros(0, np.int32),
        tail_codes=np.zeros(0, np.int32),
        tail_rows=np.zeros(0, np.int32),
    )


@jit_inline
def get_base_range(postings: Postings, code: int) -> tuple[int, int]:
    """Return the start and stop of `code` in `postings.rows`; empty for an unknown code."""
    if code < 0 or code + 1 >= len(postings.offsets):
        return 0, 0
    return postings.offsets[code], postings.offsets[code + 1]


@jit_inline
def get_tail_range(postings: Postings, code: int) -> tuple[int, int]:
    """Return the start and stop of `code` in `postings.tail_rows`."""
    start = find_lower_bound(postings.tail_codes, code)
    stop = find_lower_bound(postings.tail_codes, code + 1)
    return start, stop


@jit_inline
def get_base_rows(postings: Postings, code: int) -> Ints:
    start, stop = get_base_range(postings, code)
    return postings.rows[start:stop]


@jit_inline
def get_tail_rows(postings: Postings, code: int) -> Ints:
    start, stop = get_tail_range(postings, code)
    return postings.tail_rows[start:stop]


@kernel
def find_lower_bound(sorted_values: Ints, value: int) -> int:
    """Return the index of the first of `sorted_values` that is >= `value`, or else the length."""
    low = 0
    high = len(sorted_values)
    while low < high:
        middle = (low + high) >> 1
        if sorted_values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _insert_sorted(values: Ints, indexes: Ints, new_values: Ints) -> Ints:
    """`np.insert(values, indexes, new_values)` for sorted `indexes`, several times faster."""
    merged = np.empty(len(values) + len(new_values), np.int32)
    start = 0
    for inserted_count in range(len(new_values) + 1):
        stop = indexes[inserted_count] if inserted_count < len(new_values) else len(values)
        for index in range(start, stop):
            merged[np.uint64(index + inserted_count)] = values[np.uint64(index)]
        if inserted_count < len(new_values):
            merged[stop + inserted_count] = new_values[inserted_count]
            start = stop
    return merged


@kernel
def _count_rows(postings: Postings, codes: Ints) -> Ints:
    counts = np.empty(len(codes), np.int64)
    for index, code in enumerate(codes):
        base_start, base_stop = get_base_range(postings, code)
        tail_start, tail_stop = get_tail_range(postings, code)
        counts[index] = base_stop - base_start + tail_stop - tail_start
    return counts


@kernel
def _gather_rows(postings: Postings, codes: Ints) -> Ints:
    row_count = 0
    for code in codes:
        row_count += len(get_base_rows(postings, code)) + len(get_tail_rows(postings, code))
    rows = np.empty(row_count, np.int64)
    offset = 0
    for code in codes:
        for segment in (get_base_rows(postings, code), get_tail_rows(postings, code)):
            for index in range(len(segment)):
                rows[offset + index] = segment[index]
            offset += len(segment)
    return rows


@jit_inline
def gallop_to_row(sorted_rows: Ints, row: int) -> int:
    """Return `find_lower_bound(sorted_rows, row)`, in time logarithmic in the result."""
    bound = 1
    while bound < len(sorted_rows) and sorted_rows[bound] < row:
        bound *= 2
    return bound // 2 + find_lower_bound(sorted_rows[bound // 2 : bound], row)


@kernel
def _intersect_rows(postings: Postings, codes: Ints) -> Ints:
    """The first of `codes` should be the rarest."""
    rows = _gather_rows(postings, codes[:1])
    for code in codes[1:]:
        size = 0
        candidate = 0
        for segment in (get_base_rows(postings, code), get_tail_rows(postings, code)):
            position = 0
            while candidate < len(rows):
                position += gallop_to_row(segment[position:], rows[candidate])
                if position == len(segment):
                    break
                rows[size] = rows[candidate]
                size += segment[position] == rows[candidate]
                candidate += 1
        rows = rows[:size]
    return rows
