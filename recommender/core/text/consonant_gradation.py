"""Finnish consonant gradation, which the Snowball stemmer does not undo: "kenkä" and "kengät"."""

import re

FINNISH = "finnish"
_STRONG_GRADES = "kk pp tt nk mp lt nt rt lp rp ht t p lkk rkk nkk mpp lpp rpp ltt ntt rtt"
_WEAK_GRADES = "k p t ng mm ll nn rr lv rv hd d v lk rk nk mp lp rp lt nt rt"
_WEAK_BY_STRONG = dict(zip(_STRONG_GRADES.split(), _WEAK_GRADES.split(), strict=True))
_STRONG_BY_WEAK = {weak: strong for strong, weak in _WEAK_BY_STRONG.items()}
# Groups: the start, the consonants before the last vowel, that vowel, and the plural ending
_LAST_SYLLABLE = re.compile(r"(.*[aeiouy])([^aeiouy]+)([aiouy])(t?)")


def get_graded_form(word: str) -> str | None:
    """Return the nominative plural of the Finnish singular `word`, or the reverse.

    Return None if the two have the same grade.

    >>> [get_graded_form(word) for word in ("kenka", "lamput", "poyta", "kello")]
    ['kengat', 'lamppu', 'poydat', None]
    """
    if not (match := _LAST_SYLLABLE.fullmatch(word)):
        return None
    start, consonants, vowel, ending = match.groups()
    graded = (_STRONG_BY_WEAK if ending else _WEAK_BY_STRONG).get(consonants)
    return graded and f"{start}{graded}{vowel}{'' if ending else 't'}"
