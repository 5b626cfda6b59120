"""The interface of a candidate generator."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Ints

NO_CANDIDATES: Ints = np.zeros(0, np.int64)


@dataclass(frozen=True)
class PruningPolicy:
    """Makes a generator optional: training disables it unless it raises validation recall."""

    cost_rank: int  # training tries to disable the generator with the highest rank first
    # Extra relative gain in recall that it must show, if its model takes memory for each listing.
    min_gain_per_listing: float = 0.0
    runs_during_session: bool = False  # even if disabled, while the user's session is active
    runs_untrained: bool = True  # False if fixed weights cannot rank its candidates


class CandidateGenerator(Protocol):
    """Retrieves candidates for one request. Subclass it, and add it to `candidates.registry`."""

    requires_history: bool = True  # skipped for a user without events
    pruning: PruningPolicy | None = None  # None: training never disables it

    def generate_candidates(self, context: HybridContext) -> Ints:
        """Return index rows, all of which must be set in `context.allowed`.

        Duplicates and -1 are ignored. It must also work with an untrained model.
        """
        ...
