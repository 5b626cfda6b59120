"""The terms learned from the site's titles, with their word forms, misspellings and phrases."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import proxy

import numpy as np

from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array
from recommender.core.structures.string_array import StringArray
from recommender.core.text.spelling import SpellChecker
from recommender.core.text.stemming import ENGLISH, generate_inflections, stem_word

_CACHE_SIZE = 10_000  # words, for each lookup in each process


class Term(NamedTuple):
    stem: str
    form_keys: tuple[int, ...]  # the hashes of the words that map to this term
    is_known: bool  # whether a training title contained it


def hash_phrase(first_stem: str, second_stem: str) -> int:
    return hash_id(f"{first_stem} {second_stem}")


@dataclass
class Lexicon:
    """Maps words to terms. The untrained `Lexicon()` only strips English plurals."""

    language: str = ENGLISH
    stems: StringArray = field(default_factory=StringArray)  # by term code
    # A misspelled stem maps to the code of its correction.
    term_code_by_stem: KeyMap = field(default_factory=KeyMap)
    word_keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))
    # For each term code, indexes into `word_keys`, by descending frequency.
    term_words: RaggedArray = field(default_factory=lambda: build_ragged_array([]))
    phrase_counts: KeyMap = field(default_factory=KeyMap)  # occurrences in titles, by phrase hash
    spell_checker: SpellChecker = field(default_factory=SpellChecker)

    def __post_init__(self) -> None:
        # A weak proxy, because a reference cycle would keep a replaced index's files mapped.
        self.get_term = lru_cache(_CACHE_SIZE)(partial(Lexicon._look_up_term, proxy(self)))
        self.suggest_corrections = lru_cache(_CACHE_SIZE)(self.spell_checker.suggest_corrections)

    def match_phrases(self, keys: list[int]) -> list[bool]:
        """Return whether each of `keys`, from `hash_phrase`, is a learned phrase."""
        counts = self.phrase_counts.get(np.array(keys, np.int64)).tolist() if keys else []
        return [count != MISSING for count in counts]

    def _look_up_term(self, word: str) -> Term:
        stem = stem_word(word, self.language)
        form_keys = hash_ids([word, *generate_inflections(stem, self.language)]).tolist()
        term_code = self.term_code_by_stem.get_one(hash_id(stem))
        if is_known := term_code != MISSING:
            stem = self.stems.get_strings(np.array([term_code]))[0]
            form_keys += self.word_keys[self.term_words.get_row(term_code)].tolist()
        return Term(stem, tuple(dict.fromkeys(form_keys)), is_known)
