"""The weight of each of a user's events, under several decay schemes and type indicators."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Events, EventType
from recommender.core.data.sessions import find_session_starts
from recommender.core.structures.arrays import DAY, HOUR, Floats, Ints, Keys, Times
from recommender.core.structures.compiled import jit_inline, kernel

# The columns of `EventWeights.matrix`
ALL_TIME = 0  # always 1
SESSION, DAYS, WEEKS, MONTHS = range(1, 5)  # decay with the event's age
RECENT_EVENTS = 5  # decays with each later event
SESSIONS_SHORT, SESSIONS_MEDIUM, SESSIONS_LONG = range(6, 9)  # decay with each later session
TIME_OF_DAY = 9  # MONTHS, discounted by the distance from the current time of day
WATCHED, BID, PURCHASED = range(10, 13)  # 1 for an event of that type, and otherwise 0
# Another column divided by the session's event count, so that short sessions count for more
MONTHS_SHARE, SESSIONS_SHARE, TIME_OF_DAY_SHARE = range(13, 16)
_COLUMN_COUNT = 16

_HALF_LIVES_IN_SECONDS = np.array([HOUR / 2, 2 * DAY, 14 * DAY, 90 * DAY])
_HALF_LIFE_IN_EVENTS = 4.0
_HALF_LIVES_IN_SESSIONS = np.array([2.0, 8.0, 32.0])
_HALF_LIVES_AT_SIX_HOURS = 4.3  # from the current time of day; twice as many at twelve hours
_MAX_HALF_LIVES = 40  # after which a weight is 0
_MIN_TOTAL = 1e-9  # so that a total is a safe divisor
_SHARE_COLUMNS = (
    (MONTHS_SHARE, MONTHS),
    (SESSIONS_SHARE, SESSIONS_MEDIUM),
    (TIME_OF_DAY_SHARE, TIME_OF_DAY),
)
WATCH_TYPES = (int(EventType.WATCH), int(EventType.CART), int(EventType.CONTACT))
_BID_TYPE = int(EventType.BID)
_PURCHASE_TYPE = int(EventType.PURCHASE)


class EventWeights(NamedTuple):
    """Events are ordered newest first."""

    ages: Times  # (events,), in seconds
    sessions_ago: Ints  # (events,); 0 in the latest session
    matrix: Floats  # (events, columns)
    totals: Floats  # (columns,): the sum over all events
    session_totals: Floats  # (columns,): the sum over the last event of each session


def compute_event_weights(history: Events, now: float) -> EventWeights:
    """Weight the events of `history`, which is sorted oldest first, at `now` (Unix seconds)."""
    return _compute_weights(history.time, history.type, history.session, now)


@jit_inline
def _compute_decay(half_lives: float) -> float:
    return float(np.exp2(np.float32(-half_lives))) if half_lives < _MAX_HALF_LIVES else 0.0


@kernel
def _compute_weights(times: Times, types: Ints, session_keys: Keys, now: float) -> EventWeights:
    event_count = len(times)
    starts_session = find_session_starts(times, session_keys)
    ages = np.empty(event_count)
    sessions_ago = np.empty(event_count, np.int64)
    matrix = np.empty((event_count, _COLUMN_COUNT), np.float32)
    weights = np.ones(_COLUMN_COUNT, np.float32)  # the current event's row of `matrix`
    session_sizes = np.zeros(event_count + 1)
    session = -1
    later_time_count = 0
    time_of_day_weight = 0.0
    for event in range(event_count):
        index = event_count - 1 - event
        age = max(now - times[index], 0)
        ages[event] = age
        if not event or starts_session[index + 1]:
            session += 1
            for offset, half_life in enumerate(_HALF_LIVES_IN_SESSIONS):
                weights[SESSIONS_SHORT + offset] = _compute_decay(session / half_life)
            clock_distance = 1 - np.cos(2 * np.pi * age / DAY)
            time_of_day_weight = _compute_decay(_HALF_LIVES_AT_SIX_HOURS * clock_distance)
        if not event or times[index] != times[index + 1]:  # simultaneous events weigh the same
            for offset, half_life in enumerate(_HALF_LIVES_IN_SECONDS):
                weights[SESSION + offset] = _compute_decay(age / half_life)
            weights[RECENT_EVENTS] = _compute_decay(later_time_count / _HALF_LIFE_IN_EVENTS)
            later_time_count += 1
        weights[TIME_OF_DAY] = time_of_day_weight * weights[MONTHS]
        weights[WATCHED] = types[index] in WATCH_TYPES
        weights[BID] = types[index] == _BID_TYPE
        weights[PURCHASED] = types[index] == _PURCHASE_TYPE
        for column in range(_COLUMN_COUNT):
            matrix[event, column] = weights[column]
        sessions_ago[event] = session
        session_sizes[session] += 1

    totals = np.full(_COLUMN_COUNT, _MIN_TOTAL, np.float32)
    session_totals = np.zeros(_COLUMN_COUNT, np.float32)
    for event, event_session in enumerate(sessions_ago):
        for share_column, source_column in _SHARE_COLUMNS:
            matrix[event, share_column] = (
                matrix[event, source_column] / session_sizes[event_session]
            )
        is_last_of_session = not event or event_session != sessions_ago[event - 1]
        for column in range(_COLUMN_COUNT):
            totals[column] += matrix[event, column]
            session_totals[column] += is_last_of_session * matrix[event, column]
    return EventWeights(ages, sessions_ago, matrix, totals, session_totals)
