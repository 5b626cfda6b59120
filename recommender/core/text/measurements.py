"""Rewrites numbers, units and dimensions in lower-cased text to one spelling each."""

import re
from fractions import Fraction
from functools import lru_cache

# Each unit's symbol, and the spellings that may follow a number after a space. A single letter or
# "in" may not, because "size 5 M" and "2 in 1" are no measurements.
_UNIT_SPELLINGS = {
    "in": "inch inches zoll tuumaa tum pouces",
    "ft": "ft foot feet",
    "yd": "yd yds yard yards",
    "mm": "mm millimeter millimeters millimetre millimetres",
    "cm": "cm centimeter centimeters centimetre centimetres",
    "m": "meter meters metre metres metria",
    "km": "km",
    "mg": "mg",
    "g": "gram grams gramm",
    "kg": "kg kgs kilo kilos",
    "oz": "oz ounce ounces",
    "lb": "lb lbs pound pounds",
    "ct": "ct carat carats",
    "ml": "ml",
    "cl": "cl",
    "dl": "dl",
    "l": "ltr liter liters litre litres litraa",
    "qt": "qt quart quarts",
    "gal": "gal gallon gallons",
    "cc": "cc ccm",
    "w": "watt watts",
    "kw": "kw",
    "v": "volt volts",
    "a": "amp amps ampere",
    "ah": "ah",
    "mah": "mah",
    "hz": "hz",
    "mhz": "mhz",
    "ghz": "ghz",
    "mb": "mb megabyte megabytes",
    "gb": "gb gigabyte gigabytes",
    "tb": "tb terabyte terabytes",
    "mp": "mp megapixel megapixels",
    "rpm": "rpm",
    "psi": "psi",
    "btu": "btu",
    "pc": "pcs piece pieces",
}
UNITS = tuple(_UNIT_SPELLINGS)
_UNIT_BY_SPELLING = {
    spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings.split()
} | {'"': "in", "''": "in", "'": "ft"}
_DENOMINATORS = (2, 3, 4, 8, 16, 32, 64)  # of the fractions in which sizes are given

_UNIT_END = r"(?:(?![a-z0-9])|(?=x ?\d))"
_UNIT_WORDS = "|".join(sorted(filter(str.isalpha, _UNIT_BY_SPELLING), key=len, reverse=True))
_UNIT = (
    rf"""[ -]?(?:{_UNIT_WORDS}){_UNIT_END}| ?(?:"|'')|'(?![a-rt-z]{{2}})"""
    rf"|[ -]in(?=\.| ?x ?\d| [whdl]\b|$)|(?:in|pc|[mglwva]){_UNIT_END}"
)
# Everything after a number's first digit: "1-1/4", "3/4", "1.8"
_NUMBER_REST = r"(?:\d?[ -]\d\d?/(?:[248]|16|32|64)(?![\d/])|\d*+(?:[./]\d++)*+)"
_TIMES = r"\.?(?: ?[whdl]\b\.?)? ?(?:[x*]|by) ?"
# The pattern starts with a digit, not with the lookbehind, so that `re` skips to candidates.
# A plain number needs no rewriting, so a unit, a second number or a slash must follow.
_MEASUREMENT = re.compile(
    rf"\d(?<![a-z0-9]\d)(?<!\d[./]\d)(?=[\d.]*+(?:/|[ -]\d\d?/|{_UNIT}|{_TIMES}\d)){_NUMBER_REST}"
    rf"(?:{_UNIT})?(?:{_TIMES}\d{_NUMBER_REST}(?:{_UNIT})?)*(?![a-z0-9](?<=[a-z0-9]{{2}}))"
)
_QUANTITY = re.compile(rf"""(\d{_NUMBER_REST})[ -]?(''|["']|(?:(?!x ?\d|by)[a-z])*)""")
_SIDE_LABEL = re.compile(r"(?<=[a-z.\"'] )[whdl]\b|(?<=[\"'.])[whdl]\b|(?<=\d )[whdl]\b")
_COMMA_NUMBER = re.compile(r"\d(?<![\d,]\d)\d*+(?:,\d++)++")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_QUOTATION = re.compile(r"""(["'])(?<![^\s(]["'])([a-z][^"']*\d)\1""")
_NUMBER_AND_UNIT = re.compile(rf"(\d+(?:\.\d+|(?:-\d+)?/\d+)?)({'|'.join(UNITS)})?")
_CACHE_SIZE = 20_000


def normalize_measurements(text: str) -> str:
    """Return `text` with each unit's symbol attached to its number, and decimal points for commas.

    The sign of a dimension becomes a term of both numbers, which keeps their order.

    >>> normalize_measurements('1,8 kg, 1,000-watt, 1 1/4 in. pipe, 36"').split()
    ['1.8kg', ',', '1000w', ',', '1-1/4in', '.', 'pipe,', '36in']
    >>> normalize_measurements("10 ft x 12 ft").split()
    ['10ft', '10x12', '12ft']
    """
    if "," in text:
        text = _COMMA_NUMBER.sub(_replace_commas, text)
    if text.count('"') > 1 or text.count("'") > 1:
        text = _QUOTATION.sub(r" \2 ", text)  # the closing mark of "Apollo 13" is no unit
    return _MEASUREMENT.sub(lambda match: _format_measurement(match[0]), text)


def split_measurement(term: str) -> tuple[str, str] | None:
    """Return the number and the unit, which may be "", of `term`; None if it is no quantity.

    >>> split_measurement("3/4in"), split_measurement("501"), split_measurement("34c")
    (('3/4', 'in'), ('501', ''), None)
    """
    match = _NUMBER_AND_UNIT.fullmatch(term)
    return (match[1], match[2] or "") if match else None


def generate_number_spellings(number: str) -> list[str]:
    """Return the other terms that have the value of `number`, from `split_measurement`.

    >>> generate_number_spellings("1-1/2"), generate_number_spellings("2.0")
    (['1.5', '1.50'], ['2', '2.00'])
    """
    whole, _, rest = number.rpartition("-")
    if len(number) > 12 or int(rest.partition("/")[2] or 1) == 0:
        return []
    value = int(whole or 0) + Fraction(rest)
    spellings = [f"{float(value):.{digits}f}" for digits in range(4)]
    spellings = [spelling for spelling in spellings if Fraction(spelling) == value]
    spellings = spellings[: 3 if value.denominator == 1 else 2]
    if value.denominator in _DENOMINATORS:
        spellings.append(f"{int(value)}-{value % 1}".removeprefix("0-"))
    if _THOUSANDS.fullmatch(number.replace(".", ",")):
        spellings.append(number.replace(".", ""))
    elif number.isdigit():
        spellings.append(f"{int(number):,}".replace(",", "."))
    return [spelling for spelling in dict.fromkeys(spellings) if spelling != number]


def _replace_commas(match: re.Match[str]) -> str:
    """Remove thousands separators, convert a decimal comma, and leave a list such as "1,2,3"."""
    number = match[0]
    if _THOUSANDS.fullmatch(number):
        return number.replace(",", "")
    return number.replace(",", ".") if number.count(",") == 1 else number


@lru_cache(_CACHE_SIZE)
def _format_measurement(text: str) -> str:
    terms: list[str] = []
    previous_number = ""
    for written_number, spelling in _QUANTITY.findall(_SIDE_LABEL.sub("", text)):
        number = written_number.replace(" ", "-")
        unit = _UNIT_BY_SPELLING.get(spelling, spelling)
        if previous_number:
            terms.append(f"{previous_number}x{number}")
        if _is_number_list(number) and not previous_number:
            *others, last = number.split("/")
            terms += [*others, number, last + unit]
        else:
            terms.append(number + unit)
        previous_number = number
    return " ".join(terms) + " "


def _is_number_list(number: str) -> bool:
    """Return whether `number` is like "32/34", unlike the fraction "3/4" or the scale "1/18"."""
    numerator, slash, denominator = number.partition("/")
    if not slash or "-" in numerator or numerator == "1":
        return False
    is_small = numerator.isdigit() and denominator in map(str, _DENOMINATORS) and len(numerator) < 3
    return not (is_small and int(numerator) < int(denominator))
