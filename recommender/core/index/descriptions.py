"""An inverted index over the descriptions of listings. It stores hashes of terms, and no text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from typing import Self

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.structures.arrays import Ints, Keys, Objects
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_encoder import KeyEncoder
from recommender.core.structures.postings import (
    Postings,
    create_empty_postings,
)
from recommender.core.structures.progress import iter_batch_slices
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.text.languages import get_filler_words
from recommender.core.text.tokenizer import tokenize_text

MAX_DESCRIPTION_TERMS = 56  # at 4 bytes each, at most 224 MB for a million listings
_BUILD_BATCH_SIZE = 50_000  # listings
_MAX_RECENT_POSTINGS = 30_000


def extract_description_terms(description: str, title: str) -> list[str]:
    """Return the first MAX_DESCRIPTION_TERMS distinct terms of `description` that `title` lacks.

    Filler is skipped.

    >>> extract_description_terms("A walnut piano with a walnut stool", "Piano")
    ['walnut', 'stool']
    """
    if not description:
        return []
    terms: Iterable[str] = dict.fromkeys(tokenize_text(description))
    terms = filterfalse(get_filler_words(()).__contains__, terms)
    terms = filterfalse(set(tokenize_text(title)).__contains__, terms)
    return list(islice(terms, MAX_DESCRIPTION_TERMS))


@dataclass
class DescriptionIndex:
    """An append copies a whole tail, so it goes to the short one of `recent_postings` first."""

    encoder: KeyEncoder = field(default_factory=KeyEncoder)  # of the hashes of the terms
    postings: Postings = field(default_factory=create_empty_postings)
    recent_postings: Postings = field(default_factory=create_empty_postings)

    @classmethod
    def build(cls, descriptions: Objects, titles: Objects, first_row: int) -> Self:
        """Index the parallel `descriptions` and `titles` as the rows from `first_row` on."""
        index = cls()
        starts = range(0, len(titles), _BUILD_BATCH_SIZE)
        slices = iter_batch_slices(len(titles), _BUILD_BATCH_SIZE, "descriptions")
        batches = [index._encode_rows(descriptions[rows], titles[rows]) for rows in slices]
        offsets = np.zeros(len(index.encoder) + 1, np.int64)
        for batch in batches:
            offsets[1:] += np.bincount(batch.codes, minlength=len(index.encoder))
        offsets = offsets.cumsum()
        rows = np.empty(offsets[-1], np.int32)
        positions = offsets.copy()
        for start, batch in zip(starts, batches, strict=True):
            _scatter_rows(batch, first_row + start, positions, rows)
        index.encoder.codes.merge_tail()
        index.postings = index.postings._replace(offsets=offsets, rows=rows)
        return index

    def append_rows(self, listings: Listings, first_row: int) -> None:
        """Index `listings` as the rows from `first_row` on, which must follow all earlier rows."""
        batch = self._encode_rows(listings.description, listings.title)
        if not len(batch.codes):
            return
        recent = self.recent_postings.with_rows(batch.codes, first_row + batch.row_indexes)
        if len(recent.tail_rows) > _MAX_RECENT_POSTINGS:
            self.postings = self.postings.with_rows(recent.tail_codes, recent.tail_rows)
            recent = create_empty_postings()
        self.recent_postings = recent

    @property
    def segments(self) -> tuple[Postings, Postings]:
        """The postings of disjoint sets of rows."""
        return self.postings, self.recent_postings

    def get_codes(self, terms: Sequence[str]) -> Keys:
        """Return the code of each of `terms`, or MISSING."""
        return self.encoder.codes.get(hash_ids(terms))

    def _encode_rows(self, descriptions: Objects, titles: Objects) -> RaggedArray:
        term_lists = map(extract_description_terms, descriptions, titles, strict=True)
        batch, terms = encode_term_lists(term_lists)
        codes = self.encoder.get_or_add_codes(hash_ids(terms)).astype(np.int32)
        return RaggedArray(batch.offsets, codes[batch.codes])


@kernel
def _scatter_rows(batch: RaggedArray, first_row: int, positions: Ints, rows: Ints) -> None:
    """Write each row of `batch` to `rows[positions[code]]` for its codes, advancing `positions`."""
    for row in range(len(batch.offsets) - 1):
        for code in batch.codes[batch.offsets[row] : batch.offsets[row + 1]]:
            rows[positions[code]] = first_row + row
            positions[code] += 1
