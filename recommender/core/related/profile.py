"""The items, terms and categories that are associated with a seed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.data.names import RelatedKind
from recommender.core.index.search_scope import build_category_scope
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.associations import Associations
from recommender.core.model.collaborative_model import CollaborativeModel
from recommender.core.preferences.complements import (
    get_complement_categories,
    get_complement_terms,
)
from recommender.core.related.seed import RelatedSeed
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.grouped_sums import GroupedSums, sum_by_code
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.sparse import SparseSpace

_UNIT_WEIGHT = np.ones(1, np.float32)
_NO_SOURCES = np.zeros(0, np.int64)
_NEIGHBOR_COUNT = 10
_NEIGHBOR_SCOPE_SIZE = 5000  # listings
_NEIGHBOR_COSINE_EXPONENT = 2
# What buyers of unique lots turn to next has no lift on the tables' scale, so it is given one.
_POST_PURCHASE_CATEGORY_LOG_LIFT = 3.0
_POST_PURCHASE_TERM_SCALE = 3.0


@dataclass(frozen=True)
class SeedProfile:
    """Each table holds log lifts, which are 0 where nothing was learned."""

    seed: RelatedSeed
    kind: RelatedKind
    items: GroupedSums  # by item index
    neighbor_items: GroupedSums  # the same, from the live listings with the most similar titles
    terms: GroupedSums  # by term code
    category_lifts: Floats  # by category code
    nearby_categories: Ints  # the codes to fall back on, best first

    @classmethod
    def build(
        cls, seed: RelatedSeed, kind: RelatedKind, model: CollaborativeModel, now: float
    ) -> Self:
        state = seed.state
        taxonomy = state.index.taxonomy
        tables = model.associations.get(kind) or Associations()
        item_indices = _NO_SOURCES
        if seed.row != MISSING:
            item_indices = _get_item_indices(seed, np.array([seed.row]))
        items = tables.items.sum_lifts(item_indices, _UNIT_WEIGHT[: len(item_indices)])
        terms = tables.terms.sum_lifts(seed.title.codes, seed.title.sums[:-1, 0])

        source = tables.category_codes.get(taxonomy.key_array[[seed.category]])
        categories = tables.categories.sum_lifts(source, _UNIT_WEIGHT)
        category_lifts = np.zeros(len(taxonomy.keys) + 1, np.float32)  # with an entry for MISSING
        codes = taxonomy.code_by_key.get(tables.category_keys[categories.codes])
        category_lifts[codes] = categories.sums[:-1, 0]

        nearby_categories = np.array([seed.category])
        if kind == RelatedKind.COMPLEMENTS:
            nearby_categories, is_learned = get_complement_categories(
                taxonomy, model, seed.category
            )
            if is_learned:
                category_lifts[nearby_categories] = np.maximum(
                    category_lifts[nearby_categories], _POST_PURCHASE_CATEGORY_LOG_LIFT
                )
            codes, weights = get_complement_terms(model, seed.title.codes.astype(np.int32))
            weights = np.append(terms.sums[:-1, 0], _POST_PURCHASE_TERM_SCALE * weights)
            terms = sum_by_code(np.append(terms.codes, codes), weights.reshape(-1, 1))
        return cls(
            seed,
            kind,
            items,
            _sum_neighbor_lifts(seed, tables, now),
            terms,
            category_lifts[:-1],
            nearby_categories[nearby_categories != UNCATEGORIZED],
        )


def build_term_query(terms: Ints) -> RaggedArray:
    """Return `terms` as the single query of a sparse search."""
    return RaggedArray(np.array([0, len(terms)]), terms.astype(np.int32))


def _get_item_indices(seed: RelatedSeed, rows: Ints) -> Ints:
    return seed.state.row_mapping.get_item_indices(seed.state.relist_chains, rows)


def _sum_neighbor_lifts(seed: RelatedSeed, tables: Associations, now: float) -> GroupedSums:
    """Average the item lifts of the seed's nearest titles, which a new seed has too."""
    if not len(tables.items.codes):
        return tables.items.sum_lifts(_NO_SOURCES, _UNIT_WEIGHT[:0])
    index = seed.state.index
    categories = np.array([seed.category])
    scope = build_category_scope(index, categories, index.get_live_mask(now), _NEIGHBOR_SCOPE_SIZE)
    matches = SparseSpace(index).search_weighted_terms(
        build_term_query(seed.title.codes), seed.title.sums[:-1].ravel(), scope, _NEIGHBOR_COUNT
    )
    is_neighbor = (matches.rows[0] >= 0) & (matches.rows[0] != seed.row)
    weights = matches.cosines[0, is_neighbor] ** _NEIGHBOR_COSINE_EXPONENT
    item_indices = _get_item_indices(seed, matches.rows[0, is_neighbor])
    return tables.items.sum_lifts(item_indices, weights / max(weights.sum(), 1))
