"""The sketches of the listings' own embeddings, which are usually of their photos.

Cosines are taken around the mean of the site's distinct photos, since some encoders give unrelated
photos a cosine of 0.9. A site without embeddings has no entry in any array here.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.data.embedding_sketch import SKETCH_SIZE, hash_sketches, stack_sketches
from recommender.core.structures.arrays import Array, Floats, Ints, Objects
from recommender.core.structures.compiled import fastmath_kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.key_map import MISSING, KeyMap

# Zero vectors that are counted in the mean, so that the first few photos do not oppose each other
_PRIOR_COUNT = 2
_CHUNK_SIZE = 10_000  # sketches that are converted to floats at once
_MIN_SQUARED_NORM = np.float32(1e-12)


class PhotoArrays(NamedTuple):
    """The parts of a PhotoIndex that kernels read."""

    sketches: Array  # int8, (photo_count, SKETCH_SIZE)
    inverse_norms: Floats  # by photo
    mean: Floats  # (SKETCH_SIZE,)


@dataclass
class PhotoIndex:
    """A photo is a distinct sketch. Rows past the end of `photo_by_row` have none."""

    photo_by_row: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, np.int32))
    )
    sketches: GrowableArray[Array] = field(
        default_factory=lambda: GrowableArray(np.zeros((0, SKETCH_SIZE), np.int8))
    )
    inverse_norms: GrowableArray[Floats] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, np.float32))
    )
    photo_by_hash: KeyMap = field(default_factory=KeyMap)
    vector_sum: Floats = field(default_factory=lambda: np.zeros(SKETCH_SIZE))  # of unit vectors

    def __len__(self) -> int:
        return self.sketches.size

    @property
    def arrays(self) -> PhotoArrays:
        mean = (self.vector_sum / (len(self) + _PRIOR_COUNT)).astype(np.float32)
        return PhotoArrays(self.sketches.values, self.inverse_norms.values, mean)

    def append_rows(self, sketches: Objects, first_row: int) -> Ints:
        """Add the `sketches` of the rows from `first_row` on. Return the rows that have one."""
        indexes = np.flatnonzero(sketches.astype(bool))
        if not len(indexes):
            return indexes
        hashes = hash_sketches(sketches[indexes])
        distinct_hashes, first_indexes = np.unique(hashes, return_index=True)
        is_new = self.photo_by_hash.get(distinct_hashes) == MISSING
        new_indexes = np.sort(first_indexes[is_new])
        self.photo_by_hash.put(hashes[new_indexes], len(self) + np.arange(len(new_indexes)))
        for start in range(0, len(new_indexes), _CHUNK_SIZE):
            self._append_photos(sketches[indexes[new_indexes[start : start + _CHUNK_SIZE]]])
        rows = first_row + indexes
        photos = np.full(rows[-1] + 1 - self.photo_by_row.size, MISSING, np.int32)
        photos[rows - self.photo_by_row.size] = self.photo_by_hash.get(hashes)
        self.photo_by_row.append(photos)
        return rows

    def get_photos(self, rows: Ints) -> Ints:
        """Return the photo of each of `rows`, or MISSING, also for a row that is MISSING."""
        photos = np.full(len(rows), MISSING, np.int64)
        is_known = (rows >= 0) & (rows < self.photo_by_row.size)
        photos[is_known] = self.photo_by_row.values[rows[is_known]]
        return photos

    def compute_vectors(self, sketches: Array) -> Floats:
        """Return the centred unit vectors of `sketches`, which has shape (count, SKETCH_SIZE)."""
        vectors = sketches.astype(np.float32)
        vectors *= _compute_inverse_norms(vectors)[:, None]
        vectors -= self.arrays.mean
        vectors *= _compute_inverse_norms(vectors)[:, None]
        return vectors

    def _append_photos(self, sketches: Objects) -> None:
        values = stack_sketches(sketches.tolist())
        inverse_norms = _compute_inverse_norms(values.astype(np.float32))
        self.sketches.append(values)
        self.inverse_norms.append(inverse_norms)
        self.vector_sum = self.vector_sum + inverse_norms.astype(np.float64) @ values


def _compute_inverse_norms(vectors: Floats) -> Floats:
    inverse_norms: Floats = (np.vecdot(vectors, vectors) + _MIN_SQUARED_NORM) ** np.float32(-0.5)
    return inverse_norms


@fastmath_kernel
def write_centred_vector(arrays: PhotoArrays, photo: int, vector: Floats) -> float:
    """Write the unit vector of `photo`, less the mean, to `vector`. Return its inverse norm."""
    sketches, inverse_norms, mean = arrays
    scale = inverse_norms[photo]
    squared_norm = _MIN_SQUARED_NORM
    for axis in range(SKETCH_SIZE):
        value = np.float32(sketches[photo, axis]) * scale - mean[axis]
        vector[axis] = value
        squared_norm += value * value
    return float(1 / np.sqrt(squared_norm))


@fastmath_kernel
def compute_photo_cosines(arrays: PhotoArrays, queries: Floats, photos: Ints) -> Floats:
    """Return the cosines of the unit `queries` with `photos`, shape (query_count, len(photos)).

    A MISSING photo gets 0.
    """
    cosines = np.zeros((len(queries), len(photos)), np.float32)
    vector = np.empty(SKETCH_SIZE, np.float32)
    for index, photo in enumerate(photos):
        if photo == MISSING:
            continue
        inverse_norm = write_centred_vector(arrays, photo, vector)
        for query in range(len(queries)):
            product = np.float32(0)
            for axis in range(SKETCH_SIZE):
                product += vector[axis] * queries[query, axis]
            cosines[query, index] = product * inverse_norm
    return cosines
