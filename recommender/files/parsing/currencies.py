"""Detects prices in more than one currency, since only their numbers are stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.values import NULL_VALUES, is_currency_unit
from recommender.files.schema import CURRENCY

_PRICE_FIELDS = ("price", "start_price", "buy_now_price", "sold_price", "amount")
_DOLLARS_AND_PESOS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP BRL JMD TTD BBD BSD XCD"
# Upper-case symbol -> the ISO 4217 codes that it may stand for.
_CODES_BY_SYMBOL = {
    "$": _DOLLARS_AND_PESOS,
    "US$": "USD",
    "C$": "CAD NIO",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "S$": "SGD",
    "HK$": "HKD",
    "NT$": "TWD",
    "MX$": "MXN",
    "R$": "BRL",
    "€": "EUR",
    "£": "GBP EGP",
    "¥": "JPY CNY",
    "￥": "JPY CNY",
    "円": "JPY",
    "KR": "SEK NOK DKK ISK",
    "ZŁ": "PLN",
    "KČ": "CZK",
    "FT": "HUF",
    "РУБ": "RUB BYN",
    "₽": "RUB",
    "₹": "INR",
    "₩": "KRW",
    "₺": "TRY",
    "₴": "UAH",
    "₪": "ILS",
    "₱": "PHP",
    "₫": "VND",
    "฿": "THB",
    "₦": "NGN",
}
_NUMBER_PARTS = re.compile(r"\d[eE][+-]?\d+|[\d\s.,'\u2019+-]")


@dataclass
class CurrencyChecker:
    """Tracks the currencies of one import or one HTTP batch."""

    _locations: dict[str, str] = field(default_factory=dict)  # of each unit's first use

    def check_columns(self, columns: Mapping[str, pa.Array], file: str) -> None:
        """Raise DataError if `columns` name a currency that differs from an earlier one."""
        for name in (*_PRICE_FIELDS, CURRENCY):
            for unit in _find_units(name, columns[name]) if name in columns else ():
                self._add_unit(unit, f"{name} of {file}" if file else name)

    def _add_unit(self, unit: str, location: str) -> None:
        self._locations.setdefault(unit, location)
        for known_unit, known_location in self._locations.items():
            if _get_codes(unit).isdisjoint(_get_codes(known_unit)):
                raise DataError(
                    f"Prices are in both {quote_value(known_unit)} ({known_location}) and "
                    f"{quote_value(unit)} ({location}). "
                    "A site has one currency: convert them to it."
                )


def _find_units(name: str, column: pa.Array) -> list[str]:
    if name == CURRENCY:
        texts = pc.unique(pc.utf8_upper(pc.utf8_trim_whitespace(column))).drop_null().to_pylist()
        return [text for text in texts if text and text.lower() not in NULL_VALUES]
    # Replacing digits leaves few distinct patterns, however many distinct prices there are.
    with_units = column.filter(pc.match_substring_regex(column, r"[^\d.,e+-]"))
    patterns = pc.unique(pc.replace_substring_regex(with_units, r"\p{Nd}+", "0")).to_pylist()
    units = (_NUMBER_PARTS.sub("", pattern) for pattern in patterns if "0" in pattern)
    return [unit.upper() for unit in units if unit and is_currency_unit(unit)]


def _get_codes(unit: str) -> set[str]:
    return set(_CODES_BY_SYMBOL.get(unit, unit).split())
