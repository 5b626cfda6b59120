"""Candidates retrieved by the similarity of photos."""

from recommender.core.context.photo_search import search_photos
from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Ints

_QUERY_COUNT = 3
_MATCHES_PER_PHOTO = 10


class SimilarPhotoGenerator(CandidateGenerator):
    """Listings that look like the last few that the user interacted with."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        if not len(context.index.photos):
            return NO_CANDIDATES
        vectors, events = context.recent_photos
        if not len(events):
            return NO_CANDIDATES
        categories = context.index.content.category[
            context.request.event_rows[events[:_QUERY_COUNT]]
        ]
        scope = context.build_scope(categories)
        return search_photos(context.index, vectors[:_QUERY_COUNT], scope, _MATCHES_PER_PHOTO)
