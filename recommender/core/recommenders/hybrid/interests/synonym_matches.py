"""Finds listings by the synonym of an interest's head word, if too few titles have the word."""

import numpy as np

from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.search_scope import get_base_span
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.query.word_forms import find_word_forms
from recommender.core.recommenders.hybrid.interests.clustering import Interests
from recommender.core.recommenders.hybrid.interests.similarity import compare_categories
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.grouped_sums import GroupedSums, find_code_slot
from recommender.core.structures.postings import (
    Postings,
    find_lower_bound,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import select_top_rows

_MIN_TITLE_COUNT = 4  # unseen and allowed titles with the head word, from which none is needed
_MAX_SCANNED_TITLES = 200  # of a head word. One in more titles needs no synonym.
_MIN_HEAD_WEIGHT = 0.25  # its share of the squared norm of the interest's centroid
_MIN_FORM_WEIGHT = 0.8  # admits inflections, but not compounds
_MAX_POSTINGS = 500  # read for one synonym, at the end of its rows
_ROWS_PER_INTEREST = 3

type _PostingArrays = tuple[Ints, Ints, Ints, Ints]  # the fields of Postings
# The events' offsets and codes, the profile's table and codes, and `is_designator`
type _EventTerms = tuple[Ints, Ints, Ints, Ints, Mask]


def find_rare_heads(
    aggregates: UserAggregates, interests: Interests, event_terms: RaggedArray, profile: GroupedSums
) -> list[tuple[int, int, bool]]:
    """Return (interest, index in `profile.codes`, whether any title has it) for each rare head.

    The head is the word of the interest's newest event that its other events repeat most, and the
    last such word.
    """
    index = aggregates.index
    seen = aggregates.listings
    return _find_rare_heads(
        (interests.centroids, interests.browsing_depths, interests.event_interests),
        (*event_terms, profile.table, profile.codes, index.is_designator.values),
        (*index.title_terms.postings,),
        (aggregates.context.allowed, seen.table, seen.codes),
    )


def search_synonym(aggregates: UserAggregates, synonym: str, category: int) -> list[int]:
    """Return the newest unseen rows with `synonym` in their title and no other `category`."""
    index = aggregates.index
    content = index.content
    forms = find_word_forms(index, synonym)
    codes = [form.codes[0] for form in forms if form.weight >= _MIN_FORM_WEIGHT]
    posting_arrays = ((*index.title_terms.postings,), (*index.category_postings,))
    rows = _gather_last_rows(posting_arrays, np.array(codes, np.int64), content.category, category)
    rows = np.unique(rows[aggregates.listings.find_groups(rows) < 0])
    allowed = aggregates.context.allowed
    top_rows: list[int] = select_top_rows(
        rows, index.mutable.listed_at, allowed, content.key, _ROWS_PER_INTEREST
    ).tolist()
    return top_rows


@kernel
def _find_rare_heads(
    interests: tuple[Floats, Ints, Ints],
    terms: _EventTerms,
    posting_arrays: _PostingArrays,
    row_filters: tuple[Mask, Ints, Ints],
) -> list[tuple[int, int, bool]]:
    centroids, browsing_depths, event_interests = interests
    term_codes = terms[3]
    postings = Postings(*posting_arrays)
    allowed, seen_table, seen_rows = row_filters
    heads = [(0, 0, False) for _ in range(0)]
    for interest, depth in enumerate(browsing_depths):
        head = _find_head(interest, centroids, event_interests, terms) if depth else -1
        if head < 0:
            continue
        base_rows = get_base_rows(postings, term_codes[head])
        tail_rows = get_tail_rows(postings, term_codes[head])
        posting_count = len(base_rows) + len(tail_rows)
        if posting_count > _MAX_SCANNED_TITLES:
            continue
        title_count = 0
        for rows in (base_rows, tail_rows):
            for row in rows:
                if title_count < _MIN_TITLE_COUNT and allowed[row]:
                    title_count += seen_table[find_code_slot(seen_table, seen_rows, row)] < 0
        if title_count < _MIN_TITLE_COUNT:
            heads.append((interest, head, posting_count > 0))
    return heads


@jit_helper
def _find_head(interest: int, centroids: Floats, event_interests: Ints, terms: _EventTerms) -> int:
    """Return the head word's row in `centroids`, or -1 if no word has _MIN_HEAD_WEIGHT."""
    offsets, codes, term_table, term_codes, is_designator = terms
    event = 0
    while event_interests[event] != interest:
        event += 1
    head = -1
    max_count = 0
    for code in codes[offsets[event] : offsets[event + 1]]:
        term = term_table[find_code_slot(term_table, term_codes, code)]
        is_word = code >= len(is_designator) or not is_designator[code]
        if not is_word or centroids[term, interest] ** 2 < _MIN_HEAD_WEIGHT:
            continue
        count = 0
        for other in range(event, len(event_interests)):
            if event_interests[other] == interest:
                count += code in codes[offsets[other] : offsets[other + 1]]
        if count >= max_count:
            head = term
            max_count = count
    return head


@kernel
def _gather_last_rows(
    posting_arrays: tuple[_PostingArrays, _PostingArrays],
    codes: Ints,
    categories: Ints,
    category: int,
) -> Ints:
    """Return the last base and tail rows of each of `codes`, without those of other categories."""
    postings = Postings(*posting_arrays[0])
    stop_row = len(categories)
    if category > UNCATEGORIZED:  # the base is ordered by category, and then by time
        stop_row = get_base_span(Postings(*posting_arrays[1]), category)[1] or stop_row
    selection = np.empty(2 * _MAX_POSTINGS * len(codes), np.int64)
    count = 0
    for code in codes:
        base_rows = get_base_rows(postings, code)
        stop = find_lower_bound(base_rows, stop_row)
        for rows in (base_rows[:stop], get_tail_rows(postings, code)):
            for row in rows[-_MAX_POSTINGS:]:
                selection[count] = row
                count += compare_categories(category, categories[row]) >= 0
    return selection[:count]
