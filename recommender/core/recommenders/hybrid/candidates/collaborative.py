"""Candidates from the collaborative-filtering models."""

import numpy as np

from recommender.core.context.category_scan import compute_factor_cosines, select_top_scored_rows
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.top_k import select_top_indexes

_MIN_GAIN_PER_LISTING = 0.005 / 1_000_000  # for models whose size grows with the catalogue
_EASE_COUNT = 60
_COVISIT_COUNT = 30


class EaseGenerator(CandidateGenerator):
    """The allowed items with the highest positive EASE scores, apart from the user's own."""

    pruning = PruningPolicy(cost_rank=3)

    def generate_candidates(self, context: HybridContext) -> Ints:
        scores = context.aggregates.ease_scores.copy()
        own_items = context.aggregates.model_item_indices  # `revisits` retrieves them
        scores[own_items[(own_items >= 0) & (own_items < len(scores))]] = 0
        top_items = select_top_indexes(scores, _EASE_COUNT)
        rows = _find_allowed_rows(context, top_items[scores[top_items] > 0])
        if 2 * np.count_nonzero(rows < 0) < _EASE_COUNT:
            return rows
        # Ended or filtered listings fill most of the top.
        items = (scores > 0).nonzero()[0]
        rows = _find_allowed_rows(context, items)
        return rows[select_top_indexes(np.where(rows < 0, -np.inf, scores[items]), _EASE_COUNT)]


class CovisitGenerator(CandidateGenerator):
    """The listings most co-visited with the user's recent history, and with the long-term one."""

    pruning = PruningPolicy(cost_rank=6, min_gain_per_listing=_MIN_GAIN_PER_LISTING)

    def generate_candidates(self, context: HybridContext) -> Ints:
        state = context.state
        covisit_scores = context.aggregates.covisit_scores
        rows = state.row_mapping.get_latest_rows(state.relist_chains, covisit_scores.codes)
        keys = context.index.content.key
        return _select_covisited_rows(rows, covisit_scores.sums, context.allowed, keys)


class LatentFactorGenerator(CandidateGenerator):
    """The listings in the user's top categories that are nearest to the user's latent factors."""

    pruning = PruningPolicy(cost_rank=7, min_gain_per_listing=_MIN_GAIN_PER_LISTING)

    def generate_candidates(self, context: HybridContext) -> Ints:
        factors = context.state.row_mapping.listing_factors
        if factors is None:
            return NO_CANDIDATES
        rows = context.top_category_rows
        cosines = compute_factor_cosines(factors.values, rows, context.aggregates.user_factors)
        return _select_top_by_each_score(context, rows, cosines, count=25)


@kernel
def _select_covisited_rows(rows: Ints, sums: Floats, allowed: Mask, keys: Keys) -> Ints:
    """Concatenate the top allowed `rows`, which may be -1, by each column of `sums`."""
    selection = np.empty(sums.shape[1] * _COVISIT_COUNT, np.int64)
    count = 0
    scores = np.empty(len(rows), np.float32)
    for column in range(sums.shape[1]):
        for group, row in enumerate(rows):
            scores[group] = sums[group, column] * ((row >= 0) & allowed[row])
        for row in select_top_scored_rows(rows, scores, keys, _COVISIT_COUNT):
            selection[count] = row
            count += 1
    return selection[:count]


def _find_allowed_rows(context: HybridContext, model_item_indices: Ints) -> Ints:
    """Return the latest row of each model item, or -1 where that row is not allowed."""
    state = context.state
    rows = state.row_mapping.get_latest_rows(state.relist_chains, model_item_indices)
    return np.where(context.allowed[rows], rows, -1)


def _select_top_by_each_score(
    context: HybridContext, rows: Ints, scores: Floats, count: int
) -> Ints:
    """Concatenate the top `count` of `rows` by each row of `scores` (score_count, row_count)."""
    keys = context.index.content.key
    return np.concatenate([select_top_scored_rows(rows, values, keys, count) for values in scores])
