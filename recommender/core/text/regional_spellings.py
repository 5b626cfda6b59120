"""British and American spellings of one word."""

import re

_WORD_PAIRS = (
    "aluminium aluminum, armour armor, catalogue catalog, centre center, colour color, cosy cozy, "
    "defence defense, favourite favorite, fibre fiber, flavour flavor, grey gray, harbour harbor, "
    "jewellery jewelry, licence license, litre liter, metre meter, mitre miter, mould mold, "
    "moulding molding, organiser organizer, pyjama pajama, theatre theater, tyre tire, "
    "vapour vapor, whisky whiskey, woollen woolen"
)
_PAIRS = [pair.split() for pair in _WORD_PAIRS.split(", ")]
_OTHER_SPELLING = {pair[side]: pair[1 - side] for pair in _PAIRS for side in (0, 1)}
_WORD_AND_ENDING = re.compile(rf"({'|'.join(_OTHER_SPELLING)})(s|ed|ful|)")


def generate_regional_spellings(word: str) -> list[str]:
    """Return the other spelling of `word`, if it has one.

    >>> [generate_regional_spellings(word) for word in ("tyres", "gray", "tired")]
    [['tires'], ['grey'], []]
    """
    match = _WORD_AND_ENDING.fullmatch(word)
    return [_OTHER_SPELLING[match[1]] + match[2]] if match else []
