"""`taste`: eBay's latent-factor recommender, as the thesis's section 2.3 describes it.

A user's factors are summed from their history on each request, so an event changes only theirs.
"""

from recommender.core.context.category_scan import (
    compute_factor_cosines,
    get_newest_rows,
    select_top_scored_rows,
)
from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.search_scope import build_category_scope
from recommender.core.recommenders.base import BaseRecommender, TrainingRequirements
from recommender.core.structures.arrays import Ints
from recommender.core.structures.grouped_sums import deduplicate_codes

TASTE_REASON = Reason(ReasonKind.TASTE, "Suits people whose taste is like yours")


class LatentFactorRecommender(BaseRecommender):
    """Ranks the listings of the user's categories by cosine to the user's latent factors."""

    requirements = TrainingRequirements(collaborative_tables=frozenset({"taste"}))

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        listing_factors = context.state.row_mapping.listing_factors
        if listing_factors is None or not len(context.interacted_rows):
            return
        rows = _generate_candidates(context)
        builder.record_candidate_count(len(rows))
        user_factors = UserAggregates(context).user_factors
        cosines = compute_factor_cosines(listing_factors.values, rows, user_factors).mean(axis=0)
        top_rows = select_top_scored_rows(rows, cosines, context.index.content.key, builder.size)
        top_cosines = compute_factor_cosines(listing_factors.values, top_rows, user_factors)
        builder.add_rows(top_rows, top_cosines.mean(axis=0), TASTE_REASON)


def _generate_candidates(context: RequestContext) -> Ints:
    index = context.index
    max_rows = context.parameters.n_cand_items
    user_categories = deduplicate_codes(index.content.category[context.interacted_rows])
    categories = index.taxonomy.rank_categories(user_categories[: context.parameters.n_categories])
    scope = build_category_scope(index, categories, context.allowed, max_rows)
    return get_newest_rows(index, scope, max_rows)
