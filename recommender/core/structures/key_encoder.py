"""Dictionary encoding of 64-bit keys."""

from dataclasses import dataclass, field

import numpy as np

from recommender.core.structures.arrays import Keys
from recommender.core.structures.growable_array import GrowableArray
from recommender.core.structures.hashing import NO_KEY
from recommender.core.structures.key_map import MISSING, KeyMap


@dataclass
class KeyEncoder:
    """Assigns the codes 0, 1, 2, ... to keys in order of first occurrence."""

    keys: GrowableArray[Keys] = field(default_factory=lambda: GrowableArray(np.zeros(0, np.int64)))
    codes: KeyMap = field(default_factory=KeyMap)

    def __len__(self) -> int:
        return self.keys.size

    def get_or_add_codes(self, keys: Keys) -> Keys:
        """Return the code of each of `keys`, adding those that are new. NO_KEY gives MISSING."""
        codes = self.codes.get(keys)
        new_keys = keys[(codes == MISSING) & (keys != NO_KEY)]
        if not len(new_keys):
            return codes
        new_keys = new_keys[np.sort(np.unique(new_keys, return_index=True)[1])]
        self.codes.put(new_keys, np.arange(len(self), len(self) + len(new_keys)))
        self.keys.append(new_keys)
        return self.codes.get(keys)
