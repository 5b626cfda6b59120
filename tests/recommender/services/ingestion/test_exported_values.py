"""Null markers, unbounded ends, feeds and units against stored data."""

import json
import re
from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from recommender.models import Event, Listing
from recommender.services.ingestion.json_ingest import ingest_events, ingest_items
from tests.support.rejects import run_command

pytestmark = pytest.mark.usefixtures("transactional_db")


@pytest.fixture
def import_items(tmp_path):
    def run_import(content, *options):
        (tmp_path / "items.csv").write_text(content)
        call_command("import_data", tmp_path, *options)

    return run_import


def test_values_that_look_like_null_markers_survive_export_and_import(tmp_path):
    item = {"item_id": "NA", "title": "NULL", "seller_id": "\\N", "location": "#N/A"}
    event = {"event_id": "nan", "user_id": "None", "item_id": "NA"}
    ingest_items([item])
    ingest_events([event])
    call_command("export_data", tmp_path)
    Listing.objects.all().delete()
    Event.objects.all().delete()
    call_command("import_data", tmp_path)
    assert Listing.objects.values(*item).get() == item
    assert Event.objects.values(*event).get() == event


def test_infinity_clears_a_stored_end(import_items):
    import_items("item_id,title,ends_at\na,Lamp,2027-01-05\nb,Rug,2027-01-05")
    import_items("item_id,ends_at\na,infinity\nb,NULL")
    assert [row.item_id for row in Listing.objects.filter(ends_at=None)] == ["a"]


def test_a_restocked_feed_product_loses_its_zero_quantity(import_items):
    header = "id,title,link,image_link,availability\n"
    import_items(f"{header}a,Lamp,https://example.com/a,https://example.com/a.jpg,out_of_stock")
    listing = Listing.objects.get()
    assert listing.quantity == 0
    assert (listing.url, listing.image_url) == (
        "https://example.com/a",
        "https://example.com/a.jpg",
    )
    import_items(f"{header}a,Lamp,,,yes", "--map-value=availability:yes=in_stock")
    assert Listing.objects.get().quantity is None


def test_rating_scale_option(import_items):
    import_items("item_id,title,seller_rating\na,Lamp,1.0", "--rating-scale=5")
    assert Listing.objects.get().seller_rating == 0.2


def test_a_rating_over_http_must_state_its_scale():
    rows = [{"item_id": "a", "title": "Lamp", "seller_rating": rating} for rating in (4.8, "4.8/5")]
    (rejection,) = ingest_items(rows).rejected
    assert (rejection.index, rejection.message) == (
        0,
        "4.8 is not between 0 and 1, or a fraction such as 4.8/5",
    )
    assert Listing.objects.get().seller_rating == 0.96


def test_an_http_batch_with_two_currencies_is_refused(empty_site_api):
    rows = [{"item_id": price, "title": "Lamp", "price": price} for price in ("85 EUR", "900 SEK")]
    response = empty_site_api.send_request("POST", "items", rows)
    assert response.status_code == 400
    assert "'EUR' (price) and 'SEK' (price)" in response.json()["error"]["message"]
    assert not Listing.objects.exists()


def test_a_camel_case_key_closes_a_listing_over_http(empty_site_api):
    empty_site_api.post_rows("items", {"item_id": "a", "title": "Lamp"})
    empty_site_api.request_json(
        "POST", "items", [{"item_id": "a", "closedAt": "2026-01-05", "status": "sold"}]
    )
    assert Listing.objects.get().closed_at == datetime(2026, 1, 5, tzinfo=UTC)


@pytest.mark.parametrize("names", ["price,ends_at", "price, ends_at", "Price;endTime"])
def test_a_clear_cell_accepts_separators_and_synonyms(import_items, names):
    import_items("item_id,title,price,ends_at,quantity\na,Lamp,5,2027-01-05,2")
    import_items(f'item_id,clear\na,"{names}"')
    assert Listing.objects.values_list("price", "ends_at", "quantity").get() == (None, None, 2)


def test_an_unknown_name_in_a_clear_cell_rejects_its_row():
    ingest_items([{"item_id": "a", "title": "Lamp", "price": 5}])
    (rejection,) = ingest_items([{"item_id": "a", "clear": "price prise"}]).rejected
    assert (rejection.field, rejection.message) == ("clear", "'prise' is not a field of items")
    assert Listing.objects.get().price == 5


def test_usual_file_names_are_read_and_other_data_files_are_reported(tmp_path):
    directory = tmp_path / "data"
    (directory / "archive").mkdir(parents=True)
    (directory / "catalog.csv").write_text("item_id,title\na,Lamp")
    for name in ("interactions-2026", "bids", "archive/old", ".hidden"):
        content = f"user_id,timestamp,item_id\n{name},2026-01-05,a"
        (directory / f"{name}.csv").write_text(content)
    (directory / "README.md").touch()

    def list_skipped_names(*paths):
        output = run_command("import_data", *paths).replace(f"{directory}/", "")
        return re.findall(r"Skipped (\S+)\. ", output)

    assert list_skipped_names(directory) == ["archive", "bids.csv"]
    assert (Listing.objects.get().title, Event.objects.get().user_id) == (
        "Lamp",
        "interactions-2026",
    )
    (directory / "items.csv").write_text("item_id,title\nb,Rug")
    assert list_skipped_names(directory, directory / "bids.csv") == ["archive", "catalog.csv"]


def test_an_attribute_of_over_64_bits_keeps_its_digits_over_http(empty_site_api):
    row = {"item_id": "a", "title": "Lamp", "attributes": {"serial": 2**64 + 1}}
    empty_site_api.request_json("POST", "items", json.dumps([row]).encode())
    assert Listing.objects.get().attributes == {"serial": "18446744073709551617"}
