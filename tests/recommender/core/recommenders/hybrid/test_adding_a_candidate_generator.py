"""A worked example: a new candidate generator is one class and one registration."""

import numpy as np
import pytest

from recommender.core.recommenders.hybrid.candidates.generator import (
    CandidateGenerator,
    PruningPolicy,
)
from recommender.core.recommenders.hybrid.candidates.registry import CANDIDATE_GENERATORS
from recommender.core.structures.arrays import DAY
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


class EndingSoonGenerator(CandidateGenerator):
    """In the product, this would be `candidates/ending_soon.py`."""

    requires_history = False
    pruning = PruningPolicy(cost_rank=8)

    def generate_candidates(self, context):
        rows = np.flatnonzero(context.allowed)
        return rows[np.argsort(context.index.mutable.ends_at[rows])[:5]]


@pytest.fixture
def ending_soon_generator():
    CANDIDATE_GENERATORS.register(
        "ending_soon", EndingSoonGenerator()
    )  # in `candidates/registry.py`
    yield
    CANDIDATE_GENERATORS.unregister("ending_soon")


def build_last_minute_dataset():
    """In each round, a new user views the lot that is about to end: neither new nor popular."""
    listings = [make_listing(f"newer {n}", f"newer{n}", listed_at=NOW - 5 * DAY) for n in range(50)]
    events = []
    for round_number in range(-400, 1):
        time = NOW + round_number * ROUND_SECONDS
        item_id = f"lot {round_number}"
        listings.append(make_listing(item_id, f"lot{len(listings)}", ends_at=time + 60))
        if time < NOW:
            events.append(make_event(f"user {round_number}", time, item_id))
    return build_dataset(listings, events)


def train_and_recommend():
    replayer = build_replayer(build_last_minute_dataset(), ["hybrid"])
    engine = replayer.engine
    ranking = engine.recommend("hybrid", replayer.build_request(hash_id("ann"), NOW, 20))
    return engine.state.model.ranker, get_item_ids(engine, ranking)


def test_a_registered_generator_is_trained_and_used_in_ranking(ending_soon_generator):
    ranker, item_ids = train_and_recommend()
    assert "ending_soon" in ranker.enabled_generators
    assert item_ids[0] == "lot 0"


def test_without_the_generator_the_lot_is_not_retrieved():
    _, item_ids = train_and_recommend()
    assert "lot 0" not in item_ids
