"""Finds the listings that a seller posted twice with one photo, and the placeholder photos.

A *group* is the rows of one seller and category whose photos are near-identical. Those of its rows
that are the same variant, and whose titles agree, are duplicates, unless the photo also stands for
unrelated listings.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.data.embedding_sketch import SKETCH_SIZE
from recommender.core.index.columns import ContentColumns, sum_keys_by_row
from recommender.core.index.photos import PhotoArrays, PhotoIndex, write_centred_vector
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.compiled import fastmath_kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import combine_hashes
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.table import Table
from recommender.core.structures.term_index import TermIndex
from recommender.core.text.designators import is_designator
from recommender.core.text.languages import get_filler_words

_MIN_DUPLICATE_COSINE = 0.98
_MAX_COMPARISONS = 100  # with a seller's latest photos; an identical one is found at any distance
# A use of a photo is another seller or category, or else an unrelated title in its group.
_MAX_USES_FOR_DUPLICATES = 2
_MAX_USES_FOR_SIMILARITY = 20


@dataclass(frozen=True)
class GroupColumns(Table):
    """Columns of rows, by row. They mean nothing for a row without a photo."""

    previous: Ints  # the latest earlier row of its seller and category with another photo
    group: Ints  # the first row of its group
    original: Ints  # the first row of its group that is the same variant, if their titles agree
    current: Ints  # of an original: its listing's latest row among its duplicates
    unrelated_title_count: Ints  # of a group's first row

    @classmethod
    def create_singletons(cls, start: int, stop: int) -> Self:
        rows = np.arange(start, stop, dtype=np.int32)
        return cls(np.full_like(rows, MISSING), rows, rows, rows, np.zeros_like(rows))


@dataclass
class PhotoDuplicates:
    table: GrowableArray[GroupColumns] = field(
        default_factory=lambda: GrowableArray(GroupColumns.create_singletons(0, 0))
    )
    # By photo: the distinct pairs of seller and category that use it
    use_counts: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, np.int32))
    )
    latest_row_by_bucket: KeyMap = field(default_factory=KeyMap)  # by seller and category
    first_row_by_hash: KeyMap = field(default_factory=KeyMap)  # see `_find_first_rows`

    def add_rows(
        self,
        rows: Ints,
        photos: PhotoIndex,
        content: ContentColumns,
        titles: TermIndex,
        facets: TermIndex,
    ) -> None:
        """Group `rows`: the ascending new rows that have a photo. The other arguments hold them."""
        self.table.append(GroupColumns.create_singletons(self.table.size, rows[-1] + 1))
        self.use_counts.append(np.zeros(len(photos) - self.use_counts.size, np.int32))
        columns = self.table.values
        sellers = content.seller[rows]
        owners = np.where(sellers == MISSING, content.key[rows], sellers + 1)
        buckets = combine_hashes(owners, content.category[rows] + 1)
        row_photos = photos.get_photos(rows)
        first_rows = self._find_first_rows(combine_hashes(buckets, row_photos), rows)
        is_first = first_rows == rows
        np.add.at(self.use_counts.values, row_photos[is_first], 1)
        self._link_rows(rows[is_first], buckets[is_first])
        _assign_groups(
            rows[is_first],
            photos.arrays,
            photos.photo_by_row.values,
            columns.previous,
            columns.group,
        )
        columns.group[rows] = columns.group[first_rows]
        if len(members := rows[columns.group[rows] != rows]):
            self._count_unrelated_titles(members, content, titles)
            self._assign_originals(members, content, titles, facets)

    def get_originals(self, rows: Ints, photos: PhotoIndex) -> Ints:
        """Return one row for each of `rows`, which is the same for duplicates by photo."""
        indexes = np.flatnonzero(self._is_distinctive(rows, photos, _MAX_USES_FOR_DUPLICATES))
        columns = self.table.values
        originals = rows.copy()
        originals[indexes] = columns.current[columns.original[rows[indexes]]]
        return originals

    def get_comparable_photos(self, rows: Ints, photos: PhotoIndex) -> Ints:
        """Return the photo of each of `rows`, or MISSING if it has none or a placeholder."""
        is_comparable = self._is_distinctive(rows, photos, _MAX_USES_FOR_SIMILARITY)
        return np.where(is_comparable, photos.get_photos(rows), MISSING)

    def merge_tail(self) -> None:
        self.latest_row_by_bucket.merge_tail()
        self.first_row_by_hash.merge_tail()

    def _is_distinctive(self, rows: Ints, photos: PhotoIndex, max_uses: int) -> Mask:
        """Mark the `rows` that have a photo with at most `max_uses` uses."""
        row_photos = photos.get_photos(rows)
        mask: Mask = row_photos != MISSING
        columns = self.table.values
        title_counts = 1 + columns.unrelated_title_count[columns.group[rows[mask]]]
        mask[mask] = np.maximum(self.use_counts.values[row_photos[mask]], title_counts) <= max_uses
        return mask

    def _find_first_rows(self, hashes: Keys, rows: Ints) -> Ints:
        """Return the first row that was ever given with each of `hashes`; `rows` is parallel."""
        is_new = self.first_row_by_hash.get(hashes) == MISSING
        self.first_row_by_hash.put(hashes[is_new][::-1], rows[is_new][::-1])
        return self.first_row_by_hash.get(hashes)

    def _link_rows(self, rows: Ints, buckets: Keys) -> None:
        order = np.argsort(buckets, kind="stable")
        rows, buckets = rows[order], buckets[order]
        previous = self.latest_row_by_bucket.get(buckets)
        previous[1:] = np.where(buckets[1:] == buckets[:-1], rows[:-1], previous[1:])
        self.table.values.previous[rows] = previous
        self.latest_row_by_bucket.put(buckets, rows)

    def _count_unrelated_titles(
        self, rows: Ints, content: ContentColumns, titles: TermIndex
    ) -> None:
        """Count each distinct title that has at most half of its terms in its group's first."""
        columns = self.table.values
        hashes = combine_hashes(content.title_hash[rows], ~columns.group[rows])
        rows = rows[self._find_first_rows(hashes, rows) == rows]
        groups = columns.group[rows]
        own_counts, _, shared_counts = _count_title_terms(rows, groups, titles)
        is_unrelated = 2 * shared_counts <= own_counts
        np.add.at(columns.unrelated_title_count, groups[is_unrelated], 1)

    def _assign_originals(
        self, members: Ints, content: ContentColumns, titles: TermIndex, facets: TermIndex
    ) -> None:
        columns = self.table.values
        rows = np.concatenate([np.unique(columns.group[members]), members])
        hashes = combine_hashes(_hash_variants(rows, titles, facets), columns.group[rows])
        originals = self._find_first_rows(hashes, rows)[-len(members) :]
        # A stock photo fits "Pokemon card Pikachu" and "Pokemon card Mew", so neither title may
        # replace a word of the other.
        *term_counts, shared_counts = _count_title_terms(members, originals, titles)
        is_subset = shared_counts == np.minimum(*term_counts)
        titles_agree = is_subset & (2 * shared_counts > np.maximum(*term_counts))
        originals = np.where(titles_agree, originals, members)
        columns.original[members] = originals
        is_revision = content.key[members] == content.key[originals]
        columns.current[originals[is_revision]] = members[is_revision]


def _count_title_terms(rows: Ints, other_rows: Ints, titles: TermIndex) -> list[Ints]:
    """Count the terms, without filler, of each of `rows`, of its `other_rows`, and of both."""
    filler_codes = titles.get_codes(list(get_filler_words(())))
    own, other = (
        (terms.row_indexes << 32 | terms.codes)[~np.isin(terms.codes, filler_codes)]
        for terms in map(titles.row_terms.take_rows, (rows, other_rows))
    )
    shared = own[np.isin(own, other)]
    return [np.bincount(pairs >> 32, minlength=len(rows)) for pairs in (own, other, shared)]


def _hash_variants(rows: Ints, titles: TermIndex, facets: TermIndex) -> Keys:
    """Hash the facets of each of `rows`, and the numbers and sizes in its title, in order."""
    title_terms = titles.row_terms.take_rows(rows)
    codes, code_indexes = np.unique(title_terms.codes, return_inverse=True)
    is_variant = np.fromiter(map(is_designator, titles.terms.get_strings(codes)), bool)
    is_variant = is_variant[code_indexes]
    counts = np.concatenate([[0], np.cumsum(is_variant)])
    ordinals = counts[:-1] - counts[title_terms.offsets[title_terms.row_indexes]]
    term_keys = combine_hashes(titles.encoder.keys.values[title_terms.codes], ordinals) * is_variant
    row_facets = facets.row_terms.take_rows(rows)
    facet_keys = facets.encoder.keys.values[row_facets.codes]
    return combine_hashes(
        sum_keys_by_row(term_keys, title_terms.offsets) + 1,  # NO_KEY is never stored
        sum_keys_by_row(facet_keys, row_facets.offsets),
    )


@fastmath_kernel
def _assign_groups(
    rows: Ints, arrays: PhotoArrays, photo_by_row: Ints, previous: Ints, group: Ints
) -> None:
    """Put each of the ascending `rows` in the group of the latest near-identical earlier photo."""
    vector = np.empty(SKETCH_SIZE, np.float32)
    other_vector = np.empty(SKETCH_SIZE, np.float32)
    for row in rows:
        inverse_norm = write_centred_vector(arrays, photo_by_row[row], vector)
        other = previous[row]
        for _ in range(_MAX_COMPARISONS):
            if other == MISSING:
                break
            scale = write_centred_vector(arrays, photo_by_row[other], other_vector)
            product = np.float32(0)
            for axis in range(SKETCH_SIZE):
                product += vector[axis] * other_vector[axis]
            if product * inverse_norm * scale >= _MIN_DUPLICATE_COSINE:
                group[row] = group[other]
                break
            other = previous[other]
