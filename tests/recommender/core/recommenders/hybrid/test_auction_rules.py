"""Each auction rule, on a small dataset with a known expected result."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from recommender.core.context.bid_status import compute_bid_status
from recommender.core.context.request_context import RequestContext
from recommender.core.index.filters import ItemFilter
from recommender.core.recommenders.engine import Engine
from recommender.core.recommenders.hybrid import hybrid_context
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_listings,
    build_replayer,
    get_item_ids,
    make_event,
    make_listing,
)


def make_lot(item_id, title, **fields):
    return make_listing(item_id, title, **{"format": "english", "ends_at": NOW + 5 * DAY, **fields})


@pytest.fixture(params=["fixed weights", "learned ranker"])
def build_site(request, market):
    """Return a function that builds a replayer, with 60 popular listings as competitors."""

    def build_with_competitors(listings, events):
        listings = [*listings, *(make_lot(f"other{n}", f"gadget{n} part{n}") for n in range(60))]
        competing_events = [
            make_event(f"user{user}", NOW - 2 * HOUR + n, f"other{n}")
            for n in range(60)
            for user in range(3)
        ]
        replayer = build_replayer(
            build_dataset(listings, [*events, *competing_events]), ["hybrid"], dimensions=8
        )
        if request.param == "learned ranker":  # trained on an unrelated dataset
            state = replayer.engine.state
            model = replace(state.model, ranker=market.model.ranker)
            replayer.engine = Engine(replace(state, model=model), replayer.engine.parameters)
        return replayer

    return build_with_competitors


def recommend_page(replayer, user="ann", n=20, now=NOW):
    """Return reason texts by item id, in rank order. A text names listings by item id."""
    engine = replayer.engine
    ranking = engine.recommend("hybrid", replayer.build_request(hash_id(user), now, n))
    item_ids = engine.state.index.item_ids.to_list()
    texts = [reason.format_text(item_ids[reason.subject_row]) for reason in ranking.reasons]
    return dict(zip(get_item_ids(engine, ranking), texts, strict=True))


def make_bid(user, seconds_ago, item_id, amount=float("nan")):
    return make_event(user, NOW - seconds_ago, item_id, type="bid", amount=amount)


def make_purchase(user, seconds_ago, item_id):
    return make_event(user, NOW - seconds_ago, item_id, type="purchase")


@pytest.mark.parametrize(
    ("events", "ends_in", "expected"),
    [
        ([make_bid("ann", 90, "a", 5), make_bid("bob", 60, "a", 6)], DAY, "outbid"),
        ([make_bid("ann", 90, "a"), make_bid("bob", 60, "a")], DAY, "outbid"),
        ([make_bid("ann", 90, "a", 9), make_bid("bob", 60, "a")], DAY, "outbid"),
        ([make_bid("ann", 90, "a", 9), make_bid("bob", 60, "a", 6)], DAY, None),
        (
            [make_bid("ann", 90, "a", 5), make_bid("bob", 60, "a", 6), make_bid("ann", 30, "a", 7)],
            DAY,
            None,
        ),
        ([make_bid("ann", 90, "a", 5), make_bid("bob", 60, "a", 6)], -10, "lost"),
        ([make_bid("ann", 90, "a", 5), make_purchase("bob", 60, "a")], DAY, "lost"),
        ([make_bid("ann", 90, "a", 5)], -10, None),
        (
            [
                make_bid("ann", 90, "a", 5),
                make_bid("bob", 60, "a", 6),
                make_purchase("ann", 30, "a"),
            ],
            -10,
            "won",
        ),
    ],
)
def test_bid_status_follows_bids_purchases_and_the_end_time(events, ends_in, expected):
    replayer = build_replayer(
        build_dataset([make_lot("a", "camera", ends_at=NOW + ends_in)], events)
    )
    engine = replayer.engine
    bid_status = compute_bid_status(
        RequestContext(
            engine.state, engine.parameters, replayer.build_request(hash_id("ann"), NOW, 1)
        )
    )
    statuses = [name for name, status_events in bid_status._asdict().items() if len(status_events)]
    assert statuses == ([expected] if expected else [])


@pytest.mark.parametrize(("ends_in", "outcome"), [(DAY, "were outbid on"), (-HOUR, "lost")])
def test_an_outbid_user_gets_similar_substitutes(build_site, ends_in, outcome):
    listings = [make_lot("missed", "Leica M3 camera", ends_at=NOW + ends_in)]
    listings += [make_lot("spare1", "Leica M3 camera body"), make_lot("spare2", "Leica M3 chrome")]
    events = [make_bid("ann", 3 * DAY, "missed", 500), make_bid("bob", 2 * DAY, "missed", 600)]
    events += [make_event("ann", NOW - 600 + n, f"other{n}") for n in range(25)]
    page = recommend_page(build_site(listings, events))
    assert {"spare1", "spare2"} <= set(list(page)[:6])
    assert page["spare1"] == f"You {outcome} “missed”"


def test_near_duplicates_of_a_won_lot_are_excluded_unless_visited_since(build_site):
    listings = [
        make_lot(name, "Leica M3 camera", seller=name)
        for name in ("won", "duplicate", "seen", "kept")
    ]
    listings.append(make_lot("case", "Leica leather case"))
    events = [
        make_event("ann", NOW - 300, "seen"),
        make_purchase("ann", 200, "won"),
        make_event("ann", NOW - 100, "kept"),
    ]
    page = recommend_page(build_site(listings, events), n=100)
    assert {"kept", "case"} <= set(page)
    assert not {"won", "duplicate", "seen"} & set(page)


def test_another_volume_is_no_near_duplicate_of_a_won_lot(build_site):
    title = "Tintin comic hardback first French edition volume {}"
    volumes = {"won": 1, "same": 1, "next": 2}
    listings = [make_lot(name, title.format(n), seller=name) for name, n in volumes.items()]
    page = recommend_page(build_site(listings, [make_purchase("ann", 200, "won")]), n=100)
    assert volumes.keys() & set(page) == {"next"}


def test_a_multi_unit_listing_is_recommended_after_its_purchase(build_site):
    listings = [make_listing("coffee", "Coffee beans", format="fixed_price", quantity=50)]
    events = [make_purchase("ann", days * DAY, "coffee") for days in (1, 4, 7)]
    assert recommend_page(build_site(listings, events))["coffee"] == "You bought this"


def test_a_winner_gets_post_purchase_recommendations(build_site):
    ended = {"listed_at": NOW - 20 * DAY, "ends_at": NOW - 5 * DAY}
    listings = [
        make_lot("tripod", "Sturdy tripod"),
        make_lot("won", "Pentax camera", closed_at=NOW - 50),
    ]
    events = []
    for n in range(12):
        first, second = ("camera", "tripod") if n % 2 else ("bicycle", "helmet")
        listings += [
            make_lot(f"a{n}", f"make{n} {first}", **ended),
            make_lot(f"b{n}", f"brand{n} {second}", **ended),
        ]
        events += [
            make_purchase(f"w{n}", 9 * DAY, f"a{n}"),
            make_event(f"w{n}", NOW - 8 * DAY, f"b{n}"),
        ]
    page = recommend_page(
        build_site(
            [*listings, make_lot("helmet", "Red helmet")],
            [*events, make_purchase("ann", 60, "won")],
        )
    )
    assert "tripod" in list(page)[:5]
    assert page["tripod"] == "To go with the “won” you won"
    assert "go with" not in page.get("helmet", "")


def test_followed_lots_rise_as_their_end_nears_and_follow_extensions(build_site):
    soon = make_lot("soon", "brass lamp", ends_at=NOW + HOUR)
    late = make_lot("late", "clay vase", ends_at=NOW + 2 * DAY)
    events = [make_event("ann", NOW - DAY, item_id, type="watch") for item_id in ("soon", "late")]
    replayer = build_site([soon, late], events)
    page = recommend_page(replayer)
    assert next(iter(page.items())) == ("soon", "You follow this, and it ends soon")
    replayer.engine.state.upsert_listings(build_listings([{**soon, "ends_at": NOW + 9 * DAY}]))
    order = list(recommend_page(replayer, n=100))
    assert order.index("late") < order.index("soon")


@pytest.mark.parametrize("arrives_after_training", [False, True])
def test_a_relisting_inherits_its_predecessors_signals(build_site, arrives_after_training):
    title = "Omega Seamaster watch"
    relisted_at = NOW + 60 * arrives_after_training - 30
    listings = [
        make_lot("old", title, seller="s", ends_at=relisted_at - 10, start_price=90),
        make_lot("relisted", title, seller="s", listed_at=relisted_at, start_price=80),
        make_lot("lookalike", title, seller="t", listed_at=relisted_at, start_price=80),
    ]
    events = [make_event(user, NOW - HOUR, "old") for user in ("ann", *"bcdefghijklmnop")]
    replayer = build_site(listings, events)
    assert (
        recommend_page(replayer, now=NOW + 60)["relisted"] == "A relisting of the “old” you viewed"
    )
    state = replayer.engine.state
    # In the network's training data, a relisting is no more relevant than a similar listing.
    if state.model.ranker.network is None:
        order = list(recommend_page(replayer, n=100, now=NOW + 60))
        assert order.index("relisted") < order.index("lookalike")
    chains = state.relist_chains.first_row[
        [state.index.get_row(item_id) for item_id in ("relisted", "lookalike")]
    ]
    log_counts = (
        state.activity.counters.chain_log_decayed_counts[chains, -1]
        - state.activity.compute_decay_offsets(NOW)[-1]
    )
    assert 2**log_counts == pytest.approx([np.log2(1 + 16 * 0.05), 0], abs=0.01)  # fresh users


def test_duplicates_share_one_slot_unless_the_user_interacted_with_them(build_site):
    listings = [
        make_lot(f"copy{n}", "Blue enamel mug", seller="s", start_price=5) for n in range(5)
    ]
    listings.append(make_lot("pricier", "Blue enamel mug", seller="s", start_price=9))
    events = [make_event("ann", NOW - 60, query="enamel mug")]
    events += [make_event("bob", NOW - 60 - n, f"copy{n}") for n in (1, 2)]
    replayer = build_site(listings, events)
    page = recommend_page(replayer, n=100)
    assert "pricier" in page
    assert sum(item_id.startswith("copy") for item_id in page) == 1
    assert {
        item_id for item_id in recommend_page(replayer, "bob", n=100) if item_id.startswith("copy")
    } == {"copy1", "copy2"}


@pytest.mark.parametrize("n", [4, 20, 40])
def test_one_seller_gets_at_most_half_a_page(build_site, n):
    listings = [
        make_lot(f"mug{k}", f"enamel mug no{k}", seller="s", listed_at=NOW - 60) for k in range(300)
    ]
    events = [make_event(f"user{k % 9}", NOW - 50, f"mug{k % 100}") for k in range(900)]
    page = recommend_page(
        build_site(listings, [*events, make_event("ann", NOW - 30, query="enamel mug")]), n=n
    )
    assert len(page) == n
    assert sum(item_id.startswith("mug") for item_id in page) == n // 2


def test_the_seller_cap_exempts_interacted_listings_and_never_shortens_a_page():
    # The titles share no term, so the rules on interests and runs do not apply.
    listings = [make_lot(f"mug{n}", f"design{n}", seller="s") for n in range(30)]
    competitors = [make_lot(f"vase{n}", f"clay vase no{n}", seller=f"t{n}") for n in range(30)]
    events = [make_event("ann", NOW - 60 - n, f"mug{n}") for n in range(15)]
    assert {f"mug{n}" for n in range(15)} <= set(
        recommend_page(build_replayer(build_dataset(listings + competitors, events)))
    )
    assert len(recommend_page(build_replayer(build_dataset(listings)))) == 20


@pytest.mark.parametrize(
    ("budget", "nearer", "farther"), [(20, "cheap", "expensive"), (2000, "expensive", "cheap")]
)
def test_price_is_scored_relative_to_viewed_prices(budget, nearer, farther):
    listings = [
        make_lot(f"seen{n}", f"wrist watch no{n}", start_price=budget, ends_at=NOW - 9)
        for n in range(3)
    ]
    listings += [
        make_lot("cheap", "wrist watch", start_price=25),
        make_lot("expensive", "wrist watch", start_price=1800),
    ]
    events = [make_event("ann", NOW - HOUR + n, f"seen{n}") for n in range(3)]
    assert list(recommend_page(build_replayer(build_dataset(listings, events)))) == [
        nearer,
        farther,
    ]


def test_the_exploration_slot_is_spread_over_new_listings(build_site):
    replayer = build_site(
        [make_lot(f"new{n}", f"novelty{n}", listed_at=NOW - DAY) for n in range(10)], []
    )
    pages = [recommend_page(replayer, f"visitor{n}") for n in range(100)]
    assert all(any(item_id.startswith("new") for item_id in page) for page in pages)
    assert (
        len(Counter(item_id for page in pages for item_id in page if item_id.startswith("new")))
        == 10
    )
    assert recommend_page(replayer, "visitor0") == pages[0]


def test_both_rankers_penalize_a_price_far_from_the_viewed_prices(build_site):
    listings = [
        make_lot(f"seen{n}", f"wrist watch no{n}", start_price=20, ends_at=NOW - 9)
        for n in range(3)
    ]
    listings += [
        make_lot("cheap", "wrist watch", start_price=25),
        make_lot("expensive", "wrist watch", start_price=2500),
    ]
    order = list(
        recommend_page(
            build_site(listings, [make_event("ann", NOW - HOUR + n, f"seen{n}") for n in range(3)]),
            n=100,
        )
    )
    assert order.index("cheap") < order.index("expensive")


def test_a_cold_start_user_gets_the_relisting_of_a_popular_lot():
    listings = [make_lot("old", "Omega watch", seller="s", ends_at=NOW - 900)]
    listings.append(make_lot("relisted", "Omega watch", seller="s", listed_at=NOW - 800))
    listings += [make_lot(f"newer{n}", f"thing{n}", listed_at=NOW - 700) for n in range(80)]
    events = [make_event(f"u{n}", NOW - HOUR, "old") for n in range(50)]
    events += [make_event("bob", NOW - 60, f"newer{n}") for n in range(80)]
    assert (
        next(iter(recommend_page(build_replayer(build_dataset(listings, events)), "visitor")))
        == "relisted"
    )


def test_an_ending_lot_is_retrieved_from_a_long_history():
    listings = [make_lot("ending", "brass lamp", ends_at=NOW + 600)]
    listings += [make_lot(f"i{n}", f"thing{n}") for n in range(200)]
    events = [
        make_bid("ann", DAY, "ending", 5),
        *(make_event("ann", NOW - 900 + n, f"i{n}") for n in range(200)),
    ]
    assert "ending" in recommend_page(build_replayer(build_dataset(listings, events)))


@pytest.mark.parametrize(("competitors", "copies", "expected"), [(0, 70, 20), (70, 2, 10)])
def test_duplicates_neither_shorten_the_page_nor_exclude_their_seller(
    competitors, copies, expected
):
    listings = [make_lot(f"b-old{n}", f"vase no{n}", seller="b") for n in range(30)]
    listings += [
        make_lot(f"b-copy{n}", "mug", seller="b", listed_at=NOW - 60) for n in range(copies)
    ]
    listings += [
        make_lot(f"a{n}", f"lamp no{n}", seller="a", listed_at=NOW - 90) for n in range(competitors)
    ]
    page = recommend_page(build_replayer(build_dataset(listings)))
    assert len(page) == 20
    assert sum(item_id.startswith("b") for item_id in page) == expected


def test_a_session_in_three_categories_gets_more_of_each():
    title_by_category = {
        "cameras": "film camera",
        "lamps": "brass lamp",
        "guitars": "electric guitar",
    }
    listings = [
        make_lot(f"{category}{n}", f"{title} no{n}", category=category)
        for category, title in title_by_category.items()
        for n in range(30)
    ]
    events = [
        make_event("ann", NOW - 300 + 60 * n, f"{category}0")
        for n, category in enumerate(title_by_category)
    ]
    page = recommend_page(build_replayer(build_dataset(listings, events)))
    assert all(
        sum(item_id.startswith(category) for item_id in page) >= 3 for category in title_by_category
    )


def test_a_narrow_filter_far_from_the_users_categories_is_still_personal(monkeypatch):
    monkeypatch.setattr(hybrid_context, "_SCOPE_SIZE", 2)
    listings = [
        make_listing(f"i{n}", f"gadget{n}", category=f"c{n // 40}", price=5) for n in range(400)
    ]
    listings += [make_listing(f"new{n}", f"thing{n}", category="c9", price=50) for n in range(100)]
    listings.append(
        make_listing("match", "gadget0", category="c9", price=50, listed_at=NOW - 40 * DAY)
    )
    replayer = build_replayer(build_dataset(listings, [make_event("ann", NOW - 60, "i0")]))
    request = replace(
        replayer.build_request(hash_id("ann"), NOW, 20), filter=ItemFilter(min_price=50)
    )
    assert "match" in get_item_ids(replayer.engine, replayer.engine.recommend("hybrid", request))


def test_a_won_lot_without_title_terms_is_excluded():
    listings = [make_lot("won", "!!!"), make_lot("other", "???")]
    assert list(
        recommend_page(build_replayer(build_dataset(listings, [make_purchase("ann", 60, "won")])))
    ) == ["other"]
