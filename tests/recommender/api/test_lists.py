"""The list endpoints: reasons, fallbacks, filters, pagination, shelves and query count."""

import time
from io import StringIO

import pytest
from django.core.management import call_command
from psycopg import Cursor

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.core.structures.arrays import DAY, HOUR
from recommender.models import Impression
from recommender.services.experiments import assignment
from recommender.services.runtime.process import get_runtime
from recommender.services.serving import pipeline
from tests.support.api import LIST_ENDPOINT_PARAMETERS, extract_item_ids
from tests.support.seeded_site import recommend_item_ids
from tests.support.waiting import wait_until


def test_response_equals_the_engines_ranking(api, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    for name in RECOMMENDERS:
        for user in ("ann", "fan2", "nobody"):
            _, expected = recommend_item_ids(user, name)
            assert api.get_item_ids(user_id=user, recommender=name) == expected


def test_items_have_reasons_and_fallbacks_are_reported(api):
    personal = api.get(user_id="ann", recommender="tfidf")
    assert personal["fallback"] is None
    expected = {"kind": "revisit", "text": "You viewed this", "item_id": None, "query": None}
    assert personal["items"][0]["reason"] == expected
    quoted_titles = {item["item_id"]: item["title"] for item in personal["items"][:2]}
    reason = personal["items"][2]["reason"]
    assert reason["text"] == f"Like the “{quoted_titles[reason['item_id']]}” you viewed"
    assert api.get(recommender="tfidf")["fallback"] == "no_history"
    untrained = api.get(user_id="ann", recommender="w2v")
    assert (untrained["recommender"], untrained["fallback"]) == ("tfidf", "untrained")


def test_reasons_name_the_query_that_they_quote(api):
    search = {"user_id": "eve", "type": "search", "query": "wooden drum", "timestamp": time.time()}
    api.post_rows("events", search)
    for route, parameters, expected_query in (
        ("recommendations", {"user_id": "eve"}, "wooden drum"),
        ("search", {"query": "wooden drum"}, "wooden drum"),
        ("alternatives", {"item_id": "drums-2", "query": "wooden"}, "wooden"),
    ):
        reason = api.get(route, **parameters)["items"][0]["reason"]
        assert (reason["query"], reason["item_id"]) == (expected_query, None), route
        assert f"“{expected_query}”" in reason["text"]


def test_empty_catalogue_gives_empty_lists(empty_site_api):
    assert empty_site_api.get(user_id="ann")["items"] == []
    assert empty_site_api.get("search", query="toy")["items"] == []
    assert empty_site_api.get("front-page", user_id="ann")["shelves"] == []
    assert empty_site_api.send_request("GET", "alternatives", item_id="absent").status_code == 404


def test_filters_combine_before_ranking_on_every_endpoint(api):
    filters = {
        "category_id": "toys",
        "min_price": 12,
        "max_price": 35,
        "format": "english",
        "location": "turku",
        "ends_within": 26 * DAY,
        "exclude": "x,drums-11",
        "attribute": ["colour:red", "colour:green"],
        "exclude_attribute": "colour:red",
    }
    expected = {"pianos-11", "pianos-17", "pianos-23", "drums-17", "drums-23"}
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        assert set(api.get_item_ids(route, **parameters, **filters)) == expected, route


def test_each_listing_field_filter_excludes_on_every_endpoint(api):
    match = {
        "title": "toy piano",
        "category_id": "pianos",
        "seller_id": "sam",
        "condition": "Like New",
        "seller_rating": 0.9,
        "listed_at": "2026-06-01T10:00:01Z",
        "latitude": 65.01,
        "longitude": 179.99,
    }
    differences = {
        "match": {},
        "category": {"category_id": "drums"},
        "seller": {"seller_id": "tom"},
        "condition": {"condition": "worn"},
        "rating": {"seller_rating": 0.89},
        "time": {"listed_at": "2026-06-01T10:00:00Z"},
        "distance": {"latitude": 65.2},
    }
    rows = [
        match | {"item_id": name, "price": index} | difference
        for index, (name, difference) in enumerate(differences.items())
    ]
    api.post_rows("items", *rows)
    wait_until(lambda: api.get_item_ids(condition="worn"))
    filters = {
        "exclude_category_id": "drums",
        "exclude_seller_id": ["nobody", "tom"],
        "condition": ["like new", "mint"],
        "min_seller_rating": 0.9,
        "listed_after": "2026-06-01T12:00:00 02:00",  # as an unescaped "+" arrives
        "near": "65, -179.99",
        "radius_km": 5,
    }
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        assert api.get_item_ids(route, **parameters, **filters) == ["match"], route
    assert api.get(**filters)["items"][0]["listed_at"] == match["listed_at"]


def test_invalid_filters_name_their_parameter(empty_site_api):
    for parameters, field in (
        ({"near": "60,25"}, "radius_km"),
        ({"radius_km": 5}, "near"),
        ({"near": "60,5,25,1", "radius_km": 5}, "near"),
        ({"near": "91,0", "radius_km": 5}, "near"),
        ({"near": "60,25", "radius_km": -1}, "radius_km"),
        ({"min_seller_rating": 4.5}, "min_seller_rating"),
        ({"listed_after": "yesterday"}, "listed_after"),
        ({"listed_after": "1/2/2027"}, "listed_after"),
    ):
        response = empty_site_api.send_request("GET", "recommendations", **parameters)
        assert (response.status_code, response.json()["error"]["field"]) == (400, field)


@pytest.mark.parametrize("history_limit", [2500, 3])
def test_exclude_seen_holds_on_every_endpoint_beyond_the_history_limit(
    api, settings, history_limit
):
    settings.AUCTION_RECS = {"HISTORY_LIMIT": history_limit}
    now = time.time()
    seen_ids = {f"pianos-{n}" for n in range(25)}
    api.post_rows(
        "events",
        *({"user_id": "ann", "item_id": item, "timestamp": now - 9 * DAY} for item in seen_ids),
        {"user_id": "ann", "item_id": "pianos-29", "type": "impression", "timestamp": now - 5},
    )
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        overrides = {"user_id": "ann", "category_id": "pianos", "n": 5, "exclude_seen": "true"}
        item_ids = api.get_item_ids(route, **parameters | overrides)
        assert sorted(item_ids) == [f"pianos-{n}" for n in range(25, 30)], route
    assert seen_ids & set(api.get_item_ids(user_id="ann", exclude_seen="false"))
    picked_ids = api.get_shelves(user_id="ann")["picked_for_you"]
    assert len(picked_ids) == 10
    assert seen_ids.isdisjoint(picked_ids)
    response = api.send_request("GET", "recommendations", exclude_seen="maybe")
    assert response.json()["error"]["message"] == "exclude_seen must be true or false."


def test_pagination_returns_each_listing_once_while_the_ranking_changes(api):
    item_ids = []
    for page in api.iter_pages(user_id="ann", n=25):
        item_ids += page
        api.post_rows("events", {"event_id": page[0], "user_id": "ann", "item_id": page[-1]})
    assert len(item_ids) == len(set(item_ids)) == 90
    for route, count in (("search", 60), ("alternatives", 89)):
        item_ids = [
            item
            for page in api.iter_pages(route, n=25, **LIST_ENDPOINT_PARAMETERS[route])
            for item in page
        ]
        assert len(item_ids) == len(set(item_ids)) == count


def test_pagination_stops_at_max_depth_and_rejects_a_corrupt_cursor(api, settings):
    settings.AUCTION_RECS = {"MAX_PAGING_DEPTH": 40}
    assert [len(page) for page in api.iter_pages()] == [20, 20]
    cursor = api.get()["next"]
    for corrupt_cursor in (cursor[:-11], cursor[:9] + cursor[9:].swapcase(), "ä", "x"):
        response = api.send_request("GET", "recommendations", cursor=corrupt_cursor)
        assert response.json()["error"]["field"] == "cursor"


def test_sellers_do_not_see_their_own_listings(api):
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        item_ids = api.get_item_ids(route, **parameters | {"user_id": "seller1", "n": 50})
        assert item_ids
        assert not [item for item in item_ids if int(item.partition("-")[2]) % 5 == 1]


def test_event_with_a_small_clock_skew_takes_effect_immediately(api):
    api.post_rows("events", {"user_id": "bob", "item_id": "drums-4", "timestamp": time.time() + 20})
    assert api.get_item_ids(user_id="bob", recommender="lastitems")[0] == "drums-4"


def test_front_page_has_every_shelf_and_no_listing_twice(api):
    now = time.time()
    api.post_rows(
        "items",
        {"item_id": "lamps-29", "promoted_until": now + DAY},
        {"item_id": "lamps-28", "promoted_until": now - 1},
        {"item_id": "lamps-27", "ends_at": now + HOUR},
        {"item_id": "pianos-27", "ends_at": now + 2 * HOUR},
        {"item_id": "drums-1", "closed_at": now - 1},
    )
    bid = {"type": "bid", "item_id": "drums-1"}
    api.post_rows(
        "events",
        {**bid, "user_id": "ann", "amount": 12, "timestamp": now - 900},
        {**bid, "user_id": "bob", "amount": 15, "timestamp": now - 800},
    )
    page = api.get("front-page", user_id="ann", n=5)
    shelves = {shelf["name"]: shelf["items"] for shelf in page["shelves"]}
    ids = {name: [item["item_id"] for item in items] for name, items in shelves.items()}
    assert list(ids) == [
        "picked_for_you",
        "recently_viewed",
        "substitutes",
        "ending_soon",
        "most_popular",
        "promoted",
    ]
    assert len(extract_item_ids(page)) == len(set(extract_item_ids(page)))
    assert set(ids["recently_viewed"]) == {"pianos-0", "pianos-1"}
    assert ids["ending_soon"] == ["pianos-27", "lamps-27"]  # ann's category comes first
    assert set(ids["most_popular"]) <= {f"lamps-{n}" for n in range(12)}
    assert {item.partition("-")[0] for item in ids["substitutes"]} == {"drums"}
    assert "toy drum farm model1" in shelves["substitutes"][0]["reason"]["text"]
    promoted_ids = [
        item["item_id"] for items in shelves.values() for item in items if item["promoted"]
    ]
    assert promoted_ids == ids["promoted"] == ["lamps-29"]
    assert list(api.get_shelves()) == ["picked_for_you", "ending_soon", "most_popular", "promoted"]


def test_a_followed_lot_leads_ending_soon_once_it_has_left_recently_viewed(api):
    now = time.time()
    api.post_rows(
        "items",
        {"item_id": "lamps-27", "ends_at": now + 9 * HOUR},
        {"item_id": "pianos-27", "ends_at": now + HOUR},
    )
    watch = {"user_id": "ann", "type": "watch", "timestamp": now - DAY}
    api.post_rows("events", {**watch, "item_id": "lamps-27"}, {**watch, "item_id": "lamps-26"})
    assert api.get_shelves(user_id="ann", n=2)["ending_soon"] == ["lamps-27", "pianos-27"]


def test_alternatives_use_the_query_or_else_the_recent_search(api):
    def get_titles(**parameters):
        return [item["title"] for item in api.get("alternatives", **parameters)["items"]]

    api.post_rows("items", {"item_id": "old", "title": "farm piano", "ends_at": "2001-01-01"})
    assert all("piano" in title for title in get_titles(item_id="old", query="piano"))
    assert api.get("alternatives", item_id="old", query="farm")["kept_terms"] == ["farm"]
    api.post_rows("events", {"event_id": "1", "user_id": "bob", "type": "search", "query": "farm"})
    assert api.get("alternatives", item_id="old", user_id="bob")["kept_terms"] == ["farm"]
    api.post_rows(
        "events", {"user_id": "cy", "query": "farm", "timestamp": time.time() - 12 * HOUR}
    )
    assert api.get("alternatives", item_id="old", user_id="cy")["kept_terms"] == ["farm"]


def test_list_costs_two_queries(api, monkeypatch):
    api.get(user_id="ann")
    runtime = get_runtime()
    replica = runtime.synchronizer.get_replica()
    statements = []
    # With the background threads running, a request neither polls nor writes.
    monkeypatch.setattr(runtime.synchronizer, "get_replica", lambda: replica)
    monkeypatch.setattr(runtime, "log_impression", lambda impression: None)
    monkeypatch.setattr("recommender.services.db.table_cache._MAX_AGE_SECONDS", HOUR)
    execute = Cursor.execute

    def record_and_execute(cursor, statement, *args, **kwargs):
        statements.append(statement)
        return execute(cursor, statement, *args, **kwargs)

    monkeypatch.setattr(Cursor, "execute", record_and_execute)
    for route in ("recommendations", "front-page"):
        statements.clear()
        api.get(route, user_id="ann")
        assert len(statements) == 2


def test_assignment_chooses_recommender_and_parameters_unless_one_is_named(api, monkeypatch):
    arm = assignment.Assignment("tfidf", {"n_revisits": 0}, experiment_id=7, arm="b")
    monkeypatch.setattr(pipeline, "get_assignment", lambda *_: arm)
    assigned, named = api.get(user_id="ann"), api.get(user_id="ann", recommender="tfidf")
    kinds = [{item["reason"]["kind"] for item in page["items"]} for page in (assigned, named)]
    assert ["revisit" in list_kinds for list_kinds in kinds] == [False, True]
    logged_arms = Impression.objects.order_by("shown_at").values_list("experiment_id", "arm")
    assert list(logged_arms) == [(7, "b"), (None, "")]


def test_recommend_command_prints_reasons_and_logs_nothing(api):
    api.post_rows("items", {"item_id": "pianos-0", "title": "piano \x1b[2J"})
    stdout = StringIO()
    call_command("recommend", "ann", "--recommender", "tfidf", "-n", "3", stdout=stdout)
    lines = stdout.getvalue().splitlines()
    assert len(lines) == 4
    assert "(You viewed this)" in lines[1]
    assert "\x1b" not in stdout.getvalue()
    assert not Impression.objects.exists()


@pytest.mark.parametrize("text", ["<script>alert(1)</script>", "'; DROP TABLE x; --", "{0} {x} %s"])
def test_markup_in_ids_titles_and_queries_is_treated_as_text(api, text):
    api.post_rows("items", {"item_id": text, "title": f"piano {text}"})
    api.post_rows("events", {"event_id": "1", "user_id": text, "item_id": text})
    response = api.send_request(
        "GET", "recommendations", user_id=text, placement=text, recommender="tfidf"
    )
    assert response["Content-Type"] == "application/json"
    first, second, *_ = response.json()["items"]
    assert first["item_id"] == text
    assert text in second["reason"]["text"]
    assert api.get_item_ids("alternatives", item_id=text, query=text)
    assert text in api.get_item_ids("search", query=f"piano {text}", n=40)
