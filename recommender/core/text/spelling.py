"""Spelling correction against the site's own vocabulary, by edit distance."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from rapidfuzz.distance import OSA

from recommender.core.structures.arrays import Keys, find_unique_values
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.string_array import StringArray
from recommender.core.text.word_lists import is_common_word

MAX_SPELL_CHECKER_WORDS = 100_000
_MIN_WORD_LENGTH = 4
_MIN_LENGTH_FOR_TWO_EDITS = 8
_MAX_WORD_LENGTH = 24


def get_max_edit_distance(word: str) -> int:
    """Return 0 for a model number, or a word so short that any edit gives another valid word.

    >>> [get_max_edit_distance(word) for word in ("rx100", "toy", "paino", "refridgerater")]
    [0, 0, 1, 2]
    """
    if not word.isalpha() or not _MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH:
        return 0
    return 1 if len(word) < _MIN_LENGTH_FOR_TWO_EDITS else 2


def find_nearest_words(word: str, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` that `word` may be a misspelling of, stably sorted by distance."""
    if not (max_distance := get_max_edit_distance(word)):
        return []
    distances = {
        candidate: OSA.distance(word, candidate, score_cutoff=max_distance)
        for candidate in candidates
        if candidate.isalpha()
    }
    matches = (match for match, distance in distances.items() if 0 < distance <= max_distance)
    return sorted(matches, key=distances.__getitem__)


def is_strict_misspelling(word: str, correction: str) -> bool:
    """Apply the stricter test for title words, which are more often intentional than a query's.

    >>> is_strict_misspelling("whirpool", "whirlpool"), is_strict_misspelling("karbon", "carbon")
    (True, False)
    """
    return (
        len(word) > _MIN_WORD_LENGTH
        and word[0] == correction[0]
        and OSA.distance(word, correction) == 1
    )


def _add_deletions(words: set[str]) -> set[str]:
    """Return `words` and every string that results from deleting one character of one."""
    return words | {
        word[:position] + word[position + 1 :] for word in words for position in range(len(word))
    }


@dataclass(frozen=True)
class SpellChecker:
    """A symmetric-delete index: words one edit apart are equal after at most one deletion each."""

    words: StringArray = field(default_factory=StringArray)  # by descending frequency
    # The sorted hashes of every word and its deletions, and the index in `words` of each.
    deletion_keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))
    word_indexes: Keys = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def from_words(cls, words_by_frequency: list[str]) -> Self:
        """Index the correctable words of `words_by_frequency`, which has the most common first."""
        correctable = [word for word in words_by_frequency if get_max_edit_distance(word)]
        variant_sets = [_add_deletions({word}) for word in correctable]
        keys = hash_ids(variant for variants in variant_sets for variant in variants)
        variant_counts = np.array([len(variants) for variants in variant_sets], np.int64)
        word_indexes = np.repeat(np.arange(len(correctable)), variant_counts)
        order = np.lexsort((word_indexes, keys))
        words = StringArray()
        words.append(correctable)
        return cls(words, keys[order], word_indexes[order])

    def correct_query_word(self, word: str, languages: Iterable[str]) -> str:
        """Return the best correction of `word`, which no title has, unless it is a common word."""
        if is_common_word(word, languages):
            return word
        return next(iter(self.suggest_corrections(word)), word)

    def suggest_corrections(self, word: str, *, strict: bool = False) -> list[str]:
        """Return corrections of `word` by ascending edit distance, then descending frequency.

        With `strict`, each must also pass `is_strict_misspelling`.
        """
        if not (max_distance := get_max_edit_distance(word)):
            return []
        variants = {word}
        for _ in range(1 if strict else max_distance):
            variants = _add_deletions(variants)
        keys = hash_ids(variants)
        starts = self.deletion_keys.searchsorted(keys)
        stops = self.deletion_keys.searchsorted(keys, "right")
        matches = [
            self.word_indexes[starts[variant] : stops[variant]]
            for variant in np.flatnonzero(stops > starts)
        ]
        if not matches:
            return []
        candidates = self.words.get_strings(find_unique_values(np.concatenate(matches)))
        return [
            correction
            for correction in find_nearest_words(word, candidates)
            if not strict or is_strict_misspelling(word, correction)
        ]
