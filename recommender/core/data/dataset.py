"""A marketplace's categories, listings and events as columns: the input of the engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Self

import numpy as np

from recommender.core.data.user_buckets import (
    BUCKET_COUNT,
    compute_user_buckets,
    group_buckets,
)
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask, Objects, Times
from recommender.core.structures.progress import track_progress
from recommender.core.structures.table import Table

if TYPE_CHECKING:
    from recommender.core.data.event_archive import EventArchive
    from recommender.core.text.title_cache import TitleCache

SESSION_GAP = 30 * 60.0  # seconds; see `sessions`
# Seconds. A smaller increase of listed_at is the same time, rounded differently by another source.
MIN_RELISTING_DELAY = 1.0
DESCRIPTION_PREFIX_LENGTH = 600  # the characters of a description that the engine reads

Pairs = tuple[tuple[str, str], ...]  # (name, value); a multi-valued name repeats


class EventType(IntEnum):
    """The values are stored, so append new types and never renumber."""

    VIEW = 0
    CATEGORY_VIEW = 1
    SEARCH = 2
    WATCH = 3
    BID = 4
    PURCHASE = 5
    IMPRESSION = 6
    CART = 7
    CONTACT = 8  # a message to the seller
    DISMISS = 9  # not interested
    UNWATCH = 10


TRADE_EVENT_TYPES = (EventType.BID, EventType.PURCHASE)
FEEDBACK_TYPES = (EventType.DISMISS, EventType.UNWATCH)  # see `feedback`
NON_INTERACTION_TYPES = (EventType.IMPRESSION, *FEEDBACK_TYPES)  # no evidence of interest
_IS_TRADE_BY_TYPE = np.isin(list(EventType), TRADE_EVENT_TYPES)
_IS_FEEDBACK_BY_TYPE = np.isin(list(EventType), FEEDBACK_TYPES)
_IS_INTERACTION_BY_TYPE = ~np.isin(list(EventType), NON_INTERACTION_TYPES)


class ListingFormat(IntEnum):
    UNKNOWN = 0
    ENGLISH = 1
    RESERVE = 2
    FIXED_PRICE = 3
    DUTCH = 4


AUCTION_FORMATS = (ListingFormat.ENGLISH, ListingFormat.RESERVE)  # always unique listings
BIDDABLE_FORMATS = (*AUCTION_FORMATS, ListingFormat.UNKNOWN)  # a bid can raise their price
_IS_AUCTION_BY_FORMAT = np.isin(list(ListingFormat), AUCTION_FORMATS)  # faster than np.isin


@dataclass(frozen=True)
class Category:
    category_id: str
    parent_id: str | None
    name: str


@dataclass(frozen=True)
class Listings(Table):
    """Each row is the complete state of a listing, from `valid_from` on.

    An unknown number is NaN, an unknown key NO_KEY, and an unknown string empty.
    """

    key: Keys  # hash of item_id
    item_id: Objects
    valid_from: Times  # the state's updated_at, or -inf
    title: Objects
    category: Keys
    seller: Keys
    listed_at: Times  # -inf: always
    ends_at: Times  # +inf: no limit
    closed_at: Times  # +inf: not closed
    promoted_until: Times  # -inf: not promoted
    price: Floats  # float64, like the six columns below
    start_price: Floats
    sold_price: Floats  # read it through `sales`, since it is known only from the listing's end
    quantity: Floats
    seller_rating: Floats
    latitude: Floats  # degrees
    longitude: Floats
    format: Ints  # int8 ListingFormat
    condition: Objects
    location: Objects
    attributes: Objects  # Pairs, sorted by name
    description: Objects  # plain text, up to DESCRIPTION_PREFIX_LENGTH
    embedding: Objects  # bytes: see `embedding_sketch`

    @property
    def is_auction(self) -> Mask:
        """Whether the format is one of AUCTION_FORMATS."""
        return _IS_AUCTION_BY_FORMAT.take(self.format)

    @property
    def is_unique(self) -> Mask:
        """Whether the listing is a single item, which one purchase closes."""
        mask: Mask = self.is_auction | (self.quantity == 1)
        return mask

    @property
    def live_until(self) -> Times:
        """The earlier of `ends_at` and `closed_at`, for each state.

        A state whose `quantity` is 0 is never live, so it ends no later than its `valid_from`.
        """
        live_until = np.minimum(self.ends_at, self.closed_at)
        return np.where(self.quantity == 0, np.minimum(live_until, self.valid_from), live_until)


@dataclass(frozen=True)
class TradeOutcomes(Table):
    """The effect of bids and purchases on the current state of each listing."""

    key: Keys
    top_bid: Floats  # NaN where no bid exceeds the price
    sold_at: Times  # +inf where no purchase has closed the listing


@dataclass(frozen=True)
class Events(Table):
    user: Keys
    time: Times
    type: Ints  # int8 EventType
    session: Keys  # hash of session_id, or NO_KEY
    listing: Keys
    category: Keys
    amount: Floats  # float64, NaN if unknown
    query: Objects  # string, empty if none
    filters: Objects  # Pairs, sorted by name

    @property
    def is_interaction(self) -> Mask:
        """Whether the event is evidence of interest: neither an impression nor feedback."""
        return _IS_INTERACTION_BY_TYPE[self.type]

    @property
    def is_trade(self) -> Mask:
        """Whether the event is a bid or a purchase."""
        return _IS_TRADE_BY_TYPE[self.type]

    def compute_sort_order(self, *tiebreaks: Keys) -> Ints:
        """Return the indexes that sort the events by time, independently of arrival order.

        Equal times are sorted by content, and then by `tiebreaks`, last one first.
        """
        order = self.time.argsort(kind="stable")
        sorted_times = self.time[order]
        if not (sorted_times[1:] == sorted_times[:-1]).any():
            return order
        return np.lexsort(
            (*tiebreaks, self.category, self.type, self.listing, self.user, self.time)
        )

    def sort_by_time(self) -> Self:
        """Return a copy in the order of `compute_sort_order`."""
        return self[self.compute_sort_order()]

    def drop_impressions(self) -> Self:
        """Return the interactions and the feedback."""
        is_impression = self.type == EventType.IMPRESSION
        return self[~is_impression] if is_impression.any() else self

    def select_interactions(self) -> Self:
        """Return the events that `is_interaction` marks."""
        is_interaction = self.is_interaction
        return self if is_interaction.all() else self[is_interaction]

    def select_feedback(self) -> Self:
        """Return the events of FEEDBACK_TYPES."""
        return self[np.flatnonzero(_IS_FEEDBACK_BY_TYPE[self.type])]

    def slice_by_time(self, start: float, stop: float) -> Self:
        """Return the events with `start <= time < stop`. They must be sorted by time."""
        start_index, stop_index = np.searchsorted(self.time, (start, stop))
        return self[start_index:stop_index]


def _create_title_cache() -> TitleCache:
    from recommender.core.text.title_cache import TitleCache  # the admin must not load numba

    return TitleCache()


@dataclass(frozen=True)
class Dataset:
    categories: Sequence[Category]
    listings: Listings  # every state of every listing; a listing's states are oldest first
    events: Events  # sorted by time
    user_ids: Mapping[int, str] = field(default_factory=dict)  # by key
    trade_outcomes: TradeOutcomes | None = None  # from the database; for serving, never replay
    archive: EventArchive | None = None  # the events that precede `events`, if the log is large
    title_cache: TitleCache = field(default_factory=_create_title_cache, compare=False)

    def iter_user_partitions(self) -> Iterator[Events]:
        """Yield all events, archived ones too, in unsorted parts that hold whole users.

        The archived ones come without their queries and filters.
        """
        buckets = compute_user_buckets(self.events.user)
        sizes = np.bincount(buckets, minlength=BUCKET_COUNT)
        if self.archive:
            sizes += self.archive.bucket_sizes
        for bucket_range in track_progress(group_buckets(sizes), "events"):
            is_member = (buckets >= bucket_range.start) & (buckets < bucket_range.stop)
            events = self.events[np.flatnonzero(is_member)]
            if self.archive:
                archived_events = self.archive.read_buckets(bucket_range, with_text=False)
                events = Events.concatenate([archived_events, events])
            yield events

    def iter_event_batches(self, *, with_text: bool = False) -> Iterator[Events]:
        """Yield the archived events in unsorted batches, and then `events`.

        Unless `with_text`, the archived ones come without their queries and filters.
        """
        if self.archive:
            for bucket_range in track_progress(
                group_buckets(self.archive.bucket_sizes), "older events"
            ):
                yield self.archive.read_buckets(bucket_range, with_text=with_text)
        yield self.events

    def select_events(
        self, predicate: Callable[[Events], Mask], *, with_text: bool = False
    ) -> Events:
        """Return the events of `iter_event_batches` that `predicate` marks, sorted by time."""
        batches = self.iter_event_batches(with_text=with_text)
        events = Events.concatenate([batch[np.flatnonzero(predicate(batch))] for batch in batches])
        return events.sort_by_time() if self.archive else events
