"""Samples the candidates of each training step, for a sampled softmax.

Every relevant candidate is kept. Any other is kept with a known probability, and then stands for
`1 / probability` candidates in the softmax's denominator, which makes that sum unbiased.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recommender.core.structures.arrays import Array, Floats, Ints, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.training.ranker_examples import (
    BFLOAT16_SHIFT,
    CandidateSelection,
    RankingExample,
)

NEGATIVE_COUNT = 32  # irrelevant candidates per example: the expected number, at most
_UNIFORM_SHARE = 0.25  # of the sampling distribution; bounds the weights when scores are stale
# Recall weights requests equally, so each of a request's many relevant listings weighs less.
_RELEVANT_COUNT_EXPONENT = -0.8


class CandidateBatch(NamedTuple):
    """The sampled candidates of several examples."""

    features: Floats  # (feature_count, candidate_count)
    targets: Floats  # by candidate: its weight in the loss, or 0 if it is irrelevant
    weights: Floats  # by candidate: the inverse of its sampling probability
    offsets: Ints  # example `i` has the candidates from `offsets[i]` to `offsets[i + 1]`


def compute_sampling_probabilities(
    example: RankingExample, selection: CandidateSelection, scores: Floats | None = None
) -> Floats:
    """Return the probability of keeping each candidate of `example`; 0 outside `selection`.

    `scores` are a network's logits for all candidates. The irrelevant candidates that it ranks
    highest dominate the gradient, so they are preferred. Without `scores`, all are equally likely.
    """
    is_selected = selection.match_candidates(example)
    probabilities = (is_selected & example.labels).astype(np.float32)
    negatives = np.flatnonzero(is_selected & ~example.labels)
    if len(negatives) <= NEGATIVE_COUNT:
        probabilities[negatives] = 1
    elif scores is None:
        probabilities[negatives] = NEGATIVE_COUNT / len(negatives)
    else:
        odds = np.exp(scores[negatives] - scores[negatives].max())
        shares = odds * ((1 - _UNIFORM_SHARE) / odds.sum()) + _UNIFORM_SHARE / len(negatives)
        probabilities[negatives] = np.minimum(NEGATIVE_COUNT * shares, 1)
    return probabilities


def sample_batch(
    examples: Sequence[RankingExample],
    probabilities: Sequence[Floats],
    selections: Sequence[CandidateSelection],
    rng: np.random.Generator,
) -> CandidateBatch:
    """Sample from each of `examples`, with its element of `probabilities` and of `selections`."""
    capacity = sum(map(len, probabilities))
    candidates = np.empty(capacity, np.uint32)
    targets = np.empty(capacity, np.float32)
    weights = np.empty(capacity, np.float32)
    offsets = [0]
    for example, example_probabilities, selection, phase in zip(
        examples, probabilities, selections, rng.random(len(examples)).tolist(), strict=True
    ):
        stop = _sample_systematically(
            example_probabilities,
            example.generator_bits,
            selection.generator_bits,
            example.labels,
            example.relevant_count**_RELEVANT_COUNT_EXPONENT,
            phase,
            (candidates, targets, weights),
            offsets[-1],
        )
        offsets.append(stop)

    size = offsets[-1]
    features = np.empty((len(examples[0].features_bf16), size), np.float32)
    for example, selection, start, stop in zip(
        examples, selections, offsets[:-1], offsets[1:], strict=True
    ):
        _gather_features(
            example.features_bf16, selection.is_masked, candidates[start:stop], features, start
        )
    return CandidateBatch(features, targets[:size], weights[:size], np.array(offsets))


@kernel
def _sample_systematically(
    probabilities: Floats,
    generator_bits: Ints,
    selected_bits: int,
    labels: Mask,
    target: float,
    phase: float,
    output: tuple[Array, Floats, Floats],
    start: int,
) -> int:
    """Keep a candidate whenever `phase` plus the running sum of `probabilities` passes an integer.

    Write the kept indexes, targets and weights to `output` from `start`, and return the new end.
    """
    candidates, targets, weights = output
    size = start
    for candidate, probability in enumerate(probabilities):
        if generator_bits[candidate] & selected_bits:
            phase += probability
            if phase >= 1:
                phase -= 1
                candidates[size] = candidate
                targets[size] = target * labels[candidate]
                weights[size] = 1 / probability
                size += 1
    return size


@kernel
def _gather_features(
    features_bf16: Array, is_masked: Mask, candidates: Array, features: Floats, start: int
) -> None:
    """Decode the columns `candidates` of `features_bf16` into those of `features` from `start`."""
    for feature in range(len(features)):
        for index in range(len(candidates)):
            bits = np.uint32(np.uint32(features_bf16[feature, candidates[index]]) << BFLOAT16_SHIFT)
            value = np.float32(np.nan) if is_masked[feature] else bits.view(np.float32)
            features[feature, np.uint64(start + index)] = value
