"""An incrementally maintained mask of the live rows, one byte a row."""

from weakref import ref

import numpy as np

from recommender.core.data.liveness import is_live
from recommender.core.structures.arrays import Ints, Mask, Times
from recommender.core.structures.growable_array import GrowableArray

# Seconds around a full scan within which `now` may move without another
_LOOKBACK = 60.0
_LOOKAHEAD = 900.0
_MAX_COPY_COUNT = 8  # each interleaved request with exclusions holds one


class _MaskCopy:
    """A reusable copy of the mask, which has at most one borrower at a time."""

    def __init__(self, mask: Mask) -> None:
        # Most of the buffer is never written, and so takes no memory: ended rows come first.
        self._mask = GrowableArray(np.zeros(2 * len(mask), bool), len(mask))
        first_row = mask.argmax() if len(mask) else 0
        self._mask.values[first_row:] = mask[first_row:]
        self._cleared_rows: Ints = np.zeros(0, np.int64)
        self._borrowed_view: ref[Mask] | None = None

    @property
    def is_free(self) -> bool:
        return self._borrowed_view is None or self._borrowed_view() is None

    def exclude_rows(self, rows: Ints) -> Mask:
        """Undo the previous exclusion, clear `rows`, and return a view that holds the copy."""
        mask = self._mask.values
        mask[self._cleared_rows] = True
        self._cleared_rows = rows[mask[rows]]
        mask[self._cleared_rows] = False
        view = mask.view()
        self._borrowed_view = ref(view)
        return view

    def update_rows(self, source: Mask, rows: Ints) -> None:
        """Undo the previous exclusion, and copy `rows`, which include all new ones, of `source`."""
        self._mask.values[self._cleared_rows] = True
        self._cleared_rows = self._cleared_rows[:0]
        self._mask.append(source[self._mask.size :])
        self._mask.values[rows] = source[rows]


class LiveMaskCache:
    """Re-evaluates only the rows that changed, started or ended, with a periodic full scan."""

    def __init__(self) -> None:
        self._mask: GrowableArray[Mask] = GrowableArray(np.zeros(0, bool))
        self._changed_rows: list[Ints] = []
        self._window_start = -np.inf
        self._window_end = -np.inf
        # Every listed_at and live_until within the window, sorted, and the row of each
        self._transition_times: Times = np.zeros(0)
        self._transition_rows: Ints = np.zeros(0, np.int64)
        self._evaluated_at = -np.inf
        self._next_transition_at = -np.inf
        self._copies: list[_MaskCopy] = []

    def notify_changed(self, rows: Ints, row_count: int) -> None:
        """Record that `rows` are new or have changed, and that there are now `row_count` rows."""
        if self._window_end > -np.inf:
            self._mask.append(np.zeros(row_count - self._mask.size, bool))
            self._changed_rows.append(rows)

    def get_mask(self, now: float, listed_at: Times, live_until: Times, first_row: int) -> Mask:
        """Return `is_live(listed_at, live_until, now)`, in an array that later calls update.

        Rows before `first_row` have ended permanently, and are not read.
        """
        if not self._changed_rows and (
            now == self._evaluated_at or self._evaluated_at < now < self._next_transition_at
        ):
            return self._mask.values
        if not self._window_start <= now < self._window_end:
            self._scan_rows(now, listed_at[first_row:], live_until[first_row:], first_row)
        start = self._transition_times.searchsorted(min(self._evaluated_at, now))
        stop = self._transition_times.searchsorted(max(self._evaluated_at, now), "right")
        rows = np.concatenate([self._transition_rows[start:stop], *self._changed_rows])
        if self._changed_rows:
            changed_rows = rows[stop - start :]
            self._changed_rows = []
            self._window_start = max(self._window_start, now - _LOOKBACK)
            self._add_transitions(changed_rows, listed_at[changed_rows], live_until[changed_rows])
        new_values = is_live(listed_at[rows], live_until[rows], now)
        if len(rows):
            self._mask.values[rows] = new_values
            self._copies = [mask_copy for mask_copy in self._copies if mask_copy.is_free]
            for mask_copy in self._copies:
                mask_copy.update_rows(self._mask.values, rows)
        upcoming = self._transition_times[self._transition_times.searchsorted(now) :]
        self._evaluated_at = now
        self._next_transition_at = upcoming.item(0) if len(upcoming) else self._window_end
        return self._mask.values

    def get_mask_excluding(self, rows: Ints) -> Mask:
        """Return the last result of `get_mask` with `rows` cleared, usually without copying it."""
        mask_copy = next((mask_copy for mask_copy in self._copies if mask_copy.is_free), None)
        if mask_copy is None:
            mask_copy = _MaskCopy(self._mask.values)
            self._copies = [*self._copies, mask_copy][-_MAX_COPY_COUNT:]
        return mask_copy.exclude_rows(rows)

    def _scan_rows(self, now: float, listed_at: Times, live_until: Times, first_row: int) -> None:
        """Rebuild the mask and the window. The two arrays start at `first_row`."""
        self._window_start = now - _LOOKBACK
        self._window_end = now + _LOOKAHEAD
        self._evaluated_at = now
        mask = np.pad(is_live(listed_at, live_until, now), (first_row, 0))
        self._mask = GrowableArray.from_values(mask)
        self._transition_times = self._transition_times[:0]
        self._transition_rows = self._transition_rows[:0]
        self._changed_rows = []
        self._add_transitions(first_row + np.arange(len(listed_at)), listed_at, live_until)
        self._copies.clear()

    def _add_transitions(self, rows: Ints, listed_at: Times, live_until: Times) -> None:
        """Insert the transitions of `rows` within the window, and drop any from before it."""
        is_starting = self._is_in_window(listed_at)
        is_ending = self._is_in_window(live_until)
        new_times = np.concatenate([listed_at[is_starting], live_until[is_ending]])
        new_rows = np.concatenate([rows[is_starting], rows[is_ending]])
        order = np.argsort(new_times)
        kept = slice(self._transition_times.searchsorted(self._window_start), None)
        indexes = self._transition_times[kept].searchsorted(new_times[order])
        self._transition_times = np.insert(self._transition_times[kept], indexes, new_times[order])
        self._transition_rows = np.insert(self._transition_rows[kept], indexes, new_rows[order])

    def _is_in_window(self, times: Times) -> Mask:
        return (self._window_start <= times) & (times <= self._window_end)
