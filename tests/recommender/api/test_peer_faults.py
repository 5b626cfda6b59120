"""Regression tests for bugs reported against other recommenders, by project and issue number.

Those that need a worker or a synchronizer are elsewhere: `pytest -k unlike` runs them all.
"""

import time

import pytest
from django.core.management import call_command

from recommender.core.data import names
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import ModelVersion
from recommender.services import live
from recommender.services.lists import FALLBACK_DESCRIPTIONS
from tests.support.api import LIST_ENDPOINT_PARAMETERS, ApiClient, seed_catalogue

LIST_REQUESTS = [
    *(("recommendations", {"recommender": name, "user_id": "ann"}) for name in RECOMMENDERS),
    *(("recommendations", {"recommender": name}) for name in RECOMMENDERS),
    *(("alternatives", {"recommender": n, "item_id": "pianos-0"}) for n in names.ALTERNATIVES),
    ("search", LIST_ENDPOINT_PARAMETERS["search"]),
]


@pytest.fixture(scope="module")
def trained_api(shared_database):
    """A site with every recommender trained, on events that nearly all come from one bot."""
    live.reset_runtime()
    seed_catalogue(api := ApiClient())
    now = time.time()
    for hour in range(2):
        api.post_rows(
            "events",
            *(
                {
                    "user_id": "bot",
                    "item_id": f"drums-{n % 30}",
                    "timestamp": now - 3600 * hour - n / 4,
                }
                for n in range(10_000)
            ),
        )
    call_command("train", verbosity=0)
    yield api
    live.reset_runtime()


def test_bot_traffic_breaks_no_list_unlike_implicit_476(trained_api):
    assert ModelVersion.get_active().event_count > 20_000
    for name in RECOMMENDERS:
        for user in ("bot", "ann"):
            page = trained_api.get(recommender=name, user_id=user)
            assert (page["recommender"], len(page["items"])) == (name, 20)


def test_a_filtered_list_has_the_right_count_unlike_implicit_736_and_pgvector_671(trained_api):
    selective_filters = {"category_id": "drums", "location": "Oulu", "attribute": "colour:red"}
    for route, parameters in LIST_REQUESTS:
        assert len(trained_api.get_item_ids(route, n=3, **parameters, **selective_filters)) == 3, (
            parameters
        )
        assert sorted(trained_api.get_item_ids(route, **parameters, **selective_filters)) == [
            f"drums-{n}" for n in (0, 3, 6, 9)
        ]


def test_an_empty_result_is_an_empty_list_unlike_metarank_1547(trained_api):
    for route, parameters in [
        *LIST_REQUESTS,
        ("front-page", LIST_ENDPOINT_PARAMETERS["front-page"]),
    ]:
        assert trained_api.get_item_ids(route, location="Nowhere", **parameters) == []


def test_a_fallback_is_named_and_explained_unlike_gorse_1223(trained_api):
    assert trained_api.get(user_id="ann")["fallback"] is None
    for name in ("hybrid", "tfidf", "covisit", "taste"):
        page = trained_api.get(user_id="stranger", recommender=name)
        assert page["fallback"] == "no_history" in FALLBACK_DESCRIPTIONS
        assert all(item["reason"]["text"] for item in page["items"])


def test_a_new_listing_has_alternatives_and_is_one_unlike_gorse_613(trained_api):
    fields = {"title": "zither sitar", "category_id": "pianos"}
    trained_api.post_rows(
        "items", {"item_id": "new", **fields}, {"item_id": "newer", **fields, "price": 9}
    )
    for name in names.ALTERNATIVES:
        assert (
            trained_api.get_item_ids("alternatives", item_id="new", recommender=name)[0] == "newer"
        )


def test_an_expired_listing_is_served_on_no_path_unlike_gorse_764(trained_api):
    list_requests = [*LIST_REQUESTS, ("front-page", LIST_ENDPOINT_PARAMETERS["front-page"])]
    for route, parameters in list_requests:
        assert "pianos-1" in trained_api.get_item_ids(
            route, n=50, category_id="pianos", **parameters
        ), parameters
    trained_api.post_rows("items", {"item_id": "pianos-1", "ends_at": time.time()})
    for route, parameters in list_requests:
        assert "pianos-1" not in trained_api.get_item_ids(
            route, n=50, category_id="pianos", **parameters
        ), parameters
