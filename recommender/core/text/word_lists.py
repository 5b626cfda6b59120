"""General word frequencies, for what a site's own titles cannot show: whether a word exists."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain

import numpy as np

from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.text.stemming import ENGLISH
from recommender.core.text.tokenizer import normalize_text

# Zipf frequencies: the base-10 logarithm of occurrences per billion words
COMMON_ZIPF = 3.0  # more frequent than any misspelling
RARE_ZIPF = 2.0  # the lowest that is loaded, for English
_CACHE_SIZE = 20_000
_MAX_ZIPF = 9
_BANDS_PER_ZIPF = 100
_LANGUAGE_CODES = {
    ENGLISH: "en",
    "danish": "da",
    "dutch": "nl",
    "finnish": "fi",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "norwegian": "nb",
    "polish": "pl",
    "portuguese": "pt",
    "russian": "ru",
    "spanish": "es",
    "swedish": "sv",
}


@lru_cache(_CACHE_SIZE)
def get_zipf_frequency(word: str, language: str = ENGLISH) -> float:
    """Return the Zipf frequency of the term `word` in `language`, or 0 if it is not listed.

    >>> get_zipf_frequency("couch") > COMMON_ZIPF, get_zipf_frequency("cuoch")
    (True, 0.0)
    """
    band = load_word_list(language).get_one(hash_id(word))
    return 0.0 if band == MISSING else _MAX_ZIPF - band / _BANDS_PER_ZIPF


def is_common_word(word: str, languages: Iterable[str]) -> bool:
    return any(get_zipf_frequency(word, language) >= COMMON_ZIPF for language in languages)


@cache
def load_word_list(language: str) -> KeyMap:
    """Return each word's frequency band by its key: 1.4 MB, where wordfreq's cache takes 30."""
    if language not in _LANGUAGE_CODES:
        return KeyMap()
    import wordfreq

    size, min_zipf = ("large", RARE_ZIPF) if language == ENGLISH else ("small", COMMON_ZIPF)
    path = wordfreq.available_languages(size)[_LANGUAGE_CODES[language]]
    bands = wordfreq.read_cBpack(path)[: int((_MAX_ZIPF - min_zipf) * _BANDS_PER_ZIPF)]
    keys = hash_ids(map(normalize_text, chain.from_iterable(bands)))
    band_indexes = np.repeat(np.arange(len(bands)), list(map(len, bands)))
    return KeyMap.from_arrays(keys[::-1], band_indexes[::-1])  # the most frequent spelling wins
