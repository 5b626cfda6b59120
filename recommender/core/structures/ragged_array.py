"""Variable-length rows of integer codes in CSR layout, such as the terms of several titles."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.prefetch import prefetch


class RaggedArray(NamedTuple):
    """Row `i` is `codes[offsets[i] : offsets[i + 1]]`."""

    offsets: Ints  # int64, shape (row_count + 1,)
    codes: Ints  # int32

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row_indexes(self) -> Ints:
        """The row of each element of `codes`."""
        return compute_row_indexes(self.offsets)

    def get_row(self, row: int) -> Ints:
        return self.codes[self.offsets[row] : self.offsets[row + 1]]

    def take_rows(self, rows: Ints) -> RaggedArray:
        """Return a copy of `rows`, in that order. A negative index gives an empty row."""
        return RaggedArray(*_take_rows(self.offsets, self.codes, rows.astype(np.int64, copy=False)))

    def replace_rows(self, rows: Ints, replacements: RaggedArray) -> RaggedArray:
        """Return a copy in which `rows[i]` is row `i` of `replacements`. `rows` must ascend."""
        return RaggedArray(*_replace_rows(*self, rows, *replacements))

    def remap_codes(self, new_codes: Ints) -> RaggedArray:
        """Return a copy with `new_codes[code]` for each code, omitting negative results."""
        return _remap_codes(self, new_codes.astype(np.int32))


def build_ragged_array(lists: Sequence[Sequence[int]]) -> RaggedArray:
    """Return an array with one row for each of `lists`."""
    offsets = np.array([0, *accumulate(map(len, lists))], np.int64)
    return RaggedArray(offsets, np.array([code for codes in lists for code in codes], np.int32))


@kernel
def compute_row_indexes(offsets: Ints) -> Ints:
    """Return the row of each element, shape `(offsets[-1],)`."""
    row_indexes = np.empty(offsets[-1], np.int64)
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            row_indexes[index] = row
    return row_indexes


@kernel
def _take_rows(offsets: Ints, codes: Ints, rows: Ints) -> tuple[Ints, Ints]:
    new_offsets = np.zeros(len(rows) + 1, np.int64)
    for row in rows:
        prefetch(offsets, row)
    for new_row, row in enumerate(rows):
        prefetch(codes, offsets[max(row, 0)])
        length = offsets[row + 1] - offsets[row] if row >= 0 else 0
        new_offsets[new_row + 1] = new_offsets[new_row] + length
    new_codes = np.empty(new_offsets[-1], np.int32)
    for new_row, row in enumerate(rows):
        source = np.uint64(offsets[row])
        target = np.uint64(new_offsets[new_row])
        # A scalar loop, because rows are too short to gain from vectorization.
        while target < np.uint64(new_offsets[new_row + 1]):
            new_codes[target] = codes[source]
            source += np.uint64(1)
            target += np.uint64(1)
    return new_offsets, new_codes


@jit_helper
def take_ragged_rows(array: RaggedArray, rows: Ints) -> RaggedArray:
    """Return `array.take_rows(rows)`, for kernels, which cannot call methods."""
    offsets, codes = _take_rows(array.offsets, array.codes, rows)
    return RaggedArray(offsets, codes)


@kernel
def _replace_rows(
    offsets: Ints, codes: Ints, rows: Ints, replacement_offsets: Ints, replacement_codes: Ints
) -> tuple[Ints, Ints]:
    new_offsets = offsets.copy()
    new_codes = np.empty(len(codes) + len(replacement_codes), np.int32)
    replaced_count = 0
    for row in range(len(offsets) - 1):
        row_codes = codes[offsets[row] : offsets[row + 1]]
        if replaced_count < len(rows) and rows[replaced_count] == row:
            start = replacement_offsets[replaced_count]
            row_codes = replacement_codes[start : replacement_offsets[replaced_count + 1]]
            replaced_count += 1
        for column, code in enumerate(row_codes):
            new_codes[new_offsets[row] + column] = code
        new_offsets[row + 1] = new_offsets[row] + len(row_codes)
    return new_offsets, new_codes[: new_offsets[-1]]


@kernel
def _remap_codes(array: RaggedArray, new_codes: Ints) -> RaggedArray:
    """A kernel, because NumPy's temporary arrays would take several times the memory."""
    codes = np.empty(len(array.codes), np.int32)
    for index, code in enumerate(array.codes):
        codes[index] = new_codes[code]
    return drop_negative_codes(array.offsets, codes)


@jit_helper
def drop_negative_codes(offsets: Ints, codes: Ints) -> RaggedArray:
    """Return the array of `offsets` and `codes` without its negative codes. `codes` is reused."""
    new_offsets = np.zeros(len(offsets), np.int64)
    code_count = 0
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            codes[code_count] = codes[index]
            code_count += codes[code_count] >= 0
        new_offsets[row + 1] = code_count
    return RaggedArray(new_offsets, codes[:code_count])
