"""What listings sold for, and from when each price was known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.structures.arrays import Floats, Keys, Mask, Times
from recommender.core.structures.table import Table

MAX_TRAINING_SALE_COUNT = 40_000  # the latest ones


@dataclass(frozen=True)
class Sales(Table):
    """Records of sales. A listing may have several, of which `select_known` picks one."""

    key: Keys
    price: Floats  # NaN retracts the listing's earlier `sold_price`
    sold_at: Times
    known_at: Times
    is_reported: Mask  # from `sold_price`, not from a purchase

    @classmethod
    def from_purchases(cls, keys: Keys, times: Times, amounts: Floats) -> Self:
        """Return the purchases that have a positive amount."""
        return cls(keys, amounts, times, times, np.zeros(len(keys), bool))[amounts > 0]

    @classmethod
    def from_states(cls, states: Listings, starts_run: Mask, ended_at: Times) -> Self:
        """Return the `sold_price` of each of `states` that held at or after its `ended_at`.

        `states` are grouped by listing, oldest first, and `starts_run` marks first states and
        relistings. A price that a relisting inherits from the previous run is not a new sale.
        """
        has_price = states.sold_price > 0
        rows = np.flatnonzero(has_price | (np.roll(has_price, 1) & ~starts_run))
        is_first = np.append(True, states.key[1:] != states.key[:-1])
        run_starts = np.flatnonzero(starts_run)
        run_start = run_starts[run_starts.searchsorted(rows, "right") - 1]
        prices = np.where(has_price[rows], states.sold_price[rows], np.nan)
        inherited = np.where(is_first[run_start], np.nan, states.sold_price[run_start - 1])
        is_retraction = np.isnan(prices)
        is_new = np.where(is_retraction, states.sold_price[rows - 1], prices) != inherited

        valid_from = np.where(is_first[rows], -np.inf, states.valid_from[rows])
        next_rows = (rows + 1) % max(len(states), 1)
        valid_until = np.where(is_first[next_rows], np.inf, states.valid_from[next_rows])
        sold_at = ended_at[rows]
        known_at = np.where(is_retraction, valid_from, np.maximum(valid_from, sold_at))
        is_valid = is_new & (known_at < valid_until) & (is_retraction | np.isfinite(sold_at))
        return cls(states.key[rows], prices, sold_at, known_at, np.ones(len(rows), bool))[is_valid]

    def shift_times(self, seconds: float) -> Self:
        return replace(self, sold_at=self.sold_at + seconds, known_at=self.known_at + seconds)

    def select_known(self, now: float) -> Self:
        """Return one sale for each listing that was known to have sold before `now`, oldest first.

        It is the latest `sold_price`, or else the latest purchase.
        """
        sales = self[self.known_at < now]
        sales = sales[np.lexsort((sales.price, sales.known_at, sales.is_reported, sales.key))]
        sales = sales[np.diff(sales.key, append=~sales.key[-1:]) != 0]
        sales = sales[sales.price > 0]
        return sales[np.argsort(sales.sold_at, kind="stable")]
