"""The similarity that decides whether two texts are about the same kind of product.

It is a cosine in which a term weighs the square root of its IDF, plus a term for the categories.
With the full IDF, a model number would outweigh the words that name the product.
"""

import numpy as np

from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import Floats
from recommender.core.structures.compiled import jit_inline
from recommender.core.structures.ragged_array import RaggedArray

MIN_SIMILARITY = 0.25  # of the same kind of product
SAME_CATEGORY_BONUS = 0.15
_OTHER_CATEGORY_PENALTY = 0.25


@jit_inline
def compare_categories(first: int, second: int) -> float:
    """Return the term that two category codes add to a cosine; 0 if either is unknown."""
    if first <= UNCATEGORIZED or second <= UNCATEGORIZED:
        return 0.0
    return SAME_CATEGORY_BONUS if first == second else -_OTHER_CATEGORY_PENALTY


@jit_inline
def compute_squared_norm(texts: RaggedArray, text: int, idf: Floats) -> float:
    """Return the squared norm of row `text` of `texts`, which is the sum of its terms' IDF."""
    total = 0.0
    for position in range(texts.offsets[text], texts.offsets[text + 1]):
        total += float(get_term_idf(idf, texts.codes[position]))
    return total


@jit_inline
def compute_text_cosine(texts: RaggedArray, first: int, second: int, idf: Floats) -> float:
    """Return the cosine of the rows `first` and `second` of `texts`."""
    offsets, codes = texts
    dot_product = 0.0
    for position in range(offsets[first], offsets[first + 1]):
        for other_position in range(offsets[second], offsets[second + 1]):
            if codes[position] == codes[other_position]:
                dot_product += float(get_term_idf(idf, codes[position]))
    if not dot_product:
        return 0.0
    norms = compute_squared_norm(texts, first, idf) * compute_squared_norm(texts, second, idf)
    return float(dot_product / np.sqrt(norms))
