"""Analysis of the seed: the listing to find alternatives to, which need not be indexed."""

from typing import NamedTuple

import numpy as np

from recommender.core.alternatives.analysis.features import Feature, extract_features
from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.data.dataset import Listings
from recommender.core.index.columns import compute_duplicate_keys, compute_product_hashes
from recommender.core.index.facets import format_attribute_facet
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.text.tokenizer import tokenize_text


class Seed(NamedTuple):
    key: int
    duplicate_key: int
    category_code: int  # -1 if the index's taxonomy lacks the category
    words: list[str]  # of the title, including filler
    features: list[Feature]


def analyze_seed(index: ListingIndex, lexicon: Lexicon, seed: Listings | int) -> Seed:
    """Extract the keys and features of `seed`: exactly one listing, or a row of `index`."""
    if isinstance(seed, Listings):
        return _analyze_listing(index, lexicon, seed)
    return _analyze_row(index, lexicon, seed)


def _analyze_listing(index: ListingIndex, lexicon: Lexicon, listing: Listings) -> Seed:
    if len(listing) != 1:
        raise ValueError(f"seed must contain exactly 1 listing, got {len(listing)}")
    words = list(dict.fromkeys(tokenize_text(listing.title[0])))
    facets = list(dict.fromkeys(format_attribute_facet(*pair) for pair in listing.attributes[0]))
    title_hash = int(hash_ids(words).sum())
    row = index.row_by_key.get_one(listing.key.item())
    # Only the index knows the duplicates by photo.
    if row != MISSING and (listing.embedding[0] or index.content.title_hash[row] == title_hash):
        duplicate_keys = index.get_duplicate_keys(np.array([row]))
    else:
        hashes = compute_product_hashes(listing, title_hash, int(hash_ids(facets).sum()))
        duplicate_keys = compute_duplicate_keys(hashes, listing.price, np.zeros(1, np.int64))
    category_code = int(index.taxonomy.get_codes(listing.category)[0])
    category_name = _get_category_name(index, category_code)
    features = extract_features(
        lexicon, _drop_fillers(index, words), facets, int(listing.category[0]), category_name
    )
    return Seed(int(listing.key[0]), duplicate_keys.item(), category_code, words, features)


def _analyze_row(index: ListingIndex, lexicon: Lexicon, row: int) -> Seed:
    if not 0 <= row < len(index):
        raise ValueError(f"seed row must be >= 0 and < {len(index)}, got {row}")
    words = index.title_terms.terms.get_strings(index.title_terms.row_terms.get_row(row))
    all_facets = index.facets.terms.get_strings(index.facets.row_terms.get_row(row))
    # Facets that are not attributes, such as the condition, start with a tab.
    facets = [facet for facet in all_facets if not facet.startswith("\t")]
    duplicate_key = int(index.get_duplicate_keys(np.array([row]))[0])
    category_code = int(index.content.category[row])
    category_key = index.taxonomy.keys[category_code]
    category_name = _get_category_name(index, category_code)
    features = extract_features(
        lexicon, _drop_fillers(index, words), facets, category_key, category_name
    )
    return Seed(int(index.content.key[row]), duplicate_key, category_code, words, features)


def _get_category_name(index: ListingIndex, category_code: int) -> str:
    return index.taxonomy.get_name(category_code) if category_code >= 0 else ""


def _drop_fillers(index: ListingIndex, words: list[str]) -> list[str]:
    fillers = index.filler_words
    return [word for word in words if word not in fillers]
