"""Encodes the queries of a user's history as bags of term codes, like titles."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import analyze_query, generate_joins, tokenize_query
from recommender.core.query.concepts import Concept, FormKind
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array

_MAX_PARTIAL_FORMS = 3  # compounds that stand in for a word which no title has alone
_CACHE_SIZE = 4096  # queries; each list of a session reads the same latest ones


def encode_queries(index: ListingIndex, queries: Sequence[str]) -> RaggedArray:
    """Return the distinct term codes of each of `queries`, after spelling correction.

    A term that matches nothing gets a temporary code, above all of the index's.
    """
    parsed_queries = [_parse_query(query) for query in queries]
    all_keys = np.array([key for _, keys in parsed_queries for key in keys], np.int64)
    all_codes = index.title_terms.encoder.codes.get(all_keys)
    is_used = (index.count_listings(all_codes) > 0).tolist()
    codes = all_codes.tolist()

    temporary_codes: dict[str, int] = {}
    rows: list[list[int]] = []
    bounds = pairwise([0, *accumulate(len(keys) for _, keys in parsed_queries)])
    for query, (terms, _), (start, stop) in zip(queries, parsed_queries, bounds, strict=True):
        if all(is_used[start : start + len(terms)]) and not any(index.synonyms.find_matches(terms)):
            # Most queries need no analysis.
            row = [codes[position] for position in range(start, stop) if is_used[position]]
        else:
            row = []
            for concept in analyze_query(index, query).concepts:
                row += _select_codes(concept) or [
                    _get_unmatched_code(index, concept.term, temporary_codes)
                ]
        rows.append(list(dict.fromkeys(row)))
    return build_ragged_array(rows)


@lru_cache(_CACHE_SIZE)
def _parse_query(query: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Return the terms of `query`, and the keys of those terms and then of their joins."""
    terms = tuple(tokenize_query(query))
    joins = (word for _, word in generate_joins(terms))
    return terms, tuple(map(hash_id, (*terms, *joins)))


def _select_codes(concept: Concept) -> list[int]:
    """Return the codes of the best form, its other spellings and its best synonym."""
    forms = concept.forms
    if not forms:
        return []
    selected = list(forms[: _MAX_PARTIAL_FORMS if forms[0].kind == FormKind.PARTIAL else 1])
    selected += [form for form in forms if form.kind == FormKind.SPELLING][:1]
    selected += [form for form in forms if form.kind == FormKind.SYNONYM][:_MAX_PARTIAL_FORMS]
    return [code for form in selected for code in form.codes]


def _get_unmatched_code(index: ListingIndex, term: str, temporary_codes: dict[str, int]) -> int:
    """A term without live listings may still have a code, and a learned vector."""
    if (code := int(index.title_terms.get_codes([term])[0])) >= 0:
        return code
    return temporary_codes.setdefault(term, len(index.title_terms.encoder) + len(temporary_codes))
