"""The result of query analysis."""

from enum import Enum, auto
from typing import NamedTuple


class FormKind(Enum):
    EXACT = auto()  # the query's term, or its correction
    SPELLING = auto()  # the same word: "maerklin", "game boy" for "gameboy", "1.5in" for "1-1/2in"
    INFLECTION = auto()
    SYNONYM = auto()
    PARTIAL = auto()  # one contains the other: a compound, or a number with and without a unit


class Form(NamedTuple):
    """One way to match a concept: a listing matches if it has all of `codes`."""

    codes: tuple[int, ...]  # of `ListingIndex.title_terms`
    weight: float  # in (0, 1]
    kind: FormKind


class Concept(NamedTuple):
    """One distinct term of a query. A form that spans several, as "gameboy" does, is in each."""

    term: str  # after spelling correction
    weight: float  # in [0, 1], without IDF; 0 for filler
    forms: tuple[Form, ...]  # those that some title has, by descending weight
    # The weight of each single term that matches, whether or not a title has it: for other fields.
    variants: dict[str, float]


class AnalyzedQuery(NamedTuple):
    corrected_text: str | None  # None unless a word was corrected
    concepts: list[Concept]  # in the query's order
