from dataclasses import replace

import numpy as np
import pytest

from recommender.core.model.network import FeatureScaler, RankingNetwork
from recommender.core.recommenders.hybrid.candidates.registry import (
    CANDIDATE_GENERATORS,
    list_optional_generators,
)
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS, get_feature_row
from recommender.core.training.candidate_sampling import (
    NEGATIVE_COUNT,
    CandidateBatch,
    compute_sampling_probabilities,
    sample_batch,
)
from recommender.core.training.network_fitting import compute_gradients
from recommender.core.training.ranker_examples import CandidateSelection, RankingExample
from recommender.core.training.ranker_fitting import fit_ranker
from tests.support.datasets import NOW, build_dataset, build_replayer, make_event, make_listing

FEATURE_COUNT = len(FEATURE_GROUPS.layout.feature_names)
CANDIDATES = np.arange(40)
ALL_CANDIDATES = CandidateSelection.from_names(CANDIDATE_GENERATORS)


def build_separable_examples(masks_by_generator):
    """Each example has one relevant candidate, at a random index, which one feature reveals."""
    rng = np.random.default_rng(0)
    examples = []
    for _ in range(1300):
        labels = rng.integers(len(CANDIDATES)) == CANDIDATES
        features = np.zeros((FEATURE_COUNT, len(CANDIDATES)), np.float32)
        features[get_feature_row("max_text_similarity")] = labels
        examples.append(RankingExample.from_features(features, masks_by_generator, labels, 1))
    return examples


def test_only_generators_that_add_recall_stay_enabled():
    masks = dict.fromkeys(list_optional_generators(), CANDIDATES < 5)
    masks |= {"newest": CANDIDATES < 30, "top_sellers": CANDIDATES >= 30}
    ranker = fit_ranker(build_separable_examples(masks), 1000, seed=0)
    assert ranker.enabled_generators == ("top_sellers",)
    assert ranker.validation_recalls["all generators"] == 1
    assert ranker.validation_recalls["without top_sellers"] == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize(("listing_count", "expected"), [(1000, ("taste",)), (50_000_000, ())])
def test_a_memory_intensive_generator_must_gain_more_on_a_larger_catalog(listing_count, expected):
    examples = build_separable_examples({"newest": CANDIDATES < 36, "taste": CANDIDATES >= 36})
    assert fit_ranker(examples, listing_count, seed=0).enabled_generators == expected


@pytest.mark.parametrize(("excludes_seen", "expected"), [(True, ("ease",)), (False, ())])
def test_a_gain_in_discovery_keeps_a_generator_that_barely_moves_overall_recall(
    excludes_seen, expected
):
    examples = build_separable_examples({"newest": CANDIDATES >= 0})
    discoveries = build_separable_examples({"newest": CANDIDATES < 20, "ease": CANDIDATES >= 20})
    examples[::4] = [
        replace(example, relevant_count=200, excludes_seen=excludes_seen)
        for example in discoveries[::4]
    ]
    assert fit_ranker(examples, 1000, seed=0).enabled_generators == expected


@pytest.mark.parametrize(("novel_share", "is_boosted"), [(0.2, True), (0.7, False)])
def test_novel_listings_are_boosted_only_where_pages_would_lack_them(novel_share, is_boosted):
    rng = np.random.default_rng(0)
    is_known = np.arange(80) < 40
    examples = []
    for _ in range(300):
        popularity = rng.uniform(1, 3, 80)
        features = np.zeros((FEATURE_COUNT, 80), np.float32)
        features[get_feature_row("user_event_count")] = 40
        features[get_feature_row("has_chain_interaction")] = is_known
        features[get_feature_row("chain_popularity_1d")] = popularity
        labels = rng.random(80) < popularity / 10 * np.where(is_known, 1 - novel_share, novel_share)
        masks = {"newest": np.ones(80, bool)}
        examples.append(RankingExample.from_features(features, masks, labels, max(1, labels.sum())))
    ranker = fit_ranker(examples, 1000, seed=0)
    scores = [
        ranker.network.score_candidates(example.decode_features(ALL_CANDIDATES))
        for example in examples
    ]
    pages = np.argsort(-(scores + ranker.novelty_boost * ~is_known), axis=1)[:, :20]
    mean_novel_count = (~is_known[pages]).sum(axis=1).mean()
    assert (ranker.novelty_boost > 0) == is_boosted
    assert mean_novel_count > 1.95
    assert (mean_novel_count < 2.05) == is_boosted


def test_the_novelty_boost_is_bounded_where_users_know_the_whole_catalog():
    features = np.ones((FEATURE_COUNT, 30), np.float32)
    labels = np.arange(30) == 0
    example = RankingExample.from_features(features, {"newest": np.ones(30, bool)}, labels, 1)
    assert fit_ranker([example] * 200, 30, seed=0).novelty_boost == 2


def test_gradients_match_finite_differences_of_the_loss():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(FEATURE_COUNT, 30)).astype(np.float32)
    labels = np.arange(30) < 3
    weights = np.where(labels, 1, rng.uniform(1, 5, 30))
    batch = CandidateBatch(features, labels * 0.3, weights, np.array([0, 30, 30]))
    layers = [rng.normal(0, 0.2, shape) for shape in ((5, FEATURE_COUNT + 1), 4)]
    network = RankingNetwork(FeatureScaler.fit(features), *layers)

    def compute_loss():
        scores = network.score_candidates(features)
        return -(scores - np.log(weights @ np.exp(scores)))[labels].sum() * 0.3

    gradients = compute_gradients(network, batch)
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in rng.integers(layer.size, size=20):
            layer.flat[index] += 1e-7
            upper_loss = compute_loss()
            layer.flat[index] -= 2e-7
            estimate = (upper_loss - compute_loss()) / 2e-7
            assert estimate == pytest.approx(gradient.flat[index], abs=1e-5)
            layer.flat[index] += 1e-7


def test_sampling_keeps_relevant_candidates_and_estimates_the_softmax_denominator():
    rng = np.random.default_rng(0)
    candidates = np.arange(200)
    features = np.tile(candidates.astype(np.float32), (FEATURE_COUNT, 1))
    masks = {"newest": candidates < 150, "ease": candidates >= 150}
    example = RankingExample.from_features(features, masks, candidates % 70 == 20, 4)
    scores = rng.normal(0, 2, 200).astype(np.float32)
    stale_scores = scores + rng.normal(0, 1, 200).astype(np.float32)
    probabilities = compute_sampling_probabilities(example, ALL_CANDIDATES, stale_scores)
    selection = CandidateSelection.from_names(["newest"])

    batch = sample_batch([example] * 500, [probabilities] * 500, [selection] * 500, rng)

    sampled = batch.features[0].astype(int)
    assert sampled.max() < 150
    assert len(sampled) <= 500 * (NEGATIVE_COUNT + 2)
    assert sampled[batch.targets > 0].tolist() == [20, 90] * 500
    assert batch.targets.max() == pytest.approx(4**-0.8)
    assert np.isnan(batch.features[get_feature_row("ease_score")]).all()
    estimate = batch.weights @ np.exp(scores[sampled]) / 500
    assert estimate == pytest.approx(np.exp(scores[:150]).sum(), rel=0.03)


def test_scaling_is_bounded_and_monotonic_for_any_value():
    sample = np.array([[-5, 0, 1, 3600, 1e6, np.inf, np.nan], [7] * 7, [np.nan] * 7], np.float32)
    features = np.tile(np.float32([-np.inf, -1, 0, 60, 120, 1e6, np.inf, np.nan]), (3, 1))
    varying, constant, unknown, bias = FeatureScaler.fit(sample).transform(features)
    assert (np.diff(varying[:-1]) > 0).all()
    assert np.abs(varying).max() < 8
    assert varying[-1] == 0
    assert (constant.tolist(), unknown.tolist(), bias.tolist()) == ([0] * 8, [0] * 8, [1] * 8)


def test_a_disabled_generator_never_runs(market, monkeypatch):
    replayer = market.build_replayer()
    ranker = replace(market.model.ranker, enabled_generators=("similar_titles",))
    replayer.engine.state.model = replace(market.model, ranker=ranker)
    for name in ("ease", "taste", "covisit", "term_profile", "top_sellers", "top_categories"):
        monkeypatch.setattr(
            CANDIDATE_GENERATORS[name], "generate_candidates", lambda _: pytest.fail("It ran.")
        )
    case = next(replayer.iter_cases(market.get_replay_requests(), 20))
    assert len(replayer.engine.recommend("hybrid", case.request).rows) == 20


def test_no_network_is_trained_on_too_few_examples():
    dataset = build_dataset([make_listing("a", "lamp")], [make_event("ann", NOW - 60, "a")])
    assert build_replayer(dataset, ["hybrid"]).engine.state.model.ranker.network is None


def test_the_trained_ranker_outperforms_the_content_based_recommenders(market):
    assert market.model.ranker.network is not None
    replayer = market.build_replayer()
    recalls = {"hybrid": [], "tfidf": [], "w2v": []}
    for case in replayer.iter_cases(market.get_replay_requests(), 20):
        for name, values in recalls.items():
            ranking = replayer.engine.recommend(name, case.request)
            values.append(np.isin(case.relevant_rows, ranking.rows).mean())
    means = {name: np.mean(values) for name, values in recalls.items()}
    assert means["hybrid"] > max(means["tfidf"], means["w2v"])
