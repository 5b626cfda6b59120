"""Finds the seed's terms that a title lacks in the listing's other fields."""

from functools import lru_cache

import numpy as np

from recommender.core.alternatives.analysis.features import Feature
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.postings import (
    Postings,
    find_lower_bound,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.text.tokenizer import tokenize_text

# The strength of a match in each field, where the title has 1.
_DESCRIPTION_STRENGTH = 0.3
_ATTRIBUTE_STRENGTH = 0.35
_CATEGORY_NAME_STRENGTH = 0.25
_CACHE_SIZE = 10_000


def match_other_fields(
    index: ListingIndex, terms: list[Feature], rows: Ints, is_missing: Mask
) -> Floats:
    """Return the strength of each of `terms` in the best field of each of `rows`.

    The result has the shape of `is_missing`, (rows, terms), and is 0 wherever that is false.
    """
    term_by_key = {key: position for position, term in enumerate(terms) for key in term.form_keys}
    categories = index.content.category[rows].tolist()
    mask_by_category = dict.fromkeys(categories, 0)
    for category in mask_by_category:
        for key in _hash_name_terms(index.taxonomy.get_name(category)) & term_by_key.keys():
            mask_by_category[category] |= 1 << term_by_key[key]
    form_keys = np.fromiter(term_by_key, np.int64)
    form_terms = np.fromiter(term_by_key.values(), np.int64)
    category_masks = np.array([mask_by_category[category] for category in categories], np.int64)
    strengths = _match_category_names(category_masks, is_missing)
    description_codes = index.descriptions.encoder.codes.get(form_keys)
    for postings in index.descriptions.segments:
        _match_descriptions(postings, description_codes, form_terms, rows, is_missing, strengths)
    attribute_codes = index.facet_terms.encoder.codes.get(form_keys)
    if np.count_nonzero(attribute_codes != MISSING):
        facets = index.facets.row_terms.take_rows(rows)
        facet_terms = index.facet_terms.row_terms
        _match_attributes(facets, facet_terms, attribute_codes, form_terms, strengths)
        strengths *= is_missing
    return strengths


@lru_cache(_CACHE_SIZE)
def _hash_name_terms(name: str) -> frozenset[int]:
    return frozenset(hash_ids(tokenize_text(name)).tolist())


@kernel
def _match_category_names(category_masks: Ints, is_missing: Mask) -> Floats:
    """Bit i of a row's `category_masks` is set if its category's name has term i."""
    strengths = np.zeros(is_missing.shape)
    for candidate, mask in enumerate(category_masks):
        for term in range(is_missing.shape[1]):
            if mask >> term & 1 and is_missing[candidate, term]:
                strengths[candidate, term] = _CATEGORY_NAME_STRENGTH
    return strengths


@kernel
def _match_descriptions(
    postings: Postings,
    form_codes: Ints,
    form_terms: Ints,
    rows: Ints,
    is_missing: Mask,
    strengths: Floats,
) -> None:
    for form, code in enumerate(form_codes):
        term = form_terms[form]
        for term_rows in (get_base_rows(postings, code), get_tail_rows(postings, code)):
            for candidate in range(len(rows) if len(term_rows) else 0):
                if is_missing[candidate, term]:
                    position = find_lower_bound(term_rows, rows[candidate])
                    if position < len(term_rows) and term_rows[position] == rows[candidate]:
                        strengths[candidate, term] = _DESCRIPTION_STRENGTH


@kernel
def _match_attributes(
    facets: RaggedArray,
    facet_terms: RaggedArray,
    form_codes: Ints,
    form_terms: Ints,
    strengths: Floats,
) -> None:
    for form, code in enumerate(form_codes):
        for candidate in range(len(strengths) if code != MISSING else 0):
            for facet in facets.codes[facets.offsets[candidate] : facets.offsets[candidate + 1]]:
                for position in range(facet_terms.offsets[facet], facet_terms.offsets[facet + 1]):
                    if facet_terms.codes[position] == code:
                        strengths[candidate, form_terms[form]] = _ATTRIBUTE_STRENGTH
