"""Compares and retrieves listings by their photos. Placeholder photos count as none."""

import numpy as np

from recommender.core.context.category_scan import get_newest_rows, select_top_scored_rows
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.photos import compute_photo_cosines
from recommender.core.index.search_scope import SearchScope
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.key_map import MISSING

LOOKALIKE_COSINE = 0.5  # from which two photos are said to look alike
_MIN_CANDIDATE_COSINE = 0.3  # five standard deviations of the sketches' error
_MAX_ROWS_PER_CATEGORY = 20_000


def embed_photos(index: ListingIndex, rows: Ints) -> tuple[Floats, Ints]:
    """Return the unit vectors of those `rows` that have a photo, and their indexes into `rows`."""
    photos = index.get_comparable_photos(rows)
    indexes = np.flatnonzero(photos != MISSING)
    return index.photos.compute_vectors(index.photos.sketches.values[photos[indexes]]), indexes


def compare_photos(index: ListingIndex, queries: Floats, rows: Ints) -> Floats:
    """Return the cosines of `queries` with `rows`, shape (query_count, len(rows)); NaN if none."""
    photos = index.get_comparable_photos(rows)
    cosines = compute_photo_cosines(index.photos.arrays, queries, photos)
    cosines[:, photos == MISSING] = np.nan
    return cosines


def search_photos(index: ListingIndex, queries: Floats, scope: SearchScope, count: int) -> Ints:
    """Return up to `count` rows of `scope` for each of `queries`, best first, concatenated."""
    rows = get_newest_rows(index, scope, _MAX_ROWS_PER_CATEGORY)
    margins = compare_photos(index, queries, rows) - np.float32(_MIN_CANDIDATE_COSINE)
    keys = index.content.key
    return np.concatenate([select_top_scored_rows(rows, scores, keys, count) for scores in margins])
