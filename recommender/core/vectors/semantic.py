"""The listings of an index in the space of a pretrained text encoder.

No vector is stored for a row: it is summed on demand from the tokens of the row's title terms.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.vectors.sign_sketch import compute_sign_sketches, find_close_sketches
from recommender.core.vectors.text_encoder import TextEncoder

_MAX_CACHED_VECTORS = 4096  # of categories, in each process
_ANCESTOR_WEIGHT = 0.6  # of a category's name, relative to its child's


def _create_empty_codes() -> GrowableArray[Ints]:
    return GrowableArray(np.zeros(0, np.int32))


@dataclass
class TermTokens:
    """The encoder's token ids for each title term of one index, by term code."""

    offsets: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray.from_values(np.zeros(1, np.int64))
    )
    token_ids: GrowableArray[Ints] = field(default_factory=_create_empty_codes)
    # Parallel: the alphabetic terms that are a single token, and that token.
    word_codes: GrowableArray[Ints] = field(default_factory=_create_empty_codes)
    word_token_ids: GrowableArray[Ints] = field(default_factory=_create_empty_codes)

    def __post_init__(self) -> None:
        self.vector_by_category_path: dict[tuple[str, ...], Floats] = {}
        self.word_sketches: Ints | None = None  # parallel to `word_codes`; extended on demand


class NearestTerms(NamedTuple):
    codes: Ints  # of `index.title_terms`, nearest first
    cosines: Floats


@dataclass(frozen=True)
class SemanticSpace:
    """Every vector is float32 and has norm 1, or is zero if the encoder can read none of it."""

    index: ListingIndex
    encoder: TextEncoder
    term_tokens: TermTokens

    def segment_new_terms(self) -> None:
        """Extend `term_tokens` to the terms that the index has added since the last call."""
        term_tokens = self.term_tokens
        all_terms = self.index.title_terms.terms
        codes = np.arange(term_tokens.offsets.size - 1, len(all_terms))
        if not len(codes):
            return
        terms = all_terms.get_strings(codes)
        tokens = self.encoder.segment_words(terms)
        is_word = (tokens.row_lengths == 1) & np.fromiter(map(str.isalpha, terms), bool)
        term_tokens.word_codes.append(codes[is_word])
        term_tokens.word_token_ids.append(tokens.codes[tokens.offsets[:-1][is_word]])
        term_tokens.offsets.append(tokens.offsets[1:] + term_tokens.token_ids.size)
        term_tokens.token_ids.append(tokens.codes)

    def embed_text(self, text: str) -> Floats:
        """Return the vector of `text`, such as a query or a title."""
        vector: Floats = self.embed_word_lists(*encode_term_lists([tokenize_text(text)]))[0]
        return vector

    def embed_word_lists(self, word_lists: RaggedArray, words: list[str]) -> Floats:
        """Return a vector for each of `word_lists`, which hold indexes into `words`."""
        codes = self.index.title_terms.get_codes(words)
        if MISSING in codes.tolist():
            return self.encoder.embed_texts(word_lists, self.encoder.segment_words(words))
        term_codes = codes.astype(np.int32)[word_lists.codes]
        return self.embed_term_lists(RaggedArray(word_lists.offsets, term_codes))

    def embed_term_lists(self, term_lists: RaggedArray) -> Floats:
        """Return a vector for each of `term_lists`, which hold codes of `index.title_terms`."""
        tokens = RaggedArray(self.term_tokens.offsets.values, self.term_tokens.token_ids.values)
        return self.encoder.embed_texts(term_lists, tokens)

    def embed_rows(self, rows: Ints) -> Floats:
        """Return the vectors of the titles of `rows`, shape (len(rows), dimensions)."""
        return self.embed_term_lists(self.index.title_terms.row_terms.take_rows(rows))

    def compute_similarity(self, vector: Floats, rows: Ints) -> Floats:
        """Return the cosine of `vector` with the title of each of `rows`."""
        cosines: Floats = self.embed_rows(rows) @ vector
        return cosines

    def compute_category_similarity(self, vector: Floats, rows: Ints) -> Floats:
        """Return the cosine of `vector` with the category name of each of `rows`; 0 without one.

        If `vector` has shape (dimensions, count), the result has shape (len(rows), count).
        """
        codes = self.index.content.category[rows].tolist()
        position_by_code = {code: position for position, code in enumerate(set(codes))}
        category_vectors = np.array(list(map(self.embed_category, position_by_code)), np.float32)
        cosines: Floats = category_vectors.reshape(-1, len(vector)) @ vector
        return cosines.take([position_by_code[code] for code in codes], axis=0)

    def embed_category(self, code: int) -> Floats:
        """Return the vector of the category `code`. Do not modify it.

        Its ancestors' names count too, since many categories are named "Other" or "Accessories".
        """
        names = self.index.taxonomy.get_path_names(code)
        cache = self.term_tokens.vector_by_category_path
        if (vector := cache.get(names)) is None:
            if len(cache) == _MAX_CACHED_VECTORS:
                cache.clear()
            name_vectors = self.embed_word_lists(*encode_term_lists(map(tokenize_text, names)))
            vector = _ANCESTOR_WEIGHT ** np.arange(len(names), dtype=np.float32) @ name_vectors
            vector /= np.linalg.norm(vector) or 1
            cache[names] = vector
        return vector

    def find_nearest_terms(self, text: str, count: int, min_cosine: float) -> NearestTerms:
        """Return up to `count` title terms nearest to `text`, which may include its own words.

        Only terms that have postings and are a single token are compared. The vector of any other
        reflects its spelling more than its meaning: "ruger" is nearer to "rug" than "carpet" is.
        """
        title_terms = self.index.title_terms
        vector = self.embed_text(text)
        words = find_close_sketches(self._get_word_sketches(), vector, min_cosine)
        token_ids = self.term_tokens.word_token_ids.values[words]
        cosines = self.encoder.compute_token_cosines(vector, token_ids)
        is_near = cosines >= min_cosine
        codes = self.term_tokens.word_codes.values[words[is_near]]
        cosines = cosines[is_near]
        order = np.lexsort((title_terms.encoder.keys.values[codes], -cosines))
        selected = order[title_terms.postings.count_rows(codes[order]) > 0][:count]
        return NearestTerms(codes[selected], cosines[selected])

    def _get_word_sketches(self) -> Ints:
        term_tokens = self.term_tokens
        sketches = term_tokens.word_sketches
        token_ids = term_tokens.word_token_ids.values
        if sketches is None or len(sketches) < len(token_ids):
            earlier = [] if sketches is None else [sketches]
            vectors = self.encoder.token_vectors.values[token_ids[sum(map(len, earlier)) :]]
            sketches = np.concatenate([*earlier, compute_sign_sketches(vectors)])
            term_tokens.word_sketches = sketches
        return sketches
