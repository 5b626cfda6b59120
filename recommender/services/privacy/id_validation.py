"""Validation of an id that arrives as a parameter."""

from recommender.files.errors import DataError
from recommender.files.schema import ID


def validate_id(name: str, text: str) -> str:
    """Return `text` trimmed, or raise a DataError that names the parameter `name`."""
    text = text.strip()
    if not 0 < len(text) <= ID.max_length or "\0" in text:
        raise DataError(f"{name} must be 1 to {ID.max_length} characters, none of them NUL.")
    return text
