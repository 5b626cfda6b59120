"""The interface of a vector space, as the content-based recommenders use it."""

from typing import NamedTuple, Protocol

from recommender.core.index.search_scope import SearchScope
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.ragged_array import RaggedArray


class NearestNeighbors(NamedTuple):
    """Both arrays have shape (query_count, depth), best first. Only positive cosines match."""

    rows: Ints  # -1 in an unused entry
    cosines: Floats


class VectorSpace(Protocol):
    def sum_cosines(self, queries: RaggedArray) -> Floats:
        """Return the sum of each query's cosines with all `queries`, shape (query_count,)."""

    def search_texts(
        self, queries: RaggedArray, scope: SearchScope, depth: int
    ) -> NearestNeighbors:
        """Return the `depth` rows in `scope` most similar to each query (step 5 of the thesis)."""
