"""Confidence intervals in which each user is one observation: their share of successful lists.

One user's lists are not independent, and a few users request most lists. An interval over lists
would be far too narrow, and a rate over lists would be dominated by the most active bot.
"""

from dataclasses import dataclass
from math import log, sqrt
from statistics import NormalDist

SIGNIFICANCE_LEVEL = 0.05  # of a whole experiment, over all its arms and all its analyses
MIN_USER_COUNT = 100  # in each arm
MIN_CONVERTED_COUNT = 10  # expected in the smaller arm under the null hypothesis

_INTERIM_ALPHA = 0.005  # the part of SIGNIFICANCE_LEVEL that all interim analyses spend together
_MIXTURE_USER_COUNT = 200  # makes the interim bound near optimal from 1,000 to 1,000,000 users
_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class RateSample:
    """Summary statistics of the rates of one arm's users."""

    user_count: int = 0
    converted_count: int = 0  # users whose rate is above zero
    mean: float = 0.0
    variance: float = 0.0


@dataclass(frozen=True)
class ConfidenceInterval:
    """The field names are keys in `Experiment.results`."""

    estimate: float
    low: float
    high: float


def compute_rate_interval(sample: RateSample) -> ConfidenceInterval | None:
    """Return a descriptive, uncorrected 95% interval; None if too few users converted."""
    if sample.converted_count < MIN_CONVERTED_COUNT:
        return None
    margin = _Z_95 * sqrt(sample.variance / sample.user_count)
    low = max(0.0, sample.mean - margin)
    high = min(1.0, sample.mean + margin)
    return ConfidenceInterval(sample.mean, low, high)


def compute_difference_interval(
    arm: RateSample, control: RateSample, comparison_count: int, *, is_final: bool
) -> ConfidenceInterval | None:
    """Return the interval of `arm.mean - control.mean`, Bonferroni-corrected by `comparison_count`.

    Unless `is_final`, it is valid under repeated analysis. None if the samples are too small for
    the normal approximation.
    """
    user_count = arm.user_count + control.user_count
    smaller_arm_size = min(arm.user_count, control.user_count)
    converted_count = arm.converted_count + control.converted_count
    if smaller_arm_size < MIN_USER_COUNT:
        return None
    if converted_count * smaller_arm_size < MIN_CONVERTED_COUNT * user_count:
        return None
    # A small arm that misses the rare successes also underestimates its variance, so Welch's
    # estimate alone gives false positives. The pooled one does when the true variances differ.
    welch_variance = arm.variance / arm.user_count + control.variance / control.user_count
    pooled_variance = arm.variance / control.user_count + control.variance / arm.user_count
    if is_final:
        critical_value = _compute_final_critical_value(comparison_count)
    else:
        critical_value = _compute_interim_critical_value(comparison_count, user_count)
    margin = critical_value * sqrt(max(welch_variance, pooled_variance))
    difference = arm.mean - control.mean
    return ConfidenceInterval(difference, difference - margin, difference + margin)


def _compute_final_critical_value(comparison_count: int) -> float:
    alpha = (SIGNIFICANCE_LEVEL - _INTERIM_ALPHA) / comparison_count
    return NormalDist().inv_cdf(1 - alpha / 2)


def _compute_interim_critical_value(comparison_count: int, user_count: int) -> float:
    """Robbins's normal mixture boundary, which holds at all sample sizes simultaneously."""
    size_ratio = user_count / _MIXTURE_USER_COUNT
    alpha = _INTERIM_ALPHA / comparison_count
    return sqrt((1 + 1 / size_ratio) * log((1 + size_ratio) / alpha**2))
