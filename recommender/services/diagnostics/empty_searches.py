"""The searches that returned no listing, from the impression log."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from recommender.core.index.filters import NO_FILTER
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest
from recommender.core.text.tokenizer import tokenize_text
from recommender.models import Impression
from recommender.models.impressions import IS_EMPTY_SEARCH
from recommender.services.live import live
from recommender.services.serving.rules import get_active_rules

SAMPLE_SIZE = 10_000  # of the newest empty searches
MAX_QUERY_COUNT = 50


class EmptySearch(NamedTuple):
    query: str  # its latest spelling
    search_count: int
    user_count: int  # distinct user ids; anonymous searches have none
    last_searched_at: datetime
    current_total: int  # what it finds now, without filters


class EmptySearchReport(NamedTuple):
    searches: list[EmptySearch]  # the most searched first
    search_count: int  # at most SAMPLE_SIZE
    query_count: int


class _LoggedSearch(NamedTuple):
    query: str
    user_id: str | None
    shown_at: datetime


def build_empty_search_report(days: int) -> EmptySearchReport:
    """Group the empty searches of the last `days` by their terms, and run the top ones again."""
    impressions = Impression.objects.exclude_erased().filter(
        IS_EMPTY_SEARCH, query__isnull=False, shown_at__gte=timezone.now() - timedelta(days)
    )
    rows = impressions.order_by("-shown_at").values_list(*_LoggedSearch._fields)[:SAMPLE_SIZE]
    searches_by_terms: dict[tuple[str, ...], list[_LoggedSearch]] = {}
    for search in map(_LoggedSearch._make, rows):
        searches_by_terms.setdefault(tuple(tokenize_text(search.query)), []).append(search)
    groups = sorted(searches_by_terms.values(), key=len, reverse=True)  # ties stay newest first
    top_searches = [
        EmptySearch(
            query=group[0].query,
            search_count=len(group),
            user_count=len({search.user_id for search in group} - {None}),
            last_searched_at=group[0].shown_at,
            current_total=_count_results(group[0].query),
        )
        for group in groups[:MAX_QUERY_COUNT]
    ]
    return EmptySearchReport(top_searches, len(rows), len(groups))


def _count_results(query: str) -> int:
    now = time.time()
    request = SearchRequest(query, now, 1, get_active_rules(now).apply_blocks(NO_FILTER))
    with live() as replica:
        return search_listings(replica.artifact.state, request).total
