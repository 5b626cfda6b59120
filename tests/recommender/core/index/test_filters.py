import pytest

from recommender.core.data.dataset import ListingFormat
from recommender.core.index.coordinates import Circle
from recommender.core.index.filters import ItemFilter, compute_allowed_mask
from recommender.core.structures.arrays import HOUR
from tests.support.datasets import NOW, build_listings, make_listing
from tests.support.serving_states import build_state, get_masked_item_ids

CATEGORIES = [("home", None, "Home"), ("lamps", "home", "Lamps")]
LISTINGS = [
    make_listing(
        "a",
        "x",
        category="lamps",
        price=10,
        format="english",
        location="Oulu",
        seller="s",
        condition="Used",
        seller_rating=0.9,
        listed_at=NOW - HOUR,
        ends_at=NOW + HOUR,
        attributes={"colour": "red"},
    ),
    make_listing(
        "b",
        "x",
        category="home",
        price=20,
        location="Tampere",
        seller="t",
        condition="new",
        seller_rating=0.5,
        promoted_until=NOW + 1,
        attributes={"colour": "Blue", "size": "M"},
    ),
    make_listing("c", "x"),
]


@pytest.mark.parametrize(
    ("item_filter", "expected_ids"),
    [
        (ItemFilter(categories=("home",)), "ab"),
        (ItemFilter(categories=("nowhere",)), ""),
        (ItemFilter(exclude_categories=("home",)), "c"),
        (ItemFilter(min_price=10, max_price=20), "ab"),
        (ItemFilter(formats=(ListingFormat.ENGLISH,)), "a"),
        (ItemFilter(locations=("tampere", "OULU")), "ab"),
        (ItemFilter(ends_within=2 * HOUR), "a"),
        (ItemFilter(attributes=(("Colour", "RED"), ("colour", "blue"))), "ab"),
        (ItemFilter(attributes=(("colour", "red"), ("size", "m"))), ""),
        (ItemFilter(exclude_attributes=(("colour", "red"),)), "bc"),
        (ItemFilter(exclude_items=("a", "unknown"), exclude_sellers=("t",)), "c"),
        (ItemFilter(sellers=("s",), categories=("home",), max_price=10), "a"),
        (ItemFilter(promoted=True), "b"),
        (ItemFilter(conditions=("USED", "broken")), "a"),
        (ItemFilter(min_seller_rating=0.9), "a"),
        (ItemFilter(min_seller_rating=0), "ab"),
        (ItemFilter(listed_after=NOW - HOUR - 1), "a"),
        (ItemFilter(listed_after=NOW - HOUR), ""),
        (ItemFilter(within=Circle(0, 0, 50_000)), ""),
    ],
)
@pytest.mark.parametrize("segment", ["base", "tail"])
def test_filter_allows_the_expected_listings(item_filter, expected_ids, segment):
    state = build_state(LISTINGS if segment == "base" else [], categories=CATEGORIES)
    state.upsert_listings(build_listings(LISTINGS))
    allowed = compute_allowed_mask(state.index, item_filter, NOW)
    assert get_masked_item_ids(state.index, allowed) == list(expected_ids)
