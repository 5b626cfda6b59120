"""The user inspector's data: a user's sessions, query profile and lists."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import Category as IndexedCategory
from recommender.core.data.dataset import EventType
from recommender.core.data.sessions import find_session_starts
from recommender.core.index.search_scope import SearchScope, build_category_scope
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import Ints
from recommender.core.structures.hashing import hash_ids
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.vectors.sparse import SparseSpace
from recommender.models import Category, Event, Listing
from recommender.services.db.pending_erasures import build_not_erased_condition
from recommender.services.diagnostics.lookups import index_categories_by_key, load_listings_by_key
from recommender.services.lists import ItemList, ListQuery
from recommender.services.live import live
from recommender.services.privacy.users import load_merged_ids
from recommender.services.serving.pipeline import build_filter, load_context, recommendations

LIST_LENGTH = ListQuery.n
TIMELINE_EVENTS = 200
_MAX_CATEGORIES = 30
_MAX_MERGED_IDS = 20
_RECENT_EVENT_COUNT = 1000  # the events in which `list_recent_users` looks for users
_DISPLAY_ORDER = {name: rank for rank, name in enumerate(("hybrid", "tfidf", "covisit", "taste"))}

# The condition is spelled as in the index on a user's events, which then also gives the order.
_TIMELINE_SQL = f"""
SELECT * FROM recommender_event
WHERE user_id = %s AND (type = {EventType.IMPRESSION.value}) IS FALSE
    AND {build_not_erased_condition("recommender_event")}
ORDER BY timestamp DESC LIMIT (SELECT {TIMELINE_EVENTS})"""  # noqa: S608


class TimelineEntry(NamedTuple):
    event: Event
    listing: Listing | None
    category: Category | None


class RankedCategory(NamedTuple):
    category: IndexedCategory | None  # None if listings refer to it but it was never ingested
    is_in_profile: bool  # or else similar to one that is, or needed to fill the candidate budget
    is_uncategorized: bool  # represents the listings that have no category
    listing_count: int  # that pass the user's filter


class ProfileQuery(NamedTuple):
    terms: list[str]
    listing: Listing | None  # the listing whose title gave the terms; None for a search
    action: str


@dataclass(frozen=True)
class ProfileSummary:
    """The categories, candidates and queries that `tfidf` derives from a user's history."""

    categories: list[RankedCategory]
    category_count: int
    candidate_count: int
    queries: list[ProfileQuery]


def list_recent_users(count: int = 24) -> list[tuple[str, datetime]]:
    """Return up to `count` recently active user ids, each with its last event's time."""
    events = (
        Event.objects.exclude_erased().order_by("-timestamp").values_list("user_id", "timestamp")
    )
    last_event_at: dict[str, datetime] = {}
    for user_id, timestamp in events[:_RECENT_EVENT_COUNT]:
        last_event_at.setdefault(user_id, timestamp)
    return list(last_event_at.items())[:count]


def list_merged_ids(user_id: str) -> list[str]:
    return list(load_merged_ids(user_id))[:_MAX_MERGED_IDS]


def load_sessions(user_id: str) -> list[list[TimelineEntry]]:
    """Group the newest events of `user_id` into sessions. Both are ordered newest first."""
    events = list(Event.objects.raw(_TIMELINE_SQL, [user_id]))
    listings = load_listings_by_key(event.listing_key for event in events)
    categories = Category.objects.in_bulk({event.category_id for event in events} - {None})
    events.reverse()
    times = np.array([event.timestamp.timestamp() for event in events], np.float64)
    session_starts = find_session_starts(times, hash_ids(event.session_id for event in events))
    sessions: list[list[TimelineEntry]] = []
    for event, starts_session in zip(events, session_starts, strict=True):
        if starts_session:
            sessions.append([])
        listing = listings.get(event.listing_key)
        sessions[-1].append(TimelineEntry(event, listing, categories.get(event.category_id)))
    return [entries[::-1] for entries in reversed(sessions)]


def build_preview_query(user_id: str, recommender: str = "") -> ListQuery:
    return ListQuery(user_id, LIST_LENGTH, recommender, record=False)


def get_assigned_recommender(user_id: str) -> str:
    """Return the recommender that serves `user_id` when a request names none."""
    context = load_context("recommendations", build_preview_query(user_id))
    return context.select_personal_recommender()


def preview_all_recommenders(user_id: str) -> dict[str, ItemList]:
    """Return what the API would serve `user_id` for each recommender, the assigned one first."""
    assigned = get_assigned_recommender(user_id)
    previews = {assigned: recommendations(build_preview_query(user_id))}
    for name in sorted(RECOMMENDERS, key=_get_display_rank):
        if name != assigned:
            previews[name] = recommendations(build_preview_query(user_id, name))
    return previews


def select_category_candidates(request: RequestContext, profile_categories: Ints) -> SearchScope:
    """Return what a content-based recommender searches, given the profile's category codes."""
    index = request.index
    budget = request.parameters.n_cand_items if len(profile_categories) else len(index)
    ranked_categories = index.taxonomy.rank_categories(profile_categories)
    return build_category_scope(index, ranked_categories, request.allowed, budget)


def summarize_profile(user_id: str) -> ProfileSummary:
    context = load_context("recommendations", build_preview_query(user_id))
    with live() as replica:
        item_filter = build_filter(context, replica.artifact.state)
        request = context.build_request_context(context.build_engine(replica), item_filter)
        profile = QueryProfile.from_context(request).select_diverse_queries(
            SparseSpace(request.index), request.parameters.n_searches
        )
        if not len(profile.categories) and not profile.queries.row_count:
            return ProfileSummary([], 0, 0, [])
        scope = select_category_candidates(request, profile.categories)
        categories = _describe_categories(request, profile, scope)
    queries = _describe_queries(request, profile)
    return ProfileSummary(categories, len(scope.categories), scope.listing_count, queries)


def _get_display_rank(recommender: str) -> int:
    return _DISPLAY_ORDER.get(recommender, len(_DISPLAY_ORDER))


def _describe_categories(
    request: RequestContext, profile: QueryProfile, scope: SearchScope
) -> list[RankedCategory]:
    index = request.index
    category_by_key = index_categories_by_key(index.taxonomy.categories)
    profile_codes = set(profile.categories.tolist())
    categories = []
    for code in scope.categories[:_MAX_CATEGORIES].tolist():
        rows = index.category_postings.get_rows(np.array([code]))
        category = RankedCategory(
            category=category_by_key.get(index.taxonomy.keys[code]),
            is_in_profile=code in profile_codes,
            is_uncategorized=code == UNCATEGORIZED,
            listing_count=int(request.allowed[rows].sum()),
        )
        categories.append(category)
    return categories


def _describe_queries(request: RequestContext, profile: QueryProfile) -> list[ProfileQuery]:
    event_indices = profile.query_events.tolist()  # counted from the newest event
    keys = [int(request.history.listing[-1 - event_index]) for event_index in event_indices]
    listings = load_listings_by_key(keys)
    queries = []
    for event_index, key in zip(event_indices, keys, strict=True):
        listing = listings.get(key) if request.event_rows[event_index] >= 0 else None
        terms = tokenize_text(listing.title if listing else request.get_query(event_index))
        action = request.get_action_text(event_index)
        queries.append(ProfileQuery(list(dict.fromkeys(terms)), listing, action))
    return queries
