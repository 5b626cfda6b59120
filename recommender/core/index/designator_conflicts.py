"""Detects titles that name different volumes, models or sizes of one product."""

from recommender.core.structures.arrays import Ints, Mask
from recommender.core.structures.compiled import jit_helper


@jit_helper
def has_designator_conflict(first_codes: Ints, second_codes: Ints, is_designator: Mask) -> bool:
    """Return whether each of two titles has a designator that the other lacks.

    "Volume 1" conflicts with "Volume 2", but not with "Volume 1, 1997". `is_designator` is by code.
    """
    if not _has_own_designator(first_codes, second_codes, is_designator):
        return False
    return _has_own_designator(second_codes, first_codes, is_designator)


@jit_helper
def _has_own_designator(codes: Ints, other_codes: Ints, is_designator: Mask) -> bool:
    for code in codes:
        if is_designator[code]:
            is_shared = False
            for other_code in other_codes:
                is_shared |= other_code == code
            if not is_shared:
                return True
    return False
