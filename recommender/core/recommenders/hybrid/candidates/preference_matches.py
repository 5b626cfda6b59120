"""Candidates that have the user's preferred attributes, are near the user, or go with a win."""

import numpy as np

from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.preferences.attributes import get_facet_rows
from recommender.core.preferences.complements import (
    find_complement_categories,
    find_complement_terms,
    search_complement_terms,
)
from recommender.core.preferences.position import select_nearby_rows
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.term_profile import MEAN_14D
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.grouped_sums import find_code_slot
from recommender.core.structures.postings import (
    PostingArrays,
    Postings,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.top_k import insert_top_k

_POOL_SIZE = 48  # the newest rows of each source, of which those closest to the profile are kept
_MAX_SCANNED_ROWS = 4000  # of a source's base, from the newest
_AFFINITY_COUNT = 2
_MATCHES_PER_AFFINITY = 12
_NEARBY_COUNT = 12
_COMPLEMENT_COUNT = 12
_COMPLEMENT_TERM_MATCH_COUNT = 8

# By row: allowed, listed_at and key. Then the hash table and the rows of the user's listings.
type _RowColumns = tuple[Mask, Times, Keys, Ints, Ints]
# The index's title offsets, codes and inverse norms; IDF; the term profile's table, codes and sums
type _TextColumns = tuple[Ints, Ints, Floats, Floats, Ints, Ints, Floats]


class AttributeMatchGenerator(CandidateGenerator):
    """New listings with the values of the user's strongest attribute affinities."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        if (affinities := context.attribute_affinities) is None:
            return NO_CANDIDATES
        index = context.index
        return _select_attribute_matches(
            affinities.categories,
            affinities.facets,
            (*index.facets.postings,),
            (*index.category_postings,),
            index.content.category,
            *_get_columns(context),
        )


class NearbyGenerator(CandidateGenerator):
    """New listings of the user's top categories, within the radius in which they shop."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        if (position := context.user_position) is None:
            return NO_CANDIDATES
        points = context.index.coordinates.points.values
        rows = select_nearby_rows(
            points, context.top_category_rows, position.center_row, position.radius_km
        )
        return _select_nearby_matches(rows, *_get_columns(context))


class ComplementGenerator(CandidateGenerator):
    """What goes with the user's latest won lot: by learned category, or else by term and tree."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        if not len(context.won_lot_events):
            return NO_CANDIDATES
        index = context.index
        won_row = context.request.event_rows.item(context.won_lot_events[0])
        categories, is_learned = find_complement_categories(context.state, won_row)
        rows = _select_category_matches(
            categories, (*index.category_postings,), *_get_columns(context)
        )
        if is_learned and rows.max() >= 0:
            return rows
        terms, weights = find_complement_terms(context.state, won_row)
        if not len(terms):
            return rows
        scope = context.build_scope(index.content.category[[won_row]], size_multiplier=3)
        matches = search_complement_terms(
            index, terms, weights, scope, _COMPLEMENT_TERM_MATCH_COUNT
        )
        return np.concatenate([rows, matches])


def _get_columns(context: HybridContext) -> tuple[_RowColumns, _TextColumns]:
    index = context.index
    content = index.content
    titles = index.title_terms
    listings = context.aggregates.listings
    table, codes, sums, _, _ = context.term_profile
    return (
        (context.allowed, index.mutable.listed_at, content.key, listings.table, listings.codes),
        (
            titles.offsets.values,
            titles.codes.values,
            content.inverse_norm,
            index.vocabulary.idf,
            table,
            codes,
            sums,
        ),
    )


@jit_helper
def _write_best_rows(
    output: Ints, base_rows: Ints, tail_rows: Ints, columns: _RowColumns, text: _TextColumns
) -> None:
    """Fill `output` with the newest allowed rows, new to the user, that best match their terms.

    Both arrays of rows should be oldest first. Unused entries are -1.
    """
    allowed, listed_at, keys, user_table, user_rows = columns
    pool: Ints = np.full(_POOL_SIZE, -1, np.int64)
    times = np.full(_POOL_SIZE, -np.inf)
    min_time = -np.inf
    for rows in (tail_rows, base_rows):
        for position in range(len(rows) - 1, max(len(rows) - _MAX_SCANNED_ROWS, 0) - 1, -1):
            row = rows[position]
            is_eligible = listed_at[row] >= min_time and allowed[row]
            if is_eligible and user_table[find_code_slot(user_table, user_rows, row)] < 0:
                min_time = insert_top_k(pool, times, keys, row, listed_at[row])

    offsets, terms, inverse_norms, idf, table, profile_terms, profile_sums = text
    output[:] = -1
    cosines = np.full(len(output), -np.inf)
    for row in pool:
        if row < 0:
            break
        dot_product = 0.0
        for term in terms[offsets[row] : offsets[row + 1]]:
            group = table[find_code_slot(table, profile_terms, term)]
            dot_product += get_term_idf(idf, term) ** 2 * profile_sums[group, MEAN_14D]
        insert_top_k(output, cosines, keys, row, dot_product * inverse_norms[row])


@kernel
def _select_attribute_matches(
    categories: Ints,
    facets: Ints,
    facet_arrays: PostingArrays,
    category_arrays: PostingArrays,
    category_by_row: Ints,
    columns: _RowColumns,
    text: _TextColumns,
) -> Ints:
    facet_postings = Postings(*facet_arrays)
    matches = np.empty((min(len(facets), _AFFINITY_COUNT), _MATCHES_PER_AFFINITY), np.int64)
    for affinity in range(len(matches)):
        category = categories[affinity]
        facet = facets[affinity]
        base_rows = get_base_rows(facet_postings, facet)
        tail_rows = get_tail_rows(facet_postings, facet)
        if category != UNCATEGORIZED:
            category_rows = get_base_rows(Postings(*category_arrays), category)
            base_rows = get_facet_rows(facet_postings, facet, category_rows)
            tail_rows = tail_rows.copy()
            count = 0
            for row in tail_rows:
                tail_rows[count] = row
                count += category_by_row[row] == category
            tail_rows = tail_rows[:count]
        _write_best_rows(matches[affinity], base_rows, tail_rows, columns, text)
    return matches.ravel()


@kernel
def _select_nearby_matches(rows: Ints, columns: _RowColumns, text: _TextColumns) -> Ints:
    """`rows` should be newest first."""
    oldest_first = np.empty(len(rows), np.int32)  # the type of postings, to compile the helper once
    for index, row in enumerate(rows):
        oldest_first[-1 - index] = row
    matches = np.empty(_NEARBY_COUNT, np.int64)
    _write_best_rows(matches, oldest_first, oldest_first[:0], columns, text)
    return matches


@kernel
def _select_category_matches(
    categories: Ints, category_arrays: PostingArrays, columns: _RowColumns, text: _TextColumns
) -> Ints:
    """Return an equal share of _COMPLEMENT_COUNT rows from each of `categories`."""
    postings = Postings(*category_arrays)
    matches = np.empty((len(categories), _COMPLEMENT_COUNT // max(len(categories), 1)), np.int64)
    for index, category in enumerate(categories):
        base_rows = get_base_rows(postings, category)
        _write_best_rows(
            matches[index], base_rows, get_tail_rows(postings, category), columns, text
        )
    return matches.ravel()
