"""The engine's settings. The content-based recommenders' defaults are the thesis's Table 8."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from recommender.core.data.option_constraints import PositiveCount

_ArraySize = Annotated[int, Interval(ge=1, le=10**6)]  # of an array that each request allocates


@dataclass(frozen=True)
class Parameters:
    n_searches: Annotated[int, Interval(ge=1, le=1000)] = 8  # queries taken from a user's history
    n_cand_items: PositiveCount = 80_000  # whole categories are searched up to this many listings
    n_recs: _ArraySize = 100  # matches retrieved over all queries
    n_categories: _ArraySize = 10  # categories that `randomized` samples from
    n_last_items: _ArraySize = 100  # recent listings that `lastitems` considers
    n_revisits: Annotated[int, Interval(ge=0, le=10**6)] = (
        5  # previously visited listings ranked first
    )
    min_sessions: PositiveCount = 3  # read to build a query profile
    history_limit: PositiveCount = 2500  # newest events read, which bounds the cost of a bot
    dimensions: Annotated[int, Interval(ge=1, le=4096)] = 100  # of the dense vector spaces
    window: Annotated[int, Interval(ge=1, le=10_000)] = 5  # of word2vec
    max_terms: PositiveCount = 200_000  # in the vocabulary
    min_term_count: PositiveCount = 5  # for the vocabulary; scaled down on a small dataset
    min_w2v_count: PositiveCount = 20  # for word2vec; scaled down on a small dataset
    seller_share: Annotated[float, Interval(gt=0, le=1)] = 0.5  # of a page, per seller
    seed: Annotated[int, Interval(ge=0, le=2**32 - 1)] = 0

    @property
    def matches_per_query(self) -> int:
        """The number of matches that a content-based recommender retrieves for each query."""
        return max(1, round(self.n_recs / max(1, self.n_searches - 1)))
