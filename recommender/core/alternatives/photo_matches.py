"""What the seed's photo adds to alternatives: candidates, and similarity."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.context.photo_search import (
    LOOKALIKE_COSINE,
    compare_photos,
    embed_photos,
    search_photos,
)
from recommender.core.data.dataset import Listings
from recommender.core.data.embedding_sketch import SKETCH_SIZE, stack_sketches
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.search_scope import build_category_scope
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.grouped_sums import deduplicate_codes
from recommender.core.structures.key_map import MISSING

_SCOPE_SIZE = 10_000  # allowed listings, from the seed's category and the most similar ones
_MAX_SCOPE_ROWS = 8 * _SCOPE_SIZE  # bounds the scan when the filter excludes most rows
_IDENTICAL_PHOTO_SIMILARITY = 0.6  # of listings that have nothing else in common
_NO_QUERY = np.zeros((0, SKETCH_SIZE), np.float32)
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class PhotoMatches:
    """For a seed without a photo, every method leaves its input as it is."""

    index: ListingIndex
    query: Floats  # (0 or 1, SKETCH_SIZE)
    rows: Ints  # the allowed rows with the most similar photos

    @classmethod
    def find(
        cls,
        index: ListingIndex,
        seed: Listings | int,
        category_code: int,
        allowed: Mask,
        count: int,
    ) -> Self:
        """Retrieve `count` rows for `seed`, which is one listing or a row of `index`."""
        query = _embed_seed(index, seed) if len(index.photos) else _NO_QUERY
        if not len(query):
            return cls(index, query, _NO_ROWS)
        category = UNCATEGORIZED if category_code == MISSING else category_code
        categories = index.taxonomy.rank_categories(np.array([category]))
        scope = build_category_scope(index, categories, allowed, _SCOPE_SIZE, _MAX_SCOPE_ROWS)
        return cls(index, query, search_photos(index, query, scope, count))

    def extend_candidates(self, rows: Ints, is_recalled: Mask) -> tuple[Ints, Mask]:
        """Append the matches that the distinct `rows` lack. A lookalike counts as recalled."""
        if not len(self.query):
            return rows, is_recalled
        rows = deduplicate_codes(np.concatenate([rows, self.rows]))
        is_recalled = np.pad(is_recalled, (0, len(rows) - len(is_recalled)))
        return rows, is_recalled | self.find_lookalikes(rows)

    def raise_similarity(self, rows: Ints, similarity: Floats) -> Floats:
        """Close a share of the gap between `similarity` and 1. No photo ever lowers it."""
        if not len(self.query):
            return similarity
        shares = _IDENTICAL_PHOTO_SIMILARITY * self._compute_cosines(rows) ** 2
        return similarity + shares * (1 - similarity)

    def find_lookalikes(self, rows: Ints) -> Mask:
        if not len(self.query):
            return np.zeros(len(rows), bool)
        return self._compute_cosines(rows) >= LOOKALIKE_COSINE

    def _compute_cosines(self, rows: Ints) -> Floats:
        cosines: Floats = np.fmax(compare_photos(self.index, self.query, rows)[0], 0)
        return cosines


def _embed_seed(index: ListingIndex, seed: Listings | int) -> Floats:
    if not isinstance(seed, Listings):
        return embed_photos(index, np.array([seed]))[0]
    if not seed.embedding[0]:
        return _NO_QUERY
    # A placeholder matches no row, since each row that has it counts as having no photo.
    return index.photos.compute_vectors(stack_sketches(seed.embedding.tolist()))
