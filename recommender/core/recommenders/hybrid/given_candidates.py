"""Scores listings that a caller has chosen, instead of generated candidates."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.ranking_request import Reason
from recommender.core.context.request_context import RequestContext
from recommender.core.recommenders.hybrid.candidates.generation import build_hybrid_context
from recommender.core.recommenders.hybrid.candidates.generator import NO_CANDIDATES
from recommender.core.recommenders.hybrid.ranking.explanations import explain_candidates
from recommender.core.recommenders.hybrid.ranking.scoring import score_candidates
from recommender.core.structures.arrays import Floats, Ints, Mask


class ScoredRows(NamedTuple):
    """Parallel to the given rows."""

    scores: Floats  # log-odds
    reasons: list[Reason]
    is_suppressed: Mask  # like a listing that the user won or dismissed


def score_given_rows(request: RequestContext, rows: Ints) -> ScoredRows:
    """Score and explain `rows`, which must be distinct and not empty."""
    scored = score_candidates(build_hybrid_context(request), rows, NO_CANDIDATES)
    is_suppressed = np.ones(len(rows), bool)
    is_suppressed[scored.order] = False
    if scored.is_suppressed is not None:
        is_suppressed |= scored.is_suppressed
    reasons = explain_candidates(scored, np.arange(len(rows)))
    return ScoredRows(scored.scores, reasons, is_suppressed)
