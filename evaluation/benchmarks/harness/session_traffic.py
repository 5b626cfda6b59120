"""Replays the log's sessions: each event is a page that requests a list, and is then posted."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from secrets import token_hex
from typing import Any, NamedTuple

from evaluation.benchmarks.harness.event_sampling import SampledSession
from evaluation.benchmarks.harness.web_server import WebServer

LIST_PATH = "/api/v1/recommendations"
# The newest requests may be in progress, and an event must come after its page's list.
_REQUESTS_IN_PROGRESS = 16


class _Page(NamedTuple):
    user_id: str
    events: Sequence[dict[str, Any]]  # this page's, and then the rest of its session's


class SessionTraffic:
    """An endless iterator of list requests. Another thread must call `post_events` regularly.

    A session's next request waits until its last event is acknowledged, so no two requests of a
    user have the same history. Whenever no session can continue, another one starts.
    """

    def __init__(self, sessions: Sequence[SampledSession], server: WebServer) -> None:
        self._id_prefix = token_hex(4)
        self._event_numbers = count()
        self._server = server
        self._first_pages = self._generate_first_pages(sessions)
        self._next_pages: deque[_Page] = deque()
        self._unposted_pages: deque[_Page] = deque()
        self._request_count = 0
        self._repeat_count = 0

    @property
    def repeat_share(self) -> float:
        """The share of the requests so far that continued a session."""
        return self._repeat_count / max(self._request_count, 1)

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        self._request_count += 1
        is_repeat = bool(self._next_pages)
        self._repeat_count += is_repeat
        page = self._next_pages.popleft() if is_repeat else next(self._first_pages)
        self._unposted_pages.append(page)
        return self._server.encode_get(LIST_PATH, user_id=page.user_id)

    def post_events(self, post: Callable[[list[dict[str, Any]]], None]) -> None:
        """Call `post` with the events of the requested pages, and let their sessions continue."""
        page_count = len(self._unposted_pages) - _REQUESTS_IN_PROGRESS
        pages = [self._unposted_pages.popleft() for _ in range(page_count)]
        post([self._build_event(page) for page in pages])
        self._next_pages.extend(
            _Page(user_id, events[1:]) for user_id, events in pages if len(events) > 1
        )

    def _build_event(self, page: _Page) -> dict[str, Any]:
        event_id = f"{self._id_prefix}-{next(self._event_numbers)}"
        return page.events[0] | {"user_id": page.user_id, "event_id": event_id}

    def _generate_first_pages(self, sessions: Sequence[SampledSession]) -> Iterator[_Page]:
        for number in count():
            session = sessions[number % len(sessions)]
            new_user_id = f"visitor-{self._id_prefix}-{number}"
            yield _Page(new_user_id if session.is_first_visit else session.user_id, session.events)
