"""Selects the users to train on, so that a crowd of unverified ids teaches about as much as one."""

import numpy as np

from recommender.core.index.activity import LISTING_TOTAL
from recommender.core.index.user_trust import WEIGHT_BY_CLASS, UserClass
from recommender.core.index.weighted_counts import discount_unverified
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask

_MIN_QUOTA = WEIGHT_BY_CLASS[UserClass.FRESH]
_QUOTA_FACTOR = 2  # times the usual ratio, because ordinary listings vary around it


class UserSampler:
    """Keeps every established user and no crawler. The others are sampled by key.

    Each listing has a quota of unverified weight, from the site's usual ratio of unverified to
    established users. That is a median over the listings of `state`, which traffic on a few of
    them does not move. A site without established users has no quota.
    """

    def __init__(self, state: ServingState) -> None:
        established, unverified = _split_counts(state, np.arange(len(state.index)))
        ratios = unverified[established > 0] / established[established > 0]
        self._usual_ratio = float(np.median(ratios)) if len(ratios) else np.inf

    def mark_users(self, state: ServingState, user_keys: Keys) -> Mask:
        """Mark the sampled `user_keys`. A user's rate is the lowest among their listings."""
        users = state.activity.users
        classes = users.columns.user_class
        is_crawler = classes == UserClass.CRAWLER
        codes = users.encoder.codes.get(user_keys)
        is_requested = np.zeros(len(classes) + 1, bool)  # the extra element absorbs MISSING
        is_requested[codes] = True
        is_unverified = (classes != UserClass.ESTABLISHED) & ~is_crawler
        unverified = np.flatnonzero(is_unverified & is_requested[:-1])
        pairs = users.get_pairs(users.columns.last_pair[unverified])
        rates = np.ones(len(classes))
        np.minimum.at(rates, unverified[pairs.user_indexes], self._compute_rates(state, pairs.rows))
        is_sampled = ~is_crawler & (_convert_to_uniform(users.encoder.keys.values) <= rates)
        # The extra element is for a user without events in `state`.
        return np.append(is_sampled, True)[codes]

    def is_request_sampled(self, state: ServingState, user_key: int, relevant_rows: Ints) -> bool:
        """Return whether to learn from a request whose user went on to open `relevant_rows`."""
        user_keys = np.array([user_key])
        user_class = state.activity.users.get_classes(user_keys).item()
        if user_class in {UserClass.ESTABLISHED, UserClass.CRAWLER}:
            return bool(user_class == UserClass.ESTABLISHED)
        rate = self._compute_rates(state, relevant_rows).min()
        return bool(_convert_to_uniform(user_keys).item() <= rate)

    def _compute_rates(self, state: ServingState, rows: Ints) -> Floats:
        """Return the share of the unverified weight of each of `rows` that is within its quota."""
        established, unverified = _split_counts(state, rows)
        quotas = _MIN_QUOTA + _QUOTA_FACTOR * self._usual_ratio * (established + 1)
        rates: Floats = np.minimum(quotas / np.maximum(unverified, _MIN_QUOTA), 1)
        return rates


def _split_counts(state: ServingState, rows: Ints) -> tuple[Floats, Floats]:
    """Return the established users of each of `rows`, and the total weight of the others."""
    unverified = state.activity.counters.listing_unverified_weights[rows, LISTING_TOTAL]
    counts = state.activity.compute_user_counts(rows)
    return np.round(counts - discount_unverified(unverified)), unverified


def _convert_to_uniform(keys: Keys) -> Floats:
    """Map the signed hashes `keys` to the interval from 0 to 1."""
    return keys / 2.0**64 + 0.5
