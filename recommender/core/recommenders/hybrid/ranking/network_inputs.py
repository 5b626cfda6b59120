"""Matches the inputs of a stored ranker, by name, to the registered features and generators."""

from functools import lru_cache

import numpy as np

from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.hybrid.candidates.registry import CANDIDATE_GENERATORS
from recommender.core.recommenders.hybrid.features.matrix import FeatureMatrix
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.structures.arrays import Floats, Ints


def select_network_inputs(ranker: Ranker, matrix: FeatureMatrix) -> Floats | None:
    """Return the rows of `matrix` that `ranker` was trained on, in its order; None if one is gone.

    Features that were added after training are left out.
    """
    rows = _find_input_rows(ranker.feature_names, matrix.layout.feature_names)
    return None if rows is None else matrix.values[rows]


def describe_ranker_mismatch(ranker: Ranker) -> str:
    """Name the features and generators of `ranker` that are not registered; "" if there is none.

    The lookup of the features is cached, so it is cheap enough for every status check.
    """
    layout = FEATURE_GROUPS.layout
    problems = []
    if _find_input_rows(ranker.feature_names, layout.feature_names) is None:
        features = [name for name in ranker.feature_names if name not in layout.feature_index]
        problems.append(
            f"The ranker's network needs features that no longer exist: {', '.join(features)}. "
            "hybrid ranks by fixed weights instead."
        )
    registered_names = CANDIDATE_GENERATORS.bit_by_name
    if generators := [n for n in ranker.enabled_generators or () if n not in registered_names]:
        problems.append(
            f"The ranker uses candidate generators that no longer exist: {', '.join(generators)}."
        )
    return " ".join([*problems, "Retrain the model."]) if problems else ""


@lru_cache(maxsize=16)
def _find_input_rows(
    input_names: tuple[str, ...], feature_names: tuple[str, ...]
) -> slice | Ints | None:
    if input_names == feature_names[: len(input_names)]:
        return slice(len(input_names))  # indexing with a slice copies nothing
    if not set(input_names).issubset(feature_names):
        return None
    return np.array([feature_names.index(name) for name in input_names])
