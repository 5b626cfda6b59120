"""Finds the index's terms that match one word: spellings, inflections and compounds."""

import re
from collections.abc import Iterator
from itertools import combinations
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.compounds import get_compound_weight
from recommender.core.query.concepts import Form, FormKind
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.trigram_index import MIN_FRAGMENT_BYTES
from recommender.core.text.consonant_gradation import FINNISH, get_graded_form
from recommender.core.text.languages import COMPOUNDING_LANGUAGES
from recommender.core.text.measurements import UNITS, generate_number_spellings, split_measurement
from recommender.core.text.regional_spellings import generate_regional_spellings
from recommender.core.text.stemming import (
    ENGLISH,
    generate_inflections,
    generate_participle_variants,
    stem_word,
)
from recommender.core.text.word_lists import COMMON_ZIPF, get_zipf_frequency

SPELLING_WEIGHT = 0.95
INFLECTION_WEIGHT = 0.85
_PARTICIPLE_WEIGHT = 0.5  # "mounted" for "mount"
_ADDED_UNIT_WEIGHT = 0.7  # "36in" for "36"
_DROPPED_UNIT_WEIGHT = 0.5
_MODEL_NUMBER_PART_WEIGHT = 0.6  # "iphone13" for "iphone"

_MAX_ENDING_BYTES = 4  # of an inflection, after the stem
# The terms examined for one word: the most frequent, and the newest.
_MAX_FREQUENT_CANDIDATES = 150
_MAX_NEW_CANDIDATES = 50
_MAX_ACRONYM_LENGTH = 4
_MAX_AMBIGUOUS_LENGTH = 5  # up to which "poet" and "pot" may be different English words
_MAX_UMLAUT_POSITIONS = 6
_DIGRAPH = re.compile(r"(?<=[aou])e|(?<=a)a")
_DIMENSION = re.compile(r"([\d./-]+)x([\d./-]+)")

type _Candidate = tuple[str, float, FormKind]


class _WordMatches(NamedTuple):
    forms: list[Form]
    variants: dict[str, float]


def find_word_forms(index: ListingIndex, word: str) -> list[Form]:
    """Return the single terms of `index` that match `word`, whether or not a listing has them."""
    return index.term_cache.get_current(("word", word), lambda: _match_word(index, word)).forms


def find_word_variants(index: ListingIndex, word: str) -> dict[str, float]:
    """Return the weight of each term that would match `word`, whether or not `index` has it."""
    return index.term_cache.get_current(("word", word), lambda: _match_word(index, word)).variants


def is_dimension(term: str) -> bool:
    return "x" in term and bool(_DIMENSION.fullmatch(term))


def _match_word(index: ListingIndex, word: str) -> _WordMatches:
    term_count = len(index.title_terms.terms)
    scanned_count, candidates, keys = index.term_cache.get_durable(
        ("candidates", word, index.languages), lambda: _scan_terms(index, word)
    )
    if scanned_count < term_count and (
        new_candidates := list(_find_containing_terms(index, word, scanned_count))
    ):
        candidates, keys = _sort_candidates([*candidates, *new_candidates])
    codes = index.title_terms.encoder.codes.get(keys).tolist()
    forms = [
        Form((code,), weight, kind)
        for code, (_, weight, kind) in zip(codes, candidates, strict=True)
        if code != MISSING
    ]
    return _WordMatches(forms, {term: weight for term, weight, _ in candidates})


def _scan_terms(index: ListingIndex, word: str) -> tuple[int, list[_Candidate], Keys]:
    """Return the number of terms in `index`, and the candidates for `word` with their keys."""
    candidates: list[_Candidate] = [(word, 1.0, FormKind.EXACT)]
    if measurement := split_measurement(word):
        candidates += _generate_quantities(*measurement)
    elif dimension := _DIMENSION.fullmatch(word):
        candidates.append((f"{dimension[2]}x{dimension[1]}", INFLECTION_WEIGHT, FormKind.SPELLING))
    elif word.isascii() or word.isalpha():
        candidates += _generate_variants(word)
    candidates += _find_containing_terms(index, word, first_code=0)
    return len(index.title_terms.terms), *_sort_candidates(candidates)


def _sort_candidates(candidates: list[_Candidate]) -> tuple[list[_Candidate], Keys]:
    """Return the best candidate for each term, by descending weight, and the terms' keys."""
    best_by_term: dict[str, _Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: (-candidate[1], candidate[0])):
        best_by_term.setdefault(candidate[0], candidate)
    return list(best_by_term.values()), hash_ids(best_by_term)


def _generate_quantities(number: str, unit: str) -> Iterator[_Candidate]:
    for spelling in (number, *generate_number_spellings(number)):
        yield spelling + unit, SPELLING_WEIGHT, FormKind.SPELLING
    if unit:
        yield number, _DROPPED_UNIT_WEIGHT, FormKind.PARTIAL
    else:
        yield from ((number + each, _ADDED_UNIT_WEIGHT, FormKind.PARTIAL) for each in UNITS)


def _generate_variants(word: str) -> Iterator[_Candidate]:
    """Yield the spellings and English inflections of `word`, which need no look-up."""
    yield word.replace("&", ""), SPELLING_WEIGHT, FormKind.SPELLING
    if not word.isalpha():
        return
    if len(word) <= _MAX_ACRONYM_LENGTH:
        for position in range(1, len(word)):
            yield f"{word[:position]}&{word[position:]}", INFLECTION_WEIGHT, FormKind.SPELLING
    for spelling in _generate_umlaut_spellings(word):
        yield spelling, SPELLING_WEIGHT, FormKind.SPELLING
    stem = stem_word(word)
    for spelling in generate_regional_spellings(word):
        yield spelling, SPELLING_WEIGHT, FormKind.SPELLING
    for inflection in generate_inflections(stem, ENGLISH):
        yield inflection, INFLECTION_WEIGHT, FormKind.INFLECTION
    for variant in generate_participle_variants(stem):
        yield variant, _PARTICIPLE_WEIGHT, FormKind.INFLECTION


def _generate_umlaut_spellings(word: str) -> list[str]:
    """Return `word` with its umlauts spelt out, or the reverse. Terms have lost their accents.

    >>> "marklin" in _generate_umlaut_spellings("maerklin")
    True
    >>> "tuerschloesser" in _generate_umlaut_spellings("turschlosser")
    True
    >>> "poet" in _generate_umlaut_spellings("pot")
    False
    """
    spellings = [_DIGRAPH.sub("", word)]
    spellings += [word[: each.start()] + word[each.end() :] for each in _DIGRAPH.finditer(word)]
    ends = [each.end() for each in re.finditer("[aou]", word)][:_MAX_UMLAUT_POSITIONS]
    spellings += [f"{word[:end]}e{word[end:]}" for end in ends]
    spellings += [f"{word[:end]}a{word[end:]}" for end in ends if word[end - 1] == "a"]
    spellings += [f"{word[:i]}e{word[i:j]}e{word[j:]}" for i, j in combinations(ends, 2)]
    if len(word) <= _MAX_AMBIGUOUS_LENGTH and get_zipf_frequency(word) >= COMMON_ZIPF:
        return [spelling for spelling in spellings if not get_zipf_frequency(spelling)]
    return spellings


def _find_containing_terms(index: ListingIndex, word: str, first_code: int) -> Iterator[_Candidate]:
    """Yield the inflections in languages other than English, and the compounds, of `word`.

    Only the terms from `first_code` on are examined.
    """
    if not word.isalnum() or word in index.filler_words:
        return
    languages = set(index.languages)
    if not get_zipf_frequency(word):  # a few titles may be too few to show their language
        languages.update(COMPOUNDING_LANGUAGES if index.is_small else ())
    spellings = {word, _DIGRAPH.sub("", word)} if not get_zipf_frequency(word) else {word}
    for spelling in sorted(spellings):
        stems = {language: stem_word(spelling, language) for language in languages}
        fragment = commonprefix([spelling, *stems.values()])  # noqa: RUF071 - not paths
        if len(fragment.encode()) < MIN_FRAGMENT_BYTES:
            fragment = spelling
        for term in _select_candidates(index, fragment, first_code):
            if candidate := _classify_term(index, spelling, stems, fragment, term):
                yield candidate
    if FINNISH in languages and (graded := get_graded_form(word)):
        # Not stemmed: "matot", the plural of "matto", has the stem of "mato".
        for term in _select_candidates(index, graded, first_code):
            if candidate := _classify_term(index, graded, {}, graded, term):
                yield candidate


def _select_candidates(index: ListingIndex, fragment: str, first_code: int) -> list[str]:
    terms = index.title_terms.terms
    codes = index.term_trigrams.find_containing(terms, fragment, _MAX_ENDING_BYTES)
    codes = codes[codes.searchsorted(first_code) :]
    if len(codes) > _MAX_FREQUENT_CANDIDATES + _MAX_NEW_CANDIDATES:
        frequent = np.argsort(-index.count_listings(codes), kind="stable")
        codes = np.union1d(codes[frequent[:_MAX_FREQUENT_CANDIDATES]], codes[-_MAX_NEW_CANDIDATES:])
    return terms.get_strings(codes)


def _classify_term(
    index: ListingIndex, word: str, stems: dict[str, str], fragment: str, term: str
) -> _Candidate | None:
    """Return how `term`, which contains `fragment`, matches `word`. `stems` is by language."""

    def is_inflection(text: str) -> bool:
        return text == word or any(stem_word(text, each) == stem for each, stem in stems.items())

    if not (term.isalpha() and word.isalpha()):
        is_part = word in re.findall(r"[\d./]+|[^\d./]+", term) and not is_dimension(term)
        return (term, _MODEL_NUMBER_PART_WEIGHT, FormKind.PARTIAL) if is_part else None
    if is_inflection(term):
        # The German stemmer would conflate "ring" and "ringer" on a site that also has English.
        is_english_pair = min(map(get_zipf_frequency, (word, term))) >= COMMON_ZIPF
        weight = _PARTICIPLE_WEIGHT if is_english_pair else INFLECTION_WEIGHT
        return term, weight, FormKind.INFLECTION
    start = term.rfind(fragment)
    if start > 0 and is_inflection(term[start:]):
        weight = get_compound_weight(index, term[:start], term[start:], matches_head=True)
    elif term.startswith(word):
        weight = get_compound_weight(index, word, term[len(word) :], matches_head=False)
    else:
        weight = 0.0
    return (term, weight, FormKind.PARTIAL) if weight else None
