"""Features of the cosine between a candidate's photo and those of the user's latest listings."""

import numpy as np

from recommender.core.context.event_weights import RECENT_EVENTS
from recommender.core.context.photo_search import compare_photos
from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix

_MIN_TOTAL_WEIGHT = np.float32(1e-20)


class PhotoSimilarityGroup(FeatureGroup):
    """NaN unless both the candidate and the history have a photo. A negative cosine counts as 0."""

    feature_names = ("photo_similarity_recent", "max_photo_similarity")

    def compute_features(self, matrix: FeatureMatrix) -> None:
        context = matrix.context
        if not len(context.index.photos):
            return
        vectors, events = context.recent_photos
        if not len(events):
            return
        cosines = np.maximum(compare_photos(context.index, vectors, matrix.rows), 0)
        weights = context.aggregates.event_weights.matrix[events, RECENT_EVENTS]
        mean_cosines = weights @ cosines / (weights.sum() + _MIN_TOTAL_WEIGHT)
        matrix.set_feature("photo_similarity_recent", mean_cosines)
        matrix.set_feature("max_photo_similarity", cosines.max(axis=0))
