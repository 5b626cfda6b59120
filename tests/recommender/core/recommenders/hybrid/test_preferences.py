"""Attribute affinity, distance, feedback and a winner's page, on planted datasets."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from recommender.core.context.request_context import RequestContext
from recommender.core.data.replay_requests import RequestSchedule, build_replay_requests
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.recommenders.engine import Engine
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from recommender.core.training.replayer import PointInTimeDataset
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)

CATEGORIES = [
    ("fashion", None, "Fashion"),
    ("jeans", "fashion", "Jeans"),
    ("shoes", "fashion", "Shoes"),
    ("photo", None, "Photography"),
    ("camera", "photo", "Mirrorless Cameras"),
    ("dslr", "photo", "DSLR Cameras"),
    ("lens", "photo", "Lenses"),
    ("bag", "photo", "Camera Bags"),
]
BRANDS = ("Canon", "Nikon", "Sony")
HELSINKI = {"latitude": 60.17, "longitude": 24.94}


@pytest.fixture(params=["fixed weights", "learned ranker"])
def build_site(request, market):
    """Return a function that builds a replayer, with 60 popular listings as competitors."""

    def build_with_competitors(listings, events):
        others = [make_listing(f"other-{n}", f"gadget{n} part{n}") for n in range(60)]
        views = [
            make_event(f"user{user}", NOW - 2 * HOUR + n, f"other-{n}")
            for n in range(60)
            for user in range(3)
        ]
        dataset = build_dataset([*listings, *others], [*events, *views], CATEGORIES)
        replayer = build_replayer(dataset, ["hybrid"], dimensions=8)
        if request.param == "learned ranker":  # trained on an unrelated dataset
            state = replayer.engine.state
            model = replace(state.model, ranker=market.model.ranker)
            replayer.engine = Engine(replace(state, model=model), replayer.engine.parameters)
        return replayer

    return build_with_competitors


def recommend(replayer, user="ann", n=20):
    request = replayer.build_request(hash_id(user), NOW, n)
    return get_item_ids(replayer.engine, replayer.engine.recommend("hybrid", request))


def get_scores(replayer, user):
    ranking = replayer.engine.recommend("hybrid", replayer.build_request(hash_id(user), NOW, 100))
    return dict(zip(get_item_ids(replayer.engine, ranking), ranking.scores, strict=True))


def describe_affinities(replayer, user="ann"):
    request = replayer.build_request(hash_id(user), NOW, 20)
    affinities = replayer.engine.describe_attribute_affinities(request)
    return [(affinity.category_id, affinity.name, affinity.value) for affinity in affinities]


def make_views(item_ids, user="ann"):
    return [make_event(user, NOW - 600 + n, item_id) for n, item_id in enumerate(item_ids)]


def make_sized_listings(noun, *, has_category=True):
    """Listing `n` has size 30 + n % 10. Its title does not say so."""
    return [
        make_listing(
            f"{noun}-{n}",
            f"{noun} {noun}line{n % 7} {noun}{n}",
            category=noun if has_category else None,
            attributes={"size": str(30 + n % 10), "fit": f"fit{n // 10 % 3}"},
        )
        for n in range(200)
    ]


def select_new_numbers(item_ids, noun, seen=()):
    new_ids = [item_id for item_id in item_ids if item_id not in seen]
    return [int(item_id.split("-")[1]) for item_id in new_ids if item_id.startswith(noun)]


@pytest.mark.parametrize("has_category", [True, False])
def test_new_jeans_have_the_size_of_the_eight_that_were_viewed(build_site, has_category):
    seen = [f"jeans-{10 * n + 2}" for n in range(8)]
    replayer = build_site(make_sized_listings("jeans", has_category=has_category), make_views(seen))
    numbers = select_new_numbers(recommend(replayer), "jeans", seen)
    assert len(numbers) >= 4
    assert np.mean([number % 10 == 2 for number in numbers[:10]]) >= 0.8
    assert describe_affinities(replayer) == [("jeans" if has_category else "", "size", "32")]


def test_an_affinity_needs_consistent_choices_and_stays_in_its_category():
    listings = [*make_sized_listings("jeans"), *make_sized_listings("shoes")]
    seen = [f"jeans-{10 * n + 2}" for n in range(8)] + [f"shoes-{10 * n + 5}" for n in range(8)]
    events = make_views(seen) + make_views([f"jeans-{11 * n}" for n in range(8)], "bob")
    replayer = build_replayer(build_dataset(listings, events, CATEGORIES))
    assert sorted(describe_affinities(replayer)) == [
        ("jeans", "size", "32"),
        ("shoes", "size", "35"),
    ]
    assert describe_affinities(replayer, "bob") == []
    page = recommend(replayer, n=28)
    assert {number % 10 for number in select_new_numbers(page, "jeans", seen)} == {2}
    assert {number % 10 for number in select_new_numbers(page, "shoes", seen)} == {5}


def test_the_only_value_of_a_rare_attribute_is_no_affinity():
    listings = [
        make_listing(f"i{n}", f"jeans no{n}", attributes={"fly": "zip"} if n % 8 == 0 else {})
        for n in range(100)
    ]
    events = make_views([f"i{8 * n}" for n in range(5)])
    assert describe_affinities(build_replayer(build_dataset(listings, events))) == []


@pytest.mark.parametrize("category", ["jeans", "fashion", None])
def test_one_filtered_search_is_an_affinity(build_site, category):
    search = make_event("ann", NOW - 60, query="jeans", category=category, filters={"Size": "34"})
    page = recommend(build_site(make_sized_listings("jeans"), [search]))
    assert [number % 10 for number in select_new_numbers(page, "jeans")[:4]] == [4] * 4


def make_sofas(seller_count=200):
    """Every tenth sofa is in Helsinki, and the others are over 100 km north of it."""
    return [
        make_listing(
            f"sofa-{n}",
            f"sofa style{n % 7} no{n}",
            seller=f"seller{n % seller_count}",
            latitude=HELSINKI["latitude"] + n % 10 + n % seller_count / 5000,
            longitude=HELSINKI["longitude"],
        )
        for n in range(200)
    ]


def test_a_local_buyer_gets_nearby_listings_despite_an_outlier(build_site):
    seen = [*(f"sofa-{10 * n}" for n in range(6)), "sofa-9"]
    numbers = select_new_numbers(
        recommend(build_site(make_sofas(), make_views(seen))), "sofa", seen
    )
    assert len(numbers) >= 4
    assert np.mean([number % 10 == 0 for number in numbers[:10]]) >= 0.8


@pytest.mark.parametrize(("step", "seller_count"), [(11, 200), (10, 10)])
def test_scattered_views_and_a_single_seller_imply_no_position(step, seller_count):
    listings = make_sofas(seller_count)
    events = make_views([f"sofa-{step * n}" for n in range(7)])
    unlocated = [listing | {"latitude": np.nan} for listing in listings]
    pages = [
        recommend(build_replayer(build_dataset(rows, events))) for rows in (listings, unlocated)
    ]
    assert pages[0] == pages[1]


def test_a_dismissal_removes_the_listing_and_its_relisting_and_demotes_similar_ones(build_site):
    titles = {"brass": "antique brass desk lamp", "lava": "purple retro lava lamp"}
    listings = [
        make_listing(f"{style}-{n}", f"{title} {'abcdef'[n]}x", seller=f"s{n}")
        for style, title in titles.items()
        for n in range(6)
    ]
    listings.append(listings[6] | {"item_id": "lava-old", "ends_at": NOW - 11 * DAY})
    listings[-1]["listed_at"] = NOW - 15 * DAY
    events = [make_event(user, NOW - 600, query="lamp") for user in ("ann", "bob")]
    events += [
        make_event("ann", NOW - 60, item_id, type="dismiss") for item_id in ("lava-old", "lava-1")
    ]
    replayer = build_site(listings, events)
    control_scores = get_scores(replayer, "bob")
    scores = get_scores(replayer, "ann")
    assert control_scores.keys() - scores.keys() == {"lava-0", "lava-1"}
    control_ratio = control_scores["lava-2"] / control_scores["brass-2"]
    assert scores["lava-2"] / scores["brass-2"] < control_ratio / 10


def test_a_dismissal_removes_the_duplicates_that_the_user_does_not_follow():
    listings = [make_listing(f"copy-{n}", "brass lamp", seller="s", price=5) for n in range(4)]
    listings += [
        make_listing("other-price", "brass lamp", seller="s", price=9),
        make_listing("other-seller", "brass lamp", seller="t", price=5),
        make_listing("no-terms", "!", seller="s"),
    ]
    events = [make_event("bob", NOW - 90, "copy-2", type="watch")]
    events += [
        make_event(user, NOW - 60, item_id, type="dismiss")
        for user in ("ann", "bob")
        for item_id in ("copy-0", "no-terms")
    ]
    replayer = build_replayer(build_dataset(listings, events))
    assert sorted(recommend(replayer, "ann")) == ["other-price", "other-seller"]
    assert sorted(recommend(replayer, "bob")) == ["copy-2", "other-price", "other-seller"]


def test_feedback_is_neither_popularity_nor_ground_truth_and_applies_from_its_time():
    listings = [make_listing(item_id, f"{item_id} lamp") for item_id in "abc"]
    events = [
        make_event("ann", NOW - 50, "a", type="watch"),
        make_event("ann", NOW - 40, "b", type="dismiss"),
        make_event("ann", NOW - 30, "a", type="unwatch"),
        make_event("bob", NOW - 20, "c", type="unwatch"),
    ]
    dataset = build_dataset(listings, events)
    replayer = build_replayer(dataset, now=NOW - 40)
    sizes = [
        (len(request.history), len(request.dismissals.keys))
        for request in (replayer.build_request(hash_id("ann"), NOW - age, 5) for age in (40, 30, 0))
    ]
    assert sizes == [(1, 0), (1, 1), (0, 1)]
    state = replayer.engine.state
    rows = [state.index.get_row(item_id) for item_id in "bc"]
    assert not state.activity.counters.unique_user_count[rows].any()
    interactions = PointInTimeDataset(dataset).events
    requests = build_replay_requests(interactions, 0, NOW, RequestSchedule.SESSION)
    assert [request.relevant_keys.tolist() for request in requests] == [[hash_id("a")]]


def make_photo_gear(**fields):
    nouns = {"camera": "mirrorless camera", "dslr": "DSLR camera", "lens": "lens", "bag": "bag"}
    return [
        make_listing(
            f"{category}-{n}",
            f"{BRANDS[n % 3]} {category[0]}{n // 6} {noun} lot{category}{n}",
            **{"category": category, "format": "english", "seller": f"s{n}", **fields},
        )
        for category, noun in nouns.items()
        for n in range(30)
    ]


def make_camera_win():
    """After searching, viewing four cameras and losing one, ann wins camera-0."""
    return [
        make_event("ann", NOW - 900, query="canon mirrorless camera"),
        *make_views([f"camera-{3 * n}" for n in range(4)]),
        make_event("ann", NOW - 500, "camera-9", type="bid", amount=100),
        make_event("bob", NOW - 400, "camera-9", type="purchase"),
        make_event("ann", NOW - 300, "camera-0", type="bid", amount=100),
        make_event("ann", NOW - 200, "camera-0", type="purchase"),
    ]


def count_kinds(item_ids):
    return Counter(item_id.split("-")[0] for item_id in item_ids)


def test_a_winners_page_turns_from_cameras_to_lenses_and_bags(build_site):
    kinds = count_kinds(recommend(build_site(make_photo_gear(), make_camera_win()))[:10])
    assert kinds["camera"] + kinds["dslr"] == 0
    assert kinds["lens"] >= 2
    assert kinds["bag"] >= 2


def test_a_win_ends_the_substitutes_and_the_category_bias_of_the_shelves():
    listings = make_photo_gear(ends_at=NOW + HOUR)
    events = [make_event("ann", NOW - 1000, "lens-0"), *make_camera_win()]
    replayer = build_replayer(build_dataset(listings, events, CATEGORIES), now=NOW - 250)

    def summarize_shelves(now):
        request = replayer.build_request(hash_id("ann"), now, 20)
        engine = replayer.engine
        builder = ShelfBuilder(RequestContext(engine.state, engine.parameters, request), 20)
        kinds = count_kinds(get_item_ids(engine, builder.build_ending_soon()))
        return engine.state.index.item_ids.get_strings(builder.find_lost_rows()), set(kinds)

    assert summarize_shelves(NOW - 250) == (["camera-9"], {"camera", "lens"})
    assert summarize_shelves(NOW) == ([], {"lens"})


def make_past_purchases(first_noun, second_noun, second_type):
    """Return the listings and events of 24 buyers, half of whom keep to shoes."""
    ended = {"format": "english", "listed_at": NOW - 20 * DAY, "ends_at": NOW - 5 * DAY}
    listings = []
    events = []
    for n in range(24):
        nouns = (first_noun, second_noun) if n % 2 else ("shoes", "shoes")
        for step, event_type in enumerate(("purchase", second_type)):
            item_id = f"past{step}-{n}"
            listings.append(make_listing(item_id, f"old{step}x{n}", category=nouns[step], **ended))
            events.append(make_event(f"w{n}", NOW - (9 - step) * DAY, item_id, type=event_type))
    return listings, events


def test_a_learned_complement_is_served_as_soon_as_it_is_listed(build_site):
    listings, events = make_past_purchases("camera", "tripod", "view")
    replayer = build_site(make_photo_gear() + listings, make_camera_win() + events)
    tripod = make_listing("tripod", "Unheardof stand", category="tripod", listed_at=NOW - 1)
    replayer.engine.state.upsert_listings(build_listings([tripod]))
    assert "tripod" in recommend(replayer)[:5]


@pytest.mark.parametrize("exception", ["collector", "collected category", "resumed", "stock"])
def test_a_win_does_not_end_an_interest_that_goes_on(build_site, exception):
    listings = make_photo_gear()
    events = make_camera_win()
    if exception == "collector":
        events.append(make_event("ann", NOW - 3 * DAY, "camera-1", type="purchase"))
    elif exception == "collected category":
        past_listings, past_events = make_past_purchases("camera", "camera", "purchase")
        listings += past_listings
        events += past_events
    elif exception == "resumed":
        events += [make_event("ann", NOW - 100 + n, f"camera-{12 + 3 * n}") for n in range(4)]
    else:
        listings = make_photo_gear(format="fixed_price", quantity=5)
    assert count_kinds(recommend(build_site(listings, events))[:10])["camera"] >= 4
