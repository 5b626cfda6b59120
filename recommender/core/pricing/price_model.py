"""The trained price model."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from recommender.core.data.dataset import AUCTION_FORMATS, BIDDABLE_FORMATS, ListingFormat, Listings
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.pricing.bid_forecast import BidForecast
from recommender.core.pricing.comparables import ComparableIndex
from recommender.core.pricing.features import (
    extract_description_features,
    extract_listing_features,
)
from recommender.core.pricing.intervals import (
    IntervalModel,
    PriceRanges,
    StartPriceModel,
    build_interval_inputs,
)
from recommender.core.pricing.regression import Predictions, PriceRegression
from recommender.core.structures.arrays import Floats, Ints, Mask

MIN_SALE_COUNT = 50  # with fewer, there is no model
_IS_AUCTION_BY_FORMAT = np.isin(list(ListingFormat), AUCTION_FORMATS)
_IS_BIDDABLE_BY_FORMAT = np.isin(list(ListingFormat), BIDDABLE_FORMATS)


def get_price_ceilings(formats: Ints, prices: Floats) -> Floats:
    """Return the positive `prices` of Dutch auctions, which only fall, and NaN for the rest."""
    return np.where((formats == ListingFormat.DUTCH) & (prices > 0), prices, np.nan)


class StartPriceKind(StrEnum):
    OPENING_BID = "opening_bid"
    ASKING_PRICE = "asking_price"

    def select_listings(self, formats: Ints, start_prices: Floats) -> Mask:
        """Mark the listings that have a start price of this kind."""
        is_kind = _IS_BIDDABLE_BY_FORMAT[formats] == (self is StartPriceKind.OPENING_BID)
        mask: Mask = is_kind & (start_prices > 0)
        return mask


@dataclass(frozen=True)
class PriceEstimator:
    """Estimates closing prices from what sellers list."""

    interval: IntervalModel  # without a start price
    start_price_models: dict[str, StartPriceModel]  # by StartPriceKind, if enough sales had one

    def compute_typical_ranges(self, predictions: Predictions) -> PriceRanges:
        """Return what such listings sell for at any start price, or NaN without similar sales."""
        inputs = build_interval_inputs(predictions)
        ranges = self.interval.compute_ranges(predictions.log_price, inputs)
        ranges[~predictions.has_similar_sales] = PriceRanges.create_unknown(1)
        return ranges

    def compute_ranges(
        self, predictions: Predictions, formats: Ints, start_prices: Floats
    ) -> PriceRanges:
        """A listing without similar sales has an estimate only if its start price gives one."""
        ranges = self.compute_typical_ranges(predictions)
        for kind in StartPriceKind:
            rows = np.flatnonzero(kind.select_listings(formats, start_prices))
            if not len(rows):
                continue
            if model := self.start_price_models.get(kind):
                ranges[rows] = model.compute_ranges(predictions[rows], start_prices[rows])
            elif kind is StartPriceKind.OPENING_BID:
                ranges[rows] = ranges[rows].raise_to(start_prices[rows])
        return ranges.lower_to(get_price_ceilings(formats, start_prices))


@dataclass(frozen=True)
class PriceSummary:
    sale_count: int
    holdout_count: int  # the latest sales, each estimated from earlier ones
    median_error: float  # of |estimate / sold price - 1| on those


@dataclass(frozen=True)
class PriceModel:
    regression: PriceRegression
    estimator: PriceEstimator
    bid_forecast: BidForecast
    comparables: ComparableIndex
    is_auction_default: bool  # whether most sales without a format had a start price
    summary: PriceSummary

    def predict(self, listings: Listings, taxonomy: Taxonomy) -> Predictions:
        """Apply the regression to the text, attributes, category, seller and format."""
        descriptions = extract_description_features(listings)
        effects = self.regression.descriptions.compute_effects(descriptions, len(listings))
        return self.regression.predict(extract_listing_features(listings, taxonomy), effects)

    def estimate_listings(self, listings: Listings, taxonomy: Taxonomy) -> PriceRanges:
        """Return the closing prices before any bid. The only price that it reads is start_price."""
        predictions = self.predict(listings, taxonomy)
        return self.estimator.compute_ranges(predictions, listings.format, listings.start_price)

    def is_auction(self, formats: Ints) -> Mask:
        """Return whether bids decide the price of listings that have `formats`."""
        is_auction = _IS_BIDDABLE_BY_FORMAT if self.is_auction_default else _IS_AUCTION_BY_FORMAT
        return is_auction[formats]
