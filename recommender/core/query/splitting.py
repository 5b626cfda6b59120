"""Finds the sequences of terms that one word of a query joins: "red bull" for "redbull"."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, product

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.compounds import MIN_PART_LENGTH, strip_linking_letters
from recommender.core.query.concepts import Form, FormKind
from recommender.core.query.cooccurrence import count_cooccurrences
from recommender.core.query.word_forms import SPELLING_WEIGHT, is_dimension
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.text.stemming import stem_word
from recommender.core.text.word_lists import get_zipf_frequency

_SEPARATED_WEIGHT = 0.75  # of parts that titles have, but not next to each other
_HEAD_WEIGHT = 0.5
_MIN_HEAD_LENGTH = 4
_MAX_WORD_LENGTH = 40
_MAX_ACRONYM_LENGTH = 4
_MAX_THREE_PART_LENGTH = 20
_MIN_UNABBREVIATED_ZIPF = 4.0
_CACHE_SIZE = 1000  # words
_CHARACTER_RUN = re.compile(r"\d+(?:[./]\d+)*|[^\W\d]+")


def find_split_forms(index: ListingIndex, word: str) -> list[Form]:
    """Return the conjunctions that spell `word`, for which the titles give evidence.

    An English word is split only if its parts are mostly adjacent: "carpet" is not "car" and "pet".
    """
    forms = []
    for parts, codes in index.term_cache.get_current(
        ("splits", word), lambda: _find_splits(index, word)
    ):
        adjacent_count, total_count = count_cooccurrences(index, codes)
        is_separable = not word.isalpha() or (
            min(map(len, parts)) >= MIN_PART_LENGTH and not get_zipf_frequency(word)
        )
        if adjacent_count and 2 * adjacent_count >= total_count:
            forms.append(Form(codes, SPELLING_WEIGHT, FormKind.SPELLING))
        elif total_count and is_separable:
            forms.append(Form(codes, _SEPARATED_WEIGHT, FormKind.SPELLING))
    return forms


def find_head_form(index: ListingIndex, word: str) -> list[Form]:
    """Return the longest term that ends the compound `word`: a last resort, if nothing matches."""
    if not word.isalpha() or len(word) > _MAX_WORD_LENGTH or get_zipf_frequency(word):
        return []
    starts = range(_MIN_HEAD_LENGTH, len(word) - _MIN_HEAD_LENGTH + 1)
    heads = [word[start:] for start in starts if word[start:] not in index.filler_words]
    codes = index.title_terms.get_codes(heads)
    codes = codes[index.count_listings(codes) > 0]
    return [Form((code,), _HEAD_WEIGHT, FormKind.PARTIAL) for code in codes[:1].tolist()]


def _find_splits(index: ListingIndex, word: str) -> list[tuple[tuple[str, ...], tuple[int, ...]]]:
    """Return the parts and the distinct codes of each split whose parts are all terms."""
    splits, distinct_parts, keys = _list_splits(word)
    codes = index.title_terms.encoder.codes.get(keys).tolist()
    code_by_part = {
        part: code for part, code in zip(distinct_parts, codes, strict=True) if code != MISSING
    }
    is_split = set(code_by_part).issuperset
    return [
        (parts, tuple(code_by_part[part] for part in dict.fromkeys(parts)))
        for parts in filter(is_split, splits)
        if len(set(parts)) > 1
    ]


@lru_cache(_CACHE_SIZE)
def _list_splits(word: str) -> tuple[list[tuple[str, ...]], list[str], Keys]:
    """Return the parts of each split, the distinct parts, and their keys."""
    splits = list(dict.fromkeys(_generate_splits(word)))
    parts = list(set(chain.from_iterable(splits)))
    return splits, parts, hash_ids(parts)


def _generate_model_number_splits(word: str) -> Iterator[tuple[str, ...]]:
    """Split `word`, which has a digit or a symbol."""
    runs = _CHARACTER_RUN.findall(word)
    yield tuple(runs)
    yield from (("".join(runs[:i]), "".join(runs[i:])) for i in range(1, len(runs)))
    # The last letters of a word may begin a model number: "galaxys21"
    if len(runs) > 1 and runs[0].isalpha():
        yield from ((word[:i], word[i:]) for i in range(MIN_PART_LENGTH, len(runs[0])))
    if "&" in word:
        yield runs[0], "and", runs[-1]


def _generate_splits(word: str) -> Iterator[tuple[str, ...]]:
    if len(word) > _MAX_WORD_LENGTH or is_dimension(word):
        return
    if not word.isalpha():
        yield from _generate_model_number_splits(word)
        return
    # A common word such as "door" would have many splits, and is rarely written in pieces.
    is_common = get_zipf_frequency(word) >= _MIN_UNABBREVIATED_ZIPF
    if len(word) <= _MAX_ACRONYM_LENGTH and not is_common:
        yield tuple(word)
    for position in range(1, len(word) - 1):
        left, right = word[:position], word[position:]
        if len(right) < MIN_PART_LENGTH:
            yield left, right
            continue
        modifiers = [left] if is_common else [left, *strip_linking_letters(left)]
        yield from product(modifiers, (right, stem_word(right), right + "s"))
    if not get_zipf_frequency(word):
        yield word[:-1], word[-1]
    if not get_zipf_frequency(word) and len(word) <= _MAX_THREE_PART_LENGTH:
        for first in range(MIN_PART_LENGTH, len(word) - MIN_PART_LENGTH):
            for second in range(first + 1, len(word) - MIN_PART_LENGTH + 1):
                yield word[:first], word[first:second], word[second:]
