"""Features that are the same for every user.

Each loop reads few columns and has few branches, so that its memory reads overlap.
"""

from typing import NamedTuple

import numpy as np

from recommender.core.index.activity import (
    DAILY,
    HALF_LIVES,
    LISTING_TOTAL,
    LISTING_WEEKLY,
    MONTHLY,
    WEEKLY,
)
from recommender.core.index.bids import compute_bidding_day_remainder
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.features.kernel_inputs import ItemInputs
from recommender.core.recommenders.hybrid.features.matrix import CandidateColumns
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_helper

_THREE_HOURLY = 0  # the shortest of the activity index's half-lives
_MIN_LOG_COUNT = -20  # a smaller decayed count is rounded to 0


class PopularityFeatures(NamedTuple):
    """A popularity is a weighted count of users, decayed with the half-life in its suffix."""

    chain_popularity_3h: float
    chain_popularity_1d: float
    chain_popularity_7d: float
    chain_popularity_60d: float
    listing_popularity_7d: float
    seller_popularity_1d: float
    seller_popularity_60d: float
    unique_user_count: float
    seconds_since_last_event: float


_COUNT_ROWS = tuple(
    row for row, name in enumerate(PopularityFeatures._fields) if not name.startswith("seconds_")
)


@jit_helper
def write_popularity_features(
    output: Floats, inputs: ItemInputs, candidates: CandidateColumns
) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with PopularityFeatures."""
    offsets = inputs.decay_offsets
    chain_counts = inputs.chain_log_decayed_counts
    listing_counts = inputs.listing_log_counts
    seller_counts = inputs.seller_log_decayed_counts
    for candidate, row in enumerate(candidates.rows):
        chain = candidates.chains[candidate]
        seller = candidates.sellers[candidate] + 1
        log_count_3h = chain_counts[chain, _THREE_HOURLY] - offsets[_THREE_HOURLY]
        # An event that counts for less than one user is as old as it would be to decay that far.
        min_event_age = -log_count_3h * HALF_LIVES[_THREE_HOURLY]
        features = PopularityFeatures(
            chain_popularity_3h=log_count_3h,
            chain_popularity_1d=chain_counts[chain, DAILY] - offsets[DAILY],
            chain_popularity_7d=chain_counts[chain, WEEKLY] - offsets[WEEKLY],
            chain_popularity_60d=chain_counts[chain, MONTHLY] - offsets[MONTHLY],
            listing_popularity_7d=listing_counts[row, LISTING_WEEKLY] - offsets[WEEKLY],
            seller_popularity_1d=seller_counts[seller, DAILY] - offsets[DAILY],
            seller_popularity_60d=seller_counts[seller, MONTHLY] - offsets[MONTHLY],
            unique_user_count=listing_counts[row, LISTING_TOTAL],
            seconds_since_last_event=max(inputs.now - inputs.last_event_at[row], min_event_age),
        )
        write_column(output, candidate, features)
    # The popularities are base-2 logarithms so far.
    for feature in _COUNT_ROWS:
        for candidate in range(output.shape[1]):
            log_count = output[feature, candidate]
            output[feature, candidate] = np.exp2(log_count) if log_count > _MIN_LOG_COUNT else 0


class ListingFeatures(NamedTuple):
    listing_age: float  # seconds
    seconds_until_end: float
    seconds_since_first_bid: float
    seconds_until_bidding_day_end: float  # see `compute_bidding_day_remainder`
    seconds_since_last_bid: float
    is_sold: bool
    is_unique: bool
    seller_rating: float


@jit_helper
def write_listing_features(output: Floats, inputs: ItemInputs, rows: Ints) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with ListingFeatures."""
    for candidate, row in enumerate(rows):
        first_bid_at = inputs.first_bid_at[inputs.bid_index[row]]
        features = ListingFeatures(
            listing_age=inputs.now - inputs.listed_at[row],
            seconds_until_end=inputs.ends_at[row] - inputs.now,
            seconds_since_first_bid=abs(inputs.now - first_bid_at),  # infinite without a bid
            seconds_until_bidding_day_end=compute_bidding_day_remainder(first_bid_at, inputs.now),
            seconds_since_last_bid=inputs.now - inputs.last_bid_at[inputs.bid_index[row]],
            is_sold=inputs.is_sold[row],
            is_unique=inputs.is_unique[row],
            seller_rating=inputs.seller_rating[row],
        )
        write_column(output, candidate, features)


class BasketFeatures(NamedTuple):
    """Statistics of the item over all users' daily baskets, from training."""

    repeat_rate: float
    mean_basket_share: float


@jit_helper
def write_basket_features(output: Floats, inputs: ItemInputs, model_item_indices: Ints) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with BasketFeatures."""
    for candidate, item in enumerate(model_item_indices):
        features = BasketFeatures(
            repeat_rate=inputs.repeat_rate[item], mean_basket_share=inputs.mean_basket_share[item]
        )
        write_column(output, candidate, features)


class PopularityPriorFeatures(NamedTuple):
    """The popularity of earlier listings, as a prior for a listing without events."""

    term_popularity_prior: float  # mean over the title
    seller_popularity_prior: float
    category_popularity_prior: float


@jit_helper
def write_popularity_prior_features(
    output: Floats, inputs: ItemInputs, candidates: CandidateColumns
) -> None:
    """Fill `output`, of shape (feature_count, candidate_count), with PopularityPriorFeatures."""
    offsets, terms = candidates.titles
    term_prior = inputs.term_prior
    for candidate, seller in enumerate(candidates.sellers):
        term_sum = np.float32(0)
        for position in range(offsets[candidate], offsets[candidate + 1]):
            term_sum += term_prior[min(terms[position], len(term_prior) - 1)]
        term_count = offsets[candidate + 1] - offsets[candidate]
        features = PopularityPriorFeatures(
            term_popularity_prior=float(term_sum / max(1, term_count)),
            seller_popularity_prior=inputs.seller_prior[seller + 1],
            category_popularity_prior=inputs.category_prior[candidates.categories[candidate]],
        )
        write_column(output, candidate, features)
