"""The recommenders that rank by other users' events, on planted data."""

from dataclasses import replace

import numpy as np
import pytest

from recommender.core.context.request_context import RequestContext
from recommender.core.index.filters import ItemFilter
from recommender.core.recommenders.hybrid.candidates.collaborative import EaseGenerator
from recommender.core.recommenders.hybrid.hybrid_context import HybridContext
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)


def recommend_ids(replayer, name, user="ann", n=3, **fields):
    request = replace(replayer.build_request(hash_id(user), NOW, n), **fields)
    return get_item_ids(replayer.engine, replayer.engine.recommend(name, request))


def test_trending_counts_distinct_users_and_decays():
    listings = [
        make_listing(name, name, category=name[0]) for name in ("old", "liked", "botted", "low")
    ]
    events = [make_event(f"u{n}", NOW - 5 * DAY, "old", type="bid") for n in range(20)]
    events += [make_event(f"u{n}", NOW - HOUR, "liked") for n in range(2)]
    events += [make_event("bot", NOW - 2000 + n, "botted", type="bid") for n in range(1000)]
    replayer = build_replayer(build_dataset(listings, events))
    assert recommend_ids(replayer, "trending") == ["liked", "botted", "old"]
    assert recommend_ids(replayer, "trending", filter=ItemFilter(categories=("l",))) == [
        "liked",
        "low",
    ]
    replayer.engine.state.record_events(
        build_events([make_event(f"u{n}", NOW, "low") for n in range(3)])
    )
    assert recommend_ids(replayer, "trending")[0] == "low"


def test_events_count_once_whatever_their_order_and_even_before_their_listing():
    events = [make_event(f"u{n % 5}", NOW - (n + 1) * HOUR, "a") for n in range(20)]
    batch_state = build_replayer(build_dataset([make_listing("a", "lamp")], events)).engine.state
    incremental_state = build_replayer(build_dataset()).engine.state
    for step, n in enumerate(np.random.default_rng(0).permutation(40)):
        incremental_state.record_events(build_events([events[n % 20]]))
        if step == 30:
            incremental_state.upsert_listings(build_listings([make_listing("a", "lamp")]))
    assert incremental_state.activity.counters.listing_log_counts == pytest.approx(
        batch_state.activity.counters.listing_log_counts, abs=1e-5
    )
    assert incremental_state.activity.counters.unique_user_count.tolist() == [5]


@pytest.fixture
def two_user_groups():
    """Anglers look at rods, reels and nets; painters at easels, brushes and canvas."""
    groups = [("rod", "reel", "net"), ("easel", "brush", "canvas")]
    listings = [make_listing(word, word) for group in groups for word in group]
    events = [
        make_event(f"u{n}", NOW - DAY + step, word)
        for n in range(12)
        for step, word in enumerate(groups[n % 2])
    ]
    return listings, [*events, make_event("ann", NOW - 60, "rod")]


def test_covisit_ranks_first_hop_neighbors_and_then_second_hop_ones(two_user_groups):
    listings, events = two_user_groups
    listings.append(make_listing("boat", "boat"))
    events += [make_event(f"v{n}", NOW - DAY, word) for n in range(3) for word in ("net", "boat")]
    replayer = build_replayer(build_dataset(listings, events), ["covisit"])
    assert recommend_ids(replayer, "covisit") == ["reel", "net", "boat"]


def test_ease_scores_the_items_that_the_same_users_interacted_with(two_user_groups):
    replayer = build_replayer(build_dataset(*two_user_groups), ["hybrid"])
    engine = replayer.engine
    context = RequestContext(
        engine.state, engine.parameters, replayer.build_request(hash_id("ann"), NOW, 3)
    )
    rows = EaseGenerator().generate_candidates(HybridContext(context))
    assert set(context.index.item_ids.get_strings(rows)) == {"reel", "net"}


def test_covisit_matches_new_listings_to_ended_neighbors_by_title(two_user_groups):
    listings, events = two_user_groups
    listings = [{**row, "ends_at": NOW - 30} for row in listings]
    listings += [
        make_listing(f"new {word}", f"fine antique {word}") for word in ("reel", "easel", "brush")
    ]
    replayer = build_replayer(build_dataset(listings, events), ["covisit"])
    assert recommend_ids(replayer, "covisit", n=1) == ["new reel"]


def test_taste_embeds_new_listings_and_updates_only_the_acting_user(two_user_groups):
    replayer = build_replayer(build_dataset(*two_user_groups), ["taste"])
    replayer.engine.state.upsert_listings(
        build_listings([make_listing("new", "reel"), make_listing("new2", "brush")])
    )
    anglers = {"rod", "reel", "net", "new"}
    assert set(recommend_ids(replayer, "taste", n=4)) == anglers
    history = build_events(
        [make_event("ann", NOW - 9 + n, w) for n, w in enumerate(("easel", "canvas"))]
    )
    assert not anglers & set(recommend_ids(replayer, "taste", n=4, history=history))
    assert set(recommend_ids(replayer, "taste", "u0", n=4)) == anglers
