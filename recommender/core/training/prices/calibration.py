"""Fits the intervals and the use of start prices, on predictions for held-out sales."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import GammaRegressor

from recommender.core.pricing.intervals import (
    COVERAGE,
    IntervalModel,
    StartPriceCurve,
    StartPriceModel,
    apply_start_prices,
    build_interval_inputs,
)
from recommender.core.pricing.regression import Predictions
from recommender.core.structures.arrays import Floats

MIN_HOLDOUT_COUNT = 20
_MIN_ERROR = 0.01  # in log price; the gamma loss needs positive targets
_SCALE_PENALTY = 20.0  # in sales
_TAIL_SHARES = np.linspace((1 - COVERAGE) / 2, 1 - COVERAGE, 21)
_SALES_PER_KNOT = 25
_MAX_KNOT_COUNT = 12
_NEGLIGIBLE_SHARE = 0.02
_MAX_SHARE_UNDER_FLOOR = 0.05
_TOLERANCE = 1e-9  # in log price


def compute_median_error(estimates: Floats, prices: Floats) -> float:
    """Return the median of `|estimates / prices - 1|`, in which a NaN estimate is infinite."""
    errors = np.abs(estimates / prices - 1)
    return float(np.median(np.where(np.isnan(errors), np.inf, errors)))


def fit_interval(predictions: Predictions, log_prices: Floats) -> IntervalModel:
    """Fit the interval of listings without a start price."""
    if predictions.has_similar_sales.sum() >= MIN_HOLDOUT_COUNT:
        log_prices = log_prices[predictions.has_similar_sales]
        predictions = predictions[predictions.has_similar_sales]
    residuals = log_prices - predictions.log_price
    return _fit_interval(build_interval_inputs(predictions), residuals, -np.inf)


def _fit_interval(
    inputs: Floats, residuals: Floats, floor_residuals: Floats | float
) -> IntervalModel:
    """Split conformal prediction, on `residuals` divided by their modeled size.

    `floor_residuals` are the residuals at which prices are at their floor. Many prices may be
    exactly there, so the tails are trimmed for as long as COVERAGE is still met.
    """
    deviations = np.maximum(inputs.std(axis=0), _MIN_ERROR)
    regressor = GammaRegressor(alpha=_SCALE_PENALTY / len(inputs), solver="newton-cholesky")
    regressor.fit((inputs - inputs.mean(axis=0)) / deviations, np.abs(residuals) + _MIN_ERROR)
    model = IntervalModel(
        inputs.min(axis=0), inputs.max(axis=0), regressor.coef_ / deviations, 0, 0
    )
    scales = model.compute_scales(inputs)
    # Weibull's plotting position gives the stated coverage in expectation, for any sample size.
    lows, highs = np.quantile(
        residuals / scales, [_TAIL_SHARES, 1 - _TAIL_SHARES], method="weibull"
    )
    is_above_low = residuals >= np.outer(np.minimum(lows, 0), scales) - _TOLERANCE
    upper_bounds = np.maximum(np.outer(np.maximum(highs, 0), scales), floor_residuals)
    covered_counts = (is_above_low & (residuals <= upper_bounds + _TOLERANCE)).sum(axis=1)
    is_enough = covered_counts >= COVERAGE * (len(residuals) + 1) + 1
    best = max(int(is_enough.sum()) - 1, 0)
    return replace(model, low_quantile=float(lows[best]), high_quantile=float(highs[best]))


class _Shrinkage(NamedTuple):
    weight: float  # of the departure from the baseline
    is_selective: bool = False  # depart only in the bins where that clearly pays


_BASELINE = _Shrinkage(0.0)
_SELECTIVE = _Shrinkage(1.0, is_selective=True)
_SHRINKAGES = (_SELECTIVE, _Shrinkage(0.5), _Shrinkage(0.75), _Shrinkage(1.0))


@dataclass(frozen=True)
class _CurveFitter:
    gaps: Floats
    log_ratios: Floats
    baseline: float  # the log of the factor that scales the start price

    def fit_curve(self, rows: slice, shrinkage: _Shrinkage) -> StartPriceCurve:
        """Join the medians of bins of the gap, after shrinking them to the baseline."""
        order = np.argsort(self.gaps[rows], kind="stable")
        gaps = self.gaps[rows][order]
        knot_count = np.clip(len(gaps) // _SALES_PER_KNOT, 2, _MAX_KNOT_COUNT)
        bins = np.array_split(self.log_ratios[rows][order] - self.baseline, knot_count)
        tolerance = np.median(np.abs(np.concatenate(bins))) + _TOLERANCE
        points = []
        for bin_gaps, residuals in zip(np.array_split(gaps, knot_count), bins, strict=True):
            offset = shrinkage.weight * float(np.median(residuals))
            if shrinkage.is_selective and not _beats_baseline(residuals, offset, tolerance):
                points += [(bin_gaps[0], 0.0), (bin_gaps[-1], 0.0)]
            else:
                points.append((np.median(bin_gaps), offset))
        knots, offsets = np.array(points).T
        slopes = (np.diff(offsets) / np.maximum(np.diff(knots), _TOLERANCE)).clip(0, 1)
        first_offset = offsets[0] - slopes[0] * (knots[0] - gaps[0])
        last_offset = offsets[-1] + slopes[-1] * (gaps[-1] - knots[-1])
        offsets = np.r_[first_offset, offsets, last_offset]
        return StartPriceCurve(np.r_[gaps[0], knots, gaps[-1]], self.baseline + offsets)

    def cross_validate(self, shrinkage: _Shrinkage) -> float:
        """Return the median error when each half of the sales is estimated from the other."""
        earlier = slice(len(self.gaps) // 2)
        later = slice(earlier.stop, None)
        estimates = np.r_[
            self.fit_curve(later, shrinkage).compute_log_ratios(self.gaps[earlier]),
            self.fit_curve(earlier, shrinkage).compute_log_ratios(self.gaps[later]),
        ]
        return compute_median_error(np.exp(estimates), np.exp(self.log_ratios))

    def select_shrinkage(self) -> _Shrinkage:
        """A curve must beat the baseline by two standard errors, and a selective one tie it."""
        baseline_error = self.cross_validate(_BASELINE)
        errors = {each: self.cross_validate(each) for each in _SHRINKAGES}
        best = min(errors, key=errors.__getitem__)
        if errors[best] < baseline_error * (1 - 2 / np.sqrt(len(self.gaps))):
            return best
        return _SELECTIVE if errors[_SELECTIVE] <= baseline_error + _TOLERANCE else _BASELINE


def _beats_baseline(residuals: Floats, offset: float, tolerance: float) -> bool:
    """Return whether `offset` is within `tolerance` of clearly more `residuals` than 0 is.

    With the baseline's median error as `tolerance`, only those counts move the median error. Where
    the baseline is almost never that close, there is nothing to lose.
    """
    hit_count = np.count_nonzero(np.abs(residuals - offset) <= tolerance)
    baseline_count = np.count_nonzero(np.abs(residuals) <= tolerance)
    is_clearly_better = hit_count - baseline_count > 2 * np.sqrt(hit_count + baseline_count)
    return bool(is_clearly_better or baseline_count <= _NEGLIGIBLE_SHARE * len(residuals))


def fit_start_price_model(
    predictions: Predictions, start_prices: Floats, log_prices: Floats, all_log_ratios: Floats
) -> StartPriceModel:
    """Fit on held-out sales. `all_log_ratios` is log(sold price / start price) of every sale."""
    log_starts = np.log(start_prices)
    baseline = float(np.median(all_log_ratios))
    fitter = _CurveFitter(predictions.log_price - log_starts, log_prices - log_starts, baseline)
    curve = fitter.fit_curve(slice(None), fitter.select_shrinkage())

    is_floor = bool((all_log_ratios < -_TOLERANCE).mean() <= _MAX_SHARE_UNDER_FLOOR)
    estimates, inputs = apply_start_prices(curve, predictions, start_prices)
    floor_residuals = log_starts - estimates if is_floor else -np.inf
    interval = _fit_interval(inputs, log_prices - estimates, floor_residuals)
    return StartPriceModel(curve, interval, is_floor)
