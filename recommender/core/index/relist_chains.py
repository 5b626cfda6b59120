"""Links a relisted item to the listing that it replaces. Linked listings form a relist chain.

Two titles that differ by one term share one of their two rarest terms. So each listing has two
entries, numbered `2 * row + slot`, each in a linked list of the seller's listings with that term.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.index.designator_conflicts import has_designator_conflict
from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.vocabulary import get_term_idf
from recommender.core.structures.arrays import DAY, HOUR, Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import NO_KEY, combine_hashes
from recommender.core.structures.key_map import MISSING, KeyMap
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.structures.table import Table

MAX_RELIST_GAP = 30 * DAY
_SLOT_COUNT = 2  # entries of each listing
_MAX_COMPARISONS = 300  # for each entry
_MAX_PRICE_RATIO = 2
# A pair's score is the Jaccard similarity of the titles without filler, plus the two bonuses.
_SAME_PRICE_BONUS = 0.15
_IMMEDIATE_RELIST_BONUS = 0.45  # divided by 1 + the gap in minutes
_SCORE_THRESHOLD = 0.9
_MINUTES_PER_HOUR = 60


@dataclass(frozen=True)
class ChainLinks(Table):
    first_row: Ints  # the first row of this row's chain, which identifies the chain
    latest_row: Ints  # on a chain's first row: its last row
    previous_entries: Ints  # shape (row_count, 2): the next entry in each linked list, or MISSING

    @classmethod
    def create_unlinked(cls, rows: Ints) -> ChainLinks:
        """Return links that put each of `rows` in a chain of its own."""
        return cls(
            first_row=rows.astype(np.int32),
            latest_row=rows.astype(np.int32),
            previous_entries=np.full((len(rows), _SLOT_COUNT), MISSING, np.int32),
        )


class _ListingColumns(NamedTuple):
    """The columns of the index that `_link_relistings` compares, by row."""

    titles: RaggedArray
    listed_at: Times
    live_until: Times
    asking_price: Floats
    # By term code:
    idf: Floats
    is_designator: Mask


@dataclass
class RelistChains:
    links: GrowableArray[ChainLinks] = field(
        default_factory=lambda: GrowableArray(ChainLinks.create_unlinked(np.arange(0)))
    )
    # The head of each linked list. A signature is a hash of a rare term and a seller.
    latest_entry_by_signature: KeyMap = field(default_factory=KeyMap)

    @property
    def first_row(self) -> Ints:
        """The first row of each row's chain, which identifies the chain."""
        return self.links.values.first_row

    def get_latest_rows(self, rows: Ints) -> Ints:
        """Return the last row of the chain of each of `rows`."""
        return self.links.values.latest_row.take(self.first_row.take(rows)).astype(np.int64)

    def sync_rows(self, index: ListingIndex, previous_rows: Ints) -> None:
        """Link the rows that `index` has appended.

        `previous_rows` has each one's previous row, whose chain it stays in, or MISSING.
        """
        start = self.links.size
        rows = np.arange(start, len(index))
        self.links.append(ChainLinks.create_unlinked(rows))
        has_moved = previous_rows != MISSING
        self._move_rows(previous_rows[has_moved], rows[has_moved])

        columns = index.mutable
        rows = rows[np.lexsort((index.content.key[rows], columns.listed_at[rows]))]
        titles = index.title_terms.row_terms
        term_keys = index.title_terms.encoder.keys.values
        rare_keys = _find_two_rarest_terms(titles.take_rows(rows), index.vocabulary.idf, term_keys)
        rare_keys = rare_keys.ravel()
        seller_keys = np.repeat(index.get_seller_keys(rows), _SLOT_COUNT)
        entries = (_SLOT_COUNT * rows[:, None] + np.arange(_SLOT_COUNT)).ravel()
        used = np.flatnonzero(rare_keys != NO_KEY)
        self._link_entries(combine_hashes(rare_keys[used], seller_keys[used]), entries[used])

        links = self.links.values
        _link_relistings(
            rows[~has_moved[rows - start]],
            _ListingColumns(
                titles,
                columns.listed_at,
                columns.live_until,
                columns.asking_price,
                index.vocabulary.idf,
                index.is_designator.values,
            ),
            links.first_row,
            links.latest_row,
            links.previous_entries,
        )

    def _move_rows(self, old_rows: Ints, new_rows: Ints) -> None:
        links = self.links.values
        chain_rows = links.first_row[old_rows]
        links.first_row[new_rows] = chain_rows
        was_latest = links.latest_row[chain_rows] == old_rows
        links.latest_row[chain_rows[was_latest]] = new_rows[was_latest]

    def _link_entries(self, signatures: Keys, entries: Ints) -> None:
        """Push each of `entries`, which are oldest first, onto the list of its signature."""
        order = np.argsort(signatures, kind="stable")
        signatures = signatures[order]
        entries = entries[order]
        previous = self.latest_entry_by_signature.get(signatures)
        superseded = np.flatnonzero(signatures[1:] == signatures[:-1])
        previous[superseded + 1] = entries[superseded]
        self.links.values.previous_entries[entries // _SLOT_COUNT, entries % _SLOT_COUNT] = previous
        self.latest_entry_by_signature.put(
            np.delete(signatures, superseded), np.delete(entries, superseded)
        )


@kernel
def _find_two_rarest_terms(titles: RaggedArray, idf: Floats, term_keys: Keys) -> Keys:
    """Return the keys of each title's two rarest terms, or NO_KEY; shape (title_count, 2)."""
    rare_keys = np.zeros((len(titles.offsets) - 1, _SLOT_COUNT), np.int64)
    for title in range(len(rare_keys)):
        # (idf, key) pairs, so that keys break ties
        rarest = (np.float32(-1), NO_KEY)
        second_rarest = rarest
        for code in titles.codes[titles.offsets[title] : titles.offsets[title + 1]]:
            term = (get_term_idf(idf, code), term_keys[code])
            if term > rarest:
                second_rarest = rarest
                rarest = term
            elif term > second_rarest:
                second_rarest = term
        rare_keys[title, 0] = rarest[1]
        rare_keys[title, 1] = second_rarest[1]
    return rare_keys


@kernel
def _score_relisting(columns: _ListingColumns, row: int, old_row: int, gap: float) -> float:
    """Score the evidence that `row` relists `old_row`, which ended `gap` seconds before it."""
    price = columns.asking_price
    if price[row] > _MAX_PRICE_RATIO * price[old_row]:
        return 0.0
    if price[old_row] > _MAX_PRICE_RATIO * price[row]:
        return 0.0
    offsets, codes = columns.titles
    intersection_size = 0
    total_size = 0
    for index in range(offsets[row], offsets[row + 1]):
        if get_term_idf(columns.idf, codes[index]):
            total_size += 1
            for old_index in range(offsets[old_row], offsets[old_row + 1]):
                intersection_size += codes[index] == codes[old_index]
    for old_index in range(offsets[old_row], offsets[old_row + 1]):
        total_size += bool(get_term_idf(columns.idf, codes[old_index]))
    jaccard = intersection_size / max(total_size - intersection_size, 1)
    price_bonus = _SAME_PRICE_BONUS * (price[row] == price[old_row])
    gap_bonus = _IMMEDIATE_RELIST_BONUS / (1 + gap / HOUR * _MINUTES_PER_HOUR)
    score = float(jaccard + price_bonus + gap_bonus)
    if score > _SCORE_THRESHOLD and has_designator_conflict(
        codes[offsets[row] : offsets[row + 1]],
        codes[offsets[old_row] : offsets[old_row + 1]],
        columns.is_designator,
    ):
        return 0.0
    return score


@kernel
def _link_relistings(
    rows: Ints, columns: _ListingColumns, first_row: Ints, latest_row: Ints, previous_entries: Ints
) -> None:
    """Append each of `rows` to the chain whose last listing scores best, above the threshold."""
    listed_at = columns.listed_at
    live_until = columns.live_until
    for row in rows:
        best_row = MISSING
        best_score = _SCORE_THRESHOLD
        for slot in range(_SLOT_COUNT):
            entry = previous_entries[row, slot]
            for _ in range(_MAX_COMPARISONS):
                if entry < 0:
                    break
                old_row = entry // _SLOT_COUNT
                entry = previous_entries[old_row, entry % _SLOT_COUNT]
                gap = listed_at[row] - live_until[old_row]
                if 0 <= gap <= MAX_RELIST_GAP and latest_row[first_row[old_row]] == old_row:
                    score = _score_relisting(columns, row, old_row, gap)
                    if score > best_score:
                        best_row = old_row
                        best_score = score
        if best_row != MISSING:
            first_row[row] = first_row[best_row]
            latest_row[first_row[row]] = row
