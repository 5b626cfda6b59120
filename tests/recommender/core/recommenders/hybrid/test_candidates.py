"""What single candidate generators retrieve, and the features of a lot's bidding day."""

from dataclasses import replace

import numpy as np

from recommender.core.context.request_context import RequestContext
from recommender.core.index.filters import ItemFilter
from recommender.core.recommenders.hybrid.candidates.registry import CANDIDATE_GENERATORS
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id, hash_ids
from tests.support.datasets import NOW, build_dataset, build_replayer, make_event, make_listing

START = NOW // DAY * DAY  # a multiple of the scoring time's step


def build_context(listings, events, **filter_fields):
    replayer = build_replayer(build_dataset(listings, events), ["hybrid"], now=START)
    request = replayer.build_request(hash_id("ann"), START, 20)
    request = replace(request, filter=ItemFilter(**filter_fields))
    return HybridContext(RequestContext(replayer.engine.state, replayer.engine.parameters, request))


def generate_item_ids(name, context):
    rows = CANDIDATE_GENERATORS[name].generate_candidates(context)
    return context.index.item_ids.get_strings(rows[rows >= 0])


def build_auction_context():
    hours_since_bid = {"early": 2, "late": 23, "third_day": 68, "scheduled": 1, "excluded": 24}
    listings = [
        make_listing(item_id, item_id, ends_at=START + (3 * HOUR if "sch" in item_id else np.inf))
        for item_id in [*hours_since_bid, "viewed"]
    ]
    events = [
        make_event("bob", START - hours * HOUR, item_id, type="bid")
        for item_id, hours in hours_since_bid.items()
    ]
    events.append(make_event("cy", START - HOUR, "late", type="bid"))
    events.append(make_event("bob", START - HOUR, "viewed"))
    return build_context(listings, events, exclude_items=("excluded",))


def test_closing_auctions_are_ordered_by_their_end_or_else_by_their_bidding_day():
    item_ids = generate_item_ids("closing_auctions", build_auction_context())
    assert item_ids == ["late", "scheduled", "third_day", "early"]


def test_the_bidding_day_runs_from_the_first_bid():
    context = build_auction_context()
    matrix = FEATURE_GROUPS.compute_matrix(
        context, context.index.get_rows(hash_ids(["late", "viewed"]))
    )
    assert matrix.get_feature("seconds_since_first_bid").tolist() == [23 * HOUR, np.inf]
    assert matrix.get_feature("seconds_until_bidding_day_end").tolist() == [1.5 * HOUR, np.inf]


def test_popular_sellers_brings_untouched_listings_of_the_most_visited_sellers_first():
    sellers = {"old_a": "a", "old_b": "b", "new_a": "a", "new_b": "b", "new_c": "c"}
    listings = [make_listing(item_id, item_id, seller=name) for item_id, name in sellers.items()]
    bids = [("bob", "old_a"), ("bob", "old_b"), ("cy", "old_b")]
    events = [make_event(user, START - HOUR, item_id, type="bid") for user, item_id in bids]
    context = build_context(listings, events, exclude_items=("old_a", "old_b"))
    assert generate_item_ids("popular_sellers", context) == ["new_b", "new_a"]


def test_ease_leaves_the_users_own_listings_to_the_revisit_generator():
    item_ids = ["lamp", "shade", "bulb"]
    events = [
        make_event(user, START - DAY, item_id, type="cart")
        for user in ("ann", "bob", "cy")
        for item_id in item_ids[: 2 if user == "ann" else 3]
    ]
    context = build_context([make_listing(item_id, item_id) for item_id in item_ids], events)
    assert generate_item_ids("ease", context) == ["bulb"]
