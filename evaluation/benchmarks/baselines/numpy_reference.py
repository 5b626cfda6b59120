"""The thesis's steps 4 and 5 in plain NumPy: gather the candidates' vectors, multiply, and sort.

This is both the tests' oracle and the benchmark's baseline.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Ranking
from recommender.core.context.request_context import RequestContext
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.baselines import add_revisits
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.dense import DenseSpace
from recommender.core.vectors.vector_space import NearestNeighbors, VectorSpace

TIE_TOLERANCE = 1e-5  # cosines closer than this count as equal


@dataclass(frozen=True)
class ReferenceCatalogue:
    """The live listings, sorted by key as a database table would return them."""

    rows: Ints  # the engine's index row at each position
    positions_by_category: dict[int, Ints]  # by category code

    @classmethod
    def from_index(cls, index: ListingIndex, live_mask: Mask) -> Self:
        rows = np.flatnonzero(live_mask)
        rows = rows[np.argsort(index.content.key[rows])]
        positions = np.argsort(index.content.category[rows], kind="stable")
        codes, starts = np.unique(index.content.category[rows[positions]], return_index=True)
        return cls(rows, dict(zip(codes.tolist(), np.split(positions, starts[1:]), strict=False)))

    def select_candidates(self, ranked_categories: Ints, candidate_limit: int) -> Ints:
        """Step 4: return the positions in whole categories, until they reach `candidate_limit`."""
        selected = [np.zeros(0, np.int64)]
        candidate_count = 0
        for category in dict.fromkeys(ranked_categories.tolist()):
            is_needed = candidate_count < candidate_limit or category == UNCATEGORIZED
            if is_needed and category in self.positions_by_category:
                selected.append(self.positions_by_category[category])
                candidate_count += len(selected[-1])
        return np.concatenate(selected)

    def build_matches(
        self, candidates: Ints, cosines: Floats, top_columns: Ints
    ) -> NearestNeighbors:
        """Select `top_columns`, of shape (queries, k), from `cosines` (queries, candidates)."""
        top_cosines = np.take_along_axis(cosines, top_columns, axis=1)
        top_rows = np.where(top_cosines > 0, self.rows[candidates[top_columns]], -1)
        return NearestNeighbors(top_rows, np.maximum(top_cosines, 0))


class DenseReference:
    def __init__(self, space: DenseSpace, catalogue: ReferenceCatalogue) -> None:
        self.space = space
        self.catalogue = catalogue
        self.vectors = space.embed_rows(catalogue.rows)

    def find_nearest(
        self, queries: RaggedArray, ranked_categories: Ints, candidate_limit: int, k: int
    ) -> NearestNeighbors:
        """Return the `k` candidates nearest to each of `queries`."""
        candidates = self.catalogue.select_candidates(ranked_categories, candidate_limit)
        cosines = self.space.embed_texts(queries) @ self.vectors[candidates].T
        top_columns = np.argsort(-cosines, axis=1)[:, :k]
        return self.catalogue.build_matches(candidates, cosines, top_columns)


class SparseReference:
    def __init__(self, index: ListingIndex, catalogue: ReferenceCatalogue) -> None:
        self.index = index
        self.catalogue = catalogue
        titles = index.title_terms.row_terms.take_rows(catalogue.rows)
        self.vectors = self._build_tfidf_matrix(titles)

    def find_nearest(
        self, queries: RaggedArray, ranked_categories: Ints, candidate_limit: int, k: int
    ) -> NearestNeighbors:
        """Return the `k` candidates nearest to each of `queries`."""
        candidates = self.catalogue.select_candidates(ranked_categories, candidate_limit)
        cosines = (self.vectors[candidates] @ self._build_tfidf_matrix(queries).T).T.toarray()
        k = min(k, len(candidates))
        unsorted_columns = np.argpartition(-cosines, k - 1, axis=1)[:, :k]
        order = np.argsort(-np.take_along_axis(cosines, unsorted_columns, axis=1), axis=1)
        top_columns = np.take_along_axis(unsorted_columns, order, axis=1)
        return self.catalogue.build_matches(candidates, cosines, top_columns)

    def _build_tfidf_matrix(self, texts: RaggedArray) -> sparse.csr_matrix:
        """Return a matrix of shape (texts, terms), with each row normalized to unit length."""
        weights = self.index.vocabulary.get_idf(texts.codes)
        norms = np.sqrt(np.bincount(texts.row_indexes, weights**2))
        weights /= norms[texts.row_indexes].astype(np.float32)
        term_count = len(self.index.title_terms.encoder)
        weights[texts.codes >= term_count] = 0  # terms that no listing has
        codes = np.minimum(texts.codes, term_count - 1)
        return sparse.csr_matrix((weights, codes, texts.offsets), (texts.row_count, term_count))


def recommend_with_reference(
    space: VectorSpace, reference: DenseReference | SparseReference, context: RequestContext, n: int
) -> Ranking:
    """Run steps 4 and 5 with `reference`, and the rest with the engine's code, without backfill."""
    parameters = context.parameters
    builder = RankingBuilder(n)
    profile = QueryProfile.from_context(context)
    profile = profile.select_diverse_queries(space, parameters.n_searches)
    candidate_limit = parameters.n_cand_items if len(profile.categories) else len(context.index)
    add_revisits(context, builder, parameters.n_revisits)
    if profile.queries.row_count:
        ranked_categories = context.index.taxonomy.rank_categories(profile.categories)
        matches = reference.find_nearest(
            profile.queries, ranked_categories, candidate_limit, parameters.matches_per_query
        )
        reasons = [
            context.build_similarity_reason(event) for event in profile.query_events.tolist()
        ]
        builder.interleave_matches(matches, reasons)
    return builder.build_ranking("plain")


def count_agreement(actual: NearestNeighbors, expected: NearestNeighbors) -> tuple[int, int]:
    """Return how many of the `expected` neighbours `actual` has, and how many there are.

    A different listing counts if it ties with the last expected one.
    """
    agreed_count = 0
    for rows, cosines, expected_rows, expected_cosines in zip(*actual, *expected, strict=True):
        if count := int((expected_rows >= 0).sum()):
            is_tied = (rows >= 0) & (np.abs(cosines - expected_cosines[count - 1]) < TIE_TOLERANCE)
            is_expected = np.isin(rows, expected_rows[:count])
            agreed_count += min(count, int((is_expected | is_tied).sum()))
    return agreed_count, int((expected.rows >= 0).sum())
