"""The stages of a `hybrid` request: generate candidates, score, re-rank, backfill and explain."""

from time import perf_counter
from typing import ClassVar

import numpy as np

from recommender.core.context.ranking_request import Ranking
from recommender.core.context.request_context import RequestContext
from recommender.core.model.model import Model, TrainedArrays
from recommender.core.recommenders.base import TrainingContext, TrainingRequirements
from recommender.core.recommenders.hybrid.candidates.generation import (
    build_hybrid_context,
    generate_candidates,
    merge_candidates,
)
from recommender.core.recommenders.hybrid.candidates.generator import NO_CANDIDATES
from recommender.core.recommenders.hybrid.candidates.registry import POST_PURCHASE
from recommender.core.recommenders.hybrid.ranking.backfill import backfill_selection
from recommender.core.recommenders.hybrid.ranking.explanations import explain_candidates
from recommender.core.recommenders.hybrid.ranking.scoring import score_candidates
from recommender.core.structures.interleaving import switch_task

HYBRID = "hybrid"


class HybridRecommender:
    """The two-stage `Recommender`. It fills its own ranking, within the re-ranking constraints."""

    requirements: ClassVar = TrainingRequirements(ranker=True)

    def __init__(self, name: str) -> None:
        self.name = name

    def train(self, context: TrainingContext) -> TrainedArrays:
        return {}

    def is_trained(self, model: Model) -> bool:
        return True  # without a network, the heuristic ranker scores the candidates

    def recommend(self, context: RequestContext, count: int) -> Ranking:
        return recommend_hybrid(context, count)


def recommend_hybrid(request: RequestContext, size: int) -> Ranking:
    """Return up to `size` listings, each scored by its softmax probability among the candidates."""
    start_time = perf_counter()
    context = build_hybrid_context(request)
    rows_by_generator = generate_candidates(context)
    rows = merge_candidates(rows_by_generator)
    retrieval_seconds = perf_counter() - start_time
    if not len(rows):
        return Ranking(HYBRID, rows, np.zeros(0), [], retrieval_seconds)

    post_purchase_rows = rows_by_generator.get(POST_PURCHASE, NO_CANDIDATES)
    switch_task()
    scored = score_candidates(context, rows, post_purchase_rows)
    switch_task()
    selection = scored.rerank(size)
    if len(selection) < size:
        scored, selection = backfill_selection(scored, selection, size, post_purchase_rows)

    switch_task()
    odds = np.exp(scored.scores - scored.scores.max())
    probabilities = odds[selection] / odds.sum()
    reasons = explain_candidates(scored, selection)
    candidate_count = max(len(rows), len(selection))
    selected_rows = scored.matrix.rows[selection]
    return Ranking(
        HYBRID, selected_rows, probabilities, reasons, retrieval_seconds, candidate_count
    )
