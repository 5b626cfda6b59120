"""Penalties for a candidate that resembles the listings already on a page."""

from typing import NamedTuple

import numpy as np

from recommender.core.recommenders.hybrid.interests.similarity import (
    MIN_SIMILARITY,
    compare_categories,
    compute_text_cosine,
)
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_helper
from recommender.core.structures.ragged_array import RaggedArray

# In log-odds. By the length of the run that a candidate would extend, from 0; the last value holds
# for longer runs, and exceeds any difference in score.
RUN_PENALTIES = np.array([0.0, 0.3, 2.0, 1000.0])
COPY_PENALTY = 1.0  # for each near copy on the page, after the first
_MIN_COPY_COSINE = 0.7
_SIGNATURE_BITS = 63


class RedundancyInputs(NamedTuple):
    """The first four fields are by candidate."""

    scores: Floats
    titles: RaggedArray
    categories: Ints
    is_suppressed: Mask  # it never overtakes another for variety; may be empty
    idf: Floats
    run_penalties: Floats
    copy_penalty: float


class CopyCounts(NamedTuple):
    """By candidate. Only the candidates that re-ranking examines are kept up to date."""

    signatures: Ints  # a bit for each term of the title
    compared_counts: Ints  # listings of the page with which it has been compared
    copy_counts: Ints  # those of them that are near copies of it


@jit_helper
def create_copy_counts(titles: RaggedArray) -> CopyCounts:
    """Return the counts for an empty page."""
    offsets, codes = titles
    count = len(offsets) - 1
    signatures = np.zeros(count, np.int64)
    for title in range(count):
        for position in range(offsets[title], offsets[title + 1]):
            signatures[title] |= 1 << (codes[position] & _SIGNATURE_BITS)
    return CopyCounts(signatures, np.zeros(count, np.int64), np.zeros(count, np.int64))


@jit_helper
def compute_copy_penalty(
    inputs: RedundancyInputs, counts: CopyCounts, page: Ints, candidate: int
) -> float:
    """Return the penalty of `candidate` for its near copies among the candidates `page`."""
    signatures, compared_counts, copy_counts = counts
    for position in range(compared_counts[candidate], len(page)):
        shared_bits = signatures[candidate] & signatures[page[position]]
        if shared_bits & (shared_bits - 1):  # at least two
            cosine = compute_text_cosine(inputs.titles, candidate, page[position], inputs.idf)
            copy_counts[candidate] += cosine >= _MIN_COPY_COSINE
    compared_counts[candidate] = len(page)
    return float(inputs.copy_penalty * max(copy_counts[candidate] - 1, 0))


@jit_helper
def is_same_kind(inputs: RedundancyInputs, first: int, second: int) -> bool:
    """Return whether the candidates `first` and `second` form a run when they are adjacent."""
    category_term = compare_categories(inputs.categories[first], inputs.categories[second])
    cosine = compute_text_cosine(inputs.titles, first, second, inputs.idf)
    return cosine + category_term >= MIN_SIMILARITY
