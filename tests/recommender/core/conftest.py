from dataclasses import dataclass

import pytest

from evaluation.simulator.marketplace import DEFAULT_END, simulate
from evaluation.simulator.size import DEMO
from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import RequestSchedule, build_replay_requests
from recommender.core.model.model import Model
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model
from recommender.files.folder import read_log

TEST_SECONDS = 4 * DAY


@dataclass
class TrainedMarket:
    dataset: PointInTimeDataset
    model: Model
    start: float
    parameters: Parameters

    def build_replayer(self, start=None):
        return Replayer(self.dataset, self.model, self.parameters, start or self.start)

    def get_replay_requests(self, step=1):
        return build_replay_requests(
            self.dataset.events, self.start, self.start + TEST_SECONDS, RequestSchedule.SESSION
        )[::step]


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A simulated marketplace, with every recommender trained on all but its last four days."""
    directory = tmp_path_factory.mktemp("market")
    simulate(directory, DEMO.scaled(0.25), seed=1, now=DEFAULT_END)
    dataset = PointInTimeDataset(read_log(directory))
    start = dataset.events.time[-1] - TEST_SECONDS
    parameters = Parameters(n_cand_items=400, dimensions=32)
    return TrainedMarket(
        dataset, train_model(dataset, start, RECOMMENDERS, parameters), start, parameters
    )
