"""Detects listings for another wearer than the seed's, such as boys' boots for a woman's."""

from enum import IntFlag, auto

import numpy as np

from recommender.core.alternatives.analysis.features import Feature
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints, Mask


class _Audience(IntFlag):
    WOMEN = auto()
    MEN = auto()
    GIRLS = auto()
    BOYS = auto()


_WORDS_BY_AUDIENCE = {
    _Audience.WOMEN: "women womens womans ladies damen naisten femme mujer",
    _Audience.MEN: "men mens herren heren miesten homme hombre",
    _Audience.WOMEN | _Audience.MEN: "unisex",
    _Audience.GIRLS: "girls madchen tyttojen",
    _Audience.BOYS: "boys jungen poikien",
    _Audience.GIRLS | _Audience.BOYS: "kids childrens toddler infant kinder lasten",
}
_AUDIENCE_BY_WORD = {
    word: int(audience) for audience, words in _WORDS_BY_AUDIENCE.items() for word in words.split()
}


def find_audience_conflicts(index: ListingIndex, terms: list[Feature], rows: Ints) -> Mask:
    """Mark the `rows` whose titles name an audience, but none that the seed's `terms` name."""
    seed_audience = 0
    for term in terms:
        seed_audience |= _AUDIENCE_BY_WORD.get(term.label, 0)
    if not seed_audience:
        return np.zeros(len(rows), bool)
    codes = index.term_cache.get_current(
        "audience codes", lambda: index.title_terms.get_codes(list(_AUDIENCE_BY_WORD))
    )
    titles = index.title_terms.row_terms.take_rows(rows)
    positions, words = (titles.codes[:, np.newaxis] == codes).nonzero()
    audiences = np.zeros(len(rows), np.int64)
    word_audiences = np.array(list(_AUDIENCE_BY_WORD.values()))
    np.bitwise_or.at(audiences, titles.row_indexes[positions], word_audiences[words])
    is_conflict: Mask = (audiences != 0) & (audiences & seed_audience == 0)
    return is_conflict
