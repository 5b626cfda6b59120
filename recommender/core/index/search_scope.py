"""Restricts a search to the best-ranked categories, as row ranges (step 4 of the thesis)."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.compiled import borrowing_kernel, jit_inline, kernel
from recommender.core.structures.masks import count_true
from recommender.core.structures.postings import (
    PostingArrays,
    Postings,
    get_base_range,
    get_tail_range,
)

_NOT_COUNTED = -1


class SearchScope(NamedTuple):
    """A row is in scope if it is allowed and its category is selected."""

    allowed: Mask  # by row
    categories: Ints  # codes of the selected categories, best first
    spans: Ints  # shape (span_count, 2): ascending (start, stop) of their rows in the base
    category_mask: Mask  # by category code: whether it is selected
    listing_count: int  # allowed rows in the selected categories


def create_category_count_cache(index: ListingIndex) -> Ints:
    """Return an empty `category_counts` argument for `build_category_scope`."""
    return np.full(len(index.taxonomy.keys), _NOT_COUNTED)


def build_category_scope(
    index: ListingIndex,
    ranked_categories: Ints,
    allowed: Mask,
    budget: int,
    max_rows: int | None = None,
    category_counts: Ints | None = None,
) -> SearchScope:
    """Select whole categories from `ranked_categories`, skipping those with no `allowed` row.

    Stop once they have `budget` allowed rows, or more than `max_rows` base rows. `category_counts`
    caches the allowed rows of each category between calls that have the same `allowed`.
    """
    if max_rows is None:
        max_rows = len(allowed)
    if category_counts is None:
        category_counts = create_category_count_cache(index)
    categories, spans, category_mask, listing_count = _select_categories(
        ranked_categories, (*index.category_postings,), category_counts, allowed, budget, max_rows
    )
    return SearchScope(allowed, categories, spans, category_mask, listing_count)


def build_full_scope(index: ListingIndex, allowed: Mask) -> SearchScope:
    """Select every category. `listing_count` is only an upper bound, since nothing is counted."""
    category_count = len(index.taxonomy.keys)
    return SearchScope(
        allowed,
        categories=np.arange(category_count),
        spans=np.array([[index.base_start, index.tail_start]], np.int64),
        category_mask=np.ones(category_count, bool),
        listing_count=len(index),
    )


@jit_inline
def get_base_span(category_postings: Postings, category: int) -> tuple[int, int]:
    """Return the start and stop of the base rows of `category`, which are contiguous."""
    low, high = get_base_range(category_postings, category)
    start = int(category_postings.rows[0]) + low if low < high else 0
    return start, start + high - low


@kernel
def _select_categories(
    ranked_categories: Ints,
    posting_arrays: PostingArrays,
    category_counts: Ints,
    allowed: Mask,
    budget: int,
    max_rows: int,
) -> tuple[Ints, Ints, Mask, int]:
    """Return the fields of `SearchScope` after `allowed`."""
    category_count = len(category_counts)
    is_visited = np.zeros(category_count, np.bool_)
    is_selected = np.zeros(category_count, np.bool_)
    categories = np.empty(category_count, np.int64)
    postings = Postings(*posting_arrays)
    outputs = categories, is_selected, is_visited
    selected_count, listing_count = _mark_categories(
        outputs, ranked_categories, postings, category_counts, allowed, (budget, max_rows)
    )
    spans = np.empty((selected_count, 2), np.int64)
    span_count = _write_spans(spans, is_selected, postings)
    return categories[:selected_count], spans[:span_count], is_selected, listing_count


@borrowing_kernel
def _mark_categories(
    outputs: tuple[Ints, Mask, Mask],
    ranked_categories: Ints,
    category_postings: Postings,
    category_counts: Ints,
    allowed: Mask,
    limits: tuple[int, int],
) -> tuple[int, int]:
    """Fill `outputs`, and return the number of selected categories and of their allowed rows."""
    categories, is_selected, is_visited = outputs
    budget, max_rows = limits
    selected_count = 0
    listing_count = 0
    base_row_count = 0
    for category in ranked_categories:
        # Listings without a category are selected even when the scope is full.
        is_full = listing_count >= budget or base_row_count > max_rows
        if is_full and is_visited[UNCATEGORIZED]:
            break
        if is_visited[category] or (is_full and category != UNCATEGORIZED):
            continue
        is_visited[category] = True
        start, stop = get_base_span(category_postings, category)
        if category_counts[category] == _NOT_COUNTED:
            category_counts[category] = count_true(allowed, start, stop)
            for posting in range(*get_tail_range(category_postings, category)):
                category_counts[category] += allowed[category_postings.tail_rows[posting]]
        if category_counts[category]:
            is_selected[category] = True
            categories[selected_count] = category
            selected_count += 1
            listing_count += category_counts[category]
            base_row_count += stop - start
    return selected_count, listing_count


@borrowing_kernel
def _write_spans(spans: Ints, is_selected: Mask, category_postings: Postings) -> int:
    """Write the base spans of the selected categories to `spans`, and return their number."""
    span_count = 0
    for category in range(len(is_selected)):
        if not is_selected[np.uint64(category)]:
            continue
        start, stop = get_base_span(category_postings, category)
        if start < stop and span_count and spans[span_count - 1, 1] == start:
            spans[span_count - 1, 1] = stop  # merge adjacent spans
        elif start < stop:
            spans[span_count, 0] = start
            spans[span_count, 1] = stop
            span_count += 1
    return span_count
