import pytest

from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from recommender.core.search.popular_queries import MIN_PERSON_COUNT, PopularQueries
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import ANONYMOUS_ID_PREFIX
from tests.support.datasets import NOW, build_dataset, make_event, make_listing

LISTINGS = [make_listing(item_id, "toy piano", seller=item_id) for item_id in ("lot", "other")]
USERS = [f"user{n}" for n in range(MIN_PERSON_COUNT)]
SEARCHES = [make_event(user, NOW - 1, query="Toy  Piano") for user in USERS]
EARLIER_VIEWS = [
    make_event(user, NOW - 2 * DAY, item_id) for user in USERS for item_id in ("lot", "other")
]
CASES = {
    "returning users": (SEARCHES + EARLIER_VIEWS, True),
    "returning users of one seller": (SEARCHES + EARLIER_VIEWS[::2], False),
    "bidders": (SEARCHES + [make_event(user, NOW - 1, "lot", type="bid") for user in USERS], True),
    "returning anonymous ids": (
        [
            event | {"user": ANONYMOUS_ID_PREFIX + event["user"]}
            for event in SEARCHES + EARLIER_VIEWS
        ],
        False,
    ),
    "one too few": (SEARCHES[1:] + EARLIER_VIEWS, False),
    "one user on many days": (
        [make_event("ann", NOW - n * DAY, query="toy piano") for n in range(50)],
        False,
    ),
    "fresh ids on one day": (
        [make_event(f"id{n}", NOW - n, query="toy piano") for n in range(50)],
        False,
    ),
    "fresh ids on one day, and one of them on many": (
        SEARCHES + [make_event(USERS[0], NOW - n * DAY, query="toy piano") for n in range(1, 9)],
        False,
    ),
    "fresh ids on several days": (
        [make_event(user, NOW - n * DAY, query="toy piano") for n, user in enumerate(USERS)],
        True,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_query_is_kept_only_if_enough_people_made_it(case):
    events, is_kept = CASES[case]
    dataset = build_dataset(LISTINGS, events)
    trust_index = ServingState.build(Model(), dataset, NOW).activity.users
    popular = PopularQueries.count(dataset.events, trust_index, NOW)
    assert popular.texts.to_list() == ["toy piano"] * is_kept
    assert len(popular.find_by_prefix("TOY p")) == is_kept
    assert not len(popular.find_by_prefix("to "))
