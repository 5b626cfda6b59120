"""A listing's image, with a generated placeholder as its fallback."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import yaml
from py_phosphor_icons import get_svg

from recommender.core.text.tokenizer import tokenize_text

_HTTP_URL = re.compile(r"https?://[^\s/\\][^\s\\]*", re.IGNORECASE)
_TINTS = ("red", "orange", "yellow", "green", "teal", "blue", "purple", "pink", "brown", "grey")
_TINT_BY_COLOUR = {tint: tint for tint in _TINTS} | {
    "gold": "yellow",
    "navy": "blue",
    "tan": "brown",
    "black": "grey",
    "silver": "grey",
}
_BACKDROPS = ("disc", "arch", "plinth", "rings")


@dataclass(frozen=True)
class Picture:
    url: str  # if it is empty or fails to load, the placeholder is shown
    drawing: str  # a key of drawings.yaml; if empty, `initials` are shown
    initials: str
    tint: str
    backdrop: str


def sanitize_url(url: str | None) -> str:
    """Return `url` if it is an HTTP or HTTPS URL, and otherwise "".

    >>> sanitize_url("https://example.com/a.jpg"), sanitize_url("javascript:alert(1)")
    ('https://example.com/a.jpg', '')
    """
    return url if url and _HTTP_URL.fullmatch(url) else ""


def build_picture(
    item_id: str, title: str, url: str | None, category_names: Sequence[str]
) -> Picture:
    """`category_names` is the listing's category path, from the root down."""
    tokens = tokenize_text(title)
    item_hash = crc32(item_id.encode())
    title_tints = (_TINT_BY_COLOUR[token] for token in tokens if token in _TINT_BY_COLOUR)
    return Picture(
        url=sanitize_url(url),
        drawing=next(filter(None, map(find_drawing, reversed(category_names))), ""),
        initials="".join(token[0] for token in tokens[:2] if token[0].isalnum()).upper(),
        tint=next(title_tints, _TINTS[item_hash % len(_TINTS)]),
        backdrop=_BACKDROPS[item_hash // len(_TINTS) % len(_BACKDROPS)],
    )


def find_drawing(category_name: str) -> str:
    """Return the drawing for `category_name`, or "". Try bigrams, then tokens from the last.

    >>> find_drawing("Baby Pianos"), find_drawing("Guitar Amplifiers"), find_drawing("Sekalaista")
    ('piano-keys', 'speaker-hifi', '')
    """
    tokens = [token.removesuffix("s") for token in tokenize_text(category_name)]
    phrases = [*map(" ".join, pairwise(tokens)), *reversed(tokens)]
    return next(filter(None, map(_load_drawings().get, phrases)), "")


@cache
def load_icon_svg(name: str) -> str:
    """Return the `<svg>` element of this package's drawing `name`, or else of Phosphor's."""
    path = Path(__file__).with_name("drawings") / f"{name}.svg"
    return path.read_text() if path.exists() else get_svg(name, "duotone")


@cache
def _load_drawings() -> dict[str, str]:
    phrases_by_drawing = yaml.safe_load(Path(__file__).with_name("drawings.yaml").read_bytes())
    return {
        phrase.removesuffix("s"): drawing
        for drawing, phrases in phrases_by_drawing.items()
        for phrase in phrases.split(", ")
    }
