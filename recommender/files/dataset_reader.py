"""One pass over a dataset's files, shared by the import and by `read_log`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa

from recommender.files.merging.listing_writes import DATE_FIELDS
from recommender.files.merging.rows import Row, convert_to_rows
from recommender.files.merging.staging import StagingDatabase
from recommender.files.parsing.embeddings import EmbeddingDimension
from recommender.files.parsing.values import get_current_time
from recommender.files.readers.discovery import list_skipped_paths
from recommender.files.rejection import Rejection, RejectionHandler
from recommender.files.schema import CATEGORIES, EVENTS, EXPORTED_AT, ITEMS, TableSchema
from recommender.files.sources import ReadOptions, UnitState, iter_valid_rows, open_sources


class DatasetReader:
    def __init__(
        self, paths: Sequence[Path], options: ReadOptions, reject: RejectionHandler
    ) -> None:
        self.sources = open_sources(paths, options)
        read_files = [source.path for source in self.sources]
        self.skipped_paths = [
            skipped
            for directory in filter(Path.is_dir, paths)
            for skipped in list_skipped_paths(directory, read_files)
        ]
        self.now = get_current_time()
        self._options = options
        self._reject = reject
        self._units = UnitState(embedding_dimension=EmbeddingDimension(options.embedding_dimension))

    def iter_tables(
        self, schema: TableSchema, reject: RejectionHandler | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """Yield (file name, valid rows) batches of `schema`. `reject` overrides the handler."""
        for source in self.sources:
            if source.header.schema is schema:
                on_reject = reject or self._reject
                for table in iter_valid_rows(
                    source, self._options, self.now, on_reject, self._units
                ):
                    yield str(source.path), table

    def read_categories(self) -> list[Row]:
        tables = self.iter_tables(CATEGORIES)
        return [row | {"file": file} for file, table in tables for row in convert_to_rows(table)]

    def stage_items(
        self,
        staging: StagingDatabase,
        reject: RejectionHandler | None = None,
        taken_at: int | None = None,
    ) -> int:
        """Add the valid item rows to `staging`, and return their count.

        `taken_at`, in microseconds, replaces the files' modification times.
        """
        row_count = 0
        for source in self.sources:
            if source.header.schema is not ITEMS:
                continue
            file_time = self.get_file_time(source.path, taken_at)
            reject_dated = partial(_reject_with_file_time, reject or self._reject, file_time)
            for items in iter_valid_rows(
                source, self._options, self.now, reject_dated, self._units
            ):
                staging.add_items(_fill_file_time(items, file_time), str(source.path))
                row_count += len(items)
        staging.finish_items()
        return row_count

    def get_file_time(self, path: Path, taken_at: int | None = None) -> int:
        """Return when the file was taken, in microseconds and never in the future."""
        return min(self.now, path.stat().st_mtime_ns // 1000 if taken_at is None else taken_at)

    def iter_events(self, staging: StagingDatabase) -> Iterator[tuple[str, pa.Table]]:
        """Yield (file name, valid events) batches, adding the listings they name to `staging`."""
        for file, events in self.iter_tables(EVENTS):
            staging.add_events(events)
            yield file, events


def _fill_file_time(items: pa.Table, file_time: int) -> pa.Table:
    index = items.column_names.index(EXPORTED_AT)
    return items.set_column(index, EXPORTED_AT, items[EXPORTED_AT].fill_null(file_time))


def _reject_with_file_time(reject: RejectionHandler, file_time: int, rejection: Rejection) -> None:
    """Add exported_at to an undated row, so that it keeps its date when corrected and resent."""
    row = rejection.row
    if row is not None and not any(row.get(name) for name in (*DATE_FIELDS, EXPORTED_AT)):
        exported_at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=file_time)
        rejection = replace(rejection, row={**row, EXPORTED_AT: exported_at.isoformat()})
    reject(rejection)
