"""Groups each listing's rows and first event across all files, spilling to disk as needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recommender.files.merging.listing_row_batch import (
    EVENT_SOURCE,
    ListingRowBatch,
    find_listing_starts,
)
from recommender.files.merging.spill_file import SpillFile
from recommender.files.parsing.validation import build_arrow_schema
from recommender.files.schema import ITEMS

BATCH_ROWS = 10_000
_ID_BATCH_ROWS = 100_000
MEMORY_LIMIT = "600MB"
ITEM_MENTIONS = pa.schema(
    {
        "item_id": pa.string(),
        "timestamp": pa.int64(),
        "words": pa.string(),
        "category_id": pa.string(),
    }
)

# Two statements and no join: DuckDB spills one aggregate or sort well, but not several at once.
# Rows derived from events sort before a listing's own rows, with their time as the index.
_INSERT_MENTIONS = f"""
INSERT INTO items BY NAME
SELECT item_id, words AS title, category_id, {EVENT_SOURCE} AS source, min(timestamp) AS "index"
FROM mentions GROUP BY item_id, words, category_id"""  # noqa: S608 - a constant
_SELECT_SORTED = 'FROM items ORDER BY item_id, source, "index"'


class StagingDatabase:
    def __init__(self, database: duckdb.DuckDBPyConnection, spill_file: SpillFile) -> None:
        self._database = database
        self._spill_file = spill_file
        self._files: list[str] = []
        self.needs_first_events = False

    def add_items(self, items: pa.Table, file: str) -> None:
        if self._files[-1:] != [file]:
            self._files.append(file)
        source = pa.repeat(pa.scalar(len(self._files) - 1, pa.int32()), len(items))
        rows = self._spill_file.spill_columns(items.append_column("source", source))
        self._database.from_arrow(rows).insert_into("items")

    def finish_items(self) -> None:
        """Set `needs_first_events`. Call it after the last `add_items` and before `add_events`."""
        query = "SELECT 1 FROM items GROUP BY item_id HAVING count(listed_at) = 0 LIMIT 1"
        self.needs_first_events = bool(self._database.execute(query).fetchall())

    def add_events(self, events: pa.Table) -> None:
        mentions = events.select(ITEM_MENTIONS.names).filter(pc.is_valid(events["item_id"]))
        if self.needs_first_events or mentions["words"].null_count < len(mentions):
            self._database.from_arrow(mentions).aggregate(
                "item_id, min(timestamp), words, category_id", "item_id, words, category_id"
            ).insert_into("mentions")

    def iter_item_ids(self) -> Iterator[str]:
        for batch in self._database.sql("SELECT item_id FROM items").to_arrow_reader(
            _ID_BATCH_ROWS
        ):
            yield from batch["item_id"].to_pylist()

    def get_latest_listing_time(self) -> int | None:
        query = "SELECT max(greatest(listed_at, updated_at)) FROM items"
        latest: int | None = self._database.execute(query).fetchall()[0][0]
        return latest

    def iter_listing_batches(self, row_count: int = BATCH_ROWS) -> Iterator[ListingRowBatch]:
        """Yield batches of about `row_count` rows that never split a listing. Call it last."""
        self._database.execute(_INSERT_MENTIONS).execute("DROP TABLE mentions")
        carried_rows: list[pa.Table] = []  # the last listing may continue in the next batch
        for batch in self._database.sql(_SELECT_SORTED).to_arrow_reader(row_count):
            rows = self._spill_file.restore_columns(pa.table(batch))
            if last_start := find_listing_starts(rows)[-1]:
                yield ListingRowBatch(
                    pa.concat_tables([*carried_rows, rows[:last_start]]), self._files
                )
                carried_rows.clear()
            carried_rows.append(rows[last_start:])
        if carried_rows:
            yield ListingRowBatch(pa.concat_tables(carried_rows), self._files)


@contextmanager
def open_staging_database(parent_directory: Path | None = None) -> Iterator[StagingDatabase]:
    """Yield an empty database whose temporary files are under `parent_directory`."""
    with TemporaryDirectory(prefix="staging-", dir=parent_directory) as directory:
        config: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": MEMORY_LIMIT,
            "threads": 2,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "temp_directory": directory,
        }
        with duckdb.connect(config=config) as database, TemporaryFile(dir=directory) as file:
            database.execute("SET enable_progress_bar = false")
            item_schema = build_arrow_schema(ITEMS).append(pa.field("source", pa.int32()))
            spill_file = SpillFile(file)
            database.from_arrow(spill_file.spill_columns(item_schema.empty_table())).create("items")
            database.from_arrow(ITEM_MENTIONS.empty_table()).create("mentions")
            yield StagingDatabase(database, spill_file)
