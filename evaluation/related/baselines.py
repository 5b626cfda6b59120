"""The baselines of `related`.

They get the engine's relist chains and popularity, and obey its rules for a page: no substitute
among complements, no duplicates, and the seller limit.
"""

import numpy as np

from evaluation.related.cases import RelatedCase
from recommender.core.data.dataset import Events
from recommender.core.data.sessions import compute_session_keys
from recommender.core.index.activity import WEEKLY
from recommender.core.index.seller_limit import apply_limits
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.training.interactions import encode_keys
from recommender.core.training.sparse_products import build_incidence_matrix

POPULAR = "popular"
# A candidate's shared sessions are divided by this power of all its sessions.
_EXPONENT_BY_NAME = {"itemknn": 0.5, "cooccurrence": 0.0}
BASELINES = (*_EXPONENT_BY_NAME, POPULAR)
_DEPTH = 50  # rows, from which the limits select a page


class RelatedBaselines:
    """Exact item-kNN over the sessions of `events`, for the rows of `state`."""

    def __init__(self, state: ServingState, events: Events, seller_share: float) -> None:
        self.state = state
        self._seller_share = seller_share
        rows = state.index.get_rows(events.listing)
        sessions = encode_keys(compute_session_keys(events))[rows >= 0]
        chains = state.relist_chains.first_row[rows[rows >= 0]]
        shape = len(events), len(state.index)
        self._chains_by_session = build_incidence_matrix(sessions, chains, shape)
        self._sessions_by_chain = self._chains_by_session.T.tocsr()
        self._session_counts = self._sessions_by_chain.getnnz(axis=1)
        # As in the engine, a pair counts for less in a large session.
        self._session_weights = np.maximum(self._chains_by_session.getnnz(axis=1), 1) ** -0.5

    def has_sessions(self, row: int) -> bool:
        """Return whether the relist chain of `row` occurs in the training events."""
        chain = self.state.relist_chains.first_row[row]
        return bool(chain < len(self._session_counts) and self._session_counts[chain])

    def rank_rows(self, case: RelatedCase, count: int) -> dict[str, Ints]:
        """Return `count` rows from each of BASELINES. Popular listings fill a short list."""
        state = self.state
        now = case.session.time
        is_live = state.index.get_live_mask(now)
        popular_rows = self._select_popular_rows(case, is_live)
        chains, shared_counts = self._count_shared_sessions(case.seed.row)
        rows = state.relist_chains.get_latest_rows(chains)
        rows_by_name = {}
        for name, exponent in _EXPONENT_BY_NAME.items():
            scores = shared_counts / self._session_counts[chains] ** exponent
            top_rows = _select_top_rows(case, rows[is_live[rows]], scores[is_live[rows]])
            rows_by_name[name] = np.append(top_rows, popular_rows)
        return {
            name: rows[apply_limits(state.index, rows, count, self._seller_share)[0]]
            for name, rows in (rows_by_name | {POPULAR: popular_rows}).items()
        }

    def _select_popular_rows(self, case: RelatedCase, is_live: Mask) -> Ints:
        """Rank by the distinct users of a relist chain, with a half-life of one week."""
        rows = np.flatnonzero(is_live)
        chains = self.state.relist_chains.first_row[rows]
        log_counts = self.state.activity.counters.chain_log_decayed_counts[:, WEEKLY]
        return _select_top_rows(case, rows, log_counts[chains])

    def _count_shared_sessions(self, row: int) -> tuple[Ints, Floats]:
        if not self.has_sessions(row):
            return np.zeros(0, np.int64), np.zeros(0)
        sessions = self._sessions_by_chain[self.state.relist_chains.first_row[row]].indices
        counts = self._session_weights[sessions] @ self._chains_by_session[sessions]
        chains = np.flatnonzero(counts)
        return chains, counts[chains]


def _select_top_rows(case: RelatedCase, rows: Ints, scores: Floats) -> Ints:
    """Return the _DEPTH best of `rows` that may be shown for the seed of `case`."""
    depth = 2 * _DEPTH
    while True:
        top = np.argpartition(-scores, depth)[:depth] if depth < len(rows) else np.arange(len(rows))
        top_rows: Ints = rows[top[np.argsort(-scores[top], kind="stable")]]
        top_rows = top_rows[case.seed.mark_eligible(top_rows, case.session.kind)]
        if len(top_rows) >= _DEPTH or depth >= len(rows):
            return top_rows[:_DEPTH]
        depth *= 4
