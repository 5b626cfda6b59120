"""Classifies users by their events, so that ids which cost nothing to create count for little.

A class depends on the set of a user's events, not on their order or batching. Each user's listings
are kept, so that the counters can be corrected when the class changes.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from recommender.core.data.dataset import TRADE_EVENT_TYPES, EventType
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.ticks import MAX_TICK
from recommender.core.structures.arrays import DAY, Ints, Keys, Times
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import mark_anonymous_keys
from recommender.core.structures.key_encoder import KeyEncoder
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.table import Table


class UserClass(IntEnum):
    """Every class but ESTABLISHED is unverified. See `_classify_user` for the rules."""

    FRESH = 0
    ENGAGED = 1
    ESTABLISHED = 2
    SINGLE_SELLER = 3
    CRAWLER = 4


WEIGHT_BY_CLASS = np.array([0.05, 0.25, 1.0, 0.05, 0.002])

_INTENT_EVENT_TYPES = (EventType.WATCH, EventType.CART, EventType.CONTACT)
_MIN_ENGAGED_SECONDS = 60  # between a user's first and last event
_MIN_ESTABLISHED_SECONDS = DAY
_MIN_SINGLE_SELLER_LISTINGS = 5
_MAX_DAILY_LISTINGS = 100  # distinct listings, as a mean over the user's active days
_MAX_DAILY_LISTINGS_WITH_TRADE = 1000
_DAY_BIT_COUNT = 64

# Bits of `UserColumns.flags`
_HAS_TRADE = 1
_HAS_INTENT = 2
_HAS_SEVERAL_SELLERS = 4
_IS_ANONYMOUS = 8  # the id bypassed the site's bot filters, so its age proves nothing
_FLAGS_BY_EVENT_TYPE = (
    _HAS_TRADE * np.isin(list(EventType), TRADE_EVENT_TYPES)
    + _HAS_INTENT * np.isin(list(EventType), _INTENT_EVENT_TYPES)
).astype(np.int8)


@dataclass(frozen=True)
class UserColumns(Table):
    first_tick: Ints
    last_tick: Ints
    day_bits: Ints  # bit `day % 64` is set for each UTC day with an event
    day_count: Ints  # the bits that are set
    flags: Ints
    listing_count: Ints
    seller: Ints  # of the first listing
    last_pair: Ints  # the head of the user's linked list in `UserTrustIndex.pairs`, or MISSING
    user_class: Ints

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` users without events."""
        return cls(
            first_tick=np.full(count, MAX_TICK, np.int32),
            last_tick=np.zeros(count, np.int32),
            day_bits=np.zeros(count, np.int64),
            day_count=np.zeros(count, np.int8),
            flags=np.zeros(count, np.int8),
            listing_count=np.zeros(count, np.int32),
            seller=np.full(count, MISSING, np.int32),
            last_pair=np.full(count, MISSING, np.int32),
            user_class=np.full(count, UserClass.FRESH, np.int8),
        )


class _UserArrays(NamedTuple):
    """`UserColumns`, as a kernel's argument."""

    first_tick: Ints
    last_tick: Ints
    day_bits: Ints
    day_count: Ints
    flags: Ints
    listing_count: Ints
    seller: Ints
    last_pair: Ints
    user_class: Ints


class EventBatch(NamedTuple):
    """Parallel arrays, with an element for each event."""

    users: Ints  # from `UserTrustIndex.get_or_add_codes`
    times: Times
    ticks: Ints
    types: Ints
    new_rows: Ints  # the listing's row for one event of each new pair; otherwise MISSING


class UserPairs(NamedTuple):
    """Pairs of a user and a listing, as parallel arrays."""

    user_indexes: Ints  # into the argument of `UserTrustIndex.get_pairs`
    rows: Ints  # the listing's row when the pair was added
    ticks: Ints  # of the event that added the pair


class ClassChanges(NamedTuple):
    """The users whose class a batch changed, and who had listings before it."""

    users: Ints
    previous_classes: Ints
    previous_last_pairs: Ints


# Columns of `UserTrustIndex.pairs`
_PAIR_ROW, _PAIR_TICK, _NEXT_PAIR = range(3)


@dataclass
class UserTrustIndex:
    # The seller of most live listings at build time, if any. Its listings count as unrelated.
    dominant_seller: int = MISSING
    encoder: KeyEncoder = field(default_factory=KeyEncoder)
    user_table: GrowableArray[UserColumns] = field(
        default_factory=lambda: GrowableArray(UserColumns.create_empty(0))
    )
    pairs: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray(np.zeros((0, 3), np.int32))
    )

    @classmethod
    def create_empty(cls, index: ListingIndex) -> Self:
        sellers = index.content.seller[index.base_start :]
        counts = np.bincount(sellers[sellers != MISSING], minlength=1)
        return cls(int(counts.argmax()) if 2 * counts.max() > len(sellers) else MISSING)

    @property
    def columns(self) -> UserColumns:
        return self.user_table.values

    @property
    def pair_rows(self) -> Ints:
        """The listing's row of every pair."""
        return self.pairs.values[:, _PAIR_ROW]

    def get_classes(self, user_keys: Keys) -> Ints:
        """Return the `UserClass` of each of `user_keys`. A user without events is FRESH."""
        codes = self.encoder.codes.get(user_keys)
        classes = np.full(len(codes), UserClass.FRESH, np.int8)
        classes[codes != MISSING] = self.columns.user_class[codes[codes != MISSING]]
        return classes

    def get_or_add_codes(self, user_keys: Keys) -> Ints:
        codes = self.encoder.get_or_add_codes(user_keys)
        if new_user_count := len(self.encoder) - self.user_table.size:
            self.user_table.append(UserColumns.create_empty(new_user_count))
            is_new = codes >= self.user_table.size - new_user_count
            self.columns.flags[codes[is_new & mark_anonymous_keys(user_keys)]] = _IS_ANONYMOUS
        return codes

    def get_pairs(self, last_pairs: Ints, first_pair: int = 0) -> UserPairs:
        """Return the pairs from `first_pair` on, in the linked lists that start at `last_pairs`."""
        return _collect_pairs(self.pairs.values, last_pairs, first_pair)

    def record_events(self, batch: EventBatch, index: ListingIndex) -> ClassChanges:
        """Add `batch` to its users' records, and classify those users again."""
        first_pair = self.pairs.size
        self.pairs.append(np.empty((np.count_nonzero(batch.new_rows != MISSING), 3), np.int32))
        return _record_events(
            _UserArrays(*vars(self.columns).values()),
            batch,
            self.pairs.values,
            first_pair,
            index.content.seller,
            self.dominant_seller,
        )


@jit_inline
def _classify_user(columns: _UserArrays, user: int) -> UserClass:
    flags = columns.flags[user]
    listing_count = columns.listing_count[user]
    daily_limit = _MAX_DAILY_LISTINGS_WITH_TRADE if flags & _HAS_TRADE else _MAX_DAILY_LISTINGS
    if listing_count > daily_limit * columns.day_count[user]:
        return UserClass.CRAWLER
    has_several_sellers = flags & _HAS_SEVERAL_SELLERS != 0
    if listing_count >= _MIN_SINGLE_SELLER_LISTINGS and not has_several_sellers:
        return UserClass.SINGLE_SELLER
    duration = columns.last_tick[user] - columns.first_tick[user]
    is_returning = duration >= _MIN_ESTABLISHED_SECONDS and not flags & _IS_ANONYMOUS
    if flags & _HAS_TRADE or (has_several_sellers and is_returning):
        return UserClass.ESTABLISHED
    if (has_several_sellers or flags & _HAS_INTENT) and duration >= _MIN_ENGAGED_SECONDS:
        return UserClass.ENGAGED
    return UserClass.FRESH


@kernel
def _record_events(
    columns: _UserArrays,
    batch: EventBatch,
    pairs: Ints,
    first_pair: int,
    seller_by_row: Ints,
    dominant_seller: int,
) -> ClassChanges:
    """Fill `pairs[first_pair:]` with the new pairs of `batch`, and update `columns`."""
    previous_last_pairs = np.empty(len(batch.users), np.int32)
    pair = first_pair
    for event, user in enumerate(batch.users):
        previous_last_pairs[event] = columns.last_pair[user]
        tick = batch.ticks[event]
        if tick < columns.first_tick[user]:  # a write would copy a shared page
            columns.first_tick[user] = tick
        columns.last_tick[user] = max(columns.last_tick[user], tick)
        day_bit = 1 << (int(batch.times[event] // DAY) % _DAY_BIT_COUNT)
        if not columns.day_bits[user] & day_bit:
            columns.day_bits[user] |= day_bit
            columns.day_count[user] += 1
        columns.flags[user] |= _FLAGS_BY_EVENT_TYPE[batch.types[event]]
        row = batch.new_rows[event]
        if row == MISSING:
            continue
        seller = seller_by_row[row]
        if not columns.listing_count[user]:
            columns.seller[user] = seller
        elif seller != columns.seller[user] or seller in (MISSING, dominant_seller):
            columns.flags[user] |= _HAS_SEVERAL_SELLERS
        columns.listing_count[user] += 1
        pairs[pair, _PAIR_ROW] = row
        pairs[pair, _PAIR_TICK] = tick
        pairs[pair, _NEXT_PAIR] = columns.last_pair[user]
        columns.last_pair[user] = pair
        pair += 1

    # A change is found at the user's first event, whose `previous_last_pairs` precedes the batch.
    users = np.empty(len(batch.users), np.int64)
    previous_classes = np.empty(len(batch.users), np.int8)
    change_count = 0
    for event, user in enumerate(batch.users):
        user_class = _classify_user(columns, user).value
        if user_class != columns.user_class[user]:
            users[change_count] = user
            previous_classes[change_count] = columns.user_class[user]
            previous_last_pairs[change_count] = previous_last_pairs[event]
            change_count += previous_last_pairs[event] != MISSING
            columns.user_class[user] = user_class
    return ClassChanges(
        users[:change_count], previous_classes[:change_count], previous_last_pairs[:change_count]
    )


@kernel
def _collect_pairs(pairs: Ints, last_pairs: Ints, first_pair: int) -> UserPairs:
    count = 0
    for last_pair in last_pairs:
        pair = last_pair
        while pair >= first_pair:
            count += 1
            pair = pairs[pair, _NEXT_PAIR]
    result = UserPairs(
        np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    )
    count = 0
    for user_index, last_pair in enumerate(last_pairs):
        pair = last_pair
        while pair >= first_pair:
            result.user_indexes[count] = user_index
            result.rows[count] = pairs[pair, _PAIR_ROW]
            result.ticks[count] = pairs[pair, _PAIR_TICK]
            count += 1
            pair = pairs[pair, _NEXT_PAIR]
    return result
