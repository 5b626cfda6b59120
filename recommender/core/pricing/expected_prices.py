"""The estimate for each auction in an index, computed when it is indexed, for lists to read."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.index.listing_index import ListingIndex
from recommender.core.pricing.features import extract_row_features
from recommender.core.pricing.intervals import PriceRanges
from recommender.core.pricing.price_model import PriceModel
from recommender.core.pricing.regression import Predictions
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.key_map import MISSING

_BATCH_SIZE = 10_000  # rows; keeps the temporary arrays in the processor's cache
_MAX_BARGAIN_SHARE = 0.8  # of the typical price


@dataclass
class ExpectedPrices:
    """By row, before any bid. NaN unless it is an auction with similar sales.

    Without a price model, the arrays have no rows.
    """

    table: GrowableArray[PriceRanges] = field(
        default_factory=lambda: GrowableArray(PriceRanges(*np.zeros((3, 0), np.float32)))
    )
    # A closing price under this is a bargain.
    bargain_limits: GrowableArray[Floats] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, np.float32))
    )

    @classmethod
    def build(cls, model: PriceModel | None, index: ListingIndex) -> Self:
        expected = cls()
        if model is None:
            return expected
        expected._append_unknown_rows(len(index))
        effects = model.regression.descriptions.compute_row_effects(index.descriptions, len(index))
        auction_rows = np.flatnonzero(model.is_auction(index.mutable.format))
        for start in range(0, len(auction_rows), _BATCH_SIZE):
            rows = auction_rows[start : start + _BATCH_SIZE]
            predictions = model.regression.predict(extract_row_features(index, rows), effects[rows])
            expected._set_rows(model, index, rows, predictions, index.mutable.asking_price[rows])
        return expected

    @property
    def ranges(self) -> PriceRanges:
        return self.table.values

    def compute_final_prices(self, index: ListingIndex, rows: Ints) -> Floats:
        """Return the price of each of `rows`: for an auction, at least its estimate."""
        prices = index.mutable.price[rows]
        return np.fmax(prices, self.ranges.estimate[rows]) if self.table.size else prices

    def find_changed_terms(self, index: ListingIndex, listings: Listings) -> Mask:
        """Mark the `listings` whose format or start price differs from that in `index`."""
        is_changed = np.zeros(len(listings), bool)
        if self.table.size:
            rows = index.get_rows(listings.key)
            start_prices = listings.start_price.astype(np.float32)
            is_repriced = (start_prices >= 0) & (start_prices != index.mutable.asking_price[rows])
            is_reformatted = listings.format != index.mutable.format[rows]
            is_changed = (rows != MISSING) & (is_repriced | is_reformatted)
        return is_changed

    def update_rows(
        self, model: PriceModel, index: ListingIndex, listings: Listings, has_changed_terms: Mask
    ) -> None:
        """Estimate those of the upserted `listings` that have a new row or `has_changed_terms`."""
        rows = index.get_rows(listings.key)
        is_stale = has_changed_terms | (rows >= self.table.size)
        if not is_stale.any():
            return
        self._append_unknown_rows(len(index) - self.table.size)
        self.bargain_limits.values[rows[is_stale]] = np.nan
        self.ranges[rows[is_stale]] = PriceRanges.create_unknown(1)
        is_stale &= model.is_auction(listings.format)
        if is_stale.any():
            listings = listings[is_stale]
            rows = rows[is_stale]
            start_prices = np.where(
                np.isnan(listings.start_price),
                index.mutable.asking_price[rows],
                listings.start_price.astype(np.float32),
            )
            predictions = model.predict(listings, index.taxonomy)
            self._set_rows(model, index, rows, predictions, start_prices)

    def _append_unknown_rows(self, count: int) -> None:
        self.table.append(PriceRanges.create_unknown(count))
        self.bargain_limits.append(np.full(count, np.nan, np.float32))

    def _set_rows(
        self,
        model: PriceModel,
        index: ListingIndex,
        rows: Ints,
        predictions: Predictions,
        start_prices: Floats,
    ) -> None:
        formats = index.mutable.format[rows]
        ranges = model.estimator.compute_ranges(predictions, formats, start_prices.astype(float))
        is_known = predictions.has_similar_sales
        self.ranges[rows[is_known]] = ranges[is_known]
        # A low start price lowers the estimate, but not what the item is worth. The geometric mean
        # is about the lower quartile, so an uncertain price needs a larger discount.
        typical = model.estimator.compute_typical_ranges(predictions)
        limits = np.minimum(
            _MAX_BARGAIN_SHARE * typical.estimate, np.sqrt(typical.low * typical.estimate)
        )
        # The index keeps only the first start price, so a raised one has to be applied here.
        self.bargain_limits.values[rows] = np.where(start_prices >= limits, np.nan, limits)
