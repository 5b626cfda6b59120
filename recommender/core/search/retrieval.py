"""Scans the postings of a plan, and records in which fields each listing has each concept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.search.query_plan import (
    FIELD_COUNT,
    MIN_TITLE_WEIGHT,
    PROMINENT_FIELDS,
    Field,
    SearchPlan,
)
from recommender.core.structures.arrays import Array, Floats, Ints, Mask
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.postings import (
    Postings,
    create_empty_postings,
    find_lower_bound,
    gallop_to_row,
    get_base_range,
    get_tail_range,
)
from recommender.core.structures.table import Table

# The first-stage score of a concept is that of its best field, plus a share of its category's.
_FIELD_WEIGHTS = {
    Field.TITLE: 1.0,
    Field.TITLE_VARIANT: 0.7,
    Field.ATTRIBUTE: 0.6,
    Field.CATEGORY: 0.5,
    Field.DESCRIPTION: 0.3,
}
_CATEGORY_BONUS = 0.3
_ALL_FIELDS = (1 << FIELD_COUNT) - 1
_SCORE_BY_FIELDS = np.array(
    [
        max(weight * (fields >> field & 1) for field, weight in _FIELD_WEIGHTS.items())
        + _CATEGORY_BONUS * (fields >> Field.CATEGORY & 1)
        for fields in range(_ALL_FIELDS + 1)
    ]
)
_ANY_FIELD = -1
_COMMON_CONCEPT_COUNT = 10  # postings
_LENGTH_PENALTY = 0.01  # for each term of the title
_BLOCK_SIZE = 1 << 12  # rows accumulated at a time, so that their masks stay in CPU cache
_EXHAUSTED = 1 << 62
_SEARCH_COST = 20  # of a binary search in a block, relative to reading one posting
# The sources of postings
_TITLES, _CATEGORIES, _FACETS, _DESCRIPTIONS, _RECENT_DESCRIPTIONS, _INTERSECTIONS = range(6)


@dataclass(frozen=True)
class Hits(Table):
    rows: Ints
    field_masks: Ints  # see `Field`
    concept_masks: Ints  # bit i is set if any field has concept i
    scores: Floats  # of the first stage


class _Entries(NamedTuple):
    """Each entry is the postings list of one code."""

    sources: Ints
    codes: Ints
    bits: Ints  # the position of its concept and field in a field mask


class _Cursors(NamedTuple):
    """The base lists and tail lists of the entries, as ranges of the scanned arrays."""

    arrays: Ints
    positions: Ints
    stops: Ints
    bits: Ints


class PostingsScan:
    """The postings lists of `plan`, which can be scanned several times."""

    def __init__(self, index: ListingIndex, plan: SearchPlan, allowed: Mask) -> None:
        self._index = index
        self._allowed = allowed
        self._weights = plan.weights
        entries: list[tuple[int, int, int]] = []
        intersections: list[Ints] = []
        for position, concept in enumerate(plan.concepts):
            first_bit = FIELD_COUNT * position
            for form in concept.forms:
                field = Field.TITLE if form.weight >= MIN_TITLE_WEIGHT else Field.TITLE_VARIANT
                if len(form.codes) == 1:
                    entries.append((_TITLES, form.codes[0], first_bit + field))
                else:
                    entries.append((_INTERSECTIONS, len(intersections), first_bit + field))
                    intersections.append(index.title_terms.postings.intersect_rows(form.codes))
            for source, codes, field in (
                (_CATEGORIES, concept.category_codes, Field.CATEGORY),
                (_FACETS, concept.facet_codes, Field.ATTRIBUTE),
                (_DESCRIPTIONS, concept.description_codes, Field.DESCRIPTION),
                (_RECENT_DESCRIPTIONS, concept.description_codes, Field.DESCRIPTION),
            ):
                entries += [(source, code, first_bit + field) for code in codes]
        postings = (
            index.title_terms.postings,
            index.category_postings,
            index.facets.postings,
            *index.descriptions.segments,
            _build_postings(intersections) if intersections else _NO_POSTINGS,
        )
        self._arrays = tuple(rows for each in postings for rows in (each.rows, each.tail_rows))
        columns = np.array(entries, np.int64).reshape(-1, len(_Entries._fields)).T.copy()
        self._cursors, counts = _open_cursors(postings, _Entries(*columns), len(plan.concepts))
        self.posting_counts = counts.sum(axis=1)
        self._prominent_counts = self.posting_counts - counts[:, Field.DESCRIPTION]

    def find_matches(self, required_mask: int, prominent_mask: int) -> Hits:
        """Return the allowed rows that have every concept in `required_mask`.

        If each concept in `prominent_mask` is common outside descriptions, a row must have one of
        them there: a cushion described as "for your sofa" is no match on a site with sofas.
        """
        rarest = min(_list_bits(required_mask), key=self.posting_counts.item)
        prominent = _list_bits(prominent_mask)
        field_mask = _ANY_FIELD
        if min(map(self._prominent_counts.item, prominent)) >= _COMMON_CONCEPT_COUNT:
            field_mask = sum(PROMINENT_FIELDS << FIELD_COUNT * concept for concept in prominent)
        return self._scan(1 << rarest, required_mask, field_mask)

    def find_partial_matches(self, concept_mask: int) -> Hits:
        """Return the allowed rows that have any concept in `concept_mask`."""
        return self._scan(concept_mask, 0, _ANY_FIELD)

    def _scan(self, driver_mask: int, required_mask: int, field_mask: int) -> Hits:
        columns = _scan_postings(
            self._arrays,
            self._cursors,
            driver_mask,
            required_mask,
            field_mask,
            self._weights,
            self._allowed,
            self._index.title_terms.offsets.values,
        )
        return Hits(*columns)


_NO_POSTINGS = create_empty_postings()


def _list_bits(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _build_postings(row_lists: list[Ints]) -> Postings:
    offsets = np.cumsum([0, *map(len, row_lists)])
    return _NO_POSTINGS._replace(offsets=offsets, rows=np.concatenate(row_lists).astype(np.int32))


@kernel
def _open_cursors(
    postings: tuple[Postings, ...], entries: _Entries, concept_count: int
) -> tuple[_Cursors, Ints]:
    """Return the non-empty lists of `entries`, and the number of postings by concept and field."""
    columns = np.empty((4, 2 * len(entries.codes)), np.int64)
    posting_counts = np.zeros(concept_count * FIELD_COUNT, np.int64)
    size = 0
    for entry, code in enumerate(entries.codes):
        source = entries.sources[entry]
        ranges = (get_base_range(postings[source], code), get_tail_range(postings[source], code))
        for segment, (start, stop) in enumerate(ranges):
            columns[0, size] = 2 * source + segment
            columns[1, size] = start
            columns[2, size] = stop
            columns[3, size] = entries.bits[entry]
            posting_counts[entries.bits[entry]] += stop - start
            size += stop > start
    cursors = _Cursors(columns[0][:size], columns[1][:size], columns[2][:size], columns[3][:size])
    return cursors, posting_counts.reshape(concept_count, FIELD_COUNT)


@kernel
def _scan_postings(
    arrays: tuple[Ints, ...],
    cursors: _Cursors,
    driver_mask: int,
    required_mask: int,
    field_mask: int,
    weights: Floats,
    allowed: Mask,
    title_offsets: Ints,
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the fields of `Hits` for the rows with a concept of `driver_mask` and all required.

    A row also needs a bit of `field_mask`. The lists of the other concepts are read only in the
    blocks where a driver has a row.
    """
    positions = cursors.positions.copy()
    is_driver = np.empty(len(positions), np.bool_)
    next_rows = np.empty(len(positions), np.int64)
    capacity = 0
    for cursor, position in enumerate(positions):
        is_driver[cursor] = driver_mask >> (cursors.bits[cursor] // FIELD_COUNT) & 1
        next_rows[cursor] = arrays[cursors.arrays[cursor]][position]
        capacity += is_driver[cursor] * (cursors.stops[cursor] - position)
    order = np.concatenate((is_driver.nonzero()[0], (~is_driver).nonzero()[0]))
    capacity = min(capacity, len(allowed))
    rows = np.empty(capacity, np.int64)
    field_masks = np.empty(capacity, np.int64)
    concept_masks = np.empty(capacity, np.int16)
    scores = np.empty(capacity, np.float32)
    size = 0

    masks = np.zeros(_BLOCK_SIZE, np.int64)
    hit_offsets = np.empty(_BLOCK_SIZE + 1, np.uint32)
    while True:
        block_start = _find_next_row(next_rows, is_driver)
        if block_start == _EXHAUSTED:
            break
        block_stop = block_start + _BLOCK_SIZE
        hit_count = np.int64(0)
        for cursor in order:
            if next_rows[cursor] >= block_stop:
                continue
            postings = arrays[cursors.arrays[cursor]][positions[cursor] : cursors.stops[cursor]]
            start = gallop_to_row(postings, block_start)
            stop = start + gallop_to_row(postings[start:], block_stop)
            positions[cursor] += stop
            next_rows[cursor] = postings[stop] if stop < len(postings) else _EXHAUSTED
            bit = 1 << cursors.bits[cursor]
            if is_driver[cursor]:
                new_offsets = hit_offsets[hit_count:]
                hit_count += _add_hits(postings[start:stop], block_start, bit, masks, new_offsets)
            else:
                _mark_hits(postings[start:stop], block_start, bit, masks, hit_offsets[:hit_count])
        for offset in hit_offsets[:hit_count]:
            mask = masks[offset]
            masks[offset] = 0
            if not mask & field_mask:
                continue
            concept_mask = 0
            score = 0.0
            for concept in range(len(weights)):
                fields = mask >> (FIELD_COUNT * concept) & _ALL_FIELDS
                concept_mask |= int(fields != 0) << concept
                score += weights[concept] * _SCORE_BY_FIELDS[np.uint64(fields)]
            row = np.uint64(block_start + offset)
            if concept_mask & required_mask == required_mask and allowed[row]:
                title_length = title_offsets[row + np.uint64(1)] - title_offsets[row]
                rows[size] = row
                field_masks[size] = mask
                concept_masks[size] = concept_mask
                scores[size] = score / (1 + _LENGTH_PENALTY * title_length)
                size += 1
    return rows[:size], field_masks[:size], concept_masks[:size], scores[:size]


@jit_inline
def _find_next_row(next_rows: Ints, is_driver: Mask) -> int:
    next_row = _EXHAUSTED
    for cursor in range(len(next_rows)):
        next_row = min(next_row, next_rows[cursor] if is_driver[cursor] else _EXHAUSTED)
    return next_row


@jit_inline
def _add_hits(postings: Ints, block_start: int, bit: int, masks: Ints, new_offsets: Array) -> int:
    """Set `bit` for `postings`. Write the first hits to `new_offsets`, and return their count."""
    count = 0
    for row in postings:
        offset = np.uint32(row - block_start)
        new_offsets[np.uint64(count)] = offset
        count += masks[offset] == 0  # a branch-free append
        masks[offset] |= bit
    return count


@jit_inline
def _mark_hits(postings: Ints, block_start: int, bit: int, masks: Ints, hit_offsets: Array) -> None:
    """Set `bit` for those of `postings` that are hits already."""
    if len(hit_offsets) * _SEARCH_COST < len(postings):
        for offset in hit_offsets:
            position = find_lower_bound(postings, block_start + offset)
            if position < len(postings) and postings[position] == block_start + offset:
                masks[offset] |= bit
    else:
        for row in postings:
            offset = np.uint32(row - block_start)
            masks[offset] |= bit * (masks[offset] != 0)
