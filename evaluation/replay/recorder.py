"""Reduces each replayed request, and each ranking for it, to a row of statistics."""

import numpy as np

from evaluation.replay.outcomes import HitFlag, ReplayOutcomes, RequestStats, ResultStats
from evaluation.replay.plan import ReplayPlan
from evaluation.replay.protocol import HEADLINE_CUTOFF
from recommender.core.context.ranking_request import Ranking
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.hybrid.interests.description import InterestProfile
from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import kernel
from recommender.core.training.replayer import ReplayCase

# The engine fills a list with these, where the thesis's method would return a short one.
_BACKFILL_REASON_KINDS = frozenset(
    {
        ReasonKind.FURTHER_MATCH,
        ReasonKind.RANDOM,
        ReasonKind.CATEGORY,
        ReasonKind.TRENDING,
        ReasonKind.NEWEST,
        ReasonKind.AVAILABLE,
    }
)


class OutcomeRecorder:
    """Holds up to `capacity` requests. `record_result` refers to the last recorded request."""

    _interests: InterestProfile  # of the last request's user

    def __init__(self, plan: ReplayPlan, capacity: int) -> None:
        names = plan.protocol.recommenders
        self._plan = plan
        self._requests = RequestStats.allocate(capacity)
        self._results = {name: ResultStats.allocate(capacity) for name in names}
        self._shown_keys: dict[str, set[int]] = {name: set() for name in names}
        self._fallbacks: dict[str, str] = {}
        self._request_index = -1
        self._flags_by_row: dict[int, HitFlag] = {}  # of the last request's relevant listings
        self._seen_keys: set[int] = set()  # of the last request's user

    @property
    def is_returning_user(self) -> bool:
        """Whether the last request's user had interacted with a listing before."""
        return bool(self._requests.prior_event_count[self._request_index])

    def record_request(self, engine: Engine, case: ReplayCase) -> None:
        state = engine.state
        user = case.request.user
        now = case.request.now
        new_rows = case.new_relevant_rows
        cold_rows = new_rows[self._plan.is_cold(state.index.content.key[new_rows], now)]
        self._flags_by_row = {
            **dict.fromkeys(case.relevant_rows.tolist(), HitFlag.RELEVANT),
            **dict.fromkeys(new_rows.tolist(), HitFlag.RELEVANT | HitFlag.NEW),
            **dict.fromkeys(cold_rows.tolist(), HitFlag.RELEVANT | HitFlag.NEW | HitFlag.COLD),
        }
        interacted_keys = self._plan.dataset.get_interacted_keys(user, now)
        self._seen_keys = set(interacted_keys.tolist())
        self._interests = engine.build_interest_profile(case.request)
        self._request_index += 1
        index = self._request_index
        requests = self._requests
        requests.user[index] = user
        requests.time[index] = now
        requests.prior_event_count[index] = len(interacted_keys)
        requests.live_count[index] = np.count_nonzero(state.index.get_live_mask(now))
        requests.relevant_count[index] = len(case.relevant_rows)
        requests.relevant_new_count[index] = len(new_rows)
        requests.relevant_cold_count[index] = len(cold_rows)

    def record_result(
        self, state: ServingState, name: str, ranking: Ranking, total_seconds: float
    ) -> None:
        """Record the `ranking` that the recommender `name` produced in `total_seconds`."""
        index = self._request_index
        results = self._results[name]
        for rank, row in enumerate(ranking.rows.tolist()):
            if flags := self._flags_by_row.get(row):
                if ranking.reasons[rank].kind not in _BACKFILL_REASON_KINDS:
                    flags |= HitFlag.NOT_BACKFILL
                results.hit_flags[index, rank] = flags
        results.list_length[index] = len(ranking.rows)
        results.candidate_count[index] = ranking.candidate_count
        results.aggregation_seconds[index] = ranking.aggregation_seconds
        results.total_seconds[index] = total_seconds
        if ranking.recommender != name:
            results.is_fallback[index] = True
            self._fallbacks[name] = ranking.recommender

        top_rows = ranking.rows[:HEADLINE_CUTOFF]
        titles = state.index.title_terms.row_terms.take_rows(top_rows)
        log_popularity = np.log2(1 + state.activity.counters.unique_user_count[top_rows])
        results.diversity[index] = compute_diversity(*titles)
        results.mean_log_popularity[index] = log_popularity.sum() / max(1, len(top_rows))
        top_keys = state.index.content.key[top_rows].tolist()
        is_seen = np.array([key in self._seen_keys for key in top_keys], bool)
        results.seen_count[index] = np.count_nonzero(is_seen)
        interests = self._interests.assign_rows(top_rows[~is_seen])
        interest_counts = np.bincount(interests[interests >= 0], minlength=len(self._interests))
        results.interest_counts[index, : len(interest_counts)] = interest_counts
        if self.is_returning_user:
            self._shown_keys[name].update(top_keys)

    def get_outcomes(self) -> ReplayOutcomes:
        recorded = slice(self._request_index + 1)
        return ReplayOutcomes(
            self._requests[recorded],
            {name: results[recorded] for name, results in self._results.items()},
            {name: np.fromiter(keys, np.int64) for name, keys in self._shown_keys.items()},
            self._fallbacks,
        )


@kernel
def compute_diversity(offsets: Ints, terms: Ints) -> float:
    """Return 1 minus the mean pairwise cosine of titles, or NaN for fewer than two titles.

    Title `i` is the set of term codes `terms[offsets[i]:offsets[i + 1]]`.
    """
    title_count = len(offsets) - 1
    if title_count < 2:
        return np.nan
    cosine_sum = 0.0
    for first in range(title_count):
        first_terms = terms[offsets[first] : offsets[first + 1]]
        for second in range(first):
            second_terms = terms[offsets[second] : offsets[second + 1]]
            shared_count = 0
            for first_term in first_terms:
                for second_term in second_terms:
                    shared_count += first_term == second_term
            if shared_count:
                cosine_sum += shared_count / np.sqrt(len(first_terms) * len(second_terms))
    pair_count = title_count * (title_count - 1) / 2
    return 1 - cosine_sum / pair_count
