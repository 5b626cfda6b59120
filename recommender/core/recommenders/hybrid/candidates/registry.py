"""The registered candidate generators. Register a new one at the end of this module.

Names are stored in the trained ranker. `ease`, `covisit` and `taste` also name the collaborative
model that training builds when the generator is enabled.
"""

from recommender.core.model.ranker import Ranker
from recommender.core.recommenders.hybrid.candidates import (
    closing_auctions,
    collaborative,
    indirect_matches,
    interest_matches,
    photo_matches,
    popular_and_new,
    preference_matches,
    revisits,
    text_matches,
)
from recommender.core.recommenders.hybrid.candidates.generator import (
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.structures.registry import Registry

POST_PURCHASE = "post_purchase"


class CandidateGeneratorRegistry(Registry[CandidateGenerator]):
    """Generators in the order in which they run, with lookup tables derived from them."""

    def __init__(self) -> None:
        super().__init__("candidate generator")
        self._rebuild_tables()

    def register(self, name: str, entry: CandidateGenerator) -> None:
        super().register(name, entry)
        self._rebuild_tables()

    def unregister(self, name: str) -> None:
        super().unregister(name)
        self._rebuild_tables()

    def _rebuild_tables(self) -> None:
        self.named_generators = tuple(self.items())
        self.bit_by_name = {name: 1 << index for index, name in enumerate(self)}
        policies = [(name, entry.pruning) for name, entry in self.items() if entry.pruning]
        policies.sort(key=lambda item: -item[1].cost_rank)
        # The optional generators, costliest first.
        self.pruning_policies: dict[str, PruningPolicy] = dict(policies)


def list_optional_generators() -> list[str]:
    """Return the names of the generators that training may disable, costliest first."""
    return list(CANDIDATE_GENERATORS.pruning_policies)


def list_enabled_generators(ranker: Ranker) -> list[str]:
    """Return the optional generators that run with `ranker`, costliest first."""
    disabled_names = list_disabled_generators(ranker)
    return [name for name in CANDIDATE_GENERATORS.pruning_policies if name not in disabled_names]


def list_disabled_generators(ranker: Ranker) -> list[str]:
    """Return the optional generators that `ranker` pruned, cannot rank, or is older than."""
    policies = CANDIDATE_GENERATORS.pruning_policies
    if ranker.enabled_generators is None:
        return [name for name, policy in policies.items() if not policy.runs_untrained]
    return [name for name in policies if name not in ranker.enabled_generators]


CANDIDATE_GENERATORS = CandidateGeneratorRegistry()
CANDIDATE_GENERATORS.register("revisits", revisits.RevisitGenerator())
CANDIDATE_GENERATORS.register("substitutes", text_matches.SubstituteGenerator())
CANDIDATE_GENERATORS.register(POST_PURCHASE, preference_matches.ComplementGenerator())
CANDIDATE_GENERATORS.register("latest_search", text_matches.LatestSearchGenerator())
CANDIDATE_GENERATORS.register("similar_titles", text_matches.SimilarTitleGenerator())
CANDIDATE_GENERATORS.register("term_profile", text_matches.TermProfileGenerator())
CANDIDATE_GENERATORS.register("ease", collaborative.EaseGenerator())
CANDIDATE_GENERATORS.register("covisit", collaborative.CovisitGenerator())
CANDIDATE_GENERATORS.register("taste", collaborative.LatentFactorGenerator())
CANDIDATE_GENERATORS.register("top_sellers", popular_and_new.TopSellerGenerator())
CANDIDATE_GENERATORS.register("top_categories", popular_and_new.TopCategoryGenerator())
CANDIDATE_GENERATORS.register("trending", popular_and_new.TrendingGenerator())
CANDIDATE_GENERATORS.register("newest", popular_and_new.NewestGenerator())
CANDIDATE_GENERATORS.register("similar_photos", photo_matches.SimilarPhotoGenerator())
CANDIDATE_GENERATORS.register("closing_auctions", closing_auctions.ClosingAuctionGenerator())
CANDIDATE_GENERATORS.register("popular_sellers", popular_and_new.PopularSellerGenerator())
CANDIDATE_GENERATORS.register("attributes", preference_matches.AttributeMatchGenerator())
CANDIDATE_GENERATORS.register("nearby", preference_matches.NearbyGenerator())
CANDIDATE_GENERATORS.register("interests", interest_matches.InterestGenerator())
CANDIDATE_GENERATORS.register("indirect_matches", indirect_matches.IndirectMatchGenerator())
