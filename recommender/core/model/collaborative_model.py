"""The collaborative-filtering tables.

An item is a relist chain with at least two users. Item indexes run from the most popular item.
Every array but the EASE weights ends with a padding entry, which the index MISSING (-1) selects.
"""

from dataclasses import dataclass, field

import numpy as np

from recommender.core.model.associations import Associations
from recommender.core.model.ease import create_empty_ease_weights
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.key_map import KeyMap
from recommender.core.vectors.dense import QuantizedVectors


def _create_padding() -> Floats:
    return np.zeros(1, np.float32)


@dataclass(frozen=True)
class NeighborTable:
    """Each code's neighbors by descending weight. Both arrays have shape (codes + 1, neighbors)."""

    codes: Ints = field(default_factory=lambda: np.full((1, 1), -1, np.int32))  # padded with -1
    weights: Floats = field(default_factory=lambda: np.zeros((1, 1), np.float32))


@dataclass(frozen=True)
class LatentFactors:
    """Truncated-SVD factors. A listing's are the sum of those of its item, category and terms."""

    item_factors: Floats  # (items + 1, dimensions)
    term_factors: Floats  # (vocabulary terms + 1, dimensions)
    category_factors: Floats  # (categories + 1, dimensions)
    category_codes: KeyMap  # from a category's key to its row of `category_factors`


@dataclass(frozen=True)
class PopularityPrior:
    """The shrunk mean of listings' centered log user counts, by term, seller and category."""

    term_scores: Floats = field(default_factory=_create_padding)  # by vocabulary code
    group_scores: Floats = field(default_factory=_create_padding)
    # From a seller's key, or the bitwise complement of a category's, to its `group_scores` index.
    group_codes: KeyMap = field(default_factory=KeyMap)

    def get_group_scores(self, keys: Keys) -> Floats:
        """Return the score of each of `keys`, or 0 for one that `group_codes` lacks."""
        return self.group_scores[self.group_codes.get(keys)]


@dataclass(frozen=True)
class PurchasePatterns:
    """What the buyers of a category's unique listings do next. The padding is for no category."""

    category_codes: KeyMap = field(default_factory=KeyMap)  # from a key to a row of the arrays
    # The categories that they turn to, best first and padded with NO_KEY
    complement_keys: Keys = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    # The shrunk share of them who soon buy another of the same kind
    repurchase_rates: Floats = field(default_factory=_create_padding)

    def get_complement_keys(self, category_key: int) -> list[int]:
        keys: list[int] = self.complement_keys[self.category_codes.get_one(category_key)].tolist()
        return keys

    def get_repurchase_rates(self, category_keys: Keys) -> Floats:
        return self.repurchase_rates[self.category_codes.get(category_keys)]


@dataclass(frozen=True)
class CollaborativeModel:
    """A basket is the set of items that one user interacted with in one day."""

    item_index_by_key: KeyMap = field(default_factory=KeyMap)  # for every listing of the chain
    # By item: the shrunk mean number of further baskets per user.
    repeat_rate: Floats = field(default_factory=_create_padding)
    # By item: its shrunk mean share of a basket, which is near 1 if it occurs alone.
    mean_basket_share: Floats = field(default_factory=_create_padding)
    covisits: NeighborTable = field(default_factory=NeighborTable)  # by item
    # For the most popular items only.
    ease_weights: QuantizedVectors = field(default_factory=create_empty_ease_weights)
    # By term: the terms that users turn to after buying a unique listing with it.
    post_purchase_terms: NeighborTable = field(default_factory=NeighborTable)
    purchase_patterns: PurchasePatterns = field(default_factory=PurchasePatterns)
    popularity_prior: PopularityPrior = field(default_factory=PopularityPrior)
    latent_factors: LatentFactors | None = None
    associations: dict[str, Associations] = field(default_factory=dict)  # by RelatedKind

    @property
    def item_count(self) -> int:
        return len(self.repeat_rate) - 1
