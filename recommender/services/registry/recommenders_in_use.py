"""The recommenders that the site serves, which every training must include."""

from recommender.conf import get_settings
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.options import DefaultRecommender
from recommender.services.hooks import naming_recommenders


def get_default_recommender() -> str:
    return get_settings(DefaultRecommender).default_recommender


def get_recommenders_in_use() -> set[str]:
    """Return the default, and the front-page names that `naming_recommenders` collects."""
    names = {name for _, response in naming_recommenders.send(None) for name in response or ()}
    return {get_default_recommender(), *names.intersection(RECOMMENDERS)}
