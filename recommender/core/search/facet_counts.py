"""Counts the values of a field or an attribute among the matches."""

import numpy as np

from recommender.core.data.dataset import ListingFormat
from recommender.core.index.facets import (
    format_attribute_facet,
    format_condition_facet,
    format_location_facet,
)
from recommender.core.index.listing_index import ListingIndex
from recommender.core.search.request import FacetCount
from recommender.core.structures.arrays import Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.ragged_array import RaggedArray

MAX_FACET_VALUES = 100  # for each name; the most frequent
_PREFIX_BY_FIELD = {"condition": format_condition_facet(""), "location": format_location_facet("")}


def count_facets(
    index: ListingIndex, rows: Ints, names: tuple[str, ...]
) -> dict[str, list[FacetCount]]:
    """Count the values of each of `names` among `rows`.

    A name is category_id, format, condition or location if any of `rows` has that field, and
    otherwise an attribute's.
    """
    if not names:
        return {}
    codes, counts, examples = _count_codes(index.facets.row_terms, rows, len(index.facets.terms))

    def count_prefixed(prefix: str) -> list[FacetCount]:
        selected = index.facets.terms.match_prefix(codes, prefix).nonzero()[0]
        keys = index.facets.encoder.keys.values[codes[selected]]
        selected = selected[np.lexsort((keys, -counts[selected]))[:MAX_FACET_VALUES]]
        facets = index.facets.terms.get_strings(codes[selected])
        values = [facet.removeprefix(prefix) for facet in facets]
        example_keys = index.content.key[examples[selected]].tolist()
        return list(map(FacetCount, values, counts[selected].tolist(), example_keys, strict=True))

    facets = {}
    for name in names:
        if name in _PREFIX_BY_FIELD:
            values = count_prefixed(_PREFIX_BY_FIELD[name])
        else:
            values = _count_column(index, rows, name)
        values = values or count_prefixed(format_attribute_facet(name, ""))
        values.sort(key=lambda count: (-count.listing_count, count.value))
        facets[name] = values[:MAX_FACET_VALUES]
    return facets


def _count_column(index: ListingIndex, rows: Ints, name: str) -> list[FacetCount]:
    if name not in {"category_id", "format"}:
        return []
    column = index.mutable.format if name == "format" else index.content.category
    counts = np.bincount(column[rows])
    codes = (counts[1:].nonzero()[0] + 1).tolist()  # 0 is unknown, in both columns
    if name == "format":
        values = [ListingFormat(code).name.lower() for code in codes]
    else:
        values = list(map(index.taxonomy.get_id, codes))
    return [
        FacetCount(value, counts.item(code))
        for value, code in zip(values, codes, strict=True)
        if value
    ]


@kernel
def _count_codes(row_codes: RaggedArray, rows: Ints, code_count: int) -> tuple[Ints, Ints, Ints]:
    """Return the codes that `rows` have, the count of each, and a row that has each."""
    counts = np.zeros(code_count, np.int32)
    examples = np.empty(code_count, np.int32)
    for row in rows:
        for position in range(row_codes.offsets[row], row_codes.offsets[row + 1]):
            counts[row_codes.codes[position]] += 1
            examples[row_codes.codes[position]] = row
    codes = counts.nonzero()[0]
    return codes, counts[codes], examples[codes]
