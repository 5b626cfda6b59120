"""Maps the collaborative model's items to an index's rows, including rows added since training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.relist_chains import RelistChains
from recommender.core.model.collaborative_model import CollaborativeModel, LatentFactors
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.vectors.dense import QuantizedVectors

_CHUNK_ROWS = 100_000  # bounds the memory of unquantized factors
_MIN_NORM = 1e-12


@dataclass
class ModelRowMapping:
    """A relist chain is identified by its first row."""

    item_index_by_chain: GrowableArray[Ints]  # MISSING for a chain that the model lacks
    chain_by_item_index: Ints  # MISSING for an item that the index lacks, and in the padding entry
    seller_prior: GrowableArray[Floats]  # by seller code + 1
    category_prior: GrowableArray[Floats]  # by category code
    # By row. Ended listings have factors too, because user histories refer to them.
    listing_factors: GrowableArray[QuantizedVectors] | None = None

    @classmethod
    def build(cls, model: CollaborativeModel, index: ListingIndex, chains: RelistChains) -> Self:
        """Map every row of `index`."""
        mapping = cls(
            item_index_by_chain=GrowableArray(np.zeros(0, np.int32)),
            chain_by_item_index=np.full(model.item_count + 1, MISSING, np.int64),
            seller_prior=GrowableArray.from_values(np.zeros(1, np.float32)),
            category_prior=GrowableArray(np.zeros(0, np.float32)),
        )
        if model.latent_factors is not None:
            no_vectors = model.latent_factors.term_factors[:0]
            mapping.listing_factors = GrowableArray(QuantizedVectors.from_vectors(no_vectors))
        mapping.map_new_rows(model, index, chains)
        return mapping

    def map_new_rows(
        self, model: CollaborativeModel, index: ListingIndex, chains: RelistChains
    ) -> None:
        """Map the rows, sellers and categories that `index` has gained since the last call."""
        rows = np.arange(self.item_index_by_chain.size, len(index))
        self.item_index_by_chain.append(np.full(len(rows), MISSING))
        item_indices = model.item_index_by_key.get(index.content.key[rows])
        first_rows = chains.first_row[rows[item_indices != MISSING]]
        item_indices = item_indices[item_indices != MISSING]
        self.item_index_by_chain.values[first_rows] = item_indices
        self.chain_by_item_index[item_indices] = first_rows

        seller_keys = index.sellers.keys.values[self.seller_prior.size - 1 :]
        category_keys = index.taxonomy.key_array[self.category_prior.size :]
        self.seller_prior.append(model.popularity_prior.get_group_scores(seller_keys))
        self.category_prior.append(model.popularity_prior.get_group_scores(~category_keys))

        if model.latent_factors is not None and self.listing_factors is not None:
            for start in range(0, len(rows), _CHUNK_ROWS):
                chunk = rows[start : start + _CHUNK_ROWS]
                vectors = _compute_listing_factors(
                    model.latent_factors, index, chunk, self.get_item_indices(chains, chunk)
                )
                self.listing_factors.append(QuantizedVectors.from_vectors(vectors))

    def get_item_indices(self, chains: RelistChains, rows: Ints) -> Ints:
        """Return the item index of each of `rows`, or MISSING."""
        return self.item_index_by_chain.values[chains.first_row[rows]]

    def get_latest_rows(self, chains: RelistChains, item_indices: Ints) -> Ints:
        """Return the row of the latest listing of each of `item_indices`, or MISSING."""
        first_rows = self.chain_by_item_index.take(item_indices)
        return np.where(first_rows == MISSING, MISSING, chains.get_latest_rows(first_rows))


def _compute_listing_factors(
    factors: LatentFactors, index: ListingIndex, rows: Ints, item_indices: Ints
) -> Floats:
    """Return unit vectors of shape (len(rows), dimensions)."""
    categories = factors.category_codes.get(index.get_category_keys(rows))
    vectors = factors.item_factors[item_indices] + factors.category_factors[categories]
    titles = index.title_terms.row_terms.take_rows(rows)
    _add_term_factors(vectors, titles, factors.term_factors, index.content.inverse_norm[rows])
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit_vectors: Floats = vectors / np.maximum(norms, _MIN_NORM)
    return unit_vectors


@kernel
def _add_term_factors(
    vectors: Floats, titles: RaggedArray, term_factors: Floats, inverse_norms: Floats
) -> None:
    for row in range(len(vectors)):
        for code in titles.codes[titles.offsets[row] : titles.offsets[row + 1]]:
            term = min(code, len(term_factors) - 1)  # the padding row for an unknown term
            for dimension in range(vectors.shape[1]):
                vectors[row, dimension] += term_factors[term, dimension] * inverse_norms[row]
