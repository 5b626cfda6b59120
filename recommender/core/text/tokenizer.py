"""Splits titles and queries into normalized terms."""

import html
import re
import unicodedata
from collections.abc import Callable

import regex

from recommender.core.text.measurements import normalize_measurements

# Raise it when a text's terms change. Release 0.1.0, which dropped single characters, had 1.
TOKENIZER_VERSION = 2

# Scripts that are written without spaces between words
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# What continues a word: the rest of a number, or the symbols of "h&m", "c++" and "c#"
_CONTINUATION = (
    r"(?:(?=[-./&+#])(?:(?<=\d)(?:[./]|-(?=\d\d?/(?:[248]|16|32|64)(?!\d)))\d[a-z0-9]*"
    r"|(?<![a-z0-9]{3})&[a-z]{1,2}(?![a-z])|(?<=\b[a-z])(?:\+\+|#(?!\d))))*"
)
# Groups: a run of an unspaced script, a word, an emoji
_TOKEN = regex.compile(
    rf"(?V1)([{_UNSPACED}]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+{_CONTINUATION})"
    r"|(\p{ExtPict})"
)
_ASCII_TOKEN = re.compile(rf"[a-z0-9]++{_CONTINUATION}")
# Without a continuation, splitting at every other character gives the same words, and is faster.
_find_continuation = re.compile(r"[-./&+#](?:(?<=[&+#])|(?<=\d.)\d)").search
_SEPARATORS_TO_SPACES = bytes(byte if chr(byte).isalnum() else ord(" ") for byte in range(256))
_find_digit = re.compile(r"[0-9]").search
# Each rule is a substring that gates it, a pattern and its replacement. A phrase of sellers'
# filler becomes one filler word, because its own words may matter elsewhere.
_REWRITE_RULES: list[tuple[str, re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    ("`", re.compile(r"`"), "'"),
    ("'", re.compile(r"'(?<=\w')(?=(?:s|t|d|ll|re|ve)\b)"), ""),
    (
        ".",  # "r.e.m.", matched from its first dot
        re.compile(r"\.(?<=\b[^\W\d]\.)(?<!\d[a-z]\.)(?:[^\W\d](?:\.|\b))+"),
        lambda match: match[0].replace(".", "") + " ",
    ),
    ("+", re.compile(r"\+(?<=[a-z0-9]\+)(?:(?<=\w\w\+)\+)?(?![\w+])"), " plus"),
    ("@@", re.compile(r"(?<=[a-z])@@+(?=[a-z])"), "oo"),
    ("no res", re.compile(r"\bno res(?:erve?|v)?\b"), "nr"),
    ("w/", re.compile(r"(?<![\w/])w/(?:o\b|out\b)?"), "with "),
    ("bin", re.compile(r"\bbin ?(?:\$ ?\d+(?:\.\d+)?|!)"), "nr"),  # a "buy it now" price
    ("it now", re.compile(r"\bbuy it now\b"), "nr"),
    ("visa", re.compile(r"\b(?:visa ?/ ?mc|mc ?/ ?visa)\b"), "paypal"),
    ("n/r", re.compile(r"\bn/r\b"), "nr"),
    ("free s", re.compile(r"\bfree (?:ship(?:ping)?|s[/&]?h)\b"), "shipping"),
]
_find_filler_phrase = re.compile("no res|free s|it now").search
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\u2032\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2013", "-")
    | {"\u00d7": "x", "\u2044": "/"}
)
# Other combining marks are kept: they are the vowels of Indic scripts, or change a kana's sound.
_ACCENTS = regex.compile(r"[\u0300-\u036f\u064b-\u0652\p{Variation_Selector}\u00ad™®©]")
# Letters that have no Unicode decomposition
_TRANSLITERATIONS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


def tokenize_text(text: str) -> list[str]:
    """Return the normalized words of `text`. Unspaced scripts give character unigrams and bigrams.

    >>> tokenize_text("Hyväkuntoinen ARABIA-muki, 2 kpl, 0,3 litraa")
    ['hyvakuntoinen', 'arabia', 'muki', '2', 'kpl', '0.3l']
    >>> tokenize_text("Levi's R.E.M. H&M C++ size S")
    ['levis', 'rem', 'h&m', 'c++', 'size', 's']
    >>> tokenize_text("腕時計 🎹")
    ['腕', '時', '計', '腕時', '時計', '🎹']
    """
    if "&" in text and ";" in text:  # exports often keep HTML entities in titles
        text = html.unescape(text)
    if text.isascii():
        text = text.lower()
        if text.replace(" ", "").isalpha() and not _find_filler_phrase(text):
            return text.split()
    else:
        # Translate twice: NFKD separates the acute accent, and produces the fraction slash.
        text = _VULGAR_FRACTION.sub(" ", text.translate(_PUNCTUATION))
        text = normalize_text(text).translate(_PUNCTUATION)
    for substring, pattern, replacement in _REWRITE_RULES:
        if substring in text:
            text = pattern.sub(replacement, text)
    if _find_digit(text):
        text = normalize_measurements(text)
    if text.isascii():
        if _find_continuation(text):
            return _ASCII_TOKEN.findall(text)
        return text.encode().translate(_SEPARATORS_TO_SPACES).decode().split()
    tokens: list[str] = []
    for unspaced, word, emoji in _TOKEN.findall(text):
        if unspaced:
            tokens += unspaced
            tokens += (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
        else:
            tokens.append(word or emoji)
    return tokens


def normalize_text(text: str) -> str:
    """Return `text` case-folded, without accents or surrounding whitespace.

    >>> normalize_text(" Größe™ ")
    'grosse'
    """
    if text.isascii():
        return text.lower().strip()
    # Strip twice: NFKD turns the trademark sign into letters, and separates accents from letters.
    decomposed = unicodedata.normalize("NFKD", _ACCENTS.sub("", text))
    unaccented = _ACCENTS.sub("", decomposed.casefold())
    return unicodedata.normalize("NFC", unaccented).translate(_TRANSLITERATIONS).strip()
