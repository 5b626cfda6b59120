"""Decides whether a term is a compound of a modifier and a head, like "muumi" and "muki"."""

from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.key_map import MISSING
from recommender.core.text.languages import COMPOUNDING_LANGUAGES
from recommender.core.text.stemming import stem_participle
from recommender.core.text.word_lists import COMMON_ZIPF, get_zipf_frequency

MIN_PART_LENGTH = 3
_MIN_ENGLISH_COMPOUND_LENGTH = 8  # "armchair", but not "carpet" or "earring"
# Of the parts of an English compound. Many short strings are listed as rare words.
_MIN_PART_ZIPF = 3.5
_MIN_SHORT_PART_ZIPF = 4.2
_MIN_FOREIGN_MODIFIER_LENGTH = 5
_MIN_FOREIGN_ZIPF_GAIN = 1.0
_LINKING_LETTERS = ("", "s", "n", "e", "en", "es", "er")
_ENGLISH_SUFFIXES = frozenset({"able", "age", "ally", "ant", "ate", "ion", "less", "ship", "son"})

_KNOWN_PARTS_WEIGHT = 0.75
_UNKNOWN_PART_WEIGHT = 0.65
_ENGLISH_WEIGHT = 0.45
_MODIFIER_FACTOR = 0.7  # a "muumimuki" is a kind of "muki", but only related to "muumi"


def strip_linking_letters(modifier: str) -> list[str]:
    """Return the words that the first part of a compound may stand for.

    >>> strip_linking_letters("arbeits")
    ['arbeits', 'arbeit', 'arbeitse']
    """
    words = [modifier.removesuffix(letters) for letters in _LINKING_LETTERS]
    words.append(modifier + "e")  # "Schultasche" drops the last letter of "Schule"
    return [word for word in dict.fromkeys(words) if len(word) >= MIN_PART_LENGTH]


def get_compound_weight(
    index: ListingIndex, modifier: str, head: str, *, matches_head: bool
) -> float:
    """Return the weight of the term `modifier + head` for a query that has one of the two parts.

    It is 0 if the term merely contains the part, as "spring" contains "ring".
    """
    matched, other = (head, modifier) if matches_head else (modifier, head)
    if min(len(modifier), len(head)) < MIN_PART_LENGTH or other in index.filler_words:
        return 0.0
    term = modifier + head
    is_english_query = get_zipf_frequency(matched) >= _MIN_PART_ZIPF
    is_english_term = get_zipf_frequency(term) or (
        is_english_query and get_zipf_frequency(stem_participle(term)) >= COMMON_ZIPF
    )
    # Without evidence of such a language, a short part is more likely a coincidence.
    may_compound = index.is_small or not set(index.languages).isdisjoint(COMPOUNDING_LANGUAGES)
    is_short = len(matched) == MIN_PART_LENGTH
    is_doubtful = not may_compound and (is_english_query or is_short)
    if is_doubtful and matches_head and not is_english_term and _is_foreign_modifier(modifier):
        weight = _UNKNOWN_PART_WEIGHT
    elif is_english_term or is_doubtful:
        is_compound = _is_english_compound(modifier, head) and _has_term(index, [other])
        weight = _ENGLISH_WEIGHT * is_compound
    elif _is_known_part(index, strip_linking_letters(other) if matches_head else [other]):
        weight = _KNOWN_PARTS_WEIGHT
    elif matches_head:
        is_plausible = len(other) > MIN_PART_LENGTH or not (is_english_query or is_short)
        weight = _UNKNOWN_PART_WEIGHT * is_plausible
    else:
        weight = _UNKNOWN_PART_WEIGHT * (len(other) > MIN_PART_LENGTH and not is_short)
    return weight if matches_head else weight * _MODIFIER_FACTOR


def _is_english_compound(modifier: str, head: str) -> bool:
    return (
        len(modifier + head) >= _MIN_ENGLISH_COMPOUND_LENGTH
        and head.removesuffix("s") not in _ENGLISH_SUFFIXES
        and head not in _ENGLISH_SUFFIXES
        and all(
            get_zipf_frequency(part)
            >= (_MIN_PART_ZIPF if len(part) > MIN_PART_LENGTH else _MIN_SHORT_PART_ZIPF)
            for part in (modifier, head)
        )
    )


def _is_foreign_modifier(modifier: str) -> bool:
    """Return whether `modifier` is a word of a compounding language, and far rarer in English."""
    return any(
        get_zipf_frequency(word, language) >= get_zipf_frequency(word) + _MIN_FOREIGN_ZIPF_GAIN
        for word in strip_linking_letters(modifier)
        if len(word) >= _MIN_FOREIGN_MODIFIER_LENGTH
        for language in COMPOUNDING_LANGUAGES
    )


def _is_known_part(index: ListingIndex, words: list[str]) -> bool:
    languages = [language for language in index.languages if language in COMPOUNDING_LANGUAGES]
    return _has_term(index, words) or any(
        get_zipf_frequency(word, language) >= COMMON_ZIPF
        for language in languages
        for word in words
    )


def _has_term(index: ListingIndex, words: list[str]) -> bool:
    return bool((index.title_terms.get_codes(words) != MISSING).any())
