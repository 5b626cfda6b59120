"""Updates the estimate for a live lot from its standing bid and the time left."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.pricing.intervals import COVERAGE, PriceRanges
from recommender.core.structures.arrays import DAY, HOUR, Floats, Mask

QUANTILES = np.array([(1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2])
# The times left at which coefficients are fitted. The last is for lots without a scheduled end.
HORIZONS = np.array([60, 600, HOUR, 6 * HOUR, DAY, 3 * DAY, np.inf])
_LOG_HORIZONS = np.log(HORIZONS[:-1])
# By quantile and horizon, for a site without bid histories. Late bids keep the high end open.
_DEFAULT_WEIGHTS = (
    (0.0, 0.1, 0.35, 0.7, 1.0, 1.0, 1.0),
    (0.25, 0.45, 0.65, 0.85, 1.0, 1.0, 1.0),
    (0.7, 0.8, 0.9, 1.0, 1.0, 1.0, 1.0),
)
_MIN_SPREAD = 0.01
_MIN_PRICE_SHARE = 0.001  # of the estimate; stands in for an unknown or a zero price


class AuctionStates(NamedTuple):
    price: Floats  # the standing bid, else the start price, else NaN
    start_price: Floats  # NaN if unknown
    seconds_left: Floats  # infinite without a scheduled end

    @property
    def has_bid(self) -> Mask:
        """Whether bids have raised the price."""
        return np.greater(self.price, np.fmax(self.start_price, 0))


def compute_headroom(prior: PriceRanges, auctions: AuctionStates) -> tuple[Floats, Floats]:
    """Return the log of each price, and how far above it each of QUANTILES of `prior` lies.

    After a bid, `prior` is taken as log-logistic, and is truncated at the bid.
    """
    log_prices = np.log(np.fmax(auctions.price, _MIN_PRICE_SHARE * prior.estimate))
    log_prior = np.log([prior.low, prior.estimate, prior.high])
    logit_range = 2 * np.log(QUANTILES[-1] / QUANTILES[0])
    spread = np.maximum((log_prior[2] - log_prior[0]) / logit_range, _MIN_SPREAD)
    quantiles = QUANTILES[:, None]
    log_odds = np.log(quantiles) + (log_prior[1] - log_prices) / spread
    truncated = spread * (np.logaddexp(log_odds, 0) - np.log1p(-quantiles))
    return log_prices, np.where(auctions.has_bid, truncated, np.maximum(log_prior - log_prices, 0))


@dataclass(frozen=True)
class BidForecast:
    """A quantile of log(closing price / price) is `offset + weight * headroom`.

    Both arrays are indexed by whether the lot has a bid, by quantile and by horizon.
    """

    weights: Floats = field(default_factory=lambda: np.array([_DEFAULT_WEIGHTS] * 2))
    offsets: Floats = field(default_factory=lambda: np.zeros((2, len(QUANTILES), len(HORIZONS))))

    def compute_ranges(self, prior: PriceRanges, auctions: AuctionStates) -> PriceRanges:
        """Return the closing prices, which are never under `auctions.price`.

        `prior` is the estimate before any bid, and must not be NaN.
        """
        log_prices, headroom = compute_headroom(prior, auctions)
        log_seconds = np.log(np.maximum(auctions.seconds_left, 1))
        positions = np.interp(log_seconds, _LOG_HORIZONS, np.arange(len(_LOG_HORIZONS)))
        positions[np.isinf(log_seconds)] = len(HORIZONS) - 1
        lower = np.minimum(positions.astype(int), len(HORIZONS) - 2)
        has_bid = auctions.has_bid.astype(int)

        def interpolate_table(table: Floats) -> Floats:
            below = table[has_bid, :, lower].T
            values: Floats = below + (positions - lower) * (table[has_bid, :, lower + 1].T - below)
            return values

        rises = interpolate_table(self.offsets) + interpolate_table(self.weights) * headroom
        return PriceRanges.from_log_prices(*(log_prices + rises)).raise_to(auctions.price)
