"""Point-in-time queries over the states of listings."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recommender.core.data.dataset import (
    MIN_RELISTING_DELAY,
    Dataset,
    Events,
    EventType,
    ListingFormat,
    Listings,
)
from recommender.core.data.sales import Sales
from recommender.core.data.trade_outcomes import (
    compute_top_bids,
    compute_trade_windows,
    find_first_times,
)
from recommender.core.structures.arrays import Array, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.table import Table


def find_last_occurrences(keys: Keys | Ints) -> Ints:
    """Return the index of the last occurrence of each distinct value of `keys`, in key order."""
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


def _fill_nan(values: Floats, defaults: Floats) -> Floats:
    return np.where(np.isnan(values), defaults, values)


def select_latest_states(states: Listings) -> Listings:
    """Return the last of each listing's `states`, sorted by key.

    A missing start price is filled with the asking price of the listing's first state.
    """
    if (states.key[1:] > states.key[:-1]).all():  # true of a Timeline's output; saves a copy
        return replace(states, start_price=compute_asking_prices(states))
    first_states = np.unique(states.key, return_index=True)[1]
    last_states = find_last_occurrences(states.key)
    first_prices = compute_asking_prices(states)[first_states]
    start_price = _fill_nan(states.start_price[last_states], first_prices)
    return replace(states[last_states], start_price=start_price)


def compute_asking_prices(listings: Listings) -> Floats:
    """Return the price of each of `listings` before any bid, or NaN if it is unknown."""
    fixed_price = np.where(is_priced_by_bids(listings), np.nan, listings.price)
    return _fill_nan(listings.start_price, fixed_price)


def is_priced_by_bids(listings: Listings) -> Mask:
    """Mark the auctions, and the listings that have a start price and no format."""
    is_implied = (listings.format == ListingFormat.UNKNOWN) & ~np.isnan(listings.start_price)
    mask: Mask = listings.is_auction | is_implied
    return mask


def _compute_closing_times(closed_at: Times, listing: Ints) -> Times:
    """For each state, return the minimum `closed_at` of it and its listing's later states.

    A closing thus applies even if it was reported late, and a reopening only from its own time.
    """
    times, rank = np.unique(closed_at, return_inverse=True)
    reverse_order = np.argsort(listing, kind="stable")[::-1]
    # The offset `listing * len(times)` restarts the running minimum at each listing.
    minimum = np.minimum.accumulate((listing * len(times) + rank)[reverse_order])
    rank[reverse_order] = minimum - listing[reverse_order] * len(times)
    return times[rank]


def is_relisting(old_listed_at: Times, new_listed_at: Times) -> Mask:
    """Return whether each change of listed_at starts a new run of the listing."""
    is_later = new_listed_at >= old_listed_at + MIN_RELISTING_DELAY
    mask: Mask = np.isfinite(old_listed_at) & is_later
    return mask


def find_run_starts(states: Listings) -> Mask:
    """Mark each listing's first state, and each that relists it with a later listed_at.

    `states` are grouped by listing, oldest first.
    """
    starts_run = np.ones(len(states), bool)
    is_relisted = is_relisting(states.listed_at[:-1], states.listed_at[1:])
    starts_run[1:] = (states.key[1:] != states.key[:-1]) | is_relisted
    return starts_run


def group_states(states: Listings) -> Listings:
    """Sort `states` by key, keeping each listing's states oldest first."""
    is_sorted = (states.key[1:] >= states.key[:-1]).all()
    return states if is_sorted else states[np.argsort(states.key, kind="stable")]


@dataclass(frozen=True)
class _Changes(Table):
    listing: Ints  # index among the distinct listings
    time: Times
    state: Ints  # index of the state that begins, or -1
    price: Floats  # the state's own price, or NaN
    bid_amount: Floats  # NaN unless the change is a bid


def _build_changes(listing: Ints, time: Times, **columns: Array) -> _Changes:
    unknown = np.full(len(listing), np.nan)
    defaults = _Changes(listing, time, np.full(len(listing), -1), unknown, unknown)
    return replace(defaults, **columns)


class Timeline:
    """Every change to every listing, sorted by the time at which it became known.

    A change is a listing's creation, a revision, a bid that moves its price, or its closing.
    An auction's stored price may be the final one, so it applies only from its `updated_at`.
    Likewise, a first state's quantity of 0 is unknown until the listing sold out.
    """

    def __init__(self, dataset: Dataset) -> None:
        states = group_states(dataset.listings)
        self._states = states
        keys, first_state, listing = np.unique(states.key, return_index=True, return_inverse=True)
        starts_run = find_run_starts(states)
        run = np.cumsum(starts_run) - 1
        # Within a run, a correction to listed_at applies to the earlier states too.
        self._listed_at = states.listed_at[find_last_occurrences(run)][run]
        self._first_listed_at = self._listed_at[first_state]
        windows = compute_trade_windows(states, starts_run, self._listed_at)
        listing_by_key = KeyMap.from_arrays(keys, np.arange(len(keys)))

        trades = dataset.select_events(lambda events: events.is_trade)
        purchases = _select_trades(trades, EventType.PURCHASE, listing_by_key)
        sold_at = find_first_times(purchases.listing, purchases.time, listing, windows.sales_from)
        # A request at the time of the purchase does not yet see it.
        sold_at = np.nextafter(sold_at, np.inf)
        self._closed_at = np.minimum(_compute_closing_times(states.closed_at, listing), sold_at)
        self._sold_out_at = _estimate_sold_out_times(states, first_state, purchases)
        self._keys = keys
        self._first_state = first_state.astype(np.int32)
        sold_out_at = np.where(np.isfinite(self._sold_out_at), self._sold_out_at, states.live_until)
        ended_at = np.minimum(np.minimum(states.ends_at, self._closed_at), sold_out_at)
        self.sales = Sales.concatenate(
            [
                Sales.from_states(states, starts_run, ended_at),
                Sales.from_purchases(keys[purchases.listing], purchases.time, purchases.bid_amount),
            ]
        )

        is_auction = is_priced_by_bids(states) | (states.format == ListingFormat.DUTCH)
        opening_price = np.where(is_auction, states.start_price, states.price)
        self._start_price = _fill_nan(states.start_price, opening_price[starts_run][run])

        initial_price = np.where(is_auction[first_state], np.nan, states.price[first_state])
        creations = _build_changes(
            listing[first_state], self._first_listed_at, state=first_state, price=initial_price
        )
        bids = _select_trades(trades, EventType.BID, listing_by_key)
        del trades
        revised = np.flatnonzero(np.isfinite(states.valid_from))
        revisions = _build_changes(
            listing[revised],
            np.maximum(states.valid_from, self._listed_at)[revised],
            state=revised,
            price=states.price[revised],
        )
        closed = np.flatnonzero(np.isfinite(self._closed_at))
        closings = _build_changes(listing[closed], np.nextafter(self._closed_at[closed], -np.inf))
        sold_out = np.flatnonzero(np.isfinite(self._sold_out_at))
        sellouts = _build_changes(
            listing[sold_out], np.nextafter(self._sold_out_at[sold_out], -np.inf)
        )
        # Changes with equal times apply in this order.
        changes = [creations, bids[~np.isnan(bids.bid_amount)], revisions, closings, sellouts]
        self._sort_changes(_Changes.concatenate(changes), windows.bids_from, first_state)

    def without_descriptions(self) -> Self:
        """Return a timeline that shares this one's arrays, but whose descriptions are empty."""
        timeline = copy(self)
        no_text = np.broadcast_to(np.array("", object), len(self._states))
        timeline._states = replace(self._states, description=no_text)
        return timeline

    def _sort_changes(self, changes: _Changes, bids_from: Times, first_state: Ints) -> None:
        """Store `changes` by time, each with the state and the price that hold after it."""
        time = np.maximum(changes.time, self._first_listed_at[changes.listing])
        order = np.lexsort((time, changes.listing))
        changes = changes[order]
        time = time[order]
        # States are numbered by listing and then by age, so the greatest so far is the current.
        state = np.maximum.accumulate(changes.state)
        sets_state = changes.state == state
        price = changes.price[np.maximum.accumulate(np.where(sets_state, np.arange(len(state)), 0))]
        top_bid = compute_top_bids(
            changes.listing, changes.time, changes.bid_amount, bids_from[state]
        )
        price = np.fmax(price, top_bid)
        is_opening = np.isnan(price) & (state == first_state[changes.listing])
        price[is_opening] = self._start_price[state[is_opening]]

        time_order = np.argsort(time, kind="stable")
        self._change_listing = changes.listing[time_order].astype(np.int32)
        self._change_time = time[time_order]
        self._change_state = state[time_order].astype(np.int32)
        self._change_price = price[time_order]

    def count_listings(self, now: float) -> int:
        """Return the number of listings that were posted before `now`."""
        return int(np.count_nonzero(self._first_listed_at < now))

    def get_listings_at(self, now: float) -> Listings:
        """Return the state at `now` of every listing posted before it, including ended ones."""
        return self.get_changed_listings(-np.inf, now)

    def get_states_before(self, keys: Keys, times: Times) -> Listings:
        """Return the state of each of the distinct, known `keys` just before its own time.

        `price` is as it stood then, or NaN before the listing was posted. `start_price` is only
        ever the one that the site sent.
        """
        listing = self._keys.searchsorted(keys)
        time_by_listing = np.full(len(self._keys), -np.inf)
        time_by_listing[listing] = times
        earlier = np.flatnonzero(self._change_time < time_by_listing[self._change_listing])
        last_change = np.full(len(self._keys), -1)
        np.maximum.at(last_change, self._change_listing[earlier], earlier)
        changes = last_change[listing]
        state = np.where(changes >= 0, self._change_state[changes], self._first_state[listing])
        price = np.where(changes >= 0, self._change_price[changes], np.nan)
        return replace(self._states[state], price=price, sold_price=np.full(len(keys), np.nan))

    def get_changed_listings(self, since: float, now: float) -> Listings:
        """Return the state at `now` of each listing with a change in `[since, now)`."""
        start, stop = np.searchsorted(self._change_time, (since, now))
        last_changes = start + find_last_occurrences(self._change_listing[start:stop])
        state = self._change_state[last_changes]
        closed_at = self._closed_at[state]
        return replace(
            self._states[state],
            price=self._change_price[last_changes],
            start_price=self._start_price[state],
            sold_price=np.broadcast_to(np.nan, len(state)),
            quantity=np.where(self._sold_out_at[state] > now, np.nan, self._states.quantity[state]),
            listed_at=self._listed_at[state],
            closed_at=np.where(closed_at <= now, closed_at, np.inf),
        )


def _estimate_sold_out_times(states: Listings, first_state: Ints, purchases: _Changes) -> Times:
    """For each first state with quantity 0, return when the stock ran out. Others get -inf.

    That is its `valid_from`, else the last purchase before the next state, else its `closed_at`.
    """
    has_next_state = np.diff(first_state, append=len(states)) > 1
    superseded_at = np.full(len(first_state), np.inf)
    superseded_at[has_next_state] = states.valid_from[first_state[has_next_state] + 1]
    purchases = purchases[purchases.time < superseded_at[purchases.listing]]
    after_last_purchase = np.full(len(states), -np.inf)
    purchase_times = np.nextafter(purchases.time, np.inf)
    np.maximum.at(after_last_purchase, first_state[purchases.listing], purchase_times)

    indexes = first_state[states.quantity[first_state] == 0]
    estimates = np.array(
        [states.valid_from[indexes], after_last_purchase[indexes], states.closed_at[indexes]]
    )
    sold_out_at = np.full(len(states), -np.inf)
    sold_out_at[indexes] = np.select(list(np.isfinite(estimates)), list(estimates), -np.inf)
    return sold_out_at


def _select_trades(events: Events, event_type: EventType, listing_by_key: KeyMap) -> _Changes:
    """Return the events of `event_type` on known listings."""
    indexes = np.flatnonzero(events.type == event_type)
    listing = listing_by_key.get(events.listing[indexes])
    is_known = listing != MISSING
    indexes = indexes[is_known]
    return _build_changes(
        listing[is_known], events.time[indexes], bid_amount=events.amount[indexes]
    )
