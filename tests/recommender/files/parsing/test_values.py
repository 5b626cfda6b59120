from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.files.parsing.values import (
    AmbiguousValueError,
    ValueParser,
    normalize_pairs,
    to_microseconds,
)

EXPECTED_TIME = to_microseconds(datetime(2027, 1, 2, 14, 5, tzinfo=UTC))


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02T14:05:00Z",
        "2027-01-02 16:05+02:00",
        "2027-01-02 14:05:00 UTC",
        "2027/01/02 14:05",
        "2.1.2027 14:05",
        "2.1.2027 klo 14.05",
        "02.01.27 14:05:00",
        "Jan 2, 2027 2:05 PM",
        "Sat Jan 02 2027 16:05:00 GMT+0200",
        "1798898700",
        "1798898700.0",
        "1798898700000",
        "1798898700000000",
        "1798898700000000000",
    ],
)
def test_every_time_format_parses_to_the_same_value(text):
    assert ValueParser().parse_time(text) == EXPECTED_TIME


def test_a_naive_time_uses_the_parsers_time_zone():
    assert ValueParser(ZoneInfo("Europe/Helsinki")).parse_time("2027-01-02 16:05") == EXPECTED_TIME


@pytest.mark.parametrize(
    "text", ["14:05", "46389.5", "0", "soon", "31.2.2027", "2027-01-02 14:05 CST", "0001-01-01"]
)
def test_an_invalid_time_raises_value_error(text):
    with pytest.raises(ValueError, match=text):
        ValueParser().parse_time(text)


def test_an_ambiguous_date_raises_until_the_date_order_is_inferred():
    parser = ValueParser()
    with pytest.raises(AmbiguousValueError):
        parser.parse_time("1/2/2027 14:05")
    parser.infer_date_order(["1/2/2027", "1/31/2027"])
    assert parser.parse_time("1/2/2027 14:05") == EXPECTED_TIME


@pytest.mark.parametrize(
    "text",
    [
        "1234.5",
        "1234,50",
        "1.234,50 €",
        "$1,234.50",
        "1\xa0234,5 kr.",
        "CHF 1'234.50",
        "1.2345e3",
        "１，２３４．５円",
    ],
)
def test_every_number_format_parses_to_the_same_value(text):
    assert ValueParser().parse_number(text) == 1234.5


@pytest.mark.parametrize("text", ["12k", "1-2", "1,2,3", "inf", "(5)", "free", "1.2.3", "12 50"])
def test_an_invalid_number_raises_value_error(text):
    with pytest.raises(ValueError, match="not a number"):
        ValueParser().parse_number(text)


def test_an_ambiguous_number_raises_until_the_decimal_mark_is_inferred():
    parser = ValueParser()
    with pytest.raises(AmbiguousValueError):
        parser.parse_number("1,234")
    parser.infer_decimal_mark(["1,234", "9.90"])
    assert parser.parse_number("1,234") == 1234


@settings(max_examples=500, derandomize=True)
@given(st.text('0123456789.,:/-+ TZe€%Jan²٣{}"', max_size=24))
def test_any_text_parses_or_raises_value_error(text):
    for parse, expected_type in (
        (ValueParser().parse_time, int),
        (ValueParser().parse_number, float),
        (normalize_pairs, str),
    ):
        try:
            value = parse(text)
        except ValueError:
            continue
        assert isinstance(value, expected_type)
