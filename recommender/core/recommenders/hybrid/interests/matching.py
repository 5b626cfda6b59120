"""Assigns listings to a user's interests."""

import numpy as np

from recommender.core.index.vocabulary import get_term_idf
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.interests.similarity import (
    compare_categories,
    compute_squared_norm,
)
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_code_slot
from recommender.core.structures.ragged_array import RaggedArray


def match_interests(
    context: HybridContext, titles: RaggedArray, categories: Ints
) -> tuple[Ints, Floats]:
    """Return each listing's most similar interest, or -1, and its similarity to that interest."""
    interests = context.interests
    profile = context.term_profile
    return _match_centroids(
        titles,
        categories,
        interests.centroids,
        interests.categories,
        profile.table,
        profile.codes,
        context.index.vocabulary.idf,
    )


@kernel
def _match_centroids(
    titles: RaggedArray,
    categories: Ints,
    centroids: Floats,
    interest_categories: Ints,
    term_table: Ints,
    term_codes: Ints,
    idf: Floats,
) -> tuple[Ints, Floats]:
    offsets, codes = titles
    best_interests = np.full(len(categories), -1)
    best_similarities = np.zeros(len(categories))
    cosines = np.zeros(len(interest_categories))
    for title, category in enumerate(categories):
        squared_norm = 0.0
        for position in range(offsets[title], offsets[title + 1]):
            term = term_table[find_code_slot(term_table, term_codes, codes[position])]
            if term >= 0:
                squared_norm = squared_norm or compute_squared_norm(titles, title, idf)
                weight = np.sqrt(get_term_idf(idf, codes[position]) / squared_norm)
                for interest in range(len(cosines)):
                    cosines[interest] += weight * centroids[term, interest]
        for interest, interest_category in enumerate(interest_categories):
            similarity = cosines[interest] + compare_categories(category, interest_category)
            cosines[interest] = 0
            if similarity > best_similarities[title]:
                best_interests[title] = interest
                best_similarities[title] = similarity
    return best_interests, best_similarities
