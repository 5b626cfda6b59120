"""Designators: the terms that tell the volumes, models and sizes of one product apart."""

import re

_DESIGNATOR = re.compile(
    r".*\d.*|[a-z]"
    r"|x{0,3}(?:ix|iv|v?i{0,3})"  # Roman numerals
    r"|x+[sl]|small|medium|large|mini|petite|junior|single|double|twin|queen|king"
    r"|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|first|second|third"
)
_NON_DIGITS = re.compile(r"\D+")


def is_designator(term: str) -> bool:
    """Return whether `term` has a digit, or is a Latin letter, a size or a numeral.

    >>> [is_designator(term) for term in ("2", "128gb", "s", "xxl", "iv", "volume")]
    [True, True, True, True, True, False]
    """
    return bool(_DESIGNATOR.fullmatch(term))


def extract_number_sequence(title: str) -> str:
    """Return the runs of digits in `title`, whose order and repetition a set of terms loses.

    >>> extract_number_sequence("Season 2, part 1 of 2")
    '2 1 2'
    """
    return _NON_DIGITS.sub(" ", title).strip()
