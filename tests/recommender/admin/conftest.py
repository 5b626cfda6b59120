import pytest

from recommender.services import live
from recommender.services.training.retraining import TrainingRequest, run_training


@pytest.fixture
def version(api):
    run = run_training(TrainingRequest(recommenders=["lsi"]))
    assert run.status == "activated", run.message
    live.reset_runtime()
    return run.version
