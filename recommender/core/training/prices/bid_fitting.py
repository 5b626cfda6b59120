"""Learns how far prices still rise, from the bid histories of held-out auctions."""

from typing import NamedTuple

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.data.sales import Sales
from recommender.core.data.timeline import Timeline
from recommender.core.pricing.bid_forecast import (
    HORIZONS,
    QUANTILES,
    AuctionStates,
    BidForecast,
    compute_headroom,
)
from recommender.core.pricing.intervals import PriceRanges
from recommender.core.structures.arrays import DAY, HOUR, Floats, Times

_MIN_AUCTION_COUNT = 30  # for one horizon; with fewer, it keeps the default
_MAX_EXTENSION = HOUR  # by late bids
_WEIGHTS = np.linspace(0, 1.2, 25)[:, None]


class SoldAuctions(NamedTuple):
    sales: Sales
    listings: Listings  # as they stood when they sold
    prior: PriceRanges  # estimated from earlier sales; not NaN


def fit_bid_forecast(timeline: Timeline, auctions: SoldAuctions) -> BidForecast:
    """Fit each horizon's quantile regressions. Those with too few auctions keep their defaults."""
    forecast = BidForecast()
    sales = auctions.sales
    for horizon_index, horizon in enumerate(HORIZONS.tolist()):
        times = _compute_observation_times(timeline, auctions, horizon)
        prices = timeline.get_states_before(sales.key, times).price
        states = AuctionStates(prices, auctions.listings.start_price, np.full(len(sales), horizon))
        log_prices, headroom = compute_headroom(auctions.prior, states)
        rises = np.log(sales.price) - log_prices
        is_observed = (times < sales.sold_at) & (prices > 0)
        # Long before the end, the lack of a bid is no evidence, and the prior stands.
        for has_bid in (False, True) if horizon < DAY else (True,):
            rows = np.flatnonzero(is_observed & (states.has_bid == has_bid))
            if len(rows) < _MIN_AUCTION_COUNT:
                continue
            for index, quantile in enumerate(QUANTILES.tolist()):
                cell = (int(has_bid), index, horizon_index)
                forecast.weights[cell], forecast.offsets[cell] = _fit_quantile_line(
                    headroom[index, rows], rises[rows], quantile
                )
    return forecast


def _compute_observation_times(timeline: Timeline, auctions: SoldAuctions, horizon: float) -> Times:
    """Return when each auction had `horizon` seconds left, or -inf if it never had.

    Those without a scheduled end are observed at a uniform time in the day before their sale.
    """
    sales = auctions.sales
    ends_at = auctions.listings.ends_at
    if np.isinf(horizon):
        fractions = sales.key / 2.0**64 + 0.5  # keys are signed hashes
        return np.where(np.isinf(ends_at), sales.sold_at - fractions * DAY, -np.inf)
    before_extension = np.minimum(ends_at - _MAX_EXTENSION, sales.sold_at)
    scheduled_end = timeline.get_states_before(sales.key, before_extension).ends_at
    return np.where(np.isfinite(scheduled_end), scheduled_end - horizon, -np.inf)


def _fit_quantile_line(headroom: Floats, rises: Floats, quantile: float) -> tuple[float, float]:
    """Return the weight and the offset that minimize the pinball loss."""
    residuals = rises - _WEIGHTS * headroom
    offsets = np.quantile(residuals, quantile, axis=1, keepdims=True)
    errors = rises - np.maximum(_WEIGHTS * headroom + offsets, 0)
    best = np.maximum(quantile * errors, (quantile - 1) * errors).mean(axis=1).argmin()
    return float(_WEIGHTS[best, 0]), float(offsets[best, 0])
