"""An operator's block, pin and boost rules, as operations on filters and rankings."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.index.filters import ItemFilter
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.hashing import hash_id

PINNED_REASON = Reason(ReasonKind.PINNED, "Featured by the site")
_MAX_BOOST_DEPTH = 100  # how many ranks past the end of a list a boost can promote a listing from


@dataclass(frozen=True)
class RuleTarget:
    """What a rule applies to. A category includes its descendants."""

    kind: str  # listing, seller or category
    id: str

    def match_rows(self, index: ListingIndex, rows: Ints) -> Mask:
        """Return whether each of `rows` belongs to this target, with the shape of `rows`."""
        key = hash_id(self.id)
        matches: Mask
        if self.kind == "listing":
            matches = index.content.key[rows] == key
        elif self.kind == "seller":
            seller_code = index.sellers.codes.get_one(key)
            matches = (index.content.seller[rows] == seller_code) & (seller_code >= 0)
        else:
            matches = np.isin(index.content.category[rows], index.taxonomy.get_subtree_codes([key]))
        return matches

    def intersect_filter(self, index: ListingIndex, item_filter: ItemFilter) -> ItemFilter | None:
        """Restrict `item_filter` to this seller or category. Return None if they are disjoint."""
        if self.kind == "seller":
            is_allowed = not item_filter.sellers or self.id in item_filter.sellers
            return replace(item_filter, sellers=(self.id,)) if is_allowed else None
        target_codes = _get_subtree_codes(index, self.id)
        subtrees = [
            (category_id, _get_subtree_codes(index, category_id))
            for category_id in item_filter.categories
        ]
        if not subtrees or any(target_codes <= codes for _, codes in subtrees):
            return replace(item_filter, categories=(self.id,))
        descendants = tuple(category_id for category_id, codes in subtrees if codes <= target_codes)
        return replace(item_filter, categories=descendants) if descendants else None


@dataclass(frozen=True)
class MerchandisingRules:
    """The active rules. A block overrides a pin, and so does a request's own filter."""

    blocked_items: tuple[str, ...] = ()
    blocked_sellers: tuple[str, ...] = ()
    blocked_categories: tuple[str, ...] = ()
    pins: tuple[tuple[RuleTarget, int], ...] = ()  # each with its slot count
    boosts: tuple[tuple[RuleTarget, float], ...] = ()  # each with its factor

    def apply_blocks(self, item_filter: ItemFilter) -> ItemFilter:
        """Return `item_filter` with the blocked listings, sellers and categories excluded."""
        if not (self.blocked_items or self.blocked_sellers or self.blocked_categories):
            return item_filter
        return replace(
            item_filter,
            exclude_items=item_filter.exclude_items + self.blocked_items,
            exclude_sellers=item_filter.exclude_sellers + self.blocked_sellers,
            exclude_categories=item_filter.exclude_categories + self.blocked_categories,
        )

    def compute_ranking_depth(self, count: int) -> int:
        """Return how many listings to rank, so that `apply_boosts` can select `count` of them."""
        if not self.boosts:
            return count
        max_factor = max(max(factor, 1 / factor) for _, factor in self.boosts)
        return min(ceil(count * max_factor), count + _MAX_BOOST_DEPTH)

    def apply_boosts(self, index: ListingIndex, ranking: Ranking, count: int) -> Ranking:
        """Divide each rank of `ranking` by its boost factors, and return the top `count`.

        Boosts act on ranks, because the scores of different reason kinds are not comparable.
        `ranking` has at most `compute_ranking_depth(count)` rows.
        """
        if not self.boosts:
            return ranking
        ranks = np.arange(1.0, len(ranking.rows) + 1)
        for target, factor in self.boosts:
            ranks[target.match_rows(index, ranking.rows)] /= factor
        order = np.argsort(ranks, kind="stable")[:count]
        return replace(
            ranking,
            rows=ranking.rows[order],
            scores=ranking.scores[order],
            reasons=[ranking.reasons[position] for position in order.tolist()],
        )


def exclude_items(item_filter: ItemFilter, item_ids: list[str]) -> ItemFilter:
    """Return `item_filter` with `item_ids` excluded as well."""
    if not item_ids:
        return item_filter
    return replace(item_filter, exclude_items=(*item_filter.exclude_items, *item_ids))


def _get_subtree_codes(index: ListingIndex, category_id: str) -> set[int]:
    return set(index.taxonomy.get_subtree_codes([hash_id(category_id)]).tolist())
