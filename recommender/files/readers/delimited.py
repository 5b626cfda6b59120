"""Streams CSV, TSV and other delimited text through Arrow, with each row's line number."""

import csv
import io
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recommender.core.structures.arrays import Ints, Mask
from recommender.files.dialect import RAW_TEXT
from recommender.files.errors import DataError
from recommender.files.parsing.headers import MAX_HEADER_ROWS, TableHeader, find_header
from recommender.files.parsing.raw_batch import BATCH_ROWS, RawBatch
from recommender.files.readers.backslash_escapes import (
    convert_backslash_escapes,
    has_backslash_escapes,
)
from recommender.files.readers.line_counter import InvalidLine, LineCounter, has_line_breaks
from recommender.files.readers.streams import open_stream
from recommender.files.rejection import Rejection
from recommender.files.schema import TableSchema

DELIMITERS = ",;\t|"
BLOCK_BYTES = 4 << 20
MAX_HEADER_LENGTH = 100_000
MAX_BLANK_CELLS = 8_000_000  # per block; Arrow gives an empty line a cell in every column
UNCLOSED_QUOTE = "has an unclosed quote, whose cell includes the following rows"
_QUOTE_CHECK_LINES = 5
_STREAM_RELEASE_TIMEOUT = 5  # seconds


class _FirstRow(NamedTuple):
    delimiter: str
    cells: list[str]
    line_count: int


@dataclass(frozen=True)
class DelimitedReader:
    path: Path
    encoding: str
    delimiter: str
    header: TableHeader
    header_line_count: int  # up to and including the header
    has_rows: bool
    has_escapes: bool  # a quote in a cell follows a backslash, and is not doubled

    @classmethod
    def open(
        cls,
        path: Path,
        encoding: str,
        named_schemas: Sequence[TableSchema],
        renames: Mapping[str, str],
    ) -> DelimitedReader:
        """Detect the header and the delimiter of `path`. See `find_header` for the parameters."""
        lines = _read_first_lines(path, encoding)
        rows = ((index, _parse_first_row(lines[index:]).cells) for index in range(len(lines)))
        header = find_header(str(path), rows, named_schemas, renames)
        header_row = _parse_first_row(lines[header.row_index :])
        line_count = header.row_index + header_row.line_count
        if any(len(line) == MAX_HEADER_LENGTH for line in lines[:line_count]):
            raise DataError(f"{path} begins with a line of over {MAX_HEADER_LENGTH:,} characters.")
        has_rows = line_count < len(lines) or line_count >= MAX_HEADER_ROWS
        stream = pa.transcoding_input_stream(open_stream(path), encoding, "utf-8")
        has_escapes = has_backslash_escapes(stream, header_row.delimiter)
        return cls(path, encoding, header_row.delimiter, header, line_count, has_rows, has_escapes)

    @classmethod
    def open_headerless(cls, path: Path, encoding: str, header: TableHeader) -> DelimitedReader:
        """Read every line of `path` as a row with the columns of `header`."""
        lines = _read_first_lines(path, encoding)
        rows = (_parse_first_row([line]) for line in lines or [""])
        delimiter = max(rows, key=lambda row: len(row.cells)).delimiter
        return cls(path, encoding, delimiter, header, 0, has_rows=bool(lines), has_escapes=False)

    @property
    def _column_count(self) -> int:
        return len(self.header.column_names)

    def __iter__(self) -> Iterator[RawBatch]:
        if not self.has_rows:
            return
        line_counter = LineCounter(self.header_line_count)
        stream_released = Event()
        arrow_reader = None
        try:
            arrow_reader = self._open_arrow_reader(line_counter, stream_released)
            for batch in arrow_reader:
                yield from self._build_batches(batch.columns, line_counter)
            # An empty batch collects the invalid rows at the end of the file.
            empty_columns = [pa.array([], pa.string())] * self._column_count
            yield from self._build_batches(empty_columns, line_counter)
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise UnicodeError(str(error)) from error
            location = f"{self.path}, after line {line_counter.last_line_number}"
            if line_counter.is_buffer_full:
                cause = f"too many rows do not have the header's {self._column_count} cells"
                raise DataError(f"{location}: {cause}. Make the header match them.") from error
            cause = "a quote is never closed, or a row is over 4 MB"
            raise DataError(f"{location}: {cause}.") from error
        finally:
            # Arrow prefetches in a thread that calls Python, which would hang interpreter exit.
            del arrow_reader
            stream_released.wait(_STREAM_RELEASE_TIMEOUT)

    def _open_arrow_reader(
        self, line_counter: LineCounter, stream_released: Event
    ) -> arrow_csv.CSVStreamingReader:
        names = [str(index) for index in range(self._column_count)]
        return arrow_csv.open_csv(
            self._open_utf8_stream(stream_released),
            arrow_csv.ReadOptions(
                use_threads=False,  # with threads, invalid rows have no row numbers
                block_size=BLOCK_BYTES,
                skip_rows=self.header_line_count,
                column_names=names,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=line_counter.add_invalid_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _open_utf8_stream(self, stream_released: Event) -> pa.NativeFile:
        """`stream_released` is set when Arrow drops its last reference to the stream."""
        check_block = partial(self._check_blank_lines)
        weakref.finalize(check_block, stream_released.set)
        stream = pa.transcoding_input_stream(open_stream(self.path), self.encoding, "utf-8")
        if self.has_escapes:
            stream = convert_backslash_escapes(stream)
        return pa.TransformInputStream(stream, check_block)

    def _check_blank_lines(self, block: pa.Buffer) -> pa.Buffer:
        """Return `block`, or raise DataError if its empty lines exceed MAX_BLANK_CELLS."""
        limit = MAX_BLANK_CELLS // self._column_count
        if np.count_nonzero(np.frombuffer(block, np.uint8) <= ord("\r")) > limit:
            blank_line_count = sum(map(block.to_pybytes().count, (b"\n\n", b"\n\r", b"\r\r")))
            if blank_line_count > limit:
                raise DataError(f"{self.path} has over {limit:,} empty lines in 4 MB. Remove them.")
        return block

    def _build_batches(
        self, columns: list[pa.Array], line_counter: LineCounter
    ) -> Iterator[RawBatch]:
        """Convert one Arrow batch, dropping its empty rows and repeated headers."""
        line_numbers, invalid_lines = line_counter.assign_line_numbers(columns)
        repaired_rows, rejections = self._repair_rows(invalid_lines)
        if repaired_rows:
            columns, line_numbers = _insert_rows(columns, line_numbers, repaired_rows)
        is_kept = self._find_data_rows(columns)
        for row in self._find_unclosed_quotes(columns):
            if is_kept[row]:
                content = {RAW_TEXT: self.delimiter.join(column[row].as_py() for column in columns)}
                rejections.append(Rejection(int(line_numbers[row]), None, UNCLOSED_QUOTE, content))
                is_kept[row] = False
        field_columns = {
            field: columns[index].filter(is_kept)
            for field, index in self.header.column_indexes.items()
        }
        line_numbers = line_numbers[is_kept]
        # At least one batch, to carry the rejections. A block of short rows may need several.
        for start in range(0, len(line_numbers) or 1, BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            batch_columns = {field: column[rows] for field, column in field_columns.items()}
            yield RawBatch(batch_columns, line_numbers[rows], [] if start else rejections)

    def _repair_rows(
        self, invalid_lines: list[InvalidLine]
    ) -> tuple[dict[int, list[str]], list[Rejection]]:
        """Resize rows whose extra cells, or missing columns' names, are blank; reject the rest.

        The repaired rows are keyed by line number.
        """
        width = self._column_count
        repaired_rows = {}
        rejections = []
        for line_number, text in invalid_lines:
            cells = _split_line(text, self.delimiter)
            if not any(cell.strip() for cell in cells):
                continue
            unmatched = cells[width:] or self.header.column_names[len(cells) :]
            if not any(cell.strip() for cell in unmatched):
                repaired_rows[line_number] = [*cells, *[""] * width][:width]
                continue
            message = f"has {len(cells)} cells where the header has {width}"
            if self._contains_rows(text):
                message = UNCLOSED_QUOTE
            rejections.append(Rejection(line_number, None, message, {RAW_TEXT: text}))
        return repaired_rows, rejections

    def _find_data_rows(self, columns: list[pa.Array]) -> Mask:
        """Return whether each row is neither empty nor a repeat of the header."""
        lengths = (pc.binary_length(pc.utf8_trim_whitespace(column)) for column in columns)
        has_text = sum(length.to_numpy() for length in lengths) > 0
        is_header = np.ones(len(columns[0]), dtype=bool)
        for index in self.header.column_indexes.values():
            matches = pc.equal(columns[index], self.header.column_names[index])
            is_header &= matches.to_numpy(zero_copy_only=False)
        return has_text & ~is_header

    def _find_unclosed_quotes(self, columns: list[pa.Array]) -> Iterator[int]:
        """Yield the row index of each cell that contains further rows."""
        for index, column in enumerate(columns):
            if not has_line_breaks(column):
                continue
            texts = column
            if index == self.header.column_indexes.get("description"):
                texts = pc.replace_substring(column, f"{self.delimiter} ", " ")  # punctuation
            for row in pc.indices_nonzero(pc.match_substring(texts, "\n")).to_pylist():
                if self._contains_rows(texts[row].as_py()):
                    yield row

    def _contains_rows(self, text: str) -> bool:
        """Return whether the lines of `text` after its first look like rows of this table."""
        following_lines = text.split("\n", _QUOTE_CHECK_LINES + 1)[1 : _QUOTE_CHECK_LINES + 1]
        lines = [line for line in following_lines if line.strip()]
        complete_lines = lines[:-1] or lines  # the last may end at the next quote
        delimiter_count = self._column_count - 1
        return bool(complete_lines) and all(
            line.count(self.delimiter) >= delimiter_count > 0 for line in complete_lines
        )


def _read_first_lines(path: Path, encoding: str) -> list[str]:
    with io.TextIOWrapper(open_stream(path), encoding, newline="") as file:
        read_line = partial(file.readline, MAX_HEADER_LENGTH)
        lines = list(islice(iter(read_line, ""), MAX_HEADER_ROWS))
    if lines and "\0" in lines[0]:
        raise UnicodeError("NUL bytes in the first line")
    return lines


def _insert_rows(
    columns: list[pa.Array], line_numbers: Ints, rows: Mapping[int, list[str]]
) -> tuple[list[pa.Array], Ints]:
    """Merge `rows`, which are keyed by line number, into `columns` and `line_numbers`."""
    line_numbers = np.concatenate([line_numbers, list(rows)])
    order = np.argsort(line_numbers)
    new_columns = map(pa.array, zip(*rows.values(), strict=True))
    pairs = zip(columns, new_columns, strict=True)
    return [pa.concat_arrays(pair).take(order) for pair in pairs], line_numbers[order]


def _parse_first_row(lines: list[str]) -> _FirstRow:
    """Parse the first row of `lines` with the delimiter that gives it the most cells."""
    lines = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    best = _FirstRow(delimiter=",", cells=[], line_count=1)
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter)
        try:
            cells = next(reader, [])
        except csv.Error:
            continue
        if len(cells) > len(best.cells):
            best = _FirstRow(delimiter, cells, reader.line_num)
    return best


def _split_line(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [])
    except csv.Error:
        return [text]
