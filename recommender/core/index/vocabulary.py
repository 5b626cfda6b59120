"""The terms that a model knows, and their inverse document frequencies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.ragged_array import RaggedArray, drop_negative_codes
from recommender.core.structures.string_array import StringArray


@dataclass(frozen=True)
class Vocabulary:
    terms: StringArray = field(default_factory=StringArray)  # by code
    # Shape (len(terms) + 1,). The last weight applies to every unknown term, which counts as rare.
    idf: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    tokenizer_version: int = 1  # that of the terms; release 0.1.0 did not store it

    def __len__(self) -> int:
        return len(self.idf) - 1

    def get_idf(self, codes: Ints) -> Floats:
        """Return the weight of each of the term `codes`, which may be outside the vocabulary."""
        return self.idf.take(codes, mode="clip")

    def with_weights(self, idf_by_term: Mapping[str, float]) -> Vocabulary:
        """Return a copy with `idf_by_term`. New terms are appended, so every code stays valid."""
        terms = self.terms.to_list()
        known_terms = set(terms)
        terms += sorted(idf_by_term.keys() - known_terms)
        idf = np.pad(self.idf, (0, len(terms) - len(self)), "edge")
        for code, term in enumerate(terms):
            if term in idf_by_term:
                idf[code] = idf_by_term[term]
        term_array = StringArray()
        term_array.append(terms)
        return replace(self, terms=term_array, idf=idf)

    def drop_fillers(self, texts: RaggedArray) -> RaggedArray:
        """Return `texts` without the terms whose weight is 0."""
        return _drop_fillers(texts, self.idf)

    def compute_inverse_norms(self, texts: RaggedArray) -> Floats:
        """Return 1 / the L2 norm of the TF-IDF vector of each of `texts`; 0 for an empty one."""
        return compute_inverse_norms(texts.offsets, texts.codes, self.idf)

    def compute_unit_weights(self, texts: RaggedArray) -> Floats:
        """Return the L2-normalized TF-IDF vectors of `texts`, parallel to `texts.codes`."""
        return _compute_unit_weights(texts.offsets, texts.codes, self.idf)


@jit_inline
def get_term_idf(idf: Floats, code: int) -> np.float32:
    """`Vocabulary.get_idf` for one `code`, in a kernel."""
    weight: np.float32 = idf[min(code, len(idf) - 1)]
    return weight


@kernel
def compute_inverse_norms(offsets: Ints, codes: Ints, idf: Floats) -> Floats:
    """The kernel of `Vocabulary.compute_inverse_norms`."""
    inverse_norms = np.zeros(len(offsets) - 1, np.float32)
    for text in range(len(inverse_norms)):
        squared_norm = 0.0
        for index in range(offsets[text], offsets[text + 1]):
            squared_norm += float(get_term_idf(idf, codes[index])) ** 2
        if squared_norm:
            inverse_norms[text] = 1 / np.sqrt(squared_norm)
    return inverse_norms


@kernel
def _drop_fillers(texts: RaggedArray, idf: Floats) -> RaggedArray:
    codes = np.empty(len(texts.codes), np.int32)
    for index, code in enumerate(texts.codes):
        codes[index] = code if get_term_idf(idf, code) else -1
    return drop_negative_codes(texts.offsets, codes)


@kernel
def _compute_unit_weights(offsets: Ints, codes: Ints, idf: Floats) -> Floats:
    weights = np.empty(len(codes), np.float32)
    for text, inverse_norm in enumerate(compute_inverse_norms(offsets, codes, idf)):
        for index in range(offsets[text], offsets[text + 1]):
            weights[index] = get_term_idf(idf, codes[index]) * inverse_norm
    return weights
