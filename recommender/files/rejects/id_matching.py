"""Finds the rejected rows that an erasure or a takedown applies to."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from recommender.files.dialect import RAW_TEXT, Dialect
from recommender.files.parsing.values import MIN_TIME, ValueParser

type RejectedCells = Mapping[str, object]


def is_row_of_user(user_id: str, row: RejectedCells) -> bool:
    """Return whether `row` has `user_id`. In an unparsed line, any cell may match."""
    if "user_id" in row:
        return str(row["user_id"]).strip() == user_id
    cell_pattern = rf'(?<![^\s,;|":]){re.escape(user_id)}(?![^\s,;|"}}])'
    return bool(re.search(cell_pattern, str(row.get(RAW_TEXT, ""))))


def extract_ids(row: RejectedCells, name: str) -> set[str]:
    """Return the value of the id field `name` or, for an unparsed line, every cell."""
    if name in row:
        return {str(row[name]).strip()}
    return {cell.strip(" :{}\r\n") for cell in re.split(r'[,;|"\t]', str(row.get(RAW_TEXT, "")))}


def is_plain_event(row: RejectedCells) -> bool:
    """Whether `row` is an event that holds only a listing's id, and not its title."""
    return "user_id" in row and "words" not in row


@dataclass(frozen=True)
class Takedowns:
    item_ids: frozenset[str]
    seller_ids: frozenset[str]

    def __bool__(self) -> bool:
        return bool(self.item_ids or self.seller_ids)

    def matches_row(self, row: RejectedCells) -> bool:
        if is_plain_event(row):
            return False
        return bool(
            self.seller_ids & extract_ids(row, "seller_id")
            or self.item_ids & extract_ids(row, "item_id")
        )


def parse_cell_time(text: str | None, dialect_json: str) -> int:
    """Return `text` in microseconds, or MIN_TIME if it is missing or invalid."""
    try:
        dialect = Dialect.from_json(dialect_json)
        parser = ValueParser(ZoneInfo(dialect.time_zone), dialect.date_order)
        return parser.parse_time((text or "").strip())
    except ValueError:
        return MIN_TIME


def escape_json_string(text: str) -> str:
    """Return `text` as it appears inside a JSON string of a stored row."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()
