"""Authentication, scopes, rate limits and input validation."""

import time
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from recommender.api import urls
from recommender.models import ApiKey, Listing
from recommender.services.serving.api_keys import create_api_key, revoke_api_key
from tests.support.api import ALL_SCOPES, LIST_ENDPOINT_PARAMETERS, ApiClient

REQUIRED_SCOPES = {
    **{("GET", route): "read" for route in (*LIST_ENDPOINT_PARAMETERS, "suggest")},
    **dict.fromkeys(
        [
            ("POST", route)
            for route in ("categories", "items", "items/snapshot", "events", "users/merge")
        ],
        "write",
    ),
    **dict.fromkeys([("GET", "users/export"), ("DELETE", "users"), ("DELETE", "items")], "erase"),
    ("POST", "rerank"): "read",
    ("GET", "audience"): "audience",
    ("GET", "price-estimate"): "read",
    **dict.fromkeys([("POST", "segment/v1/batch"), ("POST", "visitors/sign")], "write"),
    **dict.fromkeys([("POST", "track"), ("POST", "visitors/anonymous")], "track"),
    ("GET", "/metrics"): "read",
}


def parse_error(response):
    """Check the shape of the error `response`, and return its status code and field."""
    assert response["Content-Type"] == "application/json"
    (error,) = response.json().values()
    assert list(error) == ["code", "message", "field"]
    return response.status_code, error["field"]


@pytest.fixture
def api_client(db):
    return ApiClient()


def test_every_route_needs_a_key_with_its_scope(db):
    routes = {
        (method, route) for route, view in urls._VIEWS_BY_ROUTE.items() for method in view.scopes
    }
    assert routes == REQUIRED_SCOPES.keys() - {("GET", "/metrics")}
    for (method, route), scope in REQUIRED_SCOPES.items():
        other_scopes_key = create_api_key("others", set(ALL_SCOPES) - {scope})
        for key, status in (("", 401), ("ar_guess", 401), (other_scopes_key, 403)):
            parameters = {"key": key} if scope == "track" else {}
            response = ApiClient(key=key).send_request(method, route, **parameters)
            assert parse_error(response) == (status, None), route


def test_probes_and_documentation_need_no_key(db):
    for route in ("/healthz", "/readyz", "/api/schema/", "/api/docs/"):
        assert ApiClient(key="").send_request("GET", route).status_code == 200


def test_key_is_printed_once_stored_as_a_digest_and_revocable(db):
    stdout = StringIO()
    call_command("create_api_key", "shop", "--scopes", "read,write", stdout=stdout)
    (key,) = stdout.getvalue().split()
    assert key not in str(list(ApiKey.objects.values()))
    assert ApiClient(key=key).send_request("POST", "events", []).status_code == 200
    revoke_api_key(ApiKey.objects.get())
    assert ApiClient(key=key).send_request("POST", "events", []).status_code == 401
    with pytest.raises(CommandError, match="read, write, erase"):
        call_command("create_api_key", "shop", "--scopes", "admin")


def test_rate_limit_throttles_only_its_own_key(api_client, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr("recommender.services.runtime.rate_limiter.monotonic", lambda: now)
    limited_client = ApiClient(key=create_api_key("slow", ["write"], rate_limit=2))
    *served, throttled = (limited_client.send_request("POST", "events", []) for _ in range(3))
    assert [response.status_code for response in served] == [200, 200]
    assert (parse_error(throttled), throttled["Retry-After"]) == ((429, None), "1")
    api_client.post_rows("events")
    now += 0.6
    limited_client.post_rows("events")


def test_unknown_route_and_method_have_the_error_shape(api_client):
    assert parse_error(api_client.send_request("GET", "absent")) == (404, None)
    response = api_client.send_request("PUT", "items")
    assert (parse_error(response), response["Allow"]) == ((405, None), "POST, DELETE")


def test_invalid_parameter_is_named_in_the_error(api_client):
    for name, value in [
        ("n", 0),
        ("n", 1001),
        ("n", "ten"),
        ("n", [1, 2]),
        ("n", "9" * 5000),
        ("min_price", "nan"),
        ("max_price", "inf"),
        ("ends_within", -1),
        ("format", "sealed"),
        ("recommender", "nuq"),
        ("attribute", "colour"),
        ("user_id", "a\0b"),
        ("user_id", "x" * 201),
        ("exclude", "\0"),
        ("placement", "\0"),
        ("categoryid", "toys"),
    ]:
        response = api_client.send_request("GET", "recommendations", **{name: value})
        assert parse_error(response) == (400, name)
    assert parse_error(api_client.send_request("GET", "search")) == (400, "query")
    assert parse_error(api_client.send_request("GET", "search", query=b"\xff")) == (400, None)
    response = api_client.send_request("GET", "search", query="a", exclude=["x"] * 5000)
    assert parse_error(response) == (400, None)
    assert parse_error(api_client.send_request("DELETE", "items")) == (400, None)


def test_invalid_body_is_rejected_entirely(api_client, settings):
    settings.AUCTION_RECS = {"MAX_BODY_BYTES": 1_000_000}
    for body, status in [
        (b"", 400),
        (b"[{", 400),
        (b'["\xff"]', 400),
        ({"item_id": "1"}, 400),
        (b"[" * 500 + b"]" * 500, 400),
        (b"[" * 50_000 + b"]" * 50_000, 400),
        ([{}] * 10_001, 413),
        ([[0] * 100_000], 413),
        (b" " * 1_000_001, 413),
    ]:
        assert parse_error(api_client.send_request("POST", "items", body)) == (status, None)
    response = api_client.send_request("POST", "users/merge", {"to_user_id": "a"})
    assert parse_error(response) == (400, "from_user_id")
    body_with_nul = {"from_user_id": "\0", "to_user_id": "a"}
    assert parse_error(api_client.send_request("POST", "users/merge", body_with_nul)) == (400, None)


def test_invalid_rows_are_reported_and_valid_rows_are_stored(api_client):
    rows = [{"item_id": "1", "title": "lamp"}, {"item_id": "2", "title": "x", "price": "free"}, 7]
    response = api_client.request_json("POST", "items", rows)
    assert response["accepted"] == 1
    assert [(row["index"], row["field"]) for row in response["rejected"]] == [
        (1, "price"),
        (2, None),
    ]
    assert [listing.item_id for listing in Listing.objects.all()] == ["1"]


def test_snapshot_closes_missing_listings_unless_it_looks_truncated(api):
    item_ids = api.get_item_ids(n=90)
    response = api.send_request("POST", "items/snapshot", {"item_ids": []})
    assert parse_error(response) == (409, "item_ids")

    def send_snapshot(live_ids, **fields):
        response = api.request_json("POST", "items/snapshot", {"item_ids": live_ids, **fields})
        return response["closed"], response["reopened"]

    assert send_snapshot(item_ids[1:], taken_at="2001-01-01T00:00:00Z") == (0, 0)
    assert send_snapshot(item_ids[1:]) == (0, 0)  # all were posted within the grace period
    assert send_snapshot(item_ids[1:], taken_at=timezone.now().isoformat()) == (1, 0)
    assert set(api.get_item_ids(n=90)) == set(item_ids[1:])
    assert send_snapshot(item_ids[:1], taken_at=timezone.now().isoformat(), force=True) == (89, 1)
    assert api.get_item_ids(n=90) == item_ids[:1]
