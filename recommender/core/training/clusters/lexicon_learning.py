"""Learns the site's terms, misspellings and phrases from its titles.

A bigram code is `left_term * term_count + right_term`.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.lexicon import Lexicon, hash_phrase
from recommender.core.structures.arrays import Ints, Keys, find_unique_values
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import KeyMap
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.string_array import StringArray
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.text.spelling import MAX_SPELL_CHECKER_WORDS, SpellChecker
from recommender.core.text.stemming import stem_word
from recommender.core.training.clusters.inversion import invert_ragged_array

_MIN_FREQUENCY_RATIO = 50  # of a correction to its misspelling
_MAX_CHECKED_TERMS = 200_000  # rare terms tested for being misspellings
_MIN_PHRASE_COUNT = 3
_MIN_PHRASE_NPMI = 0.3


class LearnedLexicon(NamedTuple):
    lexicon: Lexicon
    titles: RaggedArray  # the training titles as term codes, after spelling correction
    term_labels: list[str]  # each term's most frequent form
    phrase_codes: Keys  # sorted bigram codes


def extract_bigrams(titles: RaggedArray, term_count: int) -> tuple[Keys, Ints]:
    """Return the code of each bigram of two different terms in `titles`, and its title's row."""
    rows = titles.row_indexes
    left = titles.codes[:-1]
    right = titles.codes[1:]
    is_bigram = (rows[1:] == rows[:-1]) & (left != right)
    bigrams = left[is_bigram].astype(np.int64) * term_count + right[is_bigram]
    return bigrams, rows[1:][is_bigram]


def decode_bigrams(bigrams: Keys, term_count: int) -> tuple[Ints, Ints]:
    """Return the left and the right term codes of `bigrams`."""
    left, right = np.divmod(bigrams, max(term_count, 1))
    return left, right


def learn_lexicon(
    titles: RaggedArray, words: list[str], protected_words: Collection[str], language: str
) -> LearnedLexicon:
    """Learn from `titles`, whose codes are indexes into `words`.

    `protected_words`, such as brands from attribute values, are never treated as misspellings.
    """
    # Renumber the words by descending frequency. Term codes follow that order.
    order = np.argsort(-np.bincount(titles.codes, minlength=len(words)), kind="stable")
    titles = titles.remap_codes(np.argsort(order))
    words = [words[code] for code in order.tolist()]
    word_terms, stems = encode_term_lists((stem_word(word, language),) for word in words)
    first_word_codes = np.unique(word_terms.codes, return_index=True)[1]
    term_labels = [words[code] for code in first_word_codes.tolist()]
    titles = titles.remap_codes(word_terms.codes)

    spell_checker = SpellChecker.from_words(words[:MAX_SPELL_CHECKER_WORDS])
    term_counts = np.bincount(titles.codes, minlength=len(stems))
    phrase_codes, phrase_counts = _find_phrases(titles, term_counts)
    term_by_word = dict(zip(words, word_terms.codes.tolist(), strict=True))
    proposals = _propose_corrections(
        term_counts, term_labels, term_by_word, protected_words, spell_checker
    )
    corrections = _confirm_corrections(titles, term_counts, proposals, phrase_codes)

    stem_array = StringArray()
    stem_array.append(stems)
    left_terms, right_terms = decode_bigrams(phrase_codes, len(stems))
    phrase_keys = [
        hash_phrase(stems[left], stems[right])
        for left, right in zip(left_terms.tolist(), right_terms.tolist(), strict=True)
    ]
    lexicon = Lexicon(
        language=language,
        stems=stem_array,
        term_code_by_stem=KeyMap.from_arrays(hash_ids(stems), corrections),
        word_keys=hash_ids(words),
        term_words=invert_ragged_array(word_terms.remap_codes(corrections), len(stems)),
        phrase_counts=KeyMap.from_arrays(np.array(phrase_keys, np.int64), phrase_counts),
        spell_checker=spell_checker,
    )
    return LearnedLexicon(lexicon, titles.remap_codes(corrections), term_labels, phrase_codes)


def _find_phrases(titles: RaggedArray, term_counts: Ints) -> tuple[Keys, Ints]:
    """Return the bigrams with high normalized pointwise mutual information, and their counts."""
    bigrams, counts = np.unique(extract_bigrams(titles, len(term_counts))[0], return_counts=True)
    is_frequent = counts >= _MIN_PHRASE_COUNT
    bigrams = bigrams[is_frequent]
    counts = counts[is_frequent]
    total = len(titles.codes) + 1
    term_probability = term_counts / total
    joint_probability = counts / total
    left, right = decode_bigrams(bigrams, len(term_counts))
    pmi = np.log(joint_probability / (term_probability[left] * term_probability[right]))
    is_phrase = pmi >= -_MIN_PHRASE_NPMI * np.log(joint_probability)
    return bigrams[is_phrase], counts[is_phrase]


def _propose_corrections(
    term_counts: Ints,
    term_labels: list[str],
    term_by_word: dict[str, int],
    protected_words: Collection[str],
    spell_checker: SpellChecker,
) -> Ints:
    """Map each term to a far more frequent term one edit away, or else to itself."""
    proposals = np.arange(len(term_counts))
    is_rare = term_counts * _MIN_FREQUENCY_RATIO <= term_counts.max(initial=0)
    for term in np.flatnonzero(is_rare)[:_MAX_CHECKED_TERMS].tolist():
        if term_labels[term] in protected_words:
            continue
        for word in spell_checker.suggest_corrections(term_labels[term], strict=True):
            if term_counts[term_by_word[word]] >= _MIN_FREQUENCY_RATIO * term_counts[term]:
                proposals[term] = term_by_word[word]
                break
    return proposals


def _confirm_corrections(
    titles: RaggedArray, term_counts: Ints, proposals: Ints, phrase_codes: Keys
) -> Ints:
    """Keep the `proposals` that complete a phrase in most of the term's titles.

    A rare brand fails this test, because its neighboring terms differ from the frequent term's.
    """
    term_count = len(term_counts)
    identity = np.arange(term_count)
    has_proposal = proposals != identity
    bigrams, title_rows = extract_bigrams(titles, term_count)
    left, right = decode_bigrams(bigrams, term_count)

    def find_evidence(terms: Ints, neighbors: Ints, *, is_left: bool) -> Ints:
        """Return `title_row * term_count + term` where correcting the term gives a phrase."""
        indexes = np.flatnonzero(has_proposal[terms])
        if is_left:
            corrected = proposals[terms[indexes]] * term_count + neighbors[indexes]
        else:
            corrected = neighbors[indexes] * term_count + proposals[terms[indexes]]
        indexes = indexes[np.isin(corrected, phrase_codes)]
        evidence: Ints = title_rows[indexes] * term_count + terms[indexes]
        return evidence

    evidence = np.concatenate(
        [find_evidence(left, right, is_left=True), find_evidence(right, left, is_left=False)]
    )
    supported_terms = find_unique_values(evidence) % max(term_count, 1)
    supporting_title_counts = np.bincount(supported_terms, minlength=term_count)
    corrections = np.where(2 * supporting_title_counts > term_counts, proposals, identity)
    # Drop a correction whose target is itself corrected.
    return np.where(corrections[corrections] == corrections, corrections, identity)
