"""The seed of a `related` request, and the listings that must not be shown for it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.alternatives.analysis.lexicon import Lexicon
from recommender.core.alternatives.analysis.seed import analyze_seed
from recommender.core.data.dataset import Listings
from recommender.core.data.names import RelatedKind
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.grouped_sums import GroupedSums, sum_by_code
from recommender.core.structures.key_map import MISSING

# Title cosines from which a listing is a substitute, whatever its category. The first applies if
# either listing has none. The second is high, because an accessory's title names what it fits.
_SUBSTITUTE_COSINE = 0.4
_CATEGORIZED_SUBSTITUTE_COSINE = 0.9


@dataclass(frozen=True)
class RelatedSeed:
    """A listing, which need not be indexed, in the codes of `state`."""

    state: ServingState
    row: int  # or MISSING
    duplicate_key: int
    category: int  # UNCATEGORIZED also for one that the index lacks
    seller: int  # or MISSING
    price: float
    title: GroupedSums  # the unit TF-IDF weights of its indexed terms
    term_count: int  # of the title, without filler

    @classmethod
    def build(cls, state: ServingState, listing: Listings | int) -> Self:
        """`listing` is exactly one listing, or a row of the index."""
        index = state.index
        analysis = analyze_seed(index, Lexicon(), listing)
        codes = index.title_terms.get_codes(analysis.words)
        idf = np.where(codes == MISSING, index.vocabulary.idf[-1], index.vocabulary.get_idf(codes))
        weights = idf / (np.linalg.norm(idf) or 1)
        if isinstance(listing, Listings):
            seller = index.sellers.codes.get_one(listing.seller.item())
            price = listing.price.item()
        else:
            seller = index.content.seller.item(listing)
            price = index.mutable.price.item(listing)
        return cls(
            state,
            row=index.row_by_key.get_one(analysis.key),
            duplicate_key=analysis.duplicate_key,
            category=max(analysis.category_code, UNCATEGORIZED),
            seller=seller,
            price=price,
            title=sum_by_code(np.where(idf > 0, codes, MISSING), weights.reshape(-1, 1)),
            term_count=int(np.count_nonzero(idf)),
        )

    def compute_term_scores(self, rows: Ints, *queries: GroupedSums) -> list[Floats]:
        """Return the dot products of each of `queries` with the unit TF-IDF vectors of `rows`."""
        index = self.state.index
        titles = index.title_terms.row_terms.take_rows(rows)
        codes = titles.codes.astype(np.int64)
        row_indexes = titles.row_indexes
        weights = index.vocabulary.get_idf(codes) * index.content.inverse_norm[rows][row_indexes]
        return [
            np.bincount(row_indexes, weights * query.sums[query.find_groups(codes), 0], len(rows))
            for query in queries
        ]

    def mark_eligible(self, rows: Ints, kind: RelatedKind) -> Mask:
        """Mark the `rows` that are not the seed, a duplicate or a relisting of it.

        A complement is no substitute either: it has another product type and a different title.
        """
        index = self.state.index
        is_eligible: Mask = index.get_duplicate_keys(rows) != self.duplicate_key
        if self.row != MISSING:
            chains = self.state.relist_chains.first_row
            is_eligible &= chains[rows] != chains[self.row]
        if kind == RelatedKind.COMPLEMENTS:
            is_eligible &= ~self._mark_substitutes(rows)
        return is_eligible

    def _mark_substitutes(self, rows: Ints) -> Mask:
        index = self.state.index
        categories = index.content.category[rows]
        product_types = index.taxonomy.product_type_keys
        (cosines,) = self.compute_term_scores(rows, self.title)
        is_same_type = product_types[categories] == product_types[self.category]
        is_substitute: Mask = is_same_type | (cosines >= _CATEGORIZED_SUBSTITUTE_COSINE)
        by_title = np.flatnonzero((categories == UNCATEGORIZED) | (self.category == UNCATEGORIZED))
        if len(by_title):
            titles = index.title_terms.row_terms.take_rows(rows[by_title])
            is_shared = self.title.find_groups(titles.codes.astype(np.int64)) >= 0
            shared_counts = np.bincount(titles.row_indexes, is_shared, len(by_title))
            # A rare term, such as a serial number, lowers the cosine but hardly this share.
            shares_most_terms = 2 * shared_counts > np.minimum(titles.row_lengths, self.term_count)
            is_substitute[by_title] = shares_most_terms | (cosines[by_title] >= _SUBSTITUTE_COSINE)
        return is_substitute
