"""Candidates retrieved by their descriptions, or by a synonym in their titles."""

import numpy as np

from recommender.core.recommenders.hybrid.candidates.generator import (
    NO_CANDIDATES,
    CandidateGenerator,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Ints


class IndirectMatchGenerator(CandidateGenerator):
    """Unseen listings of the user's interests that a search of titles would miss."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        matches = context.indirect_matches
        return np.fromiter(matches, np.int64) if matches else NO_CANDIDATES
