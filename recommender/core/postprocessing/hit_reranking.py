"""Reorders the hits of a caller's own search engine for one user.

A hit's score is the sum of two log-odds: a prior from its position, and a personal gain from
`hybrid`. A hit with no tie to the user's history has no gain, so such hits keep their order.
"""

import numpy as np

from recommender.core.context.ranking_request import Ranking, Reason
from recommender.core.context.reason_kind import NON_PERSONALIZED_KINDS, ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.data import names
from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.encoding import encode_queries
from recommender.core.recommenders.hybrid.given_candidates import score_given_rows
from recommender.core.structures.arrays import Floats, Ints, Keys

ORIGINAL_ORDER_REASON = Reason(ReasonKind.ORIGINAL_ORDER, "In the site's own order")

_RANK_OFFSET = 5  # the prior of position `p`, from 0, is proportional to 1 / (p + _RANK_OFFSET)
_SUPPRESSION_PENALTY = 3.0


def rerank_hits(
    context: RequestContext, keys: Keys, query: str = "", recommender: str = names.DEFAULT_RERANK
) -> Ranking:
    """Return those of the distinct listing `keys` that `context` allows, best first.

    `query` is the search that found them. `recommender` is one of `names.RERANK`.
    """
    rows = context.index.get_rows(keys)
    positions = np.flatnonzero(rows >= 0)
    positions = positions[context.allowed[rows[positions]]]
    rows = rows[positions]
    scores = np.log(_RANK_OFFSET / (positions + _RANK_OFFSET))
    if recommender == names.ORIGINAL_ORDER or not len(rows) or not len(context.event_rows):
        return Ranking(recommender, rows, scores, [ORIGINAL_ORDER_REASON] * len(rows))

    scored = score_given_rows(context, rows)
    is_personal = np.array([reason.kind not in NON_PERSONALIZED_KINDS for reason in scored.reasons])
    # What `hybrid` gives a hit to which the user has no tie, or else the least relevant one
    baseline = scored.scores.min() if is_personal.all() else np.median(scored.scores[~is_personal])
    gains = np.maximum(scored.scores - baseline, 0) * (is_personal & ~scored.is_suppressed)
    if query:
        gains *= _compute_relative_coverages(context.index, rows, query)
    scores += gains - _SUPPRESSION_PENALTY * scored.is_suppressed
    order = np.argsort(-scores, kind="stable")
    reasons = [
        scored.reasons[hit] if has_gain else ORIGINAL_ORDER_REASON
        for hit, has_gain in zip(order.tolist(), (gains[order] > 0).tolist(), strict=True)
    ]
    return Ranking(recommender, rows[order], scores[order], reasons)


def _compute_relative_coverages(index: ListingIndex, rows: Ints, query: str) -> Floats:
    """Return the IDF of the terms of `query` in each title, relative to the best of `rows`.

    A user's interests then do not lift a hit that is beside the search above those that match it.
    If no title has a term, every hit gets 1.
    """
    titles = index.title_terms.row_terms.take_rows(rows)
    is_matched = (titles.codes[:, None] == encode_queries(index, [query]).codes).any(axis=1)
    weights = index.vocabulary.get_idf(titles.codes) * is_matched
    coverages = np.bincount(titles.row_indexes, weights, len(rows))
    return coverages / coverages.max() if coverages.any() else np.ones(len(rows))
