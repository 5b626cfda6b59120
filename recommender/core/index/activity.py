"""Interaction counters for each listing, relist chain and seller, current to the last event.

A log decayed count is of distinct users, weighted by their class: see `weighted_counts`.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.data.dataset import Dataset, Events, EventType
from recommender.core.index.bids import NO_BIDS, BidTable
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.relist_chains import RelistChains
from recommender.core.index.ticks import convert_to_ticks
from recommender.core.index.user_trust import (
    ClassChanges,
    EventBatch,
    UserTrustIndex,
)
from recommender.core.index.weighted_counts import (
    CountChanges,
    WeightedCounts,
    apply_count_changes,
)
from recommender.core.structures.arrays import (
    DAY,
    HOUR,
    Floats,
    Ints,
    Mask,
    Times,
    find_unique_values,
)
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.table import Table
from recommender.core.structures.top_k import TopKCache

HALF_LIVES = np.array([3 * HOUR, DAY, 7 * DAY, 60 * DAY])
# Indexes into HALF_LIVES
DAILY = 1
WEEKLY = 2
MONTHLY = 3

_LISTING_HALF_LIVES = np.array([HALF_LIVES[WEEKLY], np.inf])
# Indexes into _LISTING_HALF_LIVES
LISTING_WEEKLY = 0
LISTING_TOTAL = 1


def _create_log_counts(*shape: int) -> Floats:
    """Return the logarithms of zero counts."""
    return np.full(shape, -np.inf, np.float32)


@dataclass(frozen=True)
class ActivityCounters(Table):
    listing_log_counts: Floats  # with the columns LISTING_WEEKLY and LISTING_TOTAL
    # On a chain's first row: the count over all its listings, with a column for each half-life
    chain_log_decayed_counts: Floats
    log_trend: Floats  # on a chain's latest row: the chain's count at the DAILY half-life
    unique_user_count: Ints  # not weighted
    last_event_at: Times
    bid_index: Ints  # the row's entry in the BidTable
    is_sold: Mask
    # The other arrays of `WeightedCounts`
    listing_unverified_weights: Floats
    listing_tick: Ints
    chain_unverified_weights: Floats
    chain_tick: Ints

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` rows without events."""
        return cls(
            listing_log_counts=_create_log_counts(count, len(_LISTING_HALF_LIVES)),
            chain_log_decayed_counts=_create_log_counts(count, len(HALF_LIVES)),
            log_trend=_create_log_counts(count),
            unique_user_count=np.zeros(count, np.int32),
            last_event_at=np.full(count, -np.inf),
            bid_index=np.zeros(count, np.int32),
            is_sold=np.zeros(count, bool),
            listing_unverified_weights=np.zeros((count, len(_LISTING_HALF_LIVES)), np.float32),
            listing_tick=np.zeros(count, np.int32),
            chain_unverified_weights=np.zeros((count, len(HALF_LIVES)), np.float32),
            chain_tick=np.zeros(count, np.int32),
        )


@dataclass(frozen=True)
class SellerCounters(Table):
    """The arrays of `WeightedCounts`."""

    log_decayed_counts: Floats
    unverified_weights: Floats
    tick: Ints

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` sellers without events."""
        return cls(
            log_decayed_counts=_create_log_counts(count, len(HALF_LIVES)),
            unverified_weights=np.zeros((count, len(HALF_LIVES)), np.float32),
            tick=np.zeros(count, np.int32),
        )


@dataclass
class ActivityIndex:
    origin: int  # seconds since the epoch; counts measure time from here, to fit in a float32
    users: UserTrustIndex
    counter_table: GrowableArray[ActivityCounters] = field(
        default_factory=lambda: GrowableArray(ActivityCounters.create_empty(0))
    )
    # Indexed by seller code + 1. Row 0 is for an unknown seller, and stays empty.
    seller_table: GrowableArray[SellerCounters] = field(
        default_factory=lambda: GrowableArray.from_values(SellerCounters.create_empty(1))
    )
    bids: BidTable = field(default_factory=BidTable)
    last_counted_ticks: KeyMap = field(default_factory=KeyMap)  # by hash of user and listing

    def __post_init__(self) -> None:
        self._trending_cache = TopKCache()

    @classmethod
    def build(
        cls, index: ListingIndex, relist_chains: RelistChains, dataset: Dataset, now: float
    ) -> Self:
        """Count all interactions of `dataset`, archived ones too, on the listings of `index`."""
        activity = cls(int(now), UserTrustIndex.create_empty(index))
        no_rows = np.zeros(0, np.int64)
        activity.sync_rows(index, relist_chains, no_rows, np.full(len(index), MISSING))
        live_pairs = []
        live_ticks = []
        # A user's events are in one partition, so no later one needs the ticks of their pairs.
        for partition in dataset.iter_user_partitions():
            events = partition.select_interactions()
            rows = index.get_rows(events.listing)
            activity.last_counted_ticks = KeyMap()
            activity.record_events(events, rows, index, relist_chains)
            is_live = rows >= index.base_start  # ended listings get no more events
            pairs = find_unique_values(combine_hashes(events.user, events.listing)[is_live])
            live_pairs.append(pairs)
            live_ticks.append(activity.last_counted_ticks.get(pairs).astype(np.int32))
        activity.last_counted_ticks = KeyMap.from_batches(live_pairs, live_ticks)
        activity.users.encoder.codes.merge_tail()
        return activity

    @property
    def counters(self) -> ActivityCounters:
        return self.counter_table.values

    def compute_decay_offsets(self, now: float) -> Floats:
        """Return an offset for each half-life: the count at `now` is 2 ** (log count - offset)."""
        offsets: Floats = (now - self.origin) / HALF_LIVES
        return offsets

    def compute_popularity(self, rows: Ints, now: float) -> Floats:
        """Return the distinct users of each of `rows`, decayed with a one-week half-life."""
        offset = self.compute_decay_offsets(now)[WEEKLY]
        counts: Floats = np.exp2(self.counters.listing_log_counts[rows, LISTING_WEEKLY] - offset)
        return counts

    def compute_user_counts(self, rows: Ints) -> Floats:
        """Return the weighted count of all distinct users of each of `rows`."""
        counts: Floats = np.exp2(self.counters.listing_log_counts[rows, LISTING_TOTAL])
        return counts

    def compute_discounted_user_counts(self, rows: Ints) -> Floats:
        """Return how many distinct users of each of `rows` do not count: suspected fake traffic."""
        unweighted_counts = self.counters.unique_user_count[rows]
        counts: Floats = np.maximum(unweighted_counts - self.compute_user_counts(rows), 0)
        return counts

    def compute_trend(self, rows: Ints, now: float) -> Floats:
        """Return the distinct users of the relist chains of `rows`, with a one-day half-life."""
        offset = self.compute_decay_offsets(now)[DAILY]
        counts: Floats = np.exp2(self.counters.log_trend[rows] - offset)
        return counts

    def select_trending_rows(
        self, index: ListingIndex, now: float, allowed: Mask, count: int
    ) -> Ints:
        """Return up to `count` of the `allowed` rows that have a trend, highest first."""
        log_trend = self.counters.log_trend
        return self._trending_cache.get_top_rows(
            log_trend,
            count,
            allowed=allowed,
            keys=index.content.key,
            expires_at=index.mutable.live_until,
            now=now,
            first_row=index.base_start,
            finite_only=True,
        )

    def sync_rows(
        self,
        index: ListingIndex,
        relist_chains: RelistChains,
        changed_rows: Ints,
        previous_rows: Ints,
    ) -> None:
        """Add the rows that `index` has appended, and refresh the trends of `changed_rows`.

        Each new row inherits the counters of its element of `previous_rows`, unless MISSING.
        """
        new_counters = ActivityCounters.create_empty(len(previous_rows))
        has_moved = previous_rows != MISSING
        if has_moved.any():
            new_counters[has_moved] = self.counters[previous_rows[has_moved]]
        self.counter_table.append(new_counters)
        new_seller_count = len(index.sellers) + 1 - self.seller_table.size
        if new_seller_count:
            self.seller_table.append(SellerCounters.create_empty(new_seller_count))
        self._update_trends(relist_chains, changed_rows)

    def _update_trends(self, relist_chains: RelistChains, rows: Ints) -> None:
        counters = self.counters
        chain_rows = relist_chains.first_row[rows]
        counters.log_trend[rows] = counters.chain_log_decayed_counts[chain_rows, DAILY]
        self._trending_cache.notify_changed(rows, counters.log_trend)

    def reset_trades(self, rows: Ints) -> None:
        """Discard the bids and purchases of `rows`, which were relisted under the same id."""
        self.counters.is_sold[rows] = False
        self.counters.bid_index[rows] = NO_BIDS

    def recount_trades(self, index: ListingIndex, relisted_rows: Ints, dataset: Dataset) -> None:
        """Count only the trades in `dataset` since each of `relisted_rows` was last listed."""
        relisted_rows = relisted_rows[relisted_rows != MISSING]
        if not len(relisted_rows):
            return
        self.reset_trades(relisted_rows)
        row_by_key = KeyMap.from_arrays(index.content.key[relisted_rows], relisted_rows)
        for events in dataset.iter_event_batches():
            trades = np.flatnonzero(events.is_trade)
            rows = row_by_key.get(events.listing[trades])
            is_current = (rows != MISSING) & (events.time[trades] > index.mutable.listed_at[rows])
            self._record_trades(events, trades[is_current], rows[is_current])

    def _record_trades(self, events: Events, indexes: Ints, rows: Ints) -> None:
        """Count the bids and purchases among `events[indexes]`, whose listings are at `rows`."""
        types = events.type[indexes]
        self.counters.is_sold[rows[types == EventType.PURCHASE]] = True
        if (is_bid := types == EventType.BID).any():
            bids = indexes[is_bid]
            self.bids.record_bids(
                self.counters.bid_index, rows[is_bid], events.time[bids], events.amount[bids]
            )

    def record_events(
        self, events: Events, rows: Ints, index: ListingIndex, relist_chains: RelistChains
    ) -> None:
        """Count `events`, whose listings are at `rows`; skip those whose row is MISSING.

        The events may be in any order, and recording one twice has no effect.
        """
        indexes = np.flatnonzero(rows != MISSING)
        indexes = indexes[np.argsort(-events.time[indexes], kind="stable")]
        self._record_trades(events, indexes, rows[indexes])
        np.maximum.at(self.counters.last_event_at, rows[indexes], events.time[indexes])

        ticks = convert_to_ticks(events.time, self.origin)
        pairs = combine_hashes(events.user[indexes], events.listing[indexes])
        previous_ticks = self.last_counted_ticks.get(pairs)
        newer = np.flatnonzero(ticks[indexes] > previous_ticks)
        # Keep the first event of each pair, which is its newest.
        first_index_by_pair = KeyMap.from_arrays(pairs[newer[::-1]], newer[::-1])
        newer = newer[first_index_by_pair.get(pairs[newer]) == newer]
        indexes = indexes[newer]
        previous_ticks = previous_ticks[newer]

        # An event without a listing also tells when its user was active.
        users = self.users.get_or_add_codes(events.user)
        new_rows = np.full(len(rows), MISSING)
        new_pair_events = indexes[previous_ticks == MISSING]
        new_rows[new_pair_events] = rows[new_pair_events]
        np.add.at(self.counters.unique_user_count, rows[new_pair_events], np.int32(1))
        times = np.ascontiguousarray(events.time)
        types = np.ascontiguousarray(events.type)
        batch = EventBatch(users, times, ticks, types, new_rows)
        class_changes = self.users.record_events(batch, index)
        if len(class_changes.users):
            self._reweight_pairs(class_changes, index, relist_chains)

        ticks = ticks[indexes]
        self.last_counted_ticks.put(pairs[newer], ticks)
        classes = self.users.columns.user_class[users[indexes]]
        changes = CountChanges(ticks, classes, previous_ticks, classes)
        self._apply_changes(rows[indexes], changes, index, relist_chains)

    def _reweight_pairs(
        self, class_changes: ClassChanges, index: ListingIndex, relist_chains: RelistChains
    ) -> None:
        """Give the terms that have been counted for `class_changes.users` their new class."""
        pairs = self.users.get_pairs(class_changes.previous_last_pairs)
        listing_keys = index.content.key[pairs.rows]
        rows = index.get_rows(listing_keys)  # a listing may have moved, or been deleted
        kept = np.flatnonzero(rows != MISSING)
        user_indexes = pairs.user_indexes[kept]
        users = class_changes.users[user_indexes]
        pair_keys = combine_hashes(self.users.encoder.keys.values[users], listing_keys[kept])
        # `last_counted_ticks` lacks the listings that had ended at build time.
        ticks = np.maximum(self.last_counted_ticks.get(pair_keys), pairs.ticks[kept])
        changes = CountChanges(
            ticks=ticks,
            classes=self.users.columns.user_class[users],
            previous_ticks=ticks,
            previous_classes=class_changes.previous_classes[user_indexes],
        )
        self._apply_changes(rows[kept], changes, index, relist_chains)

    def _apply_changes(
        self, rows: Ints, changes: CountChanges, index: ListingIndex, relist_chains: RelistChains
    ) -> None:
        """Apply `changes` to the listings at `rows`, and to their chains and sellers."""
        counters = self.counters
        sellers = self.seller_table.values
        listing_counts = WeightedCounts(
            counters.listing_log_counts,
            counters.listing_unverified_weights,
            counters.listing_tick,
            _LISTING_HALF_LIVES,
        )
        chain_counts = WeightedCounts(
            counters.chain_log_decayed_counts,
            counters.chain_unverified_weights,
            counters.chain_tick,
            HALF_LIVES,
        )
        seller_counts = WeightedCounts(  # by seller code
            sellers.log_decayed_counts[1:],
            sellers.unverified_weights[1:],
            sellers.tick[1:],
            HALF_LIVES,
        )
        apply_count_changes(listing_counts, rows, changes)
        apply_count_changes(chain_counts, relist_chains.first_row[rows].astype(np.int64), changes)
        apply_count_changes(seller_counts, index.content.seller[rows].astype(np.int64), changes)
        affected_rows = np.concatenate([rows, relist_chains.get_latest_rows(rows)])
        self._update_trends(relist_chains, deduplicate_codes(affected_rows))
