"""A forward and an inverted index over the terms of each row, such as title words or facets."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from recommender.core.structures.arrays import Ints, Keys
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_encoder import KeyEncoder
from recommender.core.structures.postings import Postings, create_empty_postings
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.string_array import StringArray

type EncodedTerms = tuple[RaggedArray, list[str]]  # each row's codes, and each code's term


def encode_term_lists(term_lists: Iterable[Iterable[str]]) -> EncodedTerms:
    """Return the codes of the distinct terms in each of `term_lists`, and the term of each code."""
    code_by_term: dict[str, int] = defaultdict(count().__next__)
    offsets = array("q", [0])
    codes = array("i")
    for terms in term_lists:
        codes.extend(map(code_by_term.__getitem__, dict.fromkeys(terms)))
        offsets.append(len(codes))
    return RaggedArray(np.array(offsets, np.int64), np.array(codes, np.int32)), list(code_by_term)


@dataclass
class TermIndex:
    """`row_terms` maps a row to its term codes, and `postings` maps a term code to its rows."""

    encoder: KeyEncoder = field(default_factory=KeyEncoder)
    terms: StringArray = field(default_factory=StringArray)  # by code
    offsets: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray.from_values(np.zeros(1, np.int64))
    )
    codes: GrowableArray[Ints] = field(default_factory=lambda: GrowableArray(np.zeros(0, np.int32)))
    postings: Postings = field(default_factory=create_empty_postings)

    @property
    def row_terms(self) -> RaggedArray:
        """The distinct term codes of each row, in order of first occurrence."""
        return RaggedArray(self.offsets.values, self.codes.values)

    def get_codes(self, terms: Sequence[str]) -> Keys:
        """Return the code of each of `terms`, or MISSING."""
        return self.encoder.codes.get(hash_ids(terms))

    def get_code(self, term: str) -> int:
        """Return the code of `term`, or MISSING."""
        return self.encoder.codes.get_one(hash_id(term))

    def get_or_add_codes(self, terms: Sequence[str]) -> Keys:
        """Return the code of each of `terms`, which must be distinct, adding those that are new."""
        old_count = len(self.encoder)
        codes = self.encoder.get_or_add_codes(hash_ids(terms))
        if len(self.encoder) > old_count:
            new_indexes = np.flatnonzero(codes >= old_count).tolist()
            self.terms.append([terms[index] for index in new_indexes])
        return codes

    def append_rows(self, encoded_terms: EncodedTerms, *, add_postings: bool) -> RaggedArray:
        """Append the rows of `encoded_terms`, and return them with this index's codes.

        Unless `add_postings`, the rows are left out of the inverted index.
        """
        batch, terms = encoded_terms
        codes = self.get_or_add_codes(terms).astype(np.int32)[batch.codes]
        if add_postings and len(codes):
            first_row = self.offsets.size - 1
            self.postings = self.postings.with_rows(codes, first_row + batch.row_indexes)
        self.offsets.append(batch.offsets[1:] + self.codes.size)
        self.codes.append(codes)
        return RaggedArray(batch.offsets, codes)

    def merge_tail(self) -> None:
        """Make all rows so far the shared base. Call it once, at the end of a build."""
        self.encoder.codes.merge_tail()
        self.postings = self.postings.with_tail_as_base()
