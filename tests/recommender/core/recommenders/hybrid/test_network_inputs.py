"""A stored ranker keeps working when features and generators are added, and reports any loss."""

from dataclasses import astuple, replace
from itertools import islice

import numpy as np
import pytest

from recommender.core.model.network import FeatureScaler, RankingNetwork
from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.hybrid.candidates.generator import (
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.candidates.registry import CANDIDATE_GENERATORS
from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.recommenders.hybrid.ranking.network_inputs import describe_ranker_mismatch


class RowNumberGroup(FeatureGroup):
    feature_names = ("row_number",)

    def compute_features(self, matrix):
        matrix.set_feature("row_number", matrix.rows)


class FailingGenerator(CandidateGenerator):
    pruning = PruningPolicy(cost_rank=8)

    def generate_candidates(self, context):
        pytest.fail("An optional generator ran with a ranker that is older than it.")


def compute_scores(market, ranker):
    """Return the scores of the lists for the first few replayed requests."""
    replayer = market.build_replayer()
    replayer.engine.state.model = replace(market.model, ranker=ranker)
    cases = islice(replayer.iter_cases(market.get_replay_requests(), 20), 5)
    return np.array([replayer.engine.recommend("hybrid", case.request).scores for case in cases])


def test_later_features_and_generators_do_not_change_a_stored_ranker(market, request):
    ranker = market.model.ranker
    expected = compute_scores(market, ranker)
    assert not np.allclose(expected, compute_scores(market, replace(ranker, network=None)))
    FEATURE_GROUPS.register("later", RowNumberGroup())
    request.addfinalizer(lambda: FEATURE_GROUPS.unregister("later"))
    CANDIDATE_GENERATORS.register("later", FailingGenerator())
    request.addfinalizer(lambda: CANDIDATE_GENERATORS.unregister("later"))
    assert compute_scores(market, ranker).tolist() == expected.tolist()
    assert describe_ranker_mismatch(ranker) == ""


def test_inputs_are_selected_by_name_and_not_by_position(market):
    ranker = market.model.ranker
    network = ranker.network
    order = np.random.default_rng(0).permutation(len(ranker.feature_names))
    shuffled_network = RankingNetwork(
        FeatureScaler(*(values[order] for values in astuple(network.scaler))),
        network.hidden_weights[:, [*order, -1]],  # the bias stays last
        network.output_weights,
    )
    shuffled_names = tuple(ranker.feature_names[index] for index in order)
    shuffled = replace(ranker, network=shuffled_network, feature_names=shuffled_names)
    assert compute_scores(market, shuffled) == pytest.approx(
        compute_scores(market, ranker), rel=1e-3
    )
    assert describe_ranker_mismatch(shuffled) == ""


def test_a_missing_feature_is_reported_and_fixed_weights_rank(market):
    ranker = market.model.ranker
    outdated = replace(ranker, feature_names=("removed_feature", *ranker.feature_names[1:]))
    assert "features that no longer exist: removed_feature." in describe_ranker_mismatch(outdated)
    expected = compute_scores(market, replace(ranker, network=None))
    assert compute_scores(market, outdated).tolist() == expected.tolist()


def test_a_missing_generator_is_reported_and_the_network_still_ranks(market):
    ranker = market.model.ranker
    outdated = replace(ranker, enabled_generators=(*ranker.enabled_generators, "removed"))
    assert "generators that no longer exist: removed." in describe_ranker_mismatch(outdated)
    assert compute_scores(market, outdated).tolist() == compute_scores(market, ranker).tolist()


def test_an_untrained_ranker_has_no_mismatch():
    assert describe_ranker_mismatch(Ranker()) == ""
