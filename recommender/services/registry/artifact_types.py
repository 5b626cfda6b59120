"""The root dataclasses of the two kinds of artifact."""

import time
from dataclasses import dataclass, field, replace
from typing import Self

from recommender.conf import get_settings
from recommender.core.alternatives.finder import AlternativesFinder
from recommender.core.alternatives.options import AlternativesOptions, ClusterOptions
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.audience.ranking import AudienceIndex
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.engine import Engine
from recommender.core.search.popular_queries import PopularQueries
from recommender.services.registry.text_model import load_text_encoder


@dataclass(frozen=True)
class ModelArtifact:
    """A model version. `ModelArtifact()` is the untrained one."""

    model: Model = field(default_factory=Model)
    clusters: Clusters = field(default_factory=Clusters)


@dataclass(frozen=True)
class IndexArtifact:
    """A published index. It has its own copy of the model, so a process needs nothing else."""

    state: ServingState
    clusters: Clusters
    popular_queries: PopularQueries = field(default_factory=PopularQueries)
    audience_index: AudienceIndex = field(default_factory=AudienceIndex)

    @classmethod
    def build(cls, model_artifact: ModelArtifact, dataset: Dataset) -> Self:
        """Use the configured text encoder if this node has it, or else the model's own."""
        text_encoder = load_text_encoder(fallback=model_artifact.model.text_encoder)
        model = replace(model_artifact.model, text_encoder=text_encoder)
        now = time.time()
        state = ServingState.build(model, dataset, now)
        state.index.title_language = get_settings(ClusterOptions).title_language
        return cls(
            state,
            model_artifact.clusters,
            PopularQueries.count(dataset.events, state.activity.users, now),
            AudienceIndex.build(state),
        )

    @property
    def model_artifact(self) -> ModelArtifact:
        return ModelArtifact(self.state.model, self.clusters)

    @property
    def text_model_name(self) -> str:
        """The name of the text encoder, or "" if there is none."""
        text_encoder = self.state.model.text_encoder
        return text_encoder.name if text_encoder else ""

    @property
    def engine(self) -> Engine:
        return Engine(self.state, get_settings(Parameters))

    @property
    def alternatives(self) -> AlternativesFinder:
        return AlternativesFinder(self.state, self.clusters, get_settings(AlternativesOptions))
