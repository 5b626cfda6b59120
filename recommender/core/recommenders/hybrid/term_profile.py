"""TF-IDF vectors of a user's titles and queries, and their cosines to candidate titles."""

import numpy as np

from recommender.core.context.event_weights import (
    MONTHS,
    RECENT_EVENTS,
    SESSION,
    WEEKS,
    EventWeights,
)
from recommender.core.index.vocabulary import compute_inverse_norms, get_term_idf
from recommender.core.structures.arrays import Floats
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import (
    GroupedSums,
    compute_grouped_sums,
    find_code_slot,
)
from recommender.core.structures.ragged_array import RaggedArray, compute_row_indexes

# A term profile has one column for each of the latest events, then one for each weighted mean.
EVENT_COLUMN_COUNT = 60
_MEAN_WEIGHTS = (MONTHS, WEEKS, RECENT_EVENTS, SESSION)
PROFILE_COLUMN_COUNT = EVENT_COLUMN_COUNT + len(_MEAN_WEIGHTS)
MEAN_90D = EVENT_COLUMN_COUNT + _MEAN_WEIGHTS.index(MONTHS)
MEAN_14D = EVENT_COLUMN_COUNT + _MEAN_WEIGHTS.index(WEEKS)
MEAN_RECENT = EVENT_COLUMN_COUNT + _MEAN_WEIGHTS.index(RECENT_EVENTS)
MEAN_30M = EVENT_COLUMN_COUNT + _MEAN_WEIGHTS.index(SESSION)


@kernel
def sum_term_weights(texts: RaggedArray, weights: Floats, idf: Floats) -> GroupedSums:
    """Sum `weights` (text_count, column_count) by term, after normalizing them in place.

    Multiplied by each term's IDF, a column is a weighted sum of the texts' unit TF-IDF vectors.
    """
    for text, inverse_norm in enumerate(compute_inverse_norms(texts.offsets, texts.codes, idf)):
        for column in range(weights.shape[1]):
            weights[text, column] *= inverse_norm
    text_indexes = compute_row_indexes(texts.offsets)
    return compute_grouped_sums(texts.codes.astype(np.int64), text_indexes, weights)


@kernel
def build_term_profile(
    event_terms: RaggedArray, event_weights: EventWeights, idf: Floats
) -> GroupedSums:
    """Return PROFILE_COLUMN_COUNT weights for each term of `event_terms` (newest event first)."""
    weights = np.zeros((len(event_terms.offsets) - 1, PROFILE_COLUMN_COUNT), np.float32)
    for event in range(len(weights)):
        if event < EVENT_COLUMN_COUNT:
            weights[event, event] = 1
        for offset, weight_column in enumerate(_MEAN_WEIGHTS):
            share = event_weights.matrix[event, weight_column] / event_weights.totals[weight_column]
            weights[event, EVENT_COLUMN_COUNT + offset] = share
    return sum_term_weights(event_terms, weights, idf)


@kernel
def compute_title_cosines(
    term_weights: GroupedSums, titles: RaggedArray, inverse_norms: Floats, idf: Floats
) -> Floats:
    """Return (title_count, column_count) cosines to the columns from `sum_term_weights`."""
    offsets, terms = titles
    table, known_terms, sums = term_weights.table, term_weights.codes, term_weights.sums
    cosines = np.zeros((len(inverse_norms), sums.shape[1]), np.float32)
    for title in range(len(inverse_norms)):
        for position in range(offsets[title], offsets[title + 1]):
            group = table[find_code_slot(table, known_terms, terms[position])]
            if group >= 0:
                weight = get_term_idf(idf, terms[position]) ** 2 * inverse_norms[title]
                for column in range(sums.shape[1]):
                    cosines[title, column] += weight * sums[group, column]
    return cosines
