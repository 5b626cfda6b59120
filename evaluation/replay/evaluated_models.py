"""The product's recommenders and the evaluation-only baselines, behind one interface."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evaluation.replay.collaborative import (
    AlsBaseline,
    CollaborativeBaseline,
    InteractionMatrix,
    ItemKnnBaseline,
)
from evaluation.replay.plan import ReplayPlan
from evaluation.replay.protocol import BASELINES, COLLABORATIVE_BASELINES
from evaluation.replay.ranker_cache import RankerCache
from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.ranking_request import Ranking, RankingRequest, Reason
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.model.model import Model
from recommender.core.recommenders import non_personalized
from recommender.core.recommenders.baselines import add_revisits
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.registry import get_recommender
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.top_k import select_top_rows
from recommender.core.training.trainer import ProgressCallback, train_model

_FREQUENT_REASON = Reason(ReasonKind.FREQUENT, "You often come back to this")
_COLLABORATIVE_REASON = Reason(ReasonKind.COLLABORATIVE, "Liked by people like you")


@dataclass(frozen=True)
class EvaluatedModels:
    """The models of one replay window. Saved as an artifact, so that shards can share them."""

    model: Model
    als: AlsBaseline | None = None
    itemknn: ItemKnnBaseline | None = None

    @classmethod
    def train(
        cls,
        plan: ReplayPlan,
        until: float,
        progress: ProgressCallback = lambda _: None,
        ranker_cache: RankerCache | None = None,
    ) -> Self:
        """Train the recommenders of `plan` on the events before the time `until`."""
        names = plan.protocol.recommenders
        product_names = [name for name in names if name not in BASELINES]
        ranker = None
        if any(get_recommender(name).requirements.ranker for name in product_names):
            ranker = (ranker_cache or RankerCache(plan)).get_or_train_ranker(until, progress)
        model = train_model(
            plan.dataset, until, product_names, plan.parameters, progress, ranker=ranker
        )
        if not set(names) & set(COLLABORATIVE_BASELINES):
            return cls(model)
        progress("Training the collaborative baselines")
        events = plan.dataset.events.slice_by_time(-np.inf, until)
        interactions = InteractionMatrix.from_events(events)
        if not len(interactions.keys):
            return cls(model)
        return cls(
            model,
            als=AlsBaseline.fit(interactions, plan.parameters.seed) if "als" in names else None,
            itemknn=ItemKnnBaseline.fit(interactions) if "itemknn" in names else None,
        )

    def recommend(self, engine: Engine, name: str, request: RankingRequest) -> Ranking:
        """Rank `request` with the recommender or baseline `name`.

        A baseline's list is filled with recently popular listings, which is all `popular` does.
        An untrained collaborative baseline falls back to `popular`.
        """
        if name not in BASELINES:
            return engine.recommend(name, request)
        builder = RankingBuilder(request.n)
        context = RequestContext(engine.state, engine.parameters, request)
        if name.startswith("revisit_"):
            add_revisits(context, builder, engine.parameters.n_revisits)
        if name.endswith("newest"):
            non_personalized.add_newest(context, builder, context.allowed)
        elif name == "frequent":
            _add_most_frequent(context, builder)
        elif name in COLLABORATIVE_BASELINES:
            if (baseline := getattr(self, name)) is None:
                name = "popular"
            else:
                _add_collaborative(baseline, context, builder)
        non_personalized.fill_remaining(context, builder)
        return builder.build_ranking(name)


def _add_most_frequent(context: RequestContext, builder: RankingBuilder) -> None:
    """Add the listings in the user's history by event count, the most recent first among ties."""
    history_rows = context.event_rows[context.event_rows != MISSING]
    allowed_rows = history_rows[context.allowed[history_rows]]
    rows, recency_ranks, counts = np.unique(allowed_rows, return_index=True, return_counts=True)
    order = np.lexsort((recency_ranks, -counts))
    builder.add_rows(rows[order], counts[order].astype(float), _FREQUENT_REASON)


def _add_collaborative(
    baseline: CollaborativeBaseline, context: RequestContext, builder: RankingBuilder
) -> None:
    keys, raw_scores = baseline.score_items(context.history.listing)
    rows: Ints = context.index.get_rows(keys)
    is_allowed = (rows != MISSING) & context.allowed[rows]
    scores: Floats = raw_scores.astype(np.float64)
    top_indices = select_top_rows(np.arange(len(keys)), scores, is_allowed, keys, builder.size)
    builder.add_rows(rows[top_indices], scores[top_indices], _COLLABORATIVE_REASON)
