"""`GET price-estimate` and the bargains shelf, from ingestion through training to redaction."""

import time
from datetime import datetime

import numpy as np
import pytest
from django.core.management import call_command

from recommender.core.data.timeline import Timeline
from recommender.core.structures.arrays import DAY, HOUR
from recommender.core.structures.hashing import hash_id
from recommender.files.folder import read_log
from recommender.models import Rule
from recommender.services.ingestion.time_shift import shift_times
from recommender.services.live import live, reset_runtime
from recommender.services.training.redaction import redact_versions
from recommender.services.training.retraining import TrainingRequest, run_training
from tests.support.api import ApiClient
from tests.support.sales import DAMAGE_FACTOR, generate_sales

pytestmark = pytest.mark.usefixtures("fresh_runtime")

CAMERA = {"title": "Leica rangefinder camera", "category_id": "cameras"}
AVERAGE_CAMERA = CAMERA | {"attribute": "hours:500.5"}


def train_and_load():
    run_training(TrainingRequest(recommenders=("tfidf",)))
    catch_up()


def catch_up():
    with live() as replica:
        replica.catch_up()


def list_comparable_ids(api, **parameters):
    return [sale["item_id"] for sale in api.get("price-estimate", **parameters)["comparables"]]


def test_a_site_without_enough_sales_gets_nulls_and_a_reason():
    api = ApiClient()
    api.post_rows("items", *generate_sales(10, time.time()))
    assert api.get("price-estimate", **CAMERA)["reason"]["code"] == "untrained"
    train_and_load()
    response = api.get("price-estimate", item_id="sold-0")
    assert response["reason"]["code"] == "too_few_sales"
    assert [response[name] for name in ("estimate", "low", "high")] == [None] * 3

    for parameters, status, field in (
        ({}, 400, "item_id"),
        ({"item_id": "sold-0", "title": "Camera"}, 400, "title"),
        ({"title": "Camera", "start_price": "nan"}, 400, "start_price"),
        ({"title": "Camera", "attribute": ["a:b"] * 101}, 400, "attribute"),
        ({"item_id": "absent"}, 404, "item_id"),
    ):
        response = api.send_request("GET", "price-estimate", **parameters)
        assert (response.status_code, response.json()["error"]["field"]) == (status, field)


def test_the_taxonomy_is_read_under_the_replica_lock(monkeypatch):
    def get_path_names(code):
        lock_states.append(replica.lock._is_owned())
        return ()

    api = ApiClient()
    api.post_rows("items", *generate_sales(400, time.time()))
    train_and_load()
    lock_states = []
    with live() as replica:
        monkeypatch.setattr(replica.index.taxonomy, "get_path_names", get_path_names)
    api.get("price-estimate", **CAMERA)
    api.get("price-estimate", item_id="sold-0")
    assert set(lock_states) == {True}


def test_estimates_for_drafts_and_live_lots_and_their_comparables(store):
    api = ApiClient()
    now = time.time()
    sales = generate_sales(400, now)
    sales[0]["title"] += " wombat"
    api.post_rows("items", *sales)
    train_and_load()

    complete = api.get("price-estimate", **AVERAGE_CAMERA)
    assert complete["low"] < 900 < complete["high"] < 2 * complete["low"]
    assert (complete["basis"], complete["sale_count"]) == ("sales", 400)
    sale_by_id = {sale["item_id"]: sale for sale in sales}
    for comparable in complete["comparables"]:
        sale = sale_by_id[comparable["item_id"]]
        assert (comparable["title"], comparable["sold_price"]) == (
            sale["title"],
            sale["sold_price"],
        )
        assert float(sale["attributes"]["hours"]) == pytest.approx(500, abs=200)
    damaged = api.get("price-estimate", **AVERAGE_CAMERA, description="<b>Cracked</b>")
    assert damaged["estimate"] / complete["estimate"] == pytest.approx(DAMAGE_FACTOR, abs=0.15)
    title_only = api.get("price-estimate", title=CAMERA["title"])
    assert title_only["low"] < complete["low"] < complete["high"] < title_only["high"]
    for title in ("Walnut harpsichord", "?!"):
        unknown = api.get("price-estimate", title=title, category_id="cameras")
        assert (unknown["estimate"], unknown["reason"]["code"]) == (None, "no_similar_sales")

    lot = CAMERA | {"format": "english", "start_price": 1, "attributes": {"hours": 500.5}}
    api.post_rows(
        "items",
        lot | {"item_id": "closing", "ends_at": now + HOUR, "listed_at": now - DAY},
        lot | {"item_id": "fresh", "ends_at": now + 7 * DAY},
    )
    fresh = api.get("price-estimate", item_id="fresh")
    assert (
        fresh["estimate"] == fresh["typical_price"] == pytest.approx(complete["estimate"], rel=0.1)
    )
    bid = {"user_id": "bob", "item_id": "closing", "type": "bid", "timestamp": now - 9}
    api.post_rows("events", bid | {"amount": 200})
    closing = api.get("price-estimate", item_id="closing")
    assert 200 <= closing["low"] < closing["estimate"] < 0.8 * closing["typical_price"]
    api.post_rows("events", {"user_id": "ann", "item_id": "fresh", "timestamp": now})
    catch_up()
    assert api.get_shelves(user_id="ann")["bargains"] == ["closing"]
    api.post_rows("events", bid | {"amount": 3000.123})
    closing = api.get("price-estimate", item_id="closing")
    assert (closing["basis"], closing["low"] >= 3000.123) == ("bids", True)
    api.post_rows(
        "items",
        CAMERA | {"item_id": "formatless", "listed_at": now - DAY},
        CAMERA | {"item_id": "dutch", "format": "dutch", "start_price": 2000, "price": 300},
    )
    api.post_rows("events", bid | {"item_id": "formatless", "amount": 5000})
    assert api.get("price-estimate", item_id="formatless")["low"] >= 5000
    api.post_rows("items", {"item_id": "formatless", "price": 6000})
    assert api.get("price-estimate", item_id="formatless")["low"] >= 6000
    assert api.get("price-estimate", item_id="dutch")["high"] == 300

    rare = {"title": "leica rangefinder camera wombat", "n": 20}
    assert list_comparable_ids(api, **rare)[0] == "sold-0"
    assert "sold-0" not in list_comparable_ids(api, item_id="sold-0")
    api.request_json("DELETE", "items", item_id="sold-0")
    assert "sold-0" not in list_comparable_ids(api, **rare)
    traces = [np.int64(hash_id(text)).tobytes() for text in ("wombat", "sold-0")]

    def find_traces():
        contents = [path.read_bytes() for path in store.glob("*/*prices*")]
        return [trace for trace in traces if any(trace in content for content in contents)]

    assert find_traces() == traces
    redact_versions()
    assert find_traces() == []

    Rule.objects.create(action="block", target="seller", target_id="seller1")
    comparable_ids = list_comparable_ids(api, **rare)
    assert len(comparable_ids) == 20
    assert "seller1" not in {sale_by_id[item_id]["seller_id"] for item_id in comparable_ids}


def test_sales_survive_an_export_and_follow_a_time_shift(tmp_path):
    api = ApiClient()
    sales = generate_sales(60, int(time.time()))
    api.post_rows("items", *sales)
    call_command("export_data", tmp_path)
    exported = Timeline(read_log(tmp_path)).sales.select_known(np.inf)
    assert exported.price.tolist() == [sale["sold_price"] for sale in sales]

    def get_time_shift():
        reset_runtime()
        comparable = api.get("price-estimate", **CAMERA)["comparables"][0]
        ends_at = next(
            sale["ends_at"] for sale in sales if sale["item_id"] == comparable["item_id"]
        )
        return datetime.fromisoformat(comparable["sold_at"]).timestamp() - ends_at

    train_and_load()
    shift_times(-DAY)
    assert get_time_shift() == -DAY
    api.request_json("DELETE", "items", item_id="sold-1")
    redact_versions()
    assert get_time_shift() == -DAY
