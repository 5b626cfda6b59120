"""A protocol applied to a dataset: the test period, its requests, and one window for each model."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from evaluation.replay.protocol import ReplayError, ReplayProtocol, format_timestamp
from evaluation.replay.user_sampling import select_users
from recommender.core.data.dataset import Events
from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import (
    ReplayRequest,
    RequestSchedule,
    build_replay_requests,
)
from recommender.core.structures.arrays import DAY, Keys, Mask, Times
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.training_requests import select_ranker_cutoffs


class ReplayWindow(NamedTuple):
    """The `requests` that one model serves. The model is trained on events before `start`."""

    start: float
    requests: list[ReplayRequest]


@dataclass(frozen=True)
class ReplayPlan:
    """Times are Unix seconds. The test period runs from `start` to just before `stop`."""

    dataset: PointInTimeDataset
    protocol: ReplayProtocol  # with test_start resolved
    parameters: Parameters
    start: float
    stop: float
    windows: list[ReplayWindow]  # only those with requests

    @classmethod
    def build(
        cls, dataset: PointInTimeDataset, protocol: ReplayProtocol, parameters: Parameters
    ) -> Self:
        """Raise ReplayError if `protocol` selects no request from `dataset`."""
        events = dataset.events
        if not len(events):
            raise ReplayError("There are no events to replay.")
        test_seconds = protocol.test_days * DAY
        start = protocol.test_start
        if start is None:
            last_midnight = events.time[-1] // DAY * DAY
            start = float(last_midnight - test_seconds)
        stop = start + test_seconds
        window_seconds = (protocol.refit_days or protocol.test_days) * DAY
        requests_by_window = groupby(
            _select_requests(events, start, stop, protocol),
            lambda request: (request.time - start) // window_seconds,
        )
        windows = [
            ReplayWindow(start + index * window_seconds, list(requests))
            for index, requests in requests_by_window
        ]
        plan = cls(dataset, replace(protocol, test_start=start), parameters, start, stop, windows)
        if not windows:
            raise plan.build_empty_test_error()
        return plan

    @property
    def request_count(self) -> int:
        return sum(len(window.requests) for window in self.windows)

    @cached_property
    def ranker_cutoffs(self) -> list[float]:
        """The times at which a new ranker is trained. Everything else is trained in each window."""
        if not self.protocol.refit_days:
            return [self.start]
        days = range(0, self.protocol.test_days, self.protocol.refit_days)
        return select_ranker_cutoffs(self.dataset.events, [self.start + day * DAY for day in days])

    def get_ranker_cutoff(self, window_start: float) -> float:
        """Return the time before which the ranker of the window from `window_start` is trained."""
        earlier_count = bisect_right(self.ranker_cutoffs, window_start)
        return self.ranker_cutoffs[earlier_count - 1] if earlier_count else window_start

    def is_cold(self, listing_keys: Keys, now: float) -> Mask:
        """Return whether each of `listing_keys` had no event before `now`.

        Each key must have an event somewhere in the dataset.
        """
        keys, first_times = self._first_interactions
        return first_times[keys.searchsorted(listing_keys)] >= now

    def build_empty_test_error(self) -> ReplayError:
        first_time, last_time = self.dataset.events.time[[0, -1]]
        return ReplayError(
            "No returning user interacted with a live listing in the "
            f"{self.protocol.test_days} days from {format_timestamp(self.start)}. "
            f"The events run from {format_timestamp(first_time)} to {format_timestamp(last_time)}: "
            "choose test_start and test_days within that range."
        )

    @cached_property
    def _first_interactions(self) -> tuple[Keys, Times]:
        """The sorted keys of listings with events, and the time of each one's first event."""
        keys, first_indices = np.unique(self.dataset.events.listing, return_index=True)
        return keys, self.dataset.events.time[first_indices]


def _select_requests(
    events: Events, start: float, stop: float, protocol: ReplayProtocol
) -> list[ReplayRequest]:
    """Return the requests that precede an interaction, from the users that `protocol` selects."""
    requests = [
        request
        for request in build_replay_requests(events, start, stop, RequestSchedule(protocol.clock))
        if any(keys.any() for keys in request.interacted_keys)
    ]
    active_users = np.unique(np.array([request.user for request in requests], np.int64))
    selected_users = set(select_users(active_users, events, start, protocol).tolist())
    if requests and not selected_users:
        raise ReplayError(
            f"None of the test's {len(active_users):,} users passes the filter "
            f"min_sessions={protocol.min_sessions}, max_sessions={protocol.max_sessions}."
        )
    return [request for request in requests if request.user in selected_users]
