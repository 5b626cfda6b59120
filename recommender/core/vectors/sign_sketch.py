"""Skips most vectors in a search by cosine, by comparing the signs of their elements first."""

import math

import numpy as np

from recommender.core.structures.arrays import Array, Floats, Ints
from recommender.core.structures.bits import count_bits
from recommender.core.structures.compiled import kernel

_WORD_BITS = 64
_MARGIN = 3.25  # standard deviations; about one vector in 1,000 that is close enough is missed


def compute_sign_sketches(vectors: Array) -> Ints:
    """Return whether each element of `vectors` is positive, packed into rows of int64."""
    is_positive = np.zeros((len(vectors), -(-vectors.shape[1] // _WORD_BITS) * _WORD_BITS), bool)
    is_positive[:, : vectors.shape[1]] = vectors > 0
    return np.packbits(is_positive, axis=1).view(np.int64)


def find_close_sketches(sketches: Ints, vector: Floats, min_cosine: float) -> Ints:
    """Return the indexes of the `sketches` whose vectors may have `min_cosine` with `vector`.

    The share of the signs in which two vectors differ is about their angle divided by pi.
    """
    share = math.acos(min_cosine) / math.pi
    deviation = math.sqrt(len(vector) * share * (1 - share))
    max_distance = math.ceil(len(vector) * share + _MARGIN * deviation)
    return _find_close_sketches(sketches, compute_sign_sketches(vector[None])[0], max_distance)


@kernel
def _find_close_sketches(sketches: Ints, sketch: Ints, max_distance: int) -> Ints:
    indexes = np.empty(len(sketches), np.int64)
    size = 0
    for index in range(len(sketches)):
        distance = 0
        for word in range(len(sketch)):
            distance += count_bits(sketches[index, word] ^ sketch[word])
        indexes[size] = index
        size += distance <= max_distance
    return indexes[:size]
