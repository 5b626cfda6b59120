"""Finds the files of each table in a directory."""

import re
from collections.abc import Iterable
from pathlib import Path

from recommender.files.errors import DataError
from recommender.files.parsing.headers import list_schemas_in_name
from recommender.files.parsing.partitions import list_part_files
from recommender.files.readers.streams import get_format_suffix
from recommender.files.schema import CATEGORIES, EVENTS, ITEMS, TableSchema

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SUPPORTED_SUFFIXES = (*DELIMITED_SUFFIXES, *JSON_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES)
# Such a file is an error if it is named for a table. Files with any other suffix are skipped.
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".lz4", ".snappy", ".7z")
_DATA_SUFFIXES = SUPPORTED_SUFFIXES + _UNSUPPORTED_SUFFIXES
# Read only if no file has the table's own name. A name such as bids is not listed, since that
# file may lack a type column, and its rows would be read as views.
_FALLBACK_STEMS = (
    (CATEGORIES, ("category", "categorytree", "taxonomy")),
    (ITEMS, ("item", "listing", "products", "feed", "catalog", "catalogue", "lots", "auctions")),
    (EVENTS, ("event", "interactions", "userinteractions", "activity", "clickstream")),
)


def find_table_files(directory: Path) -> list[tuple[Path, tuple[TableSchema, ...]]]:
    """Return each data file in `directory`, with the tables that its path is named for."""
    entries = [
        path
        for path in sorted(directory.iterdir())
        if not path.name.lower().startswith(("rejects", "~$", "."))
    ]
    schemas_by_path = {
        path: list_schemas_in_name(path.name)
        for path in entries
        if "=" not in path.name or path.is_file()
    }
    for schema, stems in _FALLBACK_STEMS:
        if (schema,) not in schemas_by_path.values():
            schemas_by_path |= {
                path: (schema,) for path in schemas_by_path if _normalize_stem(path) in stems
            }
    table_files = [
        (file, schemas)
        for path, schemas in schemas_by_path.items()
        if schemas
        for file in _list_files(path)
    ]
    directory_schemas = list_schemas_in_name(directory.name)
    if not table_files and (
        directory_schemas or get_format_suffix(directory) in SUPPORTED_SUFFIXES
    ):
        table_files = [(file, directory_schemas) for file in _list_files(directory)]
    if not table_files:
        suffixes = " ".join(SUPPORTED_SUFFIXES)
        raise DataError(f"{directory} has no items, events or categories file ({suffixes}).")
    return table_files


def list_skipped_paths(directory: Path, read_files: Iterable[Path]) -> list[Path]:
    """Return the entries of `directory` that are or hold data files, but none of `read_files`."""
    read_paths = {path for file in read_files for path in (file, *file.parents)}
    return [
        path
        for path in sorted(directory.iterdir())
        if path not in read_paths
        and not path.name.startswith(("~$", ".", "_"))
        and any(
            get_format_suffix(file) in _DATA_SUFFIXES
            for file in (path.rglob("*") if path.is_dir() else [path])
        )
    ]


def is_named_for_table(path: Path) -> bool:
    """Return whether `find_table_files` may read the directory entry `path`."""
    is_fallback = any(_normalize_stem(path) in stems for _, stems in _FALLBACK_STEMS)
    return is_fallback or bool(list_schemas_in_name(path.name))


def _normalize_stem(path: Path) -> str:
    """Return `userinteractions` for `User_Interactions-2027-01.csv.gz`."""
    return re.sub(r"[\W\d_]", "", path.name.lower().partition(".")[0])


def _list_files(path: Path) -> list[Path]:
    files = list_part_files(path) if path.is_dir() else [path] if path.is_file() else []
    return [file for file in files if get_format_suffix(file) in _DATA_SUFFIXES]
