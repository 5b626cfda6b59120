"""Fits the ranking network to a sampled listwise softmax loss, with AdamW."""

from collections.abc import Sequence

import numpy as np

from recommender.core.model.network import FeatureScaler, RankingNetwork, apply_output_layer
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import fastmath_kernel
from recommender.core.structures.progress import track_progress
from recommender.core.training.candidate_sampling import (
    CandidateBatch,
    compute_sampling_probabilities,
    sample_batch,
)
from recommender.core.training.ranker_examples import CandidateSelection, RankingExample

_HIDDEN_UNIT_COUNT = 95
_HIDDEN_INIT_GAIN = 0.7
_OUTPUT_INIT_STD = 0.1

_BATCH_SIZE = 16  # examples
_EPOCH_COUNT = 10
_MIN_STEP_COUNT = 400
_MAX_STEP_COUNT = 2000
_WARMUP_STEP_COUNT = 30
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_GRADIENT_AVERAGING_RATE = 0.1  # Adam's 1 - beta1
_SQUARE_AVERAGING_RATE = 0.01  # Adam's 1 - beta2
_ADAM_EPSILON = 1e-8
_MIN_LOG_ODDS = -30.0  # relative to an example's best candidate
_UNIFORM_SAMPLING_SHARE = 0.1  # of the steps; later ones sample by the scores at that point

_SCALER_EXAMPLE_COUNT = 1000
_SCALER_CANDIDATES_PER_EXAMPLE = 12  # expected number, besides the relevant ones


def fit_network(
    examples: Sequence[RankingExample],
    selection: CandidateSelection,
    seed: int,
    step_fraction: float = 1,
    dropout_selections: Sequence[CandidateSelection] = (),
) -> RankingNetwork:
    """Train on `selection` of `examples`, for `step_fraction` of the usual number of steps.

    With `dropout_selections`, subsets of `selection`, each draw of an example uses a random one.
    """
    rng = np.random.default_rng(seed)
    scaler = FeatureScaler.fit(_sample_scaler_features(examples, selection, rng))
    network = _initialize_network(scaler, rng)
    epoch_steps = _EPOCH_COUNT * len(examples) / _BATCH_SIZE
    step_count = int(step_fraction * np.clip(epoch_steps, _MIN_STEP_COUNT, _MAX_STEP_COUNT))
    draw_count = step_count * _BATCH_SIZE
    epochs = [rng.permutation(len(examples)) for _ in range(draw_count // len(examples) + 1)]
    batches = np.concatenate(epochs)[:draw_count].reshape(step_count, _BATCH_SIZE)
    selections = dropout_selections or [selection]
    selection_indexes = rng.integers(len(selections), size=batches.shape)
    probabilities = [compute_sampling_probabilities(example, selection) for example in examples]
    optimizers = _AdamW(network.hidden_weights), _AdamW(network.output_weights)
    for step, example_indexes in enumerate(track_progress(batches.tolist(), "steps"), 1):
        if step == int(_UNIFORM_SAMPLING_SHARE * step_count):
            for index, example in enumerate(examples):
                scores = network.score_candidates(example.decode_features(selection))
                probabilities[index] = compute_sampling_probabilities(example, selection, scores)
        batch = sample_batch(
            [examples[index] for index in example_indexes],
            [probabilities[index] for index in example_indexes],
            [selections[index] for index in selection_indexes[step - 1].tolist()],
            rng,
        )
        learning_rate = _LEARNING_RATE * min(1, step / _WARMUP_STEP_COUNT) * (1 - step / step_count)
        for optimizer, gradient in zip(optimizers, compute_gradients(network, batch), strict=True):
            optimizer.apply_gradient(gradient, step, learning_rate)
    return network


def compute_gradients(network: RankingNetwork, batch: CandidateBatch) -> tuple[Floats, Floats]:
    """Return the gradients of the softmax cross-entropy for the hidden and the output weights."""
    inputs = network.scaler.transform(batch.features)
    hidden = network.hidden_weights @ inputs
    scores = apply_output_layer(hidden, network.output_weights)
    score_gradient = _compute_score_gradient(scores, batch.targets, batch.weights, batch.offsets)
    output_gradient = _backpropagate_output_layer(hidden, network.output_weights, score_gradient)
    return hidden @ inputs.T, output_gradient


@fastmath_kernel
def _compute_score_gradient(
    scores: Floats, targets: Floats, weights: Floats, offsets: Ints
) -> Floats:
    """Return the gradient for `scores`. The other parameters are those of `CandidateBatch`."""
    gradient = np.empty_like(scores)
    for example in range(len(offsets) - 1):
        start = offsets[example]
        stop = offsets[example + 1]
        max_score = scores[start] if start < stop else 0
        for candidate in range(start, stop):
            max_score = max(max_score, scores[candidate])
        odds_sum = 0.0
        target_sum = 0.0
        for candidate in range(start, stop):
            # The lower bound keeps subnormal numbers, which are slow, out of the matrix product.
            odds = np.exp(max(scores[candidate] - max_score, _MIN_LOG_ODDS)) * weights[candidate]
            gradient[candidate] = odds
            odds_sum += odds
            target_sum += targets[candidate]
        for candidate in range(start, stop):
            gradient[candidate] = gradient[candidate] * target_sum / odds_sum - targets[candidate]
    return gradient


@fastmath_kernel
def _backpropagate_output_layer(
    hidden: Floats, output_weights: Floats, score_gradient: Floats
) -> Floats:
    """Replace the activations `hidden` with their gradient; return that of `output_weights`."""
    output_gradient = np.empty_like(output_weights)
    for unit, weight in enumerate(output_weights):
        total = np.float32(0)
        for candidate in range(len(score_gradient)):
            activation = hidden[unit, candidate]
            gradient = score_gradient[candidate]
            total += activation * gradient
            hidden[unit, candidate] = weight * gradient if activation > 0 else np.float32(0)
        output_gradient[unit] = total
    for candidate in range(len(score_gradient)):  # the skip connection is always active
        hidden[-1, candidate] = score_gradient[candidate]
    return output_gradient


def _initialize_network(scaler: FeatureScaler, rng: np.random.Generator) -> RankingNetwork:
    input_count = len(scaler.mean) + 1
    hidden_std = _HIDDEN_INIT_GAIN / input_count**0.5
    hidden_weights = rng.normal(0, hidden_std, (_HIDDEN_UNIT_COUNT + 1, input_count))
    hidden_weights[-1] = 0  # the skip connection
    output_weights = rng.normal(0, _OUTPUT_INIT_STD, _HIDDEN_UNIT_COUNT)
    return RankingNetwork(
        scaler, hidden_weights.astype(np.float32), output_weights.astype(np.float32)
    )


def _sample_scaler_features(
    examples: Sequence[RankingExample], selection: CandidateSelection, rng: np.random.Generator
) -> Floats:
    """Sample all relevant candidates and a few others, so that scaling suits the top of a list."""
    samples = []
    for index in rng.permutation(len(examples))[:_SCALER_EXAMPLE_COUNT].tolist():
        example = examples[index]
        is_selected = selection.match_candidates(example)
        probability = _SCALER_CANDIDATES_PER_EXAMPLE / max(int(is_selected.sum()), 1)
        is_sampled = example.labels | (rng.random(len(is_selected)) < probability)
        samples.append(example.decode_features(selection)[:, is_selected & is_sampled])
    return np.ascontiguousarray(np.concatenate(samples, axis=1))


class _AdamW:
    """Updates `weights` in place."""

    def __init__(self, weights: Floats) -> None:
        self._weights = weights
        self._first_moment = np.zeros_like(weights)
        self._second_moment = np.zeros_like(weights)

    def apply_gradient(self, gradient: Floats, step: int, learning_rate: float) -> None:
        self._first_moment += _GRADIENT_AVERAGING_RATE * (gradient - self._first_moment)
        self._second_moment += _SQUARE_AVERAGING_RATE * (gradient * gradient - self._second_moment)
        unbiased_mean = self._first_moment / (1 - (1 - _GRADIENT_AVERAGING_RATE) ** step)
        unbiased_square = self._second_moment / (1 - (1 - _SQUARE_AVERAGING_RATE) ** step)
        update = unbiased_mean / (np.sqrt(unbiased_square) + _ADAM_EPSILON)
        self._weights -= learning_rate * (update + _WEIGHT_DECAY * self._weights)
