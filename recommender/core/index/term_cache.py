"""Caches what query analysis derives from the terms of an index."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

_MAX_ENTRY_COUNT = 5000  # in each tier
_MAX_STALE_TERM_SHARE = 0.01


class TermCache:
    """Has two tiers, because a large site gets a new term every second."""

    def __init__(self) -> None:
        self._current: OrderedDict[Hashable, Any] = OrderedDict()
        self._durable: OrderedDict[Hashable, Any] = OrderedDict()
        self._durable_term_count = 0

    def get_current[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `key` until the index gets a new term."""
        return _get_or_compute(self._current, key, compute)

    def get_durable[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached under `key` until the terms have grown by one percent."""
        return _get_or_compute(self._durable, key, compute)

    def notify_changed(self, term_count: int, *, is_small_site: bool) -> None:
        self._current.clear()
        if is_small_site or term_count > self._durable_term_count * (1 + _MAX_STALE_TERM_SHARE):
            self._durable.clear()
            self._durable_term_count = term_count


def _get_or_compute[Value](
    entries: OrderedDict[Hashable, Any], key: Hashable, compute: Callable[[], Value]
) -> Value:
    """`entries` is ordered by last use, and the least recently used one is evicted."""
    value: Value
    if key in entries:
        entries.move_to_end(key)
        value = entries[key]
    else:
        value = entries[key] = compute()
        if len(entries) > _MAX_ENTRY_COUNT:
            entries.popitem(last=False)
    return value
