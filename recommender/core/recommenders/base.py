"""The `Recommender` protocol, and the two base classes that implement most of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Ranking
from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import Dataset, Events
from recommender.core.data.parameters import Parameters
from recommender.core.model.model import Model, TrainedArrays
from recommender.core.recommenders.non_personalized import fill_remaining


class TermVectorSpec(NamedTuple):
    """How to train a dense vector space: the algorithm, and what counts as one document."""

    algorithm: Literal["lsi", "lda", "word2vec"]
    documents: Literal["titles", "sessions"]


@dataclass(frozen=True)
class TrainingRequirements:
    """The shared components of `Model` that a recommender reads. Each is trained once per run."""

    term_vectors: TermVectorSpec | None = None  # stored as `Model.spaces[name]`
    collaborative_tables: frozenset[str] = frozenset()  # of "covisit", "ease" and "taste"
    ranker: bool = False  # `Model.ranker`, with the collaborative tables that it selects


NO_REQUIREMENTS = TrainingRequirements()


@dataclass(frozen=True)
class TrainingContext:
    """The input of `Recommender.train`. It holds no data from `until` or later."""

    events: Events  # oldest first, without impressions; of a large log, only the newest
    load_dataset: Callable[[], Dataset]  # adds categories and listings, which it may copy
    model: Model  # with the vocabulary and the components that `requirements` names
    parameters: Parameters  # seed every random draw with `parameters.seed`
    until: float  # Unix seconds


class Recommender(Protocol):
    """A front-page recommender. One instance serves every model version, so it holds no state."""

    name: str
    requirements: ClassVar[TrainingRequirements]

    def train(self, context: TrainingContext) -> TrainedArrays:
        """Return the numeric arrays to store as `Model.recommender_arrays[name]`, if any.

        They must refer to listings by key: rows change whenever the index is rebuilt.
        """

    def is_trained(self, model: Model) -> bool:
        """Return whether `model` holds everything that `recommend` reads."""

    def recommend(self, context: RequestContext, count: int) -> Ranking:
        """Return `count` distinct rows of `context.allowed`, or all of them if there are fewer."""


class BaseRecommender(ABC):
    """A `Recommender` without arrays of its own. A subclass implements `rank`."""

    requirements: ClassVar[TrainingRequirements] = NO_REQUIREMENTS

    def __init__(self, name: str) -> None:
        self.name = name

    def train(self, context: TrainingContext) -> TrainedArrays:
        return {}

    def is_trained(self, model: Model) -> bool:
        return self.requirements is NO_REQUIREMENTS or self.name in model.recommender_names

    def recommend(self, context: RequestContext, count: int) -> Ranking:
        builder = RankingBuilder(count)
        self.rank(context, builder)
        fill_remaining(context, builder)
        return builder.build_ranking(self.name)

    @abstractmethod
    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        """Add rows to `builder`, best first. Add only rows for which `context.allowed` is true.

        Trending and then the newest listings fill any remaining positions.
        """


class TrainableRecommender(BaseRecommender):
    """A `Recommender` with arrays of its own. A subclass implements `train` and `rank`."""

    @abstractmethod
    def train(self, context: TrainingContext) -> TrainedArrays:
        """See `Recommender.train`. An empty result leaves the recommender untrained."""

    def is_trained(self, model: Model) -> bool:
        return self.name in model.recommender_arrays

    def get_arrays(self, context: RequestContext) -> TrainedArrays:
        """Return the arrays that `train` produced for the model that serves `context`."""
        return context.state.model.recommender_arrays[self.name]
