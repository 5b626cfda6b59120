"""Hash-based grouping and de-duplication of the small arrays of one request."""

from typing import NamedTuple

import numpy as np

from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.top_k import select_top_indexes

_MIN_SLOT_COUNT = 16
_SLOTS_PER_CODE = 3
_HASH_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing
_HASH_SHIFT = 15


class GroupedSums(NamedTuple):
    """Sums of weights for each distinct code. Groups are in order of first occurrence.

    `sums`, `first_source` and `last_source` end with a sentinel row, so that group -1, which is
    that of every absent code, has sums of 0 and sources of -1.
    """

    table: Ints  # hash table of group indexes
    codes: Ints  # shape (group_count,)
    sums: Floats  # float32, shape (group_count + 1, column_count)
    first_source: Ints  # the first row of weights that was added to each group
    last_source: Ints

    def find_groups(self, codes: Ints) -> Ints:
        """Return the group of each of `codes`, or -1."""
        return find_group_indexes(self.table, self.codes, codes)

    def select_top_groups(self, column: int, count: int) -> Ints:
        """Return the `count` groups with the largest sums in `column`, largest first."""
        return select_top_indexes(self.sums[:-1, column].copy(), count)


def sum_by_code(codes: Ints, weights: Floats, source_indexes: Ints | None = None) -> GroupedSums:
    """Add row `source_indexes[i]` of `weights` to the group of each non-negative `codes[i]`.

    `weights` has shape (source_count, column_count). By default, `codes[i]` takes row `i`.
    """
    if source_indexes is None:
        source_indexes = np.arange(len(codes))
    return compute_grouped_sums(codes.astype(np.int64, copy=False), source_indexes, weights)


def deduplicate_codes(codes: Ints) -> Ints:
    """Return the distinct non-negative `codes`, in order of first occurrence.

    >>> deduplicate_codes(np.array([3, 1, -1, 3, 2, 1])).tolist()
    [3, 1, 2]
    """
    return deduplicate_int64_codes(codes.astype(np.int64, copy=False))


@kernel
def create_code_table(capacity: int) -> Ints:
    """Return an empty hash table for up to `capacity` codes. Its size is a power of two."""
    slot_count = _MIN_SLOT_COUNT
    while slot_count < _SLOTS_PER_CODE * capacity:
        slot_count *= 2
    return np.full(slot_count, -1, np.int32)


@jit_inline
def find_code_slot(table: Ints, codes: Ints, code: int) -> int:
    """Return the slot at which `table` holds the index of `code` in `codes`, or else -1."""
    slot = ((code * _HASH_MULTIPLIER) >> _HASH_SHIFT) & (len(table) - 1)
    while table[slot] >= 0 and codes[table[slot]] != code:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def deduplicate_int64_codes(codes: Ints) -> Ints:
    """The kernel of `deduplicate_codes`."""
    table = create_code_table(len(codes))
    unique_codes = np.empty(len(codes), np.int64)
    unique_count = 0
    for code in codes:
        slot = find_code_slot(table, unique_codes, code)
        if code >= 0 and table[slot] < 0:
            table[slot] = unique_count
            unique_codes[unique_count] = code
            unique_count += 1
    return unique_codes[:unique_count]


@kernel
def find_first_occurrences(codes: Keys) -> Ints:
    """For each element of `codes`, return the index of the first element equal to it."""
    table = create_code_table(len(codes))
    first_indexes = np.empty(len(codes), np.int64)
    for index, code in enumerate(codes):
        slot = find_code_slot(table, codes, code)
        if table[slot] < 0:
            table[slot] = index
        first_indexes[index] = table[slot]
    return first_indexes


@kernel
def compute_grouped_sums(codes: Ints, source_indexes: Ints, weights: Floats) -> GroupedSums:
    """The kernel of `sum_by_code`."""
    table = create_code_table(len(codes))
    group_codes = np.empty(len(codes), np.int64)
    sums = np.empty((len(codes) + 1, weights.shape[1]), np.float32)
    first_source = np.empty(len(codes) + 1, np.int64)
    last_source = np.empty(len(codes) + 1, np.int64)
    group_count = 0
    for index in range(len(codes)):
        code = codes[index]
        source = source_indexes[index]
        if code < 0:
            continue
        slot = find_code_slot(table, group_codes, code)
        if table[slot] < 0:
            table[slot] = group_count
            group_codes[group_count] = code
            first_source[group_count] = source
            for column in range(weights.shape[1]):
                sums[group_count, column] = 0
            group_count += 1
        group = table[slot]
        last_source[group] = source
        for column in range(weights.shape[1]):
            sums[group, column] += weights[source, column]
    # The sentinel row
    sums[group_count] = 0
    first_source[group_count] = -1
    last_source[group_count] = -1
    stop = group_count + 1
    return GroupedSums(
        table, group_codes[:group_count], sums[:stop], first_source[:stop], last_source[:stop]
    )


@kernel
def find_group_indexes(table: Ints, group_codes: Ints, codes: Ints) -> Ints:
    """Return the index in `group_codes`, which `table` hashes, of each of `codes`, or -1."""
    groups = np.empty(len(codes), np.int64)
    for index in range(len(codes)):
        groups[index] = table[find_code_slot(table, group_codes, codes[index])]
    return groups
