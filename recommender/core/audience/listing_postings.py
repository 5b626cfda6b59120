"""The listings with events, live or ended, by title term, category and seller."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array

# The numbers of postings that one request reads.
_MAX_TERM_ROW_COUNT = 60_000
_MAX_GROUP_ROW_COUNT = 10_000  # of the category, of the related categories and of the seller


@dataclass(frozen=True)
class ListingPostings:
    """Built with an index and never updated. A code's rows are sorted by last event, newest first.

    `ListingPostings()` makes every row a candidate.
    """

    by_term: RaggedArray = field(default_factory=lambda: build_ragged_array([]))
    by_category: RaggedArray = field(default_factory=lambda: build_ragged_array([]))
    by_seller: RaggedArray = field(default_factory=lambda: build_ragged_array([]))
    # The sizes of the state at build time.
    row_count: int = 0
    pair_count: int = 0

    @classmethod
    def build(cls, state: ServingState) -> Self:
        index = state.index
        last_event_at = state.activity.counters.last_event_at
        rows = np.flatnonzero(last_event_at > -np.inf)
        rows = rows[np.argsort(-last_event_at[rows], kind="stable")]
        offsets = np.arange(len(index) + 1)  # one code for each row

        def invert(row_codes: RaggedArray) -> RaggedArray:
            code_count = int(row_codes.codes.max(initial=MISSING)) + 1
            return RaggedArray(*_invert_rows(*row_codes, rows, code_count))

        return cls(
            by_term=invert(index.title_terms.row_terms),
            by_category=invert(RaggedArray(offsets, index.content.category)),
            by_seller=invert(RaggedArray(offsets, index.content.seller)),
            row_count=len(index),
            pair_count=state.activity.users.pairs.size,
        )

    def select_candidates(self, state: ServingState, seed: int, related_categories: Ints) -> Ints:
        """Return ascending rows that may share a term, a category or the seller with row `seed`.

        They include every row that was added, or has gained a user, since the build.
        """
        index = state.index
        is_candidate = np.zeros(len(index), bool)
        is_candidate[self.row_count :] = True
        is_candidate[state.activity.users.pair_rows[self.pair_count :]] = True
        for postings, codes, max_count in (
            (self.by_term, index.title_terms.row_terms.get_row(seed), _MAX_TERM_ROW_COUNT),
            (self.by_category, index.content.category[[seed]], _MAX_GROUP_ROW_COUNT),
            (self.by_category, related_categories, _MAX_GROUP_ROW_COUNT),
            (self.by_seller, index.content.seller[[seed]], _MAX_GROUP_ROW_COUNT),
        ):
            for rows in _get_recent_rows(postings, codes, max_count):
                is_candidate[rows] = True
        return np.flatnonzero(is_candidate)


def _get_recent_rows(postings: RaggedArray, codes: Ints, max_count: int) -> list[Ints]:
    """Return the first rows of each of `codes`, at most `max_count` in total.

    Short lists are whole, and the others share the remainder equally.
    """
    lists = [postings.get_row(code) for code in codes.tolist() if 0 <= code < postings.row_count]
    prefixes: list[Ints] = []
    for rows in sorted(lists, key=len):
        prefixes.append(rows[: max_count // (len(lists) - len(prefixes))])
        max_count -= len(prefixes[-1])
    return prefixes


@kernel
def _invert_rows(offsets: Ints, codes: Ints, rows: Ints, code_count: int) -> tuple[Ints, Ints]:
    """Return the `rows` that have each code, in their given order, as the fields of a RaggedArray.

    A counting sort, because NumPy's sort would take several times the memory.
    """
    starts = np.zeros(code_count + 1, np.int64)
    for row in rows:
        for position in range(offsets[row], offsets[row + 1]):
            if codes[position] != MISSING:
                starts[codes[position] + 1] += 1
    for code in range(code_count):
        starts[code + 1] += starts[code]
    next_entries = starts.copy()
    entries = np.empty(starts[-1], np.int32)
    for row in rows:
        for position in range(offsets[row], offsets[row + 1]):
            if codes[position] != MISSING:
                entries[next_entries[codes[position]]] = row
                next_entries[codes[position]] += 1
    return starts, entries
