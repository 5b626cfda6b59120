"""The stages of a list request, which every list endpoint and the admin's explanations share.

1. Load the user: `load_context`, with one query.
2. Build the filter: `build_filter`.
3. Rank, and
4. apply the rules: the endpoint's `ListRanker`.
5. Hydrate: `hydrate_rankings`, with one query.
6. Log: `log_list`.

`run_pipeline` runs stages 2 to 5, and `recommendations` is the simplest complete request.

The server interleaves queued requests: they run each stage in turn, and share both queries.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any, NamedTuple

import numpy as np

from recommender.conf import get_settings
from recommender.core.context.dismissals import exclude_dismissed
from recommender.core.context.ranking_request import Ranking
from recommender.core.context.reason_kind import NON_PERSONALIZED_KINDS
from recommender.core.data.parameters import Parameters
from recommender.core.index.filters import ItemFilter, exclude_keys
from recommender.core.model.serving_state import ServingState
from recommender.core.postprocessing.merchandising import exclude_items
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.interleaving import BatchLoader, close_batch, switch_task
from recommender.services.analytics.impressions import PendingImpression
from recommender.services.experiments.assignment import UNASSIGNED, get_assignment
from recommender.services.lists import Item, ItemList, ListQuery, ListResponse
from recommender.services.live import live
from recommender.services.runtime import metrics
from recommender.services.runtime.process import get_runtime
from recommender.services.serving.hydration import hydrate_rankings
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.pagination import decode_cursor, encode_cursor
from recommender.services.serving.rankers import ListRanker, PersonalRanker, get_item_ids
from recommender.services.serving.rules import get_active_rules
from recommender.services.serving.user_context import UserContext, load_seen_keys, load_user_context

_MAX_ATTEMPTS = 6
# Excluding the stale listings nearly always suffices, and applying a backlog may take seconds.
_ATTEMPTS_BEFORE_CATCH_UP = 2
# Interleaved requests need one time, to share the user query and the index's mask of live rows.
_BATCH_CLOCK = BatchLoader[None, float](lambda requests: [time.time()] * len(requests))


class PipelineResult(NamedTuple):
    response: ListResponse
    item_lists: list[list[Item]]  # one for each ranking
    items: list[Item]  # of all lists, in order
    keys: Keys  # of `items`
    is_last_page: bool  # whether the first ranking is shorter than `query.n`


def recommendations(query: ListQuery) -> ItemList:
    """Return one user's list for `query`."""
    context = load_context("recommendations", query)
    result = run_pipeline(context, PersonalRanker(context.select_personal_recommender()))
    log_list(context, result, sightings=encode_served_listings(context, result))
    next_cursor = encode_next_cursor(context, result)
    return ItemList(**vars(result.response), next=next_cursor, items=result.items)


def load_context(
    endpoint: str,
    query: ListQuery,
    *,
    history_seconds: float = np.inf,
    history_limit: float = np.inf,
    load_impressions: bool = True,
) -> ListContext:
    """Load the user, the active rules and the experiment arm for `query`.

    The history covers the last `history_seconds`, and has at most `history_limit` events. Fatigue
    applies only with `load_impressions`. `query.exclude_seen` is resolved into `query.filter`.
    """
    started_at = time.perf_counter()
    max_history_limit = get_settings(Parameters).history_limit
    user = load_user_context(
        query.user_id,
        int(min(max_history_limit, history_limit)),
        _BATCH_CLOCK.load(None),
        load_impressions=load_impressions,
        history_seconds=history_seconds,
    )
    close_batch()
    return build_context(endpoint, query, user, _BATCH_CLOCK.load(None), started_at)


def build_context(
    endpoint: str, query: ListQuery, user: UserContext, now: float, started_at: float
) -> ListContext:
    """Return the context of `query` for a `user` that is loaded already."""
    previous_page_keys = decode_cursor(query.cursor)
    rules = get_active_rules(now)
    if query.exclude_seen:
        query = replace(query, filter=exclude_keys(query.filter, load_seen_keys(user)))
    assignment = UNASSIGNED
    if user.user_id and not query.recommender:
        assignment = get_assignment(user.user_id, endpoint, query.placement)
    return ListContext(
        endpoint, query, now, started_at, previous_page_keys, rules, user, assignment
    )


def run_pipeline(context: ListContext, ranker: ListRanker) -> PipelineResult:
    """Filter, rank with `ranker` and hydrate. Retry without any listing that is no longer live."""
    stale_item_ids: list[str] = []
    with live() as replica:
        for attempt in range(_MAX_ATTEMPTS):
            if attempt >= _ATTEMPTS_BEFORE_CATCH_UP:
                replica.catch_up()
            switch_task()
            item_filter = build_filter(context, replica.artifact.state, stale_item_ids)
            switch_task()
            rankings = ranker.rank_lists(context, replica, item_filter)
            hydrated = hydrate_rankings(rankings, replica.index, context.rules)
            if not hydrated.stale_item_ids:
                break
            stale_item_ids += hydrated.stale_item_ids
    switch_task()
    response = ListResponse(
        request_id=_generate_request_id(context.now),
        recommender=rankings[0].recommender,
        model_version=replica.version,
        fallback=_classify_fallback(context, ranker.recommender, rankings[0]),
    )
    items = [item for item_list in hydrated.item_lists for item in item_list]
    keys = hash_ids(item.item_id for item in items)
    is_last_page = len(rankings[0].rows) < context.query.n
    switch_task()
    return PipelineResult(response, hydrated.item_lists, items, keys, is_last_page)


def build_filter(
    context: ListContext, state: ServingState, stale_item_ids: Sequence[str] = ()
) -> ItemFilter:
    """Return the query's filter, without blocks, dismissals, `stale_item_ids` and earlier pages."""
    excluded_ids = [*stale_item_ids, *get_item_ids(state.index, context.previous_page_keys)]
    item_filter = exclude_items(context.rules.apply_blocks(context.query.filter), excluded_ids)
    return exclude_dismissed(item_filter, state, context.user.dismissals)


def log_list(context: ListContext, result: PipelineResult, **details: Any) -> None:
    """Count and log `result`, unless it is a preview. `details` are PendingImpression fields."""
    if not context.query.record:
        return
    response = result.response
    metrics.count_list(context.endpoint, response.recommender, response.fallback)
    impression = PendingImpression(
        request_id=response.request_id,
        user_id=context.user.user_id or None,
        shown_at=datetime.fromtimestamp(context.now, UTC),
        endpoint=context.endpoint,
        placement=context.query.placement,
        recommender=response.recommender,
        model_version=response.model_version,
        latency_ms=(time.perf_counter() - context.started_at) * 1000,
        fallback=response.fallback or "",
        experiment_id=context.assignment.experiment_id,
        arm=context.assignment.arm,
        item_ids=[item.item_id for item in result.items],
        **details,
    )
    get_runtime().log_impression(impression)


def encode_served_listings(context: ListContext, result: PipelineResult) -> str | None:
    """Return the impression's `sightings`, from which later requests compute fatigue."""
    if not context.user.user_id:
        return None
    records = context.user.fatigue.encode_new_impressions(result.keys, context.now)
    return records.hex() if records else None


def encode_next_cursor(context: ListContext, result: PipelineResult) -> str | None:
    """Return the cursor of the page after `result`, or None if there is none."""
    if result.is_last_page:
        return None
    return encode_cursor(np.concatenate([context.previous_page_keys, result.keys]))


def _generate_request_id(now: float) -> str:
    # The time comes first, so that inserts append to the impression table's primary key index.
    return f"{int(now * 1000):012x}{token_hex(10)}"


def _classify_fallback(context: ListContext, selected: str, ranking: Ranking) -> str | None:
    """Return a key of FALLBACK_DESCRIPTIONS, or None if `selected` ranked as intended."""
    if ranking.recommender != selected:
        return "untrained"
    if selected == "trending":
        return None
    if selected in RECOMMENDERS and not len(context.user.history):
        return "no_history"
    if all(reason.kind in NON_PERSONALIZED_KINDS for reason in ranking.reasons):
        return "no_match"
    return None
