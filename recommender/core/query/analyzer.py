"""Analyzes a query into concepts, each with the forms in which the index's listings have it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.concepts import AnalyzedQuery, Concept, Form, FormKind
from recommender.core.query.cooccurrence import count_cooccurrences
from recommender.core.query.corrections import find_correction
from recommender.core.query.splitting import find_head_form, find_split_forms
from recommender.core.query.word_forms import (
    SPELLING_WEIGHT,
    find_word_forms,
    find_word_variants,
    is_dimension,
)
from recommender.core.structures.key_map import MISSING
from recommender.core.text.languages import NAME_WORDS
from recommender.core.text.spelling import is_strict_misspelling
from recommender.core.text.stemming import stem_word
from recommender.core.text.synonyms import Phrase
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.text.word_lists import is_common_word

MAX_QUERY_LENGTH = 500  # characters; the rest is ignored
MAX_QUERY_TERMS = 40
_MAX_JOINED_TERMS = 3
_PHRASE_LENGTH = 3  # terms
_MAX_SYNONYM_FORMS = 8  # combinations of the inflections of one synonym's words
_SYNONYM_WEIGHT = 0.9
_DIMENSION_WEIGHT = 0.5  # its two numbers are concepts too
# A word that sellers misspell too also finds a correction with this many times its listings.
_MIN_CORRECTION_RATIO = 5
_UNCONFIRMED_CORRECTION_WEIGHT = 0.7
_WORD = re.compile(r"[^\W\d]+")

type _SpanForm = tuple[range, Form]


class _Phrases(NamedTuple):
    """What runs of a query's terms may stand for, each with the positions of its run."""

    joins: list[tuple[range, str]]
    synonyms: list[tuple[range, Phrase]]


def tokenize_query(query: str) -> list[str]:
    return tokenize_text(query[:MAX_QUERY_LENGTH])[:MAX_QUERY_TERMS]


def analyze_query(index: ListingIndex, query: str) -> AnalyzedQuery:
    """Return the concepts of `query`. A word that matches no listing is corrected if possible."""
    terms = tokenize_query(query)
    phrases = _find_phrases(index, terms)
    forms = _find_forms(index, terms, phrases)
    if corrections := _find_corrections(index, terms, forms):
        terms = [corrections.get(term, term) for term in terms]
        phrases = _find_phrases(index, terms)
        forms = _find_forms(index, terms, phrases)

    variants = _find_variants(index, terms, phrases)
    concept_by_term: dict[str, Concept] = {}
    weights = _compute_weights(index, terms, query)
    for term, weight, term_forms in zip(terms, weights, forms, strict=True):
        if earlier := concept_by_term.get(term):
            weight = max(weight, earlier.weight)  # noqa: PLW2901
            term_forms.extend(earlier.forms)
        elif weight:
            term_forms.extend(_find_fallback_forms(index, term, term_forms))
        merged_forms = _merge_forms(term_forms)
        concept_by_term[term] = Concept(term, weight, merged_forms, variants[term])
    corrected_text = _replace_words(query[:MAX_QUERY_LENGTH], corrections) if corrections else None
    return AnalyzedQuery(corrected_text, list(concept_by_term.values()))


def generate_joins(terms: Sequence[str]) -> Iterator[tuple[range, str]]:
    """Yield the positions and the concatenation of adjacent `terms` that may be one word.

    >>> [joined for _, joined in generate_joins(["game", "boy", "1", "2"])]
    ['gameboy', 'gameboy1', 'boy1']
    """
    for start, first in enumerate(terms):
        joined = first
        for stop in range(start + 1, min(start + _MAX_JOINED_TERMS, len(terms))):
            if joined[-1].isdigit() and terms[stop][0].isdigit():
                break
            joined += terms[stop]
            if stem_word(joined) != stem_word(first):  # "size s" is not "sizes"
                yield range(start, stop + 1), joined


def _find_phrases(index: ListingIndex, terms: list[str]) -> _Phrases:
    return _Phrases(list(generate_joins(terms)), list(index.synonyms.find_matches(terms)))


def _find_forms(index: ListingIndex, terms: list[str], phrases: _Phrases) -> list[list[Form]]:
    """Return the forms of each of `terms` that some listing has."""
    forms = [find_word_forms(index, term) + find_split_forms(index, term) for term in terms]
    joined_forms = _find_joined_forms(index, terms, phrases)
    for span, form in (*joined_forms, *_find_synonym_forms(index, phrases)):
        for position in span:
            forms[position].append(form)
    codes = list({code for term_forms in forms for form in term_forms for code in form.codes})
    counts = index.count_listings(np.array(codes, np.int64)).tolist()
    unused_codes = {code for code, count in zip(codes, counts, strict=True) if not count}
    return [[form for form in each if unused_codes.isdisjoint(form.codes)] for each in forms]


def _find_corrections(
    index: ListingIndex, terms: list[str], forms: list[list[Form]]
) -> dict[str, str]:
    """Return a correction for each of `terms` that needs one. `forms` is parallel to `terms`."""
    corrections = {}
    context_codes = [
        term_forms[0].codes[0]
        for term, term_forms in zip(terms, forms, strict=True)
        if term_forms and term_forms[0].kind != FormKind.PARTIAL and term not in index.filler_words
    ]
    for term, term_forms in zip(terms, forms, strict=True):
        if term in index.filler_words or any(form.kind != FormKind.PARTIAL for form in term_forms):
            continue
        correction = find_correction(index, term, context_codes)
        # A word that a compound ends with is spelled correctly; one that it starts with may not be.
        if not correction or (term_forms and not correction.startswith(term)):
            continue
        if not index.has_other_field_term([term, stem_word(term), term + "s"]):
            corrections[term] = correction
    return corrections


def _find_joined_forms(
    index: ListingIndex, terms: list[str], phrases: _Phrases
) -> Iterator[_SpanForm]:
    spellings = [
        (span, spelling)
        for span, joined in phrases.joins
        for spelling in {joined, stem_word(joined), joined + "s"}
    ]
    for start in range(len(terms) - 1):  # "h & m", "b and o", and German linking letters
        left, right = terms[start : start + 2]
        spellings += [(range(start, start + 2), f"{left}{link}{right}") for link in "&sn"]
        if right == "and" and start + 2 < len(terms):
            spellings.append((range(start, start + 3), f"{left}&{terms[start + 2]}"))
    codes = index.title_terms.get_codes([spelling for _, spelling in spellings]).tolist()
    for (span, spelling), code in zip(spellings, codes, strict=True):
        if code >= 0 and spelling not in index.filler_words:
            yield span, Form((code,), SPELLING_WEIGHT, FormKind.SPELLING)


def _find_synonym_forms(index: ListingIndex, phrases: _Phrases) -> Iterator[_SpanForm]:
    for span, phrase in phrases.synonyms:
        words = [word for word in phrase if word not in index.filler_words] or phrase
        alternatives = [find_word_forms(index, word) for word in words]
        combinations: list[tuple[Form, ...]]
        if len(words) == 1:
            combinations = [(form,) for form in alternatives[0] + find_split_forms(index, words[0])]
        else:
            combinations = [(form,) for form in find_word_forms(index, "".join(phrase))]
            combinations += list(islice(product(*alternatives), _MAX_SYNONYM_FORMS))
        for parts in combinations:
            codes = tuple(dict.fromkeys(code for part in parts for code in part.codes))
            weight = _SYNONYM_WEIGHT * min(part.weight for part in parts)
            yield span, Form(codes, weight, FormKind.SYNONYM)


def _find_variants(
    index: ListingIndex, terms: list[str], phrases: _Phrases
) -> dict[str, dict[str, float]]:
    """Return the single terms that match each of `terms`: synonyms, joins and its own variants."""
    variants: dict[str, dict[str, float]] = {term: {} for term in terms}
    for span, phrase in phrases.synonyms:
        for variant, weight in find_word_variants(index, "".join(phrase)).items():
            for position in span:
                variants[terms[position]][variant] = _SYNONYM_WEIGHT * weight
    for span, joined in phrases.joins:
        for position in span:
            variants[terms[position]][joined] = SPELLING_WEIGHT
    return {term: each | find_word_variants(index, term) for term, each in variants.items()}


def _find_fallback_forms(index: ListingIndex, term: str, forms: list[Form]) -> list[Form]:
    """Return a compound's head if there are no `forms`, or else a far more frequent spelling."""
    if not forms:
        return find_head_form(index, term)
    if is_common_word(term, index.languages):
        return []
    correction = index.term_cache.get_durable(
        ("spelling", term), lambda: find_correction(index, term, max_edits=1)
    )
    if not correction or not is_strict_misspelling(term, correction):
        return []
    code = int(index.title_terms.get_codes([correction])[0])
    counts = index.count_listings(np.array([code, *(form.codes[0] for form in forms)]))
    if counts[0] < _MIN_CORRECTION_RATIO * counts[1:].sum():
        return []
    return [Form((code,), _UNCONFIRMED_CORRECTION_WEIGHT, FormKind.PARTIAL)]


def _merge_forms(forms: list[Form]) -> tuple[Form, ...]:
    """Sort `forms` by descending weight, and keep the first with each set of codes."""
    form_by_codes: dict[tuple[int, ...], Form] = {}
    for form in sorted(forms, key=lambda form: -form.weight):
        form_by_codes.setdefault(form.codes, form)
    return tuple(form_by_codes.values())


def _compute_weights(index: ListingIndex, terms: list[str], query: str) -> list[float]:
    """Weigh filler 0, unless the query has nothing else or uses it as a name."""
    fillers = index.filler_words
    if fillers.issuperset(terms):
        return [1.0] * len(terms)
    words = _WORD.findall(query[:MAX_QUERY_LENGTH])
    acronyms = set() if query.isupper() else {word.lower() for word in words[1:] if word.isupper()}
    weights = []
    for position, term in enumerate(terms):
        # "vitamin a", unlike "a lamp" and "lamp for a desk"
        is_label = len(term) == 1 and (
            (position > 0 and terms[position - 1] not in fillers)
            or (term in fillers and _starts_title_phrase(index, terms[position:]))
        )
        if term in fillers and not (is_label or term in NAME_WORDS or term in acronyms):
            weights.append(0.0)
        else:
            weights.append(_DIMENSION_WEIGHT if is_dimension(term) else 1.0)
    return weights


def _starts_title_phrase(index: ListingIndex, terms: list[str]) -> bool:
    """Return whether the first of `terms` belongs to the next two, as in "a line skirt".

    At least half of the titles with those two must have it, and mostly right before them.
    """
    codes = index.title_terms.get_codes(terms[:_PHRASE_LENGTH]).tolist()
    if len(codes) < _PHRASE_LENGTH or MISSING in codes:
        return False
    postings = index.title_terms.postings
    phrase_count = len(postings.intersect_rows(codes))
    if not phrase_count or 2 * phrase_count < len(postings.intersect_rows(codes[1:])):
        return False
    adjacent_count, total_count = count_cooccurrences(index, codes[:2])
    return 2 * adjacent_count >= total_count


def _replace_words(query: str, corrections: dict[str, str]) -> str:
    """Return `query` with `corrections`, which are by term, and otherwise as it was typed."""
    pattern = r"[^\W\d]+(?:['\u2019]s\b)?"
    return re.sub(
        pattern, lambda word: corrections.get("".join(tokenize_text(word[0])), word[0]), query
    )
