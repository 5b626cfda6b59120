"""Tokenizes each distinct title once, for all the models and indexes of one training."""

import numpy as np

from recommender.core.structures.arrays import Objects
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_encoder import KeyEncoder
from recommender.core.structures.progress import iter_batch_slices
from recommender.core.structures.term_index import EncodedTerms, TermIndex, encode_term_lists
from recommender.core.text.tokenizer import tokenize_text

_BATCH_SIZE = 100_000  # titles


def encode_titles(titles: Objects) -> EncodedTerms:
    """Return the distinct terms of each of `titles`, coded in order of first occurrence."""
    return encode_term_lists(map(tokenize_text, titles))


class TitleCache:
    def __init__(self) -> None:
        self._row_encoder = KeyEncoder()  # of the titles' hashes
        self._terms = TermIndex()

    def encode_titles(self, titles: Objects) -> EncodedTerms:
        """Return what the function `encode_titles` does."""
        rows = np.empty(len(titles), np.int64)
        for batch in iter_batch_slices(len(titles), _BATCH_SIZE, "titles"):
            cached_count = len(self._row_encoder)
            rows[batch] = self._row_encoder.get_or_add_codes(hash_ids(titles[batch]))
            uncached = np.flatnonzero(rows[batch] >= cached_count)
            uncached = uncached[np.unique(rows[batch][uncached], return_index=True)[1]]
            self._terms.append_rows(encode_titles(titles[batch][uncached]), add_postings=False)

        encoded = self._terms.row_terms.take_rows(rows)
        code_count = len(encoded.codes)
        first_indexes = np.full(len(self._terms.terms), code_count, np.uint32)
        np.minimum.at(first_indexes, encoded.codes, np.arange(code_count, dtype=np.uint32))
        order = np.argsort(first_indexes)
        used_codes = order[: np.count_nonzero(first_indexes < code_count)]
        return encoded.remap_codes(np.argsort(order)), self._terms.terms.get_strings(used_codes)
