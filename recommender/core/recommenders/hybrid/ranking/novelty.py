"""Adjusts the scores of listings that are new to the user, for novelty and for price."""

import numpy as np

from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.structures.arrays import Floats
from recommender.core.structures.compiled import kernel

_RATIO_VIEWED = get_feature_row("log_price_ratio_viewed")
_RATIO_PAID = get_feature_row("log_price_ratio_paid")
_RATIO_CATEGORY = get_feature_row("log_price_ratio_category")
_HAS_CHAIN_INTERACTION = get_feature_row("has_chain_interaction")

_TOLERATED_DISTANCE = float(np.log(5))  # a factor of 5 in price
_MAX_EXCESS_DISTANCE = 2
_PENALTY_PER_DISTANCE = 0.6  # log-odds


@kernel
def compute_price_distances(features: Floats) -> Floats:
    """Return each candidate's absolute log ratio to the nearer of the viewed and the paid price.

    It is NaN where neither is known. `features` has shape (feature_count, candidate_count).
    """
    distances = np.empty(features.shape[1])
    for candidate in range(len(distances)):
        viewed_ratio = features[_RATIO_CATEGORY, candidate]
        if np.isnan(viewed_ratio):
            viewed_ratio = features[_RATIO_VIEWED, candidate]
        distances[candidate] = np.fmin(abs(viewed_ratio), abs(features[_RATIO_PAID, candidate]))
    return distances


@kernel
def apply_novelty_adjustment(scores: Floats, features: Floats, novelty_boost: float) -> Floats:
    """Return `scores` with `novelty_boost`, less a price penalty, added to unseen candidates."""
    adjusted_scores = scores.astype(np.float64)
    for candidate, distance in enumerate(compute_price_distances(features)):
        if features[_HAS_CHAIN_INTERACTION, candidate]:
            continue
        penalty = 0.0
        if distance > _TOLERATED_DISTANCE:
            excess_distance = min(distance - _TOLERATED_DISTANCE, _MAX_EXCESS_DISTANCE)
            penalty = _PENALTY_PER_DISTANCE * excess_distance
        adjusted_scores[candidate] += novelty_boost - penalty
    return adjusted_scores
