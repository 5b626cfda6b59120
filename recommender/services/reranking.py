"""Orders the hits of a caller's own search engine for one user."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from recommender.core.context.ranking_request import Ranking
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data import names
from recommender.core.index.filters import ItemFilter
from recommender.core.postprocessing.hit_reranking import rerank_hits
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.services.lists import ItemList, ListQuery
from recommender.services.replication.replica import Replica
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.pipeline import (
    encode_next_cursor,
    load_context,
    log_list,
    run_pipeline,
)


@dataclass(slots=True)
class HitRanker:
    """The listings `keys` in the user's order, with boosts. `search_text` found them."""

    recommender: str
    keys: Keys
    search_text: str
    allowed_count: int = field(init=False, default=0)  # of the last `rank_lists` call

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[Ranking]:
        request = context.build_request_context(context.build_engine(replica), item_filter)
        ranking = rerank_hits(request, self.keys, self.search_text, self.recommender)
        self.allowed_count = len(ranking.rows)
        depth = context.rules.compute_ranking_depth(context.query.n)
        top = replace(
            ranking,
            rows=ranking.rows[:depth],
            scores=ranking.scores[:depth],
            reasons=ranking.reasons[:depth],
        )
        return [context.rules.apply_boosts(replica.index, top, context.query.n)]


def rerank_items(item_ids: Sequence[str], query: ListQuery, search_text: str = "") -> ItemList:
    """Return the first `query.n` of those `item_ids` that are live, in the user's order.

    A repeated id counts at its first position, and an unknown one is omitted.
    """
    context = load_context("rerank", query, load_impressions=False)
    recommender = context.select_recommender(names.RERANK, names.DEFAULT_RERANK)
    ranker = HitRanker(recommender, hash_ids(dict.fromkeys(item_ids)), search_text)
    result = run_pipeline(context, ranker)
    is_unchanged = all(item.reason.kind == ReasonKind.ORIGINAL_ORDER for item in result.items)
    if recommender != names.ORIGINAL_ORDER and is_unchanged:
        result.response.fallback = result.response.fallback or "no_match"
    log_list(context, result, query=search_text or None)
    has_next_page = ranker.allowed_count > query.n
    next_cursor = encode_next_cursor(context, result) if has_next_page else None
    return ItemList(**vars(result.response), next=next_cursor, items=result.items)
