"""A dynamic array of strings."""

from dataclasses import dataclass, field

import numpy as np

from recommender.core.structures.arrays import Array, Ints, Mask
from recommender.core.structures.compiled import kernel
from recommender.core.structures.growable_array import GrowableArray


@dataclass
class StringArray:
    """An appendable list of strings. String `i` is `utf8[offsets[i] : offsets[i + 1]]`."""

    utf8: GrowableArray[Array] = field(default_factory=lambda: GrowableArray(np.zeros(0, np.uint8)))
    offsets: GrowableArray[Ints] = field(
        default_factory=lambda: GrowableArray.from_values(np.zeros(1, np.int64))
    )

    def __len__(self) -> int:
        return self.offsets.size - 1

    def append(self, strings: list[str]) -> None:
        encoded = [string.encode() for string in strings]
        lengths = [len(string) for string in encoded]
        self.offsets.append(self.utf8.size + np.cumsum(lengths, dtype=np.int64))
        self.utf8.append(np.frombuffer(b"".join(encoded), np.uint8))

    def get_strings(self, indexes: Ints) -> list[str]:
        utf8 = self.utf8.values.data
        offsets = self.offsets.values
        bounds = zip(offsets[indexes].tolist(), offsets[indexes + 1].tolist(), strict=True)
        return [str(utf8[start:stop], "utf-8") for start, stop in bounds]

    def match_prefix(self, indexes: Ints, prefix: str) -> Mask:
        """Return whether each of the strings at `indexes` starts with `prefix`."""
        prefix_bytes = np.frombuffer(prefix.encode(), np.uint8)
        return _match_prefix(self.utf8.values, self.offsets.values, indexes, prefix_bytes)

    def to_list(self) -> list[str]:
        return self.get_strings(np.arange(len(self)))


@kernel
def _match_prefix(utf8: Array, offsets: Ints, indexes: Ints, prefix: Array) -> Mask:
    is_match = np.empty(len(indexes), np.bool_)
    for position, index in enumerate(indexes):
        start = offsets[index]
        length = min(offsets[index + 1] - start, len(prefix))
        matched_count = 0
        while matched_count < length and utf8[start + matched_count] == prefix[matched_count]:
            matched_count += 1
        is_match[position] = matched_count == len(prefix)
    return is_match
