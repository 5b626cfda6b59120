"""The two rules that identify duplicate events, for file readers and database writers alike."""

import numpy as np

from recommender.core.structures.arrays import Array, Ints, Keys

CONFLICTING_EVENT_ID = "already identifies a different event; give each event its own event_id"


def find_duplicate_events(order: Ints, *, users: Ints, times: Array, fingerprints: Keys) -> Ints:
    """Return the indexes into `order` of events whose user, time and fingerprint are repeats.

    All arrays have shape (event_count,). `order` is a permutation that makes equal events
    adjacent; the first of each group is not returned.
    """
    sorted_times = times[order]
    candidates: Ints = np.flatnonzero(sorted_times[1:] == sorted_times[:-1]) + 1
    if len(candidates):
        for column in (fingerprints, users):
            candidates = candidates[column[order[candidates]] == column[order[candidates - 1]]]
    return candidates


def find_repeated_ids(id_keys: Keys) -> tuple[Ints, Ints]:
    """Return the indexes of the `id_keys` that occur earlier, and of each one's first occurrence.

    The first event with an event_id is the one that is kept.
    """
    _, first_by_code, codes = np.unique(id_keys, return_index=True, return_inverse=True)
    first_indexes = first_by_code[codes]
    repeat_indexes = np.flatnonzero(first_indexes != np.arange(len(id_keys)))
    return repeat_indexes, first_indexes[repeat_indexes]
