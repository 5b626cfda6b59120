"""How the index reads a listing's text."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.descriptions import extract_description_terms
from recommender.core.index.facets import encode_facets
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import build_ragged_array
from recommender.core.text.designators import is_designator
from recommender.core.text.tokenizer import tokenize_text
from recommender.services.live import live
from recommender.services.matching import load_seed_listing


class TitleTerm(NamedTuple):
    term: str
    weight_share: float  # of the title's squared TF-IDF norm; 0 for filler
    title_count: int  # searchable titles that have it
    is_designator: bool  # distinguishes variants, as a model number or a size does


class TextAnalysis(NamedTuple):
    title_terms: list[TitleTerm]
    description_terms: list[str]  # those that are indexed
    facets: list[tuple[str, str]]  # normalized (name, value)
    languages: tuple[str, ...]  # of the site, which decide stemming and filler


def analyze_listing_text(item_id: str, description: str) -> TextAnalysis:
    """Analyze the stored listing `item_id`, which the index need not hold."""
    listing = load_seed_listing(item_id)
    title = listing.title[0]
    with live() as replica:
        replica.catch_up()
        index = replica.index
        terms, codes = encode_title(index, title)
        weights = index.vocabulary.compute_unit_weights(build_ragged_array([codes.tolist()]))
        counts = index.count_listings(index.title_terms.get_codes(terms))
        languages = index.languages
    title_terms = [
        TitleTerm(term, weight**2, count, is_designator(term))
        for term, weight, count in zip(terms, weights.tolist(), counts.tolist(), strict=True)
    ]
    _, facets = encode_facets(listing)
    return TextAnalysis(
        title_terms,
        extract_description_terms(description, title),
        [facet.lstrip("\t").partition("=")[::2] for facet in facets],
        languages,
    )


def encode_title(index: ListingIndex, title: str) -> tuple[list[str], Ints]:
    """Return the distinct terms of `title` and their codes. An unknown one gets an unused code."""
    terms = list(dict.fromkeys(tokenize_text(title)))
    codes = index.title_terms.get_codes(terms)
    return terms, np.where(codes == MISSING, len(index.title_terms.terms), codes)
