"""Recall at a cutoff, as replay, the gate and the ranker's validation all measure it."""

import numpy as np

from recommender.core.structures.arrays import Floats, Ints, Mask

RECALL_CUTOFF = 20


def compute_recall(is_hit: Mask, relevant_count: Ints | int, cutoff: int = RECALL_CUTOFF) -> Floats:
    """Return the share of each request's relevant listings that rank in its first `cutoff`.

    `is_hit` has shape (..., list length) and is in rank order. `relevant_count` has the leading
    shape, and includes relevant listings that the list lacks. Recall is 0 where that count is 0.

    >>> compute_recall(np.array([[True, False, True], [False] * 3]), np.array([4, 0]), cutoff=2)
    array([0.25, 0.  ])
    """
    hit_count = np.count_nonzero(is_hit[..., :cutoff], axis=-1)
    recall: Floats = hit_count / np.maximum(1, relevant_count)
    return recall
