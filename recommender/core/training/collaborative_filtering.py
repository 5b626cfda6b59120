"""Trains the collaborative model from the events on an index's listings."""

from collections.abc import Collection

import numpy as np
from scipy import linalg, sparse

from recommender.core.data.dataset import Events
from recommender.core.data.liveness import has_ended
from recommender.core.index.listing_index import ListingIndex
from recommender.core.model.collaborative_model import (
    CollaborativeModel,
    NeighborTable,
    PopularityPrior,
)
from recommender.core.model.ease import create_empty_ease_weights
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.training.associations import train_associations
from recommender.core.training.corpus import build_count_matrix
from recommender.core.training.factorization import train_latent_factors
from recommender.core.training.interactions import (
    Interactions,
    compute_recency_weights,
    encode_keys,
)
from recommender.core.training.post_purchase_terms import train_post_purchase_terms
from recommender.core.training.purchase_patterns import train_purchase_patterns
from recommender.core.training.sparse_products import build_incidence_matrix, compute_top_neighbors
from recommender.core.vectors.dense import QuantizedVectors

_MAX_BASKET_SIZE = 300  # more items in one user's day indicates a crawler
_COVISIT_NEIGHBOR_COUNT = 30
_MAX_NEIGHBOR_AGE = 7 * DAY  # since its end; an older item is nobody's co-visit neighbor
_MAX_EASE_ITEMS = 2200
_EASE_L2_PENALTY = 150

# Pseudo-counts that shrink a mean toward 0
_ITEM_SHRINKAGE = 2  # users or baskets
_PRIOR_SHRINKAGE = 5  # listings


def train_collaborative_model(
    state: ServingState, events: Events, tables: Collection[str], seed: int
) -> CollaborativeModel:
    """Train on those of `events`, sorted by time, whose listings are in `state`.

    The costly tables "covisit", "ease", "taste" and "related" stay empty unless `tables` has them.
    """
    index = state.index
    interactions = Interactions.from_events(state, events)
    if interactions is None or not len(state.model.vocabulary):
        return CollaborativeModel()
    term_matrix = _build_term_matrix(index)
    latent_factors = None
    if "taste" in tables:  # first, because it needs the most memory
        latent_factors = train_latent_factors(index, interactions, term_matrix, seed)

    days = (interactions.time // DAY).astype(np.int64)
    baskets = encode_keys(combine_hashes(interactions.user, days))
    has_item = interactions.item_index != MISSING
    shape = interactions.item_count, int(baskets.max()) + 1
    matrix = build_incidence_matrix(interactions.item_index[has_item], baskets[has_item], shape)
    basket_counts = matrix.getnnz(axis=1)
    user_counts = interactions.item_user_counts
    repeat_rate = (basket_counts - user_counts) / (user_counts + _ITEM_SHRINKAGE)
    mean_basket_share = matrix @ (1 / np.bincount(baskets)) / (basket_counts + _ITEM_SHRINKAGE)

    covisits = (
        _train_covisits(state, interactions, matrix) if "covisit" in tables else NeighborTable()
    )
    ease_weights = _train_ease(interactions) if "ease" in tables else create_empty_ease_weights()
    associations = (
        train_associations(state, interactions, baskets, term_matrix) if "related" in tables else {}
    )
    return CollaborativeModel(
        item_index_by_key=_map_keys_to_items(state, interactions),
        repeat_rate=_append_zero(repeat_rate),
        mean_basket_share=_append_zero(mean_basket_share),
        covisits=covisits,
        ease_weights=ease_weights,
        post_purchase_terms=train_post_purchase_terms(index, interactions, term_matrix),
        purchase_patterns=train_purchase_patterns(state, interactions, term_matrix),
        popularity_prior=_train_popularity_prior(state, interactions, term_matrix),
        latent_factors=latent_factors,
        associations=associations,
    )


def _append_zero(values: Floats) -> Floats:
    return np.append(values, 0).astype(np.float32)


def _build_term_matrix(index: ListingIndex) -> sparse.csr_matrix:
    """Return the titles' term counts, with shape (index rows, vocabulary terms)."""
    codes = np.arange(len(index.title_terms.encoder))
    codes[len(index.vocabulary) :] = -1
    codes[index.vocabulary.get_idf(codes) == 0] = -1  # filler
    return build_count_matrix(index.title_terms.row_terms.remap_codes(codes), len(index.vocabulary))


def _map_keys_to_items(state: ServingState, interactions: Interactions) -> KeyMap:
    item_index_by_row = interactions.item_index_by_chain[state.relist_chains.first_row]
    rows = np.flatnonzero(item_index_by_row != MISSING)
    return KeyMap.from_arrays(state.index.content.key[rows], item_index_by_row[rows])


def _train_covisits(
    state: ServingState, interactions: Interactions, basket_matrix: sparse.csr_matrix
) -> NeighborTable:
    """Compute YouTube's relatedness: shared baskets, normalized by both items' popularity.

    `basket_matrix` is binary, with shape (items, baskets).
    """
    latest_rows = state.relist_chains.get_latest_rows(interactions.item_chains)
    live_until = np.asarray(state.index.mutable.live_until[latest_rows])
    is_recent = ~has_ended(live_until, interactions.time[-1] - _MAX_NEIGHBOR_AGE)
    sizes = basket_matrix.getnnz(axis=0)
    basket_weights = np.where(sizes <= _MAX_BASKET_SIZE, np.maximum(sizes, 1) ** -0.5, 0)
    item_weights = (basket_matrix @ basket_weights + 1) ** -0.5
    left = sparse.diags(item_weights) @ basket_matrix @ sparse.diags(basket_weights)
    right = (sparse.diags(item_weights * is_recent) @ basket_matrix).T
    return compute_top_neighbors(left, right, _COVISIT_NEIGHBOR_COUNT)


def _train_ease(interactions: Interactions) -> QuantizedVectors:
    """Row `i` of the result is what an interaction with item `i` adds to each item's score."""
    item_count = min(interactions.item_count, _MAX_EASE_ITEMS)
    is_included = (interactions.item_index != MISSING) & (interactions.item_index < item_count)
    weights = compute_recency_weights(interactions.time)[is_included]
    coordinates = interactions.user[is_included], interactions.item_index[is_included]
    shape = interactions.user.max() + 1, item_count
    log_counts = sparse.csr_matrix((weights, coordinates), shape, np.float32).log1p()
    gram = (log_counts.T @ log_counts).toarray(order="C")
    gram[np.diag_indices(item_count)] += _EASE_L2_PENALTY
    # Cholesky in float32. np.linalg.inv would use LU in float64, at several times the cost.
    ease_weights = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    ease_weights /= -np.diag(ease_weights)
    np.fill_diagonal(ease_weights, 0)
    return QuantizedVectors.from_vectors(ease_weights)


def _train_popularity_prior(
    state: ServingState, interactions: Interactions, term_matrix: sparse.csr_matrix
) -> PopularityPrior:
    index = state.index
    was_listed = index.mutable.listed_at <= interactions.time[-1]
    rows = np.flatnonzero(was_listed & ~has_ended(index.mutable.live_until, interactions.time[0]))
    popularity = np.log1p(state.activity.compute_user_counts(rows))
    popularity -= popularity.mean() if len(rows) else 0
    postings = term_matrix[rows].T
    term_scores = (postings @ popularity) / (postings.getnnz(axis=1) + _PRIOR_SHRINKAGE)
    del postings
    row_group_keys = np.concatenate([index.get_seller_keys(rows), ~index.get_category_keys(rows)])
    group_keys, groups = np.unique(row_group_keys, return_inverse=True)
    group_sums = np.bincount(groups, np.tile(popularity, 2))
    return PopularityPrior(
        term_scores=_append_zero(term_scores),
        group_scores=_append_zero(group_sums / (np.bincount(groups) + _PRIOR_SHRINKAGE)),
        group_codes=KeyMap.from_arrays(group_keys, np.arange(len(group_keys))),
    )
