"""The `cart` and `contact` event types and list-valued attributes, from the API to the pages."""

import time

import numpy as np
from django.core.management import call_command

from recommender.core.alternatives.analysis.features import MAX_ATTRIBUTES, _select_attributes
from recommender.core.context.event_weights import WATCHED, compute_event_weights
from recommender.core.data.dataset import EventType
from recommender.models import Event, Listing, Site
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from tests.support.api import LIST_ENDPOINT_PARAMETERS
from tests.support.waiting import wait_until

ATTRIBUTES = {"colour": ["teal", "ochre", "teal", None], "size": [38, 40], "tags": [], "fit": 1}


def test_stored_event_type_codes_are_stable():
    names = "view category_view search watch bid purchase impression cart contact dismiss unwatch"
    assert [EventType(code).name.lower() for code in range(11)] == names.split()


def test_cart_and_contact_are_weighted_like_a_watch(transactional_db):
    now = time.time()
    types = ["view", "watch", "cart", "contact"]
    rows = [
        {"user_id": "ann", "item_id": "a", "type": name, "timestamp": now - age}
        for age, name in enumerate(types)
    ]
    assert ingest_events(rows).rejected == []
    weights = compute_event_weights(load_dataset()[0].events.drop_impressions(), now).matrix
    np.testing.assert_array_equal(weights[:, WATCHED], [0, 1, 1, 1])


def test_cart_and_contact_are_named_in_reasons_and_exports(api):
    for event_type, reason, suffix in (
        ("cart", "You added this to your cart", "” you added to your cart"),
        ("contact", "You asked about this", "” you asked about"),
    ):
        event = {"event_id": event_type, "user_id": event_type, "item_id": "drums-0"}
        api.post_rows("events", event | {"type": event_type})
        items = api.get(user_id=event_type, recommender="tfidf")["items"]
        assert items[0]["reason"]["text"] == reason
        assert items[1]["reason"]["text"].endswith(suffix)
        assert api.get("users/export", user_id=event_type)["events"][0]["type"] == event_type
        assert Event.objects.get(user_id=event_type).get_type_display() == event_type


def test_each_value_of_a_list_attribute_is_filtered_and_displayed(api, superuser_client):
    api.post_rows("items", {"item_id": "pianos-5", "attributes": ATTRIBUTES})
    wait_until(lambda: api.get_item_ids(attribute="colour:teal") == ["pianos-5"])
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        item_ids = api.get_item_ids(route, **parameters, attribute=["colour:ochre", "size:40"])
        assert item_ids == ["pianos-5"], route
    assert api.get_item_ids(attribute="colour:teal", exclude_attribute="size:38") == []
    assert (
        "colour: teal, ochre"
        in superuser_client.get("/admin/recommender/listing/pianos-5/change/").text
    )
    Site.objects.update_or_create(defaults={"is_demo": True})
    assert "<dd>38, 40</dd>" in superuser_client.get("/listing?id=pianos-5").text


def test_list_attributes_survive_export_and_import(transactional_db, tmp_path):
    ingest_items([{"item_id": "a", "title": "Coat", "attributes": ATTRIBUTES}])
    call_command("export_data", tmp_path)
    Listing.objects.all().delete()
    call_command("import_data", tmp_path)
    expected = {"colour": ["teal", "ochre"], "size": ["38", "40"], "fit": "1"}
    assert Listing.objects.get().attributes == expected


def test_a_nested_list_is_rejected(transactional_db):
    result = ingest_items([{"item_id": "a", "title": "Coat", "attributes": {"size": [[38]]}}])
    assert [row.field for row in result.rejected] == ["attributes"]


def test_a_long_list_does_not_displace_other_attributes_in_alternatives():
    selected = _select_attributes([*(f"tag={number}" for number in range(50)), "width=9"])
    assert len(selected) == MAX_ATTRIBUTES
    assert "width=9" in selected
