"""Slot quotas that give each of the user's interests its share of new listings."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.seller_limit import PAGE_SIZE
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.interests.allocation import MAX_SLOTS_PER_INTEREST
from recommender.core.recommenders.hybrid.interests.matching import match_interests
from recommender.core.recommenders.hybrid.interests.similarity import (
    MIN_SIMILARITY,
    SAME_CATEGORY_BONUS,
    compare_categories,
)
from recommender.core.recommenders.hybrid.ranking.indirect_adjustments import (
    admit_best_synonym,
    assign_indirect_matches,
)
from recommender.core.recommenders.hybrid.ranking.reranking import SlotQuotas
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_helper, kernel

_LAST_DUE_POSITION = 0.8  # as a fraction of the page; it leaves room for quotas that collide
_MAX_SLOT_SPACING = 2  # positions; a few slots then leave the top of the page to the ranker
_SIMILARITY_WEIGHT = 2.0  # log-odds; prefers an interest's typical listings to marginal ones


class _InterestCandidates(NamedTuple):
    order: Ints
    scores: Floats
    chain_groups: Ints  # -1 for a candidate that is new to the user
    interests: Ints
    similarities: Floats
    categories: Ints


def add_interest_quotas(
    quotas: SlotQuotas, matrix: FeatureMatrix, scores: Floats, order: Ints, size: int
) -> SlotQuotas:
    """Return `quotas`, followed by one for each interest with slots, scaled to a list of `size`.

    `order` holds the indexes of the eligible candidates, best first.
    """
    context = matrix.context
    if not context.interest_slots or not len(order):
        return quotas
    categories = matrix.columns.categories
    interests, similarities = match_interests(context, matrix.columns.titles, categories)
    assign_indirect_matches(interests, similarities, matrix)
    chain_groups = matrix.history_matches.chain_groups
    candidates = _InterestCandidates(
        order, scores, chain_groups, interests, similarities, categories
    )
    allocation = np.array(context.interest_slots, np.float64)
    page_length = min(size, PAGE_SIZE)
    extended_quotas = SlotQuotas(
        *_append_quotas(quotas, candidates, allocation, context.interests.categories, page_length)
    )
    admit_best_synonym(extended_quotas.quota_scores[len(quotas.quota_scores)], scores, matrix)
    return extended_quotas


@kernel
def _append_quotas(
    quotas: SlotQuotas,
    candidates: _InterestCandidates,
    allocation: Floats,
    interest_categories: Ints,
    page_length: int,
) -> tuple[Floats, Floats]:
    """Return the fields of SlotQuotas. Each row of `allocation` is an InterestSlots."""
    order, scores = candidates.order, candidates.scores
    first_quota = len(quotas.max_positions)
    quota_count = first_quota + len(allocation)
    quota_scores = np.full((quota_count, len(scores)), -np.inf)
    max_positions = np.full((quota_count, MAX_SLOTS_PER_INTEREST), np.inf)
    for quota in range(first_quota):
        for candidate in range(len(scores)):
            quota_scores[quota, candidate] = quotas.quota_scores[quota, candidate]
        for slot in range(quotas.max_positions.shape[1]):
            max_positions[quota, slot] = quotas.max_positions[quota, slot]

    last_page_score = scores[order[min(PAGE_SIZE, len(order)) - 1]]
    slot_counts = np.zeros(len(allocation), np.int64)
    for index in range(len(allocation)):
        interest = int(allocation[index, 0])
        slot_counts[index] = int(np.ceil(allocation[index, 1] * page_length / PAGE_SIZE))
        _score_matches(
            quota_scores[first_quota + index],
            candidates,
            (interest, interest_categories[interest]),
            slot_counts[index],
            last_page_score - allocation[index, 2],
        )
    _schedule_slots(max_positions[first_quota:], slot_counts, page_length)
    return quota_scores, max_positions


@jit_helper
def _score_matches(
    output: Floats,
    candidates: _InterestCandidates,
    interest_and_category: tuple[int, int],
    slot_count: int,
    min_score: float,
) -> None:
    """Write the quota score of each new candidate of one interest that reaches `min_score`."""
    order, scores, chain_groups, interests, similarities, categories = candidates
    interest, category = interest_and_category
    # Listings that share only the category qualify if too few share a term as well.
    for min_similarity in (MIN_SIMILARITY, SAME_CATEGORY_BONUS):
        match_count = 0
        for candidate in order:
            similarity = similarities[candidate]
            if interests[candidate] != interest or similarity < min_similarity:
                continue
            is_new = chain_groups[candidate] < 0
            if is_new and compare_categories(category, categories[candidate]) >= 0:
                match_count += 1
                if scores[candidate] >= min_score:
                    output[candidate] = scores[candidate] + _SIMILARITY_WEIGHT * similarity
        if match_count >= slot_count:
            return


@jit_helper
def _schedule_slots(max_positions: Floats, slot_counts: Ints, page_length: int) -> None:
    """Space the slots evenly up to the last due position, with the interests in turn."""
    total_count = 0
    for slot_count in slot_counts:
        total_count += slot_count
    last_position = int(_LAST_DUE_POSITION * page_length)
    span = min(last_position, _MAX_SLOT_SPACING * total_count)
    remaining_count = total_count
    for slot in range(MAX_SLOTS_PER_INTEREST):
        for index, slot_count in enumerate(slot_counts):
            if slot < slot_count:
                remaining_count -= 1
                position = max(last_position - span * remaining_count // total_count, 1)
                max_positions[index, slot] = (position - 0.5) / page_length
