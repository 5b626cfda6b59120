"""The listings, sellers and users whose traffic the popularity counters discount the most."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from recommender.core.index.activity import ActivityIndex
from recommender.core.index.ticks import ORIGIN_TICK
from recommender.core.index.user_trust import WEIGHT_BY_CLASS, UserClass
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import MISSING
from recommender.models import Event, Listing
from recommender.services.diagnostics.lookups import load_listings_by_key
from recommender.services.live import live

MAX_ROW_COUNT = 20  # of each table
MIN_DISCOUNTED_COUNT = 8  # users, for a listing or a seller to be suspected
_MAX_RELATIVE_SHARE = 0.5  # of its users that count, relative to that share on the whole site
_MAX_SCANNED_EVENTS = 20_000  # to find the ids of the suspected users
_SUSPECTED_CLASSES = (UserClass.CRAWLER, UserClass.SINGLE_SELLER)


class ClassWeight(NamedTuple):
    name: str
    weight: float


class UserCounts(NamedTuple):
    total: int  # distinct users; for several listings, the sum over them
    counted: float  # what they are worth to popularity

    @property
    def counted_share(self) -> float:
        return min(self.counted / self.total, 1) if self.total else 1


class SuspectedUser(NamedTuple):
    user_id: str
    user_class: ClassWeight
    listing_count: int
    last_event_at: datetime


class TrafficSuspects(NamedTuple):
    """Listings and sellers are in order of discounted users, and users of opened listings."""

    user_count_by_class: dict[ClassWeight, int]
    site_counts: UserCounts  # of all live listings
    listings: list[tuple[Listing, UserCounts]]
    sellers: list[tuple[str, UserCounts]]
    users: list[SuspectedUser]


def describe_user_class(user_id: str) -> ClassWeight:
    with live() as replica:
        classes = replica.artifact.state.activity.users.get_classes(np.array([hash_id(user_id)]))
    return _describe_class(classes.item())


def count_listing_users(item_id: str) -> UserCounts | None:
    """Return None if the index does not hold `item_id`."""
    with live() as replica:
        if (row := replica.index.get_row(item_id)) == MISSING:
            return None
        totals, counted = _count_users(replica.artifact.state.activity, np.array([row]))
    return UserCounts(int(totals[0]), counted.item())


def find_traffic_suspects() -> TrafficSuspects:
    with live() as replica:
        replica.catch_up()
        state = replica.artifact.state
        activity = state.activity
        is_visited = activity.counters.unique_user_count > 0
        rows = np.flatnonzero(state.index.get_live_mask(time.time()) & is_visited)
        totals, counted = _count_users(activity, rows)
        keys = state.index.content.key[rows]
        sellers = state.index.content.seller[rows]
        class_counts = np.bincount(activity.users.columns.user_class, minlength=len(UserClass))
        user_by_key = _find_suspected_users(state)
    site_counts = UserCounts(int(totals.sum()), float(counted.sum()))
    counts_by_index = _select_suspects(totals, counted, site_counts)
    has_seller = sellers != MISSING
    seller_sums = (
        np.bincount(sellers[has_seller], values[has_seller]) for values in (totals, counted)
    )
    counts_by_seller = _select_suspects(next(seller_sums), next(seller_sums), site_counts)
    # The index has only hashes of seller ids, so each is read from one of its listings.
    example_keys = {seller: int(keys[np.argmax(sellers == seller)]) for seller in counts_by_seller}
    listings = load_listings_by_key([*keys[list(counts_by_index)].tolist(), *example_keys.values()])
    return TrafficSuspects(
        user_count_by_class={
            _describe_class(user_class): int(class_counts[user_class])
            for user_class in np.argsort(-WEIGHT_BY_CLASS, kind="stable").tolist()
        },
        site_counts=site_counts,
        listings=[
            (listing, counts)
            for index, counts in counts_by_index.items()
            if (listing := listings.get(int(keys[index])))
        ],
        sellers=[
            (listing.seller_id, counts)
            for seller, counts in counts_by_seller.items()
            if (listing := listings.get(example_keys[seller])) and listing.seller_id
        ],
        users=_load_user_ids(user_by_key),
    )


def _describe_class(user_class: int) -> ClassWeight:
    name = UserClass(user_class).name.lower().replace("_", "-")
    return ClassWeight(name, WEIGHT_BY_CLASS.item(user_class))


def _count_users(activity: ActivityIndex, rows: Ints) -> tuple[Floats, Floats]:
    """Return the fields of `UserCounts` for each of `rows`."""
    totals = activity.counters.unique_user_count[rows].astype(np.float64)
    return totals, totals - activity.compute_discounted_user_counts(rows)


def _select_suspects(totals: Floats, counted: Floats, site: UserCounts) -> dict[int, UserCounts]:
    """Return the counts by index, of those with many discounted users and a low counted share."""
    discounted = totals - counted
    max_counted = _MAX_RELATIVE_SHARE * site.counted_share * totals
    indexes = np.flatnonzero((discounted >= MIN_DISCOUNTED_COUNT) & (counted < max_counted))
    return {
        index: UserCounts(int(totals[index]), counted.item(index))
        for index in _select_largest(indexes, discounted).tolist()
    }


def _select_largest(indexes: Ints, values: Floats | Ints) -> Ints:
    return indexes[np.argsort(-values[indexes], kind="stable")[:MAX_ROW_COUNT]]


def _find_suspected_users(state: ServingState) -> dict[int, SuspectedUser]:
    """Return users by key, without their ids, which the index does not hold."""
    users = state.activity.users
    columns = users.columns
    codes = np.flatnonzero(np.isin(columns.user_class, _SUSPECTED_CLASSES))
    tick_offset = state.activity.origin - ORIGIN_TICK
    return {
        users.encoder.keys.values.item(code): SuspectedUser(
            user_id="",
            user_class=_describe_class(columns.user_class.item(code)),
            listing_count=columns.listing_count.item(code),
            last_event_at=datetime.fromtimestamp(columns.last_tick.item(code) + tick_offset, UTC),
        )
        for code in _select_largest(codes, columns.listing_count).tolist()
    }


def _load_user_ids(user_by_key: dict[int, SuspectedUser]) -> list[SuspectedUser]:
    """Find each id among the events in the second of the user's last one. Omit erased users."""
    if not user_by_key:
        return []
    conditions = (
        Q(
            timestamp__gte=user.last_event_at,
            timestamp__lt=user.last_event_at + timedelta(seconds=1),
        )
        for user in user_by_key.values()
    )
    events = Event.objects.exclude_erased().filter(Q(*conditions, _connector=Q.OR))
    user_ids = set(events.values_list("user_id", flat=True)[:_MAX_SCANNED_EVENTS])
    id_by_key = {hash_id(user_id): user_id for user_id in user_ids}
    return [
        user._replace(user_id=id_by_key[key])
        for key, user in user_by_key.items()
        if key in id_by_key
    ]
