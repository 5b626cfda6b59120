"""Impression fatigue: finds the listings that a user has repeatedly seen and ignored.

Only finished sessions count, so reloading a page does not change it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.data.dataset import SESSION_GAP, Events
from recommender.core.data.sessions import find_session_starts
from recommender.core.structures.arrays import Array, Keys, Times
from recommender.core.structures.hashing import NO_KEY, combine_hashes

# A listing key and a Unix time, big-endian as PostgreSQL sends them.
IMPRESSION_DTYPE = np.dtype([("listing", ">i8"), ("time", ">f8")])
_NO_KEYS: Keys = np.zeros(0, np.int64)
_HEARTBEAT_SECONDS = SESSION_GAP / 3


@dataclass(frozen=True)
class Fatigue:
    ignored_keys: Keys
    session_served_keys: Keys  # served in the current session
    last_served_at: float = -np.inf

    @classmethod
    def from_impressions(
        cls, served: Array, viewable: Array, history: Events, now: float, min_sessions: int
    ) -> Self:
        """Find the listings that were seen in `min_sessions` sessions and are not in `history`.

        `served` and `viewable` are one-dimensional arrays of IMPRESSION_DTYPE: what the API
        returned, and what the site reported as on screen. If an earlier session has viewable
        impressions, only those count as seen. A `min_sessions` of 0 disables fatigue.
        """
        if not len(served) and not len(viewable):
            return cls(_NO_KEYS, _NO_KEYS)
        served_at = served["time"].astype(float)
        viewable_at = viewable["time"].astype(float)
        times = np.sort(np.concatenate([served_at, viewable_at, history.time, [now]]))
        # Impressions have no session id, so only the gaps separate these sessions.
        session_starts = times[find_session_starts(times, np.full(len(times), NO_KEY))]
        current_session_start = session_starts[session_starts.searchsorted(now, "right") - 1]
        seen = viewable[viewable_at < current_session_start]
        if not len(seen):
            seen = served[served_at < current_session_start]
        ignored_keys = _NO_KEYS
        if 0 < min_sessions <= len(seen):
            repeated_keys = _find_repeated_keys(seen, session_starts, min_sessions)
            ignored_keys = repeated_keys[~np.isin(repeated_keys, history.listing)]
        session_served_keys = served["listing"][served_at >= current_session_start]
        return cls(ignored_keys, session_served_keys, float(served_at.max(initial=-np.inf)))

    def encode_new_impressions(self, keys: Keys, now: float) -> bytes | None:
        """Encode those of `keys` that are new in this session, as IMPRESSION_DTYPE records.

        If none is new, return a NO_KEY heartbeat that extends the session, or None if none is due.
        """
        new_keys = list(set(keys.tolist()).difference(self.session_served_keys.tolist()))
        if not new_keys and now - self.last_served_at < _HEARTBEAT_SECONDS:
            return None
        records = np.empty(len(new_keys) or 1, IMPRESSION_DTYPE)
        records["listing"] = new_keys or NO_KEY
        records["time"] = now
        return records.tobytes()


def _find_repeated_keys(impressions: Array, session_starts: Times, min_sessions: int) -> Keys:
    """Return the listing keys that occur in at least `min_sessions` sessions."""
    keys = impressions["listing"].astype(np.int64)
    sessions = session_starts.searchsorted(impressions["time"], "right")
    _, first_in_session = np.unique(combine_hashes(keys, sessions), return_index=True)
    unique_keys, session_counts = np.unique(keys[first_in_session], return_counts=True)
    repeated_keys: Keys = unique_keys[(session_counts >= min_sessions) & (unique_keys != NO_KEY)]
    return repeated_keys
