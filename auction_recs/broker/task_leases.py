"""Extends the visibility timeout of this worker's running tasks on a Redis-protocol broker.

The broker redelivers any task that is unacknowledged after the timeout. Without renewal, the
timeout would have to exceed the longest training, and a killed worker's task would wait that long
(Celery issue 5935).
"""

import time
from contextlib import suppress
from typing import Any

from celery import bootsteps
from celery.worker.state import active_requests
from redis import RedisError

_RENEWALS_PER_TIMEOUT = 4


class RenewDeliveries(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.consumer.tasks:Tasks",)
    timer_entry = None
    channel: Any = None

    def start(self, consumer: Any) -> None:
        """Celery calls this again after each reconnection."""
        self._cancel_timer()
        self.channel = consumer.task_consumer.channel
        # After a connection error, kombu 5.7 would requeue the running tasks through the transport
        # that it has just discarded, and the resulting AttributeError would stop the worker.
        self.channel.do_restore = False
        for request in tuple(active_requests):  # the new channel renews and acknowledges them
            request.message.channel = self.channel
            self.channel.qos.append(request.message, request.message.delivery_tag)
        interval_seconds = self.channel.visibility_timeout / _RENEWALS_PER_TIMEOUT
        self.timer_entry = consumer.timer.call_repeatedly(
            interval_seconds, _renew_delivery_times, (self.channel,)
        )

    def stop(self, consumer: Any) -> None:
        """Keep renewing: after SIGTERM, the consumer stops while its tasks are still running."""

    def shutdown(self, consumer: Any) -> None:
        self._cancel_timer()
        if self.channel:
            self.channel.do_restore = True  # requeues the unfinished tasks at once

    def _cancel_timer(self) -> None:
        if self.timer_entry:
            self.timer_entry.cancel()


def _renew_delivery_times(channel: Any) -> None:
    if delivery_tags := list(channel.qos._delivered):
        with suppress(RedisError), channel.conn_or_acquire() as client:  # the consumer reconnects
            client.zadd(
                channel.unacked_index_key, dict.fromkeys(delivery_tags, time.time()), xx=True
            )
