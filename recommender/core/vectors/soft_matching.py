"""Compares a query's words with titles in the space of the pretrained text encoder."""

import numpy as np

from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_first_occurrences
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.semantic import SemanticSpace


def compute_word_cosines(semantic: SemanticSpace, words: list[str], titles: RaggedArray) -> Floats:
    """Return the cosine of each of `words` with its nearest term in each of `titles`, at least 0.

    The shape is (titles, words).
    """
    codes, positions = _encode_distinct(titles.codes)
    term_vectors = semantic.embed_term_lists(RaggedArray(np.arange(len(codes) + 1), codes))
    single_words = RaggedArray(np.arange(len(words) + 1), np.arange(len(words), dtype=np.int32))
    word_vectors = semantic.embed_word_lists(single_words, words)
    return _take_row_maxima(titles.offsets, positions, term_vectors @ word_vectors.T)


@kernel
def _encode_distinct(codes: Ints) -> tuple[Ints, Ints]:
    """Return the distinct `codes`, and the position of each of `codes` among them."""
    positions = find_first_occurrences(codes.astype(np.int64))
    distinct_codes = np.empty_like(codes)
    size = 0
    for index, first_index in enumerate(positions):
        if first_index == index:
            distinct_codes[size] = codes[index]
            positions[index] = size
            size += 1
        else:
            positions[index] = positions[first_index]
    return distinct_codes[:size], positions


@kernel
def _take_row_maxima(offsets: Ints, positions: Ints, cosines: Floats) -> Floats:
    maxima = np.zeros((len(offsets) - 1, cosines.shape[1]))
    for title in range(len(maxima)):
        for position in positions[offsets[title] : offsets[title + 1]]:
            for word in range(cosines.shape[1]):
                maxima[title, word] = max(maxima[title, word], cosines[position, word])
    return maxima
