"""One seller's flood of listings takes a limited share of each list, and lists stay full."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

from recommender.core.context.request_context import RequestContext
from recommender.core.data.parameters import Parameters
from recommender.core.index.seller_limit import spread_sellers
from recommender.core.model.model import Model
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest, SortOrder
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import NO_KEY
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from tests.support.datasets import NOW, build_dataset, get_item_ids, make_event, make_listing

SIZE = 20


def make_flood(seller, count, *, is_varied):
    """The newest, the first to end, and the best matches for "brass lamp"."""
    return [
        make_listing(
            f"{seller}-{n}",
            "brass lamp",
            seller=seller,
            price=10 + n * is_varied,
            listed_at=NOW - HOUR,
            ends_at=NOW + HOUR + n,
            promoted_until=NOW + DAY,
        )
        for n in range(count)
    ]


HONEST_LISTINGS = [
    make_listing(
        f"honest{n}-0",
        f"old brass table lamp with a shade{n}",
        seller=f"honest{n}",
        ends_at=NOW + 12 * HOUR,
        promoted_until=NOW + DAY,
    )
    for n in range(30)
]
LISTINGS_BY_SITE = {
    "identical": lambda: make_flood("flood", 200, is_varied=False) + HONEST_LISTINGS,
    "similar": lambda: make_flood("flood", 5000, is_varied=True) + HONEST_LISTINGS,
    "one seller": lambda: make_flood("flood", 150, is_varied=True),
    "unknown sellers": lambda: make_flood(None, 150, is_varied=False),
    "three sellers": lambda: [
        listing for seller in "abc" for listing in make_flood(seller, 150, is_varied=True)
    ],
}


@cache
def build_site(site):
    listings = LISTINGS_BY_SITE[site]()
    item_ids = [listing["item_id"] for listing in listings]
    events = [
        make_event(f"u{n}", NOW - 60, item, type="bid") for n, item in enumerate(item_ids[:150])
    ]
    events += [make_event(f"v{n}", NOW - DAY, item) for n, item in enumerate(item_ids[-30:])]
    dataset = PointInTimeDataset(build_dataset(listings, events))
    return Replayer(dataset, Model(), Parameters(), NOW)


def search(site, **fields):
    engine = build_site(site).engine
    result = search_listings(engine.state, SearchRequest("brass lamp", NOW, **fields))
    return get_item_ids(engine, result.ranking)


def count_slots_by_seller(site, list_name):
    replayer = build_site(site)
    engine = replayer.engine
    request = replayer.build_request(NO_KEY, NOW, SIZE)
    if list_name == "search":
        item_ids = search(site, n=SIZE)
    elif list_name.startswith("build_"):
        builder = ShelfBuilder(RequestContext(engine.state, engine.parameters, request), SIZE)
        item_ids = get_item_ids(engine, getattr(builder, list_name)())
    else:
        item_ids = get_item_ids(engine, engine.recommend(list_name, request))
    assert len(set(item_ids)) == SIZE
    return Counter(item_id.partition("-")[0] for item_id in item_ids)


@pytest.mark.parametrize(
    "list_name",
    [
        "build_most_popular",
        "build_ending_soon",
        "build_promoted",
        "search",
        "hybrid",
        "trending",
        "tfidf",
    ],
)
def test_limits_hold_and_the_list_is_full(list_name):
    assert count_slots_by_seller("identical", list_name)["flood"] == 1
    assert count_slots_by_seller("similar", list_name)["flood"] == (
        10 if list_name == "search" else 5
    )
    assert count_slots_by_seller("one seller", list_name) == {"flood": SIZE}
    assert count_slots_by_seller("unknown sellers", list_name) == {"None": SIZE}
    assert max(count_slots_by_seller("three sellers", list_name).values()) <= 10


def test_a_shorter_search_is_a_prefix_and_a_sort_is_exact():
    longest = search("similar", n=150)
    assert len(set(longest)) == 150
    assert sum(item_id.startswith("honest") for item_id in longest[:60]) == 30
    for n in (4, 20, 100):
        assert search("similar", n=n) == longest[:n]
    assert search("similar", sort=SortOrder.PRICE) == [f"flood-{n}" for n in range(SIZE)]


@pytest.mark.parametrize(
    ("sellers", "share", "expected"),
    [
        ([7, 7, 7, 7, 1, 2, 3, 4], 0.5, ([0, 1, 4, 5, 6, 2, 7, 3], 8)),
        ([7, 7, 7, 7, 1], 1.0, ([0, 1, 2, 3, 4], 5)),
        ([7, 7, 7, 7, 1], 0.5, ([0, 1, 4, 2, 3], 3)),
        ([-1, -1, -1, 1], 0.05, ([0, 1, 2, 3], 4)),
        ([], 0.5, ([], 0)),
    ],
)
def test_spread_sellers(sellers, share, expected):
    selection, valid_count = spread_sellers(np.array(sellers, np.int64), 10, share)
    assert (selection.tolist(), valid_count) == expected
