"""Metrics of one list of alternatives, with a tokenizer that is independent of the engine's."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

LIST_LENGTH = 5
_WORD_PATTERN = re.compile(r"[^\W_]{2,}")


def tokenize_words(text: str) -> list[str]:
    """Return the lowercase, unaccented words of `text` that have two or more characters.

    >>> tokenize_words("Café 2-Light LEDs, 60 W")
    ['cafe', 'light', 'leds', '60']
    """
    decomposed = unicodedata.normalize("NFKD", text).lower()
    unaccented = "".join(char for char in decomposed if not unicodedata.combining(char))
    return _WORD_PATTERN.findall(unaccented)


@lru_cache(100_000)
def extract_words(text: str) -> frozenset[str]:
    """Return the distinct words of `text`."""
    return frozenset(tokenize_words(text))


def compute_coverage(query: str, titles: Sequence[str]) -> float:
    """Return the share of `query`'s words in a title, averaged over LIST_LENGTH positions.

    >>> compute_coverage("baby piano", ["Baby piano", "Grand piano"])
    0.3
    """
    query_words = extract_words(query)
    match_count = sum(len(query_words & extract_words(title)) for title in titles)
    return match_count / max(len(query_words), 1) / LIST_LENGTH


def compute_jaccard(seed_title: str, titles: Sequence[str]) -> float:
    """Return a title's Jaccard index with `seed_title`, averaged over LIST_LENGTH positions.

    >>> compute_jaccard("Baby piano", ["Baby piano", "Piano"])
    0.3
    """
    seed_words = extract_words(seed_title)
    total = sum(
        len(seed_words & words) / max(len(seed_words | words), 1)
        for words in map(extract_words, titles)
    )
    return total / LIST_LENGTH
