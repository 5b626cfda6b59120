"""Ratios and products of other features, which a small network is slow to learn by itself."""

from typing import NamedTuple

import numpy as np

from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.item import BasketFeatures, PopularityFeatures
from recommender.core.recommenders.hybrid.features.user import UserFeatures
from recommender.core.recommenders.hybrid.features.user_item import UserItemFeatures
from recommender.core.structures.arrays import DAY, HOUR, Floats
from recommender.core.structures.compiled import jit_helper

# Rows within the groups that are read.
_USER_IDLE_SECONDS = UserFeatures._fields.index("user_seconds_since_last_event")
_RATE_32_SESSIONS = UserItemFeatures._fields.index("user_item_rate_32_sessions")
_IS_IN_LAST_SESSION = UserItemFeatures._fields.index("is_in_last_session")
_POPULARITY_1D = PopularityFeatures._fields.index("chain_popularity_1d")
_POPULARITY_7D = PopularityFeatures._fields.index("chain_popularity_7d")
_POPULARITY_60D = PopularityFeatures._fields.index("chain_popularity_60d")
_BASKET_SHARE = BasketFeatures._fields.index("mean_basket_share")

# Pseudo-counts that are added to the popularities in a ratio.
_SMOOTHING_1D = 0.5
_SMOOTHING_7D = 2
_SMOOTHING_60D = 8
_RATE_SMOOTHING_60D = 5


class CrossFeatures(NamedTuple):
    log_popularity_ratio_1d_7d: float
    log_popularity_ratio_7d_60d: float
    popularity_x_basket_share: float
    user_item_rate_x_popularity_ratio: float
    is_in_last_session_within_6h: float
    is_in_last_session_within_3d: float


@jit_helper
def write_cross_features(
    output: Floats, user: Floats, user_item: Floats, popularity: Floats, basket: Floats
) -> None:
    """Fill `output` with CrossFeatures. Each argument is a group's rows of the feature matrix."""
    idle_seconds = user[_USER_IDLE_SECONDS, 0]
    for candidate in range(output.shape[1]):
        count_1d = popularity[_POPULARITY_1D, candidate]
        count_7d = popularity[_POPULARITY_7D, candidate]
        count_60d = popularity[_POPULARITY_60D, candidate]
        ratio_1d_7d = (count_1d + _SMOOTHING_1D) / (count_7d + _SMOOTHING_7D)
        ratio_7d_60d = (count_7d + _SMOOTHING_7D) / (count_60d + _SMOOTHING_60D)
        rate = user_item[_RATE_32_SESSIONS, candidate]
        is_in_last_session = user_item[_IS_IN_LAST_SESSION, candidate]
        features = CrossFeatures(
            log_popularity_ratio_1d_7d=np.log(np.float32(ratio_1d_7d)),
            log_popularity_ratio_7d_60d=np.log(np.float32(ratio_7d_60d)),
            popularity_x_basket_share=count_7d * basket[_BASKET_SHARE, candidate],
            user_item_rate_x_popularity_ratio=rate * count_7d / (count_60d + _RATE_SMOOTHING_60D),
            is_in_last_session_within_6h=is_in_last_session * (idle_seconds < 6 * HOUR),
            is_in_last_session_within_3d=is_in_last_session * (idle_seconds < 3 * DAY),
        )
        write_column(output, candidate, features)
