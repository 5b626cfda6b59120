"""The input of the collaborative trainers: events mapped to users, rows and items."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.data.dataset import Events
from recommender.core.data.timeline import find_last_occurrences
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import DAY, Floats, Ints, Keys, Times
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING
from recommender.core.training.user_sampling import UserSampler

_MAX_EVENTS = 6_000_000  # the newest; bounds the training time on any dataset
_MAX_ITEMS = 300_000
_RECENCY_HALF_LIFE = 90 * DAY


@dataclass(frozen=True)
class Interactions:
    """Sampled users' events on indexed listings. An item is a relist chain with two users."""

    # By event, oldest first:
    user: Ints  # numbered from 0
    row: Ints
    item_index: Ints  # or MISSING
    time: Times
    type: Ints

    last_events: Ints  # the last event of each pair of user and chain
    item_chains: Ints  # by item: the first row of its chain
    item_user_counts: Ints  # by item
    item_index_by_chain: Ints  # by a chain's first row; or MISSING

    @classmethod
    def from_events(cls, state: ServingState, events: Events) -> Self | None:
        """Map `events`, sorted by time, to `state`. Return None if none is on one of its rows."""
        index = state.index
        chain_by_row = state.relist_chains.first_row
        events = events[-_MAX_EVENTS:]
        rows = index.get_rows(events.listing)
        is_used = (rows != MISSING) & UserSampler(state).mark_users(state, events.user)
        if not is_used.any():
            return None
        rows = rows[is_used].astype(np.int32)
        times = events.time[is_used]
        users = encode_keys(events.user[is_used])
        last_events = find_last_occurrences(
            combine_hashes(users, chain_by_row[rows].astype(np.int64))
        )

        pair_chains = chain_by_row[rows[last_events]]
        user_counts = np.bincount(pair_chains, minlength=len(index))
        chains = np.flatnonzero(user_counts > 1)
        pair_weights = compute_recency_weights(times)[last_events]
        popularity = np.bincount(pair_chains, pair_weights, len(index))[chains]
        # Keys break ties, because row numbers depend on which listings have ended.
        item_chains = chains[np.lexsort((index.content.key[chains], -popularity))][:_MAX_ITEMS]
        item_index_by_chain = np.full(len(index), MISSING, np.int32)
        item_index_by_chain[item_chains] = np.arange(len(item_chains))
        return cls(
            user=users,
            row=rows,
            item_index=item_index_by_chain[chain_by_row[rows]],
            time=times,
            type=events.type[is_used],
            last_events=last_events,
            item_chains=item_chains,
            item_user_counts=user_counts[item_chains],
            item_index_by_chain=item_index_by_chain,
        )

    @property
    def item_count(self) -> int:
        return len(self.item_chains)


def encode_keys(keys: Keys) -> Ints:
    """Replace each of `keys` with its rank among the distinct keys."""
    return np.unique(keys, return_inverse=True)[1]


def compute_recency_weights(times: Times) -> Floats:
    """Return weights that are 1 at the last of the sorted `times`, and decay before it."""
    weights: Floats = np.exp2((times - times[-1]) / _RECENCY_HALF_LIFE)
    return weights
