from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.training import example_cache, trainer
from recommender.core.training.example_cache import ExampleCache
from recommender.core.training.ranker_examples import RankingExample
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.training_requests import sample_training_periods
from recommender.files.folder import read_log
from tests.support.replays import DAY, FIRST_DAY, generate_marketplace, write_marketplace


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    rows = generate_marketplace(0, days=40, listings=150, sessions=350)
    return PointInTimeDataset(read_log(write_marketplace(tmp_path_factory.mktemp("log"), *rows)))


def serialize_examples(examples):
    return [[np.asarray(value).tobytes() for value in vars(each).values()] for each in examples]


def test_a_refit_replays_only_changed_periods_and_gets_the_same_examples(dataset, monkeypatch):
    cache = ExampleCache()
    until = FIRST_DAY + 39 * DAY
    trainer.build_ranker_examples(dataset, until - DAY, Parameters(), example_cache=cache)
    generate = Mock(wraps=trainer.generate_examples)
    monkeypatch.setattr(trainer, "generate_examples", generate)

    reused = trainer.build_ranker_examples(dataset, until, Parameters(), example_cache=cache)
    refit_call_count = generate.call_count
    expected = trainer.build_ranker_examples(dataset, until, Parameters())

    period_count = generate.call_count - refit_call_count
    assert refit_call_count <= 2 < period_count
    assert serialize_examples(reused) == serialize_examples(expected)


def test_a_period_whose_labels_changed_is_replayed_again():
    request = ReplayRequest(1, 10.0, (np.array([5]),))
    continued_request = replace(request, interacted_keys=(np.array([5, 6]),))
    last_period = [replace(request, time=20.0)]
    replay_period = Mock(return_value=[])
    cache = ExampleCache()
    for first_request in (request, request, continued_request):
        cache.collect_examples([[first_request], last_period], replay_period)
    times = [call.args[0][0].time for call in replay_period.call_args_list]
    assert times == [10, 20, 20, 10, 20]


def test_a_late_outlier_event_drops_no_sessions(dataset):
    events = dataset.events[:]
    events = replace(events, time=np.append(events.time[:-1], events.time[-1] + 3000 * DAY))
    periods = sample_training_periods(events, events.time[-1] + 1, seed=0)
    assert sum(map(len, periods)) > 200


def test_spooled_examples_are_read_back_unchanged(monkeypatch):
    monkeypatch.setattr(example_cache, "_MAX_IN_MEMORY_BYTES", 100)
    examples = [
        RankingExample(
            np.full((3, size), size, np.uint16), np.ones(size, bool), size, np.arange(size)
        )
        for size in (9, 4)
    ]
    assert repr(ExampleCache().collect_examples([[]], lambda _: iter(examples))) == repr(examples)
