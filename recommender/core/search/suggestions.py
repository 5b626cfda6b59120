"""Completes a prefix from the titles of live listings, and checks logged queries against them."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import tokenize_query
from recommender.core.query.word_forms import is_dimension
from recommender.core.search.query_plan import build_search_plan
from recommender.core.search.retrieval import PostingsScan
from recommender.core.search.title_sampling import sample_title_rows
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.top_k import select_top_indexes

_MAX_COMPLETIONS = 30  # of a first word; the most frequent
_SAMPLE_SIZE = 500  # titles
_MIN_PHRASE_SELLERS = 2
_FIRST_UNSPACED_CHARACTER = "\u0e00"  # Thai


class TitlePhrase(NamedTuple):
    terms: list[str]
    example_key: int  # of a listing whose title has them


def find_match_key(index: ListingIndex, query: str, allowed: Mask) -> int | None:
    """Return the key of an `allowed` listing with every word of `query`, uncorrected, or None."""
    if terms := tokenize_query(query):  # most queries need no analysis
        rows = index.title_terms.postings.intersect_rows(
            index.title_terms.get_codes(terms).tolist()
        )
        if len(rows := rows[allowed[rows]]):
            return int(index.content.key[rows[-1]])
    plan = build_search_plan(index, None, query)
    if plan.corrected_query or not plan.concepts:
        return None
    rows = PostingsScan(index, plan, allowed).find_matches(plan.concept_mask, 1 << plan.head).rows
    return int(index.content.key[rows[-1]]) if len(rows) else None


def complete_from_titles(
    index: ListingIndex, prefix: str, allowed: Mask, count: int
) -> list[TitlePhrase]:
    """Return up to `count` phrases of `allowed` titles that complete `prefix`, by seller count.

    Each completes the last word of `prefix`, and may add the word that follows it in titles.
    """
    words = tokenize_query(prefix)
    if not words:
        return []
    fragment = "" if prefix[-1].isspace() else words.pop()
    title_terms = index.title_terms
    word_codes = title_terms.get_codes(words)
    if MISSING in word_codes:
        return []
    rows = _sample_rows(index, word_codes, fragment, allowed)
    titles = title_terms.row_terms.take_rows(rows)
    codes = titles.codes.astype(np.int64)
    title_indexes = titles.row_indexes  # unlike `rows`, these differ for a row that is repeated
    filler_codes = index.term_cache.get_current(
        "filler codes", lambda: title_terms.get_codes(list(index.filler_words))
    )
    filler_codes = filler_codes[filler_codes != title_terms.get_codes([fragment])]
    is_content = ~np.isin(codes, np.concatenate([filler_codes, word_codes]), kind="table")
    is_completion = is_content & title_terms.terms.match_prefix(codes, fragment)
    is_same_title = title_indexes[1:] == title_indexes[:-1]
    if words and len(codes):
        is_adjacent = np.append(False, is_same_title & (codes[:-1] == word_codes[-1]))
        if (is_completion & is_adjacent).any():
            is_completion &= is_adjacent
    starts_pair = is_completion[:-1] & is_same_title & is_content[1:]

    # A phrase is a term code, with 1 + the next term's code in its upper half.
    singles = np.flatnonzero(is_completion)
    pairs = np.flatnonzero(starts_pair)
    positions = np.concatenate([singles, pairs])
    phrases = np.concatenate([codes[singles], codes[pairs] | codes[pairs + 1] + 1 << 32])
    phrase_rows = rows[title_indexes[positions]]
    sellers = index.content.seller[phrase_rows]
    sources = np.where(sellers == MISSING, index.content.key[phrase_rows], sellers)
    _, distinct = np.unique(combine_hashes(phrases, sources), return_index=True)
    phrases, firsts, seller_counts = np.unique(
        phrases[distinct], return_index=True, return_counts=True
    )
    example_keys = index.content.key[phrase_rows[distinct[firsts]]]

    results: list[TitlePhrase] = []
    for position in np.argsort(-seller_counts, kind="stable"):
        following, code = divmod(phrases.item(position), 1 << 32)
        if following and seller_counts[position] < _MIN_PHRASE_SELLERS:
            continue
        terms = title_terms.terms.get_strings(
            np.array([code, following - 1][: 1 + bool(following)])
        )
        if not following or not any(map(_may_overlap, terms)):
            results.append(TitlePhrase([*words, *terms], example_keys.item(position)))
        if len(results) == count:
            break
    return results


def _may_overlap(term: str) -> bool:
    """Return whether `term` may repeat its neighbor, as "8x10" or a character bigram does."""
    return term >= _FIRST_UNSPACED_CHARACTER or is_dimension(term)


def _sample_rows(index: ListingIndex, word_codes: Keys, fragment: str, allowed: Mask) -> Ints:
    """Sample the `allowed` rows with all `word_codes` and a term that starts with `fragment`."""
    codes = None
    if fragment:
        codes = index.term_trigrams.find_prefixed(index.title_terms.terms, fragment)
        if not len(word_codes) and len(codes) > _MAX_COMPLETIONS:
            counts = index.count_listings(codes).astype(np.float32)
            codes = codes[select_top_indexes(counts, _MAX_COMPLETIONS)]
    return sample_title_rows(index, word_codes, codes, allowed, _SAMPLE_SIZE)
