"""After a merge, no endpoint gives the visitor id anything of the account's."""

import time

import pytest

from recommender.admin.base import reverse_admin_url
from recommender.models import Impression
from recommender.services.experiments.assignment import get_assignment
from recommender.services.runtime.process import get_runtime
from recommender.services.serving.user_context import load_user_context
from tests.support.experiments import compute_results, create_started_experiment

MERGE = {"from_user_id": "kiosk", "to_user_id": "ann"}


def export_event_item_ids(api, user_id):
    return [event["item_id"] for event in api.get("users/export", user_id=user_id)["events"]]


def test_the_visitor_id_has_no_history_on_any_endpoint(api, superuser_client):
    api.post_rows("events", {"user_id": "kiosk", "item_id": "drums-1", "event_id": "view"})
    api.request_json("POST", "users/merge", MERGE)
    api.post_rows(
        "events",
        {"user_id": "ann", "item_id": "drums-5", "type": "bid", "amount": 99, "event_id": "bid"},
        {"user_id": "ann", "query": "wooden piano", "event_id": "search"},
        {"user_id": "ann", "item_id": "drums-7", "type": "impression", "event_id": "shown"},
    )
    assert "drums-5" in api.get_shelves(user_id="ann")["recently_viewed"]
    assert "wooden" in api.get("alternatives", item_id="pianos-2", user_id="ann")["kept_terms"]

    assert "recently_viewed" not in api.get_shelves(user_id="kiosk")
    assert api.get(user_id="kiosk")["fallback"] == "no_history"
    anonymous = api.get("alternatives", item_id="pianos-2")
    for_visitor = api.get("alternatives", item_id="pianos-2", user_id="kiosk")
    assert for_visitor["kept_terms"] == anonymous["kept_terms"]
    assert [i["reason"] for i in for_visitor["items"]] == [i["reason"] for i in anonymous["items"]]

    inspector = superuser_client.get(
        reverse_admin_url("history_changelist", user_id="kiosk")
    ).context
    assert (inspector["user_id"], inspector["sessions"], inspector["merged_ids"]) == (
        "kiosk",
        [],
        [],
    )
    superuser_client.post("/choose", {"user_id": "kiosk"})
    assert superuser_client.get("/activity").context["timeline"] == []

    get_runtime().impression_queue.flush()
    exported = api.get("users/export", user_id="kiosk")
    assert (exported["user_id"], exported["events"]) == ("kiosk", [])
    assert [impression["user_id"] for impression in exported["impressions"]] == ["kiosk"] * 3
    assert api.request_json("DELETE", "users", user_id="kiosk") == {"deleted": 0}
    superuser_client.post(reverse_admin_url("history_erase", user_id="kiosk"))
    assert len(export_event_item_ids(api, "ann")) == 6
    assert Impression.objects.filter(user_id="ann").count() == 2


def test_fatigue_is_not_shared_with_the_account(api, settings):
    settings.AUCTION_RECS = {"FATIGUE_VISITS": 1}
    api.request_json("POST", "users/merge", MERGE)
    now = time.time()
    api.post_rows(
        "events",
        {"user_id": "ann", "item_id": "drums-7", "type": "impression", "timestamp": now - 7200},
    )
    ignored_counts = [
        len(load_user_context(user, 10, now).fatigue.ignored_keys) for user in ("ann", "kiosk")
    ]
    assert ignored_counts == [1, 0]


@pytest.mark.parametrize("is_buffered", [False, True])
def test_erasing_the_account_keeps_the_next_visitors_data(api, monkeypatch, is_buffered):
    experiment = create_started_experiment()
    buffered = []
    if is_buffered:
        monkeypatch.setattr(get_runtime(), "log_impression", buffered.append)
    api.get(user_id="kiosk")
    api.request_json("POST", "users/merge", MERGE)
    api.post_rows("events", {"user_id": "kiosk", "item_id": "drums-1", "event_id": "next"})
    request_id = api.get(user_id="kiosk")["request_id"]
    get_runtime().impression_queue.flush()
    compute_results(experiment)
    assert api.request_json("DELETE", "users", user_id="ann") == {"deleted": 2}
    for impression in buffered:
        get_runtime().impression_queue.append(impression)
    get_runtime().impression_queue.flush()

    assert list(Impression.objects.values_list("pk", "user_id")) == [(request_id, "kiosk")]
    assert export_event_item_ids(api, "kiosk") == ["drums-1"]
    days = api.get("users/export", user_id="kiosk")["experiment_days"]
    assert len(days) == (0 if is_buffered else 1)


def test_the_visitor_id_keeps_its_own_experiment_arm(api):
    create_started_experiment()
    arms = {f"v{n}": get_assignment(f"v{n}", "recommendations", "") for n in range(20)}
    account_arm = get_assignment("ann", "recommendations", "")
    visitor_id = next(user_id for user_id, arm in arms.items() if arm != account_arm)
    api.request_json("POST", "users/merge", MERGE | {"from_user_id": visitor_id})
    assert api.get(user_id=visitor_id)["recommender"] == arms[visitor_id].recommender


def test_a_retried_merge_with_a_timestamp_keeps_the_next_visitors_data(api):
    now = time.time()
    merge = MERGE | {"timestamp": now - 20}
    api.post_rows("events", {"user_id": "kiosk", "item_id": "drums-1", "timestamp": now - 30})
    api.post_rows("events", {"user_id": "kiosk", "item_id": "drums-2", "timestamp": now - 10})
    api.get(user_id="kiosk")
    get_runtime().impression_queue.flush()
    assert [api.request_json("POST", "users/merge", merge)["moved"] for _ in range(2)] == [1, 0]
    assert export_event_item_ids(api, "kiosk") == ["drums-2"]
    assert Impression.objects.get().user_id == "kiosk"


@pytest.mark.parametrize("timestamp", ["soon", "2999-01-01", "9999-12-31", True, [1]])
def test_an_invalid_merge_timestamp_is_rejected(empty_site_api, timestamp):
    response = empty_site_api.send_request("POST", "users/merge", MERGE | {"timestamp": timestamp})
    assert (response.status_code, response.json()["error"]["field"]) == (400, "timestamp")
