"""Divides users into buckets by key, so that a log can be read in parts that hold whole users."""

import numpy as np

from recommender.core.structures.arrays import Array, Ints, Keys

BUCKET_COUNT = 256
_PARTITION_SIZE = 500_000  # events


def compute_user_buckets(user_keys: Keys) -> Array:
    """Return the bucket of each of `user_keys`, as uint8."""
    return (user_keys >> 56).astype(np.uint8)


def group_buckets(bucket_sizes: Ints) -> list[range]:
    """Cover all buckets with ranges of up to _PARTITION_SIZE events, or of one larger bucket."""
    ranges = []
    start = 0
    event_count = 0
    for bucket, size in enumerate(bucket_sizes.tolist()):
        if event_count and event_count + size > _PARTITION_SIZE:
            ranges.append(range(start, bucket))
            start = bucket
            event_count = 0
        event_count += size
    return [*ranges, range(start, BUCKET_COUNT)]
