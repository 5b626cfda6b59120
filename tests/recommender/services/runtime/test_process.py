"""The life cycle of the runtime object: creation, the background flush, reset and fork."""

import os
import threading

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started

from recommender.models import Impression
from recommender.services.live import get_status, reset_runtime
from recommender.services.runtime import background_flush
from recommender.services.runtime.process import Runtime, get_runtime
from recommender.services.serving.api_keys import create_api_key
from tests.support.api import ApiClient


def count_flush_threads():
    return sum(thread.name == "flusher" for thread in threading.enumerate())


def test_creating_a_runtime_runs_no_query_and_starts_no_thread():
    threads = set(threading.enumerate())
    # This test has no database access, so a query would raise.
    assert not Runtime().synchronizer.get_status().is_loaded
    assert set(threading.enumerate()) <= threads


def test_web_requests_start_one_flush_thread_and_reset_drains_and_stops_it(api, monkeypatch):
    reset_runtime()
    monkeypatch.setattr(background_flush, "_INTERVAL_SECONDS", 0.01)
    is_unblocked = threading.Event()
    monkeypatch.setattr(get_runtime(), "update_gauges", is_unblocked.wait)  # a flush's first step
    try:
        for _ in range(2):
            request_started.send(WSGIHandler)
        request_id = api.get()["request_id"]
        assert count_flush_threads() == 1
        assert len(get_runtime().impression_queue) == 1
        assert not Impression.objects.exists()
    finally:
        is_unblocked.set()
    reset_runtime()
    assert count_flush_threads() == 0
    assert Impression.objects.get().request_id == request_id


def test_reset_discards_the_index_and_the_rate_limit_buckets(api, monkeypatch):
    monkeypatch.setattr("recommender.services.runtime.rate_limiter.monotonic", lambda: 0.0)
    client = ApiClient(key=create_api_key("limited", ["read"], rate_limit=1))
    client.get()
    assert get_status().is_loaded
    assert client.send_request("GET", "recommendations").status_code == 429
    reset_runtime()
    assert not get_status().is_loaded
    client.get()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_child_gets_a_new_runtime(api, monkeypatch):
    parent_runtime = get_runtime()
    monkeypatch.setattr(parent_runtime, "log_impression", parent_runtime.impression_queue.append)
    api.get()
    if (child_pid := os.fork()) == 0:
        exit_code = 1
        try:
            exit_code = int(get_status().is_loaded or len(get_runtime().impression_queue))
        finally:
            os._exit(exit_code)
    assert os.waitpid(child_pid, 0)[1] == 0
    assert get_status().is_loaded
    assert len(get_runtime().impression_queue) == 1
