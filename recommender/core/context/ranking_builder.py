"""Builds a ranking from several sources, without duplicates."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.vectors.vector_space import NearestNeighbors


class RankingBuilder:
    """Collects up to `size` distinct rows, in the order in which they are added."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[int, tuple[float, Reason]] = {}
        self._started_at = perf_counter()
        self._aggregation_seconds = 0.0
        self._candidate_count = 0

    @property
    def remaining_count(self) -> int:
        return self.size - len(self._entries)

    def record_candidate_count(self, candidate_count: int) -> None:
        """Record `candidate_count`, and the time that candidate generation took until now."""
        self._aggregation_seconds = perf_counter() - self._started_at
        self._candidate_count = candidate_count

    def add_rows(
        self, rows: Ints, scores: Floats | float, reason: Reason | Callable[[int], Reason]
    ) -> None:
        """Append `rows` until the ranking is full, skipping those that it already has.

        `scores` is parallel to `rows`, or one score for all. A callable `reason` receives an index
        into `rows`, and is called only for the rows that are added.
        """
        entries = self._entries
        row_scores = [scores] * len(rows) if isinstance(scores, float | int) else scores.tolist()
        for index, row in enumerate(rows.tolist()):
            if len(entries) == self.size:
                return
            if row not in entries:
                row_reason = reason if isinstance(reason, Reason) else reason(index)
                entries[row] = row_scores[index], row_reason

    def interleave_matches(self, matches: NearestNeighbors, reasons: list[Reason]) -> None:
        """Add each query's best match, then each one's second. `reasons` has one per query."""
        rows = matches.rows.T.ravel()
        indexes = np.flatnonzero(rows >= 0)
        queries = (indexes % len(reasons)).tolist()
        cosines = matches.cosines.T.ravel()[indexes]
        self.add_rows(rows[indexes], cosines, lambda index: reasons[queries[index]])

    def build_ranking(self, recommender: str) -> Ranking:
        """Return the rows added so far, attributed to the name `recommender`."""
        entries = self._entries
        return Ranking(
            recommender,
            np.fromiter(entries, np.int64, len(entries)),
            np.array([score for score, _ in entries.values()], np.float64),
            [reason for _, reason in entries.values()],
            self._aggregation_seconds,
            max(self._candidate_count, len(entries)),
        )
