"""Groups of related lots, from which a buyer's search results and category pages are sampled."""

from enum import IntEnum

import numpy as np
from numpy.random import Generator

from evaluation.simulator.lots import Lots
from evaluation.simulator.sampling import compute_prefix_sums, draw_from_ranges
from recommender.core.structures.arrays import Array, Ints, Mask


class GroupKind(IntEnum):
    """What the lots of a group have in common."""

    PRODUCT = 0
    BRAND = 1  # and the product
    MODEL = 2
    STYLE = 3  # and the product
    THEME = 4  # the style and the aisle
    SELLER = 5


class LotGroups:
    """Every lot belongs to one group of each kind. All groups share one array of members."""

    def __init__(self, lots: Lots) -> None:
        word_count = len(lots.catalog.words)
        brands = lots.models.brand[lots.model]
        styles = lots.models.style[lots.model]
        keys_by_kind = {
            GroupKind.PRODUCT: lots.product,
            GroupKind.BRAND: lots.product * word_count + brands,
            GroupKind.MODEL: lots.model,
            GroupKind.STYLE: lots.product * word_count + styles,
            GroupKind.THEME: lots.catalog.aisle[lots.product] * word_count + styles,
            GroupKind.SELLER: lots.seller,
        }
        self._group_ids = np.empty((len(GroupKind), len(lots)), dtype=np.int32)
        group_count = 0
        for kind, keys in keys_by_kind.items():
            unique_keys, key_indexes = np.unique(keys, return_inverse=True)
            self._group_ids[kind] = group_count + key_indexes
            group_count += len(unique_keys)
        flat_ids = self._group_ids.ravel()
        self._members = (np.argsort(flat_ids, kind="stable") % len(lots)).astype(np.int32)
        self._offsets = np.append(0, np.cumsum(np.bincount(flat_ids)))
        self._prefix_sums = compute_prefix_sums(np.zeros(len(self._members)))

    def set_weights(self, weights: Array) -> None:
        """Set each lot's sampling weight, which is 0 for a lot that is not for sale."""
        member_weights = weights.astype(np.float32).take(self._members)
        np.cumsum(member_weights, dtype=float, out=self._prefix_sums[1:])

    def has_live_lots(self, kinds: Array, target_lots: Ints) -> Mask:
        """Return whether the `kinds[i]` group of `target_lots[i]` has a positive weight."""
        groups = self._group_ids[kinds, target_lots]
        sums = self._prefix_sums
        is_positive: Mask = sums[self._offsets[groups + 1]] > sums[self._offsets[groups]]
        return is_positive

    def draw_lots(self, rng: Generator, kinds: Array, target_lots: Ints, count: int) -> Ints:
        """Return shape (targets, `count`). A group without live lots yields lots not for sale."""
        groups = np.repeat(self._group_ids[kinds, target_lots][:, None], count, axis=1)
        starts = self._offsets[groups]
        stops = self._offsets[groups + 1]
        return self._members[draw_from_ranges(rng, self._prefix_sums, starts, stops)]
