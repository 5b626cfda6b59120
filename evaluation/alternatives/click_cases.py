"""Extracts test cases from a click log: a search, followed by a view of a listing."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Events, EventType
from recommender.core.data.sessions import compute_session_keys
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import NO_KEY

TEST_SHARE = 0.2  # the newest events; the rest are the training set
MAX_CASES = 10_000


class ClickCase(NamedTuple):
    time: float
    user: int
    query: str
    seed_key: int
    next_view_key: int  # the next different listing viewed in the session, or NO_KEY


def get_split_time(events: Events) -> float:
    """Return the time at which the test set starts. `events` must not be empty."""
    return float(events.time[int(len(events) * (1 - TEST_SHARE))])


def extract_click_cases(events: Events, random_seed: int) -> list[ClickCase]:
    """Sample up to MAX_CASES views that directly follow a search or carry a query, oldest first."""
    sessions = compute_session_keys(events)
    order = np.argsort(sessions, kind="stable")
    events = events[order]
    sessions = sessions[order]
    is_view = (events.type == EventType.VIEW) & (events.listing != NO_KEY)
    is_relevant = is_view | (events.type == EventType.SEARCH)
    events = events[is_relevant]
    sessions = sessions[is_relevant]
    is_view = is_view[is_relevant]

    follows_search = np.zeros(len(events), bool)
    follows_search[1:] = ~is_view[:-1] & (sessions[:-1] == sessions[1:])
    inherits_query = follows_search & (events.query == "")
    queries = np.where(inherits_query, np.roll(events.query, 1), events.query)[is_view]
    views = events[is_view]
    next_view_keys = _find_next_views(views.listing, sessions[is_view])

    rng = np.random.default_rng(random_seed)
    sample = rng.permutation(np.flatnonzero(queries != ""))[:MAX_CASES]
    columns = (views.time, views.user, queries, views.listing, next_view_keys)
    return sorted(map(ClickCase, *(column[sample].tolist() for column in columns), strict=True))


def _find_next_views(listing_keys: Keys, sessions: Keys) -> Keys:
    """Return each view's next different listing in its session. Views are grouped by session."""
    # A run is a sequence of consecutive views of one listing. The last run has 0 as its successor.
    is_run_start = np.ones(len(listing_keys), bool)
    is_run_start[1:] = (listing_keys[1:] != listing_keys[:-1]) | (sessions[1:] != sessions[:-1])
    next_run_starts = np.append(np.flatnonzero(is_run_start), 0)[np.cumsum(is_run_start)]
    has_next_view = (sessions[next_run_starts] == sessions) & (next_run_starts > 0)
    return np.where(has_next_view, listing_keys[next_run_starts], NO_KEY)
