"""The entry point for ranking, shared by serving, replay and benchmarks."""

from dataclasses import dataclass

from recommender.core.context.ranking_request import Ranking, RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data import names
from recommender.core.data.parameters import Parameters
from recommender.core.model.serving_state import ServingState
from recommender.core.preferences.attributes import AttributeAffinity, describe_attribute_affinities
from recommender.core.recommenders.hybrid.interests.description import InterestProfile
from recommender.core.recommenders.registry import get_recommender


@dataclass(frozen=True)
class Engine:
    """Runs registered recommenders. Not thread-safe: serialize requests and state updates."""

    state: ServingState
    parameters: Parameters

    def is_trained(self, name: str) -> bool:
        """Return whether the recommender `name` can answer with the current model."""
        return get_recommender(name).is_trained(self.state.model)

    def recommend(self, name: str, request: RankingRequest) -> Ranking:
        """Return `request.n` distinct live listings, or all that pass the filter if fewer do.

        If the recommender `name` is untrained, `names.UNTRAINED_FALLBACK` answers.
        """
        recommender = get_recommender(name)
        if not recommender.is_trained(self.state.model):
            recommender = get_recommender(names.UNTRAINED_FALLBACK)
        context = RequestContext(self.state, self.parameters, request)
        return recommender.recommend(context, request.n)

    def describe_attribute_affinities(self, request: RankingRequest) -> list[AttributeAffinity]:
        """Return the attribute values that the user of `request` prefers, strongest first."""
        return describe_attribute_affinities(RequestContext(self.state, self.parameters, request))

    def build_interest_profile(self, request: RankingRequest) -> InterestProfile:
        """Return the interests of the user of `request`, with their shares."""
        return InterestProfile(RequestContext(self.state, self.parameters, request))
