"""Trains, by category, what buyers of a unique listing do next: turn elsewhere, or buy another."""

import numpy as np
from scipy import sparse

from recommender.core.data.dataset import EventType
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.collaborative_model import PurchasePatterns
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import KeyMap
from recommender.core.training.interactions import Interactions
from recommender.core.training.post_purchase_terms import train_post_purchase_terms
from recommender.core.training.sparse_products import build_incidence_matrix

_MIN_LIFT = 0.04  # in the share of a category's buyers who turn to the complement
_MIN_RELATIVE_LIFT = 0.4  # of the category's best complement
_REPURCHASE_WINDOW = 30 * DAY
# Pseudo-counts of buyers, which shrink a category's rate to the site's, and the site's to 0
_CATEGORY_SHRINKAGE = 10
_SITE_SHRINKAGE = 20


def train_purchase_patterns(
    state: ServingState, interactions: Interactions, term_matrix: sparse.csr_matrix
) -> PurchasePatterns:
    """`term_matrix` has shape (index rows, vocabulary terms)."""
    index = state.index
    is_purchase = interactions.type == EventType.PURCHASE
    purchases = np.flatnonzero(is_purchase & index.mutable.is_unique[interactions.row])
    if not len(purchases):
        return PurchasePatterns()
    category_keys = index.taxonomy.key_array
    return PurchasePatterns(
        category_codes=KeyMap.from_arrays(category_keys[1:], np.arange(len(category_keys) - 1)),
        # UNCATEGORIZED, which is code 0, moves to the end and serves as the padding entry.
        complement_keys=np.roll(_find_complement_keys(state, interactions), -1, axis=0),
        repurchase_rates=np.roll(
            _compute_repurchase_rates(state, interactions, purchases, term_matrix), -1
        ),
    )


def _find_complement_keys(state: ServingState, interactions: Interactions) -> Keys:
    """Return the keys of each category code's complements, padded with NO_KEY."""
    index = state.index
    category_keys = index.taxonomy.key_array
    rows = np.flatnonzero(index.content.category != UNCATEGORIZED)
    shape = len(index), len(category_keys)
    category_matrix = build_incidence_matrix(rows, index.content.category[rows], shape)
    table = train_post_purchase_terms(index, interactions, category_matrix)
    min_lifts = np.maximum(_MIN_RELATIVE_LIFT * table.weights[:, :1], _MIN_LIFT)
    return np.where(table.weights >= min_lifts, category_keys[table.codes], NO_KEY)[:-1]


def _compute_repurchase_rates(
    state: ServingState, interactions: Interactions, purchases: Ints, term_matrix: sparse.csr_matrix
) -> Floats:
    """Return, by category code, the share of the buyers of `purchases` who soon bought another.

    Without a category, the two titles must share a term.
    """
    category_by_row = state.index.content.category
    order = np.lexsort((category_by_row[interactions.row[purchases]], interactions.user[purchases]))
    purchases = purchases[order]
    rows = interactions.row[purchases]
    categories = category_by_row[rows]
    shares_term = term_matrix[rows[:-1]].multiply(term_matrix[rows[1:]]).getnnz(axis=1) > 0
    is_same_buyer = (np.diff(interactions.user[purchases]) == 0) & (np.diff(categories) == 0)
    is_repeated = (
        is_same_buyer
        & (np.diff(rows) != 0)
        & (np.diff(interactions.time[purchases]) < _REPURCHASE_WINDOW)
        & (shares_term | (categories[:-1] != UNCATEGORIZED))
    )
    first_purchases = np.flatnonzero(np.append(True, ~is_same_buyer))
    buyer_categories = categories[first_purchases]
    is_repeat_buyer = np.logical_or.reduceat(np.append(is_repeated, False), first_purchases)

    category_count = len(state.index.taxonomy.keys)
    site_rate = is_repeat_buyer.sum() / (len(first_purchases) + _SITE_SHRINKAGE)
    repeat_counts = np.bincount(buyer_categories, is_repeat_buyer, category_count)
    buyer_counts = np.bincount(buyer_categories, minlength=category_count)
    rates = (repeat_counts + _CATEGORY_SHRINKAGE * site_rate) / (buyer_counts + _CATEGORY_SHRINKAGE)
    return np.asarray(rates, np.float32)
