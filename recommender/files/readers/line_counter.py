"""Converts Arrow's CSV row numbers to line numbers, which differ once a cell spans lines."""

from collections import deque
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recommender.core.structures.arrays import Ints

# Arrow yields no batch until it reads a row of the right width, so invalid rows accumulate.
MAX_INVALID_ROW_BYTES = 64 << 20
_ROW_OVERHEAD_BYTES = 100


class InvalidLine(NamedTuple):
    """A row whose cell count differs from the header's."""

    line_number: int
    text: str


class LineCounter:
    def __init__(self, header_line_count: int) -> None:
        self.last_line_number = header_line_count
        self._last_row_number = header_line_count
        self._invalid_rows: deque[tuple[int, str]] = deque()  # Arrow's row number, and the text
        self._invalid_byte_count = 0

    @property
    def is_buffer_full(self) -> bool:
        return self._invalid_byte_count > MAX_INVALID_ROW_BYTES

    def add_invalid_row(self, row: arrow_csv.InvalidRow) -> str:
        """Buffer `row` and return the action for Arrow, as its `invalid_row_handler`."""
        self._invalid_rows.append((row.number, row.text))
        self._invalid_byte_count += len(row.text) + _ROW_OVERHEAD_BYTES
        return "error" if self.is_buffer_full else "skip"

    def assign_line_numbers(self, columns: list[pa.Array]) -> tuple[Ints, list[InvalidLine]]:
        """Return the first line of each row of the next batch, and the invalid rows among them."""
        valid_count = len(columns[0])
        invalid_texts = self._pop_invalid_rows(valid_count)
        line_counts = np.ones(valid_count + len(invalid_texts), dtype=np.int64)
        is_valid = np.ones(len(line_counts), dtype=bool)
        for index, text in invalid_texts.items():
            is_valid[index] = False
            line_counts[index] += text.count("\n")
        for column in filter(has_line_breaks, columns):
            line_counts[is_valid] += pc.count_substring(column, "\n").to_numpy()
        line_numbers = self.last_line_number + 1 + np.cumsum(line_counts) - line_counts
        self._last_row_number += len(line_counts)
        self.last_line_number += int(line_counts.sum())
        invalid_lines = [
            InvalidLine(int(line_numbers[index]), text) for index, text in invalid_texts.items()
        ]
        return line_numbers[is_valid], invalid_lines

    def _pop_invalid_rows(self, valid_count: int) -> dict[int, str]:
        """Return the invalid rows before and between the next `valid_count` rows, by index."""
        texts: dict[int, str] = {}
        while self._invalid_rows:
            row_number, text = self._invalid_rows[0]
            index = row_number - self._last_row_number - 1
            if index > valid_count + len(texts):
                break
            self._invalid_rows.popleft()
            self._invalid_byte_count -= len(text) + _ROW_OVERHEAD_BYTES
            texts[index] = text
        return texts


def has_line_breaks(column: pa.Array) -> bool:
    return len(column) > 0 and b"\n" in column.buffers()[2].to_pybytes()
