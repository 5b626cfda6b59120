"""Candidate retrieval: listings that satisfy the recall expression, then the most similar rest."""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.retrieval.encoded_query import TERM_KIND, EncodedQuery
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Array, Floats, Ints, Keys, Mask
from recommender.core.structures.bits import count_bits
from recommender.core.structures.compiled import jit_helper, jit_inline, kernel
from recommender.core.structures.postings import (
    Postings,
    find_lower_bound,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.top_k import insert_top_k

UNLIMITED = 1 << 40
# The retrieval score is the sum of an estimated similarity, at most 1, and these two bonuses.
_RECALL_BONUS = 1024.0  # for satisfying the recall expression; exceeds the rest of any score
_BOOST_BONUS = 8.0  # for having every boosting factor
_OTHER_TERM_WEIGHT = 0.75  # assumed of an unshared title term, relative to the heaviest feature
_BLOCK_SIZE = 1 << 13  # rows accumulated at a time, so that the accumulators stay in CPU cache
_SENTINEL = 2**31 - 1  # terminates each postings list
_WEIGHT_COLUMN = 0
_BOOST_COLUMN = 1


class RetrievalResult(NamedTuple):
    rows: Ints  # by descending retrieval score
    is_recalled: Mask  # whether each row satisfies the recall expression
    truncated_mask: int  # bit i is set if the postings of feature i were not read in full


class ScanLimits(NamedTuple):
    """How much of the index one scan may read."""

    max_rows: int  # returned
    max_postings: int = UNLIMITED  # read
    exempt_mask: int = 0  # bit i is set if the postings of feature i are never truncated
    category_code: int = -1  # truncated postings keep the rows around this category


class _IndexArrays(NamedTuple):
    postings_by_kind: tuple[Postings, Postings, Postings]  # terms, attributes, categories
    title_offsets: Ints
    keys: Keys


class _PostingsCursors(NamedTuple):
    rows: Ints  # the non-empty postings lists, concatenated, each followed by _SENTINEL
    positions: Ints  # by list: the index in `rows` of its next posting
    entries: Ints  # by list: its entry in the EncodedQuery


class _Accumulators(NamedTuple):
    """What each row of the current block has matched, by offset in the block."""

    masks: Ints
    sums: Floats  # (_BLOCK_SIZE, 2): _WEIGHT_COLUMN and _BOOST_COLUMN
    hit_offsets: Array  # the offsets with a non-zero mask


def retrieve_candidates(
    index: ListingIndex,
    query: EncodedQuery,
    boost_shares: Floats,
    conjunctions: Ints,
    allowed: Mask,
    limits: ScanLimits,
) -> RetrievalResult:
    """Return the top `limits.max_rows` rows that match `query` and are `allowed`.

    `boost_shares` has one value for each feature, and sums to at most 1. `conjunctions` has a
    feature bitmask for each conjunction of the recall expression.
    """
    arrays = _IndexArrays(
        (index.title_terms.postings, index.facets.postings, index.category_postings),
        index.title_terms.offsets.values,
        index.content.key,
    )
    rows, scores, truncated_mask = _scan_postings(
        arrays, query, boost_shares, conjunctions, allowed, limits
    )
    return RetrievalResult(rows, scores >= _RECALL_BONUS, truncated_mask)


@kernel
def _scan_postings(
    index: _IndexArrays,
    query: EncodedQuery,
    boost_shares: Floats,
    conjunctions: Ints,
    allowed: Mask,
    limits: ScanLimits,
) -> tuple[Ints, Floats, int]:
    """Return the top rows, their retrieval scores, and the mask of truncated features."""
    postings_by_kind, title_offsets, keys = index
    term_postings, _, category_postings = postings_by_kind
    # Entry i has its base postings in list 2 * i, and its tail postings in list 2 * i + 1.
    lists = [term_postings.rows[:0]] * (2 * len(query.codes))
    term_mask = 0
    for entry, code in enumerate(query.codes):
        postings = postings_by_kind[query.kinds[entry]]
        lists[2 * entry] = get_base_rows(postings, code)
        lists[2 * entry + 1] = get_tail_rows(postings, code)
        term_mask |= np.int64(query.kinds[entry] == TERM_KIND) << query.feature_indexes[entry]
    category_rows = get_base_rows(category_postings, limits.category_code)
    truncated_mask = _truncate_lists(lists, query.feature_indexes, category_rows, len(keys), limits)

    top_rows = np.full(limits.max_rows, -1, np.int64)
    top_scores = np.zeros(limits.max_rows)
    threshold = 0.0
    weights = query.feature_weights
    total_weight = weights.sum()
    other_term_share = _OTHER_TERM_WEIGHT * weights.max() / total_weight if len(weights) else 0.0
    masks = np.zeros(_BLOCK_SIZE, np.int64)
    sums = np.zeros((_BLOCK_SIZE, 2), np.float32)
    hit_offsets = np.empty(_BLOCK_SIZE + 1, np.uint32)
    accumulators = _Accumulators(masks, sums, hit_offsets)
    cursors = _concatenate_lists(lists)
    block_start = 0
    while block_start < len(keys):
        hit_count, next_row = _accumulate_block(
            cursors, block_start, query, boost_shares, accumulators
        )
        for offset in hit_offsets[:hit_count]:
            mask = masks[offset]
            weight_share = sums[offset, _WEIGHT_COLUMN] / total_weight  # >= the similarity
            score = np.float64(sums[offset, _BOOST_COLUMN])
            masks[offset] = 0
            sums[offset, _WEIGHT_COLUMN] = 0
            sums[offset, _BOOST_COLUMN] = 0
            if not weight_share or _RECALL_BONUS + score + weight_share < threshold:
                continue
            row = block_start + offset
            score += _RECALL_BONUS * _matches_any_conjunction(mask, conjunctions)
            if score + weight_share < threshold or not allowed[row]:
                continue
            # Estimate the similarity without reading the title's other terms.
            title_length = title_offsets[row + 1] - title_offsets[row]
            other_term_count = title_length - count_bits(mask & term_mask)
            score += weight_share / (1 + other_term_count * other_term_share)
            if score >= threshold:
                threshold = insert_top_k(top_rows, top_scores, keys, row, score)
        block_start = next_row
    size = np.count_nonzero(top_rows >= 0)
    return top_rows[:size], top_scores[:size], truncated_mask


@jit_helper
def _truncate_lists(
    lists: list[Ints],
    feature_indexes: Ints,
    category_rows: Ints,
    row_count: int,
    limits: ScanLimits,
) -> int:
    """Truncate the longest `lists` in place, and return the mask of the affected features.

    A base list keeps the rows around `category_rows`, and a tail list keeps its newest rows.
    """
    lengths = np.empty(len(lists), np.int64)
    for list_index, rows in enumerate(lists):
        lengths[list_index] = len(rows)
    max_length = _compute_max_list_length(lengths, limits.max_postings)
    base_center = row_count
    size = len(category_rows)
    if size:
        # The base is sorted by category, then by time, so this is among the category's newest.
        base_center = category_rows[max(size // 2, size - max_length // 2 - 1)]
    truncated_mask = 0
    for list_index in range(len(lists)):
        feature = feature_indexes[list_index // 2]
        if len(lists[list_index]) > max_length and not limits.exempt_mask >> feature & 1:
            center = row_count if list_index % 2 else base_center
            lists[list_index] = _slice_around(lists[list_index], center, max_length)
            truncated_mask |= 1 << feature
    return truncated_mask


@jit_helper
def _compute_max_list_length(lengths: Ints, budget: int) -> int:
    """Return the largest cap on `lengths` that keeps their sum within `budget`, at least 1."""
    ascending = np.sort(lengths)
    for position in range(len(ascending)):
        remaining_count = len(ascending) - position
        if ascending[position] * remaining_count > budget:
            return max(1, budget // remaining_count)
        budget -= ascending[position]
    return UNLIMITED


@jit_inline
def _slice_around(rows: Ints, center_row: int, count: int) -> Ints:
    start = max(0, min(find_lower_bound(rows, center_row) - count // 2, len(rows) - count))
    return rows[start : start + count]


@jit_helper
def _concatenate_lists(lists: list[Ints]) -> _PostingsCursors:
    """Copy `lists` into one array, which is faster to iterate over than a list of arrays."""
    size = 0
    list_count = 0
    for postings in lists:
        size += len(postings) + 1
        list_count += len(postings) > 0
    rows = np.empty(size, np.int32)
    positions = np.empty(list_count, np.int64)
    entries = np.empty(list_count, np.int64)
    start = 0
    list_count = 0
    for list_index, postings in enumerate(lists):
        if len(postings):
            for offset in range(len(postings)):
                rows[np.uint64(start + offset)] = postings[np.uint64(offset)]
            rows[start + len(postings)] = _SENTINEL
            positions[list_count] = start
            entries[list_count] = list_index // 2
            start += len(postings) + 1
            list_count += 1
    return _PostingsCursors(rows, positions, entries)


@jit_helper
def _accumulate_block(
    cursors: _PostingsCursors,
    block_start: int,
    query: EncodedQuery,
    boost_shares: Floats,
    accumulators: _Accumulators,
) -> tuple[int, int]:
    """Add the postings of one block to `accumulators`, and advance `cursors` past them.

    Return the number of rows hit, and the smallest row that remains in any list.
    """
    rows, positions, entries = cursors
    masks, sums, hit_offsets = accumulators
    hit_count = 0
    next_row = _SENTINEL
    for list_index, entry in enumerate(entries):
        position = positions[list_index]
        feature = query.feature_indexes[entry]
        bit = 1 << feature
        weight = query.feature_weights[feature] * query.match_strengths[entry]
        boost_strength = (1 + query.match_strengths[entry]) / 2  # exact forms come first
        boost = _BOOST_BONUS * boost_shares[feature] * boost_strength
        while rows[np.uint64(position)] < block_start + _BLOCK_SIZE:
            offset = np.uint32(rows[np.uint64(position)] - block_start)
            mask = masks[offset]
            hit_offsets[np.uint64(hit_count)] = offset
            hit_count += mask == 0  # a branch-free append of a first hit
            position += 1
            if not mask & bit:
                masks[offset] = mask | bit
                sums[offset, _WEIGHT_COLUMN] += weight
                sums[offset, _BOOST_COLUMN] += boost
        positions[list_index] = position
        next_row = min(next_row, rows[np.uint64(position)])
    return hit_count, next_row


@jit_inline
def _matches_any_conjunction(mask: int, conjunctions: Ints) -> bool:
    is_match = False
    for position in range(len(conjunctions)):
        is_match |= mask & conjunctions[position] == conjunctions[position]
    return is_match
