"""A user's interests in readable form, for the admin and for evaluation."""

from dataclasses import dataclass

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.recommenders.hybrid.interests.matching import match_interests
from recommender.core.recommenders.hybrid.interests.similarity import MIN_SIMILARITY
from recommender.core.structures.arrays import Ints
from recommender.core.structures.top_k import select_top_indexes

_TERM_COUNT = 5


@dataclass(frozen=True)
class InterestDescription:
    share: float  # of the user's decayed activity; minor interests hold the remainder
    is_lasting: bool  # False for a passing interest
    slot_count: int  # the most that `hybrid` reserves for it in a page of 20
    category_id: str  # empty if unknown
    terms: list[str]  # by descending weight
    events: list[int]  # as `RequestContext` indexes them, newest first


class InterestProfile:
    """The interests that `hybrid` derives from the history of `request`, by descending share."""

    def __init__(self, request: RequestContext) -> None:
        self._context = HybridContext(request)

    def __len__(self) -> int:
        return len(self._context.interests.shares)

    def describe_interests(self) -> list[InterestDescription]:
        return list(map(self._describe_interest, range(len(self))))

    def assign_rows(self, rows: Ints) -> Ints:
        """Return the index of the interest to which each of `rows` belongs, or -1."""
        index = self._context.index
        titles = index.title_terms.row_terms.take_rows(rows)
        interests, similarities = match_interests(
            self._context, titles, index.content.category[rows]
        )
        return np.where(similarities >= MIN_SIMILARITY, interests, -1)

    def _describe_interest(self, interest: int) -> InterestDescription:
        context = self._context
        interests = context.interests
        weights = interests.centroids[:, interest].astype(np.float64)
        codes = context.term_profile.codes
        term_strings = context.index.title_terms.terms
        # A query term that no title has gets a temporary code, without a string.
        weights[(weights == 0) | (codes >= len(term_strings))] = -np.inf
        slot_counts = {slots.interest: slots.slot_count for slots in context.interest_slots}
        return InterestDescription(
            share=interests.shares.item(interest),
            is_lasting=interests.is_lasting.item(interest),
            slot_count=slot_counts.get(interest, 0),
            category_id=context.index.taxonomy.get_id(max(interests.categories.item(interest), 0)),
            terms=term_strings.get_strings(codes[select_top_indexes(weights, _TERM_COUNT)]),
            events=np.flatnonzero(interests.event_interests == interest).tolist(),
        )
