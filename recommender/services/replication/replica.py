"""One process's copy of a published index, with the changes committed since it was built."""

# ruff: noqa: S608 - statements are built from constants, never from input

import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from math import inf
from threading import RLock
from typing import Self

from recommender.conf import get_settings
from recommender.core.alternatives.finder import AlternativesFinder
from recommender.core.data.dataset import Dataset
from recommender.core.index.listing_index import ListingIndex
from recommender.core.recommenders.engine import Engine
from recommender.core.structures.interleaving import wait_for_other_tasks
from recommender.files.encoding.event_records import (
    StringInterner,
    create_empty_events,
    sort_and_deduplicate,
)
from recommender.models import ModelVersion, PublishedIndex
from recommender.options import CompactionOptions, SyncSettings
from recommender.services.changefeed.changes import (
    CannotCatchUpError,
    ChangeSet,
    InvalidCursorError,
    get_current_cursor,
    load_changes,
)
from recommender.services.changefeed.position import FeedPosition
from recommender.services.changefeed.stored_dataset import (
    STATE_COLUMNS,
    decode_listing_rows,
    load_bounded_dataset,
    load_categories,
)
from recommender.services.db.listing_sql import build_not_ended_condition
from recommender.services.db.sql import open_cursor
from recommender.services.registry import artifact_store
from recommender.services.registry.artifact_types import IndexArtifact, ModelArtifact
from recommender.services.replication.active_requests import wait_until_idle

# Changes are applied in steps, and a request waits for one step at most.
_LISTINGS_PER_STEP = 50
_EVENTS_PER_STEP = 5000
_MAX_PAUSE_PER_STEP_SECOND = 4  # so that a saturated process still applies changes
_TARGET_LAG_SECONDS = 0.1
_FALLBACK_LISTING_COUNT = 20_000
_OVERDUE_COMPACTION_FACTOR = 2

_FALLBACK_LISTINGS_SQL = f"""
SELECT {STATE_COLUMNS} FROM (
    SELECT * FROM recommender_listing WHERE {build_not_ended_condition()}
    ORDER BY listed_at DESC LIMIT {_FALLBACK_LISTING_COUNT}) newest"""


class Replica:
    """An index and its change-feed cursor. Hold `lock` while using the engine or its rows."""

    def __init__(
        self,
        artifact: IndexArtifact,
        cursor: str,
        published_index: PublishedIndex | None = None,
        trained_at: datetime | None = None,
    ) -> None:
        self.lock = RLock()
        self.artifact = artifact
        self.cursor = cursor
        self.published_index = published_index  # None for a fallback replica
        self.version = published_index.model_number if published_index else None
        self.trained_at = trained_at
        self.synchronized_at = 0.0  # every write acknowledged before this Unix time is applied
        self.sync_error = ""  # why some changes were skipped, if any were
        self.may_have_lost_commits = False  # if so, even its own published index can replace it
        self.listing_change_count = 0
        self.event_count = 0
        self._steps: deque[Callable[[], None]] = deque()

    @classmethod
    def from_published_index(
        cls, published_index: PublishedIndex, *, throttled: bool = False
    ) -> Self:
        """Load `published_index` and catch up.

        Raise ArtifactError, StoreUnavailableError or CannotCatchUpError.
        """
        artifact = artifact_store.fetch_artifact(IndexArtifact, published_index.artifact)
        versions = ModelVersion.objects.filter(pk=published_index.model_number or 0)
        trained_at = versions.values_list("created_at", flat=True).first()
        cursor = str(FeedPosition.parse_stored(published_index.cursor))
        replica = cls(artifact, cursor, published_index, trained_at)
        replica.catch_up(throttled=throttled)
        if replica.sync_error:
            raise CannotCatchUpError(replica.sync_error)
        return replica

    @classmethod
    def build_fallback(cls, *, complete: bool = False) -> Self:
        """Build an index for this process alone, with no model.

        Unless `complete`, it has only the newest listings, which is fast on any site.
        """
        dataset, cursor = load_bounded_dataset()[:2] if complete else _load_newest_listings()
        replica = cls(IndexArtifact.build(ModelArtifact(), dataset), cursor)
        replica.catch_up()
        return replica

    @property
    def index(self) -> ListingIndex:
        return self.artifact.state.index

    @property
    def engine(self) -> Engine:
        return self.artifact.engine

    @property
    def alternatives(self) -> AlternativesFinder:
        return self.artifact.alternatives

    @property
    def needs_compaction(self) -> bool:
        """Whether it has applied far more changes than the scheduled compaction allows."""
        options = get_settings(CompactionOptions)
        return (
            self.listing_change_count > _OVERDUE_COMPACTION_FACTOR * options.compact_after_listings
            or self.event_count > _OVERDUE_COMPACTION_FACTOR * options.compact_after_events
        )

    def catch_up(self, *, throttled: bool = False) -> None:
        """Apply every change committed so far, holding `lock` for one short step at a time.

        With `throttled`, pause between steps while a request is in progress.
        """
        wait_for_other_tasks()  # the lock does not exclude them, as they run on this thread
        started_at = time.time()
        while not self._poll_changes():
            pass
        while self._steps:
            step_started_at = time.monotonic()
            self._apply_next_step()
            step_seconds = time.monotonic() - step_started_at
            is_pausing = throttled and bool(self._steps)
            wait_until_idle(_MAX_PAUSE_PER_STEP_SECOND * step_seconds if is_pausing else 0)
        self.synchronized_at = started_at

    def reduce_lag(self) -> None:
        """Catch up repeatedly, until a pass is short, or no shorter than the previous one."""
        previous_seconds = inf
        while True:
            started_at = time.monotonic()
            self.catch_up(throttled=True)
            elapsed_seconds = time.monotonic() - started_at
            if elapsed_seconds <= _TARGET_LAG_SECONDS or elapsed_seconds >= previous_seconds:
                return
            previous_seconds = elapsed_seconds

    def _poll_changes(self) -> bool:
        """Queue the new changes. If another thread polled meanwhile, drop them and return False."""
        cursor = self.cursor
        sync_error = ""
        try:
            changes = load_changes(cursor, get_settings(SyncSettings).follow_limit)
        except CannotCatchUpError as error:
            changes = ChangeSet(get_current_cursor())  # skip the backlog, and apply later changes
            sync_error = str(error)
            self.may_have_lost_commits |= isinstance(error, InvalidCursorError)
        with self.lock:
            if self.cursor is not cursor:
                return False
            self.cursor = changes.cursor
            self.sync_error = self.sync_error or sync_error
            self._steps.extend(self._split_into_steps(changes))
            self.listing_change_count += len(changes.listings) + len(changes.deleted)
            self.event_count += len(changes.events)
        return True

    def _split_into_steps(self, changes: ChangeSet) -> Iterator[Callable[[], None]]:
        state = self.artifact.state

        def upsert_batch(start: int) -> None:
            # Slicing decodes the rows, so it is deferred until the step runs.
            state.upsert_listings(changes.listings[start : start + _LISTINGS_PER_STEP])

        if changes.categories is not None:
            yield partial(state.index.taxonomy.replace_tree, changes.categories)
        if len(changes.deleted):
            yield partial(state.delete_listings, changes.deleted)
        for start in range(0, len(changes.listings), _LISTINGS_PER_STEP):
            yield partial(upsert_batch, start)
        for start in range(0, len(changes.events), _EVENTS_PER_STEP):
            yield partial(state.record_events, changes.events[start : start + _EVENTS_PER_STEP])

    def _apply_next_step(self) -> None:
        with self.lock:
            try:
                if self._steps:
                    apply_step = self._steps.popleft()
                    apply_step()
            except Exception as error:
                self.sync_error = f"A change could not be applied: {error!r}"
                raise


def _load_newest_listings() -> tuple[Dataset, str]:
    cursor = get_current_cursor()
    with open_cursor() as database:
        database.execute(_FALLBACK_LISTINGS_SQL, binary=True)
        listings = decode_listing_rows(database.fetchall(), StringInterner())
    events = sort_and_deduplicate(create_empty_events())
    return Dataset(load_categories(), listings, events), cursor
