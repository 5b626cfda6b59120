"""The compact form of a listing's own embedding, which is all that the engine reads.

A sketch is a fixed projection to SKETCH_SIZE dimensions, scaled to int8. Up to that many dimensions
it is a rotation, and preserves cosines. Sketches are stored, so the projection must never change.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from xxhash import xxh3_64_intdigest

from recommender.core.structures.arrays import Array, Floats, Keys, Objects
from recommender.core.structures.hashing import NO_KEY, hash_ids

SKETCH_SIZE = 256  # bytes
NO_SKETCH = b""
_INT8_MAX = 127


def compute_sketch(embedding: Floats) -> bytes:
    """Return the sketch of `embedding`, which is finite and not zero."""
    signs, hadamard = _build_projection(-(-len(embedding) // SKETCH_SIZE))
    padded = np.zeros(len(signs))
    padded[: len(embedding)] = embedding
    projected = (padded * signs).reshape(-1, SKETCH_SIZE).sum(axis=0) @ hadamard
    if not (max_value := np.abs(projected).max()):  # the folded components cancelled
        return NO_SKETCH
    return bytes(np.rint(projected * (_INT8_MAX / max_value)).astype(np.int8))


def stack_sketches(sketches: Sequence[bytes]) -> Array:
    """Return int8 of shape (len(sketches), SKETCH_SIZE). None may be NO_SKETCH."""
    return np.frombuffer(bytearray().join(sketches), np.int8).reshape(-1, SKETCH_SIZE)


def hash_sketches(sketches: Objects) -> Keys:
    """Return a key for each of `sketches`, or NO_KEY for NO_SKETCH."""
    hashes = (xxh3_64_intdigest(sketch) if sketch else NO_KEY for sketch in sketches)
    return np.fromiter(hashes, np.uint64, len(sketches)).view(np.int64)


@cache
def _build_projection(block_count: int) -> tuple[Floats, Floats]:
    """Return a pseudo-random sign for each input dimension, and a Hadamard matrix."""
    signs = np.where(hash_ids(map(str, range(block_count * SKETCH_SIZE))) < 0, -1.0, 1.0)
    axes = np.arange(SKETCH_SIZE)
    return signs, (-1.0) ** np.bitwise_count(axes[:, None] & axes)
