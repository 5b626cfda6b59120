"""The operator's block, pin and boost rules."""

import time
from datetime import timedelta

from django.utils import timezone

from recommender.core.structures.arrays import HOUR
from recommender.models import Rule
from recommender.services.serving.rules import get_active_rules
from tests.support.api import LIST_ENDPOINT_PARAMETERS

ANN = {"user_id": "ann", "recommender": "tfidf"}


def create_rule(action, target, target_id, **fields):
    return Rule.objects.create(action=action, target=target, target_id=target_id, **fields)


def test_blocks_apply_to_every_endpoint_and_override_pins(api):
    create_rule("block", "listing", "pianos-1")
    create_rule("block", "seller", "seller2")
    create_rule("block", "category", "drums")
    create_rule("pin", "listing", "pianos-1")
    create_rule("pin", "category", "drums")
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        item_ids = api.get_item_ids(route, n=20, **parameters)
        assert len(item_ids) >= 20
        assert "pianos-1" not in item_ids
        assert not [
            item_id
            for item_id in item_ids
            if item_id.startswith("drums") or item_id.endswith(("2", "7"))
        ]


def test_pins_come_first_on_the_first_page_if_they_pass_its_filters(api):
    baseline = api.get_item_ids(**ANN)
    create_rule("pin", "listing", "lamps-20")
    create_rule("pin", "category", "toys", slots=0)
    create_rule("pin", "category", "drums", slots=2)
    create_rule("pin", "seller", "seller3")
    create_rule("pin", "listing", "absent")
    items = api.get(**ANN)["items"]
    assert [item["reason"]["kind"] == "pinned" for item in items[:5]] == [True] * 4 + [False]
    assert items[0]["item_id"] == "lamps-20"
    assert [item["category_id"] for item in items[1:3]] == ["drums", "drums"]
    assert items[3]["seller_id"] == "seller3"
    assert items[4]["item_id"] == baseline[0]
    assert api.get_shelves(**ANN)["picked_for_you"][0] == "lamps-20"
    assert api.get_item_ids(**ANN, category_id="toys")[0].startswith("drums")
    assert all(item.startswith("pianos") for item in api.get_item_ids(**ANN, category_id="pianos"))
    paged_ids = [item for page in api.iter_pages(**ANN) for item in page]
    assert len(paged_ids) == len(set(paged_ids)) == 90


def test_boost_promotes_a_listing_from_the_next_page_and_a_low_factor_demotes_one(api):
    baseline = api.get_item_ids(**ANN, n=30)
    create_rule("boost", "listing", baseline[24], factor=10)
    create_rule("boost", "listing", baseline[0], factor=0.05)
    assert api.get_item_ids(**ANN, n=10) == [baseline[1], baseline[24], *baseline[2:10]]


def test_boost_applies_to_a_seller_and_to_a_category_subtree(api):
    create_rule("boost", "category", "toys", factor=100)
    create_rule("boost", "seller", "seller4", factor=100)
    first = api.get(recommender="trending")["items"][0]
    assert (first["seller_id"], first["category_id"] != "lamps") == ("seller4", True)


def test_rule_is_active_only_in_its_period_and_until_deleted(empty_site_api):
    start = timezone.now() + timedelta(hours=1)
    now = time.time()
    block = create_rule(
        "block", "listing", "x", starts_at=start, ends_at=start + timedelta(hours=1)
    )
    blocked = [get_active_rules(now + hours * HOUR).blocked_items for hours in (0, 1.5, 2.5, 1.5)]
    assert blocked == [(), ("x",), (), ("x",)]
    block.delete()
    assert get_active_rules(now + 1.5 * HOUR).blocked_items == ()


def test_no_side_shelf_takes_a_pinned_listing(api):
    def is_first_and_unique(item_id, **parameters):
        shelves = api.get_shelves(**parameters)
        item_ids = [item for shelf in shelves.values() for item in shelf]
        return shelves["picked_for_you"][0] == item_id and item_ids.count(item_id) == 1

    for parameters, shelf in (({}, "most_popular"), (ANN, "recently_viewed")):
        item_id = api.get_shelves(**parameters)[shelf][0]
        api.post_rows("items", {"item_id": item_id, "seller_id": shelf})
        for target, target_id in (("listing", item_id), ("seller", shelf)):
            pin = create_rule("pin", target, target_id)
            assert is_first_and_unique(item_id, **parameters)
            pin.delete()
