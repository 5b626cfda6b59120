"""Reverse delta encoding of LARGE_FIELDS, so that a price revision does not copy them.

A revision omits a field whose value is that of the next state. NO_VALUE marks one that it lacked.
"""

from collections.abc import Sequence
from itertools import pairwise

from recommender.files.merging.rows import Row
from recommender.files.schema import LARGE_FIELDS

NO_VALUE = ""


def encode_large_values(rows: Sequence[Row]) -> None:
    """Encode `rows` in place. They are a listing's states, oldest first, up to the current one."""
    for row, next_row in pairwise(rows):
        for name in LARGE_FIELDS:
            if (value := row.pop(name, NO_VALUE)) != next_row.get(name, NO_VALUE):
                row[name] = value


def decode_large_values(revisions: Sequence[Row], current: Row) -> list[Row]:
    """Return complete copies of `revisions`: oldest first, up to the one before `current`."""
    values = {name: current.get(name, NO_VALUE) for name in LARGE_FIELDS}
    rows = []
    for revision in reversed(revisions):
        row = values | revision
        for name in LARGE_FIELDS:
            values[name] = row[name]
            if row[name] == NO_VALUE:
                del row[name]
        rows.append(row)
    return rows[::-1]
