"""A tick is a time in whole seconds that fits an int32: up to 34 years either side of an origin."""

import numpy as np

from recommender.core.structures.arrays import Ints, Times

ORIGIN_TICK = 2**30
MAX_TICK = 2**31 - 1


def convert_to_ticks(times: Times, origin: int) -> Ints:
    """Return `times` as int64 ticks. Both arguments are in seconds since the epoch."""
    ticks: Ints = (np.floor(times) - origin + ORIGIN_TICK).clip(0, MAX_TICK).astype(np.int64)
    return ticks


def convert_from_ticks(ticks: Ints, origin: int) -> Times:
    """Return the start of each of `ticks`, in seconds since the epoch like `origin`."""
    times: Times = ticks.astype(np.float64) + (origin - ORIGIN_TICK)
    return times
