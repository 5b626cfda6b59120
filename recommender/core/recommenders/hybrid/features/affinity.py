"""Features of the user's events in a candidate's category, from its seller and in its location."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import (
    ALL_TIME,
    MONTHS,
    MONTHS_SHARE,
    RECENT_EVENTS,
    WEEKS,
)
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.kernel_inputs import UserItemInputs
from recommender.core.recommenders.hybrid.features.matrix import CandidateColumns
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_helper
from recommender.core.structures.grouped_sums import find_code_slot

_SESSION_SMOOTHING = np.float32(0.5)


class AffinityFeatures(NamedTuple):
    """An affinity is a share of the user's decayed events. A rate is events per session."""

    category_affinity_recent: float
    category_affinity_14d: float
    category_affinity_90d: float
    category_rate_90d: float
    category_session_share_90d: float
    category_seconds_since_last_event: float  # infinite if there was none
    seller_affinity_recent: float
    seller_affinity_90d: float
    seller_rate_90d: float
    location_affinity: float


@jit_helper
def write_affinity_features(
    output: Floats, inputs: UserItemInputs, candidates: CandidateColumns, category_groups: Ints
) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with AffinityFeatures.

    `category_groups` has each candidate's group in `inputs.categories`, or -1.
    """
    ages = inputs.event_weights.ages
    totals = inputs.event_weights.totals
    session_count = inputs.event_weights.session_totals[MONTHS] + _SESSION_SMOOTHING
    category_sums = inputs.categories.sums
    latest_category_events = inputs.categories.first_source
    sellers = inputs.sellers
    locations = inputs.locations
    seller_codes = candidates.sellers
    location_codes = candidates.locations
    for candidate, category in enumerate(category_groups):
        seller_slot = find_code_slot(sellers.table, sellers.codes, seller_codes[candidate])
        seller = sellers.table[seller_slot]
        location_slot = find_code_slot(locations.table, locations.codes, location_codes[candidate])
        location = locations.table[location_slot]
        category_age = ages[latest_category_events[category]] if category >= 0 else np.inf
        features = AffinityFeatures(
            category_affinity_recent=category_sums[category, RECENT_EVENTS] / totals[RECENT_EVENTS],
            category_affinity_14d=category_sums[category, WEEKS] / totals[WEEKS],
            category_affinity_90d=category_sums[category, MONTHS] / totals[MONTHS],
            category_rate_90d=category_sums[category, MONTHS] / session_count,
            category_session_share_90d=category_sums[category, MONTHS_SHARE] / session_count,
            category_seconds_since_last_event=category_age,
            seller_affinity_recent=sellers.sums[seller, RECENT_EVENTS] / totals[RECENT_EVENTS],
            seller_affinity_90d=sellers.sums[seller, MONTHS] / totals[MONTHS],
            seller_rate_90d=sellers.sums[seller, MONTHS] / session_count,
            location_affinity=locations.sums[location, ALL_TIME] / totals[ALL_TIME],
        )
        write_column(output, candidate, features)
