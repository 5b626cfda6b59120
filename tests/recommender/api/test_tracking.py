"""Publishable keys, visitor tokens and `POST track`, in process."""

from datetime import timedelta
from io import StringIO

import orjson
import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from auction_recs.server.routing import PoolName, select_pool
from recommender.api.urls import urlpatterns
from recommender.models import ApiKey, Event
from recommender.services.ingestion.visitors import sign_visitor
from recommender.services.runtime import rate_limiter
from recommender.services.serving.api_keys import get_same_origin_key, revoke_api_key
from tests.support.api import ApiClient

ORIGIN = "https://shop.example"
VIEW = {"type": "view", "item_id": "lot-7"}


def create_key(*options):
    output = StringIO()
    call_command("create_api_key", "pages", *options, stdout=output)
    return output.getvalue().strip()


class BrowserClient:
    def __init__(self, *options, key=None):
        self.key = key or create_key("--scopes=track", f"--origins={ORIGIN.upper()}:443/", *options)

    def post(self, route, body=None, origin=ORIGIN):
        headers = {"Origin": origin} if origin else {}
        path = f"/api/v1/{route}?key={self.key}"
        return Client(headers=headers).post(path, orjson.dumps(body), "text/plain")

    def issue_visitor(self):
        return self.post("visitors/anonymous").json()

    def track(self, token, *events, **options):
        return self.post("track", {"visitor": token, "events": events}, **options)


@pytest.fixture
def browser_client(empty_site_api):
    return BrowserClient()


@pytest.fixture
def frozen_rate_limiter(monkeypatch):
    monkeypatch.setattr(rate_limiter, "monotonic", lambda: 0.0)


def test_events_are_stored_in_order_and_once(browser_client):
    visitor = browser_client.issue_visitor()
    assert visitor["user_id"] == "ar-anon-" + visitor["token"].partition(".")[0]
    types = ["impression", "view", "watch", "unwatch", "dismiss"]
    events = [VIEW | {"type": name, "event_id": name, "request_id": "r1"} for name in types]
    events.append({"type": "search", "query": "piano", "filters": {"size": 4}, "event_id": "s"})
    started_at = timezone.now() - timedelta(milliseconds=1)
    for _ in range(2):
        response = browser_client.track(visitor["token"], *events)
        assert response.json() == {"accepted": 6, "rejected": [], "ignored_fields": []}
    assert response["Access-Control-Allow-Origin"] == "*"
    stored = Event.objects.filter(user_id=visitor["user_id"], timestamp__gt=started_at)
    assert [row.get_type_display() for row in stored.order_by("timestamp")] == [*types, "search"]


def test_browser_cannot_trade_backdate_or_choose_a_user(browser_client):
    events_by_field = [
        *(("type", VIEW | {"type": name}) for name in ("bid", "purchase", "cart", "contact")),
        *(("type", VIEW | {"type": value}) for value in ("Order Completed", None, ["view"])),
        ("item_id", {"type": "view"}),
        ("item_id", VIEW | {"item_id": "x" * 201}),
        *((name, VIEW | {name: 1}) for name in ("timestamp", "user_id", "userId", "amount")),
        (None, "view"),
    ]
    fields, events = zip(*events_by_field, strict=True)
    content = browser_client.track(sign_visitor("ann").token, *events, VIEW).json()
    assert [(row["index"], row["field"]) for row in content["rejected"]] == list(enumerate(fields))
    assert content["accepted"] == Event.objects.filter(user_id="ann").count() == 1
    assert Event.objects.count() == 1


def test_browser_cannot_occupy_the_event_id_of_another_sender(browser_client, empty_site_api):
    for user_id in ("ann", "bob"):
        browser_client.track(sign_visitor(user_id).token, VIEW | {"event_id": "bid-1"})
    empty_site_api.post_rows("events", VIEW | {"user_id": "ann", "event_id": "bid-1"})
    assert Event.objects.count() == 3


def test_publishable_key_works_on_no_other_endpoint(browser_client, empty_site_api):
    client = ApiClient(key=browser_client.key)
    statuses = {
        client.send_request(method, f"/{route.pattern}").status_code
        for route in urlpatterns
        for method, scope in getattr(
            getattr(route.callback, "view_class", None), "scopes", {}
        ).items()
        if scope not in (None, "track")
    }
    assert statuses == {403}
    assert BrowserClient(key=empty_site_api.key).post("visitors/anonymous").status_code == 403
    revoke_api_key(ApiKey.objects.get(name="pages"))
    assert browser_client.post("visitors/anonymous").status_code == 401


def test_only_listed_origins_are_admitted(browser_client):
    token = sign_visitor("ann").token
    for origin in ("", "null", "self", "http://shop.example", f"{ORIGIN}.test", f"{ORIGIN}:8443"):
        assert browser_client.post("visitors/anonymous", origin=origin).status_code == 403
        assert browser_client.track(token, VIEW, origin=origin).status_code == 403
    assert browser_client.track(token, VIEW, origin="http://testserver").status_code == 403
    assert not Event.objects.exists()
    assert Client().options("/api/v1/track")["Access-Control-Allow-Headers"] == "Content-Type"


def test_same_origin_key_is_stable_and_takes_only_signed_visitors(browser_client):
    client = BrowserClient(key=get_same_origin_key("Storefront"))
    assert client.key == get_same_origin_key("Storefront")
    anonymous_token, token = browser_client.issue_visitor()["token"], sign_visitor("ann").token
    assert client.track(token, VIEW).status_code == 403
    assert client.track(token, VIEW, origin="http://testserver").status_code == 200
    assert client.track(anonymous_token, VIEW, origin="http://testserver").status_code == 403
    assert client.post("visitors/anonymous", origin="http://testserver").status_code == 403
    revoke_api_key(ApiKey.objects.get(name="Storefront"))
    assert get_same_origin_key("Storefront") is None


def test_token_is_bound_to_its_user_and_expires(browser_client, empty_site_api, monkeypatch):
    user_id = "ann.é~" + "🙂" * 194
    token = empty_site_api.request_json("POST", "visitors/sign", {"user_id": user_id})["token"]
    assert browser_client.track(token, VIEW).status_code == 200
    other_subject = sign_visitor("bob").token.partition(".")[0]
    invalid_tokens = ["bob", "", f"{other_subject}.{token.partition('.')[2]}", f"{token}x"]
    responses = [browser_client.track(invalid_token, VIEW) for invalid_token in invalid_tokens]
    expiry_time = timezone.now() + timedelta(days=1)
    monkeypatch.setattr(timezone, "now", lambda: expiry_time)
    responses.append(browser_client.track(token, VIEW))
    assert {(each.status_code, each.json()["error"]["field"]) for each in responses} == {
        (401, "visitor")
    }
    assert Event.objects.get().user_id == user_id


def test_merge_does_not_extend_a_token_and_erasure_revokes_it(browser_client, empty_site_api):
    visitor = browser_client.issue_visitor()
    account_token = sign_visitor("ann").token
    browser_client.track(visitor["token"], VIEW)
    merge = {"from_user_id": visitor["user_id"], "to_user_id": "ann"}
    assert empty_site_api.request_json("POST", "users/merge", merge) == {"moved": 1}
    browser_client.track(visitor["token"], VIEW | {"item_id": "lot-8"})
    assert Event.objects.get(user_id="ann").item_id == "lot-7"
    empty_site_api.request_json("DELETE", "users", user_id="ann")
    for token in (account_token, visitor["token"]):
        assert browser_client.track(token, VIEW).json()["error"]["message"] == "visitor is revoked."
    assert browser_client.track(sign_visitor("ann").token, VIEW).json()["accepted"] == 1


def test_size_limits(browser_client):
    token = sign_visitor("ann").token
    assert browser_client.track(token).status_code == 400
    assert browser_client.track(token, *[VIEW] * 101).status_code == 413
    assert browser_client.track(token, VIEW | {"query": "x" * 66_000}).status_code == 413
    assert select_pool("POST", "/api/v1/track", "", 10**6) is PoolName.TRACKING


def test_throttled_visitor_does_not_use_up_the_keys_rate(empty_site_api, frozen_rate_limiter):
    client = BrowserClient("--rate-limit=6")
    responses = [client.track(sign_visitor("bot").token, *[{}] * 100) for _ in range(8)]
    assert [response.status_code for response in responses] == [200] * 5 + [429] * 3
    assert responses[-1]["Retry-After"] == "20"
    statuses = [client.track(sign_visitor(name).token, VIEW).status_code for name in ("ann", "bob")]
    assert statuses == [200, 429]


def test_anonymous_ids_are_issued_at_a_limited_rate(browser_client, frozen_rate_limiter):
    statuses = [browser_client.post("visitors/anonymous").status_code for _ in range(21)]
    assert statuses == [200] * 20 + [429]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--scopes=track"], "needs 1 to 100 origins"),
        (["--scopes=track,read", f"--origins={ORIGIN}"], "no other scope"),
        ([f"--origins={ORIGIN}"], "only to a key with the track scope"),
        (["--scopes=track", "--origins=https://*.example"], "no path or wildcard"),
        (["--scopes=track", f"--origins={ORIGIN}/shop"], "no path or wildcard"),
    ],
)
def test_command_refuses_invalid_access(options, expected_message):
    with pytest.raises(CommandError, match=expected_message):
        create_key(*options)


def test_console_creates_and_edits_a_publishable_key(make_staff_client):
    client = make_staff_client("add_apikey", "change_apikey", "add_upload")
    form = {"name": "pages", "scopes": "track"}
    assert "needs 1 to 100 origins" in client.post("/admin/recommender/apikey/add/", form).text
    page = client.post("/admin/recommender/apikey/add/", form | {"origins": f"{ORIGIN}/"}).text
    assert "/static/tracker.js" in page
    keys = ApiKey.objects.filter(name="pages")
    assert keys.get().origins == [ORIGIN]
    change_url = f"/admin/recommender/apikey/{keys.get().pk}/change/"
    assert "no path or wildcard" in client.post(change_url, form | {"origins": "*"}).text
    client.post(change_url, form | {"origins": f"{ORIGIN}, http://A.test", "is_signed_only": "on"})
    make_staff_client("change_apikey").post(change_url, form | {"origins": "http://other.test"})
    assert (keys.get().origins, keys.get().is_signed_only) == (["http://a.test", ORIGIN], True)
