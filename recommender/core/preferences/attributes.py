"""The attribute values that a user keeps choosing, or filters searches by, in each category."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import MONTHS
from recommender.core.context.request_context import RequestContext
from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.facets import format_filter_facet
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.preferences.preference_scores import (
    MIN_EVIDENCE,
    MIN_MATCH_COUNT,
    compute_evidence,
    compute_preference_scores,
)
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import jit_helper, jit_inline, kernel
from recommender.core.structures.gather import gather_values
from recommender.core.structures.grouped_sums import create_code_table, find_code_slot
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.masks import count_true
from recommender.core.structures.postings import (
    PostingArrays,
    Postings,
    find_lower_bound,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.top_k import select_top_indexes

_MAX_LISTINGS = 40  # the user's latest relist chains
_MAX_FACETS_PER_LISTING = 32
_MAX_FILTER_EVENTS = 50  # the latest events, whose filters are read
_MAX_FILTER_VALUES = 6
_FILTER_WEIGHT = 4.0  # a filter counts as this many choices
_MAX_AFFINITIES = 6
_MAX_SCANNED_POSTINGS = 4000  # of one facet; more are sampled
_COVERAGE_SAMPLE_SIZE = 24
_MIN_RATE = 1e-9  # to test a facet before its listings are counted
_DEFAULT_BASE_RATE = 0.15  # of a filter whose category is unknown
_NO_FILTERS = np.zeros((0, 3), np.int64)

# A plain tuple, because numba takes microseconds to find the type of a named one.
type FacetColumns = tuple[Ints, Ints, Keys, Ints]  # row offsets, facets, name keys, categories


class AttributeAffinities(NamedTuple):
    """Parallel arrays, strongest first.

    The category UNCATEGORIZED stands for the listings whose titles resemble the user's choices.
    """

    categories: Ints
    facets: Ints
    events: Ints  # the latest event that chose the facet
    shares: Floats  # of the user's choices that have this attribute
    base_rates: Floats  # the same share among the category's live listings
    match_scores: Floats  # log-odds for a listing with the facet
    mismatch_scores: Floats  # for one with another value of the attribute


class AttributeAffinity(NamedTuple):
    """One of `AttributeAffinities`, for display. `name` and `value` are normalized."""

    category_id: str  # empty for UNCATEGORIZED, or if the category is not in the tree
    category_name: str
    name: str
    value: str
    share: float
    base_rate: float
    score: float  # log-odds over a listing with another value


def get_facet_columns(index: ListingIndex) -> FacetColumns:
    facets = index.facets
    return (
        facets.offsets.values,
        facets.codes.values,
        index.facet_name_keys.values,
        index.content.category,
    )


def compute_attribute_affinities(aggregates: UserAggregates) -> AttributeAffinities | None:
    """Return the user's affinities, or None if there are none."""
    index = aggregates.index
    if not index.facet_name_keys.size:
        return None
    request = aggregates.context
    affinities = _compute_affinities(
        request.event_rows,
        aggregates.chains.first_source,
        aggregates.event_weights.matrix,
        _encode_filters(request),
        get_facet_columns(index),
        (*index.facets.postings,),
        (*index.category_postings,),
        index.get_live_mask(request.now),
    )
    return AttributeAffinities(*affinities) if len(affinities[0]) else None


def describe_attribute_affinities(request: RequestContext) -> list[AttributeAffinity]:
    """Return the affinities by which `hybrid` ranks for `request`, strongest first."""
    affinities = compute_attribute_affinities(UserAggregates(request))
    if affinities is None:
        return []
    taxonomy = request.index.taxonomy
    columns = (
        affinities.categories.tolist(),
        request.index.facets.terms.get_strings(affinities.facets),
        affinities.shares.tolist(),
        affinities.base_rates.tolist(),
        (affinities.match_scores - affinities.mismatch_scores).tolist(),
    )
    descriptions = []
    for category, facet, share, base_rate, score in zip(*columns, strict=True):
        name, _, value = facet.lstrip("\t").partition("=")
        labels = taxonomy.get_id(category), taxonomy.get_name(category), name, value
        descriptions.append(AttributeAffinity(*labels, share, base_rate, score))
    return descriptions


def _encode_filters(request: RequestContext) -> Ints:
    """Return a row (event, facet, category or MISSING) for each of the latest filter values."""
    filters = request.history.filters[: -_MAX_FILTER_EVENTS - 1 : -1]
    events = filters.nonzero()[0][:_MAX_FILTER_VALUES].tolist()
    if not events:
        return _NO_FILTERS
    get_facet = request.index.facets.get_code
    get_category = request.index.taxonomy.get_code
    category_keys = request.history.category
    rows = [
        (event, get_facet(format_filter_facet(*pair)), get_category(category_keys.item(-1 - event)))
        for event in events
        for pair in filters[event][:_MAX_FILTER_VALUES]
    ]
    return np.array(rows[:_MAX_FILTER_VALUES], np.int64)


@jit_inline
def has_facet(columns: FacetColumns, row: int, facet: int) -> bool:
    """Return whether `row`, which may be MISSING, has `facet`."""
    facet_offsets, facet_codes, _, _ = columns
    is_found = False
    if row != MISSING:
        for position in range(facet_offsets[row], facet_offsets[row + 1]):
            is_found |= facet_codes[position] == facet
    return is_found


@jit_inline
def has_attribute(columns: FacetColumns, row: int, facet: int) -> bool:
    """Return whether `row` has any value of the attribute of `facet`."""
    facet_offsets, facet_codes, name_keys, _ = columns
    is_found = False
    for position in range(facet_offsets[row], facet_offsets[row + 1]):
        is_found |= name_keys[facet_codes[position]] == name_keys[facet]
    return is_found


@jit_helper
def get_facet_rows(facet_postings: Postings, facet: int, category_rows: Ints) -> Ints:
    """Return the base rows with `facet` among `category_rows`, which are a contiguous range."""
    rows = get_base_rows(facet_postings, facet)
    if not len(category_rows):
        return rows[:0]
    start = find_lower_bound(rows, category_rows[0])
    return rows[start : find_lower_bound(rows, category_rows[-1] + 1)]


@jit_helper
def _count_live_matches(
    facet_postings: Postings,
    category_postings: Postings,
    category_by_row: Ints,
    live: Mask,
    category: int,
    facet: int,
) -> tuple[int, int]:
    """Return the number of live listings of `category` that have `facet`, and of all of them."""
    category_rows = get_base_rows(category_postings, category)
    rows = get_facet_rows(facet_postings, facet, category_rows)
    step = 1 + len(rows) // _MAX_SCANNED_POSTINGS
    match_count = 0
    for position in range(0, len(rows), step):
        match_count += step * live[rows[position]]
    for row in get_tail_rows(facet_postings, facet):
        match_count += live[row] and category_by_row[row] == category
    count = 0
    if len(category_rows):
        count = count_true(live, category_rows[0], category_rows[-1] + 1)
    for row in get_tail_rows(category_postings, category):
        count += live[row]
    return match_count, count


@jit_helper
def _estimate_coverage(
    category_postings: Postings,
    columns: FacetColumns,
    live: Mask,
    category: int,
    facet: int,
) -> float:
    """Return the share of the latest live rows of `category` with the attribute of `facet`."""
    count = 1
    covered_count = 1
    for rows in (
        get_tail_rows(category_postings, category),
        get_base_rows(category_postings, category),
    ):
        position = len(rows)
        while position and count <= _COVERAGE_SAMPLE_SIZE:
            position -= 1
            row = rows[position]
            if live[row]:
                count += 1
                covered_count += has_attribute(columns, row, facet)
    return covered_count / count


@jit_helper
def _list_choices(
    event_rows: Ints,
    chain_events: Ints,
    event_weights: Floats,
    filters: Ints,
    columns: FacetColumns,
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the event, category, facet and weight of each filter and each listing's facets."""
    facet_offsets, facet_codes, _, category_by_row = columns
    listing_count = min(len(chain_events) - 1, _MAX_LISTINGS)  # the last is a sentinel
    capacity = len(filters) + listing_count * _MAX_FACETS_PER_LISTING
    events = np.empty(capacity, np.int64)
    categories = np.empty(capacity, np.int64)
    facets = np.empty(capacity, np.int64)
    weights = np.empty(capacity)
    count = 0
    for index in range(len(filters)):
        event, facet, category = filters[index, 0], filters[index, 1], filters[index, 2]
        # The result that the user opened next tells the category better than the search does.
        if event and has_facet(columns, event_rows[event - 1], facet):
            category = category_by_row[event_rows[event - 1]]
        events[count] = event
        categories[count] = max(category, UNCATEGORIZED)
        facets[count] = facet
        weights[count] = _FILTER_WEIGHT * event_weights[event, MONTHS]
        count += facet != MISSING
    for event in chain_events[:listing_count]:
        row = event_rows[event]
        start = facet_offsets[row]
        for position in range(start, min(facet_offsets[row + 1], start + _MAX_FACETS_PER_LISTING)):
            events[count] = event
            categories[count] = category_by_row[row]
            facets[count] = facet_codes[position]
            weights[count] = event_weights[event, MONTHS]
            count += 1
    return events[:count], categories[:count], facets[:count], weights[:count]


@jit_helper
def _sum_choices(codes: Keys, events: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Return the first choice with each one's code, and at that index the code's total weight.

    An event counts once for a code, even if its attribute has several values.
    """
    table = create_code_table(len(codes))
    first_choices = np.empty(len(codes), np.int64)
    last_events = np.full(len(codes), MISSING)
    totals = np.zeros(len(codes))
    for choice, code in enumerate(codes):
        slot = find_code_slot(table, codes, code)
        if table[slot] < 0:
            table[slot] = choice
        first = table[slot]
        first_choices[choice] = first
        totals[first] += weights[choice] * (last_events[first] != events[choice])
        last_events[first] = events[choice]
    return first_choices, totals


@kernel
def _compute_affinities(
    event_rows: Ints,
    chain_events: Ints,
    event_weights: Floats,
    filters: Ints,
    columns: FacetColumns,
    facet_arrays: PostingArrays,
    category_arrays: PostingArrays,
    live: Mask,
) -> tuple[Ints, Ints, Ints, Floats, Floats, Floats, Floats]:
    """Return the fields of AttributeAffinities."""
    facet_postings = Postings(*facet_arrays)
    category_postings = Postings(*category_arrays)
    _, _, name_keys, category_by_row = columns
    events, categories, facets, weights = _list_choices(
        event_rows, chain_events, event_weights, filters, columns
    )
    value_codes = np.empty(len(events), np.int64)
    name_codes = np.empty(len(events), np.int64)
    for choice, facet in enumerate(facets):
        value_codes[choice] = categories[choice] * len(name_keys) + facet
        name_codes[choice] = name_keys[facet] + categories[choice]
    _, match_counts = _sum_choices(value_codes, events, weights)
    name_choices, name_counts = _sum_choices(name_codes, events, weights)

    shares = np.zeros(len(events))
    base_rates = np.zeros(len(events))
    match_scores = np.zeros(len(events))
    mismatch_scores = np.zeros(len(events))
    strengths = np.full(len(events), -np.inf)
    for choice, match_count in enumerate(match_counts):
        count = name_counts[name_choices[choice]]
        if match_count < MIN_MATCH_COUNT or not compute_evidence(match_count, count, _MIN_RATE):
            continue
        category = categories[choice]
        facet = facets[choice]
        live_match_count, live_count = _count_live_matches(
            facet_postings, category_postings, category_by_row, live, category, facet
        )
        is_filter = event_rows[events[choice]] == MISSING
        if is_filter and not live_match_count:  # the search was in a parent category, or in none
            category = categories[choice] = UNCATEGORIZED
            base_rate = _DEFAULT_BASE_RATE
        else:
            base_rate = (live_match_count + 1) / (live_count + 2)
            if compute_evidence(match_count, count, base_rate) < MIN_EVIDENCE:
                continue
            base_rate /= _estimate_coverage(category_postings, columns, live, category, facet)
        if compute_evidence(match_count, count, base_rate) >= MIN_EVIDENCE:
            shares[choice] = match_count / count
            base_rates[choice] = base_rate
            match_score, mismatch_score = compute_preference_scores(match_count, count, base_rate)
            match_scores[choice] = match_score
            mismatch_scores[choice] = mismatch_score
            strengths[choice] = match_score - mismatch_score
    top = select_top_indexes(strengths, _MAX_AFFINITIES)
    return (
        gather_values(categories, top),
        gather_values(facets, top),
        gather_values(events, top),
        gather_values(shares, top),
        gather_values(base_rates, top),
        gather_values(match_scores, top),
        gather_values(mismatch_scores, top),
    )


@kernel
def compute_attribute_scores(
    affinities: tuple[Ints, Ints, Ints, Floats, Floats, Floats, Floats],
    columns: FacetColumns,
    rows: Ints,
    nearest_events: Ints,
    event_rows: Ints,
) -> Floats:
    """Return the log-odds of each of `rows`. `affinities` holds the fields of AttributeAffinities.

    `nearest_events` has the event whose text is most similar to each row's title, or -1.
    """
    categories, facets, events, _, _, match_scores, mismatch_scores = affinities
    category_by_row = columns[3]
    scores = np.zeros(len(rows))
    for candidate, row in enumerate(rows):
        nearest_event = nearest_events[candidate]
        for affinity, category in enumerate(categories):
            facet = facets[affinity]
            if category != UNCATEGORIZED:
                applies = category == category_by_row[row]
            else:
                applies = nearest_event == events[affinity] or (
                    nearest_event >= 0 and has_facet(columns, event_rows[nearest_event], facet)
                )
            if applies and has_facet(columns, row, facet):
                scores[candidate] += match_scores[affinity]
            elif applies and has_attribute(columns, row, facet):
                scores[candidate] += mismatch_scores[affinity]
    return scores
