"""Per-process rate limiting of API keys and of visitors."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from time import monotonic

_MAX_BUCKET_COUNT = 50_000  # the least recently used bucket is evicted, which refills it


class RateLimiter:
    """One token bucket for each key."""

    def __init__(self) -> None:
        # The token count, and when it was updated.
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()
        self._lock = threading.Lock()

    def acquire_tokens(
        self, key: Hashable, rate: int, *, count: int = 1, capacity: int | None = None
    ) -> float:
        """Take `count` tokens from the bucket of `key`, which refills at `rate` tokens a second.

        `capacity` defaults to `rate`, and a `rate` of 0 is unlimited. Return 0.0 on success, or
        else the seconds until the tokens are available.
        """
        if not rate:
            return 0.0
        capacity = capacity or rate
        with self._lock:
            now = monotonic()
            tokens, updated_at = self._buckets.pop(key, (capacity, now))
            tokens = min(capacity, tokens + (now - updated_at) * rate)
            wait_seconds = max(0.0, (count - tokens) / rate)
            self._buckets[key] = (tokens if wait_seconds else tokens - count, now)
            if len(self._buckets) > _MAX_BUCKET_COUNT:
                self._buckets.popitem(last=False)
        return wait_seconds
