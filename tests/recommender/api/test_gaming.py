"""Fake visitors and a flooding seller, through the API and the change feed."""

import time

import pytest

from recommender.core.structures.arrays import DAY, HOUR


def post_attacker_listings(api, prices):
    now = time.time()
    common = {
        "title": "toy drum farm model1",
        "category_id": "drums",
        "seller_id": "attacker",
        "listed_at": now - HOUR,
        "ends_at": now + HOUR,
    }
    rows = ({**common, "item_id": f"attack-{n}", "price": price} for n, price in enumerate(prices))
    api.post_rows("items", *rows)


def count_attacker_slots(item_ids):
    return sum(item_id.startswith("attack-") for item_id in item_ids)


def test_fresh_visitors_do_not_outrank_buyers(api):
    now = time.time()
    post_attacker_listings(api, range(1, 11))
    bids = (
        {"user_id": f"buyer{n}", "item_id": f"pianos-{n}", "type": "bid", "timestamp": now - HOUR}
        for n in range(30)
    )
    views = (
        {"user_id": f"id{n}", "item_id": f"attack-{n % 10}", "timestamp": now} for n in range(100)
    )
    api.post_rows("events", *bids, *views)
    assert count_attacker_slots(api.get_item_ids(recommender="trending", n=10)) == 0


@pytest.mark.parametrize(("prices", "limits"), [([11] * 200, (1, 1)), (range(1, 201), (2, 4))])
def test_a_flood_of_listings_is_limited_on_every_shelf(api, prices, limits):
    now = time.time()
    post_attacker_listings(api, prices)
    api.post_rows(
        "items",
        {"item_id": "drums-1", "closed_at": now - 1},
        *({"item_id": f"lamps-{n}", "ends_at": now + DAY / 2} for n in range(20, 30)),
    )
    bid = {"type": "bid", "item_id": "drums-1"}
    api.post_rows(
        "events",
        {**bid, "user_id": "ann", "amount": 12, "timestamp": now - 900},
        {**bid, "user_id": "bob", "amount": 15, "timestamp": now - 800},
    )
    unpersonalized_limit, personalized_limit = limits
    shelves = api.get_shelves(user_id="ann", n=8)
    for item_ids, limit in (
        (shelves["ending_soon"], unpersonalized_limit),
        (api.get_item_ids(n=8), unpersonalized_limit),
        (shelves["picked_for_you"], personalized_limit),
        (shelves["substitutes"], personalized_limit),
        (api.get_item_ids("search", query="toy drum", n=8), personalized_limit),
    ):
        assert len(item_ids) == 8
        assert count_attacker_slots(item_ids) <= limit
