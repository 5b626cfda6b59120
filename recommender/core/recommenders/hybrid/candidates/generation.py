"""Runs the registered candidate generators for one request."""

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import SESSION_GAP
from recommender.core.recommenders.hybrid.candidates.registry import (
    CANDIDATE_GENERATORS,
    list_disabled_generators,
)
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Ints
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.interleaving import switch_task


def build_hybrid_context(request: RequestContext) -> HybridContext:
    """Return the context for serving `request`, with the generators that its ranker enables."""
    return HybridContext(request, list_disabled_generators(request.state.model.ranker))


def generate_candidates(context: HybridContext) -> dict[str, Ints]:
    """Return the rows of each generator that applies, by name. They may include -1."""
    event_ages = context.aggregates.event_weights.ages
    has_history = len(event_ages) > 0
    is_session_active = has_history and event_ages.item(0) < SESSION_GAP
    rows_by_generator = {}
    for name, generator in CANDIDATE_GENERATORS.named_generators:
        is_disabled = name in context.disabled_generators
        if is_disabled and not CANDIDATE_GENERATORS.pruning_policies[name].runs_during_session:
            continue
        switch_task()  # whatever the user, so that the requests of a batch stay in step
        if generator.requires_history and not has_history:
            continue
        if is_disabled and not is_session_active:
            continue
        rows_by_generator[name] = generator.generate_candidates(context)
    return rows_by_generator


def merge_candidates(rows_by_generator: dict[str, Ints]) -> Ints:
    """Return the distinct rows, in order of first occurrence and without -1."""
    return deduplicate_codes(np.concatenate(list(rows_by_generator.values())))
