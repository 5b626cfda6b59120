"""Collects ranker examples by period, and keeps them for the next training of a replay."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from tempfile import SpooledTemporaryFile

from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.training.ranker_examples import RankingExample

_MAX_IN_MEMORY_BYTES = 200_000_000  # of pickled ranker examples

type _PeriodKey = tuple[tuple[int, float, bytes], ...]


class ExampleCache:
    """The examples of the previous training on one dataset, with one set of parameters.

    A period's examples are a function of its requests and of the data before each, so a hit
    equals a new replay.
    """

    def __init__(self) -> None:
        self._examples_by_period: dict[_PeriodKey, list[RankingExample]] = {}

    def collect_examples(
        self,
        periods: list[list[ReplayRequest]],
        replay_period: Callable[[list[ReplayRequest]], Iterator[RankingExample]],
    ) -> list[RankingExample]:
        """Return the examples of `periods`, calling `replay_period` for those that are not cached.

        Other periods are evicted. The last one is not cached, because it is still growing.
        """
        keys = [_compute_period_key(requests) for requests in periods[:-1]]
        cached = {
            key: self._examples_by_period[key] for key in keys if key in self._examples_by_period
        }
        self._examples_by_period = cached
        for key, requests in zip(keys, periods, strict=False):
            if key not in cached:
                cached[key] = list(replay_period(requests))
        earlier_examples = chain.from_iterable(cached[key] for key in keys)
        return [*earlier_examples, *_spool_examples(replay_period(periods[-1]))]


def _compute_period_key(requests: list[ReplayRequest]) -> _PeriodKey:
    return tuple(
        (request.user, request.time, b"".join(keys.tobytes() for keys in request.interacted_keys))
        for request in requests
    )


def _spool_examples(examples: Iterable[RankingExample]) -> list[RankingExample]:
    """Collect `examples`, spilling them to a file until their producer has freed its index."""
    with SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as file:
        sizes = [file.write(pickle.dumps(example)) for example in examples]
        file.seek(0)
        return [pickle.loads(file.read(size)) for size in sizes]  # noqa: S301 - written above
