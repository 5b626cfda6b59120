"""Dynamic arrays of numbers and table rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from recommender.core.structures.table import Table

_SPARE_CAPACITY_DIVISOR = 8
_MIN_SPARE_CAPACITY = 1024


def _compute_capacity(size: int) -> int:
    return size + size // _SPARE_CAPACITY_DIVISOR + _MIN_SPARE_CAPACITY


def _copy_with_capacity(buffer: Any, size: int, capacity: int) -> Any:
    """Return a buffer of `capacity` rows that starts with the first `size` rows of `buffer`."""
    if isinstance(buffer, Table):
        columns = vars(buffer).items()
        return type(buffer)(
            **{name: _copy_with_capacity(column, size, capacity) for name, column in columns}
        )
    new_buffer = np.zeros((capacity, *buffer.shape[1:]), buffer.dtype)
    new_buffer[:size] = buffer[:size]
    return new_buffer


@dataclass
class GrowableArray[Buffer: Any]:
    """An array or `Table` that supports appending. `values` is a view of the rows in use.

    The buffer is saved with spare capacity and memory-mapped copy-on-write. Kernels therefore see
    the shared base and the appended tail as one array, and a process owns only the pages it writes.
    """

    buffer: Buffer
    size: int = 0
    values: Buffer = field(init=False)

    def __post_init__(self) -> None:
        self.values = self.buffer[: self.size]

    @classmethod
    def from_values(cls, values: Buffer) -> Self:
        """Wrap `values` without copying them."""
        return cls(values, len(values))

    def copy_with_spare_capacity(self) -> Self:
        """Return a copy to save. A process that outgrows the mapped file must copy all of it."""
        capacity = _compute_capacity(self.size)
        return type(self)(_copy_with_capacity(self.buffer, self.size, capacity), self.size)

    def append(self, new_values: Buffer) -> None:
        """Append all rows of `new_values`. Earlier views of `values` may become stale."""
        new_size = self.size + len(new_values)
        if new_size == self.size:
            return
        if new_size > len(self.buffer):
            self.buffer = _copy_with_capacity(self.buffer, self.size, _compute_capacity(new_size))
        self.buffer[self.size : new_size] = new_values
        self.size = new_size
        self.values = self.buffer[:new_size]
