"""How a replica shares its process with requests while it applies a backlog of changes."""

import time

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.test import RequestFactory
from greenlet import greenlet

from recommender.core.model.serving_state import ServingState
from recommender.services.lists import ListQuery
from recommender.services.live import live
from recommender.services.replication import active_requests
from recommender.services.runtime.process import get_runtime
from recommender.services.serving import recommendations
from tests.support.seeded_site import ingest_listings

pytestmark = pytest.mark.usefixtures("fresh_runtime")


class FakeClock:
    """Replaces the `time` module. It advances only through `sleep` and assignments to `now`."""

    def __init__(self):
        self.now = 0.0
        self.slept_seconds = 0.0

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds
        self.slept_seconds += seconds


@pytest.fixture
def replica(seeded_site):
    with live() as current_replica:
        yield current_replica


@pytest.fixture
def clock(replica, monkeypatch):
    """A clock on which each changed listing is one step, and takes one second."""
    clock = FakeClock()
    upsert_listings = ServingState.upsert_listings

    def upsert_slowly(state, listings):
        clock.now += 1
        upsert_listings(state, listings)

    monkeypatch.setattr("recommender.services.replication.replica.time", clock)
    monkeypatch.setattr(active_requests, "time", clock)
    monkeypatch.setattr("recommender.services.replication.replica._LISTINGS_PER_STEP", 1)
    monkeypatch.setattr(ServingState, "upsert_listings", upsert_slowly)
    return clock


def ingest_backlog(count, prefix="lot"):
    ingest_listings({"item_id": f"{prefix}-{n}", "title": "bulk lot"} for n in range(count))


@pytest.mark.parametrize(
    ("throttled", "is_serving", "expected_sleep_seconds"),
    [(True, True, 16), (True, False, 0), (False, True, 0)],
)
def test_throttled_catch_up_pauses_for_a_bounded_time_while_a_request_runs(
    replica, clock, monkeypatch, throttled, is_serving, expected_sleep_seconds
):
    ingest_backlog(5)
    monkeypatch.setattr(active_requests, "_greenlet_ids", {1} if is_serving else set())
    replica.catch_up(throttled=throttled)
    assert clock.slept_seconds == pytest.approx(expected_sleep_seconds, abs=0.1)
    assert replica.index.get_row("lot-4") >= 0


def test_a_request_is_active_until_its_response_is_closed(clock):
    response = WSGIHandler()(RequestFactory().get("/healthz").environ, lambda *_: None)
    active_requests.wait_until_idle(1)
    assert clock.slept_seconds == pytest.approx(1, abs=0.1)
    response.close()
    active_requests.wait_until_idle(1)
    assert clock.slept_seconds == pytest.approx(1, abs=0.1)


def test_a_request_stays_active_when_another_of_its_batch_finishes(clock):
    def send_request():
        return WSGIHandler()(RequestFactory().get("/healthz").environ, lambda *_: None)

    response = send_request()
    greenlet(lambda: send_request().close()).switch()
    active_requests.wait_until_idle(1)
    response.close()
    assert clock.slept_seconds == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("backlog_sizes", "expected_pass_count"), [([8, 4, 2, 0, 9], 4), ([4, 2, 2, 2, 2], 3)]
)
def test_reduce_lag_repeats_while_the_backlog_shrinks(
    replica, clock, monkeypatch, backlog_sizes, expected_pass_count
):
    catch_up = replica.catch_up
    backlogs = enumerate(backlog_sizes)

    def ingest_and_catch_up(**options):
        pass_index, size = next(backlogs)
        ingest_backlog(size, prefix=pass_index)
        catch_up(**options)

    monkeypatch.setattr(replica, "catch_up", ingest_and_catch_up)
    replica.reduce_lag()
    assert next(backlogs)[0] == expected_pass_count


@pytest.mark.parametrize(("closed_count", "expects_catch_up"), [(1, False), (100, True)])
def test_request_catches_up_only_if_excluding_stale_listings_is_not_enough(
    replica, monkeypatch, closed_count, expects_catch_up
):
    def get_trending_ids(count):
        query = ListQuery(n=count, recommender="trending", record=False)
        return [item.item_id for item in recommendations(query).items]

    # With the poller running, a request does not poll.
    monkeypatch.setattr(get_runtime().synchronizer, "get_replica", lambda: replica)
    closed_ids = get_trending_ids(closed_count)
    ingest_listings({"item_id": item_id, "closed_at": time.time()} for item_id in closed_ids)
    ingest_backlog(5)
    item_ids = get_trending_ids(5)
    assert len(item_ids) == 5
    assert not set(item_ids) & set(closed_ids)
    assert (replica.index.get_row("lot-4") >= 0) == expects_catch_up
