"""A pretrained static embedding model, as arrays that processes share.

A text's vector is the normalized sum of the vectors of its words' subword tokens. Words are
segmented here, because the model's own tokenizer would take private memory in every process.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from recommender.core.structures.arrays import Array, Floats, Ints, Keys
from recommender.core.structures.compiled import fastmath_kernel, jit_inline, kernel
from recommender.core.structures.key_map import MISSING, HashTables, KeyMap, lookup_keys
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.dense import QuantizedVectors

WORD_START = " "  # the prefix of a token that begins a word
_MAX_WORD_BYTES = 64  # a longer word has no tokens
_FNV_OFFSET = -3750763034362895579
_FNV_PRIME = 1099511628211
_MIN_NORM = 1e-12


@dataclass(frozen=True)
class TextEncoder:
    """Every word given to it must be normalized, as the analyzer's terms are."""

    name: str  # the model's name or directory
    token_id_by_key: KeyMap
    token_scores: Floats  # log-probabilities; if all are 0, the longest token is taken first
    token_vectors: QuantizedVectors

    @classmethod
    def from_tokens(cls, name: str, tokens: Sequence[str], scores: Floats, vectors: Floats) -> Self:
        """`tokens` are distinct and normalized, and parallel to `scores` and `vectors`."""
        return cls(
            name,
            KeyMap.from_arrays(_hash_strings(*_pack_strings(tokens)), np.arange(len(tokens))),
            scores.astype(np.float32),
            QuantizedVectors.from_vectors(np.ascontiguousarray(vectors, np.float32)),
        )

    @property
    def dimensions(self) -> int:
        return int(self.token_vectors.values.shape[1])

    def segment_words(self, words: Sequence[str]) -> RaggedArray:
        """Return the token ids of each of `words`; none if the tokens cannot spell it."""
        utf8, offsets = _pack_strings([WORD_START + word for word in words])
        tables = self.token_id_by_key.tables
        return RaggedArray(*_segment_words(utf8, offsets, tables, self.token_scores))

    def is_known_word(self, word: str) -> bool:
        """Return whether `word` is a single token, as the common words of a language are."""
        return len(self.segment_words([word]).codes) == 1

    def embed_words(self, words: Sequence[str]) -> Floats:
        """Return the unit vector of the text that consists of `words`; zeros if it has no token."""
        word_indexes = RaggedArray(np.array([0, len(words)]), np.arange(len(words), dtype=np.int32))
        vector: Floats = self.embed_texts(word_indexes, self.segment_words(words))[0]
        return vector

    def embed_texts(self, texts: RaggedArray, word_tokens: RaggedArray) -> Floats:
        """Return a unit vector for each of `texts`, whose codes are rows of `word_tokens`."""
        vectors = self.token_vectors
        return _embed_texts(texts, word_tokens, vectors.values, vectors.scale)

    def compute_token_cosines(self, unit_vector: Floats, token_ids: Ints) -> Floats:
        return _compute_token_cosines(unit_vector, token_ids, self.token_vectors.values)


def _pack_strings(strings: Sequence[str]) -> tuple[Array, Ints]:
    """Return the concatenated UTF-8 bytes of `strings`, and their offsets."""
    encoded = [string.encode() for string in strings]
    offsets = np.array([0, *accumulate(map(len, encoded))])
    return np.frombuffer(b"".join(encoded), np.uint8), offsets


@jit_inline
def _extend_hash(key: int, byte: int) -> int:
    """One step of FNV-1a, which hashes all prefixes of a string in one pass."""
    return (key ^ byte) * _FNV_PRIME


@kernel
def _hash_strings(utf8: Array, offsets: Ints) -> Keys:
    keys = np.full(len(offsets) - 1, _FNV_OFFSET, np.int64)
    for string in range(len(keys)):
        for position in range(offsets[string], offsets[string + 1]):
            keys[string] = _extend_hash(keys[string], utf8[position])
    return keys


@kernel
def _segment_words(
    utf8: Array, offsets: Ints, tables: HashTables, token_scores: Floats
) -> tuple[Ints, Ints]:
    """Viterbi from each word's end. Ties go to the longer token, which is WordPiece's rule."""
    token_offsets = np.zeros(len(offsets), np.int64)
    token_ids = np.empty(len(utf8), np.int32)
    # By byte position in the word: the best segmentation of the rest.
    best_scores = np.empty(_MAX_WORD_BYTES + 1)
    first_tokens = np.empty(_MAX_WORD_BYTES, np.int64)
    next_positions = np.empty(_MAX_WORD_BYTES, np.int64)
    prefix_keys = np.empty(_MAX_WORD_BYTES, np.int64)
    token_count = 0
    for word in range(len(offsets) - 1):
        length = offsets[word + 1] - offsets[word]
        if length > _MAX_WORD_BYTES:
            length = 0
        best_scores[length] = 0
        for start in range(length - 1, -1, -1):
            key = _FNV_OFFSET
            for position in range(start, length):
                key = _extend_hash(key, utf8[offsets[word] + position])
                prefix_keys[position - start] = key
            best_scores[start] = -np.inf
            for last, token in enumerate(lookup_keys(tables, prefix_keys[: length - start])):
                stop = start + last + 1
                if token == MISSING or best_scores[stop] == -np.inf:
                    continue
                score = token_scores[token] + best_scores[stop]
                if score >= best_scores[start]:
                    best_scores[start] = score
                    first_tokens[start] = token
                    next_positions[start] = stop
        position = 0 if best_scores[0] > -np.inf else length
        while position < length:
            token_ids[token_count] = first_tokens[position]
            token_count += 1
            position = next_positions[position]
        token_offsets[word + 1] = token_count
    return token_offsets, token_ids[:token_count]


@fastmath_kernel
def _embed_texts(
    texts: RaggedArray, word_tokens: RaggedArray, values: Array, scale: Floats
) -> Floats:
    vectors = np.zeros((len(texts.offsets) - 1, values.shape[1]), np.float32)
    for text in range(len(vectors)):
        vector = vectors[text]
        for word in texts.codes[texts.offsets[text] : texts.offsets[text + 1]]:
            for position in range(word_tokens.offsets[word], word_tokens.offsets[word + 1]):
                token = word_tokens.codes[position]
                token_values = values[token]
                token_scale = scale[token]
                for axis in range(len(vector)):
                    vector[axis] += np.float32(token_values[axis]) * token_scale
        squared_norm = np.float32(_MIN_NORM)
        for axis in range(len(vector)):
            squared_norm += vector[axis] * vector[axis]
        inverse_norm = np.float32(1) / np.sqrt(squared_norm)
        for axis in range(len(vector)):
            vector[axis] *= inverse_norm
    return vectors


@fastmath_kernel
def _compute_token_cosines(unit_vector: Floats, token_ids: Ints, values: Array) -> Floats:
    cosines = np.empty(len(token_ids), np.float32)
    for index, token in enumerate(token_ids):
        token_values = values[token]
        product = np.float32(0)
        squared_norm = np.float32(_MIN_NORM)
        for axis in range(len(unit_vector)):
            value = np.float32(token_values[axis])
            product += value * unit_vector[axis]
            squared_norm += value * value
        cosines[index] = product / np.sqrt(squared_norm)
    return cosines
