"""Candidates for the side shelves, and their selection by category affinity."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import ref

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.serving_state import ServingState
from recommender.core.postprocessing.bargains import select_underpriced_rows
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.top_k import insert_top_k

MAX_ENDING_POOL_SIZE = 2000  # the listings that end soonest

# A user's affinity for a category
USER_CATEGORY = 2
RELATED_CATEGORY = 1
OTHER_CATEGORY = 0

ENDING_WINDOW = DAY
_POOL_TTL_SECONDS = 0.5


class ShelfCandidates(NamedTuple):
    """Rows in runs of one category, so that a selection can skip whole runs."""

    rows: Ints
    scores: Floats  # from 0 to 1, so they order only rows of equal affinity
    run_categories: Ints
    run_offsets: Ints  # the start of each run in `rows`, and then the end of the last


class RowFilter(NamedTuple):
    """A row passes if it is `allowed`, and its `valid_until` is after `now`."""

    allowed: Mask
    valid_until: Times
    now: float


@dataclass(frozen=True)
class CandidatePools:
    """The results of scanning the whole index, which requests share for a short time."""

    index: ref[ListingIndex]
    index_size: int
    created_at: float
    ending: ShelfCandidates
    promoted: ShelfCandidates
    underpriced_rows: Ints  # of those that end within ENDING_WINDOW


_cached_pools: list[CandidatePools] = []  # at most one


def get_candidate_pools(state: ServingState, now: float) -> CandidatePools:
    """Return the cached pools, or rebuild them if they have expired or the index has grown."""
    index = state.index
    for pools in _cached_pools:
        is_same_index = pools.index() is index and pools.index_size == len(index)
        if is_same_index and 0 <= now - pools.created_at < _POOL_TTL_SECONDS:
            return pools
    pools = _build_pools(state, now)
    _cached_pools[:] = [pools]
    return pools


def build_candidates(index: ListingIndex, rows: Ints, scores: Floats) -> ShelfCandidates:
    """Group `rows` into category runs. `scores` is parallel to `rows`, and from 0 to 1."""
    return ShelfCandidates(rows, scores, *_find_category_runs(rows, index.content.category))


def build_ending_candidates(index: ListingIndex, rows: Ints, now: float) -> ShelfCandidates:
    """Return those of `rows` that end within a day of `now`. The soonest scores highest."""
    rows = rows[index.mutable.ends_at[rows] <= now + ENDING_WINDOW]
    return build_candidates(index, rows, 1 - (index.mutable.ends_at[rows] - now) / ENDING_WINDOW)


def _build_pools(state: ServingState, now: float) -> CandidatePools:
    index = state.index
    start = index.base_start
    ends_at = index.mutable.ends_at
    is_live = index.get_live_mask(now)[start:]
    ending_rows = start + np.flatnonzero(is_live & (ends_at[start:] <= now + ENDING_WINDOW))
    underpriced_rows = select_underpriced_rows(state, ending_rows)
    if len(ending_rows) > MAX_ENDING_POOL_SIZE:
        soonest = np.argpartition(ends_at[ending_rows], MAX_ENDING_POOL_SIZE)
        ending_rows = ending_rows[soonest[:MAX_ENDING_POOL_SIZE]]
    promoted_rows = start + np.flatnonzero(is_live & (index.mutable.promoted_until[start:] > now))
    uniform_scores = index.content.key[promoted_rows] / 2.0**64 + 0.5  # keys are signed hashes
    return CandidatePools(
        index=ref(index),
        index_size=len(index),
        created_at=now,
        ending=build_ending_candidates(index, np.sort(ending_rows), now),
        promoted=build_candidates(index, promoted_rows, uniform_scores),
        underpriced_rows=underpriced_rows,
    )


@kernel
def select_by_affinity(
    candidates: ShelfCandidates,
    rotation_offset: float,
    category_affinity: Floats,
    row_filter: RowFilter,
    keys: Keys,
    count: int,
) -> tuple[Ints, Floats]:
    """Return the top `count` rows that pass `row_filter`, and their scores.

    A row's score is `category_affinity[category]` plus its candidate score, to which
    `rotation_offset`, from 0 to 1, is added with wraparound. Ties go to the smaller `keys[row]`.
    """
    rows, scores, run_categories, run_offsets = candidates
    allowed, valid_until, now = row_filter
    top_rows = np.full(count, -1, np.int64)
    top_scores = np.full(count, -np.inf)
    threshold = -np.inf
    for affinity in (USER_CATEGORY, RELATED_CATEGORY, OTHER_CATEGORY):
        if threshold > affinity + 1:
            break
        for run in range(len(run_categories)):
            if category_affinity[run_categories[run]] != affinity:
                continue
            for index in range(run_offsets[run], run_offsets[run + 1]):
                row = rows[index]
                rotated_score = scores[index] + rotation_offset
                score = affinity + rotated_score - (rotated_score > 1)
                if score >= threshold and allowed[row] and valid_until[row] > now:
                    threshold = insert_top_k(top_rows, top_scores, keys, row, score)
    filled_count = np.count_nonzero(top_rows >= 0)
    return top_rows[:filled_count], top_scores[:filled_count]


@kernel
def _find_category_runs(rows: Ints, category_by_row: Ints) -> tuple[Ints, Ints]:
    categories = np.empty(len(rows), np.int64)
    offsets = np.empty(len(rows) + 1, np.int64)
    run_count = 0
    for index, row in enumerate(rows):
        if not run_count or category_by_row[row] != categories[run_count - 1]:
            categories[run_count] = category_by_row[row]
            offsets[run_count] = index
            run_count += 1
    offsets[run_count] = len(rows)
    return categories[:run_count], offsets[: run_count + 1]
