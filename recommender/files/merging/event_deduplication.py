"""Finds repeated event ids in files that are read without a database."""

from dataclasses import fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.structures.arrays import Array, Ints, Mask
from recommender.files.encoding.duplicates import CONFLICTING_EVENT_ID, find_repeated_ids
from recommender.files.encoding.event_records import MISSING_AMOUNT, FingerprintedEvents
from recommender.files.rejection import Rejection, RejectionHandler


class EventIdIndex:
    """Records which rows of each batch have an event_id, and their line numbers."""

    def __init__(self) -> None:
        self._files: list[str] = []
        self._has_id: list[Mask] = []
        self._line_numbers: list[Ints] = []  # of the rows that have an event_id

    def add_batch(self, file: str, events: pa.Table) -> None:
        has_id = pc.is_valid(events["event_id"]).to_numpy()
        self._files.append(file)
        self._has_id.append(has_id)
        self._line_numbers.append(events["index"].to_numpy()[has_id])

    def drop_duplicates(self, batches: list[FingerprintedEvents], reject: RejectionHandler) -> bool:
        """Keep the first event of each event_id in `batches`, and reject later ones that differ.

        `batches` has one entry for each call of `add_batch`, and is modified in place. Return
        whether any event was dropped.
        """
        if not any(map(len, self._line_numbers)):
            return False
        # The fingerprint of an event with an event_id is the hash of that id.
        repeats, originals = find_repeated_ids(self._gather_column(batches, "fingerprint"))
        if not len(repeats):
            return False
        batch_stops = np.cumsum([len(lines) for lines in self._line_numbers])
        line_numbers = np.concatenate(self._line_numbers)
        for index in repeats[self._find_conflicts(batches, repeats, originals)]:
            file = self._files[batch_stops.searchsorted(index, "right")]
            line_number = int(line_numbers[index])
            reject(Rejection(line_number, "event_id", CONFLICTING_EVENT_ID, file=file))
        is_first = np.ones(len(line_numbers), dtype=bool)
        is_first[repeats] = False
        for batch_index, batch_is_first in enumerate(np.split(is_first, batch_stops[:-1])):
            has_id = self._has_id[batch_index]
            is_kept = ~has_id
            is_kept[has_id] = batch_is_first
            batches[batch_index] = batches[batch_index][is_kept]
        return True

    def _find_conflicts(
        self, batches: list[FingerprintedEvents], repeats: Ints, originals: Ints
    ) -> Mask:
        """Return whether each of `repeats` differs in any column from its original."""
        is_conflict = np.zeros(len(repeats), dtype=bool)
        for column_field in fields(FingerprintedEvents):
            column = self._gather_column(batches, column_field.name)
            if column_field.name == "amount":
                column = np.nan_to_num(column, nan=MISSING_AMOUNT)
            is_conflict |= column[repeats] != column[originals]
        return is_conflict

    def _gather_column(self, batches: list[FingerprintedEvents], name: str) -> Array:
        """Return the column `name` of all the events that have an event_id."""
        pairs = zip(batches, self._has_id, strict=True)
        return np.concatenate([getattr(batch, name)[has_id] for batch, has_id in pairs])
