import pytest

from recommender.core.data.liveness import has_ended, is_live
from tests.support.datasets import NOW, build_listings, make_listing


@pytest.mark.parametrize(
    ("fields", "expected_live", "expected_ended"),
    [
        ({}, True, False),
        ({"listed_at": NOW}, False, False),
        ({"ends_at": NOW + 1, "closed_at": NOW + 1}, True, False),
        ({"ends_at": NOW}, False, True),
        ({"ends_at": NOW + 1, "closed_at": NOW}, False, True),
        ({"quantity": 0}, False, True),
        ({"quantity": 0, "valid_from": NOW}, False, True),
    ],
)
def test_liveness_excludes_both_bounds_and_zero_quantity(fields, expected_live, expected_ended):
    listings = build_listings([make_listing("a", "lamp", **fields)])
    assert is_live(listings.listed_at, listings.live_until, NOW).tolist() == [expected_live]
    assert has_ended(listings.live_until, NOW).tolist() == [expected_ended]
