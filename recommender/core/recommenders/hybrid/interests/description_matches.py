"""Finds the listings whose description has the terms of an interest that their title lacks."""

import numpy as np

from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.search_scope import get_base_span
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.hybrid.interests.clustering import Interests
from recommender.core.recommenders.hybrid.interests.similarity import compare_categories
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.grouped_sums import find_code_slot
from recommender.core.structures.postings import (
    Postings,
    find_lower_bound,
    get_base_range,
    get_tail_range,
)
from recommender.core.structures.top_k import insert_top_k, select_top_indexes

_QUERY_TERM_COUNT = 8
_ROWS_PER_INTEREST = 3
_MAX_POSTINGS = 48  # read for one interest, in each of four segments
# A term's weight is its share of the squared norm of the interest's centroid.
_MIN_TOTAL_WEIGHT = 0.25  # of the terms in the title and the description
_MIN_SINGLE_TERM_WEIGHT = 0.9  # for a listing that has only one of the terms
# A term in more descriptions than both of these, such as "condition", is ignored.
_MAX_DESCRIPTION_SHARE = 0.05
_MAX_DESCRIPTION_COUNT = 20

type _PostingArrays = tuple[Ints, Ints, Ints, Ints]  # the fields of Postings
# By row: allowed, category and key. Then the titles' offsets and codes, and the user's listings.
type _Columns = tuple[Mask, Ints, Keys, Ints, Ints, Ints, Ints]
type _Query = tuple[Ints, Floats, int]  # title term codes, their weights, and a category


def search_descriptions(
    aggregates: UserAggregates, interests: Interests, term_codes: Ints, term_keys: Keys
) -> list[tuple[int, int, int, float]]:
    """Return (row, interest, term, weight) for the best unseen matches of each browsed interest.

    `term_keys` holds the hash of each of `term_codes`. `term` indexes both, and is the strongest
    one that the description has. `weight` is the sum over all that it has.
    """
    index = aggregates.index
    descriptions = index.descriptions
    content = index.content
    seen = aggregates.listings
    titles = index.title_terms.row_terms
    return _search_interests(
        (interests.centroids, interests.categories, interests.browsing_depths),
        (term_codes, descriptions.encoder.codes.get(term_keys)),
        ((*descriptions.postings,), (*descriptions.recent_postings,), (*index.category_postings,)),
        (
            aggregates.context.allowed,
            content.category,
            content.key,
            *titles,
            seen.table,
            seen.codes,
        ),
        index.base_start,
    )


@kernel
def _search_interests(
    interests: tuple[Floats, Ints, Ints],
    term_columns: tuple[Ints, Ints],
    posting_arrays: tuple[_PostingArrays, _PostingArrays, _PostingArrays],
    columns: _Columns,
    base_start: int,
) -> list[tuple[int, int, int, float]]:
    centroids, categories, browsing_depths = interests
    term_codes, description_codes = term_columns
    postings = Postings(*posting_arrays[0])
    recent_postings = Postings(*posting_arrays[1])
    category_postings = Postings(*posting_arrays[2])
    row_count = len(columns[0])
    max_count = max(_MAX_DESCRIPTION_COUNT, _MAX_DESCRIPTION_SHARE * (row_count - base_start))
    matches = [(0, 0, 0, 0.0) for _ in range(0)]
    term_weights = np.empty(len(term_codes))
    for interest, category in enumerate(categories):
        if not browsing_depths[interest]:
            continue
        for term in range(len(term_weights)):
            term_weights[term] = centroids[term, interest] ** 2 or -np.inf
        terms = select_top_indexes(term_weights, _QUERY_TERM_COUNT)
        query = (term_codes[terms], term_weights[terms], category)
        # The base is ordered by category, so only the interest's and the uncategorized are read.
        spans = ((0, row_count), (0, 0))
        if category > UNCATEGORIZED:
            uncategorized_span = get_base_span(category_postings, UNCATEGORIZED)
            spans = (get_base_span(category_postings, category), uncategorized_span)
        bounds = _find_bounds(postings, recent_postings, description_codes[terms], spans, max_count)
        segments = (postings.rows, postings.rows, postings.tail_rows, recent_postings.tail_rows)
        top_rows = np.full(_ROWS_PER_INTEREST, -1, np.int64)
        top_weights = np.full(_ROWS_PER_INTEREST, -np.inf)
        first_match = len(matches)
        for segment, rows in enumerate(segments):
            for row, position, weight in _scan_segment(rows, bounds[segment], query, columns):
                insert_top_k(top_rows, top_weights, columns[2], row, weight)
                matches.append((row, interest, terms[position], weight))
        for match in range(len(matches) - 1, first_match - 1, -1):
            if matches[match][0] not in top_rows:
                matches.pop(match)
    return matches


@jit_helper
def _find_bounds(
    postings: Postings,
    recent_postings: Postings,
    codes: Ints,
    spans: tuple[tuple[int, int], tuple[int, int]],
    max_count: float,
) -> Ints:
    """Return the (start, stop) of each of `codes` in both base `spans` and in both tails."""
    bounds = np.zeros((4, len(codes), 2), np.int64)
    for term, code in enumerate(codes):
        start, stop = get_base_range(postings, code)
        tail_start, tail_stop = get_tail_range(postings, code)
        recent_start, recent_stop = get_tail_range(recent_postings, code)
        if stop - start + tail_stop - tail_start + recent_stop - recent_start > max_count:
            continue
        base_rows = postings.rows[start:stop]
        for segment, (first_row, stop_row) in enumerate(spans):
            bounds[segment, term, 0] = start + find_lower_bound(base_rows, first_row)
            bounds[segment, term, 1] = start + find_lower_bound(base_rows, stop_row)
        bounds[2, term, 0] = tail_start
        bounds[2, term, 1] = tail_stop
        bounds[3, term, 0] = recent_start
        bounds[3, term, 1] = recent_stop
    return bounds


@jit_helper
def _scan_segment(
    rows: Ints, bounds: Ints, query: _Query, columns: _Columns
) -> list[tuple[int, int, float]]:
    """Return (row, strongest term, weight) for each match in the last postings of rare terms."""
    allowed, categories, _, offsets, title_codes, seen_table, seen_rows = columns
    query_codes, weights, category = query
    matches = [(0, 0, 0.0) for _ in range(0)]
    rarities = np.empty(len(bounds))
    for term in range(len(bounds)):
        rarities[term] = bounds[term, 0] - bounds[term, 1] or -np.inf
    remaining_count = _MAX_POSTINGS
    scanned_terms = 0  # a bit for each; their rows have been compared already
    for scanned_term in select_top_indexes(rarities, len(rarities)):
        stop = bounds[scanned_term, 1]
        start = max(bounds[scanned_term, 0], stop - remaining_count)
        remaining_count -= stop - start
        for row in rows[start:stop]:
            if not allowed[row] or compare_categories(category, categories[row]) < 0:
                continue
            described_terms = 0
            strongest_term = 0
            description_weight = 0.0
            title_weight = 0.0
            term_count = 0
            for term in range(len(bounds) - 1, -1, -1):
                term_rows = rows[bounds[term, 0] : bounds[term, 1]]
                position = find_lower_bound(term_rows, row)
                if position < len(term_rows) and term_rows[position] == row:
                    described_terms |= 1 << term
                    strongest_term = term
                    description_weight += weights[term]
                    term_count += 1
                for title_position in range(offsets[row], offsets[row + 1]):
                    if title_codes[title_position] == query_codes[term]:
                        title_weight += weights[term]
                        term_count += 1
            min_weight = _MIN_TOTAL_WEIGHT if term_count > 1 else _MIN_SINGLE_TERM_WEIGHT
            is_match = description_weight >= max(title_weight, min_weight - title_weight)
            is_seen = seen_table[find_code_slot(seen_table, seen_rows, row)] >= 0
            if is_match and not is_seen and not described_terms & scanned_terms:
                matches.append((int(np.int64(row)), strongest_term, description_weight))
        scanned_terms |= 1 << scanned_term
    return matches
