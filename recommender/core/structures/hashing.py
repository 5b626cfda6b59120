"""Ids are strings outside the engine, and 64-bit hashes, called keys, inside it."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from recommender.core.structures.arrays import Keys, Mask

NO_KEY = 0
ANONYMOUS_ID_PREFIX = "ar-anon-"  # of the user ids that anyone can get with a publishable key
# All set in the key of such an id. Hash tables and partitions use other bits.
_ANONYMOUS_BITS = 0xFFFF << 32

# Constants of SplitMix64
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MIX_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


def hash_id(text: str | None) -> int:
    """Return the key of `text`, or NO_KEY if it is empty or None.

    Among ten million ids, the probability of any collision is three in a million. Anonymous
    ids keep 48 bits of their hash, so ten million of them have 0.2 colliding pairs on average.
    """
    if not text:
        return NO_KEY
    key = xxh3_64_intdigest(text.encode()) - 2**63
    return key | _ANONYMOUS_BITS if text.startswith(ANONYMOUS_ID_PREFIX) else key


def mark_anonymous_keys(user_keys: Keys) -> Mask:
    """Mark the keys of ids with ANONYMOUS_ID_PREFIX, and by chance one in 65,536 other keys."""
    mask: Mask = user_keys & _ANONYMOUS_BITS == _ANONYMOUS_BITS
    return mask


def hash_ids(texts: Iterable[str | None]) -> Keys:
    """Return `hash_id` of each of `texts`."""
    return np.fromiter(map(hash_id, texts), dtype=np.int64)


def combine_hashes(first: Keys, second: Keys | int) -> Keys:
    """Return a key for each ordered pair `(first[i], second[i])`. `second` may be a scalar."""
    bits = first.view(np.uint64) * _GOLDEN_RATIO
    bits ^= bits >> 32
    bits += np.asarray(second, dtype=np.int64).view(np.uint64)
    bits ^= bits >> 30
    bits *= _MIX_MULTIPLIER
    bits ^= bits >> 31
    keys: Keys = bits.view(np.int64)
    return keys
