"""A small neural network that scores candidates: one ReLU layer and a linear skip connection."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.structures.arrays import Floats
from recommender.core.structures.compiled import jit_inline, kernel

_UNIT_QUANTILE = 0.2
_MIN_UNIT = 1e-4
_MAX_UNIT = 60  # so that durations in seconds are resolved to the minute
_MAX_SCALED_RANGE = 8
_MIN_SCALE = 1e-6  # a feature with a smaller scale is treated as constant

_MANTISSA_BITS = 23
_MANTISSA_STEP = 2.0**-_MANTISSA_BITS
_EXPONENT_BIAS = 127
_LOG2_CORRECTION = 0.346


@dataclass(frozen=True)
class FeatureScaler:
    """Clips each feature to its range in training, takes a signed logarithm, and standardizes.

    NaN is imputed with the mean. Each array has shape (feature_count,).
    """

    minimum: Floats
    maximum: Floats
    inverse_unit: Floats  # the logarithm is about linear below one unit
    mean: Floats
    inverse_scale: Floats

    @classmethod
    def fit(cls, sample: Floats) -> Self:
        """Estimate the parameters from `sample`, of shape (feature_count, sample_count)."""
        scaler = cls(
            minimum=np.zeros(len(sample), np.float32),
            maximum=np.zeros(len(sample), np.float32),
            inverse_unit=np.ones(len(sample), np.float32),
            mean=np.zeros(len(sample), np.float32),
            inverse_scale=np.ones(len(sample), np.float32),
        )
        for feature, values in enumerate(sample):
            finite = values[np.isfinite(values)]
            if finite.any():
                unit = np.quantile(np.abs(finite[finite != 0]), _UNIT_QUANTILE)
                scaler.inverse_unit[feature] = 1 / np.clip(unit, _MIN_UNIT, _MAX_UNIT)
                scaler.minimum[feature] = finite.min()
                scaler.maximum[feature] = finite.max()
                # Infinity ("never", "no end") must stay distinct from the largest finite value.
                if np.isposinf(values).any():
                    scaler.maximum[feature] += abs(finite.max()) + 1
        for feature, logarithms in enumerate(scaler.transform(sample)[:-1]):
            known = logarithms[~np.isnan(sample[feature])]
            # A sparse feature has a tiny standard deviation, which would make its values huge.
            scale = max(known.std(), np.ptp(known) / _MAX_SCALED_RANGE) if len(known) else 0
            scaler.mean[feature] = known.mean() if scale > _MIN_SCALE else 0
            scaler.inverse_scale[feature] = 1 / scale if scale > _MIN_SCALE else 0
        return scaler

    def transform(self, features: Floats) -> Floats:
        """Scale `features` (feature_count, candidate_count), and append a bias row of ones."""
        return _scale_features(
            features, self.minimum, self.maximum, self.inverse_unit, self.mean, self.inverse_scale
        )


@dataclass(frozen=True)
class RankingNetwork:
    scaler: FeatureScaler
    hidden_weights: Floats  # (unit_count + 1, feature_count + 1); the last row is the skip path
    output_weights: Floats  # (unit_count,)

    def score_candidates(self, features: Floats) -> Floats:
        """Return a logit for each column of `features` (feature_count, candidate_count)."""
        hidden = self.hidden_weights @ self.scaler.transform(features)
        return apply_output_layer(hidden, self.output_weights)


@kernel
def apply_output_layer(hidden: Floats, output_weights: Floats) -> Floats:
    """Return the logits for `hidden` (unit_count + 1, candidate_count), applying ReLU in place."""
    scores: Floats = hidden[-1].copy()
    for unit, weight in enumerate(output_weights):
        for candidate in range(len(scores)):
            activation = max(hidden[unit, candidate], np.float32(0))
            hidden[unit, candidate] = activation
            scores[candidate] += weight * activation
    return scores


@jit_inline
def _approximate_log2(value: np.float32) -> np.float32:
    """Accurate to 0.01, from the bits of the float. Unlike `np.log2`, it vectorizes."""
    bits = np.int32(np.float32(value).view(np.int32) - (_EXPONENT_BIAS << _MANTISSA_BITS))
    step = np.float32(_MANTISSA_STEP)
    fraction = np.float32(np.int32(bits & ((1 << _MANTISSA_BITS) - 1))) * step
    correction = np.float32(_LOG2_CORRECTION) * fraction * (np.float32(1) - fraction)
    return np.float32(bits) * step + correction


@kernel
def _scale_features(
    features: Floats,
    minimum: Floats,
    maximum: Floats,
    inverse_unit: Floats,
    mean: Floats,
    inverse_scale: Floats,
) -> Floats:
    inputs = np.empty((len(features) + 1, features.shape[1]), np.float32)
    for feature in range(len(features)):
        low = minimum[feature]
        high = maximum[feature]
        unit_factor = inverse_unit[feature]
        center = mean[feature]
        scale_factor = inverse_scale[feature]
        for candidate in range(features.shape[1]):
            value = features[feature, candidate]
            clipped = low if value < low else high if value > high else value  # noqa: FURB136
            magnitude = _approximate_log2(np.float32(1) + abs(clipped) * unit_factor)
            scaled = ((-magnitude if clipped < 0 else magnitude) - center) * scale_factor
            inputs[feature, candidate] = np.float32(0) if np.isnan(value) else scaled
    inputs[-1] = 1
    return inputs
