"""The inputs of the price regression, from listings' text or from the rows of an index."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from recommender.core.data.dataset import ListingFormat, Listings
from recommender.core.index.descriptions import extract_description_terms
from recommender.core.index.facets import encode_facets, format_location_facet
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.hashing import NO_KEY, combine_hashes, hash_id, hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray, build_ragged_array
from recommender.core.structures.table import Table
from recommender.core.structures.term_index import encode_term_lists
from recommender.core.text.designators import is_designator
from recommender.core.text.languages import get_filler_words
from recommender.core.text.tokenizer import tokenize_text

# The value of each kind of token. A smaller value is regularized more.
_TERM_VALUE = 1.0
_TERM_PAIR_VALUE = 0.7
_FACET_VALUE = 0.7
_FACET_TERM_VALUE = 0.5
_CATEGORY_TERM_VALUE = 0.8
_GROUP_VALUE = 1.0  # a seller or a format

_DESIGNATOR_IMPORTANCE = 0.25  # a year or a size says little about what the item is
_MAX_NAME_TERM_COUNT = 6  # of a facet's value or a category's name
_MAX_DISCRETE_NUMBER = 9999  # an integer up to this, such as a year or a size, is also a token
_NUMBER_WITH_UNIT = re.compile(r"(-?\d{1,15}(?:\.\d{1,15})?) ?([^\W\d]{0,10})")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[, ](?=\d{3}(?!\d))")
_LOCATION_PREFIX = format_location_facet("")
_SELLER_SALT = 1
_FORMAT_SALT = 2
_BASELINE_FORMATS = (ListingFormat.UNKNOWN, ListingFormat.ENGLISH)  # these have no token
_FORMAT_KEYS = np.where(
    np.isin(list(ListingFormat), _BASELINE_FORMATS),
    NO_KEY,
    combine_hashes(hash_ids(member.name for member in ListingFormat), _FORMAT_SALT),
)


@dataclass(frozen=True)
class Entries(Table):
    """A sparse matrix in coordinate format, with a row for each listing and keys for columns."""

    row: Ints
    key: Keys
    value: Floats

    @classmethod
    def from_keys(cls, rows: Ints, keys: Keys, value: float) -> Self:
        return cls(rows, keys, np.full(len(rows), value, np.float32))

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return the rows in `[start, stop)`, renumbered from 0."""
        entries = self[(start <= self.row) & (self.row < stop)]
        return replace(entries, row=entries.row - start)


@dataclass(frozen=True)
class PriceFeatures:
    title_terms: Entries  # the value is the term's importance in recognizing the item
    tokens: Entries  # title terms and their pairs, facets, categories, the seller and the format
    numbers: Entries  # numeric attributes, keyed by name and unit
    category: Keys  # the first token of each listing's own category

    def __len__(self) -> int:
        return len(self.category)

    def slice_rows(self, start: int, stop: int) -> PriceFeatures:
        return PriceFeatures(
            self.title_terms.slice_rows(start, stop),
            self.tokens.slice_rows(start, stop),
            self.numbers.slice_rows(start, stop),
            self.category[start:stop],
        )


class _EncodedListings(NamedTuple):
    titles: RaggedArray
    term_keys: Keys  # by title code
    is_designator: Mask  # by title code
    facets: RaggedArray
    facet_texts: list[str]  # by facet code
    category: Keys
    seller: Keys
    format: Ints


type _EntryList = Sequence[tuple[int, float]]  # (key, value)


def extract_listing_features(listings: Listings, taxonomy: Taxonomy) -> PriceFeatures:
    titles, terms = encode_term_lists(map(tokenize_text, listings.title))
    facets, facet_texts = encode_facets(listings)
    encoded = _EncodedListings(
        titles=titles,
        term_keys=hash_ids(terms),
        is_designator=np.fromiter(map(is_designator, terms), bool),
        facets=facets,
        facet_texts=facet_texts,
        category=listings.category,
        seller=listings.seller,
        format=listings.format,
    )
    return _build_features(encoded, taxonomy)


def extract_row_features(index: ListingIndex, rows: Ints) -> PriceFeatures:
    """Return what `extract_listing_features` gives for the listings of `rows`, but faster."""
    facets = index.facets.row_terms.take_rows(rows)
    distinct_codes, local_codes = np.unique(facets.codes, return_inverse=True)
    encoded = _EncodedListings(
        titles=index.title_terms.row_terms.take_rows(rows),
        term_keys=index.title_terms.encoder.keys.values,
        is_designator=index.is_designator.values,
        facets=RaggedArray(facets.offsets, local_codes),
        facet_texts=index.facets.terms.get_strings(distinct_codes.astype(np.int64)),
        category=index.get_category_keys(rows),
        seller=index.get_seller_keys(rows),
        format=index.mutable.format[rows],
    )
    return _build_features(encoded, index.taxonomy)


def extract_description_features(listings: Listings) -> Entries:
    """Return the terms that a `DescriptionIndex` holds for each of `listings`."""
    descriptions, terms = encode_term_lists(
        map(extract_description_terms, listings.description, listings.title, strict=True)
    )
    return Entries.from_keys(descriptions.row_indexes, hash_ids(terms)[descriptions.codes], 1.0)


def _build_features(listings: _EncodedListings, taxonomy: Taxonomy) -> PriceFeatures:
    listing_rows = np.arange(len(listings.category))
    term_rows = listings.titles.row_indexes
    term_keys = listings.term_keys[listings.titles.codes]
    importance = np.where(listings.is_designator[listings.titles.codes], _DESIGNATOR_IMPORTANCE, 1)
    filler_keys = _get_filler_keys()
    is_filler = filler_keys.take(filler_keys.searchsorted(term_keys), mode="clip") == term_keys
    pair_starts = np.flatnonzero(term_rows[:-1] == term_rows[1:])
    pair_keys = combine_hashes(term_keys[pair_starts], term_keys[pair_starts + 1])

    categories, category_codes = np.unique(listings.category, return_inverse=True)
    codes = taxonomy.get_codes(categories).tolist()
    paths = [
        _list_category_tokens(key, () if code == MISSING else taxonomy.get_path_names(code))
        for key, code in zip(categories.tolist(), codes, strict=True)
    ]
    first_tokens = np.array([path[0][0] if path else NO_KEY for path in paths], np.int64)
    sellers = Entries.from_keys(listing_rows, listings.seller, _GROUP_VALUE)
    formats = Entries.from_keys(listing_rows, _FORMAT_KEYS[listings.format], _GROUP_VALUE)

    def expand_facets(list_entries: Callable[[str], _EntryList]) -> Entries:
        entry_lists = list(map(list_entries, listings.facet_texts))
        return _expand_codes(listings.facets.row_indexes, listings.facets.codes, entry_lists)

    tokens = [
        Entries.from_keys(term_rows, term_keys, _TERM_VALUE),
        Entries.from_keys(term_rows[pair_starts], pair_keys, _TERM_PAIR_VALUE),
        expand_facets(_list_facet_tokens),
        _expand_codes(listing_rows, category_codes, paths),
        _salt_keys(sellers, _SELLER_SALT),
        formats[formats.key != NO_KEY],
    ]
    return PriceFeatures(
        title_terms=Entries(term_rows, term_keys, importance)[~is_filler],
        tokens=Entries.concatenate(tokens),
        numbers=expand_facets(_list_facet_numbers),
        category=first_tokens[category_codes],
    )


@cache
def _get_filler_keys() -> Keys:
    return np.sort(hash_ids(get_filler_words(())))


def _salt_keys(entries: Entries, salt: int) -> Entries:
    """Drop NO_KEY, and make the other keys differ from those of equal text in another field."""
    entries = entries[entries.key != NO_KEY]
    return replace(entries, key=combine_hashes(entries.key, salt))


def _expand_codes(rows: Ints, codes: Ints, entry_lists: Sequence[_EntryList]) -> Entries:
    """Return the entries `entry_lists[codes[i]]` in the row `rows[i]`, for each `i`."""
    offsets = build_ragged_array([range(len(entries)) for entries in entry_lists]).offsets
    keys = np.array([key for key, _ in chain(*entry_lists)], np.int64)
    values = np.array([value for _, value in chain(*entry_lists)], np.float32)
    expanded = RaggedArray(offsets, np.arange(len(keys), dtype=np.int32)).take_rows(codes)
    return Entries(rows[expanded.row_indexes], keys[expanded.codes], values[expanded.codes])


@lru_cache(10_000)
def _list_category_tokens(key: int, path_names: tuple[str, ...]) -> _EntryList:
    """Return each term of each of `path_names`, qualified by its parent's name.

    Unlike ids, terms survive a reorganization of the tree. A category without a name has its key.
    """
    tokens = [
        hash_id(f"\tcategory\t{parent_name}\t{term}")
        for name, parent_name in pairwise((*path_names, ""))
        for term in tokenize_text(name)[:_MAX_NAME_TERM_COUNT]
    ]
    if not tokens and key != NO_KEY:
        tokens = [hash_id(f"\tcategory\t{key}")]
    return tuple((token, _CATEGORY_TERM_VALUE) for token in dict.fromkeys(tokens))


@lru_cache(10_000)
def _list_facet_tokens(facet: str) -> _EntryList:
    if facet.startswith(_LOCATION_PREFIX):
        return ()
    whole_facet = (hash_id(facet), _FACET_VALUE)
    if numbers := _list_facet_numbers(facet):
        number = numbers[0][1]
        return (whole_facet,) if number.is_integer() and number <= _MAX_DISCRETE_NUMBER else ()
    name, _, value = facet.partition("=")
    terms = list(dict.fromkeys(tokenize_text(value)))[:_MAX_NAME_TERM_COUNT]
    return whole_facet, *((hash_id(f"{name}\t{term}"), _FACET_TERM_VALUE) for term in terms)


@lru_cache(10_000)
def _list_facet_numbers(facet: str) -> _EntryList:
    """Return the key of the attribute's name and unit with its number, if it is numeric.

    >>> _list_facet_numbers("mileage=57,700 km") == ((hash_id("mileage=km"), 57700.0),)
    True
    """
    name, _, value = facet.partition("=")
    match = _NUMBER_WITH_UNIT.fullmatch(_THOUSANDS_SEPARATOR.sub("", value))
    if not match or facet.startswith(_LOCATION_PREFIX):
        return ()
    return ((hash_id(f"{name}={match[2]}"), float(match[1])),)
