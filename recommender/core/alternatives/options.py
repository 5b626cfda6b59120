"""Settings for learning clusters and for ranking alternatives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from annotated_types import Interval

from recommender.core.data.option_constraints import (
    Constraint,
    Count,
    PositiveCount,
    require_one_of,
)
from recommender.core.text.stemming import ENGLISH, LANGUAGES

_MIN_SEARCH_WEIGHT = 0.02


def _parse_placement_weights(text: str) -> dict[str, tuple[float, float]]:
    """Parse "placement=w1:w2,...". Raise ValueError for any other `text`."""
    weights = {}
    for entry in filter(str.strip, text.split(",")):
        placement, _, pair = entry.partition("=")
        w1, w2 = map(float, pair.split(":"))
        if not (0 <= w1 < math.inf and 0 <= w2 < math.inf):
            raise ValueError(f"placement weights must be finite and >= 0, got {entry!r}")
        weights[placement.strip()] = w1, w2
    return weights


def _is_placement_weights(text: str) -> bool:
    try:
        _parse_placement_weights(text)
    except ValueError:
        return False
    return True


_Language = Annotated[str, require_one_of(LANGUAGES)]
_Weight = Annotated[float, Interval(ge=0, le=10**6)]
_PlacementWeights = Annotated[
    str, Constraint("comma-separated placement=w1:w2 with weights >= 0", _is_placement_weights)
]
_HalfLife = Annotated[float, Interval(gt=0, le=10**9)]


@dataclass(frozen=True)
class ClusterOptions:
    title_language: _Language = ENGLISH  # selects the stemmer
    cluster_roots: Count = 20_000  # frequent queries and phrases to specialize
    cluster_min_support: PositiveCount = 4  # minimum listings in a cluster
    cluster_sample: PositiveCount = 500_000  # newest listings that clusters are learned from


@dataclass(frozen=True)
class AlternativesOptions:
    similarity_weight: _Weight = 0.85  # w1
    quality_weight: _Weight = 0.15  # w2
    placement_weights: _PlacementWeights = "lost=0.95:0.05"
    query_boost: _Weight = 4.0  # weight of query relevance, added to a similarity <= 1
    search_half_life: _HalfLife = 6 * 3600.0  # of a past search's weight, in seconds
    recent_searches: Count = 5  # past searches used when the request has no query
    seed_clusters: Annotated[int, Interval(ge=1, le=10_000)] = 12  # clusters in a recall expression
    postings_budget: PositiveCount = 40_000  # postings read in a request's first scan
    # Best first, separated by commas; those joined by | are equal.
    condition_order: str = (
        "new|brand new,like new|open box|mint,excellent|refurbished,very good,good|used,"
        "fair|acceptable,poor|for parts|broken"
    )

    @property
    def search_history_seconds(self) -> float:
        """The age at which a past search's weight falls to _MIN_SEARCH_WEIGHT."""
        return -math.log2(_MIN_SEARCH_WEIGHT) * self.search_half_life

    def get_weights(self, placement: str) -> tuple[float, float]:
        """Return (w1, w2), the weights of similarity and quality, for `placement`.

        >>> AlternativesOptions(placement_weights="email=0.5:0.5").get_weights("email")
        (0.5, 0.5)
        """
        default_weights = (self.similarity_weight, self.quality_weight)
        return self._weights_by_placement.get(placement, default_weights)

    @cached_property
    def _weights_by_placement(self) -> dict[str, tuple[float, float]]:
        return _parse_placement_weights(self.placement_weights)
