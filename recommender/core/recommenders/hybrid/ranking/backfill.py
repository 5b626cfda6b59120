"""Adds candidates when the seller cap or de-duplication leaves a list short."""

import numpy as np

from recommender.core.index.seller_limit import PAGE_SIZE, compute_seller_cap
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.ranking.scoring import ScoredCandidates, score_candidates
from recommender.core.structures.arrays import Ints, find_unique_values
from recommender.core.structures.grouped_sums import deduplicate_codes

_MAX_ROUNDS = 5  # for each seller share


def backfill_selection(
    scored: ScoredCandidates, selection: Ints, size: int, post_purchase_rows: Ints
) -> tuple[ScoredCandidates, Ints]:
    """Add trending and new listings until `size` can be selected, or no more can be found.

    Return the extended candidates, and the candidate indexes that replace `selection`.
    """
    # Once the other sellers have run out, a full page matters more than the cap.
    request = scored.matrix.context.request
    for seller_share in sorted({request.seller_share, float(request.parameters.seller_share), 1.0}):
        for _ in range(_MAX_ROUNDS):
            if len(selection) == size:
                return scored, selection
            matrix = scored.matrix
            excluded_sellers = _find_capped_sellers(matrix, selection, size, seller_share)
            extra_rows = _find_extra_rows(matrix, selection, size, excluded_sellers)
            if len(extra_rows):
                rows = np.concatenate([matrix.rows, extra_rows])
                scored = score_candidates(matrix.context, rows, post_purchase_rows)
            if seller_share == request.seller_share:
                selection = scored.rerank(size)
            else:
                selection = scored.extend_selection(selection, size, seller_share)
            if not len(extra_rows):
                break
    return scored, selection


def _find_capped_sellers(
    matrix: FeatureMatrix, selection: Ints, size: int, seller_share: float
) -> Ints:
    """Return the sellers that have reached their cap on the incomplete page."""
    page_start = len(selection) // PAGE_SIZE * PAGE_SIZE
    seller_cap = compute_seller_cap(min(PAGE_SIZE, size - page_start), seller_share)
    sellers, counts = np.unique(matrix.columns.sellers[selection[page_start:]], return_counts=True)
    return np.compress(counts >= seller_cap, sellers)


def _find_extra_rows(
    matrix: FeatureMatrix, selection: Ints, size: int, excluded_sellers: Ints
) -> Ints:
    """Return trending and new rows that are not candidates yet, nor from `excluded_sellers`."""
    context = matrix.context
    index = context.index
    allowed = context.allowed.copy()
    allowed[matrix.rows] = False
    allowed[index.seller_postings.get_rows(excluded_sellers)] = False

    # The sellers of unselected candidates may have many duplicates, which would be drawn again.
    unselected_sellers = find_unique_values(np.delete(matrix.columns.sellers, selection))
    seller_rows = index.seller_postings.get_rows(unselected_sellers)
    seller_rows = seller_rows[allowed[seller_rows]]
    rows = np.concatenate([matrix.rows, seller_rows[np.argsort(index.content.key[seller_rows])]])
    _, first_of_each_product = np.unique(index.get_duplicate_keys(rows), return_index=True)
    allowed[np.delete(rows, first_of_each_product)] = False

    now = context.request.now
    trending_rows = context.state.activity.select_trending_rows(index, now, allowed, size)
    newest_rows = index.select_newest_rows(now, allowed, 2 * size)
    return deduplicate_codes(np.concatenate([trending_rows, newest_rows]))
