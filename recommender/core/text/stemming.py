"""Maps the inflected forms of a word to one stem."""

import re
from functools import cache

import Stemmer

ENGLISH = "english"
LANGUAGES: tuple[str, ...] = tuple(Stemmer.algorithms())
_MIN_VERB_LENGTH = 4  # a shorter stem is often another word: "car" and "caring"

# English strips plurals only, because the Snowball stemmer conflates "animal" and "anime".
# Each rule is the endings that gate it, a pattern and its replacement.
_PLURAL_RULES = [
    (endings, re.compile(pattern), replacement)
    for endings, pattern, replacement in (
        ("ves", r"(kni|wi)ves$", r"\1fe"),
        ("ves", r"(shel|scar|lea|wol|hal)ves$", r"\1f"),
        (("ns", "us", "as", "ses"), r"^(lens|bus|gas|canvas|atlas)(es)?$", r"\1"),
        (("ie", "ies"), r"(?<=...)ies?$", "y"),
        (("e", "es"), r"(?<=.ss|..x|.ch|.sh|..o)es?$", ""),
        ("s", r"(?<=..[^s])s$", ""),
    )
]


def stem_word(word: str, language: str = ENGLISH) -> str:
    """Return the stem of `word`, which need not be a word. Model numbers are returned unchanged.

    >>> [stem_word(word) for word in ("pianos", "batteries", "boxes", "knives", "glass", "6s")]
    ['piano', 'battery', 'box', 'knife', 'glass', '6s']
    """
    if not word.isalpha():
        return word
    if language != ENGLISH:
        return str(_get_snowball_stemmer(language).stemWord(word))
    if word[-1] in "se":
        for endings, pattern, replacement in _PLURAL_RULES:
            if word.endswith(endings) and (match := pattern.search(word)):
                return word[: match.start()] + match.expand(replacement)
    return word


def generate_inflections(stem: str, language: str) -> list[str]:
    """Return probable forms of `stem`, to match those that no training title contained.

    >>> generate_inflections("box", ENGLISH)
    ['box', 'boxs', 'boxe', 'boxes']
    """
    forms = [stem + suffix for suffix in ("", "s", "e", "es")]
    forms += [stem[:-1] + suffix for suffix in ("ie", "ies", "ves")]
    forms.append(stem[:-2] + "ves")
    return [form for form in forms if form == stem or stem_word(form, language) == stem]


def stem_participle(word: str) -> str:
    """Return the stem of the English `word` if it ends in -ing or -ed, or else `word`.

    >>> [stem_participle(word) for word in ("mounted", "sliding", "spring", "animal")]
    ['mount', 'slide', 'spring', 'animal']
    """
    if not word.endswith(("ing", "ed")):
        return word
    return str(_get_snowball_stemmer(ENGLISH).stemWord(word))


def generate_participle_variants(word: str) -> list[str]:
    """Return the English stem, participles and plural that `word` may share a stem with.

    >>> generate_participle_variants("mounted")
    ['mount', 'mounts', 'mounted', 'mounting', 'mountted', 'mountting']
    """
    stem = stem_participle(word)
    if len(stem) < _MIN_VERB_LENGTH:
        return []
    bases = (stem.removesuffix("e"), stem + stem[-1])
    participles = [base + ending for base in bases for ending in ("ed", "ing")]
    return [stem, stem + "s", *(each for each in participles if stem_participle(each) == stem)]


@cache
def _get_snowball_stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language)
