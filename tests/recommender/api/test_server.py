"""The freshness guarantees, against a real server with two processes and no broker."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import requests
from django.contrib.auth.models import User
from django.db import connection, transaction
from prometheus_client.parser import text_string_to_metric_families

from recommender.core.structures.arrays import DAY
from recommender.models import ApiKey, Impression, Rule
from recommender.services.ingestion.json_ingest import ingest_items
from recommender.services.serving.api_keys import create_api_key, revoke_api_key
from tests.support.api import LIST_ENDPOINT_PARAMETERS, ApiClient, extract_item_ids, seed_catalogue
from tests.support.processes import run_web_server
from tests.support.waiting import wait_until

MAX_LAG_SECONDS = 1.0  # the documented guarantee


@pytest.fixture(scope="module")
def api(shared_server):
    api = ApiClient(shared_server)
    seed_catalogue(api)
    time.sleep(MAX_LAG_SECONDS)
    return api


def call_concurrently(send_request, count=6):
    """Call `send_request` on `count` connections at once, so that both processes get requests."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: send_request(), range(count)))


def test_event_changes_that_users_next_list(api):
    for n in range(5):
        api.post_rows("events", {"event_id": f"next{n}", "user_id": "bob", "item_id": f"drums-{n}"})
        for item_ids in call_concurrently(
            lambda: api.get_item_ids(user_id="bob", recommender="lastitems")
        ):
            assert item_ids[0] == f"drums-{n}"


def test_new_or_edited_listing_is_served_within_a_second(api):
    new = {"item_id": "new", "title": "toy piano xylophone", "location": "Kemi"}
    api.post_rows("items", new, {"item_id": "pianos-29", "location": "Kemi"})
    assert api.get_item_ids("alternatives", item_id="new")  # a new listing is a valid seed at once
    time.sleep(MAX_LAG_SECONDS)
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        for item_ids in call_concurrently(
            partial(api.get_item_ids, route, location="Kemi", **parameters)
        ):
            assert set(item_ids) == {"new", "pianos-29"}


@pytest.mark.parametrize("route", LIST_ENDPOINT_PARAMETERS)
def test_ended_listing_is_never_served_and_pages_stay_full(api, route):
    parameters = LIST_ENDPOINT_PARAMETERS[route] | {"n": 4, "exclude": ["pianos-0", "pianos-1"]}
    if route != "front-page":
        second_page = parameters | {"cursor": api.get(route, **parameters)["next"]}
    end_functions = (
        lambda item: api.post_rows("items", {"item_id": item, "closed_at": time.time()}),
        lambda item: api.post_rows("items", {"item_id": item, "ends_at": time.time()}),
        lambda item: api.request_json("DELETE", "items", item_id=item),
    )
    for page in [parameters] if route == "front-page" else [parameters, second_page]:
        for end in end_functions:
            before = api.get_item_ids(route, **page)
            end(before[1])
            for item_ids in call_concurrently(partial(api.get_item_ids, route, **page)):
                assert before[1] not in item_ids
                assert len(item_ids) == len(before)


def test_auction_ends_at_its_end_time_unless_it_is_extended(api):
    end = time.time() + 2 * MAX_LAG_SECONDS
    listing = {"title": "toy piano", "location": "Salo", "ends_at": end}
    api.post_rows("items", {"item_id": "ends", **listing}, {"item_id": "extended", **listing})
    time.sleep(MAX_LAG_SECONDS)
    api.post_rows("items", {"item_id": "extended", "ends_at": end + DAY})
    time.sleep(MAX_LAG_SECONDS)
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        item_ids = call_concurrently(
            partial(api.get_item_ids, route, location="Salo", **parameters)
        )
        assert item_ids == [["extended"]] * 6


def test_writes_that_commit_out_of_order_are_all_replicated(api):
    listing = {"title": "toy piano", "location": "Pori"}
    api.post_rows("items", {"item_id": "sold", **listing}, {"item_id": "warm", **listing})
    with transaction.atomic():
        ingest_items(
            [{"item_id": "slow", **listing}, {"item_id": "sold", "closed_at": time.time()}]
        )
        # Later transactions commit, and both processes apply them, while this one is open.
        api.post_rows("events", {"event_id": "overtakes", "user_id": "cy", "item_id": "warm"})
        time.sleep(MAX_LAG_SECONDS)
        for page in call_concurrently(lambda: api.get(location="Pori", recommender="trending")):
            assert extract_item_ids(page) == ["warm", "sold"]
            assert page["items"][0]["reason"]["kind"] == "trending"
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        assert "sold" not in api.get_item_ids(route, location="Pori", **parameters)
    time.sleep(MAX_LAG_SECONDS)
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        for item_ids in call_concurrently(
            partial(api.get_item_ids, route, location="Pori", **parameters)
        ):
            assert set(item_ids) == {"warm", "slow"}


def test_new_key_works_immediately_and_revocations_and_rules_within_a_second(api):
    other_client = ApiClient(api.url, create_api_key("short-lived", ["read"]))
    (first, *_), *_ = call_concurrently(other_client.get_item_ids)
    revoke_api_key(ApiKey.objects.get(name="short-lived"))
    Rule.objects.create(action="block", target="listing", target_id=first)
    time.sleep(MAX_LAG_SECONDS)
    assert (
        call_concurrently(lambda: other_client.send_request("GET", "recommendations").status_code)
        == [401] * 6
    )
    assert all(first not in item_ids for item_ids in call_concurrently(api.get_item_ids))


def test_erasure_covers_impressions_queued_in_other_processes(api):
    call_concurrently(lambda: api.get(user_id="fan3"))
    api.request_json("DELETE", "users", user_id="fan3")
    assert {p["fallback"] for p in call_concurrently(lambda: api.get(user_id="fan3"))} == {
        "no_history"
    }
    after = Impression.objects.filter(user_id="fan3", fallback="no_history")
    wait_until(lambda: after.count() == 6)
    time.sleep(MAX_LAG_SECONDS)
    assert Impression.objects.filter(user_id="fan3").count() == 6


def test_metrics_are_summed_across_processes(api):
    def fetch_samples():
        families = text_string_to_metric_families(api.send_request("GET", "/metrics").text)
        return [sample for family in families for sample in family.samples]

    def sum_samples(name, **labels):
        return sum(
            sample.value
            for sample in fetch_samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    counters = {
        "auction_recs_lists_total": {"recommender": "randomized", "fallback": "no_history"},
        "auction_recs_request_seconds_count": {"endpoint": "recommendations", "status": "200"},
    }
    before = [sum_samples(name, **labels) for name, labels in counters.items()]
    call_concurrently(lambda: api.get(recommender="randomized"), 30)
    assert [sum_samples(name, **labels) - 30 for name, labels in counters.items()] == before
    gauges = {"auction_recs_index_lag_seconds", "auction_recs_model_age_seconds"}
    assert gauges <= {sample.name for sample in fetch_samples()}


def test_chunked_body_is_accepted_and_oversized_body_is_rejected(api):
    def post_categories(body):
        headers = {"Authorization": f"Bearer {api.key}"}
        return requests.post(f"{api.url}/api/v1/categories", body, headers=headers, timeout=60)

    assert (
        post_categories(iter([b'[{"category_id": "c",', b' "name": "C"}]'])).json()["accepted"] == 1
    )
    assert post_categories(b" " * (32 * 2**20 + 1)).json()["error"]["code"] == "too_large"


@contextmanager
def alter_database(statement, undo_statement):
    """Apply `statement` to the test database, and terminate all its connections."""
    name = connection.settings_dict["NAME"]
    with connection._nodb_cursor() as cursor:
        cursor.execute(f'ALTER DATABASE "{name}" {statement}')
        try:
            connection.close()
            terminate_sql = (
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
            )
            cursor.execute(terminate_sql, [name])
            yield
        finally:
            cursor.execute(f'ALTER DATABASE "{name}" {undo_statement}')
            connection.close()


def test_database_outage_gives_503_and_service_resumes_automatically(api):
    served = api.get()["request_id"]
    with alter_database("ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true"):
        responses = [
            api.send_request("GET", route, **parameters)
            for route, parameters in LIST_ENDPOINT_PARAMETERS.items()
        ]
        event = {"event_id": "down", "user_id": "ann", "item_id": "drums-1"}
        responses += [
            api.send_request("POST", "events", [event]),
            api.send_request("GET", "/readyz"),
        ]
        time.sleep(MAX_LAG_SECONDS)
        responses += call_concurrently(lambda: api.send_request("GET", "recommendations"))
        assert {response.json()["error"]["code"] for response in responses} == {"unavailable"}
        assert {response.status_code for response in responses} == {503}
        assert [
            api.send_request("GET", probe).status_code for probe in ("/healthz", "/metrics")
        ] == [200] * 2
    wait_until(lambda: all(call_concurrently(lambda: api.send_request("GET", "/readyz").ok)))
    api.post_rows("items", {"item_id": "after", "title": "toy piano", "location": "Ii"})
    wait_until(
        lambda: call_concurrently(lambda: api.get_item_ids(location="Ii")) == [["after"]] * 6
    )
    wait_until(Impression.objects.filter(pk=served).exists)


def test_read_only_database_refuses_only_writes_and_service_resumes_automatically(api):
    def get_gauge():
        pattern = r"^auction_recs_database_read_only (.*)"
        return float(re.search(pattern, api.send_request("GET", "/metrics").text, re.MULTILINE)[1])

    def post_event():
        return api.send_request("POST", "events", [{"event_id": "r", "user_id": "r", "query": "a"}])

    User.objects.create_superuser("operator", password="secret")
    session = requests.Session()
    login_url = f"{api.url}/admin/login/"
    token = session.get(login_url).cookies["csrftoken"]
    form = {"username": "operator", "password": "secret", "csrfmiddlewaretoken": token}
    # Sessions that begin in this block stay read-only after it.
    with alter_database("SET default_transaction_read_only = on", "RESET ALL"):
        wait_until(lambda: get_gauge() == 1)
        for response in (
            *call_concurrently(post_event),
            api.send_request("DELETE", "users", user_id="ann"),
            api.send_request("DELETE", "items", item_id="pianos-0"),
            api.send_request("GET", "users/export", user_id="ann"),  # it could not be audited
            api.send_request("GET", "/readyz", write="true"),
            session.post(login_url, form),
        ):
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            assert "read-only" in response.text
        assert api.get("/readyz") == {"status": "read_only"}
        served = [page["request_id"] for page in call_concurrently(api.get)]
        time.sleep(MAX_LAG_SECONDS)  # for a refused flush
    wait_until(lambda: all(response.ok for response in call_concurrently(post_event)))
    wait_until(lambda: Impression.objects.filter(pk__in=served).count() == len(served))
    wait_until(lambda: get_gauge() == 0)
    wait_until(lambda: api.send_request("GET", "/readyz", write="true").ok)


def test_stopping_the_server_loses_no_impression(api):
    with run_web_server(workers=1) as url:
        stopping_client = ApiClient(url, api.key)
        served = [stopping_client.get()["request_id"] for _ in range(5)]
    assert Impression.objects.filter(pk__in=served).count() == 5
