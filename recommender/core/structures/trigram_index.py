"""Finds the strings of a StringArray by a substring, or by approximate spelling."""

from dataclasses import dataclass, field

import numpy as np

from recommender.core.structures.arrays import Array, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.postings import (
    Postings,
    create_empty_postings,
    get_base_rows,
    get_tail_rows,
)
from recommender.core.structures.string_array import StringArray

MIN_FRAGMENT_BYTES = 3
_BYTE_MASK = 0x3F  # six bits of each byte distinguish the letters, and give 2**18 trigram codes
_BITS_PER_BYTE = 6
_TRIGRAM_MASK = (1 << 3 * _BITS_PER_BYTE) - 1
_MIN_SELECTIVE_COUNT = 2  # of shared trigrams
_MAX_STRING_BYTES = 80  # a longer string is no word, and is not indexed


@dataclass
class TrigramIndex:
    """Postings from each trigram of UTF-8 bytes to the indexes of the strings that contain it.

    A string is padded with two zero bytes in front and one behind.
    """

    postings: Postings = field(default_factory=create_empty_postings)
    string_count: int = 0

    def sync_strings(self, strings: StringArray) -> None:
        """Index what has been appended to `strings` since the last call."""
        if len(strings) > self.string_count:
            trigrams, indexes = _extract_trigrams(
                strings.utf8.values, strings.offsets.values, self.string_count
            )
            self.postings = self.postings.with_rows(trigrams, indexes)
            self.string_count = len(strings)

    def merge_tail(self) -> None:
        """Make all strings so far the shared base. Call it once, at the end of a build."""
        self.postings = self.postings.with_tail_as_base()

    def find_containing(self, strings: StringArray, fragment: str, max_suffix_bytes: int) -> Ints:
        """Return the `strings` that start with `fragment`, or nearly end with it, ascending.

        At most `max_suffix_bytes` may follow a `fragment` that is not at the start. One shorter
        than MIN_FRAGMENT_BYTES finds nothing.
        """
        return _find_containing(
            self.postings,
            strings.utf8.values,
            strings.offsets.values,
            _encode_string(fragment),
            max_suffix_bytes,
        )

    def find_prefixed(self, strings: StringArray, prefix: str) -> Ints:
        """Return the `strings` that start with `prefix`, which must not be empty, ascending."""
        trigrams = _compute_trigrams(_encode_string(prefix))[:-1]
        indexes = self.postings.get_rows(trigrams[[self.postings.count_rows(trigrams).argmin()]])
        return indexes[strings.match_prefix(indexes, prefix)]

    def find_similar(self, strings: StringArray, word: str, max_edits: int) -> Ints:
        """Return a superset of the `strings` within `max_edits` of `word` that share a trigram."""
        encoded = _encode_string(word)
        max_byte_edits = max_edits * -(-len(encoded) // len(word))
        return _find_similar(
            self.postings, strings.utf8.values, strings.offsets.values, encoded, max_byte_edits
        )


def _encode_string(string: str) -> Array:
    return np.frombuffer(bytearray(string.encode()), np.uint8)


@kernel
def _compute_trigrams(string: Array) -> Ints:
    """Return the trigram that ends at each byte of `string`, and the one that ends after it."""
    trigrams = np.empty(len(string) + 1, np.int32)
    trigram = 0
    for position in range(len(trigrams)):
        byte = string[position] & _BYTE_MASK if position < len(string) else 0
        trigram = (trigram << _BITS_PER_BYTE | int(byte)) & _TRIGRAM_MASK
        trigrams[position] = trigram
    return trigrams


@kernel
def _extract_trigrams(utf8: Array, offsets: Ints, first_index: int) -> tuple[Ints, Ints]:
    """Return the distinct trigrams of each string from `first_index` on, and the string of each."""
    trigrams = np.empty(offsets[-1] - offsets[first_index] + len(offsets) - first_index, np.int32)
    indexes = np.empty(len(trigrams), np.int32)
    size = 0
    for index in range(first_index, len(offsets) - 1):
        if offsets[index + 1] - offsets[index] > _MAX_STRING_BYTES:
            continue
        start = size
        for trigram in _compute_trigrams(utf8[offsets[index] : offsets[index + 1]]):
            is_new = True
            for earlier in range(start, size):
                is_new &= trigrams[earlier] != trigram
            trigrams[size] = trigram
            indexes[size] = index
            size += is_new
    return trigrams[:size], indexes[:size]


@kernel
def _find_containing(
    postings: Postings, utf8: Array, offsets: Ints, fragment: Array, max_suffix_bytes: int
) -> Ints:
    rarest = -1
    min_count = 0
    for trigram in _compute_trigrams(fragment)[MIN_FRAGMENT_BYTES - 1 : -1]:
        count = len(get_base_rows(postings, trigram)) + len(get_tail_rows(postings, trigram))
        if rarest < 0 or count < min_count:
            rarest = trigram
            min_count = count
    matches = np.empty(min_count, np.int64)
    size = 0
    for segment in (get_base_rows(postings, rarest), get_tail_rows(postings, rarest)):
        for index in segment:
            last_start = offsets[index + 1] - len(fragment)
            for start in range(offsets[index], last_start + 1):
                if offsets[index] < start < last_start - max_suffix_bytes:
                    continue
                length = 0
                while length < len(fragment) and utf8[start + length] == fragment[length]:
                    length += 1
                if length == len(fragment):
                    matches[size] = index
                    size += 1
                    break
    return matches[:size]


@kernel
def _find_similar(
    postings: Postings, utf8: Array, offsets: Ints, word: Array, max_edits: int
) -> Ints:
    """Filter by shared trigrams, then by length, then by the bytes that either string lacks."""
    trigrams = _compute_trigrams(word)
    min_shared = max(1, len(trigrams) - 4 * max_edits)  # a transposition changes four
    if min_shared > _MIN_SELECTIVE_COUNT:  # the first letter alone has the longest postings
        trigrams = trigrams[1:]
        min_shared -= 1
    shared_counts = np.zeros(len(offsets), np.uint8)
    byte_counts = np.zeros(256, np.int32)
    for byte in word:
        byte_counts[byte] += 1
    matches = np.empty(len(offsets), np.int64)
    size = 0
    for trigram in trigrams:
        for segment in (get_base_rows(postings, trigram), get_tail_rows(postings, trigram)):
            for index in segment:
                shared_counts[index] += 1
                if shared_counts[index] != min_shared:
                    continue
                length = offsets[index + 1] - offsets[index]
                if abs(length - len(word)) > max_edits:
                    continue
                common_count = 0
                for position in range(offsets[index], offsets[index + 1]):
                    common_count += byte_counts[utf8[position]] > 0
                    byte_counts[utf8[position]] -= 1
                for position in range(offsets[index], offsets[index + 1]):
                    byte_counts[utf8[position]] += 1
                matches[size] = index
                size += max(length, len(word)) - common_count <= max_edits
    return matches[:size]
