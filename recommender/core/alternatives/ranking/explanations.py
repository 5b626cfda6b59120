"""Explains alternatives: a short reason for the user, and a full trace for the operator."""

from itertools import compress

from recommender.core.alternatives.analysis.features import FeatureKind, format_conjunction
from recommender.core.alternatives.analysis.labels import format_shared_features
from recommender.core.alternatives.ranking.candidate_scoring import ScoredAlternatives
from recommender.core.alternatives.request import (
    AlternativesTrace,
    TracedCluster,
    TracedFeature,
    TracedScore,
)
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.alternatives.retrieval.query_plan import QueryPlan
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Mask

_REASON_FEATURE_KINDS = (FeatureKind.TERM, FeatureKind.ATTRIBUTE)
# Words about the offer, which do not say what the item is
_OFFER_WORDS = frozenset(
    {"new", "brand", "used", "mint", "sealed", "nwt", "nib", "mib", "condition", "rare", "lot"}
    | {"neu", "gebraucht", "uusi", "kpl"}
)
_MAX_TRACED_CANDIDATES = 30
_LOOKALIKE_REASON = Reason(ReasonKind.SIMILAR, "Looks similar")
_CLOSE_MEANING_REASON = Reason(ReasonKind.SIMILAR, "A similar kind of item")
_WEAK_MATCH_REASON = Reason(ReasonKind.SIMILAR, "Has a similar title")
_SAME_CATEGORY_REASON = Reason(ReasonKind.CATEGORY, "From the same category")


def build_reasons(
    plan: QueryPlan, candidates: ScoredAlternatives, is_lookalike: Mask
) -> list[Reason]:
    """Return a reason for the first `len(is_lookalike)` `candidates`, naming only what each has."""
    features = plan.features
    heaviest_first = [
        index
        for index in (-plan.query.feature_weights).argsort(kind="stable").tolist()
        if features[index].kind in _REASON_FEATURE_KINDS
        and features[index].label not in _OFFER_WORDS
    ]
    factors = [
        index
        for index in plan.context.factor_indexes
        if plan.factor_mask >> index & 1 and features[index].kind != FeatureKind.CATEGORY
    ]
    reasons = []
    for rank, looks_alike in enumerate(is_lookalike.tolist()):
        strengths = candidates.match_strengths[rank].tolist()
        shared = [index for index in heaviest_first if strengths[index]]
        if shared_factors := [index for index in factors if strengths[index]]:
            words = " ".join(features[index].label.rpartition("=")[2] for index in shared_factors)
            template = "Matches “{}” from your search"
            reason = Reason(ReasonKind.FOLLOWS_SEARCH, template, words, is_query=True)
        elif labels := format_shared_features(features, shared):
            reason = Reason(ReasonKind.SIMILAR, "In common: {}", labels)
        elif looks_alike:
            reason = _LOOKALIKE_REASON
        elif candidates.is_close[rank]:
            reason = _CLOSE_MEANING_REASON
        elif FeatureKind.CATEGORY in (each.kind for each in compress(features, strengths)):
            reason = _SAME_CATEGORY_REASON
        else:
            reason = _WEAK_MATCH_REASON
        reasons.append(reason)
    return reasons


def build_trace(
    index: ListingIndex,
    clusters: Clusters,
    plan: QueryPlan,
    candidates: ScoredAlternatives,
    score_weights: tuple[float, float],
) -> AlternativesTrace:
    """Record every stage of one request. `score_weights` is (w1, w2)."""
    weights = plan.query.feature_weights.tolist()
    boosts = plan.context.boosts.tolist()
    features = [
        TracedFeature(feature.kind.name.lower(), feature.label, feature.stem, weight, boost)
        for feature, weight, boost in zip(plan.features, weights, boosts, strict=True)
    ]
    traced_clusters = [
        TracedCluster(
            cluster=clusters.get_cluster(match.cluster_id),
            shared_expression=format_conjunction(plan.get_labels(match.shared_mask)),
            boost=match.boost,
            fit=match.fit,
        )
        for match in plan.cluster_matches
    ]
    item_ids = index.item_ids.get_strings(candidates.rows[:_MAX_TRACED_CANDIDATES])
    scores = [
        TracedScore(
            row=int(candidates.rows[rank]),
            item_id=item_id,
            recalled=bool(candidates.is_recalled[rank]),
            similarity=float(candidates.similarity[rank]),
            search_boost=float(candidates.search_boosts[rank]),
            coverage=float(candidates.coverage[rank]),
            quality=float(candidates.quality[rank]),
            score=float(candidates.scores[rank]),
        )
        for rank, item_id in enumerate(item_ids)
    ]
    return AlternativesTrace(
        features=features,
        boosting_factors=[feature for feature in features if feature.boost],
        searches=[(search.query, search.weight) for search in plan.context.searches],
        clusters=traced_clusters,
        recall_expression=plan.recall_expression,
        w1=score_weights[0],
        w2=score_weights[1],
        scores=scores,
    )
