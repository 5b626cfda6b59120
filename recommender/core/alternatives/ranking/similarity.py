"""Similarity to the seed (the paper's Sim): a weighted Jaccard index over features."""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import Feature
from recommender.core.alternatives.retrieval.encoded_query import (
    ATTRIBUTE_KIND,
    IDF_EXPONENT,
    TERM_KIND,
    EncodedQuery,
)
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.ragged_array import RaggedArray, take_ragged_rows

NO_POSITION = -2  # not -1, which would be adjacent to position 0


class Comparison(NamedTuple):
    match_strengths: Floats  # (rows, features): 1 if exact, less for another form, 0 if absent
    similarity: Floats  # (rows,), in [0, 1]
    term_positions: Ints  # (rows, features): the position in the title, or NO_POSITION
    # The fields of a RaggedArray of the rows' title terms:
    title_offsets: Ints
    title_codes: Ints


class _ListingColumns(NamedTuple):
    titles: RaggedArray
    facets: RaggedArray
    category_codes: Ints


def compare_listings(
    index: ListingIndex, features: list[Feature], query: EncodedQuery, rows: Ints
) -> Comparison:
    """Compare `rows` of `index` with `features`, of which `query` is the encoding."""
    phrases = [feature.term_indexes for feature in features if feature.term_indexes]
    phrase_terms = np.array(phrases, np.int64).reshape(-1, 2)
    columns = _ListingColumns(
        index.title_terms.row_terms, index.facets.row_terms, index.content.category
    )
    return Comparison(*_compare_rows(query, phrase_terms, rows, columns, index.vocabulary.idf))


@kernel
def _compare_rows(
    query: EncodedQuery, phrase_terms: Ints, rows: Ints, columns: _ListingColumns, idf: Floats
) -> tuple[Floats, Floats, Ints, Ints, Ints]:
    """Return the fields of Comparison. `phrase_terms` has shape (phrases, 2)."""
    kinds, codes, feature_indexes, entry_strengths, weights = query
    titles = take_ragged_rows(columns.titles, rows)
    facets = take_ragged_rows(columns.facets, rows)
    strengths = np.zeros((len(rows), len(weights)))
    similarity = np.zeros(len(rows))
    positions = np.full(strengths.shape, NO_POSITION, np.int64)
    term_entry_count = np.count_nonzero(kinds == TERM_KIND)
    seed_weight = weights.sum()
    first_phrase = len(weights) - len(phrase_terms)
    for candidate, row in enumerate(rows):
        union_weight = seed_weight
        title_start = titles.offsets[candidate]
        for position in range(titles.offsets[candidate + 1] - title_start):
            word_code = titles.codes[title_start + position]
            entry = 0
            while entry < term_entry_count and codes[entry] != word_code:
                entry += 1
            if entry == term_entry_count:
                union_weight += get_term_idf(idf, word_code) ** IDF_EXPONENT
            elif entry_strengths[entry] > strengths[candidate, feature_indexes[entry]]:
                strengths[candidate, feature_indexes[entry]] = entry_strengths[entry]
                positions[candidate, feature_indexes[entry]] = position
        for entry in range(term_entry_count, len(codes)):
            feature = feature_indexes[entry]
            if kinds[entry] == ATTRIBUTE_KIND:
                for position in range(facets.offsets[candidate], facets.offsets[candidate + 1]):
                    strengths[candidate, feature] += facets.codes[position] == codes[entry]
            elif columns.category_codes[row] == codes[entry]:
                strengths[candidate, feature] += entry_strengths[entry]
        for phrase in range(len(phrase_terms)):
            left_position = positions[candidate, phrase_terms[phrase, 0]]
            right_position = positions[candidate, phrase_terms[phrase, 1]]
            strengths[candidate, first_phrase + phrase] = right_position == left_position + 1
        for feature in range(len(weights)):
            similarity[candidate] += strengths[candidate, feature] * weights[feature] / union_weight
    return strengths, similarity, positions, titles.offsets, titles.codes
