"""Reads a file of user ids: any table with a user_id column, or a text file of one id a line."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.headers import ColumnMatcher, MissingHeaderError
from recommender.files.parsing.validation import REQUIRED_MESSAGE
from recommender.files.readers.delimited import DelimitedReader
from recommender.files.readers.discovery import DELIMITED_SUFFIXES
from recommender.files.readers.streams import get_format_suffix, select_encoding
from recommender.files.rejection import Rejection
from recommender.files.schema import USERS
from recommender.files.sources import ReadOptions, Source, UnitState, iter_valid_rows, open_table

type Warn = Callable[[str], None]


def iter_user_ids(path: Path, options: ReadOptions, warn: Warn) -> Iterator[str]:
    """Yield the ids in `path`, in order. Raise DataError for an invalid row.

    `warn` receives a message if the file has no header, or has rows without an id.
    """
    try:
        sources = open_table(path, USERS, options)
    except MissingHeaderError as error:
        if get_format_suffix(path) not in DELIMITED_SUFFIXES or options.renames:
            raise
        user_ids = _iter_ids([_open_without_header(path, options)], options, warn, error)
        if first_id := next(user_ids, None):
            warn(f"{path} has no user_id header, so {quote_value(first_id)} is the first id.")
            yield first_id
        yield from user_ids
    else:
        yield from _iter_ids(sources, options, warn)


def _open_without_header(path: Path, options: ReadOptions) -> DelimitedReader:
    header = ColumnMatcher(USERS, {}).build_header(str(path), ["user_id"], row_index=0)
    return DelimitedReader.open_headerless(path, select_encoding(path, options.encoding), header)


def _iter_ids(
    sources: Sequence[Source],
    options: ReadOptions,
    warn: Warn,
    header_error: MissingHeaderError | None = None,
) -> Iterator[str]:
    """Raise `header_error`, if given, for a row with several cells."""
    blank_count = 0

    def handle_rejection(rejection: Rejection) -> None:
        nonlocal blank_count
        if header_error and rejection.field is None:
            raise header_error
        if rejection.message != REQUIRED_MESSAGE:
            raise DataError(f"{rejection}.")
        blank_count += 1

    for source in sources:
        for table in iter_valid_rows(source, options, 0, handle_rejection, UnitState()):
            yield from table["user_id"].to_pylist()
    if blank_count:
        warn(f"Rows without a user_id, which are skipped: {blank_count:,}.")
