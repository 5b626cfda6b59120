"""Features of the TF-IDF cosine between a candidate's title and the user's titles and queries."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.event_weights import WEEKS, EventWeights
from recommender.core.recommenders.hybrid.columns import write_column
from recommender.core.recommenders.hybrid.term_profile import (
    EVENT_COLUMN_COUNT,
    MEAN_14D,
    MEAN_30M,
    MEAN_90D,
    MEAN_RECENT,
    PROFILE_COLUMN_COUNT,
)
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import fastmath_kernel

# A quantized cosine and its event are packed into one int32, so that a vectorized maximum finds
# both. The event is in the low bits, inverted so that the newer event wins a tie.
_COSINE_SCALE = 65536
_EVENT_RADIX = PROFILE_COLUMN_COUNT
_MAX_PACKED_EVENT = _EVENT_RADIX - 1


class TextSimilarityFeatures(NamedTuple):
    # To the decayed mean of the user's texts
    text_similarity_90d: float
    text_similarity_14d: float
    text_similarity_recent: float
    text_similarity_30m: float
    # To each of the latest events
    max_text_similarity: float
    most_similar_event_age: float  # seconds
    cubed_text_similarity_sum: float  # decayed; cubed so that only close matches contribute


@fastmath_kernel
def write_text_similarity_features(
    output: Floats, cosines: Floats, event_weights: EventWeights
) -> Ints:
    """Fill `output` with TextSimilarityFeatures. Return each candidate's nearest event, or -1.

    `cosines` has shape (candidate_count, PROFILE_COLUMN_COUNT).
    """
    ages = event_weights.ages
    most_similar_events = np.empty(len(cosines), np.int64)
    decay = np.zeros(cosines.shape[1], np.float32)
    for event in range(min(len(ages), EVENT_COLUMN_COUNT)):
        decay[event] = event_weights.matrix[event, WEEKS]
    for candidate in range(len(cosines)):
        cubed_sum = np.float32(0)
        max_packed = np.int32(0)
        for event in range(cosines.shape[1]):
            cosine = cosines[candidate, event] * np.float32(event < EVENT_COLUMN_COUNT)
            cubed_sum += cosine * cosine * cosine * decay[event]
            quantized = np.int32(cosine * np.float32(_COSINE_SCALE))
            packed = np.int32(quantized * _EVENT_RADIX + (_MAX_PACKED_EVENT - event))
            max_packed = max(max_packed, packed)
        has_match = max_packed >= _EVENT_RADIX
        best_event = _MAX_PACKED_EVENT - int(max_packed) % _EVENT_RADIX if has_match else -1
        most_similar_events[candidate] = best_event
        best_event_age = ages[best_event] if has_match else 0.0
        features = TextSimilarityFeatures(
            text_similarity_90d=cosines[candidate, MEAN_90D],
            text_similarity_14d=cosines[candidate, MEAN_14D],
            text_similarity_recent=cosines[candidate, MEAN_RECENT],
            text_similarity_30m=cosines[candidate, MEAN_30M],
            max_text_similarity=int(max_packed) // _EVENT_RADIX / _COSINE_SCALE,
            most_similar_event_age=best_event_age,
            cubed_text_similarity_sum=float(cubed_sum),
        )
        write_column(output, candidate, features)
    return most_similar_events
