"""Summarizes the `hybrid` ranker of a model version, for the console."""

from functools import lru_cache
from typing import NamedTuple

from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.hybrid.candidates.registry import (
    list_enabled_generators,
    list_optional_generators,
)
from recommender.models import ModelVersion
from recommender.services.live import live
from recommender.services.registry.compaction import load_model


class RankerSummary(NamedTuple):
    is_learned: bool  # otherwise fixed weights rank
    features: tuple[str, ...]
    sources: dict[str, bool]  # whether each optional candidate generator is enabled
    validation: list[tuple[str, float]]  # recall@20, in percent


def get_ranker_summary(version: ModelVersion) -> RankerSummary:
    """Raise ArtifactError if `version` is not live and its artifact cannot be read."""
    with live() as state:
        if state.version == version.number:
            return _summarize_ranker(state.engine.state.model.ranker)
    return _load_ranker_summary(version.number, version.artifact["name"])


@lru_cache(maxsize=32)
def _load_ranker_summary(version_number: int, artifact_name: str) -> RankerSummary:
    """Cached, with `artifact_name` in the key, because loading verifies the whole artifact."""
    return _summarize_ranker(load_model(ModelVersion.objects.get(pk=version_number)).model.ranker)


def _summarize_ranker(ranker: Ranker) -> RankerSummary:
    enabled_names = list_enabled_generators(ranker)
    return RankerSummary(
        is_learned=ranker.network is not None,
        features=ranker.feature_names,
        sources={name: name in enabled_names for name in list_optional_generators()},
        validation=[(label, 100 * recall) for label, recall in ranker.validation_recalls.items()],
    )
