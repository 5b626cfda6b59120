import numpy as np

from recommender.core.model.network import FeatureScaler, RankingNetwork
from recommender.core.model.ranker import Ranker
from recommender.core.training import trainer
from recommender.services.live import get_status, live
from recommender.services.runtime.metrics import render_metrics, set_gauges


def train_with_input(train, monkeypatch, feature_name):
    """Publish and load a model whose network has the single input `feature_name`."""
    scaler = FeatureScaler.fit(np.float32([[1, 2, 3]]))
    network = RankingNetwork(scaler, np.ones((2, 2), np.float32), np.ones(1, np.float32))
    monkeypatch.setattr(trainer, "fit_ranker", lambda *_: Ranker(network, (feature_name,)))
    version = train("hybrid")
    with live() as replica:
        assert replica.version == version.number
    set_gauges(get_status(), 0)


def test_a_missing_input_is_in_the_status_log_and_metric(seeded_site, train, monkeypatch, caplog):
    train_with_input(train, monkeypatch, "removed_feature")
    error = get_status().error
    assert "no longer exist: removed_feature." in error
    assert caplog.messages.count(error) == 1
    assert b"auction_recs_index_problem 1.0" in render_metrics()


def test_a_network_with_a_subset_of_the_features_is_healthy(seeded_site, train, monkeypatch):
    train_with_input(train, monkeypatch, "listing_age")
    assert get_status().error == ""
    assert b"auction_recs_index_problem 0.0" in render_metrics()
