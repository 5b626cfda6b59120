"""Candidates that the user has already interacted with."""

import numpy as np

from recommender.core.context.event_weights import BID, MONTHS, WATCHED
from recommender.core.recommenders.hybrid.candidates.generator import CandidateGenerator
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Floats, Ints, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.top_k import select_top_indexes

_FREQUENT_COUNT = 150
_LATEST_COUNT = 40
_ENDING_COUNT = 20


class RevisitGenerator(CandidateGenerator):
    """The user's listings or their relistings: the latest, most frequent and soonest to end."""

    def generate_candidates(self, context: HybridContext) -> Ints:
        latest_rows = context.state.relist_chains.links.values.latest_row
        ends_at = context.index.mutable.ends_at
        chains = context.aggregates.chains
        return _select_revisits(chains.codes, chains.sums, latest_rows, context.allowed, ends_at)


@kernel
def _select_revisits(
    chains: Ints, sums: Floats, latest_rows: Ints, allowed: Mask, ends_at: Times
) -> Ints:
    """`sums` has the user's event weights, with a row for each of `chains`."""
    rows = np.empty(len(sums), np.int64)
    frequencies = np.empty(len(sums))
    urgencies = np.empty(len(sums))
    count = 0
    for group, row in enumerate(latest_rows[chains]):
        if allowed[row]:
            is_followed = sums[group, WATCHED] + sums[group, BID] > 0
            rows[count] = row
            frequencies[count] = sums[group, MONTHS]
            urgencies[count] = -ends_at[row] if is_followed else -np.inf
            count += 1
    if count <= _FREQUENT_COUNT:
        return rows[:count]
    frequent = select_top_indexes(frequencies[:count], _FREQUENT_COUNT)
    ending = select_top_indexes(urgencies[:count], _ENDING_COUNT)
    return np.concatenate((rows[:_LATEST_COUNT], rows[frequent], rows[ending]))
