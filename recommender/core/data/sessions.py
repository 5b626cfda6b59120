"""Session boundaries: the only definition of the rule.

An event with a session id belongs to that session, however long the user was inactive. An event
without one continues the session of the user's previous event, unless it is more than SESSION_GAP
seconds later.
"""

import numpy as np

from recommender.core.data.dataset import SESSION_GAP, Events
from recommender.core.structures.arrays import Keys, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import NO_KEY, combine_hashes

_EVENT_BATCH_SIZE = 1_000_000


@kernel
def find_session_starts(times: Times, session_keys: Keys) -> Mask:
    """Mark each event that is in another session than the event before it, and the first event.

    `times` are one user's, in ascending seconds. `session_keys` are the hashes of the events'
    session ids, or NO_KEY.
    """
    is_start = np.empty(len(times), np.bool_)
    current_key = NO_KEY
    for index in range(len(times)):
        key = session_keys[index]
        if key != NO_KEY:
            is_start[index] = key != current_key
        else:
            is_start[index] = index == 0 or times[index] - times[index - 1] > SESSION_GAP
        if is_start[index]:
            current_key = key
    return is_start


def compute_session_keys(events: Events) -> Keys:
    """Return a key for the session of each of `events`, which must be sorted by time.

    Keys differ between users. Events that return to an earlier session id get its key again.
    """
    order = np.argsort(events.user, kind="stable")
    if len(events) <= _EVENT_BATCH_SIZE:
        batches = [order]
    else:  # Batches of whole users bound the memory.
        boundary_users = events.user[order[_EVENT_BATCH_SIZE::_EVENT_BATCH_SIZE]]
        batches = np.split(order, events.user.searchsorted(boundary_users, sorter=order))
    session_keys = np.empty(len(events), np.int64)
    for batch in batches:
        session_keys[batch] = _compute_sorted_session_keys(
            events.user[batch], events.time[batch], events.session[batch]
        )
    return session_keys


def _compute_sorted_session_keys(users: Keys, times: Times, id_keys: Keys) -> Keys:
    """`compute_session_keys` for events that are sorted by user, and then by time."""
    has_id = id_keys != NO_KEY
    # The key that each event would give to a session that it starts
    keys = combine_hashes(users, np.where(has_id, id_keys, times.view(np.int64)))
    is_start = find_session_starts(times, np.where(has_id, keys, NO_KEY))
    is_start[1:] |= users[1:] != users[:-1]
    session_keys: Keys = keys[is_start][np.cumsum(is_start) - 1]
    return session_keys
