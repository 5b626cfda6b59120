"""Top-k selection. Keys break ties, so a result never depends on the order of the rows."""

import numpy as np

from recommender.core.structures.arrays import DAY, Array, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import borrowing_kernel, jit_helper, kernel
from recommender.core.structures.masks import find_true_indexes

_NO_THRESHOLD = (-np.inf, -np.inf)
_MAX_POOL_GROWTH = 20


@borrowing_kernel
def insert_top_k(top_rows: Ints, top_scores: Floats, keys: Keys, row: int, score: float) -> float:
    """Insert `row` into `top_rows` and `top_scores`, shape (k,), sorted by descending score.

    Ties go to the smaller `keys[row]`; -1 marks an unused entry. Return the k-th score.
    """
    index = len(top_rows)
    while index > 0 and (
        score > top_scores[index - 1]
        or (
            score == top_scores[index - 1]
            and (top_rows[index - 1] < 0 or keys[row] < keys[top_rows[index - 1]])
        )
    ):
        index -= 1
        if index + 1 < len(top_rows):
            top_rows[index + 1] = top_rows[index]
            top_scores[index + 1] = top_scores[index]
    if index < len(top_rows):
        top_rows[index] = row
        top_scores[index] = score
    return float(top_scores[-1])


@kernel
def select_top_rows(rows: Ints, values: Floats, allowed: Mask, keys: Keys, count: int) -> Ints:
    """Return up to `count` allowed elements of the distinct `rows`, by descending value.

    `values`, `allowed` and `keys` are indexed by row.
    """
    top_rows = np.full(max(count, 1), -1, np.int64)
    top_scores = np.full(max(count, 1), -np.inf)
    threshold = -np.inf
    size = 0  # an insertion walks back from the end, so it is not shown the unused entries
    for row in rows:
        value = np.float64(values[np.uint64(row)])
        if value >= threshold and allowed[row]:
            size = min(size + 1, len(top_rows))
            insert_top_k(top_rows[:size], top_scores[:size], keys, row, value)
            threshold = top_scores[-1]
    return top_rows[top_rows >= 0][:count]


@jit_helper
def select_top_indexes(values: Floats, count: int) -> Ints:
    """Return the indexes of the `count` largest `values` above -inf. Ties go to the earlier."""
    # A kernel that another calls directly is compiled again for each constant argument.
    return _select_top_indexes(values, count)


@kernel
def _select_top_indexes(values: Floats, count: int) -> Ints:
    indexes = np.arange(len(values))
    top_indexes = np.full(count, -1, np.int64)
    top_scores = np.full(count, -np.inf)
    threshold = -np.inf
    for index in range(len(values)):
        if values[index] > threshold:
            score = np.float64(values[index])
            threshold = insert_top_k(top_indexes, top_scores, indexes, index, score)
    return top_indexes[top_indexes >= 0]


@jit_helper
def find_kth_largest(values: Floats, k: int) -> float:
    """Quickselect, for `k` from 1. It reorders `values`. `np.partition` takes 6 s to compile."""
    target = len(values) - k
    low = np.int64(0)
    high = len(values) - 1
    while low < high:
        pivot = values[target]
        left = low
        right = high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < target:
            low = left
        if target < left:
            high = right
    return float(values[target])


class TopKCache:
    """Answers top-k queries over values that rarely decrease, usually without a full scan.

    Invariant: the pool holds every unexpired row whose `(value, -key)` is at least the threshold.
    A result from the pool is therefore exact if its last row reaches the threshold.
    """

    SIZE = 1000  # rows in the pool after it is shrunk

    def __init__(self) -> None:
        self._pool: Ints = np.zeros(0, np.int64)
        self._pool_members: set[int] = set()
        self._threshold = _NO_THRESHOLD
        self._built_at = np.inf  # inf while the pool needs to be built

    def notify_changed(self, rows: Ints, values: Array) -> None:
        """Record that `values[rows]` are new or have changed."""
        if self._built_at == np.inf:
            return
        if new_rows := set(rows[values[rows] >= self._threshold[0]].tolist()) - self._pool_members:
            self._pool_members |= new_rows
            self._pool = np.concatenate([np.fromiter(new_rows, np.int64), self._pool])
            if len(self._pool) > _MAX_POOL_GROWTH * self.SIZE:  # no query has shrunk it
                self._built_at = np.inf

    def get_top_rows(
        self,
        values: Array,
        count: int,
        *,
        allowed: Mask,
        keys: Keys,
        expires_at: Times,
        now: float,
        first_row: int,
        finite_only: bool = False,
    ) -> Ints:
        """Return up to `count` allowed rows by descending value. All arrays are indexed by row.

        `allowed` must be false before `first_row`, and wherever `expires_at <= now`. With
        `finite_only`, rows whose value is -inf are left out.
        """
        if not self._built_at <= now < self._built_at + DAY:
            self._threshold = _NO_THRESHOLD
            self._built_at = now
            self._shrink_pool(np.flatnonzero(expires_at > now), values, keys)
        elif len(self._pool) >= 2 * self.SIZE:
            self._shrink_pool(self._pool, values, keys)

        def select_from(rows: Ints) -> Ints:
            rows = rows[values[rows] > -np.inf] if finite_only else rows
            return select_top_rows(rows, values, allowed, keys, count)

        rows = select_from(self._pool)
        has_every_finite_row = self._threshold[0] == -np.inf
        if self._threshold == _NO_THRESHOLD or not count or (finite_only and has_every_finite_row):
            return rows
        if len(rows) == count and _get_sort_key(rows[-1], values, keys) >= self._threshold:
            return rows
        if np.count_nonzero(expires_at[self._pool] > now) < self.SIZE // 2:
            self._built_at = np.inf
        return select_from(find_true_indexes(allowed, first_row))

    def _shrink_pool(self, rows: Ints, values: Floats, keys: Keys) -> None:
        """Keep the best SIZE of `rows`. The threshold never falls, so no other row reaches it."""
        excess_count = len(rows) - self.SIZE
        if excess_count > 0:
            row_values = values[rows]
            rows = rows[row_values >= np.partition(row_values, excess_count)[excess_count]]
        self._pool = rows[np.lexsort((keys[rows], -values[rows]))[: self.SIZE]]
        if excess_count > 0:
            self._threshold = max(self._threshold, _get_sort_key(self._pool[-1], values, keys))
        self._pool_members = set(self._pool.tolist())


def _get_sort_key(row: int, values: Floats, keys: Keys) -> tuple[float, float]:
    return values.item(row), -keys.item(row)
