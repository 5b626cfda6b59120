"""Cluster bootstrap over users, because one user's requests are not independent."""

from collections.abc import Hashable, Mapping

import numpy as np

from evaluation.replay.metrics import Ratio
from recommender.core.structures.arrays import Floats, Keys

RESAMPLE_COUNT = 2000
MIN_USER_COUNT = 20  # with fewer users, percentile intervals are far too narrow
_MAX_WEIGHTS_PER_BLOCK = 4_000_000  # bounds the memory of one (resamples, users) matrix
_INTERVAL_PERCENTILES = (2.5, 97.5)


def bootstrap_ratios[Name: Hashable](
    users: Keys, ratios: Mapping[Name, Ratio], seed: int
) -> dict[Name, Floats]:
    """Return `RESAMPLE_COUNT` bootstrap samples of each of `ratios`.

    `users` holds the user of each request. All ratios use the same resamples, so their differences
    are paired. A sample is NaN if its denominator is zero, and all of a ratio's samples are NaN if
    fewer than `MIN_USER_COUNT` users contribute to its denominator.
    """
    unique_users, user_indices = np.unique(users, return_inverse=True)
    user_count = len(unique_users)
    # Shape (users, 2 * ratios): each ratio's numerator, then its denominator.
    user_sums = np.stack(
        [
            np.bincount(user_indices, weights=values, minlength=user_count)
            for ratio in ratios.values()
            for values in ratio
        ],
        axis=1,
    )
    totals = _resample_totals(user_sums, seed)
    with np.errstate(invalid="ignore"):
        samples = totals[:, ::2] / totals[:, 1::2]
    contributing_user_counts = np.count_nonzero(user_sums[:, 1::2], axis=0)
    samples[:, contributing_user_counts < MIN_USER_COUNT] = np.nan
    return dict(zip(ratios, samples.T, strict=True))


def compute_interval(samples: Floats) -> list[float] | None:
    """Return the 95% percentile interval of `samples`, or None if all of them are NaN."""
    valid_samples = samples[~np.isnan(samples)]
    if not len(valid_samples):
        return None
    return [float(bound) for bound in np.percentile(valid_samples, _INTERVAL_PERCENTILES)]


def _resample_totals(user_sums: Floats, seed: int) -> Floats:
    """Return the column sums of `user_sums` for each resample of its rows."""
    rng = np.random.default_rng(seed)
    user_count = len(user_sums)
    block_count = 1 + RESAMPLE_COUNT * user_count // _MAX_WEIGHTS_PER_BLOCK
    totals = []
    for block in np.array_split(range(RESAMPLE_COUNT), block_count):
        weights = [
            np.bincount(rng.integers(user_count, size=user_count), minlength=user_count)
            for _ in block
        ]
        totals.append(np.array(weights, np.float64).reshape(-1, user_count) @ user_sums)
    return np.concatenate(totals)
