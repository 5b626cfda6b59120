"""The served engine loaded in this process, with sampled requests and the NumPy baselines."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from evaluation.benchmarks.baselines.numpy_reference import (
    DenseReference,
    ReferenceCatalogue,
    SparseReference,
    count_agreement,
)
from evaluation.benchmarks.harness import event_sampling
from evaluation.benchmarks.harness.stages import WORD2VEC_DIRECTORY
from evaluation.benchmarks.harness.workspace import BenchmarkConfig, BenchmarkError
from recommender.core.alternatives.finder import AlternativesFinder
from recommender.core.context.ranking_request import RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data.parameters import Parameters
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import SearchScope, build_category_scope
from recommender.core.model import artifacts
from recommender.core.model.model import Model
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.dense import DenseSpace
from recommender.core.vectors.sparse import SparseSpace
from recommender.core.vectors.vector_space import NearestNeighbors, VectorSpace
from recommender.services.live import live
from recommender.services.serving.user_context import load_user_context

CASE_COUNT = 120
REFERENCE_WARMUP_COUNT = 3  # the baselines are slow, and have no index to map
MIN_AGREEMENT = 0.99


class RetrievalInput(NamedTuple):
    """The output of the thesis's steps 2 and 3, which is the input of steps 4 and 5."""

    query_terms: RaggedArray
    ranked_categories: Ints


@dataclass(frozen=True)
class EngineFixture:
    config: BenchmarkConfig
    now: float
    engine: Engine
    alternatives: AlternativesFinder
    live_mask: Mask  # at `now`, by index row
    catalogue: ReferenceCatalogue

    @property
    def index(self) -> ListingIndex:
        return self.engine.state.index

    @property
    def parameters(self) -> Parameters:
        return self.engine.parameters

    def sample_requests(self, count: int) -> list[RankingRequest]:
        contexts = (
            load_user_context(user_id, self.parameters.history_limit, self.now)
            for user_id in event_sampling.sample_users(self.config, count)
        )
        return [RankingRequest(context.key, context.history, self.now) for context in contexts]

    def sample_retrieval_inputs(self, space: VectorSpace, count: int) -> list[RetrievalInput]:
        """Return up to `count` inputs, of users with a category and `n_searches` queries."""
        query_count = self.parameters.n_searches
        inputs = []
        for request in self.sample_requests(2 * count):
            context = RequestContext(self.engine.state, self.parameters, request)
            profile = QueryProfile.from_context(context).select_diverse_queries(space, query_count)
            if profile.queries.row_count == query_count and len(profile.categories):
                ranked_categories = self.index.taxonomy.rank_categories(profile.categories)
                inputs.append(RetrievalInput(profile.queries, ranked_categories))
        return inputs[:count]

    def select_candidates(self, case: RetrievalInput) -> SearchScope:
        """Run the engine's step 4."""
        return build_category_scope(
            self.index, case.ranked_categories, self.live_mask, self.parameters.n_cand_items
        )

    @cached_property
    def thesis_engine(self) -> Engine:
        """The served engine, with the separately trained `w2v` if the served model lacks it."""
        state = self.engine.state
        if "w2v" in state.model.spaces:
            return self.engine
        w2v_model = artifacts.load_artifact(Model, self.config.directory / WORD2VEC_DIRECTORY)
        # The two models number their terms differently.
        w2v_codes = {term: code for code, term in enumerate(w2v_model.vocabulary.terms.to_list())}
        terms = self.index.vocabulary.terms.to_list()
        codes = np.array([w2v_codes.get(term, -1) for term in terms])
        term_vectors = w2v_model.spaces["w2v"]
        term_vectors = replace(
            term_vectors,
            vectors=term_vectors.vectors[codes],
            is_learned=term_vectors.is_learned[codes] & (codes >= 0),
        )
        state = replace(
            state,
            model=replace(state.model, spaces={"w2v": term_vectors}),
            embeddings={"w2v": DenseSpace.build(self.index, term_vectors).embeddings},
        )
        return replace(self.engine, state=state)

    @cached_property
    def dense_reference(self) -> DenseReference:
        return DenseReference(self.thesis_engine.state.get_dense_space("w2v"), self.catalogue)

    @cached_property
    def spaces(self) -> dict[str, tuple[VectorSpace, SparseReference | DenseReference]]:
        """The engine's vector space and its reference implementation, by recommender name."""
        return {
            "tfidf": (SparseSpace(self.index), SparseReference(self.index, self.catalogue)),
            "w2v": (self.dense_reference.space, self.dense_reference),
        }

    def is_full_and_live(self, rows: Ints, expected_count: int) -> bool:
        """Return whether `rows` are `expected_count` distinct live listings."""
        return len(set(rows.tolist())) == expected_count and bool(self.live_mask[rows].all())


@cache
def get_engine_fixture(config: BenchmarkConfig) -> EngineFixture:
    """Load the served engine, once for all the suites of this process."""
    now = time.time()
    with live() as replica:
        if replica.version is None:
            raise BenchmarkError("The model cannot be loaded. Add `--rebuild model`.")
        engine = replica.engine
        alternatives = replica.alternatives
    index = engine.state.index
    live_mask = index.get_live_mask(now).copy()
    catalogue = ReferenceCatalogue.from_index(index, live_mask)
    return EngineFixture(config, now, engine, alternatives, live_mask, catalogue)


def compute_agreement(
    actual: Sequence[NearestNeighbors], expected: Sequence[NearestNeighbors]
) -> float:
    """Return the share of all `expected` neighbours that are in the matching `actual` result."""
    counts = [count_agreement(*pair) for pair in zip(actual, expected, strict=True)]
    agreed_count, total_count = np.sum(counts, axis=0)
    return float(agreed_count / max(total_count, 1))
