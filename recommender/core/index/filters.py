"""Compiles a request's filter into a mask of rows, before anything is ranked."""

from dataclasses import dataclass, fields, replace
from operator import attrgetter

import numpy as np

from recommender.core.data.dataset import ListingFormat, Pairs
from recommender.core.index.coordinates import Circle
from recommender.core.index.facets import (
    format_attribute_facet,
    format_condition_facet,
    format_location_facet,
)
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import NO_KEY, hash_id, hash_ids
from recommender.core.structures.key_map import MISSING


@dataclass(frozen=True)
class ItemFilter:
    """Fields combine with AND. The values of a field, or of one attribute name, combine with OR."""

    categories: tuple[str, ...] = ()  # including their subtrees
    min_price: float | None = None
    max_price: float | None = None
    formats: tuple[ListingFormat, ...] = ()
    locations: tuple[str, ...] = ()
    ends_within: float | None = None  # seconds
    attributes: Pairs = ()
    sellers: tuple[str, ...] = ()
    promoted: bool = False
    conditions: tuple[str, ...] = ()
    min_seller_rating: float | None = None
    listed_after: float | None = None  # Unix seconds, exclusive
    within: Circle | None = None
    exclude_attributes: Pairs = ()
    exclude_items: tuple[str, ...] = ()
    exclude_keys: tuple[int, ...] = ()  # listing keys, such as those of a user's events
    exclude_sellers: tuple[str, ...] = ()
    exclude_seller_keys: tuple[int, ...] = ()
    exclude_categories: tuple[str, ...] = ()  # including their subtrees


NO_FILTER = ItemFilter()
_get_inclusion_fields = attrgetter(
    *(field.name for field in fields(ItemFilter) if not field.name.startswith("exclude_"))
)


def exclude_keys(item_filter: ItemFilter, keys: Keys) -> ItemFilter:
    """Return `item_filter` with the listings of `keys` excluded as well. `keys` may repeat."""
    if not len(keys):
        return item_filter
    return replace(item_filter, exclude_keys=(*item_filter.exclude_keys, *keys.tolist()))


def compute_allowed_mask(
    index: ListingIndex, item_filter: ItemFilter, now: float, user: int = NO_KEY
) -> Mask:
    """Return whether each row is live at `now`, passes `item_filter`, and is not sold by `user`.

    The result may be shared, so do not modify it.
    """
    live_mask = index.get_live_mask(now)
    user_seller_code = index.sellers.codes.get_one(user)
    if user_seller_code == MISSING and (item_filter is NO_FILTER or item_filter == NO_FILTER):
        return live_mask
    excluded_rows = _find_excluded_rows(index, item_filter, user_seller_code)
    if _get_inclusion_fields(item_filter) == _get_inclusion_fields(NO_FILTER):
        return index.get_live_mask_excluding(now, excluded_rows)
    allowed = _apply_inclusion_filters(index, item_filter, now, live_mask)
    allowed[excluded_rows] = False
    return allowed


def _find_excluded_rows(
    index: ListingIndex, item_filter: ItemFilter, user_seller_code: int
) -> Ints:
    row_sets = [np.zeros(0, np.int64)]
    if user_seller_code != MISSING:
        row_sets.append(index.seller_postings.get_rows(np.array([user_seller_code])))
    if item_filter.exclude_sellers:
        row_sets.append(_find_rows_by_sellers(index, item_filter.exclude_sellers))
    if item_filter.exclude_seller_keys:
        sellers = index.sellers.codes.get(np.array(item_filter.exclude_seller_keys, np.int64))
        row_sets.append(index.seller_postings.get_rows(sellers))
    if item_filter.exclude_items:
        rows = index.get_rows(hash_ids(item_filter.exclude_items))
        row_sets.append(rows[rows != MISSING])
    if item_filter.exclude_keys:
        rows = index.get_rows(np.array(item_filter.exclude_keys, np.int64))
        row_sets.append(rows[rows != MISSING])
    if item_filter.exclude_attributes:
        facets = [format_attribute_facet(*pair) for pair in item_filter.exclude_attributes]
        row_sets.append(_find_rows_with_facets(index, facets))
    if item_filter.exclude_categories:
        row_sets.append(_find_rows_in_categories(index, item_filter.exclude_categories))
    return np.concatenate(row_sets)


def _find_required_row_sets(index: ListingIndex, item_filter: ItemFilter) -> list[Ints]:
    """Return the sets of rows whose intersection passes the conditions that have postings."""
    facets_by_name: dict[str, list[str]] = {}
    for name, value in item_filter.attributes:
        normalized_name = format_attribute_facet(name, "")
        facets_by_name.setdefault(normalized_name, []).append(format_attribute_facet(name, value))
    row_sets = [_find_rows_with_facets(index, facets) for facets in facets_by_name.values()]
    if item_filter.locations:
        facets = [format_location_facet(location) for location in item_filter.locations]
        row_sets.append(_find_rows_with_facets(index, facets))
    if item_filter.conditions:
        facets = [format_condition_facet(condition) for condition in item_filter.conditions]
        row_sets.append(_find_rows_with_facets(index, facets))
    if item_filter.categories:
        row_sets.append(_find_rows_in_categories(index, item_filter.categories))
    if item_filter.sellers:
        row_sets.append(_find_rows_by_sellers(index, item_filter.sellers))
    return row_sets


def _apply_inclusion_filters(
    index: ListingIndex, item_filter: ItemFilter, now: float, live_mask: Mask
) -> Mask:
    """Return a new mask of the live rows that pass every field other than the exclusions."""
    rows: Ints | slice = slice(index.base_start, None)
    for row_set in sorted(_find_required_row_sets(index, item_filter), key=len, reverse=True):
        is_in_rows = isinstance(rows, slice) or np.isin(row_set, rows, kind="table")
        rows = row_set[live_mask[row_set] & is_in_rows]
    passes = live_mask[rows]
    columns = index.mutable
    if item_filter.min_price is not None or item_filter.max_price is not None:
        min_price = -np.inf if item_filter.min_price is None else float(item_filter.min_price)
        max_price = np.inf if item_filter.max_price is None else float(item_filter.max_price)
        passes = _mask_in_range(columns.price[rows], min_price, max_price, passes)
    if item_filter.formats:
        formats = columns.format[rows]
        matches = [formats == int(listing_format) for listing_format in item_filter.formats]
        passes = passes & np.logical_or.reduce(matches)
    if item_filter.ends_within is not None:
        passes = passes & (columns.ends_at[rows] <= now + item_filter.ends_within)
    if item_filter.promoted:
        passes = passes & (columns.promoted_until[rows] > now)
    if item_filter.min_seller_rating is not None:
        # In the column's precision, or a stored 0.9 would be below a requested 0.9.
        passes = passes & (columns.seller_rating[rows] >= np.float32(item_filter.min_seller_rating))
    if item_filter.listed_after is not None:
        passes = passes & (columns.listed_at[rows] > item_filter.listed_after)
    allowed = np.zeros(len(live_mask), bool)
    allowed[rows] = passes
    if item_filter.within:
        index.coordinates.clear_rows_outside(item_filter.within, allowed, index.base_start)
    return allowed


@kernel
def _mask_in_range(values: Floats, minimum: float, maximum: float, mask: Mask) -> Mask:
    """Return `mask & (minimum <= values <= maximum)` in one pass, where NumPy would take three."""
    result = np.empty(len(values), np.bool_)
    for index in range(len(values)):
        result[index] = mask[index] & (minimum <= values[index]) & (values[index] <= maximum)
    return result


def _find_rows_with_facets(index: ListingIndex, facets: list[str]) -> Ints:
    return index.facets.postings.get_rows(index.facets.get_codes(facets))


def _find_rows_by_sellers(index: ListingIndex, seller_ids: tuple[str, ...]) -> Ints:
    return index.seller_postings.get_rows(index.sellers.codes.get(hash_ids(seller_ids)))


def _find_rows_in_categories(index: ListingIndex, category_ids: tuple[str, ...]) -> Ints:
    keys = [hash_id(category_id) for category_id in category_ids]
    return index.category_postings.get_rows(index.taxonomy.get_subtree_codes(keys))
