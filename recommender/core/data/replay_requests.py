"""Derives test requests, and their ground truth, from a period of recorded events."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from recommender.core.data.dataset import Events
from recommender.core.data.sessions import compute_session_keys
from recommender.core.structures.arrays import DAY, Keys, Times, find_unique_values
from recommender.core.structures.hashing import NO_KEY, combine_hashes


class RequestSchedule(StrEnum):
    """When a replay issues a request for a user."""

    SESSION = "session"  # at the first event of each session
    DAILY = "daily"  # at UTC midnight, for each user active that day
    EVENT = "event"  # at each event; the ground truth is the rest of its session


@dataclass(frozen=True)
class ReplayRequest:
    user: int
    time: float
    # The listing of each later event in the session or day, with repeats. There is one array for
    # each of the user's sessions that has a request at this time.
    interacted_keys: tuple[Keys, ...]

    @property
    def relevant_keys(self) -> Keys:
        """The distinct `interacted_keys`. The caller must check which of them were live."""
        keys: Keys = find_unique_values(np.concatenate(self.interacted_keys))
        return np.compress(keys != NO_KEY, keys)


def build_replay_requests(
    events: Events, start: float, stop: float, schedule: RequestSchedule
) -> list[ReplayRequest]:
    """Return the requests of `schedule` with `start <= time < stop`, sorted by time and user.

    `events` must be sorted by time, and contain no impressions.
    """
    # A group is the events that are the ground truth of a request: a session, or a user's day.
    if schedule == RequestSchedule.DAILY:
        request_times: Times = events.time // DAY * DAY
        groups = combine_hashes(events.user, request_times.astype(np.int64))
        events_stop = stop + DAY
    else:
        request_times = events.time
        groups = compute_session_keys(events)
        events_stop = stop
    start_index, stop_index = np.searchsorted(events.time, (start, events_stop))
    selected = np.flatnonzero(np.isin(groups, groups[start_index:stop_index]))
    selected = selected[np.argsort(groups[selected], kind="stable")]
    groups = groups[selected]
    listing_keys = events.listing[selected]
    times = request_times[selected]

    is_request = np.ones(len(groups), bool)
    is_request[1:] = groups[1:] != groups[:-1]
    group_stops = np.append(np.flatnonzero(is_request)[1:], len(groups))[np.cumsum(is_request) - 1]
    if schedule == RequestSchedule.EVENT:
        is_request[1:] |= times[1:] != times[:-1]
    indexes = np.flatnonzero(is_request & (start <= times) & (times < stop))

    interacted_keys: dict[tuple[float, int], tuple[Keys, ...]] = {}
    columns = (times[indexes], events.user[selected[indexes]], indexes, group_stops[indexes])
    for time, user, index, group_stop in zip(*(column.tolist() for column in columns), strict=True):
        other_sessions = interacted_keys.get((time, user), ())
        interacted_keys[time, user] = (*other_sessions, listing_keys[index:group_stop])
    return [
        ReplayRequest(user, time, interacted_keys[time, user])
        for time, user in sorted(interacted_keys)
    ]
