import asyncio
from types import SimpleNamespace

import pytest

from auction_recs.server.body_receiver import BodyReceiver
from auction_recs.server.messages import Body
from recommender.api.errors import ApiError

SCOPE = SimpleNamespace(path="/api/v1/events", headers={})


class Sender:
    """An RSGI protocol whose body is the chunks given to `send_chunk`, up to an empty one."""

    def __init__(self, receiver):
        self._chunks = asyncio.Queue()
        self.task = asyncio.create_task(self._receive_body(receiver))

    async def _receive_body(self, receiver):
        with Body() as body:
            try:
                await receiver.receive_body(SCOPE, self, body)
            except ApiError as error:
                return error.status
            return 200

    async def reader(self):
        while chunk := await self._chunks.get():
            yield chunk
            self._chunks.task_done()

    async def send_chunk(self, chunk):
        self._chunks.put_nowait(chunk)
        await self._chunks.join()

    async def finish_body(self, last_chunk=b""):
        self._chunks.put_nowait(last_chunk)
        return await self.task


@pytest.mark.parametrize(
    ("limits", "chunk"),
    [
        ({"MAX_CONCURRENT_BODIES": 2}, b"x"),
        ({"MAX_BODY_BYTES": 2**21, "UPLOAD_MAX_MEGABYTES": 1}, b"x" * 1_500_000),
    ],
    ids=["count", "bytes"],
)
def test_longest_idle_sender_is_evicted_beyond_a_limit(settings, limits, chunk):
    settings.AUCTION_RECS = {"BODY_TIMEOUT_SECONDS": 3600, **limits}

    async def send_bodies():
        receiver = BodyReceiver()
        oldest, stalled = Sender(receiver), Sender(receiver)
        await oldest.send_chunk(chunk)
        await stalled.send_chunk(chunk)
        await oldest.send_chunk(b"x")
        newest = Sender(receiver)
        await newest.send_chunk(chunk)
        stalled_status = await asyncio.wait_for(stalled.task, 60)
        return stalled_status, await oldest.finish_body(), await newest.finish_body()

    assert asyncio.run(send_bodies()) == (408, 200, 200)


def test_body_without_a_length_is_refused_at_the_limit(settings):
    settings.AUCTION_RECS = {"MAX_BODY_BYTES": 3}

    async def send_body():
        sender = Sender(BodyReceiver())
        await sender.send_chunk(b"abc")
        return await sender.finish_body(b"d")

    assert asyncio.run(send_body()) == 413
