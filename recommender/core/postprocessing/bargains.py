"""Finds auctions that are about to close well under what such lots sell for."""

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import ListingFormat
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.serving_state import ServingState
from recommender.core.pricing.bid_forecast import AuctionStates
from recommender.core.structures.arrays import Floats, Ints, Mask

_MAX_FORECAST_COUNT = 300  # for each request: the candidates that end soonest
_MAX_HISTORY_ROWS = 20
_MIN_SHARED_TITLE_WEIGHT = 0.3


def select_underpriced_rows(state: ServingState, rows: Ints) -> Ints:
    """Return those of `rows` whose price is under their bargain limit, soonest end first.

    Reserve auctions are omitted, since a low bid would not win them.
    """
    limits = state.expected_prices.bargain_limits.values
    if not len(limits):
        return rows[:0]
    mutable = state.index.mutable
    rows = rows[_get_prices(state, rows) < limits[rows]]
    rows = rows[mutable.format[rows] != ListingFormat.RESERVE]
    ordered_rows: Ints = rows[np.argsort(mutable.ends_at[rows], kind="stable")]
    return ordered_rows


def find_bargains(
    context: RequestContext, underpriced_rows: Ints, is_user_category: Mask
) -> tuple[Ints, Floats]:
    """Return the allowed bargains in the user's interests, and how far under its limit each is.

    `is_user_category` is by category code. Without a history, every category is of interest.
    """
    state = context.state
    rows = underpriced_rows[context.allowed[underpriced_rows]]
    if len(context.history):
        rows = rows[_match_interests(context, rows, is_user_category)]
    rows = select_underpriced_rows(state, rows[:_MAX_FORECAST_COUNT])  # bids may have arrived
    if state.model.prices is None or not len(rows):
        return rows, np.zeros(0)
    mutable = state.index.mutable
    prior = state.expected_prices.ranges[rows]
    auctions = AuctionStates(
        _get_prices(state, rows).astype(np.float32),  # as precise as the start price
        mutable.asking_price[rows],
        mutable.ends_at[rows] - context.now,
    )
    forecasts = state.model.prices.bid_forecast.compute_ranges(prior, auctions)
    shares = forecasts.estimate / state.expected_prices.bargain_limits.values[rows]
    is_bargain = shares < 1
    return rows[is_bargain], 1 - shares[is_bargain]


def _get_prices(state: ServingState, rows: Ints) -> Floats:
    """Return the price of each of `rows` or, if it has none before a bid, its start price."""
    mutable = state.index.mutable
    prices = mutable.price[rows]
    return np.where(np.isnan(prices), mutable.asking_price[rows], prices)


def _match_interests(context: RequestContext, rows: Ints, is_user_category: Mask) -> Mask:
    """Match by category or, for a listing without one, by the title terms of recent listings."""
    index = context.index
    categories = index.content.category[rows]
    is_match = is_user_category[categories]
    uncategorized = np.flatnonzero(categories == UNCATEGORIZED)[:_MAX_FORECAST_COUNT]
    if len(uncategorized):
        row_terms = index.title_terms.row_terms
        history_terms = row_terms.take_rows(context.event_rows[:_MAX_HISTORY_ROWS]).codes
        titles = row_terms.take_rows(rows[uncategorized])
        weights = index.vocabulary.get_idf(titles.codes) * np.isin(titles.codes, history_terms)
        shared_weights = np.bincount(titles.row_indexes, weights**2, len(uncategorized))
        shares = shared_weights * index.content.inverse_norm[rows[uncategorized]] ** 2
        is_match[uncategorized] = shares >= _MIN_SHARED_TITLE_WEIGHT
    return is_match
