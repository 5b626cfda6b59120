"""The rank and rule stages of the front page, which has one ranking for each shelf."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.context.ranking_request import Ranking
from recommender.core.data import names
from recommender.core.index.filters import ItemFilter, exclude_keys
from recommender.core.index.seller_limit import find_sellers_over_cap
from recommender.core.postprocessing.merchandising import PINNED_REASON, exclude_items
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.services.replication.replica import Replica
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.rankers import PersonalRanker


class ShelfRankings(NamedTuple):
    """The field names are the shelf names, in display order."""

    picked_for_you: Ranking
    recently_viewed: Ranking
    substitutes: Ranking
    bargains: Ranking
    ending_soon: Ranking
    most_popular: Ranking
    promoted: Ranking


@dataclass(slots=True)
class FrontPageRanker:
    recommender: str  # of the first shelf
    seen_keys: Keys  # listings that only a pin can put on the first shelf

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> ShelfRankings:
        """Fill the most specific shelves first, because a listing appears on only one."""
        index = replica.index
        pinned_ids = self._find_pinned_ids(context, replica, item_filter)
        unpinned_filter = exclude_items(item_filter, pinned_ids)
        request = context.build_request_context(context.build_engine(replica), unpinned_filter)
        builder = ShelfBuilder(request, context.query.n)

        recently_viewed = builder.build_recently_viewed()
        promoted = builder.build_promoted()
        ignored_rows = index.get_rows(context.user.fatigue.ignored_keys)
        builder.exclude_rows(ignored_rows[ignored_rows >= 0])
        substitutes = _build_substitutes(replica, builder, unpinned_filter)
        bargains = builder.build_bargains()
        ending_soon = builder.build_ending_soon()
        # Without a history, the first shelf would otherwise take the most popular listings.
        most_popular = None if len(context.user.history) else builder.build_most_popular()

        filled = (recently_viewed, promoted, substitutes, bargains, ending_soon, most_popular)
        used_rows = np.concatenate([ranking.rows for ranking in filled if ranking])
        seen_keys = self.seen_keys
        if pinned_ids:
            seen_keys = np.setdiff1d(seen_keys, hash_ids(pinned_ids))
        unused_filter = exclude_keys(
            item_filter, np.append(seen_keys, index.content.key[used_rows])
        )
        picked_for_you = PersonalRanker(self.recommender).rank_list(context, replica, unused_filter)
        builder.exclude_rows(picked_for_you.rows)
        return ShelfRankings(
            picked_for_you=picked_for_you,
            recently_viewed=recently_viewed,
            substitutes=substitutes,
            bargains=bargains,
            ending_soon=ending_soon,
            most_popular=most_popular or builder.build_most_popular(),
            promoted=promoted,
        )

    def _find_pinned_ids(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[str]:
        """Return the item ids that pins put on the first shelf, and that no other may take."""
        targets = [target for target, _ in context.rules.pins]
        if all(target.kind == "listing" for target in targets):
            return [target.id for target in targets]  # known without ranking
        ranking = PersonalRanker(self.recommender).rank_list(context, replica, item_filter)
        pinned_count = ranking.reasons.count(PINNED_REASON)
        return replica.index.item_ids.get_strings(ranking.rows[:pinned_count])


def _build_substitutes(replica: Replica, builder: ShelfBuilder, item_filter: ItemFilter) -> Ranking:
    """Build the shelf of alternatives to the auctions that the user recently lost."""
    request = builder.context
    lost_rows = builder.find_lost_rows()
    rankings = []
    for row in lost_rows.tolist():
        alternatives_request = AlternativesRequest(
            seed=row,
            now=request.now,
            n=builder.size,
            history=request.history,
            user=request.user,
            filter=item_filter,
            placement="lost",
            fill=False,
        )
        rankings.append(_rank_alternatives(replica, alternatives_request, request.seller_share))
    return builder.build_substitutes(lost_rows, rankings)


def _rank_alternatives(
    replica: Replica, request: AlternativesRequest, seller_share: float
) -> Ranking:
    """Return the alternatives and, if a seller exceeds `seller_share`, those of other sellers."""
    ranking = replica.alternatives.recommend(names.DEFAULT_ALTERNATIVES, request).ranking
    seller_keys = find_sellers_over_cap(replica.index, ranking.rows, seller_share)
    if not seller_keys or len(ranking.rows) < request.n:
        return ranking
    item_filter = replace(request.filter, exclude_seller_keys=tuple(seller_keys))
    request = replace(request, filter=item_filter)
    others = replica.alternatives.recommend(names.DEFAULT_ALTERNATIVES, request).ranking
    return Ranking(
        ranking.recommender,
        np.concatenate([ranking.rows, others.rows]),
        np.concatenate([ranking.scores, others.scores]),
        ranking.reasons + others.reasons,
    )
