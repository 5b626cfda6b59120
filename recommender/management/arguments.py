"""The argument types that several commands share."""

import os
from argparse import ArgumentTypeError
from pathlib import Path


def parse_column_mapping(text: str) -> tuple[str, str]:
    field, separator, column = text.partition("=")
    if not field or not separator:
        raise ArgumentTypeError("expected FIELD=COLUMN, such as user_id=customer")
    return field, column


def parse_output_path(text: str) -> Path:
    """Check that a file can be written at `text`, without creating it or its parent directories."""
    path = Path(text)
    existing_path = next(each for each in (path, *path.absolute().parents) if each.exists())
    has_valid_type = not path.is_dir() if existing_path == path else existing_path.is_dir()
    if not has_valid_type or not os.access(existing_path, os.W_OK):
        raise ArgumentTypeError(f"cannot write a file at {text}")
    return path
