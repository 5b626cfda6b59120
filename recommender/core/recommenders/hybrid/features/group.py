"""The interface of a feature group."""

from typing import Protocol

from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix


class FeatureGroup(Protocol):
    """Owns the names and values of some features. Subclass it, and add it to `features.registry`.

    A stored network selects its inputs by name, so rename a feature when its meaning changes.
    """

    feature_names: tuple[str, ...]
    # If this optional candidate generator is disabled, the group is skipped and stays NaN.
    required_generator: str | None = None

    def compute_features(self, matrix: FeatureMatrix) -> None:
        """Write this group's features for `matrix.rows`, with `matrix.set_feature`.

        Features of groups that were registered earlier can be read with `matrix.get_feature`.
        Features that it does not write are NaN.
        """
        ...
