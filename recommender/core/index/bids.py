"""Aggregates of the bids on each listing."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.structures.arrays import DAY, HOUR, Floats, Ints, Times, find_unique_values
from recommender.core.structures.compiled import jit_inline
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.table import Table

NO_BIDS = 0  # the entry that every listing without bids shares
_MAX_EXTENSION = HOUR / 2  # by which late bids usually prolong an auction


@jit_inline
def compute_bidding_day_remainder(first_bid_at: float, now: float) -> float:
    """Return the seconds until a whole number of days, and an extension, after `first_bid_at`.

    A lot without a scheduled end often closes then. The result is infinite without a bid.
    """
    if first_bid_at == np.inf:
        return np.inf
    return DAY - max(now - first_bid_at - _MAX_EXTENSION, 0) % DAY


@dataclass(frozen=True)
class BidColumns(Table):
    """Each value is -inf until there is such a bid, except that `first_bid_at` is inf."""

    top_amount: Floats
    first_bid_at: Times
    last_bid_at: Times
    last_unpriced_bid_at: Times  # of a bid without an amount

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` entries without bids."""
        return cls(
            top_amount=np.full(count, -np.inf),
            first_bid_at=np.full(count, np.inf),
            last_bid_at=np.full(count, -np.inf),
            last_unpriced_bid_at=np.full(count, -np.inf),
        )


@dataclass
class BidTable:
    """Most listings get no bid, so a listing gets an entry only with its first."""

    columns: GrowableArray[BidColumns] = field(
        default_factory=lambda: GrowableArray.from_values(BidColumns.create_empty(1))
    )

    @property
    def is_empty(self) -> bool:
        return self.columns.size == 1  # only the NO_BIDS entry

    def record_bids(self, entry_by_row: Ints, rows: Ints, times: Times, amounts: Floats) -> None:
        """Record a bid on each of `rows`, and write any new entries to `entry_by_row`.

        `times` and `amounts` are parallel to `rows`. An unknown amount is NaN.
        """
        new_rows = find_unique_values(rows[entry_by_row[rows] == NO_BIDS])
        entry_by_row[new_rows] = self.columns.size + np.arange(len(new_rows))
        self.columns.append(BidColumns.create_empty(len(new_rows)))
        columns = self.columns.values
        entries = entry_by_row[rows]
        is_unpriced = np.isnan(amounts)
        np.minimum.at(columns.first_bid_at, entries, times)
        np.maximum.at(columns.last_bid_at, entries, times)
        np.maximum.at(columns.last_unpriced_bid_at, entries[is_unpriced], times[is_unpriced])
        np.maximum.at(columns.top_amount, entries[~is_unpriced], amounts[~is_unpriced])
