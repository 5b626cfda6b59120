"""The front-page recommenders, by name.

Settings validation and `--help` import this module, so an entry is an import path: the class,
and with it NumPy and numba, is imported on first use.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from recommender.core.structures.registry import Registry

if TYPE_CHECKING:
    from recommender.core.recommenders.base import Recommender

# Each entry is "module:Class". The class takes the registered name as its only argument.
RECOMMENDERS = Registry[str]("recommender")

_PACKAGE = "recommender.core.recommenders"
RECOMMENDERS.register("lastitems", f"{_PACKAGE}.baselines:LastItemsRecommender")
RECOMMENDERS.register("randomized", f"{_PACKAGE}.baselines:RandomRecommender")
RECOMMENDERS.register("tfidf", f"{_PACKAGE}.content_based:TfidfRecommender")
RECOMMENDERS.register("lsi", f"{_PACKAGE}.content_based:TitleLsiRecommender")
RECOMMENDERS.register("lsiub", f"{_PACKAGE}.content_based:SessionLsiRecommender")
RECOMMENDERS.register("ldaub", f"{_PACKAGE}.content_based:SessionLdaRecommender")
RECOMMENDERS.register("w2v", f"{_PACKAGE}.content_based:Word2VecRecommender")
RECOMMENDERS.register("covisit", f"{_PACKAGE}.covisitation:CovisitationRecommender")
RECOMMENDERS.register("taste", f"{_PACKAGE}.latent_factors:LatentFactorRecommender")
RECOMMENDERS.register("trending", f"{_PACKAGE}.baselines:TrendingRecommender")
RECOMMENDERS.register("hybrid", f"{_PACKAGE}.hybrid.recommender:HybridRecommender")


def get_recommender(name: str) -> Recommender:
    """Return this process's instance of the recommender `name`, or raise KeyError."""
    return _create_recommender(name, RECOMMENDERS[name])


@cache
def _create_recommender(name: str, import_path: str) -> Recommender:
    recommender: Recommender = resolve_name(import_path)(name)
    return recommender
