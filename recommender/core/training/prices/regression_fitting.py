"""Fits the price regression: ridge, reweighted so that outlying prices have little influence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from recommender.core.pricing.features import Entries, PriceFeatures
from recommender.core.pricing.regression import (
    DescriptionEffects,
    NumberEncoder,
    NumericAttribute,
    Predictions,
    PriceRegression,
)
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.key_map import KeyMap

# Candidates, of which the holdout picks one each
_TOKEN_PENALTIES = (16.0, 4.0, 1.0, 0.25)
_DESCRIPTION_PENALTIES = (np.inf, 400.0, 50.0, 5.0)

_MIN_TOKEN_SALE_COUNT = 2  # except for title terms, which are all kept
_MIN_DESCRIPTION_TERM_SALE_COUNT = 5
_MAX_NUMERIC_ATTRIBUTE_COUNT = 16
_MIN_NUMERIC_SALE_COUNT = 15
_MAX_KNOT_COUNT = 200
_SALES_PER_TIME_INTERVAL = 500
_MAX_TIME_INTERVAL_COUNT = 8
_SOLVER_ITERATIONS = (30, 15, 15)  # of the first fit, and then after each reweighting
_MIN_HUBER_THRESHOLD = 0.02  # in log price


@dataclass(frozen=True)
class LabeledSales:
    """Oldest first."""

    features: PriceFeatures
    descriptions: Entries
    log_prices: Floats

    def __len__(self) -> int:
        return len(self.log_prices)

    def slice_rows(self, start: int, stop: int) -> Self:
        return type(self)(
            self.features.slice_rows(start, stop),
            self.descriptions.slice_rows(start, stop),
            self.log_prices[start:stop],
        )

    def predict(self, regression: PriceRegression) -> Predictions:
        effects = regression.descriptions.compute_effects(self.descriptions, len(self))
        return regression.predict(self.features, effects)


class Penalties(NamedTuple):
    tokens: float
    descriptions: float


class _Design(NamedTuple):
    """The prediction for weights `W` is `((matrix @ W) * multipliers).sum(axis=1)`."""

    keys: Keys  # of the columns
    sale_counts: Ints  # by column
    matrix: sparse.csr_array
    multipliers: Floats

    def predict(self, weights: Floats) -> Floats:
        products = self.matrix @ weights.reshape(-1, self.multipliers.shape[1])
        predictions: Floats = np.einsum("ij,ij->i", products, self.multipliers)
        return predictions


class RegressionFitter:
    """Fits `sales` with any penalties, from one design matrix."""

    def __init__(self, sales: LabeledSales) -> None:
        count = len(sales)
        self._intercept = float(np.median(sales.log_prices))
        self._targets = (sales.log_prices - self._intercept).astype(np.float32)
        time_interval_count = min(1 + count // _SALES_PER_TIME_INTERVAL, _MAX_TIME_INTERVAL_COUNT)
        attributes = _fit_numeric_attributes(sales.features.numbers)
        self._encoder = NumberEncoder(attributes, time_interval_count)
        tokens, multipliers = self._encoder.encode_features(
            sales.features, np.linspace(0, 1, count)
        )
        title_keys = sales.features.title_terms.key
        self._tokens = _build_design(tokens, multipliers, _MIN_TOKEN_SALE_COUNT, title_keys)
        constant = multipliers[:, :1]
        self._descriptions = _build_design(
            sales.descriptions, constant, _MIN_DESCRIPTION_TERM_SALE_COUNT, title_keys[:0]
        )
        self._weights_by_penalty: dict[float, Floats] = {}

    def fit(self, penalties: Penalties) -> PriceRegression:
        """Descriptions are fitted to the residuals, so a listing without one is not biased."""
        tokens = self._tokens
        if penalties.tokens not in self._weights_by_penalty:
            weights = _solve_robust_ridge(tokens, self._targets, penalties.tokens)
            self._weights_by_penalty[penalties.tokens] = weights
        weights = self._weights_by_penalty[penalties.tokens]
        residuals = self._targets - tokens.predict(weights)
        description_weights = _solve_robust_ridge(
            self._descriptions, residuals, penalties.descriptions, _SOLVER_ITERATIONS[-1:]
        )
        return PriceRegression(
            encoder=self._encoder,
            token_codes=_map_keys(tokens.keys),
            sale_counts=np.pad(tokens.sale_counts, (0, 1)).astype(np.int32),
            weights=np.pad(weights.reshape(-1, tokens.multipliers.shape[1]), ((0, 1), (0, 0))),
            intercept=self._intercept,
            descriptions=DescriptionEffects(
                _map_keys(self._descriptions.keys), np.pad(description_weights, (0, 1))
            ),
        )

    def select_penalties(self, holdout: LabeledSales) -> Penalties:
        """Lower each penalty in turn, for as long as the error on `holdout` falls."""

        def select_best(candidates: list[Penalties]) -> Penalties:
            best = candidates[0]
            best_error = np.inf
            for candidate in candidates:
                log_prices = holdout.predict(self.fit(candidate)).log_price
                if (error := np.abs(log_prices - holdout.log_prices).mean()) >= best_error:
                    break
                best = candidate
                best_error = error
            return best

        best = select_best([Penalties(penalty, np.inf) for penalty in _TOKEN_PENALTIES])
        return select_best([Penalties(best.tokens, penalty) for penalty in _DESCRIPTION_PENALTIES])


def _map_keys(keys: Keys) -> KeyMap:
    return KeyMap.from_arrays(keys, np.arange(len(keys)))


def _fit_numeric_attributes(numbers: Entries) -> list[NumericAttribute]:
    keys, counts = np.unique(numbers.key, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_NUMERIC_ATTRIBUTE_COUNT]
    attributes = []
    for key in keys[order[counts[order] >= _MIN_NUMERIC_SALE_COUNT]].tolist():
        values = np.sort(numbers.value[numbers.key == key])
        knots = np.unique(values[np.linspace(0, len(values) - 1, _MAX_KNOT_COUNT).astype(int)])
        midranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / 2
        attributes.append(NumericAttribute(key, knots, midranks / len(values)))
    return attributes


def _build_design(
    entries: Entries, multipliers: Floats, min_sale_count: int, required_keys: Keys
) -> _Design:
    """Keep the keys of `entries` that occur `min_sale_count` times or are in `required_keys`."""
    keys, codes, counts = np.unique(entries.key, return_inverse=True, return_counts=True)
    is_kept = counts >= min_sale_count
    is_kept[keys.searchsorted(required_keys)] = True
    shape = (len(multipliers), len(keys))
    matrix = sparse.csr_array((entries.value, (entries.row, codes)), shape, np.float32)
    return _Design(keys[is_kept], counts[is_kept], matrix[:, is_kept], multipliers)


def _solve_robust_ridge(
    design: _Design,
    targets: Floats,
    penalty: float,
    iteration_counts: Sequence[int] = _SOLVER_ITERATIONS,
) -> Floats:
    """Minimize a Huber loss by iteratively reweighted least squares. Return flattened weights."""
    weights: Floats = np.zeros(len(design.keys) * design.multipliers.shape[1], np.float32)
    if np.isinf(penalty) or not len(weights):
        return weights
    sample_weights: Floats = np.ones(len(targets), np.float32)
    for iteration_count in iteration_counts:
        weights = _solve_ridge(design, targets, sample_weights, penalty, weights, iteration_count)
        errors = np.abs(targets - design.predict(weights))
        sample_weights = 1 / np.maximum(errors, max(np.median(errors), _MIN_HUBER_THRESHOLD))
        sample_weights /= sample_weights.mean()
    return weights


def _solve_ridge(
    design: _Design,
    targets: Floats,
    sample_weights: Floats,
    penalty: float,
    initial_weights: Floats,
    iteration_count: int,
) -> Floats:
    """Run conjugate gradients on the normal equations, with a diagonal preconditioner."""
    transposed = design.matrix.T
    weighted_multipliers = design.multipliers * sample_weights[:, None]

    def multiply_transposed(values: Floats) -> Floats:
        products: Floats = transposed @ (weighted_multipliers * values[:, None])
        return products.ravel()

    def multiply_normal(weights: Floats) -> Floats:
        return multiply_transposed(design.predict(weights)) + penalty * weights

    diagonal = (transposed.power(2) @ (weighted_multipliers * design.multipliers)).ravel() + penalty
    solution: Floats = cg(
        LinearOperator((len(diagonal), len(diagonal)), multiply_normal, dtype=np.float32),
        multiply_transposed(targets),
        x0=initial_weights,
        rtol=1e-4,
        maxiter=iteration_count,
        M=sparse.diags_array(1 / diagonal),
    )[0]
    return solution.astype(np.float32)
