"""The in-memory catalog, which applies every change to a listing without retraining.

Its rows form three segments:

- `[0, base_start)`: listings that had ended at build time, to which histories still refer.
- `[base_start, tail_start)`: the base; the other listings at build time, sorted by category.
- `[tail_start, len(index))`: the tail; rows appended since, in order of arrival.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recommender.core.data.dataset import Listings
from recommender.core.data.liveness import has_ended
from recommender.core.index.columns import (
    ContentColumns,
    MutableColumns,
    compute_content_hashes,
    compute_duplicate_keys,
    compute_product_hashes,
    sum_keys_by_row,
)
from recommender.core.index.coordinates import CoordinateIndex
from recommender.core.index.descriptions import DescriptionIndex
from recommender.core.index.facets import encode_facets, tokenize_facet_value
from recommender.core.index.live_mask import LiveMaskCache
from recommender.core.index.photo_duplicates import PhotoDuplicates
from recommender.core.index.photos import PhotoIndex
from recommender.core.index.taxonomy import Taxonomy
from recommender.core.index.term_cache import TermCache
from recommender.core.index.vocabulary import Vocabulary
from recommender.core.index.vocabulary_extension import extend_vocabulary
from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_encoder import KeyEncoder
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.postings import Postings, create_empty_postings
from recommender.core.structures.progress import iter_batch_slices
from recommender.core.structures.string_array import StringArray
from recommender.core.structures.term_index import EncodedTerms, TermIndex, encode_term_lists
from recommender.core.structures.top_k import TopKCache
from recommender.core.structures.trigram_index import TrigramIndex
from recommender.core.text.designators import is_designator
from recommender.core.text.languages import (
    MARKER_WORDS,
    SMALL_SITE_TITLE_COUNT,
    detect_languages,
    get_filler_words,
)
from recommender.core.text.stemming import ENGLISH
from recommender.core.text.synonyms import Synonyms
from recommender.core.text.title_cache import TitleCache, encode_titles

_BUILD_BATCH_SIZE = 250_000  # listings; bounds the memory of a build


@dataclass
class ListingIndex:
    vocabulary: Vocabulary  # the model's, after `extend_vocabulary`
    taxonomy: Taxonomy
    title_terms: TermIndex  # the vocabulary's terms have the lowest codes
    mutable_table: GrowableArray[MutableColumns]
    content_table: GrowableArray[ContentColumns]
    facets: TermIndex = field(default_factory=TermIndex)
    facet_terms: TermIndex = field(default_factory=TermIndex)  # its rows are the codes of `facets`
    # By facet code: the key of the attribute's name.
    facet_name_keys: GrowableArray[Keys] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, np.int64))
    )
    descriptions: DescriptionIndex = field(default_factory=DescriptionIndex)
    photos: PhotoIndex = field(default_factory=PhotoIndex)
    photo_duplicates: PhotoDuplicates = field(default_factory=PhotoDuplicates)
    coordinates: CoordinateIndex = field(default_factory=CoordinateIndex)
    item_ids: StringArray = field(default_factory=StringArray)
    row_by_key: KeyMap = field(default_factory=KeyMap)
    sellers: KeyEncoder = field(default_factory=KeyEncoder)
    seller_postings: Postings = field(default_factory=create_empty_postings)
    category_postings: Postings = field(default_factory=create_empty_postings)
    term_trigrams: TrigramIndex = field(default_factory=TrigramIndex)  # of `title_terms.terms`
    # By term code: see `text.designators`.
    is_designator: GrowableArray[Mask] = field(
        default_factory=lambda: GrowableArray(np.zeros(0, bool))
    )
    title_language: str = ENGLISH  # the operator's setting, which need not be detectable
    base_start: int = 0
    tail_start: int = 0

    def __post_init__(self) -> None:
        self._live_mask_cache = LiveMaskCache()
        self._newest_cache = TopKCache()
        self._sample_cache = TopKCache()
        self.term_cache = TermCache()
        self.synonyms = Synonyms()  # not stored: the serving layer assigns the current ones

    @classmethod
    def build(
        cls,
        listings: Listings,
        vocabulary: Vocabulary,
        taxonomy: Taxonomy,
        now: float,
        interaction_levels: Ints | int = 0,
        title_cache: TitleCache | None = None,
    ) -> Self:
        """Index `listings`, which have one state each.

        Those that have ended by `now` are sorted by `interaction_levels`, so that the pages which
        no history reads stay on disk.
        """
        is_ended = has_ended(listings.live_until, now)
        group = np.where(is_ended, interaction_levels, taxonomy.get_or_add_codes(listings.category))
        order = np.lexsort((listings.key, listings.listed_at, group, ~is_ended))
        vocabulary = extend_vocabulary(vocabulary, listings)
        index = cls(
            vocabulary,
            taxonomy,
            title_terms=TermIndex(),
            mutable_table=GrowableArray(MutableColumns.from_listings(listings[:0])),
            content_table=GrowableArray(ContentColumns.create_empty()),
            base_start=int(is_ended.sum()),
            tail_start=len(listings),
        )
        index.title_terms.get_or_add_codes(vocabulary.terms.to_list())
        base = order[index.base_start :]
        encode = title_cache.encode_titles if title_cache else encode_titles
        for label, segment in (("ended listings", order[: index.base_start]), ("listings", base)):
            for rows in iter_batch_slices(len(segment), _BUILD_BATCH_SIZE, label):
                batch = listings[segment[rows]]
                index._append_rows(batch, compute_content_hashes(batch), encode(batch.title))
        index.title_terms.merge_tail()
        index.term_trigrams.sync_strings(index.title_terms.terms)
        index.term_trigrams.merge_tail()
        index.facets.merge_tail()
        index.facet_terms.merge_tail()
        index.descriptions = DescriptionIndex.build(
            listings.description[base], listings.title[base], index.base_start
        )
        index.seller_postings = index.seller_postings.with_tail_as_base()
        index.category_postings = index.category_postings.with_tail_as_base()
        index.row_by_key.merge_tail()
        index.photos.photo_by_hash.merge_tail()
        index.photo_duplicates.merge_tail()
        index.sellers.codes.merge_tail()
        return index

    def __len__(self) -> int:
        return self.content_table.size

    @property
    def mutable(self) -> MutableColumns:
        return self.mutable_table.values

    @property
    def content(self) -> ContentColumns:
        return self.content_table.values

    def get_rows(self, keys: Keys) -> Ints:
        """Return the current row of each of the listing `keys`, or MISSING."""
        return self.row_by_key.get(keys)

    def get_row(self, item_id: str) -> int:
        """Return the current row of `item_id`, or MISSING."""
        return self.row_by_key.get_one(hash_id(item_id))

    def get_live_mask(self, now: float) -> Mask:
        """Return whether each row is live at `now`. The array is shared: copy it to modify it."""
        columns = self.mutable
        return self._live_mask_cache.get_mask(
            now, columns.listed_at, columns.live_until, self.base_start
        )

    def get_live_mask_excluding(self, now: float, rows: Ints) -> Mask:
        """Return `get_live_mask(now)` with `rows` cleared. Do not modify it.

        Its buffer is reused once the array is unreferenced, so hold it while using any slice of it.
        """
        self.get_live_mask(now)
        return self._live_mask_cache.get_mask_excluding(rows)

    def select_newest_rows(self, now: float, allowed: Mask, limit: int) -> Ints:
        """Return up to `limit` of the `allowed` rows, most recently listed first."""
        columns = self.mutable
        return self._newest_cache.get_top_rows(
            columns.listed_at,
            limit,
            allowed=allowed,
            keys=self.content.key,
            expires_at=columns.live_until,
            now=now,
            first_row=self.base_start,
        )

    def sample_live_rows(self, now: float, count: int) -> Ints:
        """Return up to `count` live rows: those with the largest keys, which are hashes."""
        keys = self.content.key
        return self._sample_cache.get_top_rows(
            keys,
            count,
            allowed=self.get_live_mask(now),
            keys=keys,
            expires_at=self.mutable.live_until,
            now=now,
            first_row=self.base_start,
        )

    def get_seller_keys(self, rows: Ints) -> Keys:
        """Return the seller key of each of `rows`, or NO_KEY."""
        sellers = self.content.seller[rows]
        has_seller = sellers != MISSING
        keys = np.zeros(len(rows), np.int64)
        keys[has_seller] = self.sellers.keys.values[sellers[has_seller]]
        return keys

    def get_category_keys(self, rows: Ints) -> Keys:
        """Return the category key of each of `rows`, or NO_KEY."""
        return self.taxonomy.key_array[self.content.category[rows]]

    def get_duplicate_keys(self, rows: Ints) -> Keys:
        """Return keys that are equal for `rows` with one known seller, title, price and attributes.

        Titles are compared by their sets of terms and their sequences of numbers. Duplicates by
        photo have equal keys too.
        """
        if len(self.photos):
            rows = self.photo_duplicates.get_originals(rows, self.photos)
        return compute_duplicate_keys(self.content.product_hash, self.mutable.price, rows)

    def get_comparable_photos(self, rows: Ints) -> Ints:
        """Return the photo of each of `rows`, or MISSING if it has none or a placeholder."""
        return self.photo_duplicates.get_comparable_photos(rows, self.photos)

    def count_listings(self, codes: Ints) -> Ints:
        """Return how many searchable titles have each of the term `codes`; 0 for MISSING."""
        return self.title_terms.postings.count_rows(codes)

    def has_other_field_term(self, terms: list[str]) -> bool:
        """Return whether a category name, a description or an attribute has one of `terms`."""
        return bool(self.taxonomy.find_codes_by_terms(terms)) or any(
            (field_index.get_codes(terms) != MISSING).any()
            for field_index in (self.descriptions, self.facet_terms)
        )

    @property
    def is_small(self) -> bool:
        """Whether there are too few titles to rule out a language."""
        return len(self) - self.base_start < SMALL_SITE_TITLE_COUNT

    @property
    def languages(self) -> tuple[str, ...]:
        """The languages of the titles, detected again whenever a listing brings a new term."""

        def detect() -> tuple[str, ...]:
            counts = self.title_terms.postings.count_rows(self.title_terms.get_codes(MARKER_WORDS))
            count_by_word = dict(zip(MARKER_WORDS, counts.tolist(), strict=True))
            detected = detect_languages(count_by_word, len(self) - self.base_start)
            return tuple(dict.fromkeys([*detected, self.title_language]))

        return self.term_cache.get_current("languages", detect)

    @property
    def filler_words(self) -> frozenset[str]:
        return get_filler_words(self.languages)

    def upsert_listings(self, listings: Listings) -> Ints:
        """Insert or update `listings`, whose keys must be distinct.

        Return, for each row that this appends, its listing's previous row or MISSING.
        """
        rows = self.get_rows(listings.key)
        content_hashes = compute_content_hashes(listings)
        new_values = MutableColumns.from_listings(listings)
        is_known = rows != MISSING
        is_in_place = is_known.copy()
        is_in_place[is_known] = (
            self.content.content_hash[rows[is_known]] == content_hashes[is_known]
        )
        # Rows before the base have no postings, so a listing that is extended needs a new row.
        archived = np.flatnonzero(is_in_place & (rows < self.base_start))
        old_live_until = self.mutable.live_until[rows[archived]]
        is_in_place[archived] = new_values.live_until[archived] <= old_live_until
        new_values.asking_price[is_known] = self.mutable.asking_price[rows[is_known]]
        if is_in_place.any():
            self.mutable.update_rows(rows[is_in_place], new_values[is_in_place])
            self.coordinates.set_rows(
                rows[is_in_place], listings.latitude[is_in_place], listings.longitude[is_in_place]
            )
            self._notify_changed(rows[is_in_place])
        previous_rows = rows[~is_in_place]
        if len(previous_rows):
            self._retire_rows(previous_rows[previous_rows != MISSING])
            appended = listings[~is_in_place]
            self.descriptions.append_rows(appended, len(self))
            self._append_rows(appended, content_hashes[~is_in_place], encode_titles(appended.title))
            if self.is_small or self.term_trigrams.string_count < len(self.title_terms.terms):
                self.term_trigrams.sync_strings(self.title_terms.terms)
                self.term_cache.notify_changed(
                    len(self.title_terms.terms), is_small_site=self.is_small
                )
        return np.asarray(previous_rows)

    def delete_listings(self, keys: Keys) -> None:
        """Make the listings with `keys` unreachable. Unknown keys are ignored."""
        rows = self.get_rows(keys)
        self._retire_rows(rows[rows != MISSING])
        self.row_by_key.put(keys, np.full(len(keys), MISSING))

    def _retire_rows(self, rows: Ints) -> None:
        self.mutable.live_until[rows] = -np.inf
        self._notify_changed(rows)

    def _notify_changed(self, rows: Ints) -> None:
        if len(rows):
            self._live_mask_cache.notify_changed(rows, len(self))
            self._newest_cache.notify_changed(rows, self.mutable.listed_at)
            self._sample_cache.notify_changed(rows, self.content.key)

    def _append_rows(self, listings: Listings, content_hashes: Keys, titles: EncodedTerms) -> None:
        rows = np.arange(len(self), len(self) + len(listings))
        add_postings = len(self) >= self.base_start  # ended listings are never searched
        content = self._index_content(listings, content_hashes, titles, add_postings=add_postings)
        self.content_table.append(content)
        self.mutable_table.append(MutableColumns.from_listings(listings))
        self.coordinates.set_rows(rows, listings.latitude, listings.longitude)
        self.item_ids.append(listings.item_id.tolist())
        self.row_by_key.put(listings.key, rows)
        if len(photo_rows := self.photos.append_rows(listings.embedding, len(self) - len(rows))):
            self.photo_duplicates.add_rows(
                photo_rows, self.photos, self.content, self.title_terms, self.facets
            )
        if add_postings:
            has_seller = content.seller != MISSING
            self.seller_postings = self.seller_postings.with_rows(
                content.seller[has_seller], rows[has_seller]
            )
            self.category_postings = self.category_postings.with_rows(content.category, rows)
        self._notify_changed(rows)

    def _index_new_facets(self) -> None:
        codes = np.arange(self.facet_terms.offsets.size - 1, len(self.facets.terms))
        if len(codes):
            term_lists = map(tokenize_facet_value, self.facets.terms.get_strings(codes))
            self.facet_terms.append_rows(encode_term_lists(term_lists), add_postings=True)
        if len(codes := np.arange(self.facet_name_keys.size, len(self.facets.terms))):
            facets = self.facets.terms.get_strings(codes)
            self.facet_name_keys.append(hash_ids(facet.partition("=")[0] for facet in facets))

    def _mark_new_designators(self) -> None:
        terms = self.title_terms.terms
        if len(codes := np.arange(self.is_designator.size, len(terms))):
            self.is_designator.append(
                np.fromiter(map(is_designator, terms.get_strings(codes)), bool)
            )

    def _index_content(
        self,
        listings: Listings,
        content_hashes: Keys,
        encoded_titles: EncodedTerms,
        *,
        add_postings: bool,
    ) -> ContentColumns:
        """Append the titles and facets of `listings` to the term indexes; return their columns."""
        titles = self.title_terms.append_rows(encoded_titles, add_postings=add_postings)
        self._mark_new_designators()
        title_keys = self.title_terms.encoder.keys.values[titles.codes]
        title_hashes = sum_keys_by_row(title_keys, titles.offsets)

        facets = self.facets.append_rows(encode_facets(listings), add_postings=add_postings)
        self._index_new_facets()
        # A row's facets are its attributes, then any location, then any condition.
        has_location = listings.location != ""
        has_condition = listings.condition != ""
        condition_indexes = facets.offsets[1:] - has_condition
        location_indexes = condition_indexes - has_location
        facet_keys = self.facets.encoder.keys.values[facets.codes]
        attribute_bounds = np.stack([facets.offsets[:-1], location_indexes])
        attribute_hashes = sum_keys_by_row(facet_keys, attribute_bounds)[0]
        facet_codes = np.append(facets.codes, MISSING)  # keeps the last row's indexes in bounds
        return ContentColumns(
            key=listings.key,
            content_hash=content_hashes,
            title_hash=title_hashes,
            product_hash=compute_product_hashes(listings, title_hashes, attribute_hashes),
            inverse_norm=self.vocabulary.compute_inverse_norms(titles),
            category=self.taxonomy.get_or_add_codes(listings.category),
            seller=self.sellers.get_or_add_codes(listings.seller),
            location=np.where(has_location, facet_codes[location_indexes], MISSING),
            condition=np.where(has_condition, facet_codes[condition_indexes], MISSING),
        )
