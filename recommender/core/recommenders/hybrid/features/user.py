"""Features of the user's history, which are equal for all candidates."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import ALL_TIME, MONTHS, MONTHS_SHARE, WEEKS
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.kernel_inputs import UserItemInputs
from recommender.core.structures.arrays import Floats
from recommender.core.structures.compiled import jit_helper

_EPSILON = 1e-9


class UserFeatures(NamedTuple):
    """All 0 for a user without events."""

    user_event_count: float
    user_session_count: float
    user_session_count_14d: float  # decayed with that half-life
    user_seconds_since_last_event: float
    user_repeat_rate: float  # share of listing events on a relist chain seen before
    user_mean_session_length: float  # in events
    user_last_session_length: float
    user_mean_session_share: float  # decayed mean of 1 / session length
    user_mean_session_interval: float  # seconds


@jit_helper
def write_user_features(output: Floats, inputs: UserItemInputs) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with UserFeatures."""
    ages = inputs.event_weights.ages
    if not len(ages):
        output[:] = 0
        return
    session_totals = inputs.event_weights.session_totals
    session_count = np.float64(session_totals[ALL_TIME])
    repeat_count = inputs.listing_event_count - len(inputs.chains.codes)
    features = UserFeatures(
        user_event_count=len(ages),
        user_session_count=session_count,
        user_session_count_14d=session_totals[WEEKS],
        user_seconds_since_last_event=ages[0],
        user_repeat_rate=repeat_count / max(1, inputs.listing_event_count),
        user_mean_session_length=len(ages) / session_count,
        user_last_session_length=np.float64(np.searchsorted(inputs.event_weights.sessions_ago, 1)),
        user_mean_session_share=session_totals[MONTHS_SHARE] / (session_totals[MONTHS] + _EPSILON),
        user_mean_session_interval=(ages[-1] - ages[0]) / session_count,
    )
    write_column(output, 0, features)
    for row in range(len(output)):
        output[row] = output[row, 0]
