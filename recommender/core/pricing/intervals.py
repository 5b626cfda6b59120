"""Turns the regression's predictions, and any start price, into an estimate with an interval."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.pricing.regression import Predictions
from recommender.core.structures.arrays import Floats
from recommender.core.structures.table import Table

COVERAGE = 0.8
_ROUNDING_TOLERANCE = 1e-4  # of the last digit
_MAX_LOG_PRICE = 40.0  # above any valid price, and finite in float32


@dataclass(frozen=True)
class PriceRanges(Table):
    """All three are NaN where there is no estimate."""

    low: Floats
    estimate: Floats
    high: Floats

    @classmethod
    def create_unknown(cls, count: int) -> Self:
        return cls(*np.full((3, count), np.nan))

    @classmethod
    def from_log_prices(cls, low: Floats, estimate: Floats, high: Floats) -> Self:
        """Widen the interval where necessary to contain `estimate`."""
        log_prices = np.array([np.minimum(low, estimate), estimate, np.maximum(high, estimate)])
        return cls(*np.exp(log_prices.clip(-_MAX_LOG_PRICE, _MAX_LOG_PRICE)))

    def round(self) -> Self:
        """Round to cents, or to four digits if that is finer. The interval only widens."""
        factors = 10.0 ** np.maximum(2, 3 - np.floor(np.log10(self.low)))
        return type(self)(
            np.floor(self.low * factors + _ROUNDING_TOLERANCE) / factors,
            np.round(self.estimate * factors) / factors,
            np.ceil(self.high * factors - _ROUNDING_TOLERANCE) / factors,
        )

    def raise_to(self, floors: Floats) -> Self:
        """Return ranges that are nowhere under `floors`, in which NaN is no limit."""
        columns = vars(self).values()
        return type(self)(*(np.where(column < floors, floors, column) for column in columns))

    def lower_to(self, ceilings: Floats) -> Self:
        """Return ranges that are nowhere over `ceilings`, in which NaN is no limit."""
        columns = vars(self).values()
        return type(self)(*(np.where(column > ceilings, ceilings, column) for column in columns))


@dataclass(frozen=True)
class IntervalModel:
    """A log-linear model of the size of the error, with quantiles of the scaled errors."""

    min_inputs: Floats
    max_inputs: Floats
    weights: Floats
    low_quantile: float
    high_quantile: float

    def compute_scales(self, inputs: Floats) -> Floats:
        scales: Floats = np.exp(
            (inputs.clip(self.min_inputs, self.max_inputs) - self.min_inputs) @ self.weights
        )
        return scales

    def compute_ranges(self, log_prices: Floats, inputs: Floats) -> PriceRanges:
        scales = self.compute_scales(inputs)
        return PriceRanges.from_log_prices(
            log_prices + self.low_quantile * scales,
            log_prices,
            log_prices + self.high_quantile * scales,
        )


def build_interval_inputs(predictions: Predictions, *extra_columns: Floats) -> Floats:
    columns = (predictions.known_share, predictions.rarity, predictions.log_price)
    return np.column_stack([*columns, *extra_columns])


@dataclass(frozen=True)
class StartPriceCurve:
    """The median of log(sold price / start price), by the gap: log(prediction / start price).

    A flat curve scales the start price, and a slope of 1 ignores it.
    """

    gaps: Floats  # ascending
    log_ratios: Floats

    def compute_log_ratios(self, gaps: Floats) -> Floats:
        """A start price that is lower than any sale's, for its prediction, lowers nothing."""
        excess = np.maximum(gaps - self.gaps[-1], 0)
        log_ratios: Floats = np.interp(gaps, self.gaps, self.log_ratios) + excess
        return log_ratios


@dataclass(frozen=True)
class StartPriceModel:
    curve: StartPriceCurve
    interval: IntervalModel
    is_floor: bool  # whether lots sell for at least their start price

    def compute_ranges(self, predictions: Predictions, start_prices: Floats) -> PriceRanges:
        """`start_prices` must be positive."""
        log_prices, inputs = apply_start_prices(self.curve, predictions, start_prices)
        ranges = self.interval.compute_ranges(log_prices, inputs)
        return ranges.raise_to(start_prices) if self.is_floor else ranges


def apply_start_prices(
    curve: StartPriceCurve, predictions: Predictions, start_prices: Floats
) -> tuple[Floats, Floats]:
    """Return the log prices given `start_prices`, and the inputs of their `IntervalModel`."""
    log_starts = np.log(start_prices)
    gaps = predictions.log_price - log_starts
    # The prediction for an unknown title is no reason to extrapolate.
    gaps = np.where(predictions.has_similar_sales, gaps, np.minimum(gaps, curve.gaps[-1]))
    log_ratios = curve.compute_log_ratios(gaps)
    inputs = build_interval_inputs(predictions, log_starts, np.tanh(log_ratios), np.tanh(gaps))
    return log_starts + log_ratios, inputs
