"""The request and result types of `search_listings`."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recommender.core.context.ranking_request import Ranking
from recommender.core.data.dataset import Events
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import NO_KEY

SEARCH = "search"  # the recommender name of a search result


class SortOrder(StrEnum):
    RELEVANCE = "relevance"
    NEWEST = "newest"
    ENDING = "ending"
    PRICE = "price"
    PRICE_DESCENDING = "-price"


@dataclass(frozen=True)
class SearchRequest:
    query: str
    now: float
    n: int = 20
    filter: ItemFilter = NO_FILTER
    sort: SortOrder = SortOrder.RELEVANCE
    facet_names: tuple[str, ...] = ()
    user: int = NO_KEY  # listings sold by this user are excluded
    history: Events | None = None  # oldest first; personalizes the order by relevance
    # The listings of earlier pages. They are ranked and counted, and then omitted.
    skipped_keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))
    seller_share: float = Parameters.seller_share  # of a page in order of relevance


class FacetCount(NamedTuple):
    value: str  # normalized, if it is of an attribute, a location or a condition
    listing_count: int
    example_key: int = NO_KEY  # of a listing that has the normalized value


@dataclass(frozen=True)
class SearchResult:
    ranking: Ranking
    total: int  # the number of matches, counting duplicates once
    corrected_query: str | None
    facets: dict[str, list[FacetCount]]  # by requested name; most frequent first
