"""Fixtures for tests that train and publish models. tests/conftest.py loads them as a plugin."""

import pytest

from recommender.services import live
from recommender.services.training.retraining import TrainingRequest, run_training
from tests.support.seeded_site import seed_site


@pytest.fixture
def fresh_runtime(transactional_db):
    live.reset_runtime()
    yield
    live.reset_runtime()


@pytest.fixture
def store(settings):
    return settings.HOME_DIR / "artifacts"


@pytest.fixture
def train():
    def train_version(*recommenders):
        run = run_training(TrainingRequest(recommenders=recommenders))
        assert run.status == "activated", run.message
        return run.version

    return train_version


@pytest.fixture
def seeded_site(fresh_runtime, settings):
    settings.AUCTION_RECS = {"DEFAULT_RECOMMENDER": "tfidf", "POLL_SECONDS": 0.02}
    seed_site()


@pytest.fixture
def options(settings):
    def update_settings(**values):
        settings.AUCTION_RECS = settings.AUCTION_RECS | values

    return update_settings
