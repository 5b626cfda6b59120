"""The lists of a listing page: what others viewed, and what goes with the listing."""

from dataclasses import dataclass

from recommender.conf import get_settings
from recommender.core.context.ranking_request import Ranking
from recommender.core.data import names
from recommender.core.data.dataset import Listings
from recommender.core.data.names import RelatedKind
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import ItemFilter
from recommender.core.related.engine import RelatedRequest, rank_related
from recommender.core.related.explanations import LEARNED_REASON_KINDS
from recommender.services.lists import ItemList, ListQuery
from recommender.services.matching import load_seed_listing
from recommender.services.replication.replica import Replica
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.pipeline import (
    encode_next_cursor,
    load_context,
    log_list,
    run_pipeline,
)


@dataclass(slots=True)
class RelatedRanker:
    """The listings that are related to `seed`, with boosts."""

    recommender: str
    seed: Listings
    kind: RelatedKind

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[Ranking]:
        request = RelatedRequest(
            seed=self.seed,
            kind=self.kind,
            now=context.now,
            n=context.rules.compute_ranking_depth(context.query.n),
            filter=item_filter,
            user=context.user.key,
            seller_share=float(get_settings(Parameters).seller_share),
        )
        ranking = rank_related(replica.artifact.state, request, self.recommender)
        return [context.rules.apply_boosts(replica.index, ranking, context.query.n)]


def find_related(item_id: str, kind: str, query: ListQuery) -> ItemList:
    """Return the listings of the RelatedKind `kind` for `item_id`, or raise UnknownListingError."""
    context = load_context("related", query, history_limit=0, load_impressions=False)
    recommender = context.select_recommender(names.RELATED, names.DEFAULT_RELATED)
    result = run_pipeline(
        context, RelatedRanker(recommender, load_seed_listing(item_id), RelatedKind(kind))
    )
    is_learned = any(item.reason.kind in LEARNED_REASON_KINDS for item in result.items)
    if result.response.recommender == names.DEFAULT_RELATED and not is_learned:
        result.response.fallback = "no_match"
    log_list(context, result, seed_item_id=item_id)
    next_cursor = encode_next_cursor(context, result)
    return ItemList(**vars(result.response), next=next_cursor, items=result.items)
