"""Features of the user's events on a candidate and on the earlier listings of its relist chain."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import (
    ALL_TIME,
    BID,
    DAYS,
    MONTHS,
    MONTHS_SHARE,
    PURCHASED,
    RECENT_EVENTS,
    SESSION,
    SESSIONS_LONG,
    SESSIONS_MEDIUM,
    SESSIONS_SHARE,
    SESSIONS_SHORT,
    TIME_OF_DAY,
    TIME_OF_DAY_SHARE,
    WATCHED,
    WEEKS,
)
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.kernel_inputs import UserItemInputs
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_helper

# Additive smoothing of the ratios below.
_SESSION_SMOOTHING = 0.5
_SPAN_SMOOTHING_SECONDS = 60
_FIRST_EVENT_DISCOUNT = 0.7
_SESSION_SPAN_SMOOTHING = 2


class UserItemFeatures(NamedTuple):
    """All 0 if the user has no event on the chain. A suffix such as `_14d` is a half-life."""

    user_item_event_count: float
    user_item_count_30m: float
    user_item_count_2d: float
    user_item_count_14d: float
    user_item_count_90d: float
    user_item_count_recent: float  # decayed by the number of later events
    user_item_watch_count: float
    user_item_bid_count: float
    user_item_purchase_count: float
    # Events per session
    user_item_rate_14d: float
    user_item_rate_90d: float
    user_item_rate_2_sessions: float
    user_item_rate_8_sessions: float
    user_item_rate_32_sessions: float
    user_item_rate_time_of_day: float
    # Mean share of a session's events
    user_item_share_90d: float
    user_item_share_8_sessions: float
    user_item_share_time_of_day: float
    # Recency
    has_chain_interaction: bool
    has_listing_interaction: bool
    seconds_since_last_interaction: float
    is_in_last_session: bool
    repeat_interval_ratio: float  # time since the last event over the mean interval; 1 when due
    has_later_event: bool  # by another user, on this listing
    sessions_since_last_interaction: float
    sessions_since_first_interaction: float
    rate_since_first_interaction: float


@jit_helper
def write_user_item_features(
    output: Floats, inputs: UserItemInputs, rows: Ints, chain_groups: Ints, is_interacted: Mask
) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with UserItemFeatures.

    `chain_groups` has each candidate's group in `inputs.chains`, or -1.
    """
    ages = inputs.event_weights.ages
    sessions_ago = inputs.event_weights.sessions_ago
    sessions = np.empty(len(inputs.event_weights.session_totals))  # smoothed, by weight column
    for column, session_total in enumerate(inputs.event_weights.session_totals):
        sessions[column] = session_total + _SESSION_SMOOTHING
    sums = inputs.chains.sums
    output[:] = 0
    for candidate, group in enumerate(chain_groups):
        if group < 0:
            continue
        latest_event = inputs.chains.first_source[group]  # events are ordered newest first
        earliest_event = inputs.chains.last_source[group]
        event_count = sums[group, ALL_TIME]
        latest_age = ages[latest_event]
        time_span = ages[earliest_event] - latest_age + _SPAN_SMOOTHING_SECONDS
        session_span = sessions_ago[earliest_event] + _SESSION_SPAN_SMOOTHING
        any_user_age = inputs.now - inputs.last_event_at[rows[candidate]]
        features = UserItemFeatures(
            user_item_event_count=event_count,
            user_item_count_30m=sums[group, SESSION],
            user_item_count_2d=sums[group, DAYS],
            user_item_count_14d=sums[group, WEEKS],
            user_item_count_90d=sums[group, MONTHS],
            user_item_count_recent=sums[group, RECENT_EVENTS],
            user_item_watch_count=sums[group, WATCHED],
            user_item_bid_count=sums[group, BID],
            user_item_purchase_count=sums[group, PURCHASED],
            user_item_rate_14d=sums[group, WEEKS] / sessions[WEEKS],
            user_item_rate_90d=sums[group, MONTHS] / sessions[MONTHS],
            user_item_rate_2_sessions=sums[group, SESSIONS_SHORT] / sessions[SESSIONS_SHORT],
            user_item_rate_8_sessions=sums[group, SESSIONS_MEDIUM] / sessions[SESSIONS_MEDIUM],
            user_item_rate_32_sessions=sums[group, SESSIONS_LONG] / sessions[SESSIONS_LONG],
            user_item_rate_time_of_day=sums[group, TIME_OF_DAY] / sessions[TIME_OF_DAY],
            user_item_share_90d=sums[group, MONTHS_SHARE] / sessions[MONTHS],
            user_item_share_8_sessions=sums[group, SESSIONS_SHARE] / sessions[SESSIONS_MEDIUM],
            user_item_share_time_of_day=sums[group, TIME_OF_DAY_SHARE] / sessions[TIME_OF_DAY],
            has_chain_interaction=True,
            has_listing_interaction=is_interacted[candidate],
            seconds_since_last_interaction=latest_age,
            is_in_last_session=sessions_ago[latest_event] == 0,
            repeat_interval_ratio=latest_age * (event_count - 1) / time_span,
            has_later_event=any_user_age + 1 < latest_age,
            sessions_since_last_interaction=sessions_ago[latest_event],
            sessions_since_first_interaction=sessions_ago[earliest_event],
            rate_since_first_interaction=(event_count - _FIRST_EVENT_DISCOUNT) / session_span,
        )
        write_column(output, candidate, features)
