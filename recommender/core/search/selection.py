"""Selects the best hits by a sort order, one of each group of duplicates."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.search.request import SortOrder
from recommender.core.search.retrieval import Hits
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import create_code_table, find_code_slot
from recommender.core.structures.top_k import insert_top_k


def compute_sort_values(index: ListingIndex, hits: Hits, sort: SortOrder) -> Floats:
    """Return values that are largest for the first of `hits`. An unknown value sorts last."""
    if sort == SortOrder.RELEVANCE:
        return hits.scores.astype(np.float64)
    columns = index.mutable
    column, sign = {
        SortOrder.NEWEST: (columns.listed_at, 1),
        SortOrder.ENDING: (columns.ends_at, -1),
        SortOrder.PRICE: (columns.price, -1),
        SortOrder.PRICE_DESCENDING: (columns.price, 1),
    }[sort]
    values: Floats = np.fmax(sign * column[hits.rows], -np.inf)
    return values


def select_distinct(index: ListingIndex, rows: Ints, values: Floats) -> Ints:
    """Return the index in `rows` of the one with the largest value in each group of duplicates."""
    return _select_distinct(index.get_duplicate_keys(rows), rows, values, index.content.key)


@kernel
def _select_distinct(duplicate_keys: Keys, rows: Ints, values: Floats, keys: Keys) -> Ints:
    """`keys`, which breaks ties, is by row. `duplicate_keys` is overwritten."""
    table = create_code_table(len(rows))
    best_indexes = np.empty(len(rows), np.int64)
    size = 0
    for index, duplicate_key in enumerate(duplicate_keys):
        slot = find_code_slot(table, duplicate_keys, duplicate_key)
        if table[slot] < 0:
            table[slot] = size
            duplicate_keys[size] = duplicate_key
            best_indexes[size] = index
            size += 1
        else:
            best = best_indexes[table[slot]]
            if values[index] > values[best] or (
                values[index] == values[best] and keys[rows[index]] < keys[rows[best]]
            ):
                best_indexes[table[slot]] = index
    return best_indexes[:size]


@kernel
def select_top(indexes: Ints, rows: Ints, values: Floats, keys: Keys, count: int) -> Ints:
    """Return up to `count` of `indexes` by descending value. Ties go to the smaller `keys[row]`."""
    top_indexes = np.full(count, -1, np.int64)
    top_values = np.full(count, -np.inf)
    key_by_index = np.empty(len(rows), np.int64)  # filled on demand, to spare cache misses
    threshold = -np.inf
    for index in indexes[::-1]:  # rows ascend by time, so the newest reach the top at once
        if values[index] >= threshold:
            key_by_index[index] = keys[rows[index]]
            threshold = insert_top_k(top_indexes, top_values, key_by_index, index, values[index])
    return top_indexes[: min(count, len(indexes))]
