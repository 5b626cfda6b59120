"""Corrects a query's words against the terms of the index, so it needs no training."""

import math
from collections.abc import Sequence

from rapidfuzz.distance import OSA

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.cooccurrence import count_cooccurrences
from recommender.core.text.spelling import get_max_edit_distance
from recommender.core.text.word_lists import get_zipf_frequency, is_common_word

_MIN_ZIPF_GAIN = 1.0  # of a correction over a listed word: ten times as frequent
_MIN_LENGTH_FOR_CONTEXT_EDIT = 6  # from which the context may justify a second edit
_MAX_EDITS = 2
_MAX_SCORED_CANDIDATES = 6
_MAX_CONTEXT_WORDS = 4
# A candidate's score is the natural logarithm of its listing count, plus these.
_EDIT_SCORE = -4.0
_FIRST_LETTER_SCORE = -1.0
_CONTEXT_SCORE = 1.5  # times log(1 + titles shared), for each other word of the query


def find_correction(
    index: ListingIndex, word: str, context_codes: Sequence[int] = (), max_edits: int = _MAX_EDITS
) -> str | None:
    """Return the title term that `word` most probably misspells, or None.

    `context_codes` are the query's other terms. A common word is never corrected: a site without a
    "couch" must not offer a "coach". A rare word, or a distant correction, must fit the context.
    """
    if not get_max_edit_distance(word) or is_common_word(word, index.languages):
        return None
    if not context_codes:
        max_edits = min(max_edits, get_max_edit_distance(word))
    terms = index.term_cache.get_current(
        ("similar", word, max_edits), lambda: _find_candidates(index, word, max_edits)
    )
    codes = index.title_terms.get_codes(terms)
    candidates = [
        (math.log(count) + _score_edits(word, term), term, code)
        for term, code, count in zip(
            terms, codes.tolist(), index.count_listings(codes).tolist(), strict=True
        )
        if count
    ]
    scored = []
    for score, term, code in sorted(candidates, reverse=True)[:_MAX_SCORED_CANDIDATES]:
        context_fit = sum(
            math.log1p(count_cooccurrences(index, (code, other_code))[1])
            for other_code in context_codes[:_MAX_CONTEXT_WORDS]
        )
        is_distant = OSA.distance(word, term) > get_max_edit_distance(word)
        if context_fit or not (is_distant or (context_codes and get_zipf_frequency(word))):
            scored.append((score + _CONTEXT_SCORE * context_fit, term))
    return max(scored)[1] if scored else None


def _score_edits(word: str, term: str) -> float:
    return _EDIT_SCORE * OSA.distance(word, term) + _FIRST_LETTER_SCORE * (word[0] != term[0])


def _find_candidates(index: ListingIndex, word: str, max_edits: int) -> list[str]:
    zipf = get_zipf_frequency(word)
    if zipf or len(word) < _MIN_LENGTH_FOR_CONTEXT_EDIT:
        max_edits = 1
    terms = index.title_terms.terms
    similar = terms.get_strings(index.term_trigrams.find_similar(terms, word, max_edits))
    # A swap of the first two letters may leave a short word without a shared trigram.
    return [
        term
        for term in {*similar, word[1] + word[0] + word[2:]}
        if 0 < OSA.distance(word, term, score_cutoff=max_edits) <= max_edits
        and term.isalpha()
        and (not zipf or get_zipf_frequency(term) >= zipf + _MIN_ZIPF_GAIN)
    ]
