"""When a sale is known, and at what price."""

import pytest

from recommender.core.data.timeline import Timeline
from tests.support.datasets import build_dataset, make_event, make_listing


def list_sales(states, now, purchases=()):
    defaults = {"listed_at": 0, "ends_at": 100, "format": "english"}
    listings = [make_listing("lot", "Lot", **defaults | state) for state in states]
    events = [
        make_event("ann", time, "lot", type="purchase", amount=amount) for time, amount in purchases
    ]
    sales = Timeline(build_dataset(listings, events)).sales.select_known(now)
    return list(zip(sales.price.tolist(), sales.sold_at.round().tolist(), strict=True))


SOLD = {"sold_price": 5}
RELISTED = {"valid_from": 200, "listed_at": 200, "ends_at": 300}


@pytest.mark.parametrize(
    ("states", "now", "expected"),
    [
        ([SOLD], 100, []),
        ([SOLD], 101, [(5, 100)]),
        ([SOLD | {"closed_at": 50}], 51, [(5, 50)]),
        ([SOLD | {"ends_at": float("inf")}], 999, []),
        ([{"sold_price": 0}], 999, []),
        ([{}, SOLD | {"valid_from": 150}], 149, []),
        ([{}, SOLD | {"valid_from": 150}], 151, [(5, 100)]),
        ([SOLD, SOLD | {"valid_from": 90, "ends_at": 120}], 110, []),
        ([SOLD, {"valid_from": 150, "sold_price": 7}], 140, [(5, 100)]),
        ([SOLD, {"valid_from": 150, "sold_price": 7}], 160, [(7, 100)]),
        ([SOLD, {"valid_from": 150}], 160, []),
        ([SOLD, SOLD | RELISTED], 999, [(5, 100)]),
        ([SOLD, SOLD | RELISTED, RELISTED | {"valid_from": 310, "sold_price": 9}], 999, [(9, 300)]),
    ],
)
def test_a_sold_price_is_known_from_the_end_and_from_its_report(states, now, expected):
    assert list_sales(states, now) == expected


def test_a_purchase_serves_only_without_a_sold_price():
    assert list_sales([{}], 60, [(60, 8)]) == []
    assert list_sales([{}], 61, [(60, 8)]) == [(8, 60)]
    assert list_sales([{}], 61, [(60, float("nan"))]) == []
    assert list_sales([SOLD], 999, [(60, 8)]) == [(5, 60)]
