"""Tracks this process's requests in progress, so that background work can give way to them."""

import time

from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.dispatch import receiver
from greenlet import getcurrent

_POLL_SECONDS = 0.002
_greenlet_ids: set[int] = set()  # the requests of a batch share a thread


def wait_until_idle(timeout_seconds: float) -> None:
    """Return once no request is in progress, or after `timeout_seconds`.

    This polls, so it rarely mistakes the gap between two queued requests for idleness.
    """
    deadline = time.monotonic() + timeout_seconds
    time.sleep(0)  # lets a thread that waits for a lock or for the GIL run
    while _greenlet_ids and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


@receiver(request_started, sender=WSGIHandler)
def _add_request(**_: object) -> None:
    _greenlet_ids.add(id(getcurrent()))


@receiver(request_finished, sender=WSGIHandler)
def _remove_request(**_: object) -> None:
    _greenlet_ids.discard(id(getcurrent()))
