"""Isolation and load shedding on a real server with one frontend, shown with held locks."""

import os
import select
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families

from auction_recs.embedded.supervised_process import CRASH_LOOP_EXIT_COUNT
from evaluation.benchmarks.harness.process_usage import list_process_tree
from recommender.models import Category, Event, Impression, Listing, Tally
from tests.support.api import LIST_ENDPOINT_PARAMETERS, ApiClient, seed_catalogue
from tests.support.database_locks import count_lock_waits, find_waiting_sessions, hold_transaction
from tests.support.processes import run_web_server
from tests.support.raw_http import assert_streamed_bodies_are_read, read_response, start_request
from tests.support.waiting import wait_until

MAX_CONCURRENT_BODIES = 50
SERVER_SETTINGS = {
    "AUCTION_RECS_LIST_QUEUE_SECONDS": "2",
    "AUCTION_RECS_BODY_TIMEOUT_SECONDS": "3",
    "AUCTION_RECS_MAX_CONCURRENT_BODIES": str(MAX_CONCURRENT_BODIES),
    "AUCTION_RECS_UPLOAD_MAX_MEGABYTES": "40",
}
LIST_PATH = "/api/v1/recommendations?user_id=ann&placement={}"


@pytest.fixture(scope="module")
def api(shared_database):
    with run_web_server(workers=1, **SERVER_SETTINGS) as url:
        api = ApiClient(url)
        seed_catalogue(api)
        wait_until(api.get_item_ids)
        yield api


def lock_tables(**tables_by_mode):
    return hold_transaction(
        ";".join(
            f"LOCK {', '.join(tables)} IN {mode.replace('_', ' ')} MODE"
            for mode, tables in tables_by_mode.items()
        )
    )


def sum_metric(api, name, **labels):
    families = text_string_to_metric_families(api.send_request("GET", "/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def assert_buyers_are_served(api):
    for probe in ("/healthz", "/readyz", "/metrics"):
        assert api.send_request("GET", probe).status_code == 200
    for route, parameters in LIST_ENDPOINT_PARAMETERS.items():
        assert api.get_item_ids(route, **parameters)
    user_id = f"user-{time.monotonic_ns()}"
    api.post_rows("events", {"event_id": user_id, "user_id": user_id, "item_id": "drums-3"})
    assert api.get_item_ids(user_id=user_id, recommender="lastitems")[0] == "drums-3"


def read_command_line(process_id):
    with suppress(OSError):  # such as a PostgreSQL backend that has exited
        return Path(f"/proc/{process_id}/cmdline").read_bytes()
    return b""


def find_server_processes(api):
    """Return the ids of the server's processes, by ascending niceness."""
    argument = f"--port={urlsplit(api.url).port}\0".encode()
    process_ids = [
        process_id
        for process_id in list_process_tree(os.getpid())
        if argument in read_command_line(process_id)
    ]
    return sorted(process_ids, key=lambda process_id: os.getpriority(os.PRIO_PROCESS, process_id))


def test_buyers_are_served_while_writes_exports_and_logins_are_blocked(api):
    batch = orjson.dumps([{"item_id": f"bulk-{n}", "title": "brass tap"} for n in range(500)])
    price = orjson.dumps([{"item_id": "lamps-1", "price": 5}])
    login = b"username=nobody&password=x&csrfmiddlewaretoken=" + b"a" * 32
    form = {"content_type": "application/x-www-form-urlencoded", "cookie": "csrftoken=" + "a" * 32}
    with lock_tables(
        share=[Listing._meta.db_table],
        access_exclusive=[Tally._meta.db_table, "auth_user"],
    ):
        blocked = [
            *(start_request(api, "POST", "/api/v1/items", batch) for _ in range(2)),
            start_request(api, "GET", "/api/v1/users/export?user_id=ann"),
            *(start_request(api, "POST", "/api/v1/items", price) for _ in range(4)),
            *(start_request(api, "POST", "/admin/login/", login, **form) for _ in range(4)),
        ]
        wait_until(lambda: count_lock_waits() >= len(blocked))
        assert_buyers_are_served(api)
        assert select.select(blocked, [], [], 0)[0] == []
    assert [read_response(request).status for request in blocked] == [200] * len(blocked)


def test_events_beyond_the_frontends_one_thread_run_in_the_backend(api):
    bodies = [[{"event_id": f"flood-{n}", "user_id": "eve", "query": "tap"}] for n in range(3)]
    with lock_tables(share=[Event._meta.db_table]):
        requests = [
            start_request(api, "POST", "/api/v1/events", orjson.dumps(body)) for body in bodies
        ]
        wait_until(lambda: count_lock_waits() == len(requests))
        assert api.get_item_ids(user_id="ann")
    assert [read_response(request).status for request in requests] == [200] * 3
    assert Event.objects.filter(user_id="eve").count() == 3


def test_stalled_senders_block_nobody_and_time_out(api):
    stalled = [
        start_request(api, "POST", "/api/v1/events", b"[{", content_length=100)
        for _ in range(2 * MAX_CONCURRENT_BODIES)
    ]
    assert_buyers_are_served(api)
    responses = [read_response(request) for request in stalled]
    assert {response.status for response in responses} == {408}
    assert orjson.loads(responses[0].content)["error"]["code"] == "timeout"


def start_blocked_list(api, placement):
    """Start a list that waits for a lock, so that later ones queue instead of joining its batch."""
    request = start_request(api, "GET", LIST_PATH.format(placement))
    wait_until(lambda: count_lock_waits("%string_agg(sightings%"))
    return request


def test_queued_list_gets_503_while_probes_are_answered(api):
    with lock_tables(access_exclusive=[Event._meta.db_table]):
        blocked = start_blocked_list(api, "shed")
        response = read_response(start_request(api, "GET", LIST_PATH.format("shed")))
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        assert orjson.loads(response.content)["error"]["code"] == "unavailable"
        assert sum_metric(api, "auction_recs_shed_requests_total", reason="overload") == 1
        assert api.send_request("GET", "/healthz").json() == {"status": "ok"}
        assert api.send_request("GET", "/readyz").ok
    assert read_response(blocked).status == 200


def test_abandoned_list_is_not_computed_if_queued_and_never_logged(api):
    computed_count = sum_metric(api, "auction_recs_lists_total")
    with lock_tables(access_exclusive=[Event._meta.db_table]):
        with ExitStack() as requests:
            requests.enter_context(start_blocked_list(api, "gone"))
            for _ in range(4):
                requests.enter_context(start_request(api, "GET", LIST_PATH.format("gone")))
            assert api.send_request("GET", "/readyz").ok
        wait_until(
            lambda: sum_metric(api, "auction_recs_shed_requests_total", reason="disconnect") >= 4
        )
    assert api.send_request("HEAD", "recommendations", placement="gone").ok
    wait_until(Impression.objects.filter(pk=api.get()["request_id"]).exists)
    assert not Impression.objects.filter(placement="gone").exists()
    # The one that had started, the HEAD and the last.
    assert sum_metric(api, "auction_recs_lists_total") - computed_count <= 3


def test_only_probes_accept_any_host(api):
    def get_status(path):
        return read_response(start_request(api, "GET", path, host="10.1.2.3:8000")).status

    assert [get_status(path) for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    other_paths = ("/api/v1/recommendations", "/admin/login/", "/readyz/", "/")
    assert [get_status(path) for path in other_paths] == [400] * 4


@pytest.mark.parametrize(
    ("path", "headers", "expected_status"),
    [
        ("/api/v1/search?query=toy", {"user_agent": "Käse"}, 200),
        ("/admin/login/", {"cookie": "name=Käse"}, 200),
        ("/api/v1/search?query=käse", {}, 200),
        ("/admin/login/?next=%ff", {}, 200),
        ("/api/v1/%ff%00", {}, 404),
        ("/api/v1/a%0Ab", {}, 404),
        ("/käse", {}, 404),
    ],
)
def test_non_ascii_urls_and_headers_reach_django(api, path, headers, expected_status):
    assert read_response(start_request(api, "GET", path, **headers)).status == expected_status


def test_large_bodies_pass_through_the_backend_unchanged(api):
    queries = [f"query {n} {'é' * 100}" for n in range(2000)]
    event = {"user_id": "verbose", "type": "search"}
    api.post_rows(
        "events", *(event | {"event_id": query[:10], "query": query} for query in queries)
    )
    export = api.get("users/export", user_id="verbose")
    assert sorted(event["query"] for event in export["events"]) == sorted(queries)


def test_streamed_bodies_are_read(api):
    assert_streamed_bodies_are_read(api)


@pytest.mark.parametrize(
    ("path", "content_type", "limit"),
    [
        ("/api/v1/events", "multipart/form-data", "33,554,432 bytes"),
        ("/admin/login/", "application/x-www-form-urlencoded", "33,554,432 bytes"),
        ("/admin/recommender/upload/add/", "multipart/form-data; boundary=x", "40 MB"),
    ],
)
def test_oversized_body_is_refused_before_it_is_sent(api, path, content_type, limit):
    request = start_request(api, "POST", path, content_type=content_type, content_length=10**8)
    response = read_response(request)
    assert response.status == 413
    assert limit in response.content.decode()


def test_backend_has_a_lower_priority_and_is_restarted_without_affecting_buyers(api):
    *others, backend_id = find_server_processes(api)
    nicenesses = [os.getpriority(os.PRIO_PROCESS, pid) for pid in (*others, backend_id)]
    assert nicenesses[0] == nicenesses[1] < nicenesses[2]
    assert len({os.getsid(pid) for pid in (*others, backend_id)}) == len(others) + 1
    body = orjson.dumps([{"category_id": "taps", "name": "Taps"}])
    with lock_tables(share=[Category._meta.db_table]):
        for _ in range(CRASH_LOOP_EXIT_COUNT + 1):
            orphans = find_waiting_sessions()  # of the killed backends; they may end at any time
            request = start_request(api, "POST", "/api/v1/categories", body)
            wait_until(lambda orphans=orphans: find_waiting_sessions() - orphans)
            os.kill(find_server_processes(api)[-1], signal.SIGKILL)
            assert read_response(request).status == 503
        assert_buyers_are_served(api)
    api.post_rows("categories", *orjson.loads(body))
    assert find_server_processes(api)[:2] == others
