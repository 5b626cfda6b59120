"""Imports files into the database in bounded memory. An import is idempotent."""

# ruff: noqa: S608 - statements are built from constants, never from input

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from django.conf import settings
from django.db import connection

from recommender.conf import get_settings
from recommender.files.dataset_reader import DatasetReader
from recommender.files.errors import DataError
from recommender.files.merging.rows import Row
from recommender.files.merging.staging import ITEM_MENTIONS, StagingDatabase, open_staging_database
from recommender.files.merging.write_encoding import shift_listing_times
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.files.rejection import Rejection
from recommender.files.rejects.collector import RejectionCollector
from recommender.files.rejects.reader import RejectsReader, is_from_shifted_import
from recommender.files.schema import EVENTS, ITEMS, JUDGMENTS
from recommender.files.sources import ReadOptions
from recommender.models import Event, Listing, Site
from recommender.options import IngestOptions
from recommender.services.db.sql import open_cursor, open_snapshot, to_microseconds
from recommender.services.ingestion.catalogue_writes import (
    MERGE_BATCH_SIZE,
    NEW_LISTING_BATCH_SIZE,
    ListingBatchWriter,
    write_categories,
)
from recommender.services.ingestion.embedding_store import load_embedding_dimension
from recommender.services.ingestion.event_writes import (
    EventBatch,
    build_event_batches,
    list_event_rejections,
    write_events,
)
from recommender.services.ingestion.import_report import ImportReport, RowCount
from recommender.services.ingestion.pipelining import prefetch_batches, start_parallel_writers
from recommender.services.ingestion.snapshots import (
    SnapshotPlan,
    TruncatedSnapshotError,
    apply_snapshot,
    plan_snapshot,
)
from recommender.services.ingestion.time_shift import shift_times

ImportProgressCallback = Callable[[str, int], None]  # table name, rows loaded so far
_FETCH_ROWS = 100_000
_MIN_ANALYZE_ROWS = 1000
_MIN_ANALYZE_FRACTION = 0.1
_FIRST_EVENTS = f"""
DECLARE first_events CURSOR FOR SELECT item_id, {to_microseconds("min(timestamp)")}
FROM recommender_event WHERE item_id IS NOT NULL GROUP BY item_id"""


def get_default_read_options() -> ReadOptions:
    """Return the options for reading files that follow from the site's settings."""
    ingest_options = get_settings(IngestOptions)
    return ReadOptions(
        zone=ZoneInfo(settings.TIME_ZONE),
        clock_skew=ingest_options.clock_skew_seconds,
        unpack_megabytes=ingest_options.unpack_megabytes,
    )


@dataclass(frozen=True)
class ImportOptions:
    shift_to_now: bool = False
    dry_run: bool = False
    close_missing: bool = False
    force: bool = False  # accept a snapshot that looks truncated
    read: ReadOptions = field(default_factory=get_default_read_options)
    taken_at: float | None = None  # epoch seconds; by default each items file's modification time

    def with_taken_at(self, taken_at: datetime) -> ImportOptions:
        """Return a copy with `taken_at`. A naive value is in the files' time zone."""
        return replace(
            self, taken_at=taken_at.replace(tzinfo=taken_at.tzinfo or self.read.zone).timestamp()
        )


def import_paths(
    paths: Iterable[Path | str],
    options: ImportOptions | None = None,
    progress: ImportProgressCallback = lambda table, row_count: None,
) -> ImportReport:
    """Import the files and directories in `paths`, calling `progress` after each batch.

    Raise DataError if a file is invalid. Each batch commits separately.
    """
    options = options or ImportOptions()
    home_directory = Path(settings.HOME_DIR)
    home_directory.mkdir(parents=True, exist_ok=True)
    report = ImportReport(RejectionCollector(home_directory))
    read_options = replace(
        options.read,
        on_dialect=report.rejects.record_dialect,
        embedding_dimension=load_embedding_dimension(),
    )
    reader = DatasetReader(list(map(Path, paths)), read_options, report.rejects.add)
    sources = [source for source in reader.sources if source.header.schema is not JUDGMENTS]
    if not sources:
        raise DataError("Judgments are not imported. Give items, events or categories.")
    if is_from_shifted_import(reader.sources):
        options = replace(options, shift_to_now=True)
    report.rejects.is_shifted = options.shift_to_now
    report.skipped_paths = reader.skipped_paths
    report.ignored_columns = {
        str(source.path): source.header.ignored_columns
        for source in sources
        if source.header.ignored_columns
    }
    with open_staging_database(home_directory) as staging:
        _ImportJob(reader, staging, options, progress, report).run()
    return report


@dataclass(frozen=True)
class _ImportJob:
    reader: DatasetReader
    staging: StagingDatabase
    options: ImportOptions
    progress: ImportProgressCallback
    report: ImportReport

    @property
    def _offset_microseconds(self) -> int:
        return self.report.time_offset * MICROSECONDS_PER_SECOND

    def run(self) -> None:
        categories = self.reader.read_categories()
        with ThreadPoolExecutor(1) as executor:
            last_event_time = None
            if self.options.shift_to_now:
                last_event_time = executor.submit(self._find_last_event_time)
            snapshot_plan = self._stage_items()
        if last_event_time:
            self.report.time_offset = self._resolve_time_offset(last_event_time.result())
        self._load_categories(categories)
        if self.staging.needs_first_events:
            self._stage_stored_first_events()
        self._load_events()
        self._load_listings()
        if snapshot_plan:
            self._apply_snapshot(snapshot_plan)
        if not self.options.dry_run:
            _analyze_table("recommender_event", self.report.events.changed)
            _analyze_table("recommender_listing", self.report.listings.changed)
            _analyze_table("recommender_listingcontent", self.report.listings.changed)

    def _stage_items(self) -> SnapshotPlan | None:
        """Return the plan for --close-missing. A truncated snapshot is refused before any write."""
        options = self.options
        rejected_item_ids: list[str] = []  # their rows are invalid, but they are not missing
        first_unidentified: Rejection | None = None

        def record_rejection(rejection: Rejection) -> None:
            nonlocal first_unidentified
            self.report.rejects.add(rejection)
            if options.close_missing and (item_id := (rejection.row or {}).get("item_id")):
                rejected_item_ids.append(str(item_id).strip())
            else:
                first_unidentified = first_unidentified or rejection

        taken_at = None
        if options.taken_at is not None:
            taken_at = round(options.taken_at * MICROSECONDS_PER_SECOND)
        row_count = self.reader.stage_items(self.staging, record_rejection, taken_at)
        if not options.close_missing:
            return None
        sources = [source for source in self.reader.sources if source.header.schema is ITEMS]
        if not sources:
            raise DataError("--close-missing needs an items file.")
        if all(isinstance(source, RejectsReader) for source in sources):
            raise DataError(
                "--close-missing needs all the items; a rejects file holds only a part."
            )
        if not options.force and (first_unidentified or not row_count):
            cause = first_unidentified or "it has no listings"
            raise TruncatedSnapshotError(f"The snapshot looks truncated ({cause}).")
        if taken_at is None and options.shift_to_now:
            taken_at = self.reader.now
        taken_at = min(self.reader.get_file_time(source.path, taken_at) for source in sources)
        item_ids = chain(rejected_item_ids, self.staging.iter_item_ids())
        return plan_snapshot(item_ids, taken_at, force=options.force)

    def _apply_snapshot(self, plan: SnapshotPlan) -> None:
        self.report.reopened_count = len(plan.returned_item_ids)
        if self.options.dry_run:
            self.report.closed_count = len(plan.missing_item_ids)
        else:
            self.report.closed_count = apply_snapshot(plan).closed

    def _find_last_event_time(self) -> int | None:
        # `_load_events` reports the invalid rows.
        batches = self.reader.iter_tables(EVENTS, reject=lambda _: None)
        return max((pc.max(events["timestamp"]).as_py() for _, events in batches), default=None)

    def _resolve_time_offset(self, last_event_time: int | None) -> int:
        """Return the seconds to add to the files' times, and store them as the site's offset.

        An existing offset is reused, so that a repeated row is detected. If it would put the files'
        last time in the future, it is reduced and the stored data is shifted to match.
        """
        last_time = last_event_time or self.staging.get_latest_listing_time()
        site = Site.get_current()
        if last_time is None:
            return site.time_offset or 0
        offset: int = (self.reader.now - last_time) // MICROSECONDS_PER_SECOND
        if site.time_offset is None:
            if Event.objects.exists() or Listing.objects.filter(listed_at__isnull=False).exists():
                raise DataError(
                    "--shift-to-now would mix shifted times with the real ones already stored. "
                    "Omit it, or use an empty database."
                )
            if not self.options.dry_run:
                Site.objects.update(time_offset=offset)
            return offset
        if offset < site.time_offset and not self.options.dry_run:
            shift_times(offset - site.time_offset)
        return min(offset, site.time_offset)

    def _load_categories(self, rows: list[Row]) -> None:
        rejects = self.report.rejects
        earlier_reject_count = rejects.count
        changed_count = write_categories(rows, rejects.add, dry_run=self.options.dry_run)
        cycle_count = rejects.count - earlier_reject_count
        self.report.categories = RowCount(valid=len(rows) - cycle_count, changed=changed_count)

    def _stage_stored_first_events(self) -> None:
        """Stage each listing's first stored event, which an earlier import may have loaded."""
        offset = self._offset_microseconds
        with open_snapshot() as cursor:
            cursor.execute(_FIRST_EVENTS)
            while rows := cursor.execute(f"FETCH {_FETCH_ROWS} first_events").fetchall():
                events = [
                    {"item_id": item_id, "timestamp": time - offset} for item_id, time in rows
                ]
                self.staging.add_events(pa.Table.from_pylist(events, ITEM_MENTIONS))
            cursor.execute("CLOSE first_events")

    def _load_events(self) -> None:
        count = self.report.events
        writer_count = get_settings(IngestOptions).import_connections
        if connection.in_atomic_block:  # other connections would write outside the transaction
            writer_count = 1
        with (
            start_parallel_writers(writer_count, write_events) as write_batches,
            closing(prefetch_batches(self._iter_event_batches(writer_count))) as prefetched,
        ):
            for file, events, batches in prefetched:
                results = [] if self.options.dry_run else write_batches(batches)
                rejections = list_event_rejections(events, results, file)
                for rejection in rejections:
                    self.report.rejects.add(rejection)
                count.valid += len(events) - len(rejections)
                count.changed += sum(result.new_count for result in results)
                self.progress("events", count.valid)

    def _iter_event_batches(
        self, writer_count: int
    ) -> Iterator[tuple[str, pa.Table, list[EventBatch]]]:
        """Yield a file name, events as they were read, and a shifted batch for each writer."""
        for file, events in self.reader.iter_events(self.staging):
            times = pc.add(events["timestamp"], self._offset_microseconds)
            shifted = events.set_column(events.column_names.index("timestamp"), "timestamp", times)
            yield file, events, build_event_batches(shifted, writer_count)

    def _load_listings(self) -> None:
        count = self.report.listings
        offset = self._offset_microseconds
        is_first_load = not Listing.objects.exists()
        batch_size = NEW_LISTING_BATCH_SIZE if is_first_load else MERGE_BATCH_SIZE
        writers = (
            ListingBatchWriter(batch.shift_times(offset), likely_new=is_first_load)
            for batch in self.staging.iter_listing_batches(batch_size)
        )
        with closing(prefetch_batches(writers)) as prefetched:
            for writer in prefetched:
                result = writer.write(dry_run=self.options.dry_run)
                for rejection in result.rejections:
                    self.report.rejects.add(_shift_rejected_row(rejection, -offset))
                count.valid += result.valid_count
                count.changed += result.changed_count
                self.report.pending_count += len(result.pending_item_ids)
                self.progress("listings", count.valid)


def _shift_rejected_row(rejection: Rejection, offset: int) -> Rejection:
    if rejection.row is None:
        return rejection
    return replace(rejection, row=shift_listing_times(dict(rejection.row), offset))


def _analyze_table(table: str, changed_count: int) -> None:
    """Update the planner's statistics after a large change, without waiting for autovacuum."""
    if changed_count > _MIN_ANALYZE_ROWS:
        with open_cursor() as cursor:
            query = "SELECT reltuples FROM pg_class WHERE oid = %s::regclass"
            estimated_row_count = cursor.execute(query, [table]).fetchall()[0][0]
            if changed_count > estimated_row_count * _MIN_ANALYZE_FRACTION:
                cursor.execute(f"ANALYZE {table}")
