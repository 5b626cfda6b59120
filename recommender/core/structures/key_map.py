"""A hash map from 64-bit keys to 32-bit integers, in arrays that processes can share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.prefetch import prefetch

MISSING = -1
_MAX_LOAD_FACTOR = 0.8
_MIN_SLOT_COUNT = 8
_PREFETCH_DISTANCE = 16  # keys


class HashTable(NamedTuple):
    """Open addressing with linear probing."""

    keys: Keys  # NO_KEY in a free slot
    values: Ints  # int32


HashTables = tuple[HashTable, HashTable]


def _create_table(capacity: int = 0) -> HashTable:
    slot_count = int(capacity / _MAX_LOAD_FACTOR) + _MIN_SLOT_COUNT
    return HashTable(np.zeros(slot_count, np.int64), np.zeros(slot_count, np.int32))


@jit_inline
def _get_home_slot(table_keys: Keys, key: int) -> int:
    """Scale the low 31 bits of `key` to the table's size, which avoids a division."""
    return ((key & 0x7FFFFFFF) * len(table_keys)) >> 31


@jit_inline
def _find_slot(table_keys: Keys, key: int) -> int:
    """Return the slot that holds `key`, or else the free slot where it belongs."""
    slot = _get_home_slot(table_keys, key)
    while table_keys[slot] != key and table_keys[slot] != NO_KEY:
        slot = slot + 1 if slot + 1 < len(table_keys) else 0
    return slot


@kernel
def lookup_keys(tables: HashTables, keys: Keys) -> Keys:
    """Return the value of each of `keys`, or MISSING. The last of `tables` takes precedence."""
    values = np.full(len(keys), MISSING, np.int64)
    for table_keys, table_values in tables:
        for index in range(-_PREFETCH_DISTANCE, len(keys)):
            if index + _PREFETCH_DISTANCE < len(keys):
                upcoming_slot = _get_home_slot(table_keys, keys[index + _PREFETCH_DISTANCE])
                prefetch(table_keys, upcoming_slot)
                prefetch(table_values, upcoming_slot)
            key = keys[index] if index >= 0 else NO_KEY
            if key != NO_KEY:
                slot = _find_slot(table_keys, key)
                if table_keys[slot] == key:
                    values[index] = table_values[slot]
    return values


@kernel
def _lookup_in_arrays(
    base_keys: Keys, base_values: Ints, tail_keys: Keys, tail_values: Ints, keys: Keys
) -> Keys:
    """Takes no tuples, since numba needs microseconds to find the type of one."""
    return lookup_keys((HashTable(base_keys, base_values), HashTable(tail_keys, tail_values)), keys)


@kernel
def _lookup_key(
    base_keys: Keys, base_values: Ints, tail_keys: Keys, tail_values: Ints, key: int
) -> int:
    for table_keys, table_values in ((tail_keys, tail_values), (base_keys, base_values)):
        slot = _find_slot(table_keys, key)
        if table_keys[slot] != NO_KEY:
            return int(table_values[slot])
    return MISSING


@kernel
def _insert_keys(table: HashTable, keys: Keys, values: Ints) -> int:
    """Insert or overwrite `keys`, and return how many were new."""
    table_keys, table_values = table
    added_count = 0
    for index, key in enumerate(keys):
        if key != NO_KEY:
            slot = _find_slot(table_keys, key)
            added_count += table_keys[slot] == NO_KEY
            table_keys[slot] = key
            table_values[slot] = values[index]
    return added_count


def _rehash_tables(capacity: int, *tables: HashTable) -> HashTable:
    merged = _create_table(capacity)
    for table in tables:
        _insert_keys(merged, *table)
    return merged


@dataclass
class KeyMap:
    """Writes go to `tail`, so the pages of a memory-mapped `base` stay shared.

    NO_KEY is never stored, and always maps to MISSING.
    """

    base: HashTable = field(default_factory=_create_table)
    tail: HashTable = field(default_factory=_create_table)
    tail_count: int = 0

    @classmethod
    def from_arrays(cls, keys: Keys, values: Ints) -> Self:
        """Map `keys[i]` to `values[i]`. A repeated key gets its last value."""
        return cls.from_batches([keys], [values])

    @classmethod
    def from_batches(cls, key_batches: Sequence[Keys], value_batches: Sequence[Ints]) -> Self:
        """Return `from_arrays` of the concatenated batches, without concatenating them."""
        base = _create_table(sum(map(len, key_batches)))
        for keys, values in zip(key_batches, value_batches, strict=True):
            _insert_keys(base, np.ascontiguousarray(keys), values.astype(np.int32))
        return cls(base)

    @property
    def tables(self) -> HashTables:
        """The argument that kernels pass to `lookup_keys`."""
        return self.base, self.tail

    def get(self, keys: Keys) -> Keys:
        """Return the value of each of `keys` as int64, or MISSING."""
        return _lookup_in_arrays(*self.base, *self.tail, np.ascontiguousarray(keys))

    def get_one(self, key: int) -> int:
        return _lookup_key(*self.base, *self.tail, key)

    def put(self, keys: Keys, values: Ints) -> None:
        """Map `keys[i]` to `values[i]`, overwriting any earlier value."""
        if self.tail_count + len(keys) > _MAX_LOAD_FACTOR * len(self.tail.keys) - 1:
            self.tail = _rehash_tables(2 * self.tail_count + len(keys), self.tail)
        keys = np.ascontiguousarray(keys)
        self.tail_count += _insert_keys(self.tail, keys, values.astype(np.int32))

    def merge_tail(self) -> None:
        """Move every entry of `tail` into a new `base`."""
        capacity = int(np.count_nonzero(self.base.keys)) + self.tail_count
        self.base = _rehash_tables(capacity, self.base, self.tail)
        self.tail = _create_table()
        self.tail_count = 0
