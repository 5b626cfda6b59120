"""Extends a model's vocabulary with what an index needs: filler, and a newer tokenizer's terms."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.index.vocabulary import Vocabulary
from recommender.core.text.languages import detect_languages, get_filler_words
from recommender.core.text.tokenizer import TOKENIZER_VERSION, tokenize_text

_SAMPLE_SIZE = 20_000  # titles
_MIN_SAMPLE_COUNT = 2  # a rarer term keeps the weight of an unknown one


def sample_titles(listings: Listings) -> list[str]:
    """Return the titles with the smallest keys: a uniform sample, whatever the order of rows."""
    titles: list[str] = listings.title[np.argsort(listings.key)[:_SAMPLE_SIZE]].tolist()
    return titles


def count_titles_by_term(titles: Iterable[str]) -> Counter[str]:
    return Counter(term for title in titles for term in set(tokenize_text(title)))


def extend_vocabulary(vocabulary: Vocabulary, listings: Listings) -> Vocabulary:
    """Return `vocabulary` with weight 0 for the filler words of the languages of `listings`.

    One that an older tokenizer produced also gets the IDF of the terms that it lacks. They would
    otherwise count as the rarest, although they are as common as "2" and "12in".
    """
    titles = sample_titles(listings)
    counts = count_titles_by_term(titles)
    idf_by_term: dict[str, float] = {}
    if len(vocabulary) and vocabulary.tokenizer_version < TOKENIZER_VERSION:
        known_terms = set(vocabulary.terms.to_list())
        idf_by_term = {
            term: min(1 + math.log((1 + len(titles)) / (1 + count)), float(vocabulary.idf[-1]))
            for term, count in counts.items()
            if count >= _MIN_SAMPLE_COUNT and not (term in known_terms and term.isalpha())
        }
    fillers = get_filler_words(detect_languages(counts, len(titles)))
    return vocabulary.with_weights(idf_by_term | dict.fromkeys(fillers, 0.0))
