"""Runs the pipeline for many users, with one query to load them and one to hydrate their lists."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np

from recommender.conf import get_settings
from recommender.core.context.ranking_request import Ranking
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import NO_FILTER, compute_allowed_mask
from recommender.core.structures.arrays import Keys
from recommender.core.structures.interleaving import run_interleaved
from recommender.core.structures.key_map import MISSING
from recommender.services.lists import Item, ListQuery
from recommender.services.live import live
from recommender.services.replication.replica import Replica
from recommender.services.serving.blocklist import Blocklist
from recommender.services.serving.hydration import hydrate_rankings
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.pipeline import build_context, build_filter, run_pipeline
from recommender.services.serving.rankers import PersonalRanker
from recommender.services.serving.rules import get_active_rules
from recommender.services.serving.user_context import load_user_contexts

_GROUP_SIZE = 16  # lists that are ranked in lockstep


def recommend_to_users(user_ids: Sequence[str], query: ListQuery) -> list[list[Item]]:
    """Return the items of `pipeline.recommendations(query)` for each of `user_ids`. Log nothing.

    This holds the replica's lock for all the users, so a web process must not call it.
    """
    if not user_ids:
        return []
    now = time.time()
    users = load_user_contexts(user_ids, get_settings(Parameters).history_limit, now)
    contexts = [
        build_context("recommendations", replace(query, user_id=user.user_id), user, now, 0.0)
        for user in users
    ]
    rankers = [PersonalRanker(context.select_personal_recommender()) for context in contexts]
    with live() as replica:
        rankings = [
            ranking
            for group in batched(zip(contexts, rankers, strict=True), _GROUP_SIZE, strict=False)
            for ranking in _rank_interleaved(replica, group)
        ]
        item_lists = hydrate_rankings(rankings, replica.index, contexts[-1].rules).item_lists
    # A list that lost a stale listing is ranked again, as in a request.
    return [
        items if len(items) == len(ranking.rows) else run_pipeline(context, ranker).items
        for items, ranking, context, ranker in zip(
            item_lists, rankings, contexts, rankers, strict=True
        )
    ]


def _rank_interleaved(
    replica: Replica, requests: Sequence[tuple[ListContext, PersonalRanker]]
) -> list[Ranking]:
    futures: list[Future[Ranking]] = [Future() for _ in requests]

    def rank_list(future: Future[Ranking], request: tuple[ListContext, PersonalRanker]) -> None:
        context, ranker = request
        try:
            item_filter = build_filter(context, replica.artifact.state)
            future.set_result(ranker.rank_list(context, replica, item_filter))
        except Exception as error:  # noqa: BLE001 - `result` raises it
            future.set_exception(error)

    run_interleaved(partial(rank_list, *pair) for pair in zip(futures, requests, strict=True))
    return [future.result() for future in futures]


def find_withdrawn_keys(item_keys: Keys, quoted_keys: Keys) -> tuple[set[int], set[int]]:
    """Return the `item_keys` that no list may hold now, and the `quoted_keys` none may quote."""
    now = time.time()
    rules = get_active_rules(now)
    with live() as replica:
        index = replica.index
        allowed = compute_allowed_mask(index, rules.apply_blocks(NO_FILTER), now)
        rows = index.get_rows(item_keys)
        is_allowed = rows != MISSING
        is_allowed[is_allowed] = allowed[rows[is_allowed]]
        quoted_rows = index.get_rows(quoted_keys)
        is_quotable = quoted_rows != MISSING
        if blocklist := Blocklist.from_rules(rules, index.taxonomy):
            rows = quoted_rows[is_quotable]
            key_columns = (
                index.content.key[rows].tolist(),
                index.get_category_keys(rows).tolist(),
                index.get_seller_keys(rows).tolist(),
            )
            is_blocked = map(blocklist.is_blocked_by_key, *key_columns, strict=True)
            is_quotable[is_quotable] = ~np.fromiter(is_blocked, bool)
    return set(item_keys[~is_allowed].tolist()), set(quoted_keys[~is_quotable].tolist())
