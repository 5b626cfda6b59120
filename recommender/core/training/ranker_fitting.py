"""Trains the ranker, and prunes the candidate generators that do not justify their cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recommender.core.index.seller_limit import PAGE_SIZE
from recommender.core.model.network import RankingNetwork
from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.hybrid.candidates.registry import (
    CANDIDATE_GENERATORS,
    list_optional_generators,
)
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS, get_feature_row
from recommender.core.statistics.recall import compute_recall
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.training.network_fitting import fit_network
from recommender.core.training.ranker_examples import CandidateSelection, RankingExample

MIN_EXAMPLE_COUNT = 200  # with a relevant candidate; with fewer, fixed weights rank better

_VALIDATION_SHARE = 0.25
_MIN_VALIDATION_COUNT = 300
_MAX_VALIDATION_COUNT = 2500
_GENERATOR_DROPOUT_RATE = 0.25
_DROPOUT_SELECTION_COUNT = 500
_PRUNING_STEP_FRACTION = 0.5
_MIN_RELATIVE_GAIN = 0.002  # in recall, for a generator to stay enabled
_MIN_DISCOVERY_COUNT = 50  # validation examples that exclude seen listings, to judge them apart
_DISCOVERY_STANDARD_ERRORS = 1.5  # stricter, because that is a second test

_NOVEL_LISTINGS_PER_PAGE = 2  # on average
_MAX_NOVELTY_BOOST = 2.0  # where few listings are new to a user, no boost would be enough
_PADDING_SCORE = -99


class ExampleRecalls(NamedTuple):
    """Recall before re-ranking. Each array has shape (example_count,)."""

    at_20: Floats
    smoothed: Floats  # discounts by rank instead of cutting off, which lowers the variance


def fit_ranker(examples: Sequence[RankingExample], listing_count: int, seed: int) -> Ranker:
    """Train on `examples`, which are in order of time. `listing_count` is the catalogue's size."""
    positive_examples = [example for example in examples if example.labels.any()]
    if len(positive_examples) < MIN_EXAMPLE_COUNT:
        return Ranker()
    generators, validation_recalls = _prune_generators(positive_examples, listing_count, seed)
    selection = CandidateSelection.from_names(generators)
    network = fit_network(positive_examples, selection, seed)
    latest_examples = positive_examples[-_MAX_VALIDATION_COUNT:]
    return Ranker(
        network=network,
        feature_names=FEATURE_GROUPS.layout.feature_names,
        enabled_generators=tuple(name for name in list_optional_generators() if name in generators),
        novelty_boost=_calibrate_novelty_boost(network, latest_examples, selection),
        validation_recalls=validation_recalls,
    )


def rank_candidates(
    network: RankingNetwork, examples: Sequence[RankingExample], selection: CandidateSelection
) -> list[Ints]:
    """Return the indexes of all candidates of each example, best first.

    The result depends only on the features that `selection` masks, and not on its generators.
    """
    return [
        np.argsort(-network.score_candidates(example.decode_features(selection)), kind="stable")
        for example in examples
    ]


def compute_recalls(
    examples: Sequence[RankingExample], rankings: Sequence[Ints], selection: CandidateSelection
) -> ExampleRecalls:
    """Evaluate `rankings`, from `rank_candidates`, with only the candidates of `selection`."""
    recalls = np.zeros(len(examples))
    smoothed_recalls = np.zeros(len(examples))
    for index, (example, ranking) in enumerate(zip(examples, rankings, strict=True)):
        is_hit = example.labels[ranking[selection.match_candidates(example)[ranking]]]
        discounted_hits = 1 / (1 + (np.flatnonzero(is_hit) / PAGE_SIZE) ** 3)
        recalls[index] = compute_recall(is_hit, example.relevant_count)
        smoothed_recalls[index] = discounted_hits.sum() / example.relevant_count
    return ExampleRecalls(recalls, smoothed_recalls)


def _prune_generators(
    examples: Sequence[RankingExample], listing_count: int, seed: int
) -> tuple[set[str], dict[str, float]]:
    """Eliminate each optional generator in turn, unless the latest examples then rank worse.

    Those that exclude seen listings are also judged apart, since their recall is often far lower.
    Return the remaining generators, and the validation recall of each step.
    """
    generators = set(CANDIDATE_GENERATORS)
    validation_count = min(int(len(examples) * _VALIDATION_SHARE), _MAX_VALIDATION_COUNT)
    if validation_count < _MIN_VALIDATION_COUNT:
        return generators, {}
    network = _fit_with_generator_dropout(examples[:-validation_count], seed)
    validation_examples = examples[-validation_count:]
    rankings_by_mask: dict[bytes, list[Ints]] = {}

    def validate_generators(generator_names: set[str]) -> ExampleRecalls:
        selection = CandidateSelection.from_names(generator_names)
        mask = selection.is_masked.tobytes()
        if mask not in rankings_by_mask:
            rankings_by_mask[mask] = rank_candidates(network, validation_examples, selection)
        return compute_recalls(validation_examples, rankings_by_mask[mask], selection)

    discoveries = np.flatnonzero([example.excludes_seen for example in validation_examples])
    baseline = validate_generators(generators)
    validation_recalls = {"all generators": float(baseline.at_20.mean())}
    for name, policy in CANDIDATE_GENERATORS.pruning_policies.items():
        ablated = validate_generators(generators - {name})
        validation_recalls[f"without {name}"] = float(ablated.at_20.mean())
        min_relative_gain = _MIN_RELATIVE_GAIN + policy.min_gain_per_listing * listing_count
        recalls = np.stack([baseline.smoothed, ablated.smoothed])
        helps_discovery = len(discoveries) >= _MIN_DISCOVERY_COUNT and _has_gain(
            recalls[:, discoveries], min_relative_gain, _DISCOVERY_STANDARD_ERRORS
        )
        if not helps_discovery and not _has_gain(recalls, min_relative_gain):
            generators.remove(name)
            baseline = ablated
    return generators, validation_recalls


def _has_gain(recalls: Floats, min_relative_gain: float, standard_errors: float = 1) -> bool:
    """Return whether row 0 of `recalls` (2, example_count) exceeds row 1 by both thresholds."""
    gains = recalls[0] - recalls[1]
    noise_threshold = standard_errors * gains.std() / len(gains) ** 0.5
    return bool(gains.mean() > max(noise_threshold, min_relative_gain * recalls[0].mean()))


def _fit_with_generator_dropout(examples: Sequence[RankingExample], seed: int) -> RankingNetwork:
    """Train a network that works without any optional generator, so that ablating one is fair."""
    rng = np.random.default_rng(seed)
    all_names = set(CANDIDATE_GENERATORS)
    optional_names = list_optional_generators()
    dropout_selections = [
        CandidateSelection.from_names(
            all_names - {name for name in optional_names if rng.random() < _GENERATOR_DROPOUT_RATE}
        )
        for _ in range(_DROPOUT_SELECTION_COUNT)
    ]
    selection = CandidateSelection.from_names(all_names)
    return fit_network(examples, selection, seed, _PRUNING_STEP_FRACTION, dropout_selections)


def _calibrate_novelty_boost(
    network: RankingNetwork, examples: Sequence[RankingExample], selection: CandidateSelection
) -> float:
    """Return the smallest boost that gives returning users their novel listings; it may be 0."""
    required_boosts = []
    for example in examples:
        features = example.decode_features(selection).compress(
            selection.match_candidates(example), 1
        )
        if not example.excludes_seen and features[get_feature_row("user_event_count")].any():
            scores = network.score_candidates(features)
            is_known = features[get_feature_row("has_chain_interaction")] > 0
            # The best novel listing must pass the page's last known one, and so on.
            known_scores = _select_page_scores(scores[is_known])[::-1]
            required_boosts.append(known_scores - _select_page_scores(scores[~is_known]))
    if not required_boosts:
        return 0.0
    boost = np.quantile(required_boosts, _NOVEL_LISTINGS_PER_PAGE / PAGE_SIZE)
    return float(np.clip(boost, 0, _MAX_NOVELTY_BOOST))


def _select_page_scores(scores: Floats) -> Floats:
    """Return the highest scores in descending order, padded to PAGE_SIZE."""
    top_scores = np.sort(scores)[::-1][:PAGE_SIZE]
    return np.append(top_scores, np.full(PAGE_SIZE - len(top_scores), _PADDING_SCORE))
