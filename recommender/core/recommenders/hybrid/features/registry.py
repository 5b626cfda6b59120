"""The registered feature groups. Register a new one at the end of this module."""

from collections import Counter

import numpy as np

from recommender.core.recommenders.hybrid.features import (
    model_scores,
    photo_similarity,
)
from recommender.core.recommenders.hybrid.features.fused import FUSED_FEATURE_COUNT, FUSED_GROUPS
from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix, build_feature_layout
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import Ints
from recommender.core.structures.interleaving import switch_task
from recommender.core.structures.registry import Registry


class FeatureGroupRegistry(Registry[FeatureGroup]):
    """Feature groups in the order of their rows, which is also the order of computation."""

    def __init__(self) -> None:
        super().__init__("feature group")
        self._rebuild_tables()
        for name, group in FUSED_GROUPS.items():  # first, because their kernels have fixed rows
            self.register(name, group)

    def register(self, name: str, entry: FeatureGroup) -> None:
        """Raise ValueError if `name`, or the name of one of the group's features, is in use."""
        name_counts = Counter((*self.layout.feature_names, *entry.feature_names))
        if duplicates := [feature for feature, count in name_counts.items() if count > 1]:
            raise ValueError(f"The feature group {name!r} repeats the feature names {duplicates}.")
        super().register(name, entry)
        self._rebuild_tables()

    def unregister(self, name: str) -> None:
        super().unregister(name)
        self._rebuild_tables()

    def compute_matrix(self, context: HybridContext, rows: Ints) -> FeatureMatrix:
        """Compute the features of the index rows `rows`, at least one, to serve or to train."""
        matrix = FeatureMatrix(context, rows, self.layout)
        matrix.values[FUSED_FEATURE_COUNT:] = np.nan  # the fused kernels write all of their rows
        for compute_features, required_generator in self._steps:
            if required_generator not in context.disabled_generators:
                switch_task()
                compute_features(matrix)
        return matrix

    def _rebuild_tables(self) -> None:
        self.layout = build_feature_layout(
            {name: group.feature_names for name, group in self.items()}
        )
        self.required_generators = {
            name: group.required_generator
            for name, group in self.items()
            if group.required_generator
        }
        # Fused groups share one function, which must run only once.
        steps = ((group.compute_features, group.required_generator) for group in self.values())
        self._steps = tuple(dict.fromkeys(steps))


def get_feature_row(name: str) -> int:
    """Return the row of the feature `name`, which later registrations do not change."""
    return FEATURE_GROUPS.layout.feature_index[name]


FEATURE_GROUPS = FeatureGroupRegistry()
FEATURE_GROUPS.register("ease", model_scores.EaseScoreGroup())
FEATURE_GROUPS.register("covisit", model_scores.CovisitScoreGroup())
FEATURE_GROUPS.register("taste", model_scores.LatentSimilarityGroup())
FEATURE_GROUPS.register("photos", photo_similarity.PhotoSimilarityGroup())
