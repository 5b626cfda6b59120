import numpy as np

from recommender.core.audience import user_postings
from recommender.core.audience.user_postings import UserPostings
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from tests.support.datasets import NOW, build_dataset, make_event, make_listing


def test_postings_that_are_built_in_batches_hold_the_pairs_of_the_linked_lists(monkeypatch):
    monkeypatch.setattr(user_postings, "_BUILD_BATCH_SIZE", 7)
    draws = np.random.default_rng(0).integers(30, size=(200, 3)).tolist()
    events = [make_event(f"user{user}", NOW - 1 - age, f"lot{lot}") for user, lot, age in draws]
    listings = [make_listing(f"lot{number}", "lamp") for number in range(35)]
    users = ServingState.build(Model(), build_dataset(listings, events), NOW).activity.users

    def list_visits(postings):
        return sorted(zip(*vars(postings.get_visits(users, np.arange(35))).values(), strict=True))

    visits = list_visits(UserPostings.build(users))
    assert visits == list_visits(UserPostings())
    assert len(visits) == len({(user, lot) for user, lot, _ in draws})
