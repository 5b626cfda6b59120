"""Credits matches by description or synonym, which no feature of a ranker describes."""

from collections.abc import Iterator

from recommender.core.context.ranking_request import Reason
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.interests.indirect_matches import IndirectMatch
from recommender.core.recommenders.hybrid.interests.similarity import MIN_SIMILARITY
from recommender.core.structures.arrays import Floats, Ints

_MAX_BONUS = 2.5  # log-odds; fixed weights give 2.9 to a title that equals the user's


def apply_indirect_bonus(scores: Floats, matrix: FeatureMatrix) -> None:
    """Add to `scores` about what the same match in the title would."""
    for candidate, match in _iterate_matches(matrix):
        scores[candidate] += _MAX_BONUS * match.similarity


def assign_indirect_matches(interests: Ints, similarities: Floats, matrix: FeatureMatrix) -> None:
    """Update the results of `match_interests`, so that each match can take its interest's slots."""
    for candidate, match in _iterate_matches(matrix):
        if interests[candidate] == match.interest or similarities[candidate] < MIN_SIMILARITY:
            interests[candidate] = match.interest
            similarities[candidate] = max(similarities[candidate], match.similarity, MIN_SIMILARITY)


def admit_best_synonym(quota_scores: Floats, scores: Floats, matrix: FeatureMatrix) -> None:
    """Qualify one match by synonym for `quota_scores`, the strongest interest's, at any score."""
    interest = matrix.context.interest_slots[0].interest
    candidates = [
        candidate
        for candidate, match in _iterate_matches(matrix)
        if match.interest == interest and not match.is_described
    ]
    if candidates:
        best = max(candidates, key=scores.item)
        quota_scores[best] = max(quota_scores[best], scores[best])


def explain_indirect_match(context: HybridContext, match: IndirectMatch) -> Reason:
    """Quote the newest event of the interest that has the matched term."""
    event = next(
        event
        for event, interest in enumerate(context.interests.event_interests.tolist())
        if interest == match.interest
        and match.term_code in context.event_terms.get_row(event).tolist()
    )
    prefix = "Its description matches" if match.is_described else "Like"
    return context.request.build_similarity_reason(event, prefix=prefix)


def _iterate_matches(matrix: FeatureMatrix) -> Iterator[tuple[int, IndirectMatch]]:
    """Yield the candidate index of each match that is not a relisting of a seen listing."""
    for row, match in matrix.context.indirect_matches.items():
        for candidate in (matrix.rows == row).nonzero()[0].tolist():
            if matrix.history_matches.chain_groups.item(candidate) < 0:
                yield candidate, match
