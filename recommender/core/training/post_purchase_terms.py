"""Trains the terms that buyers turn to after purchasing a unique listing."""

import numpy as np
from scipy import sparse

from recommender.core.data.dataset import EventType
from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.collaborative_model import (
    NeighborTable,
)
from recommender.core.structures.arrays import DAY, Ints
from recommender.core.training.interactions import Interactions
from recommender.core.training.sparse_products import build_incidence_matrix, compute_top_neighbors

_NEIGHBOR_COUNT = 6  # per purchased term
_CANDIDATE_COUNT = 10 * _NEIGHBOR_COUNT  # per purchased term, by co-occurrence count
_WINDOW_EVENTS = 30  # on each side of a purchase
_WINDOW_SECONDS = 30 * DAY
_MIN_PURCHASES = 3  # that support a pair of terms
_PURCHASE_BATCH_SIZE = 20_000


def train_post_purchase_terms(
    index: ListingIndex, interactions: Interactions, term_matrix: sparse.csr_matrix
) -> NeighborTable:
    """Return, by term, the terms that its buyers viewed after the purchase and not just before.

    `term_matrix` has shape (index rows, terms). Any property of a row can serve as a term.
    """
    order = np.argsort(interactions.user, kind="stable")
    users = interactions.user[order]
    rows = interactions.row[order]
    times = interactions.time[order]
    is_purchase = interactions.type[order] == EventType.PURCHASE
    purchases = np.flatnonzero(is_purchase & index.mutable.is_unique[rows])
    if not len(purchases):
        return NeighborTable()

    def build_window_terms(batch: Ints, offsets: Ints) -> sparse.csr_matrix:
        """Mark, for each purchase in `batch`, the terms of its buyer's events at `offsets`."""
        events = np.clip(batch[:, None] + offsets, 0, len(users) - 1)
        is_same_user = users[events] == users[batch, None]
        is_in_window = np.abs(times[events] - times[batch, None]) < _WINDOW_SECONDS
        purchase, offset = np.nonzero(is_same_user & is_in_window)
        shape = len(batch), term_matrix.shape[0]
        listings = build_incidence_matrix(purchase, rows[events[purchase, offset]], shape)
        return (listings @ term_matrix).sign()

    def build_new_terms(batch: Ints) -> sparse.csr_matrix:
        offsets = np.arange(_WINDOW_EVENTS)
        later_terms = build_window_terms(batch, offsets + 1)
        return (later_terms - build_window_terms(batch, -offsets)).maximum(0)

    batches = np.array_split(purchases, 1 + len(purchases) // _PURCHASE_BATCH_SIZE)
    new_terms = sparse.vstack([build_new_terms(batch) for batch in batches], "csr")
    return _select_by_lift(term_matrix[rows[purchases]].T.tocsr(), new_terms)


def _select_by_lift(
    purchased_terms: sparse.csr_matrix, new_terms: sparse.csr_matrix
) -> NeighborTable:
    """Rank `new_terms` (purchases, terms) for each of `purchased_terms` (terms, purchases).

    The lift is the share of a term's purchases that a new term followed, minus its share of all
    other purchases.
    """
    candidates = compute_top_neighbors(purchased_terms, new_terms, _CANDIDATE_COUNT)
    # The other terms, which are most of a large vocabulary, cannot reach _MIN_PURCHASES.
    terms = np.flatnonzero(candidates.weights[:, 0] >= _MIN_PURCHASES)
    pair_counts = candidates.weights[terms]
    codes = candidates.codes[terms]
    purchase_counts = purchased_terms.getnnz(axis=1)[terms, None]
    other_pair_counts = np.asarray(new_terms.sum(axis=0)).ravel()[codes] - pair_counts
    other_purchase_counts = new_terms.shape[0] - purchase_counts
    share = pair_counts / (purchase_counts + _MIN_PURCHASES)
    lift = share - other_pair_counts / (other_purchase_counts + 1)
    lift = np.where((pair_counts >= _MIN_PURCHASES) & (lift > 0), lift, 0)

    top_columns = np.argsort(-lift, axis=1, kind="stable")[:, :_NEIGHBOR_COUNT]
    top_lift = np.take_along_axis(lift, top_columns, 1).astype(np.float32)
    shape = len(candidates.codes), _NEIGHBOR_COUNT
    table = NeighborTable(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    table.codes[terms] = np.where(top_lift > 0, np.take_along_axis(codes, top_columns, 1), -1)
    table.weights[terms] = top_lift
    return table
