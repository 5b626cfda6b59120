"""Chooses the reason for each related listing: the most specific evidence that it has."""

from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data.names import RelatedKind
from recommender.core.recommenders.non_personalized import AVAILABLE_REASON, get_popularity_reason
from recommender.core.related.profile import SeedProfile
from recommender.core.related.scoring import compute_features
from recommender.core.structures.arrays import Ints

LEARNED_REASON_KINDS = (ReasonKind.ALSO_VIEWED, ReasonKind.COMPLEMENT)

_MIN_LOG_LIFT = 0.3
_MIN_TITLE_COSINE = 0.3
_MIN_TREND = 0.1  # users, decayed

# For evidence about the two listings themselves, and about their terms or categories
_LEARNED_REASONS = {
    RelatedKind.ALSO_VIEWED: (
        Reason(ReasonKind.ALSO_VIEWED, "Often viewed with this listing"),
        Reason(ReasonKind.ALSO_VIEWED, "Often viewed with listings like this one"),
    ),
    RelatedKind.COMPLEMENTS: (
        Reason(ReasonKind.COMPLEMENT, "Often bought with this listing"),
        Reason(ReasonKind.COMPLEMENT, "Goes with listings like this one"),
    ),
}
_SIMILAR_REASON = Reason(ReasonKind.SIMILAR, "Has words in common with this listing")


def explain_rows(profile: SeedProfile, rows: Ints, now: float) -> list[Reason]:
    """Return a reason for each of `rows`. None quotes the seed, which may be blocked."""
    state = profile.seed.state
    features = compute_features(profile, rows, now)
    trends = state.activity.compute_trend(rows, now)
    item_reason, indirect_reason = _LEARNED_REASONS[profile.kind]
    indirect_lifts = features.neighbor_item_lift + features.term_lift + features.category_lift

    def explain_row(rank: int) -> Reason:
        if features.item_lift[rank] >= _MIN_LOG_LIFT:
            return item_reason
        if indirect_lifts[rank] >= _MIN_LOG_LIFT:
            return indirect_reason
        if features.title_cosine[rank] >= _MIN_TITLE_COSINE:
            return _SIMILAR_REASON
        name = state.index.taxonomy.get_name(state.index.content.category.item(rows[rank]))
        if name and features.fallback_category[rank]:
            return Reason(ReasonKind.CATEGORY, "From {}", name)
        trend = trends.item(rank)
        return get_popularity_reason(trend) if trend >= _MIN_TREND else AVAILABLE_REASON

    return list(map(explain_row, range(len(rows))))
