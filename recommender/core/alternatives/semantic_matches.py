"""What the text encoder adds to alternatives: similarity, relevance and candidates."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recommender.core.alternatives.analysis.features import select_terms
from recommender.core.alternatives.retrieval.query_plan import QueryPlan
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.ragged_array import build_ragged_array
from recommender.core.vectors.semantic import SemanticSpace
from recommender.core.vectors.soft_matching import compute_word_cosines

CLOSE_COSINE = 0.55  # from which two titles probably name the same kind of item
# Weights in the similarity, where the overlap of features has 1.
_TITLE_COSINE_WEIGHT = 0.4
_CATEGORY_COSINE_WEIGHT = 0.4
_NEAREST_TERM_STRENGTH = 0.3  # times its cosine, for a boosting factor that a title lacks
_NEIGHBOR_TERM_COUNT = 4
_MIN_TERM_COSINE = 0.4  # with the whole title
_MAX_ROWS_PER_TERM = 100


class Cosines(NamedTuple):
    """Each has one value in [0, 1] for each row."""

    title: Floats  # with the seed's title
    category: Floats  # of its category's name, with the seed's
    category_to_query: Floats  # of that name, with the boosting factors


@dataclass(frozen=True)
class SemanticMatches:
    """The seed in the encoder's space."""

    semantic: SemanticSpace
    words: list[str]  # the seed's terms, in the order of its features
    title_vector: Floats
    category_vector: Floats  # of the name; zero without one
    query_vector: Floats  # of the boosting factors; zero without any

    @classmethod
    def from_plan(cls, semantic: SemanticSpace, plan: QueryPlan, category_code: int) -> Self:
        """`category_code` is the seed's, or -1."""
        words = [term.label for term in select_terms(plan.features)]
        positions = range(len(words))
        factor_positions = [position for position in positions if plan.factor_mask >> position & 1]
        title_vector, query_vector = semantic.embed_word_lists(
            build_ragged_array([positions, factor_positions]), words
        )
        category_vector = semantic.embed_category(max(category_code, 0))
        return cls(semantic, words, title_vector, category_vector, query_vector)

    def compute_cosines(self, rows: Ints) -> Cosines:
        vectors = np.array([self.category_vector, self.query_vector]).T
        cosines = np.empty((len(Cosines._fields), len(rows)))
        cosines[0] = self.semantic.compute_similarity(self.title_vector, rows)
        cosines[1:] = self.semantic.compute_category_similarity(vectors, rows).T
        return Cosines(*cosines.clip(0, 1))

    def blend_similarity(self, overlap: Floats, cosines: Cosines) -> Floats:
        """Return the weighted mean of `overlap` and of the cosines that the seed can have."""
        title_weight = _TITLE_COSINE_WEIGHT if np.count_nonzero(self.title_vector) else 0
        category_weight = _CATEGORY_COSINE_WEIGHT if np.count_nonzero(self.category_vector) else 0
        total = overlap + title_weight * cosines.title + category_weight * cosines.category
        mean: Floats = total / (1 + title_weight + category_weight)
        return mean

    def match_nearest_terms(self, rows: Ints, is_missing: Mask) -> Floats:
        """Return a strength from the nearest title term, wherever `is_missing` (rows, words)."""
        strengths = np.zeros(is_missing.shape)
        candidates = is_missing.any(axis=1).nonzero()[0]
        if len(candidates):
            positions = is_missing.any(axis=0).nonzero()[0]
            titles = self.semantic.index.title_terms.row_terms.take_rows(rows[candidates])
            words = [self.words[position] for position in positions]
            cosines = compute_word_cosines(self.semantic, words, titles)
            strengths[np.ix_(candidates, positions)] = _NEAREST_TERM_STRENGTH * cosines
        return strengths * is_missing

    def find_rows(self, allowed: Mask, count: int) -> Ints:
        """Return up to `count` `allowed` rows that are close to the seed by other words.

        They come from the postings of the terms nearest to the seed's title.
        """
        index = self.semantic.index
        nearest_codes = self.semantic.find_nearest_terms(
            " ".join(self.words), len(self.words) + _NEIGHBOR_TERM_COUNT, _MIN_TERM_COSINE
        ).codes
        own_codes = index.title_terms.get_codes(self.words).tolist()
        codes = [code for code in nearest_codes.tolist() if code not in own_codes]
        row_lists = [np.zeros(0, np.int64)]
        for code in codes[:_NEIGHBOR_TERM_COUNT]:
            rows = index.title_terms.postings.get_rows(np.array([code]))
            rows = rows[allowed[rows]]
            if len(rows) > _MAX_ROWS_PER_TERM:
                ages = -index.mutable.listed_at[rows]
                rows = rows[np.lexsort((index.content.key[rows], ages))[:_MAX_ROWS_PER_TERM]]
            row_lists.append(rows)
        rows = deduplicate_codes(np.concatenate(row_lists))
        cosines = self.semantic.compute_similarity(self.title_vector, rows)
        order = np.lexsort((index.content.key[rows], -cosines))[:count]
        close_rows: Ints = rows[order[cosines[order] >= CLOSE_COSINE]]
        return close_rows
