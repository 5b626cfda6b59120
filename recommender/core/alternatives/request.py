"""The request, result and trace types of `AlternativesFinder`."""

from dataclasses import dataclass
from typing import NamedTuple

from recommender.core.alternatives.retrieval.clusters import Cluster
from recommender.core.context.ranking_request import Ranking
from recommender.core.data.dataset import Events, Listings
from recommender.core.index.filters import NO_FILTER, ItemFilter
from recommender.core.structures.arrays import Floats
from recommender.core.structures.hashing import NO_KEY


@dataclass(frozen=True)
class AlternativesRequest:
    seed: Listings | int  # one listing, which need not be indexed, or a row of the index
    now: float
    n: int = 5
    query: str = ""  # the search that led to the seed
    history: Events | None = None  # in time order; its searches apply if `query` is empty
    user: int = NO_KEY  # listings sold by this user are excluded
    filter: ItemFilter = NO_FILTER
    placement: str = ""  # selects w1 and w2
    trace: bool = False
    fill: bool = True  # whether to pad a short list with the newest listings


class TracedFeature(NamedTuple):
    kind: str  # term, phrase, attribute or category
    label: str
    stem: str  # terms only; after spelling correction
    weight: float  # in the similarity
    boost: float  # > 0 for a context boosting factor


class TracedCluster(NamedTuple):
    cluster: Cluster
    shared_expression: str  # the conjunction of the cluster's features that the seed has
    boost: float
    fit: float


class TracedScore(NamedTuple):
    row: int
    item_id: str
    recalled: bool  # whether it satisfies the recall expression
    similarity: float
    search_boost: float  # added to the similarity
    coverage: float
    quality: float
    score: float


@dataclass(frozen=True)
class AlternativesTrace:
    features: list[TracedFeature]
    boosting_factors: list[TracedFeature]
    searches: list[tuple[str, float]]  # (query, weight) of those related to the seed
    clusters: list[TracedCluster]
    recall_expression: str
    w1: float  # the weight of similarity
    w2: float  # the weight of quality
    scores: list[TracedScore]  # best first; may be longer than the ranking


@dataclass(frozen=True)
class AlternativesResult:
    ranking: Ranking
    kept_terms: list[str]  # the boosting factors; or else the best cluster's shared features
    # For each listing of the ranking, in [0, 1]:
    coverage: Floats  # its weighted share of the boosting factors; 0 without any
    similarity: Floats  # to the seed, before boosting
    quality: Floats
    trace: AlternativesTrace | None = None
