"""Which items, terms and categories occur in one basket more often than by chance."""

from dataclasses import dataclass, field

import numpy as np

from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.grouped_sums import GroupedSums, sum_by_code
from recommender.core.structures.key_map import KeyMap


@dataclass(frozen=True)
class LiftTable:
    """The log lifts from each source code to its associated codes, in CSR layout."""

    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    codes: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    log_lifts: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # all positive

    def sum_lifts(self, sources: Ints, weights: Floats) -> GroupedSums:
        """Return, by associated code, the sum of its log lifts times the `weights` of `sources`.

        A source outside the table adds nothing.
        """
        is_known = (sources >= 0) & (sources < len(self.offsets) - 1)
        starts = self.offsets[sources[is_known]]
        lengths = self.offsets[sources[is_known] + 1] - starts
        entries = np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(lengths)
        values = self.log_lifts[entries] * weights[is_known].repeat(lengths)
        return sum_by_code(self.codes[entries], values.astype(np.float32).reshape(-1, 1))


@dataclass(frozen=True)
class Associations:
    """The tables of one `RelatedKind`."""

    items: LiftTable = field(default_factory=LiftTable)  # by the collaborative model's item index
    terms: LiftTable = field(default_factory=LiftTable)  # by vocabulary code
    categories: LiftTable = field(default_factory=LiftTable)  # by index into `category_keys`
    category_keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))
    category_codes: KeyMap = field(default_factory=KeyMap)  # the inverse of `category_keys`
