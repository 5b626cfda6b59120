"""Scores with fixed weights, for a site that has too little data to train a network."""

import numpy as np

from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.features.registry import get_feature_row
from recommender.core.recommenders.hybrid.ranking.novelty import compute_price_distances
from recommender.core.structures.arrays import DAY, HOUR, Floats

_WEIGHT_BY_FEATURE = {
    "text_similarity_recent": 1.2,
    "text_similarity_90d": 0.5,
    "max_text_similarity": 1.2,
    "photo_similarity_recent": 1.7,
    "max_photo_similarity": 1.2,
    "category_affinity_recent": 1.0,
    "category_affinity_90d": 0.5,
    "seller_affinity_90d": 0.6,
    "location_affinity": 0.3,
    "covisit_score_recent": 0.4,
    "covisit_score_90d": 0.2,
    "latent_similarity_recent": 0.2,
    "latent_similarity_90d": 0.2,
    "term_popularity_prior": 0.1,
    "seller_popularity_prior": 0.1,
}
_LINEAR_ROWS = np.array([get_feature_row(name) for name in _WEIGHT_BY_FEATURE])
_LINEAR_WEIGHTS = np.array(list(_WEIGHT_BY_FEATURE.values()), np.float32)

_REPEAT_WEIGHT = 2.3
_FOLLOWED_WEIGHT = 0.5
_POPULARITY_WEIGHT = 0.25
_STALENESS_WEIGHT = 0.25
_PRICE_WEIGHT = 0.35

_MAX_RECENT_COUNT = 2
_MAX_AGE = 60 * DAY
_MAX_PRICE_DISTANCE = 2.5
_UNKNOWN_PRICE_DISTANCE = 0.5


def compute_heuristic_scores(matrix: FeatureMatrix) -> Floats:
    """Return a float32 score for each candidate, on about the scale of the network's."""
    linear_score = _LINEAR_WEIGHTS @ np.nan_to_num(matrix.values[_LINEAR_ROWS])
    popularity = np.log2(1 + matrix.get_feature("chain_popularity_7d"))
    price_distance = np.nan_to_num(
        np.minimum(compute_price_distances(matrix.values), _MAX_PRICE_DISTANCE),
        nan=_UNKNOWN_PRICE_DISTANCE,
    )
    scores = (
        linear_score
        + _compute_interaction_scores(matrix)
        + _POPULARITY_WEIGHT * popularity
        - _STALENESS_WEIGHT * _compute_staleness(matrix)
        - _PRICE_WEIGHT * price_distance
    )
    return np.asarray(scores, np.float32)


def _compute_interaction_scores(matrix: FeatureMatrix) -> Floats:
    get_feature = matrix.get_feature
    recency = np.sqrt(np.minimum(get_feature("user_item_count_2d"), _MAX_RECENT_COUNT))
    repetition = np.sqrt(np.minimum(get_feature("user_item_rate_90d"), 1))
    is_followed = get_feature("user_item_watch_count") + get_feature("user_item_bid_count") > 0
    scores: Floats = recency + _REPEAT_WEIGHT * repetition + _FOLLOWED_WEIGHT * is_followed
    return scores


def _compute_staleness(matrix: FeatureMatrix) -> Floats:
    age = matrix.get_feature("listing_age")
    idle_seconds = np.minimum(matrix.get_feature("seconds_since_last_event"), age)
    return _to_log_hours(age) + _to_log_hours(idle_seconds)


def _to_log_hours(seconds: Floats) -> Floats:
    hours: Floats = np.clip(seconds, 0, _MAX_AGE) / HOUR
    return np.log1p(hours)
