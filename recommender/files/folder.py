"""Reads a data directory into memory. The result equals an import and then `load_dataset`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from recommender.core.data.dataset import Dataset, Events, Listings
from recommender.core.structures.hashing import hash_ids
from recommender.files.dataset_reader import DatasetReader
from recommender.files.encoding.event_records import (
    FingerprintedEvents,
    StringInterner,
    decode_events,
    encode_events,
    merge_event_batches,
)
from recommender.files.encoding.listing_columns import (
    ENGINE_FIELDS,
    build_state_batch,
    merge_listing_batches,
)
from recommender.files.errors import DataError
from recommender.files.merging.categories import merge_categories
from recommender.files.merging.event_deduplication import EventIdIndex
from recommender.files.merging.listing_merge import ListingMerge, MergeContext
from recommender.files.merging.staging import StagingDatabase, open_staging_database
from recommender.files.parsing.embeddings import sketch_embeddings
from recommender.files.rejection import Rejection, RejectionHandler
from recommender.files.schema import JUDGMENTS
from recommender.files.sources import ReadOptions

logger = logging.getLogger(__name__)


def read_log(
    path: Path | str, options: ReadOptions | None = None, reject: RejectionHandler | None = None
) -> Dataset:
    """Return the dataset in the file or directory `path`, or raise DataError.

    Each invalid row is passed to `reject`. Without it, one warning gives their count.
    """
    with _report_rejections(reject) as on_reject, open_staging_database() as staging:
        reader = DatasetReader([Path(path)], options or ReadOptions(), on_reject)
        for skipped_path in reader.skipped_paths:
            logger.warning("Skipped %s, which is not named for a table.", skipped_path)
        categories = merge_categories([], reader.read_categories(), on_reject)
        reader.stage_items(staging)
        events, user_ids = _read_events(reader, staging, on_reject)
        states = list(_iter_listing_states(staging, on_reject))
    return Dataset(categories, merge_listing_batches(states), events, user_ids)


def read_judgments(
    path: Path | str, options: ReadOptions | None = None, reject: RejectionHandler | None = None
) -> list[tuple[str, str, float]]:
    """Return the (query, item_id, grade) rows in `path`. The parameters are as in `read_log`."""
    with _report_rejections(reject) as on_reject:
        reader = DatasetReader([Path(path)], options or ReadOptions(), on_reject)
        if not any(source.header.schema is JUDGMENTS for source in reader.sources):
            raise DataError(f"{path} has no judgments (query, item_id, grade).")
        tables = (
            table.select(JUDGMENTS.required_fields) for _, table in reader.iter_tables(JUDGMENTS)
        )
        return [row for table in tables for row in zip(*table.to_pydict().values(), strict=True)]


def _read_events(
    reader: DatasetReader, staging: StagingDatabase, reject: RejectionHandler
) -> tuple[Events, dict[int, str]]:
    batches: list[FingerprintedEvents] = []
    event_ids = EventIdIndex()
    interner = StringInterner()
    distinct_user_ids: set[str] = set()
    for file, table in reader.iter_events(staging):
        records = encode_events(table)
        text_columns = table.select(["query", "filters"]).filter(records["has_text"]).to_pydict()
        times = table["timestamp"].to_numpy()
        batches.append(
            decode_events(records, times, text_columns["query"], text_columns["filters"], interner)
        )
        event_ids.add_batch(file, table)
        distinct_user_ids.update(pc.unique(table["user_id"]).to_pylist())
    user_ids = dict(zip(hash_ids(distinct_user_ids).tolist(), distinct_user_ids, strict=True))
    if event_ids.drop_duplicates(batches, reject):
        remaining_keys = np.unique(np.concatenate([batch.user for batch in batches]))
        user_ids = {key: user_ids[key] for key in remaining_keys.tolist()}
    return merge_event_batches(batches), user_ids


def _iter_listing_states(staging: StagingDatabase, reject: RejectionHandler) -> Iterator[Listings]:
    interner = StringInterner()
    context = MergeContext()
    for batch in staging.iter_listing_batches():
        bulk_states, other_updates = batch.partition_listings()
        yield _build_states(bulk_states.select(ENGINE_FIELDS).to_pydict(), interner)
        states = []
        for updates in other_updates:
            merge = ListingMerge(updates, None, context)
            rows = merge.compute_rows()
            if rows and "title" not in rows[0]:
                merge.reject_pending_rows()
            else:
                states += rows
            for rejection in merge.rejections:
                reject(rejection)
        columns = {name: [state.get(name) for state in states] for name in ENGINE_FIELDS}
        yield _build_states(columns, interner)


def _build_states(columns: dict[str, list[Any]], interner: StringInterner) -> Listings:
    return build_state_batch(
        columns | {"embedding": sketch_embeddings(columns["embedding"])}, interner
    )


@contextmanager
def _report_rejections(reject: RejectionHandler | None) -> Iterator[RejectionHandler]:
    """Yield `reject`, or else a handler that counts rejections and logs a warning on exit."""
    first_rejection: Rejection | None = None
    count = 0

    def count_rejection(rejection: Rejection) -> None:
        nonlocal count, first_rejection
        count += 1
        first_rejection = first_rejection or rejection

    yield reject or count_rejection
    if count:
        logger.warning("Skipped %s invalid rows. The first: %s", f"{count:,}", first_rejection)
