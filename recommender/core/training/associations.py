"""Trains the lift tables of `related` from baskets: one user's listings of one day."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recommender.core.data.dataset import EventType
from recommender.core.data.liveness import has_ended
from recommender.core.data.names import RelatedKind
from recommender.core.data.timeline import find_last_occurrences
from recommender.core.index.relist_chains import MAX_RELIST_GAP
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.associations import Associations, LiftTable
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.training.interactions import Interactions, encode_keys
from recommender.core.training.sparse_products import build_incidence_matrix

_PURCHASE_TYPES = (EventType.PURCHASE, EventType.CART)
_MAX_EVENTS = 1_500_000  # the newest, of each kind
_MAX_BASKET_SIZE = 300  # more indicates a crawler
_FULL_WEIGHT_PARTNERS = 8  # in a larger basket, a pair's weight falls with the root of the size
# Feature pairs: each table reads the newest baskets up to the first, in blocks of the second.
_MAX_PAIRS = 60_000_000
_BLOCK_PAIRS = 2_000_000
_MIN_PAIR_COUNT = 1.001  # one user adds at most 1 to a pair of items


class _TableSpec(NamedTuple):
    pseudo_count: float  # added to the observed and the expected count, which shrinks a lift to 1
    max_targets: int  # for each source


_ITEMS = _TableSpec(pseudo_count=0.7, max_targets=100)
_TERMS = _TableSpec(pseudo_count=30, max_targets=60)
_CATEGORIES = _TableSpec(pseudo_count=7, max_targets=100)
_MIN_LOG_LIFT = 0.1


class _Entries(NamedTuple):
    """The distinct relist chains of each basket with several, oldest first."""

    row: Ints
    basket: Ints  # numbered from the newest
    group: Ints  # within one basket; two entries of one group are not a pair
    weight: Floats  # of a pair: the product of its entries' weights


def train_associations(
    state: ServingState, interactions: Interactions, baskets: Ints, term_matrix: sparse.csr_matrix
) -> dict[str, Associations]:
    """Return the tables of each `RelatedKind` that has a pair of listings.

    `baskets` has the basket of each interaction, and `term_matrix` shape (index rows, terms).
    """
    index = state.index
    category_keys = index.taxonomy.key_array
    item_matrix = _build_item_matrix(state, interactions)
    rows = np.flatnonzero(index.content.category != UNCATEGORIZED)
    shape = len(index), len(category_keys)
    category_matrix = build_incidence_matrix(rows, index.content.category[rows], shape)
    associations = {}
    for kind in RelatedKind:
        entries = _select_entries(state, interactions, baskets, kind)
        if len(entries.row):
            associations[kind.value] = Associations(
                items=_train_lift_table(entries, item_matrix, _ITEMS),
                terms=_train_lift_table(entries, term_matrix, _TERMS),
                categories=_train_lift_table(entries, category_matrix, _CATEGORIES),
                category_keys=category_keys,
                category_codes=KeyMap.from_arrays(category_keys[1:], np.arange(1, shape[1])),
            )
    return associations


def _build_item_matrix(state: ServingState, interactions: Interactions) -> sparse.csr_matrix:
    """Return the item of each row, unless it ended too long ago to be relisted."""
    item_indices = interactions.item_index_by_chain[state.relist_chains.first_row]
    rows = np.flatnonzero(item_indices != MISSING)
    live_until = state.index.mutable.live_until[state.relist_chains.get_latest_rows(rows)]
    rows = rows[~has_ended(live_until, interactions.time[-1] - MAX_RELIST_GAP)]
    shape = len(item_indices), interactions.item_count
    return build_incidence_matrix(rows, item_indices[rows], shape)


def _select_entries(
    state: ServingState, interactions: Interactions, baskets: Ints, kind: RelatedKind
) -> _Entries:
    """Complements come from purchases, and from pairs of different product types."""
    is_complements = kind == RelatedKind.COMPLEMENTS
    events = np.flatnonzero(np.isin(interactions.type, _PURCHASE_TYPES) | (not is_complements))
    events = events[-_MAX_EVENTS:]
    chains = state.relist_chains.first_row[interactions.row[events]].astype(np.int64)
    distinct = np.sort(find_last_occurrences(combine_hashes(baskets[events], chains)))
    sizes = np.bincount(baskets[events[distinct]])[baskets[events[distinct]]]
    is_used = (sizes > 1) & (sizes <= _MAX_BASKET_SIZE)
    events = events[distinct[is_used]]
    chains = chains[distinct[is_used]]
    rows = interactions.row[events]

    # Dividing by the root of a user's repeats limits what the user adds to a pair of items to 1.
    user_chains = encode_keys(combine_hashes(interactions.user[events], chains))
    size_weights = np.minimum(_FULL_WEIGHT_PARTNERS / (sizes[is_used] - 1), 1) ** 0.5
    weights = np.sqrt(size_weights / np.bincount(user_chains)[user_chains])
    group_keys = chains
    if is_complements:
        categories = state.index.content.category[rows]
        product_types = state.index.taxonomy.product_type_keys[categories]
        group_keys = np.where(categories == UNCATEGORIZED, chains, product_types)
    last_events = np.zeros(baskets.max() + 1, np.int64)
    np.maximum.at(last_events, baskets[events], events)
    return _Entries(
        row=rows,
        basket=encode_keys(-last_events[baskets[events]]),
        group=encode_keys(combine_hashes(baskets[events], group_keys)),
        weight=weights.astype(np.float32),
    )


def _train_lift_table(
    entries: _Entries, features: sparse.csr_matrix, spec: _TableSpec
) -> LiftTable:
    """Compare each pair of `features`, of shape (index rows, codes), with independence."""
    code_count = features.shape[1]
    feature_counts = np.bincount(entries.basket, np.diff(features.indptr)[entries.row])
    pair_counts = np.cumsum(np.minimum(feature_counts, code_count) ** 2)
    is_read = entries.basket <= pair_counts.searchsorted(_MAX_PAIRS)
    entries = _Entries._make(column[is_read] for column in entries)

    def sum_features(labels: Ints) -> sparse.csr_matrix:
        shape = labels.max() + 1, features.shape[0]
        return sparse.csr_matrix((entries.weight, (labels, entries.row)), shape) @ features

    # `left @ right` counts the pairs within baskets, minus those within groups.
    basket_features = sum_features(entries.basket)
    group_features = sum_features(entries.group)
    left = sparse.vstack([basket_features, -group_features]).T.tocsr()
    right = sparse.vstack([basket_features, group_features], "csr")
    del basket_features, group_features
    totals = np.maximum(left @ (right @ np.ones(code_count)), 0)
    if totals.sum() < _MIN_PAIR_COUNT:
        return LiftTable()
    blocks = [
        _select_lifts((left[start:stop] @ right).tocoo(), start, totals, spec)
        for start, stop in _split_rows(left, right)
    ]
    sources, codes, log_lifts = map(np.concatenate, zip(*blocks, strict=True))
    offsets = sources.searchsorted(np.arange(code_count + 1))
    return LiftTable(offsets, codes.astype(np.int32), log_lifts.astype(np.float32))


def _split_rows(left: sparse.csr_matrix, right: sparse.csr_matrix) -> Iterator[tuple[int, int]]:
    """Return ranges of the rows of `left @ right` that bound the memory of their product."""
    pair_counts = np.append(0, np.cumsum(np.diff(right.indptr)[left.indices]))[left.indptr]
    starts = np.flatnonzero(np.diff(pair_counts[:-1] // _BLOCK_PAIRS, prepend=-1))
    return pairwise([*starts.tolist(), left.shape[0]])


def _select_lifts(
    counts: sparse.coo_matrix, first_source: int, totals: Floats, spec: _TableSpec
) -> tuple[Ints, Ints, Floats]:
    """Return the sources, in order, targets and log lifts of the pairs to keep from `counts`."""
    is_supported = counts.data >= _MIN_PAIR_COUNT
    sources = counts.row[is_supported] + first_source
    targets = counts.col[is_supported]
    observed = counts.data[is_supported]
    expected = totals[sources] * totals[targets] / totals.sum()
    log_lifts = np.log((observed + spec.pseudo_count) / (expected + spec.pseudo_count))
    kept = np.flatnonzero(log_lifts > _MIN_LOG_LIFT)
    # By its term of the mutual information, so that rare pairs do not displace frequent ones.
    kept = kept[np.lexsort((-observed[kept] * log_lifts[kept], sources[kept]))]
    ranks = np.arange(len(kept)) - sources[kept].searchsorted(sources[kept])
    kept = kept[ranks < spec.max_targets]
    return sources[kept], targets[kept], log_lifts[kept]
