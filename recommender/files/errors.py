"""The error for input that cannot be used at all. `rejection` covers single rows."""

_MAX_QUOTED_LENGTH = 60


class DataError(Exception):
    """A whole file or request is invalid. The message names the cause and the fix."""


def quote_value(value: str) -> str:
    """Return `value` quoted for an error message: truncated, and on one line."""
    is_too_long = len(value) > _MAX_QUOTED_LENGTH
    return repr(value[:_MAX_QUOTED_LENGTH] + "…" if is_too_long else value)


class UncachedFormula:
    """The value of a workbook cell whose formula has no cached result."""

    def __str__(self) -> str:
        return "(formula without a cached value)"
