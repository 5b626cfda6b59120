"""Selects the requests whose replay trains the ranker, and divides them into periods."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recommender.core.data.dataset import Events
from recommender.core.data.replay_requests import (
    ReplayRequest,
    RequestSchedule,
    build_replay_requests,
)
from recommender.core.data.sessions import compute_session_keys
from recommender.core.structures.arrays import DAY, Times

# Fewer sessions are needed where each has many labels.
_TARGET_LABEL_COUNT = 36_000  # if every session had the median length
_MIN_SESSION_COUNT = 2000
_MAX_SESSION_COUNT = 6000
_MID_SESSION_SHARE = 0.2  # requests per session, in each of several periods
_MAX_MID_SESSION_REQUESTS = int(_MID_SESSION_SHARE * _MAX_SESSION_COUNT)  # if there is one period
_MIN_SAMPLING_WINDOW = DAY
_HISTORY_ONLY_SHARE = 0.3  # the oldest events are never replayed

_MIN_PERIOD_LENGTH = 14 * DAY
_MAX_PERIODS_PER_WINDOW = 6  # a window that is not aligned with them overlaps one more
_START_STEPS_PER_PERIOD = 4
_MAX_ROUNDING_LOSS = 0.1  # the share of sessions that rounding the window's start may drop

_MIN_NEW_SESSION_SHARE = 0.1  # of the earlier sessions, to train another ranker
_MAX_NEW_SESSION_COUNT = 1000  # which is enough however many there were


def sample_training_periods(events: Events, until: float, seed: int) -> list[list[ReplayRequest]]:
    """Sample requests at and after the starts of the latest sessions, by period and then by time.

    `events` are those before `until`. No period is empty. A period's requests do not depend on
    `until` once its sessions have ended, so that a later training can reuse its examples.
    """
    if not len(events):
        return []
    _, first_events, event_sessions = np.unique(
        compute_session_keys(events), return_index=True, return_inverse=True
    )
    session_starts = events.time[first_events]
    last_time = events.time[-1]
    target_count = _TARGET_LABEL_COUNT / np.median(np.bincount(event_sessions))
    session_count = int(np.clip(target_count, _MIN_SESSION_COUNT, _MAX_SESSION_COUNT))
    start = min(np.sort(session_starts)[-session_count:][0], last_time - _MIN_SAMPLING_WINDOW)
    start = max(start, events.time[int(_HISTORY_ONLY_SHARE * len(events))])
    boundaries = [*_compute_period_starts(start, last_time, session_starts), until]

    periods = []
    for period_start, period_stop in pairwise(boundaries):
        rng = np.random.default_rng(seed)
        sessions = np.flatnonzero((period_start <= session_starts) & (session_starts < period_stop))
        is_sampled = np.zeros(len(first_events), bool)
        is_sampled[rng.permutation(sessions)[:session_count]] = True
        mid_session_count = _MAX_MID_SESSION_REQUESTS
        if len(boundaries) > 2:
            mid_session_count = math.ceil(_MID_SESSION_SHARE * np.count_nonzero(is_sampled))
        period_events = events[is_sampled[event_sessions]]
        if len(period_events):
            periods.append(_sample_requests(period_events, period_stop, mid_session_count, rng))
    return periods


def select_ranker_cutoffs(events: Events, refit_times: Sequence[float]) -> list[float]:
    """Return those of the ascending `refit_times` at which a new ranker is due; always the first.

    A ranker's weights describe behavior rather than listings, so a few more sessions change little.
    """
    session_starts = np.sort(
        events.time[np.unique(compute_session_keys(events), return_index=True)[1]]
    )
    cutoffs = []
    due_count = 0.0
    for time, count in zip(refit_times, session_starts.searchsorted(refit_times), strict=True):
        if count >= due_count:
            cutoffs.append(time)
            due_count = count + min(_MIN_NEW_SESSION_SHARE * count, _MAX_NEW_SESSION_COUNT)
    return cutoffs


def _compute_period_starts(start: float, last_time: float, session_starts: Times) -> list[float]:
    """Divide the window from about `start` to `last_time`, so that models are refreshed within it.

    Periods are aligned to the Unix epoch, and last two weeks times a power of two. A shorter window
    is one period.
    """
    duration = last_time - start
    if duration < _MIN_PERIOD_LENGTH:
        return [start]
    length = _MIN_PERIOD_LENGTH
    while duration > _MAX_PERIODS_PER_WINDOW * length:
        length *= 2
    start_step = length / _START_STEPS_PER_PERIOD
    rounded_start = math.ceil(start / start_step) * start_step
    window_starts = session_starts[session_starts >= start]
    if np.count_nonzero(window_starts < rounded_start) <= _MAX_ROUNDING_LOSS * len(window_starts):
        start = rounded_start
    indexes = range(int(start // length) + 1, int(last_time // length) + 1)
    return [start, *(index * length for index in indexes)]


def _sample_requests(
    events: Events, stop: float, mid_session_count: int, rng: np.random.Generator
) -> list[ReplayRequest]:
    """Return a request at the start of each session in `events`, and some others before `stop`."""
    start_requests = build_replay_requests(events, -np.inf, stop, RequestSchedule.SESSION)
    start_keys = {(request.user, request.time) for request in start_requests}
    later_requests = [
        request
        for request in build_replay_requests(events, -np.inf, stop, RequestSchedule.EVENT)
        if (request.user, request.time) not in start_keys
    ]
    # One for each user, so that a bot's endless session is one example.
    shuffled = [later_requests[index] for index in rng.permutation(len(later_requests)).tolist()]
    request_by_user = {request.user: request for request in shuffled}
    requests = [*start_requests, *list(request_by_user.values())[:mid_session_count]]
    return sorted(requests, key=lambda request: (request.time, request.user))
