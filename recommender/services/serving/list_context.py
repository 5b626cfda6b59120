"""The inputs that the stages of one list request share."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from recommender.core.context.request_context import RequestContext
from recommender.core.data import names
from recommender.core.index.filters import ItemFilter
from recommender.core.postprocessing.merchandising import MerchandisingRules
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import Keys
from recommender.files.errors import DataError, quote_value
from recommender.services.experiments.assignment import Assignment
from recommender.services.lists import ListQuery
from recommender.services.registry.recommenders_in_use import get_default_recommender
from recommender.services.replication.replica import Replica
from recommender.services.serving.user_context import UserContext


@dataclass(slots=True)
class ListContext:
    """The result of `pipeline.load_context`. Later stages only read it."""

    endpoint: str
    query: ListQuery
    now: float  # Unix time
    started_at: float  # `time.perf_counter()`, for the logged latency
    previous_page_keys: Keys  # the listings of all earlier pages, from `query.cursor`
    rules: MerchandisingRules
    user: UserContext
    assignment: Assignment

    def select_personal_recommender(self) -> str:
        return self.select_recommender(RECOMMENDERS, get_default_recommender())

    def select_alternatives_recommender(self) -> str:
        return self.select_recommender(names.ALTERNATIVES, names.DEFAULT_ALTERNATIVES)

    def build_engine(self, replica: Replica) -> Engine:
        """Return the engine of `replica`, with the parameter overrides of the experiment arm."""
        engine = replica.engine
        overrides: Any = self.assignment.overrides
        if not overrides:
            return engine
        return replace(engine, parameters=replace(engine.parameters, **overrides))

    def build_request_context(self, engine: Engine, item_filter: ItemFilter) -> RequestContext:
        """Return what a recommender of `engine` would receive for this request."""
        request = self.user.build_ranking_request(self.now, self.query.n, item_filter)
        return RequestContext(engine.state, engine.parameters, request)

    def select_recommender(self, choices: Collection[str], default: str) -> str:
        """Return the requested recommender, or else the experiment arm's, or else `default`."""
        name = self.query.recommender or self.assignment.recommender or default
        if name not in choices:
            raise DataError(
                f"recommender must be one of {', '.join(choices)}, got {quote_value(name)}."
            )
        return name
