"""The scores of the collaborative-filtering models, as features."""

import numpy as np

from recommender.core.context.category_scan import compute_factor_cosines
from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_group_indexes

_ZERO_SCORE = np.zeros(1, np.float32)
_EPSILON = np.float32(1e-20)


class EaseScoreGroup(FeatureGroup):
    """The EASE score, or 0 for an item that the EASE model does not cover."""

    feature_names = ("ease_score",)
    required_generator = "ease"

    def compute_features(self, matrix: FeatureMatrix) -> None:
        scores = np.concatenate((matrix.context.aggregates.ease_scores, _ZERO_SCORE))
        score_indices = np.minimum(matrix.columns.model_item_indices, len(scores) - 1)
        matrix.set_feature("ease_score", scores[score_indices])


class CovisitScoreGroup(FeatureGroup):
    """Co-visitation scores, relative to the highest that any item has for this user."""

    feature_names = ("covisit_score_recent", "covisit_score_90d")
    required_generator = "covisit"

    def compute_features(self, matrix: FeatureMatrix) -> None:
        table, codes, sums, _, _ = matrix.context.aggregates.covisit_scores
        scores = _compute_relative_scores(table, codes, sums, matrix.columns.model_item_indices)
        matrix.set_feature("covisit_score_recent", scores[0])
        matrix.set_feature("covisit_score_90d", scores[1])


@kernel
def _compute_relative_scores(table: Ints, codes: Ints, sums: Floats, item_indices: Ints) -> Floats:
    """Return the sums of `item_indices` over each column's maximum; shape (columns, items)."""
    groups = find_group_indexes(table, codes, item_indices)
    scores = np.empty((sums.shape[1], len(groups)), np.float32)
    for column in range(sums.shape[1]):
        max_sum = sums[0, column]
        for group in range(len(sums)):
            max_sum = max(max_sum, sums[group, column])
        for candidate, group in enumerate(groups):
            scores[column, candidate] = sums[group, column] / (max_sum + _EPSILON)
    return scores


class LatentSimilarityGroup(FeatureGroup):
    """Cosines between the latent factors of the listing and of the user; NaN if untrained."""

    feature_names = ("latent_similarity_recent", "latent_similarity_90d")
    required_generator = "taste"

    def compute_features(self, matrix: FeatureMatrix) -> None:
        factors = matrix.context.state.row_mapping.listing_factors
        if factors is None:
            return
        user_factors = matrix.context.aggregates.user_factors
        cosines = compute_factor_cosines(factors.values, matrix.rows, user_factors)
        matrix.set_feature("latent_similarity_recent", cosines[0])
        matrix.set_feature("latent_similarity_90d", cosines[1])
