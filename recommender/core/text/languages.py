"""The function words and seller filler of each language, and the detection of a site's languages.

Words are spelled as `tokenize_text` returns them, and languages are named as Snowball names them.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from recommender.core.text.stemming import ENGLISH

_MIN_MARKER_SHARE = 0.005  # marker occurrences per title
SMALL_SITE_TITLE_COUNT = 200  # from this size on, one frequent marker may be a brand
_MIN_DISTINCT_MARKERS = 3


class _Language(NamedTuple):
    """Each field is a string of words."""

    fillers: str  # filler on every site
    local_fillers: str  # filler only where the language is in use: "die cast", "Les Paul"
    markers: str  # frequent in this language's titles, and in no other's


_LANGUAGES = {
    ENGLISH: _Language(
        "a an the and or of for with without in on at to from by as into is are was be been has "
        "have this that these those it its i my me you your our we but not if so than too very "
        "really just only also nice great beautiful lovely gorgeous stunning awesome amazing "
        "fabulous fantastic wonderful superb excellent cute adorable neat wow look must see nr "
        "shipping paypal sale bargain cheap like condition please",
        "",
        "",
    ),
    "german": _Language(
        "und oder fur fuer ohne von vom zum zur aus bei auf im ein eine einer einem einen der das "
        "dem ist sehr schon schone schoner schones toll tolle toller tolles inkl wie verkaufe",
        "die den des mit zu am als nur nach",
        "und fur ohne neu neuwertig gebraucht grosse damen herren zustand stuck ovp schwarz",
    ),
    "dutch": _Language(
        "het een voor zonder uit zeer mooi mooie prachtig prachtige leuk leuke koop",
        "de en van met op te aan of",
        "het een voor zonder nieuw nieuwe maat zgan stuks heren zwart",
    ),
    "finnish": _Language(
        "seka kanssa ilman erittain todella hieno kaunis upea siisti myydaan katso",
        "ja tai ei se myos",
        "kpl koko uusi uudet naisten miesten lasten vanha hyvakuntoinen myydaan musta",
    ),
    "swedish": _Language(
        "och eller utan fran ett mycket snygg snygga fint saljes",
        "med till av en pa som fin fina den det",
        "och fran storlek stl strl skick saljes svart",
    ),
    "danish": _Language(
        "og uden meget saelges", "med til af en et pa fra flot", "og uden storrelse saelges"
    ),
    "norwegian": _Language(
        "og uten veldig selges", "med til av en et pa fra pen", "og uten storrelse selges pent"
    ),
    "french": _Language(
        "avec une aux tres superbe magnifique joli jolie vends",
        "le la les l d de du des un et ou en au pour sans sur dans par beau",
        "avec une neuf neuve taille etat tres ancien ancienne",
    ),
    "spanish": _Language(
        "una muy precioso preciosa vendo",
        "el la los las de del un y o en con sin para por al bonito",
        "muy nuevo nueva talla estado antiguo vendo",
    ),
    "italian": _Language(
        "della delle degli dello molto bellissimo bellissima vendo",
        "il lo la le gli l di da del dei un e o con per senza su",
        "della senza nuovo nuova taglia usato ottimo",
    ),
    "portuguese": _Language(
        "uma muito vendo",
        "o os de do da dos das um e ou em com sem para por lindo",
        "muito uma tamanho usado otimo",
    ),
    "polish": _Language("dla oraz bardzo sprzedam", "w z na do od bez", "dla nowy nowe rozmiar"),
    "russian": _Language("и в на с для из без по от очень продам", "", "и для на размер новыи"),
}
# English filler that is a noun in another language: the French for gold
_CONTENT_WORDS = {"french": {"or"}}
COMPOUNDING_LANGUAGES = ("danish", "dutch", "finnish", "german", "norwegian", "swedish")
MARKER_WORDS = sorted({word for each in _LANGUAGES.values() for word in each.markers.split()})
# Filler that a buyer types only as part of a name: "Stephen King IT", "Great Dane"
NAME_WORDS = frozenset("it its i my me you your our we this that great look not must see".split())  # noqa: SIM905
# What follows one qualifies the product, in English, German, Dutch, Swedish and French.
PREPOSITIONS = frozenset(
    ("for", "with", "without", "in", "by", "fits", "mit", "voor", "med", "pour", "avec")
)


def detect_languages(title_counts: Mapping[str, int], total_count: int) -> tuple[str, ...]:
    """Return English and the languages in use, given how many titles have each of MARKER_WORDS.

    >>> detect_languages({"und": 1}, total_count=2)
    ('english', 'german')
    """
    min_distinct = _MIN_DISTINCT_MARKERS if total_count >= SMALL_SITE_TITLE_COUNT else 1
    detected = [ENGLISH]
    for name, language in _LANGUAGES.items():
        counts = [count for word in language.markers.split() if (count := title_counts.get(word))]
        if len(counts) >= min_distinct and sum(counts) >= _MIN_MARKER_SHARE * total_count:
            detected.append(name)
    return tuple(detected)


@cache
def get_filler_words(languages: tuple[str, ...]) -> frozenset[str]:
    """Return the words that weigh nothing on a site with `languages`."""
    words = {word for language in _LANGUAGES.values() for word in language.fillers.split()}
    for name in _LANGUAGES.keys() & languages:
        words.update(_LANGUAGES[name].local_fillers.split())
    return frozenset(words.difference(*(_CONTENT_WORDS.get(name, ()) for name in languages)))
