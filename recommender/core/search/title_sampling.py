"""Samples the titles that have given terms, reading few more of them than the sample needs."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.prefetch import prefetch
from recommender.core.structures.ragged_array import RaggedArray

_PREFETCH_DISTANCE = 8  # rows


def sample_title_rows(
    index: ListingIndex, word_codes: Keys, choice_codes: Ints | None, allowed: Mask, count: int
) -> Ints:
    """Return up to `count` `allowed` rows with all `word_codes` and one of any `choice_codes`.

    They are spread evenly over the index, and a row may repeat for each choice that it has.
    """
    title_terms = index.title_terms
    postings = title_terms.postings
    is_choice = np.zeros(0, bool)
    if choice_codes is not None and (
        not len(word_codes)
        or postings.count_rows(choice_codes).sum() < postings.count_rows(word_codes).min()
    ):
        rows = postings.get_rows(choice_codes)
        unchecked_codes = word_codes
    else:
        rows = postings.intersect_rows(word_codes.tolist())
        unchecked_codes = word_codes[:0]
        if choice_codes is not None:
            is_choice = np.zeros(len(title_terms.terms), bool)
            is_choice[choice_codes] = True
    return _sample_rows(rows, title_terms.row_terms, unchecked_codes, is_choice, allowed, count)


@kernel
def _sample_rows(
    rows: Ints, titles: RaggedArray, word_codes: Keys, is_choice: Mask, allowed: Mask, count: int
) -> Ints:
    """Read `rows` in interleaved passes. `is_choice` is by term code, or empty to accept any."""
    stride = len(rows) // count + 1
    sample = np.empty(count, np.int64)
    size = 0
    for start in range(stride):
        for position in range(start, len(rows), stride):
            prefetch(
                titles.offsets, rows[min(position + _PREFETCH_DISTANCE * stride, len(rows) - 1)]
            )
            row = rows[position]
            word_count = 0
            has_choice = not len(is_choice)
            for offset in range(titles.offsets[row], titles.offsets[row + 1]):
                code = titles.codes[offset]
                has_choice = has_choice or is_choice[code]
                for word_code in word_codes:
                    word_count += code == word_code
            sample[size] = row
            size += has_choice and word_count == len(word_codes) and allowed[row]
            if size == count:
                return sample
    return sample[:size]
