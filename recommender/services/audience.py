"""The users who are most likely to want a listing.

The index ranks users by key, and holds no user ids. Each id is read from the event that the
user's reason quotes, so a user whose event is erased is never returned.
"""

# ruff: noqa: S608 - statements are built from constants, never from input

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
from django.db import transaction

from recommender.conf import get_settings
from recommender.core.audience.ranking import RankedUsers, mark_eligible_users, rank_users
from recommender.core.context.dismissals import find_dismissed_keys
from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.data.dataset import NON_INTERACTION_TYPES, Events, EventType
from recommender.core.data.feedback import FEEDBACK_LIMIT
from recommender.core.data.parameters import Parameters
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.files.encoding.event_records import StringInterner, sort_and_deduplicate
from recommender.models import Alias
from recommender.services.changefeed.stored_dataset import PACKED_EVENTS, unpack_events
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.db.sql import open_cursor
from recommender.services.lists import Explanation
from recommender.services.live import live
from recommender.services.matching import load_seed_listing
from recommender.services.replication.replica import Replica
from recommender.services.serving.hydration import hydrate_rankings
from recommender.services.serving.rules import get_active_rules
from recommender.services.serving.user_context import load_user_contexts

_MAX_PAGE_COUNT = 5  # of candidates, to replace those that are erased or have dismissed the listing
_EXTRA_PAGE_SIZE = 20
_MAX_TRADE_COUNT = 10_000
_PLACEHOLDER_REASON = Reason(ReasonKind.AVAILABLE, "")
_NOT_ERASED = build_not_erased_condition("event")
_NON_INTERACTIONS = ", ".join(str(kind.value) for kind in NON_INTERACTION_TYPES)
# OFFSET 0 keeps each subquery an index look-up.
_TRADES_SQL = f"""
SELECT {PACKED_EVENTS} FROM (
    SELECT event.* FROM (SELECT DISTINCT unnest(%(keys)b::bigint[])) listing(key), LATERAL (
        SELECT user_id, record, timestamp, query, filters FROM recommender_event
        WHERE listing_key = key AND timestamp >= to_timestamp(%(since)s)
            AND type IN ({EventType.BID.value}, {EventType.PURCHASE.value}) OFFSET 0) event
    WHERE {_NOT_ERASED} ORDER BY timestamp DESC LIMIT {_MAX_TRADE_COUNT}) newest"""
# Each event that is read may cost a page.
_EVIDENCE_SQL = f"""
SELECT DISTINCT second, listing_key, user_id
FROM unnest(%(seconds)b::bigint[], %(max_counts)b::bigint[]) evidence(second, max_count), LATERAL (
    SELECT user_id, listing_key FROM (
        SELECT user_id, listing_key, timestamp, type FROM recommender_event
        WHERE timestamp >= to_timestamp(second) AND timestamp < to_timestamp(second + 1)
        OFFSET 0) event
    WHERE listing_key = ANY(%(keys)b::bigint[]) AND type NOT IN ({_NON_INTERACTIONS})
        AND {_NOT_ERASED} LIMIT max_count) matches"""
_DISMISSALS_SQL = f"""
SELECT id, listing_key FROM unnest(%(users)b::text[]) candidate(id), LATERAL (
    SELECT listing_key FROM recommender_event
    WHERE user_id = candidate.id AND type = {EventType.DISMISS.value}
    ORDER BY timestamp DESC LIMIT {FEEDBACK_LIMIT}) dismissal"""


@dataclass
class AudienceMember:
    user_id: str
    score: float
    reason: Explanation


@dataclass
class Audience:
    is_live: bool  # a listing that has ended, is upcoming or is blocked has no audience
    users: list[AudienceMember]


def find_audience(item_id: str, n: int) -> Audience:
    """Return up to `n` users for the listing `item_id`, or raise UnknownListingError."""
    load_seed_listing(item_id)
    now = time.time()
    rules = get_active_rules(now)
    with live() as replica:
        if replica.index.get_row(item_id) == MISSING:
            replica.catch_up()
        index = replica.index
        seed = index.get_row(item_id)
        if seed == MISSING:  # it ended long ago
            return Audience(is_live=False, users=[])
        members = list(islice(_iter_members(replica, seed, n, now), n))
        # The seed is hydrated once for each reason, and once more in case there is none.
        reasons = [*(reason for _, _, reason in members), _PLACEHOLDER_REASON]
        ranking = Ranking("", np.full(len(reasons), seed), np.zeros(len(reasons)), reasons)
        (items,) = hydrate_rankings([ranking], index, rules).item_lists
    users = [
        AudienceMember(user_id, score, item.reason)
        for (user_id, score, _), item in zip(members, items, strict=False)
    ]
    return Audience(is_live=bool(items), users=users)


def _iter_members(
    replica: Replica, seed: int, n: int, now: float
) -> Iterator[tuple[str, float, Reason]]:
    """Yield the id, the score and the reason of each eligible user, best first."""
    state = replica.artifact.state
    ranked = rank_users(state, replica.artifact.audience_index, seed, now, _load_trades)
    page_size = n + _EXTRA_PAGE_SIZE
    seen_ids = {""}
    for start in range(0, min(len(ranked), _MAX_PAGE_COUNT * page_size), page_size):
        page = ranked[start : start + page_size]
        evidence_keys = state.index.content.key[page.evidence_rows].tolist()
        user_ids = _load_user_ids(page, evidence_keys)
        dismissed_ids = _find_dismissing_users(
            state, seed, dict(zip(user_ids, evidence_keys, strict=True)), now
        )
        # A merge may have made a visitor the seller.
        is_eligible = mark_eligible_users(state, seed, hash_ids(user_ids)).tolist()
        members = zip(user_ids, page.scores.tolist(), page.list_reasons(), strict=True)
        for user_id, score, reason in compress(members, is_eligible):
            if user_id not in seen_ids and user_id not in dismissed_ids:
                seen_ids.add(user_id)
                yield user_id, score, reason


def _load_trades(keys: Keys, since: float) -> Events:
    (packed,) = _fetch_rows(_TRADES_SQL, keys=keys.tolist(), since=since)
    return sort_and_deduplicate(unpack_events(packed, StringInterner()))


def _load_user_ids(users: RankedUsers, evidence_keys: list[int]) -> list[str]:
    """Return the id that now has the evidence event of each of `users`, or "" if none has."""
    seconds = np.floor(users.evidence_times).astype(np.int64).tolist()
    evidence = list(zip(seconds, evidence_keys, users.user_keys.tolist(), strict=True))
    # The first matches in a second are nearly always the evidence, so its other events are skipped.
    id_by_event = _load_evidence(Counter(seconds), evidence_keys)
    if missing := set(evidence) - id_by_event.keys():
        missing_seconds = {second: sys.maxsize for second, _, _ in missing}
        id_by_event |= _load_evidence(missing_seconds, evidence_keys)
    if missing_pairs := {event[:2] for event in missing - id_by_event.keys()}:
        # Until the next compaction, the index counts a merged event under the visitor's key.
        others = [
            (second, key, user_id)
            for (second, key, _), user_id in id_by_event.items()
            if (second, key) in missing_pairs
        ]
        aliases = Alias.objects.filter(to_user_id__in={user_id for _, _, user_id in others})
        visitor_keys = defaultdict(list)
        for account_id, visitor_id in aliases.values_list("to_user_id", "from_user_id"):
            visitor_keys[account_id].append(hash_id(visitor_id))
        for second, key, account_id in others:
            for visitor_key in visitor_keys[account_id]:
                id_by_event.setdefault((second, key, visitor_key), account_id)
    return [id_by_event.get(event, "") for event in evidence]


def _load_evidence(
    max_count_by_second: Mapping[int, int], keys: list[int]
) -> dict[tuple[int, int, int], str]:
    """Return the user ids of the events on listing `keys`, by second, listing key and user key."""
    events = _fetch_rows(
        _EVIDENCE_SQL,
        seconds=list(max_count_by_second),
        max_counts=list(max_count_by_second.values()),
        keys=keys,
    )
    return {(second, key, hash_id(user_id)): user_id for second, key, user_id in events}


def _find_dismissing_users(
    state: ServingState, seed: int, evidence_key_by_user: dict[str, int], now: float
) -> set[str]:
    """Return the users whose lists exclude the seed, or who dismissed their evidence listing."""
    index = state.index
    dismissals = _fetch_rows(_DISMISSALS_SQL, users=list(evidence_key_by_user))
    rows = index.get_rows(np.array([key for _, key in dismissals], np.int64))
    latest_rows = state.relist_chains.get_latest_rows(np.where(rows == MISSING, seed, rows))
    seed_rows = np.array([seed])
    is_copy = (latest_rows == state.relist_chains.get_latest_rows(seed_rows)) | (
        index.get_duplicate_keys(latest_rows) == index.get_duplicate_keys(seed_rows)
    )
    # Only these users' histories are loaded, since a later event may have cancelled the dismissal.
    user_ids = {
        user_id
        for (user_id, key), may_apply in zip(dismissals, is_copy & (rows != MISSING), strict=True)
        if may_apply or key == evidence_key_by_user[user_id]
    }
    if not user_ids:
        return set()
    history_limit = get_settings(Parameters).history_limit
    return {
        user.user_id
        for user in load_user_contexts(list(user_ids), history_limit, now, load_impressions=False)
        if evidence_key_by_user[user.user_id] in user.dismissals.keys
        or index.content.key[seed] in find_dismissed_keys(state, user.dismissals)
    }


def _fetch_rows(query: str, **params: object) -> list[tuple[Any, ...]]:
    with transaction.atomic(), open_cursor() as cursor:
        cursor.execute("SET LOCAL jit = off; SET LOCAL enable_seqscan = off")
        return cursor.execute(query, params, binary=True).fetchall()
