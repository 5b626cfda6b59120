"""A worked example: a new feature group is one class and one registration."""

import numpy as np
import pytest

from recommender.core.recommenders.hybrid.features.group import FeatureGroup
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.structures.hashing import hash_id
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

ROUND_SECONDS = 600
LISTINGS_PER_ROUND = 10


class ConditionGroup(FeatureGroup):
    """In the product, this would be `features/condition.py`."""

    feature_names = ("has_condition",)

    def compute_features(self, matrix):
        condition_codes = matrix.context.index.content.condition[matrix.rows]
        matrix.set_feature("has_condition", condition_codes >= 0)


@pytest.fixture
def condition_group():
    FEATURE_GROUPS.register("condition", ConditionGroup())  # in `features/registry.py`
    yield
    FEATURE_GROUPS.unregister("condition")


def build_condition_dataset():
    """In each round, a new user views the only live listing that states its condition."""
    rng = np.random.default_rng(0)
    listings = []
    events = []
    for round_number in range(-400, 1):
        time = NOW + round_number * ROUND_SECONDS
        relevant_index = rng.integers(LISTINGS_PER_ROUND)
        for index in range(LISTINGS_PER_ROUND):
            is_relevant = index == relevant_index
            listings.append(
                make_listing(
                    f"{'stated' if is_relevant else index} {round_number}",
                    f"item{len(listings)}",
                    condition="boxed" if is_relevant else "",
                    listed_at=time - 60,
                    ends_at=time + 60,
                )
            )
        if time < NOW:
            events.append(make_event(f"user {round_number}", time, f"stated {round_number}"))
    return build_dataset(listings, events)


def train_and_recommend():
    replayer = build_replayer(build_condition_dataset(), ["hybrid"])
    request = replayer.build_request(hash_id("ann"), NOW, LISTINGS_PER_ROUND)
    return replayer.engine, replayer.engine.recommend("hybrid", request)


def test_a_registered_feature_is_trained_and_used_in_ranking(condition_group):
    engine, ranking = train_and_recommend()
    assert "has_condition" in engine.state.model.ranker.feature_names
    assert get_item_ids(engine, ranking)[0] == "stated 0"
    assert ranking.scores[0] > 0.9


def test_without_the_feature_the_listings_are_indistinguishable():
    engine, ranking = train_and_recommend()
    assert engine.state.model.ranker.network is not None
    assert ranking.scores == pytest.approx([1 / LISTINGS_PER_ROUND] * LISTINGS_PER_ROUND, abs=0.01)


def test_a_feature_name_cannot_be_registered_twice(condition_group):
    with pytest.raises(ValueError, match="has_condition"):
        FEATURE_GROUPS.register("second condition", ConditionGroup())
    assert "second condition" not in FEATURE_GROUPS
