"""Converts a description to plain text. No description is invalid."""

import re

from resiliparse.extract.html2text import extract_plain_text

from recommender.files.schema import MAX_DESCRIPTION_LENGTH

MAX_MARKUP_LENGTH = 500_000  # characters that are parsed; templates and inline images are long
# An HTML parser would drop the rest of "a<b" or "<ann@example.org>", and decode "buy&register".
_LITERAL_LESS_THAN = re.compile(r"<(?![!?]|/?[a-zA-Z][\w:-]*+(?:/?>|\s[^<>]*+>))")
_LITERAL_AMPERSAND = re.compile(r"&(?!#|\w++;|nbsp)")
# The parser takes quadratic time in one tag's attributes, and quadratic memory in unclosed tags
# whose attributes differ. No attribute is text, so they are removed first.
_TAG_WITH_ATTRIBUTES = re.compile(
    r"""(</?[a-zA-Z][\w:-]*+)\s(?:[^<>=/]++|=\s*+"[^"<]*+"|=\s*+'[^'<]*+'|=|/(?!>))*+(/?)>?"""
)


def join_json_texts(value: object) -> str:
    """Return the text in the JSON `value`, which may be a list of paragraphs or of translations."""
    texts = []
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as members:
                pending += reversed(members.values())
            case list(elements):
                pending += reversed(elements)
            case None | bool():
                pass
            case scalar:
                texts.append(str(scalar))
    return " ".join(texts).encode(errors="replace").decode()  # a lone surrogate is not UTF-8


def convert_description(text: str) -> str | None:
    """Return `text` without HTML, on one line and truncated, or None if no text remains."""
    if len(text) > MAX_MARKUP_LENGTH:
        text = re.sub(r"<[^<>]*+\Z", "", text[:MAX_MARKUP_LENGTH])
    text = text.replace("\0", " ")
    if "<" in text or "&" in text:
        markup = _LITERAL_LESS_THAN.sub("&lt;", _LITERAL_AMPERSAND.sub("&amp;", text))
        markup = _TAG_WITH_ATTRIBUTES.sub(r"\1\2>", markup)
        text = extract_plain_text(markup, preserve_formatting=False, alt_texts=False)
    return " ".join(text.split())[:MAX_DESCRIPTION_LENGTH].rstrip() or None
