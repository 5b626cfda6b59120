"""Facets: a listing's attributes, location and condition as normalized `name=value` terms."""

from collections import defaultdict
from functools import lru_cache
from itertools import chain, count
from operator import add

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.term_index import EncodedTerms, encode_term_lists
from recommender.core.text.tokenizer import normalize_text, tokenize_text

_CACHE_SIZE = 10_000


@lru_cache(_CACHE_SIZE)
def format_attribute_facet(name: str, value: str) -> str:
    return f"{normalize_text(name)}={normalize_text(value)}"


@lru_cache(_CACHE_SIZE)
def format_location_facet(location: str) -> str:
    return f"\tlocation={normalize_text(location)}"  # no attribute name starts with a tab


@lru_cache(_CACHE_SIZE)
def format_condition_facet(condition: str) -> str:
    return f"\tcondition={normalize_text(condition)}"


def format_filter_facet(name: str, value: str) -> str:
    """Return the facet that a search event's filter selects."""
    facet = format_attribute_facet(name, value)
    return f"\t{facet}" if facet.startswith(("location=", "condition=")) else facet


def tokenize_facet_value(facet: str) -> list[str]:
    """Return the searchable terms of `facet`. A location has none: "china" is also a material."""
    name, _, value = facet.partition("=")
    return [] if name == "\tlocation" else tokenize_text(value)


def encode_facets(listings: Listings) -> EncodedTerms:
    """Return each listing's distinct facets: its attributes, then any location and condition.

    Each distinct value is formatted once, and no Python code runs for each listing.
    """
    other_facets = map(_list_other_facets, listings.location, listings.condition, strict=True)
    value_lists = list(map(add, listings.attributes, other_facets, strict=True))
    code_by_value: dict[tuple[str, str] | str, int] = defaultdict(count().__next__)
    values = map(code_by_value.__getitem__, chain.from_iterable(value_lists))
    value_codes = np.fromiter(values, np.int32)
    facet_by_value, facets = encode_term_lists(
        (value if isinstance(value, str) else format_attribute_facet(*value),)
        for value in code_by_value
    )
    codes = facet_by_value.codes[value_codes]
    rows = np.arange(len(listings)).repeat(np.fromiter(map(len, value_lists), np.int64))
    kept = np.sort(np.unique(rows * len(facets) + codes, return_index=True)[1])
    return RaggedArray(rows[kept].searchsorted(np.arange(len(listings) + 1)), codes[kept]), facets


@lru_cache(_CACHE_SIZE)
def _list_other_facets(location: str, condition: str) -> tuple[str, ...]:
    location_facets = (format_location_facet(location),) if location else ()
    return (*location_facets, format_condition_facet(condition)) if condition else location_facets
