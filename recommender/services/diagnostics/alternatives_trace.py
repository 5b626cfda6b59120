"""The cluster dictionary, and the trace of one request for alternatives."""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.request import (
    AlternativesTrace,
    TracedCluster,
    TracedScore,
)
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.models import Listing
from recommender.services.diagnostics.lookups import load_listings_by_id
from recommender.services.lists import ListQuery
from recommender.services.live import live
from recommender.services.matching import load_seed_listing
from recommender.services.serving.pipeline import build_filter, load_context
from recommender.services.serving.rankers import AlternativesRanker

TRACE_LIST_LENGTH = 5


class TracedCandidate(NamedTuple):
    score: TracedScore
    listing: Listing | None
    rule_factor: float  # the product of the boost rules on it, by which its rank is divided
    served_rank: int | None  # in the list that the API returns


class TraceReport(NamedTuple):
    trace: AlternativesTrace
    candidates: list[TracedCandidate]  # best first, before any boost rule

    @property
    def clusters(self) -> list[tuple[TracedCluster, list[tuple[str, bool]]]]:
        """Each matched cluster with its features, and whether the seed has each feature."""
        return [(match, _mark_shared_features(match)) for match in self.trace.clusters]

    @property
    def multiline_recall_expression(self) -> str:
        return self.trace.recall_expression.replace(") OR (", ")\nOR (")


def split_conjunction(conjunction: str) -> list[str]:
    return conjunction.split(" AND ")


def get_clusters() -> Clusters:
    with live() as replica:
        return replica.alternatives.clusters


def trace_alternatives(
    item_id: str, recommender: str, query: str = "", user_id: str = "", placement: str = ""
) -> TraceReport:
    """Trace how `recommender` ranks the alternatives to `item_id`, after the search `query`.

    Raise UnknownListingError if there is no such listing.
    """
    list_query = ListQuery(user_id, TRACE_LIST_LENGTH, placement=placement, record=False)
    context = load_context("alternatives", list_query, load_impressions=False)
    ranker = AlternativesRanker(recommender, load_seed_listing(item_id), query)
    with live() as replica:
        item_filter = build_filter(context, replica.artifact.state)
        trace = ranker.rank_without_rules(
            context, replica, item_filter, TRACE_LIST_LENGTH, trace=True
        ).trace
        assert trace  # noqa: S101 - trace=True guarantees it
        (served,) = ranker.rank_lists(context, replica, item_filter)
        rows = np.array([score.row for score in trace.scores], np.int64)
        factors = np.ones(len(rows))
        for target, factor in context.rules.boosts:
            factors[target.match_rows(replica.index, rows)] *= factor
    rank_by_row = {row: rank for rank, row in enumerate(served.rows.tolist(), 1)}
    listings = load_listings_by_id(score.item_id for score in trace.scores)
    candidates = [
        TracedCandidate(score, listings.get(score.item_id), factor, rank_by_row.get(score.row))
        for score, factor in zip(trace.scores, factors.tolist(), strict=True)
    ]
    return TraceReport(trace, candidates)


def _mark_shared_features(match: TracedCluster) -> list[tuple[str, bool]]:
    shared_features = split_conjunction(match.shared_expression)
    features = split_conjunction(match.cluster.expression)
    return [(feature, feature in shared_features) for feature in features]
