"""Vectorized random sampling."""

from typing import Any

import numpy as np
from numpy.random import Generator

from recommender.core.structures.arrays import Array, Floats, Ints, Mask


def draw_bernoulli(rng: Generator, probability: Any, count: int) -> Mask:
    """Return `count` booleans. `probability` is a scalar, or an array of length `count`."""
    outcomes: Mask = rng.random(count) < probability
    return outcomes


def draw_zipf_ranks(rng: Generator, lengths: Array) -> Ints:
    """Return an index below each of `lengths`, with approximately Zipf-distributed probability."""
    values = (lengths + 1.0) ** rng.random(len(lengths))
    ranks: Ints = np.minimum(values.astype(np.int64), lengths) - 1
    return ranks


def compute_prefix_sums(weights: Array) -> Floats:
    """Return the `len(weights) + 1` cumulative sums of `weights`, starting with 0."""
    prefix_sums = np.zeros(len(weights) + 1)
    np.cumsum(weights, out=prefix_sums[1:])
    return prefix_sums


def draw_from_ranges(rng: Generator, prefix_sums: Floats, starts: Any, stops: Any) -> Ints:
    """Draw an index from each non-empty range [start, stop), weighted as in `prefix_sums`."""
    lower_bounds = prefix_sums[starts]
    points = lower_bounds + rng.random(lower_bounds.shape) * (prefix_sums[stops] - lower_bounds)
    # Searching in sorted order keeps a large table in CPU cache.
    order = np.argsort(points, axis=None)
    matches = np.empty(points.size, dtype=np.int64)
    matches[order] = np.searchsorted(prefix_sums, points.ravel()[order], side="right") - 1
    indexes: Ints = np.minimum(matches.reshape(points.shape), stops - 1)
    return indexes


def draw_weighted(rng: Generator, weights: Array, count: int) -> Ints:
    """Draw `count` indexes into `weights`, with replacement."""
    starts = np.zeros(count, dtype=np.int64)
    return draw_from_ranges(rng, compute_prefix_sums(weights), starts, len(weights))


def compute_grouped_cumsum(values: Array, groups: Ints) -> Array:
    """Return the cumulative sums of `values` within each group. `groups` must be sorted.

    >>> compute_grouped_cumsum(np.array([1, 2, 3, 4]), np.array([0, 0, 5, 5])).tolist()
    [1, 3, 3, 7]
    """
    totals = np.cumsum(values)
    sums: Array = totals - (totals - values)[np.searchsorted(groups, groups)]
    return sums
