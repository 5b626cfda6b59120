"""Directories of part files, as Spark, Hive and DuckDB write them."""

from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from recommender.files.errors import DataError

_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def list_part_files(directory: Path) -> list[Path]:
    """Skip empty parts, and hidden paths such as `_SUCCESS` and `_temporary/`."""
    if (directory / "_delta_log").is_dir():
        raise DataError(
            f"{directory} is a Delta table, whose files include deleted rows. Export it as Parquet."
        )
    return [
        path
        for path in sorted(directory.rglob("*"))
        if not any(name.startswith(("_", ".")) for name in path.relative_to(directory).parts)
        and path.is_file()
        and path.stat().st_size
    ]


def parse_partitions(path: Path) -> dict[str, str | None]:
    """Return the column values in the `NAME=VALUE` directories directly above `path`.

    >>> parse_partitions(Path("events/type=bid/category=a%2Fb/part-0.parquet"))
    {'category': 'a/b', 'type': 'bid'}
    """
    names = takewhile(lambda name: "=" in name, reversed(path.parent.parts))
    return {
        unquote(column): None if value in _NULL_PARTITIONS else unquote(value)
        for column, _, value in (name.partition("=") for name in names)
    }
