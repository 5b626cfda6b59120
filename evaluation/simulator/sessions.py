"""Assigns session ids as a site's cookie would: a new one after SESSION_GAP without events."""

import numpy as np

from recommender.core.data.dataset import SESSION_GAP
from recommender.core.structures.arrays import Array


class SessionTracker:
    def __init__(self, user_count: int) -> None:
        self.last_event_at = np.zeros(user_count, dtype=np.int64)  # 0 before the first event
        self._current_session = np.zeros(user_count, dtype=np.int64)
        self._session_count = 0

    def assign_sessions(self, events: Array) -> None:
        """Set the "session" field of `events`, which is the next batch in time order."""
        order = np.argsort(events["user"], kind="stable")
        users = events["user"][order]
        times = events["time"][order]
        is_first = np.diff(users, prepend=-1) != 0  # of that user in this batch
        previous_times = np.where(is_first, self.last_event_at[users], np.roll(times, 1))
        is_new_session = times - previous_times > SESSION_GAP
        new_ids = self._session_count + np.cumsum(is_new_session)
        sessions = np.where(is_new_session, new_ids, self._current_session[users])
        # Forward-fill from each session's first event in this batch.
        start_indexes = np.maximum.accumulate(np.arange(len(users)) * (is_new_session | is_first))
        sessions = sessions[start_indexes]
        is_last = np.roll(is_first, -1)
        self.last_event_at[users[is_last]] = times[is_last]
        self._current_session[users[is_last]] = sessions[is_last]
        self._session_count += int(is_new_session.sum())
        events["session"][order] = sessions
