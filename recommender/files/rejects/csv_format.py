"""The cell encoding of a rejects file, shared by its writer and its reader."""

import csv
import io
import re
import zlib
from collections.abc import Sequence

from recommender.files.dialect import Dialect

_APOSTROPHE_SYMBOL = "\N{FULLWIDTH APOSTROPHE}"
_NUL_SYMBOL = "\u2400"
_LINE_FEED_SYMBOL = "\u240a"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# What a spreadsheet could evaluate, or convert to a number, a date or a boolean.
_CONVERTIBLE = re.compile(rf"(?i)[^\w{{\[<]|\d|(?:{_MONTH})[a-z]*\W*\d|(?:true|false)\s*$")
_SHORT_INTEGER = re.compile(r"0|[1-9]\d{0,10}")  # a longer one is displayed in E notation
_SHORT_DECIMAL = re.compile(r"(?:0|[1-9]\d{0,7})\.\d?[1-9]")


def escape_cell(text: str, *, is_number: bool = False) -> str:
    """Prefix an apostrophe where a spreadsheet would not save `text` unchanged.

    >>> [escape_cell(text) for text in ("=A1", "007", "1.250", "2027-01-02", "12", "Lamp")]
    ["'=A1", "'007", "'1.250", "'2027-01-02", '12', 'Lamp']
    """
    if text.startswith("'"):  # some spreadsheets remove one apostrophe, and others keep both
        text = _APOSTROPHE_SYMBOL + text[1:]
    is_stable = _SHORT_INTEGER.fullmatch(text) or (is_number and _SHORT_DECIMAL.fullmatch(text))
    prefix = "'" if _CONVERTIBLE.match(text) and not is_stable else ""
    return prefix + text.replace("\0", _NUL_SYMBOL)


def unescape_cell(cell: str) -> str:
    text = cell.removeprefix("'").replace(_NUL_SYMBOL, "\0")
    return f"'{text[1:]}" if text.startswith(_APOSTROPHE_SYMBOL) else text


def encode_line_breaks(text: str) -> str:
    """Encode `text` for TEXT_COLUMN, where several lines would look like an unclosed quote."""
    return re.sub(r"\r?\n", _LINE_FEED_SYMBOL, text)


def decode_line_breaks(cell: str) -> str:
    return cell.replace(_LINE_FEED_SYMBOL, "\n")


def compute_checksum(text: str) -> str:
    """Return a checksum of `text` that ignores whitespace, which a spreadsheet may rewrite."""
    return f"crc{zlib.crc32(''.join(text.split()).encode(errors='backslashreplace')):08x}"


def split_rows(text: str, delimiter: str) -> list[list[str]]:
    """Return the non-blank rows of delimited `text`; none if its quoting is invalid."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error:
        return []
    return [row for row in rows if any(map(str.strip, row))]


def assign_cells(cells: Sequence[str], dialect: Dialect) -> dict[str, str]:
    """Map `cells` to the fields of `dialect.columns` by index, omitting blank ones."""
    pairs = zip(dialect.columns, cells, strict=False)
    return {name: cell for name, cell in pairs if name and cell.strip()}


def preview_cells(text: str, dialect: Dialect) -> dict[str, str]:
    """Return the cells of a single row of the wrong width, by field."""
    rows = split_rows(text, dialect.delimiter) if dialect.delimiter else []
    return assign_cells(rows[0], dialect) if len(rows) == 1 else {}
