import asyncio
from itertools import count
from threading import Event

import pytest

from auction_recs.server import request_pool
from auction_recs.server.request_pool import RequestPool
from auction_recs.server.routing import PoolName
from recommender.api.errors import ApiError
from recommender.core.structures.interleaving import close_batch, get_batch_size


def test_request_is_refused_on_arrival_when_the_expected_wait_is_too_long(monkeypatch):
    monkeypatch.setattr(request_pool, "monotonic", count(step=10).__next__)  # 10 s a request
    is_unblocked = Event()
    pool = RequestPool(
        PoolName.LISTS, lambda _: is_unblocked.wait(), thread_count=1, max_queue_seconds=100
    )

    async def fill_queue():
        connected = asyncio.Future()
        is_unblocked.set()
        for _ in range(200):
            await pool.run_request(None, connected)
        is_unblocked.clear()
        tasks = []
        try:
            for _ in range(7):  # one runs, and the last waits behind five others: 50 s
                pool.check_capacity()
                tasks.append(asyncio.create_task(pool.run_request(None, connected)))
                await asyncio.sleep(0)
            with pytest.raises(ApiError, match="overloaded"):
                pool.check_capacity()
        finally:
            is_unblocked.set()
        assert await asyncio.gather(*tasks) == [True] * 7
        pool.check_capacity()

    asyncio.run(fill_queue())


@pytest.mark.parametrize(("service_seconds", "expected_size"), [(0.001, 16), (0.03, 4), (1, 1)])
def test_queued_requests_are_batched_within_a_time_limit(
    monkeypatch, service_seconds, expected_size
):
    monkeypatch.setattr(request_pool, "monotonic", count(step=service_seconds).__next__)
    monkeypatch.setattr(request_pool, "_SMOOTHING_FACTOR", 1)
    is_started = Event()
    is_unblocked = Event()

    def handle_request(number):
        close_batch()
        is_started.set()
        batch_size = get_batch_size()
        is_unblocked.wait()
        return 1 / (number - 2), batch_size

    pool = RequestPool(
        PoolName.LISTS, handle_request, thread_count=1, max_queue_seconds=100, is_batched=True
    )

    async def send_requests():
        connected = asyncio.Future()
        tasks = [asyncio.create_task(pool.run_request(0, connected))]
        await asyncio.to_thread(is_started.wait)
        tasks += [asyncio.create_task(pool.run_request(n, connected)) for n in range(1, 20)]
        await asyncio.sleep(0)
        is_unblocked.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, second, failed, third, *_ = asyncio.run(send_requests())
    assert first == (-0.5, 1)  # it waits for no other request
    assert second == (-1, expected_size)
    assert isinstance(failed, ZeroDivisionError)
    assert third[0] == 1
