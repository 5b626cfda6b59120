"""The user filter and stratified sample of the thesis's section 4.7."""

import numpy as np

from evaluation.replay.protocol import ReplayProtocol
from recommender.core.data.dataset import Events
from recommender.core.data.sessions import compute_session_keys
from recommender.core.structures.arrays import DAY, Ints, Keys

_STRATUM_QUANTILES = np.array([0, 0.10, 0.25, 0.50, 0.75, 0.90, 1])


def select_users(
    active_users: Keys, events: Events, test_start: float, protocol: ReplayProtocol
) -> Keys:
    """Filter and sample the distinct `active_users` by their sessions before `test_start`."""
    if not protocol.min_sessions and protocol.max_sessions is None and protocol.sample is None:
        return active_users
    period_events = events.slice_by_time(test_start - protocol.period_days * DAY, test_start)
    session_counts = _count_sessions(active_users, period_events)
    max_sessions = np.inf if protocol.max_sessions is None else protocol.max_sessions
    is_eligible = (protocol.min_sessions <= session_counts) & (session_counts <= max_sessions)
    users = active_users[is_eligible]
    if protocol.sample is None or protocol.sample >= len(users):
        return users
    return users[sample_stratified(session_counts[is_eligible], protocol.sample, protocol.seed)]


def sample_stratified(session_counts: Ints, sample_size: int, seed: int) -> Ints:
    """Return `sample_size` indices into `session_counts`, in proportion to each stratum's size."""
    rng = np.random.default_rng(seed)
    user_count = len(session_counts)
    tie_breakers = rng.random(user_count)
    order = np.lexsort((tie_breakers, session_counts))
    bounds = np.round(_STRATUM_QUANTILES * user_count).astype(int)
    quotas = np.diff(bounds * sample_size // user_count)
    strata = np.split(order, bounds[1:-1])
    return np.concatenate(
        [rng.permutation(stratum)[:quota] for stratum, quota in zip(strata, quotas, strict=True)]
    )


def _count_sessions(users: Keys, events: Events) -> Ints:
    events = events[np.isin(events.user, users)]
    _, first_event_indices = np.unique(compute_session_keys(events), return_index=True)
    session_users = np.sort(events.user[first_event_indices])
    return session_users.searchsorted(users, "right") - session_users.searchsorted(users)
