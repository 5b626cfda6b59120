import time

import pytest

from recommender.core.search.popular_queries import MIN_PERSON_COUNT
from recommender.core.structures.arrays import DAY
from recommender.services import live
from recommender.services.registry.compaction import compact_index
from tests.support.api import ApiClient, extract_item_ids, seed_catalogue


@pytest.fixture(scope="module")
def search_api(shared_database):
    live.reset_runtime()
    api = ApiClient()
    seed_catalogue(api)
    locomotive = {"title": "Märklin Lok H0", "condition": "Like New", "price": 5}
    api.post_rows(
        "items",
        locomotive | {"item_id": "lok-1", "seller_id": "a", "attributes": {"Maker": "Märklin"}},
        locomotive | {"item_id": "lok-2", "seller_id": "b", "attributes": {"maker": "marklin"}},
        {"item_id": "banned", "title": "ivory tusk"},
    )
    now = time.time()
    counts = {"farm wooden piano": 9, "farm piano toy": 5, "farm drum toy": 4, "tusk ivory": 9}
    searches = [
        {"user_id": f"{query}-{n}", "query": query, "timestamp": now - 60}
        for query, count in counts.items()
        for n in range(count)
    ]
    bid = {"type": "bid", "item_id": "banned", "timestamp": now - DAY}  # establishes its user
    bids = [bid | {"user_id": search["user_id"]} for search in searches]
    api.post_rows("events", *searches, *bids)
    compact_index()
    live.reset_runtime()
    yield api
    live.reset_runtime()


def get_suggestions(api, prefix, **parameters):
    return api.get("suggest", prefix=prefix, **parameters)["suggestions"]


def test_search_reports_total_correction_and_facets_on_every_page(search_api):
    parameters = {"query": "Toy paino", "sort": "-price", "facets": "colour, location", "n": 4}
    first = search_api.get("search", **parameters)
    second = search_api.get("search", **parameters, cursor=first["next"])
    item_ids = extract_item_ids(first) + extract_item_ids(second)
    assert item_ids == [f"pianos-{n}" for n in range(29, 21, -1)]
    for page in (first, second):
        assert (page["total"], page["corrected_query"]) == (30, "Toy piano")
        assert page["facets"] == {
            "colour": {"blue": 10, "green": 10, "red": 10},
            "location": {"Turku": 20, "Oulu": 10},
        }


def test_each_facet_value_is_a_filter_that_gives_its_count(search_api):
    facets = search_api.get("search", query="lok", facets=["maker", "condition"])["facets"]
    assert facets["condition"] == {"Like New": 2}
    [(value, count)] = facets["maker"].items()
    assert search_api.get("search", query="lok", attribute=f"maker:{value}")["total"] == count == 2
    facets = search_api.get("search", query="toy", facets="category_id")["facets"]
    assert facets == {"category_id": {"drums": 30, "pianos": 30}}


def test_a_user_gets_the_same_matches_in_a_personal_order(search_api):
    pages = search_api.iter_pages("search", query="toy", user_id="ann", n=25)
    personal = [item_id for page in pages for item_id in page]
    anonymous = search_api.get_item_ids("search", query="toy", n=100)
    assert sorted(personal) == sorted(anonymous)
    assert all(item_id.startswith("pianos") for item_id in personal[:10])
    assert not all(item_id.startswith("pianos") for item_id in anonymous[:10])


@pytest.mark.parametrize(
    ("route", "parameters", "message"),
    [
        ("search", {"query": "toy", "sort": "cheap"}, "sort must be one of relevance, newest"),
        ("search", {"query": "toy", "facets": ",".join(map(str, range(21)))}, "at most 20 names"),
        ("suggest", {"prefix": " "}, "prefix is required"),
    ],
)
def test_invalid_parameters_are_named(search_api, route, parameters, message):
    response = search_api.send_request("GET", route, **parameters)
    assert response.status_code == 400
    assert message in response.text


def test_titles_supply_suggestions_in_their_own_spelling(search_api):
    assert set(get_suggestions(search_api, "MARK")) == {"märklin", "märklin lok"}
    assert set(get_suggestions(search_api, "toy ", n=2)) == {"toy piano", "toy drum"}
    assert get_suggestions(search_api, "toy pi")[0] == "toy piano"
    assert get_suggestions(search_api, "brass pi") == []
    assert get_suggestions(search_api, "%") == []


def test_a_logged_query_needs_enough_people_and_a_live_listing(search_api):
    assert MIN_PERSON_COUNT == 5
    suggestions = get_suggestions(search_api, "farm")
    assert suggestions[0] == "farm piano toy"
    assert not {"farm wooden piano", "farm drum toy"} & set(suggestions)
    search_api.request_json("DELETE", "users", user_id="farm piano toy-0")
    assert "farm piano toy" not in get_suggestions(search_api, "farm")

    assert get_suggestions(search_api, "tus") == ["tusk ivory", "tusk"]
    search_api.request_json("DELETE", "items", item_id="banned")
    assert get_suggestions(search_api, "tus") == []
