"""The rank and rule stages of the endpoints that return one list."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from recommender.conf import get_settings
from recommender.core.alternatives.request import AlternativesRequest, AlternativesResult
from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.data.dataset import Listings
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import ItemFilter
from recommender.core.index.listing_index import ListingIndex
from recommender.core.postprocessing.merchandising import MerchandisingRules
from recommender.core.postprocessing.rule_ranker import RuleRanker
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SEARCH, SearchRequest, SearchResult, SortOrder
from recommender.core.structures.arrays import Keys
from recommender.services.replication.replica import Replica
from recommender.services.serving.blocklist import Blocklist
from recommender.services.serving.list_context import ListContext

_BLOCKED_SEED_TEXT = "Similar to the listing you opened"


class ListRanker(Protocol):
    """The part of the pipeline that differs between endpoints."""

    recommender: str  # the selected one; another ranks in its place if it is untrained

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> Sequence[Ranking]:
        """Rank the listings that pass `item_filter`, and apply the rules.

        The first ranking determines the response's `recommender` and `fallback`. The pipeline
        holds the replica's lock, and calls this again if a ranked listing is no longer live.
        """


@dataclass(slots=True)
class PersonalRanker:
    """A user's list, with boosts, fatigue and, on the first page, pins."""

    recommender: str

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[Ranking]:
        return [self.rank_list(context, replica, item_filter)]

    def rank_list(self, context: ListContext, replica: Replica, item_filter: ItemFilter) -> Ranking:
        rule_ranker = self.build_rule_ranker(context, replica)
        if context.query.cursor:
            return rule_ranker.rank_with_fatigue(item_filter, context.query.n)
        return rule_ranker.rank_with_pins(item_filter, context.query.n)

    def build_rule_ranker(self, context: ListContext, replica: Replica) -> RuleRanker:
        return RuleRanker(
            engine=context.build_engine(replica),
            recommender=self.recommender,
            request=context.user.build_ranking_request(context.now),
            rules=context.rules,
            ignored_item_ids=get_item_ids(replica.index, context.user.fatigue.ignored_keys),
        )


@dataclass(slots=True)
class AlternativesRanker:
    """The alternatives to `seed`, with boosts. `search_text` is the search that led to it."""

    recommender: str
    seed: Listings
    search_text: str
    # Outputs of the last `rank_lists` call, for the response and the impression.
    kept_terms: list[str] = field(init=False, default_factory=list)
    similarity_by_item_id: dict[str, float] = field(init=False, default_factory=dict)

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[Ranking]:
        index = replica.index
        depth = context.rules.compute_ranking_depth(context.query.n)
        result = self.rank_without_rules(context, replica, item_filter, depth)
        if self._is_seed_blocked(Blocklist.from_rules(context.rules, index.taxonomy)):
            result = _remove_seed_terms(result)
        item_ids = index.item_ids.get_strings(result.ranking.rows)
        self.kept_terms = result.kept_terms
        self.similarity_by_item_id = dict(zip(item_ids, result.similarity.tolist(), strict=True))
        return [context.rules.apply_boosts(index, result.ranking, context.query.n)]

    def rank_without_rules(
        self,
        context: ListContext,
        replica: Replica,
        item_filter: ItemFilter,
        count: int,
        *,
        trace: bool = False,
    ) -> AlternativesResult:
        request = AlternativesRequest(
            seed=self.seed,
            now=context.now,
            n=count,
            query=self.search_text,
            history=context.user.history,
            user=context.user.key,
            filter=item_filter,
            placement=context.query.placement,
            trace=trace,
        )
        return replica.alternatives.recommend(self.recommender, request)

    def _is_seed_blocked(self, blocklist: Blocklist) -> bool:
        seed = self.seed
        return blocklist.is_blocked_by_key(
            seed.key.item(), seed.category.item(), seed.seller.item()
        )


@dataclass(slots=True)
class SearchRanker:
    """The listings that match `search_text`. Boosts apply to the order by relevance only."""

    search_text: str
    sort: SortOrder
    facet_names: tuple[str, ...]
    skipped_keys: Keys  # the listings of the earlier pages
    recommender: str = SEARCH
    result: SearchResult = field(init=False)  # of the last `rank_lists` call

    def rank_lists(
        self, context: ListContext, replica: Replica, item_filter: ItemFilter
    ) -> list[Ranking]:
        rules = context.rules if self.sort == SortOrder.RELEVANCE else MerchandisingRules()
        request = SearchRequest(
            query=self.search_text,
            now=context.now,
            n=rules.compute_ranking_depth(context.query.n),
            filter=item_filter,
            sort=self.sort,
            facet_names=self.facet_names,
            user=context.user.key,
            history=context.user.history,
            skipped_keys=self.skipped_keys,
            seller_share=float(get_settings(Parameters).seller_share),
        )
        self.result = search_listings(replica.artifact.state, request)
        return [rules.apply_boosts(replica.index, self.result.ranking, context.query.n)]


def get_item_ids(index: ListingIndex, keys: Keys) -> list[str]:
    """Return the item ids of those of `keys` that `index` holds."""
    if not len(keys):
        return []
    rows = index.get_rows(keys)
    return index.item_ids.get_strings(rows[rows >= 0])


def _remove_seed_terms(result: AlternativesResult) -> AlternativesResult:
    """Return `result` without the seed's terms, which `kept_terms` and the reasons quote."""
    reasons = [
        Reason(reason.kind, _BLOCKED_SEED_TEXT) if reason.subject else reason
        for reason in result.ranking.reasons
    ]
    return replace(result, ranking=replace(result.ranking, reasons=reasons), kept_terms=[])
