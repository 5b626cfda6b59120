"""Scores one set of candidates, and re-ranks it into a list."""

from dataclasses import dataclass

import numpy as np

from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.ranking.auction_signals import (
    AuctionSignals,
    compute_auction_signals,
)
from recommender.core.recommenders.hybrid.ranking.heuristic_ranker import compute_heuristic_scores
from recommender.core.recommenders.hybrid.ranking.indirect_adjustments import apply_indirect_bonus
from recommender.core.recommenders.hybrid.ranking.interest_quotas import add_interest_quotas
from recommender.core.recommenders.hybrid.ranking.network_inputs import select_network_inputs
from recommender.core.recommenders.hybrid.ranking.novelty import apply_novelty_adjustment
from recommender.core.recommenders.hybrid.ranking.preference_adjustments import (
    apply_preference_adjustments,
)
from recommender.core.recommenders.hybrid.ranking.redundancy import (
    COPY_PENALTY,
    RUN_PENALTIES,
    RedundancyInputs,
)
from recommender.core.recommenders.hybrid.ranking.reranking import (
    DiversityConstraints,
    rerank_candidates,
)
from recommender.core.recommenders.hybrid.ranking.slot_quotas import (
    compute_slot_quotas,
)
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.interleaving import switch_task

_NONE_SUPPRESSED: Mask = np.zeros(0, bool)


@dataclass(slots=True)
class ScoredCandidates:
    """A candidate index is a position in `matrix.rows`."""

    matrix: FeatureMatrix
    signals: AuctionSignals
    scores: Floats  # log-odds, by candidate index
    order: Ints  # candidate indexes, best first, without the near-duplicates of won lots
    is_scored_by_network: bool
    is_suppressed: Mask | None  # like a won or dismissed listing, so it gets no reserved slot

    def rerank(self, size: int) -> Ints:
        """Return up to `size` candidate indexes, under the slot quotas and all constraints."""
        return self._rerank_order(self.order, size, self.matrix.context.request.seller_share)

    def extend_selection(self, selection: Ints, size: int, seller_share: float) -> Ints:
        """Like `rerank`, but prefer the candidate indexes `selection`, under `seller_share`."""
        return self._rerank_order(np.concatenate([selection, self.order]), size, seller_share)

    def _rerank_order(self, order: Ints, size: int, seller_share: float) -> Ints:
        matrix = self.matrix
        # A network comes with a novelty boost, so it needs no reserved slots for novelty.
        quotas = compute_slot_quotas(
            matrix, self.signals, self.scores, reserve_novelty=not self.is_scored_by_network
        )
        switch_task()
        quotas = add_interest_quotas(quotas, matrix, self.scores, self.order, size)
        if self.is_suppressed is not None:
            quotas.quota_scores[:, self.is_suppressed] = -np.inf
        switch_task()
        columns = matrix.columns
        idf = matrix.context.index.vocabulary.idf
        redundancy = RedundancyInputs(
            self.scores,
            columns.titles,
            columns.categories,
            _NONE_SUPPRESSED if self.is_suppressed is None else self.is_suppressed,
            idf,
            RUN_PENALTIES,
            COPY_PENALTY,
        )
        constraints = self._build_constraints(seller_share)
        return rerank_candidates(order, size, quotas, constraints, redundancy)

    def _build_constraints(self, seller_share: float) -> DiversityConstraints:
        matrix = self.matrix
        duplicate_keys = matrix.context.index.get_duplicate_keys(matrix.rows)
        is_exempt = matrix.history_matches.is_interacted
        return DiversityConstraints(matrix.columns.sellers, duplicate_keys, is_exempt, seller_share)


def score_candidates(
    context: HybridContext, rows: Ints, post_purchase_rows: Ints
) -> ScoredCandidates:
    """Score the index rows `rows` with the model's network, or else with fixed weights.

    `post_purchase_rows` is the output of the post-purchase candidate generator.
    """
    ranker = context.state.model.ranker
    matrix = FEATURE_GROUPS.compute_matrix(context, rows)
    switch_task()
    signals = compute_auction_signals(matrix, post_purchase_rows)
    switch_task()
    if ranker.network and (inputs := select_network_inputs(ranker, matrix)) is not None:
        is_scored_by_network = True
        base_scores = ranker.network.score_candidates(inputs)
        novelty_boost = ranker.novelty_boost
    else:  # untrained, or an input is missing, which `describe_ranker_mismatch` reports
        is_scored_by_network = False
        base_scores = compute_heuristic_scores(matrix)
        novelty_boost = 0.0
    switch_task()
    scores = apply_novelty_adjustment(base_scores, matrix.values, novelty_boost)
    scores += signals.urgency_boost
    apply_indirect_bonus(scores, matrix)
    switch_task()
    is_suppressed = apply_preference_adjustments(scores, matrix, signals)
    order = _filter_and_break_ties(
        (-scores).argsort(), scores, matrix.columns.keys, signals.is_near_duplicate
    )
    return ScoredCandidates(matrix, signals, scores, order, is_scored_by_network, is_suppressed)


@kernel
def _filter_and_break_ties(order: Ints, scores: Floats, keys: Keys, is_excluded: Mask) -> Ints:
    """Drop excluded candidates from `order` in place, and sort those with equal scores by key."""
    count = 0
    for candidate in order:
        if is_excluded[candidate]:
            continue
        position = count
        while position:
            previous = order[position - 1]
            if scores[previous] != scores[candidate] or keys[previous] <= keys[candidate]:
                break
            order[position] = previous
            position -= 1
        order[position] = candidate
        count += 1
    return order[:count]
