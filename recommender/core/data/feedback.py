"""Applies a user's `dismiss` and `unwatch` events to their history, for serving and replay."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Events, EventType
from recommender.core.structures.arrays import Ints, Keys, Times
from recommender.core.structures.key_map import KeyMap
from recommender.core.structures.masks import mark_members

FEEDBACK_LIMIT = 5000  # the number of a user's newest feedback events that apply

# By EventType: whether an event cancels an earlier dismissal of its listing. A view does not.
_CANCELS_DISMISSAL = np.isin(
    list(EventType),
    (EventType.WATCH, EventType.CART, EventType.CONTACT, EventType.BID, EventType.PURCHASE),
)


class Feedback(NamedTuple):
    """One user's events of FEEDBACK_TYPES, oldest first."""

    keys: Keys  # of the listings
    times: Times
    types: Ints


class Dismissals(NamedTuple):
    """The distinct listings whose dismissal is in effect, newest first."""

    keys: Keys
    times: Times
    # Listings with an event that cancels a dismissal. They stay even if a copy is dismissed.
    followed_keys: Keys = np.zeros(0, np.int64)


NO_DISMISSALS = Dismissals(np.zeros(0, np.int64), np.zeros(0))


def apply_feedback(history: Events, feedback: Feedback) -> tuple[Events, Dismissals]:
    """Return `history` without undone watches and dismissed listings, and the dismissals.

    `history` is oldest first. A purchase stays in it even if its listing is dismissed.
    """
    is_unwatch = feedback.types == EventType.UNWATCH
    unwatched_at = _get_latest_times(
        feedback.keys[is_unwatch], feedback.times[is_unwatch], history.listing
    )
    is_kept = (history.type != EventType.WATCH) | (history.time > unwatched_at)

    keys = feedback.keys[~is_unwatch]
    times = feedback.times[~is_unwatch]
    cancels = is_kept & _CANCELS_DISMISSAL[history.type]
    followed_keys = history.listing[cancels]
    cancelled_at = _get_latest_times(followed_keys, history.time[cancels], keys)
    latest_indexes = _find_last_indexes(keys, keys)
    is_active = (latest_indexes == np.arange(len(keys))) & (times >= cancelled_at)
    dismissals = Dismissals(
        keys[is_active][::-1].copy(), times[is_active][::-1].copy(), followed_keys
    )

    is_dismissed = mark_members(history.listing, dismissals.keys)
    is_kept &= ~is_dismissed | (history.type == EventType.PURCHASE)
    return history if is_kept.all() else history[is_kept], dismissals


def _find_last_indexes(keys: Keys, query_keys: Keys) -> Ints:
    """Return the last index in `keys` of each of `query_keys`, or MISSING."""
    return KeyMap.from_arrays(keys, np.arange(len(keys))).get(query_keys)


def _get_latest_times(keys: Keys, times: Times, query_keys: Keys) -> Times:
    """Return the last of the ascending `times` for each of `query_keys`, or -inf."""
    if not len(keys):
        return np.full(len(query_keys), -np.inf)
    latest_times: Times = np.append(times, -np.inf)[_find_last_indexes(keys, query_keys)]
    return latest_times
