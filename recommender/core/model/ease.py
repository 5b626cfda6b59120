"""Steck's EASE: a linear model that regresses each popular item on all the others."""

import numpy as np

from recommender.core.structures.arrays import Array, Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.vectors.dense import QuantizedVectors

_MIN_SQUARED_NORM = 1e-12


def create_empty_ease_weights() -> QuantizedVectors:
    return QuantizedVectors.from_vectors(np.zeros((0, 0), np.float32))


@kernel
def compute_ease_scores(values: Array, scale: Floats, item_indices: Ints, counts: Floats) -> Floats:
    """Return each item's score for a user with interaction `counts` on `item_indices`.

    `values` (items, items) and `scale` (items,) are the quantized weights. An item index outside
    them is ignored.
    """
    scores = np.zeros(len(values), np.float32)
    squared_norm = _MIN_SQUARED_NORM
    for index, item in enumerate(item_indices):
        if 0 <= item < len(values):
            log_count = np.log1p(counts[index])
            weight = np.float32(log_count * scale[item])
            squared_norm += log_count * log_count
            for other_item in range(len(values)):
                scores[other_item] += weight * np.float32(values[item, other_item])
    scores *= np.float32(squared_norm**-0.5)
    return scores
