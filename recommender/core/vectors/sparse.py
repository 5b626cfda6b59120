"""Exact TF-IDF cosine search, term at a time over the inverted index."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import SearchScope
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.postings import (
    PostingArrays,
    Postings,
    get_base_range,
    get_tail_range,
)
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.top_k import insert_top_k
from recommender.core.vectors.vector_space import NearestNeighbors

_BLOCK_SIZE = 1 << 13  # rows accumulated at a time, so that the accumulators stay in the CPU cache
_DENSE_ROWS_PER_POSTING = 5  # a block with fewer rows for each posting is scanned in full
_SCAN_BATCH_SIZE = 64  # rows
_MIN_COSINE = 2.0**-100  # excludes the rows that have none of the terms

# Plain tuples, because numba takes microseconds to find the type of a named one.
# IDF by term code; inverse norm, category and key by row; the first row of the tail
type _IndexArrays = tuple[Floats, Floats, Ints, Keys, int]
type _ScopeArrays = tuple[Mask, Ints, Mask]  # `allowed`, `spans` and `category_mask`


@dataclass(frozen=True)
class SparseSpace:
    """A `VectorSpace` with one dimension for each term."""

    index: ListingIndex

    def sum_cosines(self, queries: RaggedArray) -> Floats:
        weights = self.index.vocabulary.compute_unit_weights(queries)
        term_indexes = np.unique(queries.codes, return_inverse=True)[1]
        products = weights * np.bincount(term_indexes, weights)[term_indexes]
        sums = np.bincount(queries.row_indexes, products, minlength=queries.row_count)
        return sums.astype(np.float64)

    def search_texts(
        self, queries: RaggedArray, scope: SearchScope, depth: int
    ) -> NearestNeighbors:
        weights = self.index.vocabulary.compute_unit_weights(queries)
        return self.search_weighted_terms(queries, weights, scope, depth)

    def search_weighted_terms(
        self, queries: RaggedArray, weights: Floats, scope: SearchScope, depth: int
    ) -> NearestNeighbors:
        """`search_texts` with non-negative query `weights`, parallel to `queries.codes`."""
        index = self.index
        content = index.content
        idf = index.vocabulary.idf
        rows, cosines = _search_postings(
            (*queries,),
            weights,
            (*index.title_terms.postings,),
            (idf, content.inverse_norm, content.category, content.key, index.tail_start),
            (scope.allowed, scope.spans, scope.category_mask),
            depth,
        )
        return NearestNeighbors(rows, cosines)


@kernel
def _search_postings(
    queries: tuple[Ints, Ints],
    weights: Floats,
    posting_arrays: PostingArrays,
    arrays: _IndexArrays,
    scope: _ScopeArrays,
    depth: int,
) -> tuple[Ints, Floats]:
    """Return the fields of `NearestNeighbors`, from a pass over the base and one over the tail."""
    offsets, codes = queries
    idf, inverse_norm, category, keys, tail_start = arrays
    allowed, base_spans, category_mask = scope
    postings = Postings(*posting_arrays)
    query_count = len(offsets) - 1
    rows = np.full((query_count, depth), -1, np.int64)
    cosines = np.zeros((query_count, depth))
    dot_products = np.zeros(_BLOCK_SIZE, np.float32)  # all zero between blocks
    for is_tail in range(1 + (len(keys) > tail_start)):
        posting_rows = postings.tail_rows if is_tail else postings.rows
        spans = np.array([[tail_start, len(keys)]]) if is_tail else base_spans
        block_bounds = _compute_block_bounds(spans)
        for query in range(query_count):
            first_term = offsets[query]
            term_count = offsets[query + 1] - first_term
            query_codes = codes[first_term : first_term + term_count]
            posting_bounds = _find_posting_bounds(postings, query_codes, block_bounds, is_tail)
            top_rows = rows[query]
            top_cosines = cosines[query]
            threshold = max(_MIN_COSINE, top_cosines[-1])
            for bound in range(0, len(block_bounds), 2):
                start = block_bounds[bound]
                stop = block_bounds[bound + 1]
                posting_count = 0
                for term in range(term_count):
                    term_idf = get_term_idf(idf, codes[first_term + term])
                    product = np.float32(weights[first_term + term] * term_idf)
                    low = posting_bounds[term, bound]
                    high = posting_bounds[term, bound + 1]
                    for posting in range(low, high):
                        dot_products[np.uint32(posting_rows[np.uint64(posting)] - start)] += product
                    posting_count += high - low
                block_norms = inverse_norm[start:stop]
                if not is_tail and _DENSE_ROWS_PER_POSTING * posting_count > stop - start:
                    block = _Block(start, dot_products, block_norms, allowed[start:stop])
                    threshold = _scan_block(block, top_rows, top_cosines, keys, threshold)
                    continue
                for term in range(term_count):
                    low = posting_bounds[term, bound]
                    for posting in range(low, posting_bounds[term, bound + 1]):
                        row = int(posting_rows[np.uint64(posting)])
                        offset = np.uint32(row - start)
                        cosine = dot_products[offset] * block_norms[offset]
                        dot_products[offset] = 0
                        # The spans of the base contain only selected categories.
                        if cosine < threshold or (is_tail and not category_mask[category[row]]):
                            continue
                        if allowed[row]:
                            score = np.float64(cosine)
                            kth_score = insert_top_k(top_rows, top_cosines, keys, row, score)
                            threshold = max(threshold, kth_score)
    return rows, cosines


@jit_helper
def _compute_block_bounds(spans: Ints) -> Ints:
    """Split `spans` into blocks, and return their rows as [start, stop, start, stop, ...]."""
    bounds = []
    for span in range(len(spans)):
        for start in range(spans[span, 0], spans[span, 1], _BLOCK_SIZE):
            bounds.append(start)
            bounds.append(min(start + _BLOCK_SIZE, spans[span, 1]))
    return np.array(bounds, np.int64)


@jit_helper
def _find_posting_bounds(postings: Postings, codes: Ints, block_bounds: Ints, is_tail: int) -> Ints:
    """Return the first posting of each code at or after each of `block_bounds`.

    The shape is (len(codes), len(block_bounds)). The binary searches are branchless and advance in
    lockstep, so that their cache misses overlap.
    """
    posting_rows = postings.tail_rows if is_tail else postings.rows
    bounds = np.empty((len(codes), len(block_bounds)), np.int64)
    lengths = np.empty(len(codes), np.int64)
    max_length = 0
    for term, code in enumerate(codes):
        low, high = get_tail_range(postings, code) if is_tail else get_base_range(postings, code)
        for bound in range(len(block_bounds)):
            bounds[term, bound] = low
        lengths[term] = high - low
        max_length = max(max_length, high - low)
    while max_length:
        max_length >>= 1
        for term in range(len(codes)):
            step = (lengths[term] + 1) >> 1
            lengths[term] >>= 1
            for bound in range(len(block_bounds) if step else 0):
                middle_row = posting_rows[np.uint64(bounds[term, bound] + step - 1)]
                bounds[term, bound] += step & -np.int64(middle_row < block_bounds[bound])
    return bounds


class _Block(NamedTuple):
    """Consecutive rows from `start`. The arrays are indexed by `row - start`."""

    start: int
    dot_products: Floats  # may be longer than the block
    inverse_norms: Floats
    allowed: Mask


@jit_helper
def _scan_block(
    block: _Block, top_rows: Ints, top_cosines: Floats, keys: Keys, threshold: float
) -> float:
    """Insert the rows of `block` that reach `threshold` into the top k; return the new threshold.

    Where most rows have a dot product, a vectorized test of all is faster than following the
    postings. The dot products are reset to zero.
    """
    start, dot_products, inverse_norms, allowed = block
    for batch_start in range(0, len(inverse_norms), _SCAN_BATCH_SIZE):
        batch_size = min(_SCAN_BATCH_SIZE, len(inverse_norms) - batch_start)
        batch_threshold = np.float32(threshold)
        hit_count = np.int32(0)
        for step in range(batch_size):
            index = np.uint64(batch_start + step)
            reaches_threshold = dot_products[index] * inverse_norms[index] >= batch_threshold
            hit_count = np.int32(hit_count + (reaches_threshold & allowed[index]))
        for offset in range(batch_start, batch_start + batch_size * (hit_count > 0)):
            cosine = dot_products[offset] * inverse_norms[offset]
            if (cosine >= threshold) & allowed[offset]:
                score = np.float64(cosine)
                kth_score = insert_top_k(top_rows, top_cosines, keys, start + offset, score)
                threshold = max(threshold, kth_score)
    dot_products[: len(inverse_norms)] = 0
    return threshold
