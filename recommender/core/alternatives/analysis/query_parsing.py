"""Extracts a search query's features, correcting its spelling and word boundaries."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from recommender.core.alternatives.analysis.features import Feature, extract_features, select_terms
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import tokenize_query
from recommender.core.query.corrections import find_correction
from recommender.core.query.word_forms import find_word_forms, find_word_variants
from recommender.core.text.spelling import find_nearest_words
from recommender.core.text.word_lists import is_common_word

_WHOLE_NUMBER = re.compile(r"(\d+)([a-z]*)")  # and its unit
_FRACTION_WEIGHT = 0.4  # below that of any other variant


def extract_query_features(
    index: ListingIndex, lexicon: Lexicon, query: str, seed_features: list[Feature]
) -> list[Feature]:
    """Return the features of `query`, without filler.

    A word becomes the words of `seed_features` that it is a spelling, a part or a synonym of. One
    that no listing contains becomes the nearest word of the seed, or else of the index.
    """
    seed_words = [term.label for term in select_terms(seed_features)]
    seed_stems = {feature.stem for feature in seed_features}
    query_words = tokenize_query(query)
    synonym_by_position = {
        position: phrase
        for span, phrase in index.synonyms.find_matches(query_words)
        if all(
            lexicon.get_term(word).stem in seed_stems or word in index.filler_words
            for word in phrase
        )
        for position in span
    }
    words: list[str] = []
    for position, word in enumerate(query_words):
        if lexicon.get_term(word).stem in seed_stems:
            words.append(word)
        elif position in synonym_by_position:
            words += synonym_by_position[position]
        elif words and lexicon.get_term(words[-1] + word).stem in seed_stems:
            words[-1] += word  # "bath tub" becomes "bathtub"
        elif splits := [pair for pair in pairwise(seed_words) if pair[0] + pair[1] == word]:
            words += splits[0]
        else:
            words.append(_resolve_word(index, word, seed_words))
    words = [word for word in words if word not in index.filler_words]
    return extract_features(lexicon, words, correct_spelling=False)


def find_seed_variants(
    index: ListingIndex, word: str, seed_words: Iterable[str]
) -> dict[str, float]:
    """Return the variants of `word`, and the `seed_words` that add a fraction to its number.

    A buyer who asked for a "36" door and opened one of "36-1/8in" meant that size.
    """
    variants = find_word_variants(index, word)
    if not (match := _WHOLE_NUMBER.fullmatch(word)):
        return variants
    number, unit = match.groups()
    pattern = re.compile(rf"{number}(?:\.\d+|-\d+/\d+){unit or '[a-z]*'}")
    return dict.fromkeys(filter(pattern.fullmatch, seed_words), _FRACTION_WEIGHT) | variants


def _resolve_word(index: ListingIndex, word: str, seed_words: list[str]) -> str:
    """Return the variant of `word` among `seed_words`, or its correction, or `word`."""
    if word in index.filler_words:
        return word
    variants = find_seed_variants(index, word, seed_words)
    if matches := [seed_word for seed_word in seed_words if seed_word in variants]:
        return max(matches, key=variants.__getitem__)
    if is_common_word(word, index.languages):
        return word
    # A word that some listing contains is never corrected, however new or rare it is.
    codes = [form.codes[0] for form in find_word_forms(index, word)]
    if index.count_listings(np.array(codes, np.int64)).any():
        return word
    return next(iter(find_nearest_words(word, seed_words)), find_correction(index, word) or word)
