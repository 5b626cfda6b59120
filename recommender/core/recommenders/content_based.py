"""The thesis's six-step content-based recommender, in each of its five vector spaces."""

from abc import abstractmethod

from recommender.core.context.ranking_builder import RankingBuilder
from recommender.core.context.reason_kind import ReasonKind
from recommender.core.context.request_context import RequestContext
from recommender.core.index.search_scope import SearchScope, build_category_scope
from recommender.core.model.model import Model
from recommender.core.recommenders.base import (
    BaseRecommender,
    TermVectorSpec,
    TrainingRequirements,
)
from recommender.core.recommenders.baselines import add_random_rows, add_revisits
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.vectors.sparse import SparseSpace
from recommender.core.vectors.vector_space import VectorSpace


class ContentBasedRecommender(BaseRecommender):
    """Searches the user's highest-ranked categories with their recent titles and queries."""

    @abstractmethod
    def get_space(self, context: RequestContext) -> VectorSpace:
        """Return the vector space in which titles and queries are compared."""

    def rank(self, context: RequestContext, builder: RankingBuilder) -> None:
        parameters = context.parameters
        index = context.index
        space = self.get_space(context)
        profile = QueryProfile.from_context(context)
        profile = profile.select_diverse_queries(space, parameters.n_searches)
        if not len(profile.categories) and not profile.queries.row_count:
            return
        # Without a category of the user's, any subset of the catalog would be arbitrary.
        max_rows = parameters.n_cand_items if len(profile.categories) else len(index)
        ranked_categories = index.taxonomy.rank_categories(profile.categories)
        scope = build_category_scope(index, ranked_categories, context.allowed, max_rows)
        builder.record_candidate_count(scope.listing_count)

        add_revisits(context, builder, parameters.n_revisits)
        if builder.remaining_count and len(profile.query_events):
            _add_query_matches(context, builder, space, profile, scope)
        top_categories = scope.categories[: parameters.n_categories]
        add_random_rows(context, builder, top_categories, profile.categories)


class TfidfRecommender(ContentBasedRecommender):
    """Compares sparse TF-IDF vectors. It answers with an untrained model too."""

    def get_space(self, context: RequestContext) -> VectorSpace:
        return SparseSpace(context.index)


class DenseRecommender(ContentBasedRecommender):
    """Compares sums of the term vectors that a subclass's `requirements` specifies."""

    def is_trained(self, model: Model) -> bool:
        return self.name in model.spaces

    def get_space(self, context: RequestContext) -> VectorSpace:
        return context.state.get_dense_space(self.name)


class TitleLsiRecommender(DenseRecommender):
    requirements = TrainingRequirements(term_vectors=TermVectorSpec("lsi", "titles"))


class SessionLsiRecommender(DenseRecommender):
    requirements = TrainingRequirements(term_vectors=TermVectorSpec("lsi", "sessions"))


class SessionLdaRecommender(DenseRecommender):
    requirements = TrainingRequirements(term_vectors=TermVectorSpec("lda", "sessions"))


class Word2VecRecommender(DenseRecommender):
    requirements = TrainingRequirements(term_vectors=TermVectorSpec("word2vec", "sessions"))


def _add_query_matches(
    context: RequestContext,
    builder: RankingBuilder,
    space: VectorSpace,
    profile: QueryProfile,
    scope: SearchScope,
) -> None:
    """Add `matches_per_query` matches of each query, and search deeper if positions remain.

    Interleaving by rank makes the thesis's list a prefix of any deeper one.
    """
    events = profile.query_events.tolist()
    matches = space.search_texts(profile.queries, scope, context.parameters.matches_per_query)
    reasons = [context.build_similarity_reason(event) for event in events]
    builder.interleave_matches(matches, reasons)
    if builder.remaining_count and (matches.rows[:, -1] >= 0).any():
        matches = space.search_texts(profile.queries, scope, builder.size)
        reasons = [
            context.build_similarity_reason(event, ReasonKind.FURTHER_MATCH, "Somewhat like")
            for event in events
        ]
        builder.interleave_matches(matches, reasons)
