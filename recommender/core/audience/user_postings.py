"""The users of each listing: the inverse of `UserTrustIndex.pairs`, which is linked by user."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.index.user_trust import UserTrustIndex
from recommender.core.structures.arrays import Ints
from recommender.core.structures.progress import iter_batch_slices
from recommender.core.structures.table import Table

_BUILD_BATCH_SIZE = 10_000  # users; bounds the memory of a build


@dataclass(frozen=True)
class Visits(Table):
    """Distinct pairs of a user and a listing."""

    users: Ints  # codes of `UserTrustIndex.encoder`
    listings: Ints  # indexes into the rows that were requested
    ticks: Ints  # of one of the pair's events


@dataclass(frozen=True)
class UserPostings:
    """Built with an index and never updated, so its mapped pages are shared and clean.

    Later pairs are read from the users' linked lists. `UserPostings()` reads all pairs that way.
    """

    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))  # by row
    entries: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int32))  # user code, tick

    @classmethod
    def build(cls, users: UserTrustIndex) -> Self:
        """Sort the pairs by row with a counting sort, which needs no copy of all of them."""
        counts = np.zeros(users.pair_rows.max(initial=-1) + 1, np.int64)
        np.add.at(counts, users.pair_rows, 1)
        offsets = np.append(0, np.cumsum(counts))
        next_entries = offsets.copy()  # by row
        entries = np.empty((users.pairs.size, 2), np.int32)
        for batch in iter_batch_slices(users.user_table.size, _BUILD_BATCH_SIZE, "users"):
            pairs = users.get_pairs(users.columns.last_pair[batch])
            order = pairs.rows.argsort()
            rows, starts, counts = np.unique(
                pairs.rows[order], return_index=True, return_counts=True
            )
            indexes = np.repeat(next_entries[rows] - starts, counts) + np.arange(len(order))
            entries[indexes, 0] = batch.start + pairs.user_indexes[order]
            entries[indexes, 1] = pairs.ticks[order]
            next_entries[rows] += counts
        return cls(offsets, entries)

    def get_visits(self, users: UserTrustIndex, rows: Ints) -> Visits:
        """Return every pair of `users` on one of the distinct `rows`."""
        return Visits.concatenate(
            [self._get_stored_visits(rows), self._get_new_visits(users, rows)]
        )

    def _get_stored_visits(self, rows: Ints) -> Visits:
        starts = self.offsets.take(rows, mode="clip")
        counts = self.offsets.take(rows + 1, mode="clip") - starts
        indexes = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        entries = self.entries.take(indexes, axis=0)
        return Visits(entries[:, 0], np.repeat(np.arange(len(rows)), counts), entries[:, 1])

    def _get_new_visits(self, users: UserTrustIndex, rows: Ints) -> Visits:
        first_pair = len(self.entries)
        active_users = np.flatnonzero(users.columns.last_pair >= first_pair)
        pairs = users.get_pairs(users.columns.last_pair[active_users], first_pair)
        matches = np.flatnonzero(np.isin(pairs.rows, rows, kind="table"))
        order = rows.argsort()
        listings = order[rows.searchsorted(pairs.rows[matches], sorter=order)]
        return Visits(active_users[pairs.user_indexes[matches]], listings, pairs.ticks[matches])
