"""The titles, queries and sessions on which the text models are trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.data.sessions import compute_session_keys
from recommender.core.index.vocabulary import Vocabulary
from recommender.core.structures.arrays import Ints, Keys, Mask, to_object_array
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.progress import track_progress
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.string_array import StringArray
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.text.languages import detect_languages, get_filler_words
from recommender.core.text.spelling import MAX_SPELL_CHECKER_WORDS, SpellChecker
from recommender.core.text.tokenizer import TOKENIZER_VERSION

# The dataset size at which the thesis's count thresholds apply in full
_FULL_THRESHOLD_DOCUMENT_COUNT = 2_000_000
_MAX_CORRECTED_TERMS = 50_000  # the most frequent of those that only queries have


def scale_threshold(threshold: int, document_count: int) -> int:
    """Scale a minimum term count down for a small corpus, by the root of `document_count`.

    >>> [scale_threshold(20, count) for count in (1_000, 20_000, 5_000_000)]
    [1, 2, 20]
    """
    size_ratio = min(1.0, document_count / _FULL_THRESHOLD_DOCUMENT_COUNT)
    return max(1, round(threshold * size_ratio**0.5))


def build_count_matrix(documents: RaggedArray, column_count: int) -> sparse.csr_matrix:
    """Return the term counts of `documents`, with shape (documents, column_count)."""
    ones = np.ones(len(documents.codes), np.float32)
    shape = documents.row_count, column_count
    matrix = sparse.csr_matrix((ones, documents.codes, documents.offsets), shape, copy=True)
    matrix.sum_duplicates()
    return matrix


@dataclass(frozen=True)
class Corpus:
    vocabulary: Vocabulary
    texts: RaggedArray  # vocabulary codes of the titles, and then of the distinct queries
    title_count: int
    # One entry per event, grouped by session, oldest session first:
    event_sessions: Ints  # numbered from 0
    event_texts: Ints  # a row of `texts`, or MISSING
    event_categories: Keys

    @classmethod
    def from_dataset(cls, dataset: Dataset, parameters: Parameters) -> Self:
        """Build the corpus of `dataset`, which must have one state per listing."""
        listings = dataset.listings
        title_count = len(listings)
        events = dataset.events.select_interactions()
        text_rows = KeyMap.from_arrays(listings.key, np.arange(title_count)).get(events.listing)
        categories = events.category.copy()
        inherits_category = (categories == NO_KEY) & (text_rows != MISSING)
        categories[inherits_category] = listings.category[text_rows[inherits_category]]

        searches = np.flatnonzero((text_rows == MISSING) & (events.query != ""))
        search_codes, queries = encode_term_lists((query,) for query in events.query[searches])
        text_rows[searches] = title_count + search_codes.codes
        texts, terms = dataset.title_cache.encode_titles(
            np.concatenate([listings.title, to_object_array(queries)])
        )
        texts = _correct_queries(texts, terms, title_count)
        vocabulary, vocabulary_codes = _build_vocabulary(texts, terms, title_count, parameters)
        texts = texts.remap_codes(vocabulary_codes)
        del dataset, listings, terms  # the listings are often a copy, of hundreds of megabytes

        _, first_events, sessions = np.unique(
            compute_session_keys(events), return_index=True, return_inverse=True
        )
        sessions = np.argsort(np.argsort(first_events))[sessions]
        order = np.argsort(sessions, kind="stable")
        return cls(
            vocabulary, texts, title_count, sessions[order], text_rows[order], categories[order]
        )

    @property
    def session_count(self) -> int:
        return int(self.event_sessions[-1]) + 1 if len(self.event_sessions) else 0

    @property
    def titles(self) -> RaggedArray:
        return self.texts.take_rows(np.arange(self.title_count))

    def build_session_documents(self, max_terms: int) -> RaggedArray:
        """Concatenate each session's titles and queries, keeping the newest `max_terms` terms."""
        has_text = self.event_texts != MISSING
        text_rows = self.event_texts[has_text]
        sessions = self.event_sessions[has_text]
        text_lengths = self.texts.row_lengths[text_rows]
        start = int(np.count_nonzero(np.cumsum(text_lengths[::-1]) > max_terms))
        texts = self.texts.take_rows(text_rows[start:])
        session_starts = np.flatnonzero(np.diff(sessions[start:], prepend=-1))
        offsets = np.append(texts.offsets[session_starts], texts.offsets[-1])
        documents = RaggedArray(offsets, texts.codes)
        return documents.take_rows(np.flatnonzero(documents.row_lengths))


def _correct_queries(texts: RaggedArray, terms: list[str], title_count: int) -> RaggedArray:
    """Replace the terms that no title has with corrections. `texts` starts with the titles."""
    title_counts = np.bincount(texts.codes[: texts.offsets[title_count]], minlength=len(terms))
    query_counts = np.bincount(texts.codes[texts.offsets[title_count] :], minlength=len(terms))
    unknown = np.flatnonzero(title_counts == 0)
    if not len(unknown):
        return texts
    unknown = unknown[np.argsort(-query_counts[unknown], kind="stable")[:_MAX_CORRECTED_TERMS]]
    known = np.argsort(-title_counts, kind="stable")[: np.count_nonzero(title_counts)]
    code_by_word = {terms[code]: code for code in known[:MAX_SPELL_CHECKER_WORDS].tolist()}
    spell_checker = SpellChecker.from_words(list(code_by_word))
    languages = _detect_languages(texts, terms)
    new_codes = np.arange(len(terms))
    for code in track_progress(unknown.tolist(), "misspellings"):
        correction = spell_checker.correct_query_word(terms[code], languages)
        new_codes[code] = code_by_word.get(correction, code)
    return texts.remap_codes(new_codes)


def _detect_languages(texts: RaggedArray, terms: list[str]) -> tuple[str, ...]:
    counts = np.bincount(texts.codes, minlength=len(terms)).tolist()
    return detect_languages(dict(zip(terms, counts, strict=True)), texts.row_count)


def find_filler_terms(texts: RaggedArray, terms: list[str]) -> Mask:
    """Mark the `terms` that are filler in the languages of `texts`, whose codes index `terms`."""
    languages = _detect_languages(texts, terms)
    return np.fromiter(map(get_filler_words(languages).__contains__, terms), bool, len(terms))


def _build_vocabulary(
    texts: RaggedArray, terms: list[str], title_count: int, parameters: Parameters
) -> tuple[Vocabulary, Ints]:
    """Return the vocabulary of the most frequent `terms`, and each term's code in it or -1.

    Filler words are left out.
    """
    codes = np.full(len(terms), -1, np.int64)
    if not title_count:
        return Vocabulary(), codes
    counts = np.bincount(texts.codes, minlength=len(terms))
    counts[find_filler_terms(texts, terms)] = 0
    frequent = np.flatnonzero(counts >= scale_threshold(parameters.min_term_count, title_count))
    kept = frequent[np.argsort(-counts[frequent], kind="stable")][: parameters.max_terms]
    codes[kept] = np.arange(len(kept))
    # The extra column, which no title has, gives the IDF of an unknown term.
    title_matrix = build_count_matrix(
        texts.take_rows(np.arange(title_count)).remap_codes(codes), len(kept) + 1
    )
    kept_terms = StringArray()
    kept_terms.append([terms[index] for index in kept.tolist()])
    idf = TfidfTransformer().fit(title_matrix).idf_.astype(np.float32)
    return Vocabulary(kept_terms, idf, TOKENIZER_VERSION), codes
