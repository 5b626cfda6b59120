"""Greedy re-ranking under slot quotas, a cap for each seller, de-duplication and variety."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.seller_limit import PAGE_SIZE, compute_seller_cap
from recommender.core.recommenders.hybrid.ranking.redundancy import (
    CopyCounts,
    RedundancyInputs,
    compute_copy_penalty,
    create_copy_counts,
    is_same_kind,
)
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import jit_helper, jit_inline, kernel
from recommender.core.structures.grouped_sums import find_first_occurrences


class SlotQuotas(NamedTuple):
    """Kinds of listing that the first page must include. If several are due, the first wins."""

    quota_scores: Floats  # (quota_count, candidate_count); -inf if the candidate does not qualify
    # (quota_count, slot_count): where each listing of the quota is due, as a fraction of the page
    max_positions: Floats


class DiversityConstraints(NamedTuple):
    """Each array has shape (candidate_count,)."""

    sellers: Ints  # negative if unknown, and then not capped
    duplicate_keys: Keys  # candidates with equal keys share one slot
    is_exempt: Mask  # from both constraints
    seller_share: float  # the largest fraction of a page for one seller


class _SelectionState(NamedTuple):
    """By candidate. Sellers and products are identified by the index of their first candidate."""

    seller_ids: Ints  # -1 if the candidate is not capped
    product_ids: Ints  # -1 if the candidate is not de-duplicated
    seller_slots: Ints  # by seller id: those that remain on the current page
    is_product_used: Mask
    is_selected: Mask


class _Page(NamedTuple):
    candidates: Ints  # selected so far
    length: int  # when complete
    previous: int  # the last selected candidate, on this page or the one before, or -1
    is_run_full: bool  # whether the next candidate must be of another kind than that one
    copies: CopyCounts


@kernel
def rerank_candidates(
    order: Ints,
    size: int,
    quotas: SlotQuotas,
    constraints: DiversityConstraints,
    redundancy: RedundancyInputs,
) -> Ints:
    """Select `size` of the candidate indexes in `order`, which is sorted best first.

    The result is shorter if every remaining candidate would violate a constraint.
    """
    sellers, duplicate_keys, is_exempt, seller_share = constraints
    seller_ids = find_first_occurrences(sellers.astype(np.int64))
    product_ids = find_first_occurrences(duplicate_keys)
    state = _create_selection_state(sellers, seller_ids, product_ids, is_exempt)
    copies = create_copy_counts(redundancy.titles)
    quota_scores = quotas.quota_scores
    pending_quotas = SlotQuotas(quota_scores, quotas.max_positions.copy())
    quota_counts = np.zeros(len(quota_scores), np.int64)
    run_penalties = redundancy.run_penalties
    selection = np.empty(size, np.int64)
    page_length = 0
    cursor = 0
    run_length = 0  # of the listings of one kind that end the selection
    has_variety = True

    for position in range(size):
        page_position = position % PAGE_SIZE
        if page_position == 0:
            page_length = min(PAGE_SIZE, size - position)
            state.seller_slots[:] = compute_seller_cap(page_length, seller_share)
            copies.compared_counts[:] = 0
            copies.copy_counts[:] = 0
            cursor = 0
        previous = selection[position - 1] if position else -1
        run_penalty = run_penalties[min(run_length, len(run_penalties) - 1)] * has_variety
        is_run_full = run_penalty > 0 and run_length >= len(run_penalties) - 1
        page_candidates = selection[position - page_position : position]
        page = _Page(page_candidates, page_length, previous, is_run_full, copies)
        best = -1
        if position < PAGE_SIZE:
            best = _select_due(state, redundancy, page, order, pending_quotas, quota_counts)
        if best < 0:
            while cursor < len(order) and not _is_eligible(state, order[cursor]):
                cursor += 1
            if cursor == len(order):
                return selection[:position]
            best = _select_best(state, redundancy, page, order[cursor:], run_penalty)
            if is_run_full and is_same_kind(redundancy, previous, best):
                has_variety = False  # as under a narrow filter, so the full scan is not repeated

        run_length = run_length + 1 if position and is_same_kind(redundancy, previous, best) else 1
        selection[position] = best
        state.is_selected[best] = True
        state.is_product_used[product_ids[best]] = True
        state.seller_slots[seller_ids[best]] -= 1
        for quota in range(len(quota_counts)):
            quota_counts[quota] += quota_scores[quota, best] > -np.inf
    return selection


@jit_helper
def _create_selection_state(
    sellers: Ints, seller_ids: Ints, product_ids: Ints, is_exempt: Mask
) -> _SelectionState:
    count = len(sellers)
    state = _SelectionState(
        seller_ids=seller_ids.copy(),
        product_ids=product_ids.copy(),
        seller_slots=np.zeros(count, np.int64),
        is_product_used=np.zeros(count, np.bool_),
        is_selected=np.zeros(count, np.bool_),
    )
    for candidate in range(count):
        if is_exempt[candidate]:  # it reserves its product's one slot
            state.is_product_used[product_ids[candidate]] = True
            state.product_ids[candidate] = -1
        if is_exempt[candidate] or sellers[candidate] < 0:
            state.seller_ids[candidate] = -1
    return state


@jit_inline
def _is_eligible(state: _SelectionState, candidate: int) -> bool:
    seller = state.seller_ids[candidate]
    product = state.product_ids[candidate]
    is_capped = (seller >= 0) & (state.seller_slots[seller] <= 0)
    is_duplicate = (product >= 0) & state.is_product_used[product]
    return not (state.is_selected[candidate] | is_capped | is_duplicate)


@jit_helper
def _select_due(
    state: _SelectionState,
    redundancy: RedundancyInputs,
    page: _Page,
    order: Ints,
    quotas: SlotQuotas,
    quota_counts: Ints,
) -> int:
    """Return the best candidate of the first quota that is due and not yet met, or -1.

    Each slot that comes due is removed from `quotas.max_positions`, unless it would extend a full
    run. It then stays due, except in the first quota, whose positions are guaranteed.
    """
    quota_scores, due_positions = quotas
    for quota in range(len(due_positions)):
        for slot in range(due_positions.shape[1]):
            if due_positions[quota, slot] * page.length > len(page.candidates):
                continue
            best = -1
            best_score = -np.inf
            for rank in range(len(order) if quota_counts[quota] <= slot else 0):
                candidate = order[rank]
                score = quota_scores[quota, candidate]
                if score > best_score and _is_eligible(state, candidate):
                    score -= compute_copy_penalty(
                        redundancy, page.copies, page.candidates, candidate
                    )
                    if score > best_score:
                        best = candidate
                        best_score = score
            is_postponable = best >= 0 and quota > 0 and page.is_run_full
            if is_postponable and is_same_kind(redundancy, page.previous, best):
                continue
            due_positions[quota, slot] = np.inf
            if best >= 0:
                return best
    return -1


@jit_helper
def _select_best(
    state: _SelectionState,
    redundancy: RedundancyInputs,
    page: _Page,
    order: Ints,
    run_penalty: float,
) -> int:
    """Return the eligible candidate with the best score after penalties. `order[0]` is eligible."""
    best = order[0]
    best_score = -np.inf
    for candidate in order:
        score = redundancy.scores[candidate]
        if score <= best_score:
            break
        is_suppressed = len(redundancy.is_suppressed) > 0 and redundancy.is_suppressed[candidate]
        if not _is_eligible(state, candidate) or (is_suppressed and candidate != order[0]):
            continue
        if run_penalty and is_same_kind(redundancy, page.previous, candidate):
            score -= run_penalty
        if score > best_score and state.product_ids[candidate] >= 0:
            score -= compute_copy_penalty(redundancy, page.copies, page.candidates, candidate)
        if score > best_score:
            best = candidate
            best_score = score
        if score == redundancy.scores[candidate] and best == candidate:
            break  # it has no penalty, and `order` prefers it to the rest
    return int(best)
