"""Measures how often terms occur together in titles, on a sample of the rarest one's postings."""

from collections.abc import Sequence

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.postings import Postings, get_base_rows, get_tail_rows
from recommender.core.structures.ragged_array import RaggedArray

_MAX_SAMPLED_ROWS = 100  # from each of the base and the tail


def count_cooccurrences(index: ListingIndex, codes: Sequence[int]) -> tuple[int, int]:
    """Count the sampled titles that have `codes` in sequence, and those that have them all."""
    title_terms = index.title_terms
    return _count_cooccurrences(np.array(codes), title_terms.postings, title_terms.row_terms)


@kernel
def _count_cooccurrences(codes: Ints, postings: Postings, titles: RaggedArray) -> tuple[int, int]:
    rarest = codes[0]
    min_count = -1
    for code in codes:
        count = len(get_base_rows(postings, code)) + len(get_tail_rows(postings, code))
        if min_count < 0 or count < min_count:
            rarest = code
            min_count = count
    adjacent_count = 0
    total_count = 0
    for rows in (get_base_rows(postings, rarest), get_tail_rows(postings, rarest)):
        for sample in range(len(rows) - 1, -1, -1 - len(rows) // _MAX_SAMPLED_ROWS):
            row = rows[sample]
            found_count = 0
            is_adjacent = True
            previous_position = 0
            for part, code in enumerate(codes):
                for position in range(titles.offsets[row], titles.offsets[row + 1]):
                    if titles.codes[position] == code:
                        is_adjacent &= part == 0 or position == previous_position + 1
                        previous_position = position
                        found_count += 1
            total_count += found_count == len(codes)
            adjacent_count += found_count == len(codes) and is_adjacent
    return adjacent_count, total_count
