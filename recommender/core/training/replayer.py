"""Point-in-time views of a dataset, and their replay through the engine."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from recommender.core.context.dismissals import exclude_dismissed
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.data.dataset import Dataset, Events
from recommender.core.data.feedback import FEEDBACK_LIMIT, Feedback, apply_feedback
from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.data.timeline import Timeline
from recommender.core.index.filters import NO_FILTER
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.structures.arrays import DAY, Ints, Keys
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap

# The index is rebuilt when its tail exceeds both of the first two, at most once per interval.
_MAX_TAIL_ROWS = 100_000
_ROWS_PER_TAIL_ROW = 4
_MIN_REBUILD_INTERVAL = DAY


class _UserHistories:
    """Events, which must be sorted by time, indexed by user."""

    def __init__(self, interactions: Events, feedback: Events) -> None:
        self.interactions = interactions
        self.feedback_by_user = feedback[np.argsort(feedback.user, kind="stable")]
        self._indices_by_user = np.argsort(interactions.user, kind="stable").astype(np.uint32)
        self._user_keys, event_counts = np.unique(interactions.user, return_counts=True)
        self._user_offsets = np.concatenate([[0], np.cumsum(event_counts)])

    def get_indices(self, user: int, now: float) -> Ints:
        """Return the indexes into `interactions` of those of `user` before `now`."""
        start = self._user_offsets[self._user_keys.searchsorted(user)]
        stop = self._user_offsets[self._user_keys.searchsorted(user, "right")]
        indices = self._indices_by_user[start:stop].astype(np.int64)
        return indices[: indices.searchsorted(self.interactions.time.searchsorted(now))]


class PointInTimeDataset:
    """A dataset that can be read as it was just before any time `now`, in Unix seconds.

    If it has an archive, `now` must be later than that, and `events` omits the archived ones. So
    do histories, except after `with_complete_histories`.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.categories = dataset.categories
        self.events = dataset.events.select_interactions()
        self.timeline = Timeline(dataset)
        self._source = dataset

    @cached_property
    def _histories(self) -> _UserHistories:
        return _UserHistories(self.events, self._source.events.select_feedback())

    def with_complete_histories(self, user_keys: Iterable[int]) -> Self:
        """Return a view that has the whole histories of `user_keys`, and may lack all others."""
        if not self._source.archive:
            return self
        keys = np.fromiter(user_keys, np.int64)
        members = KeyMap.from_arrays(keys, np.zeros_like(keys))
        events = self._source.select_events(
            lambda batch: members.get(batch.user) != MISSING, with_text=True
        )
        dataset = copy(self)
        dataset._histories = _UserHistories(events.select_interactions(), events.select_feedback())
        return dataset

    def without_descriptions(self) -> Self:
        """Return a view whose indexes are cheaper to build. No trained component reads them."""
        dataset = copy(self)
        dataset.timeline = self.timeline.without_descriptions()
        return dataset

    def get_dataset_before(self, now: float) -> Dataset:
        """Return the events before `now`, and each listing's state at that time."""
        if (archive := self._source.archive) and now <= archive.last_time:
            raise ValueError(f"now must be > the archive's end {archive.last_time}, got {now}")
        return replace(
            self._source,
            listings=self.timeline.get_listings_at(now),
            events=self.events.slice_by_time(-np.inf, now),
            user_ids={},
            trade_outcomes=None,
        )

    def get_history(self, user: int, now: float, limit: int) -> Events:
        """Return the last `limit` events of `user` before `now`, oldest first."""
        return self._histories.interactions[self._histories.get_indices(user, now)[-limit:]]

    def get_feedback(self, user: int, now: float) -> Feedback | None:
        """Return the last FEEDBACK_LIMIT feedback events of `user` before `now`, if any."""
        events = self._histories.feedback_by_user
        start = events.user.searchsorted(user)
        stop = start + events.time[start : events.user.searchsorted(user, "right")].searchsorted(
            now
        )
        if start == stop:
            return None
        latest = slice(max(start, stop - FEEDBACK_LIMIT), stop)
        return Feedback(events.listing[latest], events.time[latest], events.type[latest])

    def get_interacted_keys(self, user: int, now: float) -> Keys:
        """Return the listing key of every event of `user` before `now` that has one."""
        keys: Keys = self._histories.interactions.listing[self._histories.get_indices(user, now)]
        return np.compress(keys != NO_KEY, keys)


class ReplayCase(NamedTuple):
    """A request and its ground truth. The rows are valid until the replayer advances."""

    request: RankingRequest
    relevant_rows: Ints  # live rows that the user went on to interact with
    new_relevant_rows: Ints  # those of them that the user had not interacted with before


class Replayer:
    """Keeps `engine` at a point in time, through the same calls that apply the change feed.

    The engine may be up to `max_lag` seconds behind a request, whose history is always current.
    """

    def __init__(
        self,
        dataset: PointInTimeDataset,
        model: Model,
        parameters: Parameters,
        start: float,
        max_lag: float = 0,
    ) -> None:
        self._max_lag = max_lag
        self._dataset = dataset
        self._parameters = parameters
        self._now = start
        self._built_at = start
        self._rebuild_engine(model, start)

    def iter_cases(
        self, replay_requests: Iterable[ReplayRequest], n: int, *, include_cold_start: bool = False
    ) -> Iterator[ReplayCase]:
        """Yield a case of `n` listings for each request that has a live relevant listing.

        `replay_requests` must be sorted by time. Users with no earlier interaction are skipped
        unless `include_cold_start` is true.
        """
        for replay_request in replay_requests:
            user = replay_request.user
            now = replay_request.time
            relevant_keys = replay_request.relevant_keys
            interacted_keys = self._dataset.get_interacted_keys(user, now)
            if not len(relevant_keys) or not (include_cold_start or len(interacted_keys)):
                continue
            request = self.build_request(user, now, n)
            index = self.engine.state.index
            rows = index.get_rows(relevant_keys)
            is_live = rows >= 0
            is_live[is_live] = index.get_live_mask(now)[rows[is_live]]
            if is_live.any():
                # On arrays this small, np.isin takes several times as long.
                interacted = KeyMap.from_arrays(interacted_keys, np.zeros_like(interacted_keys))
                is_new = interacted.get(relevant_keys) == MISSING
                yield ReplayCase(request, rows[is_live], rows[is_live & is_new])

    def build_request(self, user: int, now: float, n: int) -> RankingRequest:
        """Advance to `now`, and return the request of `user` for `n` listings at that time."""
        self.advance_to(now)
        history = self._dataset.get_history(user, now, self._parameters.history_limit)
        if (feedback := self._dataset.get_feedback(user, now)) is None:
            return RankingRequest(user, history, now, n)
        history, dismissals = apply_feedback(history, feedback)
        item_filter = exclude_dismissed(NO_FILTER, self.engine.state, dismissals)
        return RankingRequest(user, history, now, n, item_filter, dismissals)

    def advance_to(self, now: float) -> None:
        """Apply all changes before `now`. Raise ValueError if it precedes the current time."""
        if now < self._now:
            raise ValueError(f"now must be >= the replayer's current time {self._now}, got {now}")
        if self._needs_rebuild(now):
            model = self.engine.state.model
            del self.engine  # so that two indexes are never in memory
            self._rebuild_engine(model, now)
        elif now > self._now + self._max_lag:
            state = self.engine.state
            state.upsert_listings(self._dataset.timeline.get_changed_listings(self._now, now))
            state.record_events(self._dataset.events.slice_by_time(self._now, now))
            self._now = now

    def _needs_rebuild(self, now: float) -> bool:
        index = self.engine.state.index
        max_tail_size = max(_MAX_TAIL_ROWS, len(index) // _ROWS_PER_TAIL_ROW)
        is_tail_too_large = len(index) - index.tail_start > max_tail_size
        return is_tail_too_large and now > self._built_at + _MIN_REBUILD_INTERVAL

    def _rebuild_engine(self, model: Model, now: float) -> None:
        state = ServingState.build(model, self._dataset.get_dataset_before(now), now)
        self.engine = Engine(state, self._parameters)
        self._now = now
        self._built_at = now
