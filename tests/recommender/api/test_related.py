"""`related` and `rerank` over the API, on a site without a trained model."""

import pytest

from recommender.models import Impression, Rule
from recommender.services import live
from recommender.services.experiments.lifecycle import stop_experiment
from tests.support.api import ApiClient, extract_item_ids, seed_catalogue
from tests.support.experiments import create_started_experiment

HITS = ["lamps-20", "drums-3", "lamps-25", "pianos-9", "lamps-1", "lamps-22"]


@pytest.fixture(scope="module")
def site_api(shared_database):
    live.reset_runtime()
    api = ApiClient()
    seed_catalogue(api)
    api.post_rows("items", {"item_id": "sold", "title": "toy piano", "quantity": 0})
    yield api
    live.reset_runtime()


def rerank(api, item_ids, user_id=None, query=None, **parameters):
    body = {"user_id": user_id, "item_ids": item_ids, "query": query}
    return api.request_json("POST", "rerank", body, **parameters)


@pytest.mark.parametrize(
    ("kind", "category"), [("also_viewed", "pianos"), ("complements", "drums")]
)
def test_untrained_related_uses_the_taxonomy_and_says_so(site_api, kind, category):
    response = site_api.get("related", item_id="pianos-0", kind=kind)
    assert (response["recommender"], response["fallback"]) == ("content", "untrained")
    assert [item["category_id"] for item in response["items"]] == [category] * 10
    assert "pianos-0" not in extract_item_ids(response)


def test_related_pages_hold_each_listing_that_passes_the_filter_once(site_api):
    pages = site_api.iter_pages(
        "related", item_id="pianos-0", kind="complements", max_price=21, n=7
    )
    expected = [f"{category}-{n}" for category in ("drums", "lamps") for n in range(12)]
    assert sorted(item_id for page in pages for item_id in page) == sorted(expected)


def test_related_rejects_an_unknown_seed_and_kind(site_api):
    assert site_api.send_request("GET", "related", item_id="absent").status_code == 404
    response = site_api.send_request("GET", "related", item_id="sold", kind="similar")
    assert "also_viewed, complements" in response.json()["error"]["message"]


@pytest.mark.parametrize("user_id", [None, "stranger"])
def test_rerank_keeps_the_order_without_a_history(site_api, user_id):
    response = rerank(site_api, ["absent", "sold", *HITS, HITS[0]], user_id)
    assert extract_item_ids(response) == HITS
    assert (response["fallback"], response["next"]) == ("no_history", None)


def test_rerank_lifts_what_the_user_browses_and_keeps_the_order_of_the_rest(site_api):
    response = rerank(site_api, HITS, "ann")
    item_ids = extract_item_ids(response)
    assert item_ids[0] == "pianos-9"
    assert response["items"][0]["reason"]["item_id"] in {"pianos-0", "pianos-1"}
    assert response["fallback"] is None
    unknown_ids = ["lamps-23", "lamps-3", "lamps-29", "lamps-2"]  # of other sellers than ann's
    response = rerank(site_api, unknown_ids, "ann")
    assert (extract_item_ids(response), response["fallback"]) == (unknown_ids, "no_match")
    assert extract_item_ids(rerank(site_api, HITS, "ann", recommender="original")) == HITS


def test_rerank_lifts_no_hit_that_is_beside_the_query(site_api):
    item_ids = extract_item_ids(rerank(site_api, HITS, "ann", "brass lamp"))
    assert item_ids[0].startswith("lamps")


def test_rerank_filters_and_pages(site_api):
    first_page = rerank(site_api, HITS, category_id="lamps", n=2)
    last_page = rerank(site_api, HITS, category_id="lamps", n=2, cursor=first_page["next"])
    assert extract_item_ids(first_page) == ["lamps-20", "lamps-25"]
    assert (extract_item_ids(last_page), last_page["next"]) == (["lamps-1", "lamps-22"], None)
    assert rerank(site_api, [], "ann")["items"] == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "item_ids"),
        ({"item_ids": "a,b"}, "item_ids"),
        ({"item_ids": [None]}, "item_ids"),
        ({"item_ids": ["a"] * 1001}, "item_ids"),
        ({"item_ids": ["a" * 10_000]}, "item_ids"),
        ({"item_ids": [], "user_id": ["ann"]}, "user_id"),
        ({"item_ids": [], "query": "a\0"}, "query"),
    ],
)
def test_rerank_names_the_invalid_field(site_api, body, field):
    response = site_api.send_request("POST", "rerank", body)
    assert (response.status_code, response.json()["error"]["field"]) == (400, field)


def test_rules_apply_to_rerank_and_a_boost_to_related(site_api, request):
    related_ids = site_api.get_item_ids("related", item_id="drums-0")
    for action, target_id in (("block", HITS[0]), ("boost", HITS[-1]), ("boost", related_ids[5])):
        rule = Rule.objects.create(action=action, target="listing", target_id=target_id, factor=50)
        request.addfinalizer(rule.delete)
    hits = [item_id for item_id in HITS if item_id not in related_ids]
    assert extract_item_ids(rerank(site_api, hits)) == [hits[-1], *hits[1:-1]]
    assert site_api.get_item_ids("related", item_id="drums-0")[0] == related_ids[5]


def test_experiments_choose_the_recommender_and_are_logged(site_api):
    for lists, recommender in (("related", "content"), ("rerank", "original")):
        arms = [("control", recommender, 50, {}), ("same", recommender, 50, {})]
        experiment = create_started_experiment(lists, arms, lists=lists)
        if lists == "related":
            response = site_api.get("related", item_id="pianos-0", user_id="ann")
        else:
            response = rerank(site_api, HITS, "ann")
        stop_experiment(experiment.pk)
        assert (response["recommender"], response["fallback"]) == (recommender, None)
        impression = Impression.objects.get(pk=response["request_id"])
        assert (impression.endpoint, impression.experiment_id) == (lists, experiment.pk)
        assert impression.item_ids == extract_item_ids(response)
