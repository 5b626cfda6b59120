"""The baselines that need no training: `lastitems`, `randomized` and `trending`."""

import numpy as np

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.index.search_scope import build_category_scope
from recommender.core.recommenders.base import BaseRecommender
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.structures.arrays import DAY, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.top_k import insert_top_k

_RANDOM_REASON = Reason(ReasonKind.RANDOM, "Picked at random, for lack of a closer match")
_HASH_MULTIPLIER = 6364136223846793005  # of Knuth's 64-bit linear congruential generator


class LastItemsRecommender(BaseRecommender):
    """The listings that the user last interacted with, and then random ones."""

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        recent_rows = context.interacted_rows[: context.parameters.n_last_items]
        builder.record_candidate_count(int(context.allowed[recent_rows].sum()))
        _add_interacted_rows(context, builder, recent_rows, builder.size)
        if builder.remaining_count and len(recent_rows):
            rows = _sample_rows(context, np.flatnonzero(context.allowed), builder.size)
            builder.add_rows(rows, 0.0, _RANDOM_REASON)


class RandomRecommender(BaseRecommender):
    """Random listings from the `n_categories` categories that rank highest for the user."""

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        user_categories = QueryProfile.from_context(context).categories
        if not len(user_categories):
            return
        index = context.index
        ranked_categories = index.taxonomy.rank_categories(user_categories)
        scope = build_category_scope(index, ranked_categories, context.allowed, len(index))
        categories = scope.categories[: context.parameters.n_categories]
        rows = index.category_postings.get_rows(categories)
        builder.record_candidate_count(int(context.allowed[rows].sum()))
        add_random_rows(context, builder, categories, user_categories)


class TrendingRecommender(BaseRecommender):
    """The listings with the most recent users, whoever asks."""

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        """Add nothing: `recommend` fills every list with trending listings first."""


def add_revisits(context: RequestContext, builder: RankingBuilder, count: int) -> None:
    """Add up to `count` allowed listings that the user interacted with, most recent first."""
    _add_interacted_rows(context, builder, context.interacted_rows, count)


def add_random_rows(
    context: RequestContext, builder: RankingBuilder, categories: Ints, user_categories: Ints
) -> None:
    """Fill `builder` with random allowed listings from the category codes `categories`.

    A listing's reason says whether its category is among `user_categories`.
    """
    if not builder.remaining_count or not len(categories):
        return
    index = context.index
    browsed_categories = set(user_categories.tolist())
    rows = _sample_rows(context, index.category_postings.get_rows(categories), builder.size)

    def build_reason(rank: int) -> Reason:
        category = int(index.content.category[rows[rank]])
        if not (name := index.taxonomy.get_name(category)):
            return _RANDOM_REASON
        suffix = ", which you browsed" if category in browsed_categories else ""
        return Reason(ReasonKind.CATEGORY, "Picked at random from {}" + suffix, name)

    builder.add_rows(rows, 0.0, build_reason)


def _add_interacted_rows(
    context: RequestContext, builder: RankingBuilder, interacted_rows: Ints, count: int
) -> None:
    rows = interacted_rows[context.allowed[interacted_rows]][:count]

    def get_reason(rank: int) -> Reason:
        latest_event = int((context.event_rows == rows[rank]).argmax())
        return context.get_revisit_reason(latest_event)

    builder.add_rows(rows, 1.0, get_reason)


def _sample_rows(context: RequestContext, rows: Ints, count: int) -> Ints:
    """Sample up to `count` allowed `rows`. The sample is fixed for one user and UTC day."""
    salt = hash_id(f"{context.parameters.seed} {context.user} {int(context.now // DAY)}")
    return _select_by_hash(rows, context.allowed, context.index.content.key, salt, count)


@kernel
def _select_by_hash(rows: Ints, allowed: Mask, keys: Keys, salt: int, count: int) -> Ints:
    top_rows = np.full(count, -1, np.int64)
    top_hashes = np.full(count, -np.inf)
    threshold = -np.inf
    for row in rows:
        row_hash = float((keys[row] ^ salt) * _HASH_MULTIPLIER)
        if row_hash >= threshold and allowed[row]:
            threshold = insert_top_k(top_rows, top_hashes, keys, row, row_hash)
    return top_rows[top_rows >= 0]
