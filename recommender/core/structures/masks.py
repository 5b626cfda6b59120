"""Builds boolean masks, and counts and finds the true elements of large, possibly sparse ones."""

import numpy as np

from recommender.core.structures.arrays import Ints, Keys, Mask
from recommender.core.structures.compiled import jit_helper, kernel

_BLOCK_SIZE = 128  # a block's count fits in a byte, so a vector register holds many counts
_WORD_SIZE = 8  # mask elements in a uint64


def mark_members(keys: Keys, members: Keys) -> Mask:
    """Return `np.isin(keys, members)`, several times faster for the arrays of one request.

    >>> mark_members(np.array([9, 4, 1, 5]), np.array([5, 4])).tolist()
    [False, True, False, True]
    """
    if not len(members):
        return np.zeros(len(keys), bool)
    members = np.sort(members)
    is_member: Mask = members.take(members.searchsorted(keys), mode="clip") == keys
    return is_member


@jit_helper
def count_true(mask: Mask, start: int, stop: int) -> int:
    """Return the number of true elements in `mask[start:stop]`."""
    mask_bytes = mask.view(np.uint8)
    total = 0
    blocks_stop = stop - (stop - start) % _BLOCK_SIZE
    for block_start in range(start, blocks_stop, _BLOCK_SIZE):
        block_total = np.uint8(0)
        for offset in range(_BLOCK_SIZE):
            block_total = np.uint8(block_total + mask_bytes[np.uint64(block_start + offset)])
        total += int(block_total)
    for index in range(blocks_stop, stop):
        total += int(mask_bytes[np.uint64(index)])
    return total


@kernel
def find_true_indexes(mask: Mask, start: int) -> Ints:
    """Return the ascending indexes, from `start` on, at which `mask` is true."""
    words = mask[start : len(mask) - (len(mask) - start) % _WORD_SIZE].view(np.uint64)
    nonzero_words = np.empty(len(words) + 1, np.uint32)
    word_count = 0
    for word in range(len(words)):  # branchless, to avoid mispredictions
        nonzero_words[np.uint64(word_count)] = word
        word_count += words[word] != 0
    nonzero_words[word_count] = len(words)  # the elements after the last whole word
    indexes = np.empty(_WORD_SIZE * (word_count + 1), np.int64)
    index_count = 0
    for nonzero_word in nonzero_words[: word_count + 1]:
        word_start = start + _WORD_SIZE * int(nonzero_word)
        for index in range(word_start, min(word_start + _WORD_SIZE, len(mask))):
            indexes[index_count] = index
            index_count += mask[index]
    return indexes[:index_count]
