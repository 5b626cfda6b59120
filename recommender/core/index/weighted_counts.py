"""Time-decayed counts of distinct users, in which unverified users have diminishing returns.

At the time of its latest event, a count is `established + log2(1 + unverified)`. Both are sums over
users of a weight, decayed since the user's last event. From then on, the count decays as a whole.
It is stored as log2(count) + tick / half_life, which needs no update as time passes.
"""

from typing import Any, NamedTuple

import numpy as np

from recommender.core.index.ticks import ORIGIN_TICK
from recommender.core.index.user_trust import WEIGHT_BY_CLASS, UserClass
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.key_map import MISSING

_ESTABLISHED = int(UserClass.ESTABLISHED)


class WeightedCounts(NamedTuple):
    """The counts of listings, relist chains or sellers, with a column for each half-life."""

    log_counts: Floats
    unverified_weights: Floats  # at `ticks`
    ticks: Ints  # of the latest event
    half_lives: Floats  # seconds; inf for a count that does not decay


class CountChanges(NamedTuple):
    """Each replaces the term of one user and listing. The arrays are parallel."""

    ticks: Ints
    classes: Ints
    previous_ticks: Ints  # MISSING if there is no term to replace
    previous_classes: Ints


@jit_inline
def discount_unverified(weight: Any) -> Any:
    """Return the number of established users that a total unverified `weight` is worth.

    `weight` is a number or an array.
    """
    return np.log2(1 + weight)


@jit_inline
def _compute_decay(seconds: int, half_life: float) -> float:
    return float(np.exp2(-seconds / half_life)) if seconds else 1.0


@kernel
def apply_count_changes(counts: WeightedCounts, indexes: Ints, changes: CountChanges) -> None:
    """Apply each of `changes` to the row of `counts` at the same element of `indexes`.

    Changes whose index is 0 or more are applied, and their order does not affect the result.
    """
    log_counts, unverified_weights, latest_ticks, half_lives = counts
    for change, index in enumerate(indexes):
        if index < 0:
            continue
        tick = changes.ticks[change]
        previous_tick = changes.previous_ticks[change]
        now = max(tick, latest_ticks[index])
        for scale, half_life in enumerate(half_lives):
            offset = (now - ORIGIN_TICK) / half_life
            established = np.exp2(log_counts[index, scale] - offset)
            unverified = np.float64(unverified_weights[index, scale])
            had_unverified = unverified > 0
            if had_unverified:
                decay = _compute_decay(now - latest_ticks[index], half_life)
                established -= decay * discount_unverified(unverified)
                unverified *= decay

            term = _compute_decay(now - tick, half_life)
            if changes.classes[change] == _ESTABLISHED:
                established += term
            else:
                unverified += term * WEIGHT_BY_CLASS[changes.classes[change]]
            if previous_tick != MISSING:
                term = _compute_decay(now - previous_tick, half_life)
                if changes.previous_classes[change] == _ESTABLISHED:
                    established -= term
                else:
                    unverified -= term * WEIGHT_BY_CLASS[changes.previous_classes[change]]

            count = max(established, 0.0)  # a subtraction may round to below 0
            if unverified > 0:
                count += discount_unverified(unverified)
            if had_unverified or unverified > 0:  # a write would copy a shared page
                unverified_weights[index, scale] = max(unverified, 0.0)
            log_counts[index, scale] = offset + np.log2(count)
        latest_ticks[index] = now
