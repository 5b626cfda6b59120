import numpy as np

from recommender.core.audience import listing_postings
from recommender.core.audience.listing_postings import ListingPostings
from recommender.core.audience.similar_listings import find_similar_listings
from recommender.core.model.model import Model
from recommender.core.model.serving_state import ServingState
from tests.support.datasets import (
    NOW,
    build_dataset,
    build_events,
    build_listings,
    make_event,
    make_listing,
)


def test_postings_find_the_same_listings_as_a_full_scan_after_updates():
    draws = np.random.default_rng(0).integers(12, size=(80, 4)).tolist()
    listings = [
        make_listing(
            f"lot{number}",
            f"brand{brand} model{model}",
            category=f"category{category}" if category else None,
            seller=f"seller{seller}" if seller else None,
            ends_at=NOW + (-5 if number % 3 == 0 else 5),
        )
        for number, (brand, model, category, seller) in enumerate(draws)
    ]
    categories = [(f"category{number}", "parent", "") for number in range(1, 4)]
    events = [make_event("ann", NOW - 10 - number, f"lot{number}") for number in range(50)]
    dataset = build_dataset(listings[:70], events, [("parent", "", ""), *categories])
    state = ServingState.build(Model(), dataset, NOW)
    postings = ListingPostings.build(state)
    retitled = make_listing("lot1", "brand0 unseen", category="new", seller="new")
    state.upsert_listings(build_listings([retitled, *listings[70:]]))
    state.record_events(build_events([make_event("bob", NOW, f"lot{n}") for n in range(60, 75)]))
    for seed in range(len(state.index)):
        expected_rows = find_similar_listings(state, ListingPostings(), seed, NOW).rows.tolist()
        assert expected_rows
        assert find_similar_listings(state, postings, seed, NOW).rows.tolist() == expected_rows


def test_a_common_term_is_limited_to_recent_listings_and_a_rare_term_is_not(monkeypatch):
    monkeypatch.setattr(listing_postings, "_MAX_TERM_ROW_COUNT", 5)
    titles = ["lamp"] * 20 + ["tiffany"] * 2
    listings = [make_listing(f"lot{age}", title) for age, title in enumerate(titles)]
    listings.append(make_listing("seed", "tiffany lamp", category="new"))
    events = [make_event("ann", NOW - 1 - age, f"lot{age}") for age in range(len(titles))]
    state = ServingState.build(Model(), build_dataset(listings, events), NOW)
    seed = state.index.get_row("seed")
    rows = ListingPostings.build(state).select_candidates(state, seed, np.zeros(0, np.int64))
    assert set(state.index.item_ids.get_strings(rows)) == {"lot0", "lot1", "lot2", "lot20", "lot21"}
