"""Ranks a user's list with a recommender, and applies boosts, fatigue and pins to it."""

from dataclasses import dataclass, replace

import numpy as np

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Ranking, RankingRequest
from recommender.core.index.filters import ItemFilter, compute_allowed_mask
from recommender.core.postprocessing.merchandising import (
    PINNED_REASON,
    MerchandisingRules,
    exclude_items,
)
from recommender.core.recommenders.engine import Engine

_PINNED_SCORE = 1.0


@dataclass(slots=True)
class RuleRanker:
    """Each `rank_*` method calls only the next: pins, fatigue, boosts, and then the engine.

    All return up to `count` listings that pass `item_filter`, which must already hold the blocks.
    """

    engine: Engine
    recommender: str
    request: RankingRequest  # each ranking replaces its `n` and `filter`
    rules: MerchandisingRules
    ignored_item_ids: list[str]  # from `Fatigue.ignored_keys`

    def rank_with_pins(self, item_filter: ItemFilter, count: int) -> Ranking:
        """Put pins first. A pinned seller or category contributes its top-ranked listings."""
        if not self.rules.pins:
            return self.rank_with_fatigue(item_filter, count)
        index = self.engine.state.index
        allowed = compute_allowed_mask(index, item_filter, self.request.now, self.request.user)
        builder = RankingBuilder(count)
        for target, slot_count in self.rules.pins:
            if target.kind == "listing":
                row = index.get_row(target.id)
                if row >= 0 and allowed[row]:
                    builder.add_rows(np.array([row]), _PINNED_SCORE, PINNED_REASON)
            elif slot_count and builder.remaining_count:
                target_filter = target.intersect_filter(index, item_filter)
                if target_filter:
                    pinned = self.rank_with_fatigue(target_filter, min(slot_count, count))
                    builder.add_rows(pinned.rows, _PINNED_SCORE, PINNED_REASON)
        unpinned = self.rank_with_fatigue(item_filter, count)
        _append_ranking(builder, unpinned)
        return builder.build_ranking(unpinned.recommender)

    def rank_with_fatigue(self, item_filter: ItemFilter, count: int) -> Ranking:
        """Put ignored listings last, so that they appear only if the list would be short."""
        unseen = self.rank_with_boosts(exclude_items(item_filter, self.ignored_item_ids), count)
        if not self.ignored_item_ids or len(unseen.rows) == count:
            return unseen
        builder = RankingBuilder(count)
        _append_ranking(builder, unseen)
        _append_ranking(builder, self.rank_with_boosts(item_filter, count))
        return builder.build_ranking(unseen.recommender)

    def rank_with_boosts(self, item_filter: ItemFilter, count: int) -> Ranking:
        ranking = self.rank_without_rules(item_filter, self.rules.compute_ranking_depth(count))
        return self.rules.apply_boosts(self.engine.state.index, ranking, count)

    def rank_without_rules(self, item_filter: ItemFilter, count: int) -> Ranking:
        request = replace(self.request, n=count, filter=item_filter)
        return self.engine.recommend(self.recommender, request)


def _append_ranking(builder: RankingBuilder, ranking: Ranking) -> None:
    builder.add_rows(ranking.rows, ranking.scores, ranking.reasons.__getitem__)
