"""The `dismiss` and `unwatch` event types and the coordinates of listings, through the API."""

import time

import pytest
from django.core.management import call_command

from recommender.conf import get_settings
from recommender.core.data.parameters import Parameters
from recommender.core.structures.arrays import DAY
from recommender.core.structures.hashing import hash_id
from recommender.core.training.replayer import PointInTimeDataset
from recommender.files.folder import read_log
from recommender.models import Listing
from recommender.services.changefeed.stored_dataset import load_dataset
from recommender.services.diagnostics.why_not import explain_listing_rank
from recommender.services.ingestion.json_ingest import ingest_items
from tests.support.api import LIST_ENDPOINT_PARAMETERS
from tests.support.waiting import wait_until


def post_events(api, *events):
    """Post each (type, item id, age in seconds) as an event of the user "eve"."""
    now = time.time()
    rows = [
        {"user_id": "eve", "type": name, "item_id": item_id, "timestamp": now - age}
        for name, item_id, age in events
    ]
    api.post_rows("events", *rows)


def list_serving_routes(api):
    lists = {
        route: api.get_item_ids(route, **parameters | {"user_id": "eve", "n": 50})
        for route, parameters in LIST_ENDPOINT_PARAMETERS.items()
    }
    return {route for route, item_ids in lists.items() if "pianos-5" in item_ids}


def test_a_dismissal_outlasts_the_history_until_a_watch_cancels_it(api):
    history_limit = get_settings(Parameters).history_limit
    post_events(api, ("view", "pianos-5", 9000))
    assert list_serving_routes(api) == set(LIST_ENDPOINT_PARAMETERS)
    post_events(api, ("dismiss", "pianos-5", 8000))
    assert not list_serving_routes(api)
    views = [("view", f"pianos-{4 + n % 2}", 10 + n) for n in range(history_limit + 1)]
    post_events(api, *views)
    assert not list_serving_routes(api)
    assert explain_listing_rank("eve", "pianos-5", "hybrid").kind == "dismissed"
    assert "pianos-5" in api.get_item_ids(n=100)
    post_events(api, ("watch", "pianos-5", 1))
    assert list_serving_routes(api) == set(LIST_ENDPOINT_PARAMETERS)


@pytest.mark.parametrize(
    ("route", "parameters"),
    [
        ("search", {"query": "toy", "sort": "price"}),
        ("alternatives", {"item_id": "pianos-0", "query": "toy"}),
        ("alternatives", {"item_id": "pianos-0"}),
        ("recommendations", {}),
    ],
)
def test_feedback_and_exclude_seen_hold_however_little_history_a_list_reads(api, route, parameters):
    post_events(
        api,
        ("dismiss", "pianos-5", 9 * DAY),
        ("dismiss", "pianos-6", 9 * DAY),
        ("watch", "pianos-6", 8 * DAY),
        ("watch", "pianos-7", 8 * DAY),
        ("unwatch", "pianos-7", 7 * DAY),
    )

    def find_omitted_ids(**overrides):
        item_ids = api.get_item_ids(route, **parameters, category_id="pianos", n=50, **overrides)
        return {f"pianos-{n}" for n in range(4, 9)} - set(item_ids)

    assert find_omitted_ids(user_id="eve") == {"pianos-5"}
    seen_or_dismissed_ids = {"pianos-5", "pianos-6", "pianos-7"}
    assert find_omitted_ids(user_id="eve", exclude_seen="true") == seen_or_dismissed_ids


def test_unwatch_undoes_a_watch_until_the_next_one(api):
    def get_reason():
        items = api.get(user_id="eve", recommender="tfidf")["items"]
        return next(item["reason"]["text"] for item in items if item["item_id"] == "drums-0")

    post_events(api, ("view", "drums-0", 50), ("watch", "drums-0", 40))
    assert get_reason() == "You watched this"
    post_events(api, ("unwatch", "drums-0", 30), ("dismiss", "drums-1", 25))
    assert get_reason() == "You viewed this"
    post_events(api, ("watch", "drums-0", 20))
    assert get_reason() == "You watched this"

    exported = [event["type"] for event in api.get("users/export", user_id="eve")["events"]]
    assert exported == ["view", "watch", "unwatch", "dismiss", "watch"]
    feedback = PointInTimeDataset(load_dataset()[0]).get_feedback(hash_id("eve"), time.time())
    assert feedback.keys.tolist() == [hash_id("drums-0"), hash_id("drums-1")]


def test_radius_filter_follows_coordinates_that_are_set_moved_and_cleared(api):
    def get_ids_near_london(radius_km):
        return api.get_item_ids(near="51.5074,-0.1278", radius_km=radius_km)

    for latitude, longitude, km in ((48.8566, 2.3522, 344), (-33.8688, 151.2093, 16_994)):
        api.post_rows(
            "items", {"item_id": "pianos-5", "latitude": latitude, "longitude": longitude}
        )
        wait_until(lambda km=km: not get_ids_near_london(km - 1) and get_ids_near_london(km + 1))
    assert get_ids_near_london(50_000) == ["pianos-5"]
    api.post_rows("items", {"item_id": "pianos-5", "latitude": None})
    wait_until(lambda: not get_ids_near_london(50_000))


def test_coordinates_are_validated_and_survive_export_and_import(transactional_db, tmp_path):
    values = [(51.507, -0.128), (91, 0), (0, -181), ("north", 1), ("inf", 1)]
    result = ingest_items(
        [
            {"item_id": str(n), "title": "Sofa", "latitude": latitude, "longitude": longitude}
            for n, (latitude, longitude) in enumerate(values)
        ]
    )
    fields = [row.field for row in result.rejected]
    assert fields == ["latitude", "longitude", "latitude", "latitude"]
    call_command("export_data", tmp_path)
    Listing.objects.all().delete()
    call_command("import_data", tmp_path)
    assert Listing.objects.values_list("latitude", "longitude").get() == values[0]


def test_coordinates_do_not_depend_on_the_decimal_mark_of_prices(tmp_path):
    rows = 'a;Sofa;"9,50";51.507;-0.1278\nb;Lamp;"1.250";"48,857";"2,352"'
    (tmp_path / "items.csv").write_text(f"item_id;title;price;lat;lng\n{rows}")
    listings = read_log(tmp_path).listings
    assert sorted(zip(listings.price, listings.latitude, listings.longitude, strict=True)) == [
        (9.5, 51.507, -0.1278),
        (1250, 48.857, 2.352),
    ]
