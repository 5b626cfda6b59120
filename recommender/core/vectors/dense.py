"""Cosine search in a learned space: an int8 scan fused with top-k, then exact rescoring."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import SearchScope
from recommender.core.structures.arrays import Array, Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.table import Table
from recommender.core.structures.top_k import insert_top_k
from recommender.core.vectors.simd import LANE_COUNT, QUERY_BATCH_SIZE, score_query_batch
from recommender.core.vectors.sparse import SparseSpace
from recommender.core.vectors.vector_space import NearestNeighbors

_EMBEDDING_BATCH_SIZE = 100_000  # rows
_INT8_MAX = 127
# Quantization reorders rows with close scores, so the shortlist is longer than the result.
_SHORTLIST_FACTOR = 2
_SHORTLIST_MARGIN = 4
_MIN_QUANTIZED_SCORE = 1e-9
_MIN_COSINE = 1e-6
# Knuth's MMIX linear congruential generator
_LCG_MULTIPLIER = 6364136223846793005
_LCG_INCREMENT = 1442695040888963407


@dataclass(frozen=True)
class TermVectors:
    """A text's vector is the L2-normalized sum of its terms' vectors.

    A term without a learned vector gets a pseudo-random one, seeded by its key. That is nearly
    orthogonal to all others, so the term matches only itself.
    """

    vectors: Floats  # shape (vocabulary size, dimensions)
    is_learned: Mask  # by term code
    unknown_term_norm: float  # of a pseudo-random vector

    def embed_texts(self, texts: RaggedArray, term_keys: Keys) -> Floats:
        """Return the vectors of `texts`, shape (text_count, dimensions). `term_keys` is by code."""
        return _embed_texts(texts, self.vectors, self.is_learned, self.unknown_term_norm, term_keys)


@dataclass(frozen=True)
class QuantizedVectors(Table):
    """Vector `i` is approximately `values[i] * scale[i]`."""

    values: Array  # int8; the columns are zero-padded to a multiple of LANE_COUNT
    scale: Floats

    @classmethod
    def from_vectors(cls, vectors: Floats) -> Self:
        return cls(*quantize_vectors(vectors))


class _DenseArrays(NamedTuple):
    """The parts of a DenseSpace that `_scan_quantized` reads."""

    values: Array  # by row - base_start, like `scale`
    scale: Floats
    category: Ints  # by row, like `keys`
    keys: Keys
    base_start: int
    tail_start: int


@dataclass(frozen=True)
class DenseSpace:
    """A `VectorSpace` over learned term vectors."""

    index: ListingIndex
    term_vectors: TermVectors
    embeddings: GrowableArray[QuantizedVectors]  # by row - index.base_start

    @classmethod
    def build(cls, index: ListingIndex, term_vectors: TermVectors) -> Self:
        """Embed the title of every row of `index` from its base on."""
        no_embeddings = QuantizedVectors.from_vectors(term_vectors.vectors[:0])
        space = cls(index, term_vectors, GrowableArray(no_embeddings))
        space.embed_new_rows()
        return space

    def embed_new_rows(self) -> None:
        """Append the embeddings of the rows that the index has appended."""
        first_row = self.index.base_start + self.embeddings.size
        for start in range(first_row, len(self.index), _EMBEDDING_BATCH_SIZE):
            rows = np.arange(start, min(start + _EMBEDDING_BATCH_SIZE, len(self.index)))
            self.embeddings.append(QuantizedVectors.from_vectors(self.embed_rows(rows)))

    def embed_texts(self, texts: RaggedArray) -> Floats:
        """Return the unit vectors of `texts`, shape (text_count, dimensions)."""
        texts = self.index.vocabulary.drop_fillers(texts)
        return self.term_vectors.embed_texts(texts, self.index.title_terms.encoder.keys.values)

    def embed_rows(self, rows: Ints) -> Floats:
        """Return the exact vectors of the titles of `rows`. A negative row gives zeros."""
        return self.embed_texts(self.index.title_terms.row_terms.take_rows(rows))

    def sum_cosines(self, queries: RaggedArray) -> Floats:
        vectors = self.embed_texts(queries)
        sums: Floats = vectors @ vectors.sum(axis=0)
        return sums

    def search_texts(
        self, queries: RaggedArray, scope: SearchScope, depth: int
    ) -> NearestNeighbors:
        neighbors = self.search_vectors(self.embed_texts(queries), scope, depth)
        # A query without a learned term can have only exact matches, so it falls back to TF-IDF.
        is_learned = np.append(self.term_vectors.is_learned, False).take(queries.codes, mode="clip")
        learned_counts = np.bincount(queries.row_indexes, is_learned, queries.row_count)
        unknown = np.flatnonzero(learned_counts == 0)
        if len(unknown):
            exact = SparseSpace(self.index).search_texts(queries.take_rows(unknown), scope, depth)
            neighbors.rows[unknown] = exact.rows
            neighbors.cosines[unknown] = exact.cosines
        return neighbors

    def search_vectors(self, vectors: Floats, scope: SearchScope, depth: int) -> NearestNeighbors:
        """`search_texts` for unit `vectors` of shape (query_count, dimensions)."""
        index = self.index
        embeddings = self.embeddings.values
        arrays = _DenseArrays(
            values=embeddings.values,
            scale=embeddings.scale,
            category=index.content.category,
            keys=index.content.key,
            base_start=index.base_start,
            tail_start=index.tail_start,
        )
        queries = quantize_vectors(vectors)[0]
        shortlist_size = _SHORTLIST_FACTOR * depth + _SHORTLIST_MARGIN
        shortlist = np.full((len(vectors), shortlist_size), -1, np.int64)
        for start in range(0, len(vectors), QUERY_BATCH_SIZE):
            batch = slice(start, start + QUERY_BATCH_SIZE)
            _scan_quantized(queries[batch], arrays, scope, shortlist[batch])
        row_vectors = self.embed_rows(shortlist.ravel())
        rows, cosines = _rescore_shortlist(vectors, shortlist, row_vectors, arrays.keys, depth)
        return NearestNeighbors(rows, cosines)


@kernel
def quantize_vectors(vectors: Floats) -> tuple[Array, Floats]:
    """Return the fields of `QuantizedVectors` for `vectors`, of shape (count, dimensions)."""
    count, dimensions = vectors.shape
    padded_dimensions = (dimensions + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    values = np.zeros((count, padded_dimensions), np.int8)
    scale = np.zeros(count, np.float32)
    for row in range(count):
        for axis in range(dimensions):
            scale[row] = max(scale[row], abs(vectors[row, axis]))
        scale[row] /= _INT8_MAX
        for axis in range(dimensions if scale[row] else 0):
            values[row, axis] = np.rint(vectors[row, axis] / scale[row])
    return values, scale


@kernel
def _embed_texts(
    texts: RaggedArray, vectors: Floats, is_learned: Mask, unknown_term_norm: float, term_keys: Keys
) -> Floats:
    dimensions = vectors.shape[1]
    sums = np.zeros((len(texts.offsets) - 1, dimensions), np.float32)
    magnitude = np.float32(unknown_term_norm / np.sqrt(dimensions))
    for text in range(len(sums)):
        for code in texts.codes[texts.offsets[text] : texts.offsets[text + 1]]:
            if code < len(is_learned) and is_learned[code]:
                for axis in range(dimensions):
                    sums[text, axis] += vectors[code, axis]
            elif code < len(term_keys):  # a higher code is a term that no listing has
                random_state = term_keys[code]
                for axis in range(dimensions):
                    random_state = random_state * _LCG_MULTIPLIER + _LCG_INCREMENT
                    sums[text, axis] += magnitude if random_state < 0 else -magnitude
        squared_norm = np.float32(0)
        for axis in range(dimensions):
            squared_norm += sums[text, axis] * sums[text, axis]
        inverse_norm = np.float32(1 / np.sqrt(squared_norm) if squared_norm > 0 else 0)
        for axis in range(dimensions):
            sums[text, axis] *= inverse_norm
    return sums


@kernel
def _scan_quantized(
    queries: Array, arrays: _DenseArrays, scope: SearchScope, top_rows: Ints
) -> None:
    """Fill `top_rows` with the best rows for each of up to QUERY_BATCH_SIZE int8 `queries`."""
    values, scale, category, keys, base_start, tail_start = arrays
    spans = scope.spans
    allowed = scope.allowed
    category_mask = scope.category_mask
    query_batch = np.zeros((QUERY_BATCH_SIZE, values.shape[1]), np.int16)
    for query in range(len(queries)):
        for axis in range(values.shape[1]):
            query_batch[query, axis] = queries[query, axis]
    top_scores = np.zeros(top_rows.shape)
    scores = np.empty(QUERY_BATCH_SIZE, np.float32)
    thresholds = np.full(QUERY_BATCH_SIZE, _MIN_QUANTIZED_SCORE, np.float32)
    for span in range(len(spans) + 1):
        is_tail = span == len(spans)
        start = tail_start if is_tail else spans[span, 0]
        stop = len(keys) if is_tail else spans[span, 1]
        for row in range(start, stop):
            if not allowed[row] or (is_tail and not category_mask[category[row]]):
                continue
            offset = row - base_start
            if score_query_batch(values, query_batch, thresholds, scores, offset, scale[offset]):
                for query in range(len(queries)):
                    if scores[query] >= thresholds[query]:
                        kth_score = insert_top_k(
                            top_rows[query], top_scores[query], keys, row, np.float64(scores[query])
                        )
                        thresholds[query] = max(thresholds[query], kth_score)


@kernel
def _rescore_shortlist(
    queries: Floats, shortlist: Ints, row_vectors: Floats, keys: Keys, depth: int
) -> tuple[Ints, Floats]:
    """Return the fields of `NearestNeighbors`. `row_vectors` is parallel to `shortlist.ravel()`."""
    rows = np.full((len(queries), depth), -1, np.int64)
    cosines = np.zeros((len(queries), depth))
    shortlist_size = shortlist.shape[1]
    for query in range(len(queries)):
        for rank in range(shortlist_size):
            row = shortlist[query, rank]
            if row >= 0:
                vector_index = query * shortlist_size + rank
                cosine = np.float32(0)
                for axis in range(queries.shape[1]):
                    cosine += queries[query, axis] * row_vectors[vector_index, axis]
                if cosine > _MIN_COSINE:
                    insert_top_k(rows[query], cosines[query], keys, row, float(cosine))
    return rows, cosines
