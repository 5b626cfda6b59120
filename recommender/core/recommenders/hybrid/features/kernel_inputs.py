"""The arguments of the fused feature kernels."""

from typing import NamedTuple

from recommender.core.context.event_weights import EventWeights
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints, Mask, Times
from recommender.core.structures.grouped_sums import GroupedSums


class UserItemInputs(NamedTuple):
    """The user's aggregated history, and the index columns that it is compared with."""

    now: float
    event_rows: Ints  # newest first; -1 for an event without a listing
    listing_event_count: int  # events that have a listing
    event_weights: EventWeights
    listings: GroupedSums
    chains: GroupedSums
    categories: GroupedSums
    sellers: GroupedSums
    locations: GroupedSums
    term_profile: GroupedSums
    idf: Floats
    # By row
    last_event_at: Times
    price: Floats
    expected_price: Floats  # see `ExpectedPrices`; may be empty
    category: Ints


class ItemInputs(NamedTuple):
    """The columns of the index and the model from which user-independent features are computed."""

    now: float
    decay_offsets: Floats  # by half-life
    # By row
    chain_log_decayed_counts: Floats  # at a chain's first row; a column for each half-life
    listing_log_counts: Floats
    last_event_at: Times
    listed_at: Times
    ends_at: Times
    bid_index: Ints
    is_sold: Mask
    is_unique: Mask
    seller_rating: Floats
    # By `bid_index`
    first_bid_at: Times
    last_bid_at: Times
    # By model item index
    repeat_rate: Floats
    mean_basket_share: Floats
    # By seller code + 1, since an unknown seller is -1
    seller_log_decayed_counts: Floats
    seller_prior: Floats
    # By term code and by category code
    term_prior: Floats
    category_prior: Floats


def build_user_item_inputs(context: HybridContext) -> UserItemInputs:
    aggregates = context.aggregates
    return UserItemInputs(
        now=context.request.scoring_time,
        event_rows=context.request.event_rows,
        listing_event_count=len(aggregates.rows),
        event_weights=aggregates.event_weights,
        listings=aggregates.listings,
        chains=aggregates.chains,
        categories=aggregates.categories,
        sellers=aggregates.sellers,
        locations=aggregates.locations,
        term_profile=context.term_profile,
        idf=context.index.vocabulary.idf,
        last_event_at=context.state.activity.counters.last_event_at,
        price=context.index.mutable.price,
        expected_price=context.state.expected_prices.ranges.estimate,
        category=context.index.content.category,
    )


def build_item_inputs(context: HybridContext) -> ItemInputs:
    now = context.request.scoring_time
    activity = context.state.activity
    counters = activity.counters
    mutable = context.index.mutable
    collaborative = context.state.model.collaborative
    row_mapping = context.state.row_mapping
    return ItemInputs(
        now=now,
        decay_offsets=activity.compute_decay_offsets(now),
        chain_log_decayed_counts=counters.chain_log_decayed_counts,
        listing_log_counts=counters.listing_log_counts,
        last_event_at=counters.last_event_at,
        listed_at=mutable.listed_at,
        ends_at=mutable.ends_at,
        bid_index=counters.bid_index,
        is_sold=counters.is_sold,
        is_unique=mutable.is_unique,
        seller_rating=mutable.seller_rating,
        first_bid_at=activity.bids.columns.values.first_bid_at,
        last_bid_at=activity.bids.columns.values.last_bid_at,
        repeat_rate=collaborative.repeat_rate,
        mean_basket_share=collaborative.mean_basket_share,
        seller_log_decayed_counts=activity.seller_table.values.log_decayed_counts,
        seller_prior=row_mapping.seller_prior.values,
        term_prior=collaborative.popularity_prior.term_scores,
        category_prior=row_mapping.category_prior.values,
    )
