"""The per-request statistics that a replay keeps, from which every metric is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Self

import numpy as np

from evaluation.replay.protocol import INTEREST_RANKS, MAX_CUTOFF
from recommender.core.structures.arrays import Array, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.table import Table


class HitFlag(IntFlag):
    """Properties of a relevant listing that appears in a list."""

    RELEVANT = 1
    NEW = 2  # the user had never interacted with it
    COLD = 4  # no user had; "untouched" in metric names
    NOT_BACKFILL = 8  # it was not added merely to fill a short list


@dataclass(frozen=True)
class RequestStats(Table):
    """One row for each replayed request."""

    user: Keys
    time: Times
    prior_event_count: Ints  # the user's earlier events on listings; 0 for a new user
    live_count: Ints  # live listings at `time`
    relevant_count: Ints
    relevant_new_count: Ints
    relevant_cold_count: Ints

    @classmethod
    def allocate(cls, row_count: int) -> Self:
        return cls(
            user=np.zeros(row_count, np.int64),
            time=np.zeros(row_count, np.float64),
            prior_event_count=np.zeros(row_count, np.int32),
            live_count=np.zeros(row_count, np.int32),
            relevant_count=np.zeros(row_count, np.int32),
            relevant_new_count=np.zeros(row_count, np.int32),
            relevant_cold_count=np.zeros(row_count, np.int32),
        )


@dataclass(frozen=True)
class ResultStats(Table):
    """One recommender's result for each row of `RequestStats`.

    The fields from `diversity` on describe the first `HEADLINE_CUTOFF` listings.
    """

    hit_flags: Array  # shape (requests, MAX_CUTOFF): the HitFlag at each rank, or 0
    list_length: Ints
    candidate_count: Ints
    is_fallback: Mask  # another recommender produced the list
    aggregation_seconds: Floats
    total_seconds: Floats
    diversity: Floats  # NaN for fewer than two listings
    mean_log_popularity: Floats  # mean of log2(1 + a listing's distinct users)
    seen_count: Ints  # listings on which the user has an earlier event
    interest_counts: Ints  # unseen listings by INTEREST_RANKS; -1 if the user has no such interest

    @classmethod
    def allocate(cls, row_count: int) -> Self:
        return cls(
            hit_flags=np.zeros((row_count, MAX_CUTOFF), np.uint8),
            list_length=np.zeros(row_count, np.int32),
            candidate_count=np.zeros(row_count, np.int32),
            is_fallback=np.zeros(row_count, bool),
            aggregation_seconds=np.zeros(row_count, np.float64),
            total_seconds=np.zeros(row_count, np.float64),
            diversity=np.zeros(row_count, np.float64),
            mean_log_popularity=np.zeros(row_count, np.float64),
            seen_count=np.zeros(row_count, np.int32),
            interest_counts=np.full((row_count, len(INTEREST_RANKS)), -1, np.int8),
        )


@dataclass(frozen=True)
class ReplayOutcomes:
    """The statistics of a replay or of one shard. The dicts are keyed by recommender name."""

    requests: RequestStats
    results: dict[str, ResultStats]
    shown_keys: dict[str, Keys]  # distinct listings in any returning user's first HEADLINE_CUTOFF
    fallbacks: dict[str, str]  # the recommender that answered instead, if one did

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join `parts`, sorted by time and user so that the result is independent of sharding."""
        requests = RequestStats.concatenate([part.requests for part in parts])
        order = np.lexsort((requests.user, requests.time))
        results = {}
        shown_keys = {}
        for name in parts[0].results:
            results[name] = ResultStats.concatenate([part.results[name] for part in parts])[order]
            shown_keys[name] = np.unique(np.concatenate([part.shown_keys[name] for part in parts]))
        fallbacks = {name: fallback for part in parts for name, fallback in part.fallbacks.items()}
        return cls(requests[order], results, shown_keys, fallbacks)
