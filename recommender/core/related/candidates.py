"""Retrieves a few hundred candidates for a seed's profile."""

import numpy as np

from recommender.core.context.category_scan import get_newest_rows, select_top_scored_rows
from recommender.core.data.names import RelatedKind
from recommender.core.index.search_scope import SearchScope, build_category_scope
from recommender.core.related.profile import SeedProfile, build_term_query
from recommender.core.related.scoring import compute_log_popularity
from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.grouped_sums import GroupedSums, deduplicate_codes
from recommender.core.vectors.sparse import SparseSpace

_MIN_DEPTH = 60  # rows from each source
_SCOPE_SIZE = 5000  # allowed listings, in whole categories
_ROWS_PER_CATEGORY = 2000  # the newest, which the category scan reads
_QUERY_TERM_COUNT = 16


def generate_candidates(profile: SeedProfile, allowed: Mask, now: float, count: int) -> Ints:
    """Return distinct `allowed` rows, with at least `count` from each source that has as many."""
    state = profile.seed.state
    index = state.index
    depth = max(_MIN_DEPTH, count)
    item_indices = np.append(profile.items.codes, profile.neighbor_items.codes)
    item_rows = state.row_mapping.get_latest_rows(state.relist_chains, item_indices)
    scope = _build_scope(profile, allowed)
    rows = np.concatenate(
        [
            item_rows[allowed[item_rows]],
            _search_terms(profile, profile.seed.title, scope, depth),
            _search_terms(profile, profile.terms, scope, depth),
            _scan_categories(profile, scope, now, depth),
            state.activity.select_trending_rows(index, now, allowed, depth),
            index.select_newest_rows(now, allowed, count),
        ]
    )
    return deduplicate_codes(rows)


def _build_scope(profile: SeedProfile, allowed: Mask) -> SearchScope:
    """Select the associated categories by descending lift, and then the nearest ones."""
    index = profile.seed.state.index
    lifts = profile.category_lifts
    learned = np.flatnonzero(lifts)
    learned = learned[np.lexsort((index.taxonomy.key_array[learned], -lifts[learned]))]
    nearest = index.taxonomy.rank_categories(np.array([profile.seed.category]))
    categories = np.concatenate([learned, profile.nearby_categories, nearest])
    if profile.kind == RelatedKind.COMPLEMENTS and profile.seed.category:
        product_types = index.taxonomy.product_type_keys
        categories = categories[product_types[categories] != product_types[profile.seed.category]]
    return build_category_scope(index, categories, allowed, _SCOPE_SIZE)


def _search_terms(profile: SeedProfile, terms: GroupedSums, scope: SearchScope, depth: int) -> Ints:
    groups = terms.select_top_groups(0, _QUERY_TERM_COUNT)
    query = build_term_query(terms.codes[groups])
    space = SparseSpace(profile.seed.state.index)
    return space.search_weighted_terms(query, terms.sums[groups, 0], scope, depth).rows.ravel()


def _scan_categories(profile: SeedProfile, scope: SearchScope, now: float, depth: int) -> Ints:
    """Return the rows of `scope` with the largest product of popularity and category lift."""
    state = profile.seed.state
    content = state.index.content
    rows = get_newest_rows(state.index, scope, _ROWS_PER_CATEGORY)
    lifts = profile.category_lifts.copy()
    lifts[profile.nearby_categories] += 1
    scores = np.exp(compute_log_popularity(state, rows, now) + lifts[content.category[rows]])
    return select_top_scored_rows(rows, scores.astype(np.float32), content.key, depth)
