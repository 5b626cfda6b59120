"""Parses times, numbers and name-value pairs in the formats of many locales and programs."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

import orjson
from dateutil import parser as dateutil_parser

from recommender.files.errors import quote_value

MICROSECONDS_PER_SECOND = 1_000_000  # validated times are whole microseconds since the epoch
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MIN_TIME = -2_208_988_800 * MICROSECONDS_PER_SECOND  # the year 1900
MAX_TIME = (
    32_503_680_000 * MICROSECONDS_PER_SECOND
)  # the year 3000; "9999-12-31" would overflow once shifted
NULL_VALUES = frozenset(
    {"null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>", "(null)", "\\n", "-", "\u2013"}
)

_MIN_EPOCH_DIGITS = 9
_LAST_SHORT_YEAR_IN_2000S = 68  # as in POSIX strptime
# YYYYMMDDhhmm, with optional seconds. As epoch times these would lie in 1976 or after 2500.
_COMPACT_TIME = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})(?:(?<=\d{14})(\d{3})|[.,](\d+))?")
_EPOCH_TIME = re.compile(r"(\d{9,19})(?:[.,](\d+))?")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)\b\.?,?(.*)", re.DOTALL)
_FULL_YEAR = re.compile(r"^\d{4}[./-]|[A-Za-z]{3}.*\b\d{4}\b")
_DOTTED_CLOCK = re.compile(r"(?<= )(?:klo )?(\d{1,2})\.(\d\d)(?:\.(\d\d))?$")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_AMOUNT = re.compile(r"([^\d.,+-]*)([+-]?[\d.,]+(?:[eE][+-]?\d+)?)(?:(?<=[.,])-)?([^\d.,]*)")
_CURRENCY = re.compile(r"[A-Z]{3}|[A-Z]{0,2}¤|(?i:kr|zł|kč|ft|eur|usd|gbp|руб|円)|")
_GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONG_INTEGER = re.compile(r"[0-9]{19}")  # may exceed 64 bits
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[.,]\d{2,3})*[.,]\d{3}")


class AmbiguousValueError(ValueError):
    """The value has two interpretations, and the command-line `option` selects one."""

    def __init__(self, message: str, option: str) -> None:
        super().__init__(message)
        self.option = option


@dataclass
class ValueParser:
    """Parses the values of one source. Unset options are inferred from unambiguous values."""

    time_zone: tzinfo = UTC
    date_order: str | None = None  # "dmy" or "mdy"
    decimal: str | None = None  # "." or ","
    point_zero: str | None = None  # "drop" or "keep" the suffix of ids such as 12.0
    point_is_decimal: bool = True  # how to parse 1.234 while `decimal` is unset

    def infer_date_order(self, texts: Iterable[str]) -> None:
        """Set an unset `date_order`, if the unambiguous dates in `texts` agree on one."""
        if self.date_order is None:
            dates = filter(None, map(_NUMERIC_DATE.match, texts))
            orders = {_detect_date_order(int(date[1]), int(date[3])) for date in dates} - {None}
            self.date_order = orders.pop() if len(orders) == 1 else None

    def infer_decimal_mark(self, texts: Iterable[str]) -> None:
        """Set an unset `decimal`, if the unambiguous numbers in `texts` agree on one."""
        if self.decimal is None:
            marks = {
                _detect_decimal_mark(digits) for digits in map(_extract_digits, texts) if digits
            } - {None}
            self.decimal = marks.pop() if len(marks) == 1 else None

    def parse_time(self, text: str) -> int:
        """Return `text` as microseconds since the epoch, at most MAX_TIME, or raise ValueError.

        >>> parser = ValueParser()
        >>> parser.parse_time("2.1.2027 14:05") == parser.parse_time("1798898700000")
        True
        """
        if text.lower() == "infinity":
            return MAX_TIME
        if not _COMPACT_TIME.fullmatch(text) and (epoch := _EPOCH_TIME.fullmatch(text)):
            integer_part = epoch[1]
            fraction = epoch[2] or ""
            # 0 for seconds, 1 for milliseconds, 2 for microseconds and 3 for nanoseconds.
            unit = max(0, (len(integer_part) - _MIN_EPOCH_DIGITS) // 3)
            divisor: int = 10 ** (3 * unit + len(fraction))
            microseconds = int(integer_part + fraction) * MICROSECONDS_PER_SECOND // divisor
        else:
            parsed = self._parse_datetime(text)
            microseconds = to_microseconds(
                parsed if parsed.tzinfo else parsed.replace(tzinfo=self.time_zone)
            )
        if microseconds < MIN_TIME:
            raise ValueError(f"{quote_value(text)} is before 1900")
        return min(microseconds, MAX_TIME)

    def _parse_datetime(self, text: str) -> datetime:
        iso_text = text
        if compact := _COMPACT_TIME.fullmatch(text):
            iso_text = f"{compact[1]}T{compact[2]:0<6}.{compact[3] or compact[4] or 0}"
        try:
            return datetime.fromisoformat(iso_text)
        except ValueError:
            pass
        normalized = _DOTTED_CLOCK.sub(
            lambda clock: f"{clock[1]}:{clock[2]}:{clock[3] or '00'}", text
        )
        normalized = _NAMED_OFFSET.sub(
            "", normalized
        )  # dateutil would read GMT+2 as two hours behind
        if date := _NUMERIC_DATE.fullmatch(normalized):
            normalized = self._to_iso_order(date)
        try:
            if _FULL_YEAR.search(normalized):
                return dateutil_parser.parse(
                    normalized, default=EPOCH.replace(tzinfo=None), tzinfos=_resolve_zone_offset
                )
        except ValueError, ArithmeticError:
            pass
        raise ValueError(f"{quote_value(text)} is not a time; write it like 2027-01-31T14:05:00Z")

    def _to_iso_order(self, date: re.Match[str]) -> str:
        first, second, year = map(int, date.group(1, 3, 4))
        order = self.date_order or ("dmy" if date[2] == "." else _detect_date_order(first, second))
        if order is None and first != second and max(first, second) <= 12:
            message = f"{quote_value(date[0])} may have the day or the month first"
            raise AmbiguousValueError(message, "--date-order dmy or --date-order mdy")
        day, month = (second, first) if order == "mdy" else (first, second)
        if month > 12:
            raise ValueError(f"{quote_value(date[0])} has no month {month}")
        century = 0 if year > 99 else 1900 if year > _LAST_SHORT_YEAR_IN_2000S else 2000
        return f"{century + year:04}-{month:02}-{day:02}{date[5]}"

    def parse_number(self, text: str) -> float:
        """Return `text` as a number, ignoring its currency, or raise ValueError.

        >>> ValueParser().parse_number("1 234,50 €"), ValueParser().parse_number("$1,234.50")
        (1234.5, 1234.5)
        """
        if text.endswith("%"):
            return self.parse_number(text.rstrip("% \xa0")) / 100
        digits = _extract_digits(text)
        decimal_mark = _detect_decimal_mark(digits) or self.decimal
        may_be_grouping = "," in digits or not self.point_is_decimal
        if decimal_mark is None and may_be_grouping and _AMBIGUOUS_NUMBER.fullmatch(digits):
            message = f"{quote_value(text)} may have a decimal mark or a thousands separator"
            raise AmbiguousValueError(message, "--decimal point or --decimal comma")
        integer_part, _, fraction = digits.partition(decimal_mark or ".")
        if _GROUPED.fullmatch(integer_part):
            integer_part = integer_part.replace(",", "").replace(".", "")
        try:
            return float(f"{integer_part}.{fraction}" if fraction else integer_part)
        except ValueError:
            raise ValueError(f"{quote_value(text)} is not a number") from None


def get_current_time() -> int:
    """Return the current time in microseconds since the epoch."""
    return to_microseconds(datetime.now(UTC))


def to_microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def normalize_pairs(text: str) -> str:
    """Return the JSON object `text` with sorted names and string values, or raise ValueError.

    >>> normalize_pairs('{"size": 42, "colour": ["red", "blue", "red"]}')
    '{"colour":["red","blue"],"size":"42"}'
    """
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError(f'{quote_value(text)} is not a JSON object like {{"colour": "red"}}')
    if _LONG_INTEGER.search(text):  # orjson has rounded it to a float
        parsed = json.loads(text, parse_int=str)
    pairs: dict[str, str | list[str]] = {}
    for name, value in parsed.items():
        if isinstance(value, list):
            texts = (_format_pair_value(name, member) for member in value if member is not None)
            if distinct_values := list(dict.fromkeys(texts)):
                pairs[name] = distinct_values
        elif value is not None:
            pairs[name] = _format_pair_value(name, value)
    return orjson.dumps(pairs, option=orjson.OPT_SORT_KEYS).decode()


def _format_pair_value(name: str, value: object) -> str:
    if isinstance(value, dict | list):
        message = f"the value of {quote_value(name)} must be text, a number or a list of them"
        raise ValueError(message)
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if "\0" in name or "\0" in text:
        raise ValueError("contains a NUL byte")
    return text


def _resolve_zone_offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(f"{name} is an ambiguous time zone abbreviation")
    return seconds


def _detect_date_order(first: int, second: int) -> str | None:
    return "dmy" if first > 12 >= second else "mdy" if second > 12 >= first else None


def _extract_digits(text: str) -> str:
    """Return `text` without its currency and spaces, or an empty string if it has other text."""
    if text.replace(".", "").isdecimal():
        return text
    text = text.translate(_FULL_WIDTH)
    if not (amount := _AMOUNT.fullmatch(_GROUPING.sub("", text).removesuffix("."))):
        return ""
    return amount[2] if is_currency_unit(amount[1] + amount[3]) else ""


def is_currency_unit(unit: str) -> bool:
    """Whether `unit` is a currency code, a currency symbol or empty."""
    pattern = "".join("¤" if unicodedata.category(c) == "Sc" else c for c in unit)
    return bool(_CURRENCY.fullmatch(pattern))


def _detect_decimal_mark(digits: str) -> str | None:
    marks = [character for character in digits if character in ".,"]
    if not marks or _AMBIGUOUS_NUMBER.fullmatch(digits):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "," if marks[0] == "." else "."
    return marks[-1]
