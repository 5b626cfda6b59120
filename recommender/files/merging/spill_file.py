"""Keeps LARGE_FIELDS out of the staging database, whose sort runs out of memory on long rows."""

import os
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recommender.files.schema import LARGE_FIELDS


class SpillFile:
    """Replaces each large column by its cells' offsets in a file and a column of their lengths."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def spill_columns(self, table: pa.Table) -> pa.Table:
        for name in LARGE_FIELDS:
            cells = table[name].cast(pa.binary())
            lengths = pc.binary_length(cells).fill_null(0).to_numpy().astype(np.int64)
            offsets = self._file.tell() + np.cumsum(lengths) - lengths
            self._file.writelines(cells.drop_null().to_pylist())
            table = table.set_column(
                table.column_names.index(name), name, pa.array(offsets, mask=lengths == 0)
            ).append_column(f"{name}_length", pa.array(lengths, mask=lengths == 0))
        self._file.flush()
        return table

    def restore_columns(self, table: pa.Table) -> pa.Table:
        """The inverse of `spill_columns`, for any selection of its rows."""
        descriptor = self._file.fileno()
        for name in LARGE_FIELDS:
            spans = zip(table[name].to_pylist(), table[f"{name}_length"].to_pylist(), strict=True)
            cells = [length and os.pread(descriptor, length, offset) for offset, length in spans]
            table = table.set_column(
                table.column_names.index(name), name, pa.array(cells, pa.string())
            ).drop_columns(f"{name}_length")
        return table
