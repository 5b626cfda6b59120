"""The base class of columnar tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.structures.arrays import Array


@dataclass(frozen=True)
class Table:
    """A dataclass whose fields are arrays of equal length. Indexing selects rows of every field."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def __setitem__(self, rows: Array | slice, other: Self) -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, of which there must be at least one."""
        names = vars(parts[0])
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in names})
