"""What goes with a listing. It is known by category and term, so a new listing needs no events."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import SearchScope
from recommender.core.index.taxonomy import UNCATEGORIZED, Taxonomy
from recommender.core.model.collaborative_model import CollaborativeModel
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.grouped_sums import compute_grouped_sums
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import select_top_indexes
from recommender.core.vectors.sparse import SparseSpace

_MAX_CATEGORIES = 3
_TERM_COUNT = 4


def find_complement_categories(state: ServingState, row: int) -> tuple[Ints, bool]:
    """Return the categories that go with `row`, best first, and whether they were learned.

    Learned ones are those that buyers in its category turned to next. Otherwise they are its
    siblings, or in a flat tree its neighbors. None is of the listing's own product type.
    """
    category = state.index.content.category.item(row)
    return get_complement_categories(state.index.taxonomy, state.model.collaborative, category)


def get_complement_categories(
    taxonomy: Taxonomy, model: CollaborativeModel, category: int
) -> tuple[Ints, bool]:
    """Return `find_complement_categories` for a listing with the code `category`."""
    if category == UNCATEGORIZED:
        return np.zeros(0, np.int64), False
    product_types = taxonomy.product_type_keys

    def select_other_types(codes: list[int]) -> list[int]:
        own_type = product_types[category]
        return [code for code in codes if code > UNCATEGORIZED and product_types[code] != own_type]

    learned_keys = model.purchase_patterns.get_complement_keys(taxonomy.keys[category])
    learned_codes = select_other_types(list(map(taxonomy.get_code, learned_keys)))
    codes = learned_codes or select_other_types(taxonomy.list_related_codes(category))
    return np.array(codes[:_MAX_CATEGORIES], np.int64), bool(learned_codes)


def find_complement_terms(state: ServingState, row: int) -> tuple[Ints, Floats]:
    """Return the terms that buyers of titles like that of `row` turned to, and their weights."""
    title = state.index.title_terms.row_terms.get_row(row)
    return get_complement_terms(state.model.collaborative, title)


def get_complement_terms(model: CollaborativeModel, title: Ints) -> tuple[Ints, Floats]:
    """Return `find_complement_terms` for a listing with the term codes `title`."""
    table = model.post_purchase_terms
    return _select_successor_terms(title, table.codes, table.weights)


def search_complement_terms(
    index: ListingIndex, terms: Ints, weights: Floats, scope: SearchScope, count: int
) -> Ints:
    """Return up to `count` rows of `scope` for the result of `find_complement_terms`."""
    query = RaggedArray(np.array([0, len(terms)]), terms.astype(np.int32))
    rows = SparseSpace(index).search_weighted_terms(query, weights, scope, count).rows.ravel()
    return rows[rows >= 0]


@kernel
def _select_successor_terms(
    title: Ints, successor_terms: Ints, successor_weights: Floats
) -> tuple[Ints, Floats]:
    """Return the terms with the largest total weight as successors of `title`, and the totals."""
    width = successor_terms.shape[1]
    terms = np.empty(len(title) * width, np.int64)
    weights = np.empty((len(terms), 1), np.float32)
    for index in range(len(terms)):
        table_row = min(title[index // width], len(successor_terms) - 1)
        terms[index] = successor_terms[table_row, index % width]
        weights[index, 0] = successor_weights[table_row, index % width]
    by_term = compute_grouped_sums(terms, np.arange(len(terms)), weights)
    totals = by_term.sums.ravel()[:-1]
    top = select_top_indexes(totals, _TERM_COUNT)
    return gather_values(by_term.codes, top), gather_values(totals, top)
