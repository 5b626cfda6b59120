"""Divides the reserved slots of a page among a user's interests."""

from typing import NamedTuple

import numpy as np

from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.recommenders.hybrid.interests.clustering import Interests

MAX_SLOTS_PER_INTEREST = 6
_RESERVED_SLOT_COUNT = 12  # of a page of 20
_MAJOR_SLOT_COUNT = 3  # the minimum for an interest with _MAJOR_SHARE
_MAJOR_SHARE = 0.08
# By evidence, from 1: how many log-odds below the page's last score a reserved listing may be.
_MAX_SCORE_DEFICITS = (0.0, 1.0, np.inf)
_CATEGORY_EVIDENCE = 2  # added to the browsing depth: shared words alone are often a coincidence


class InterestSlots(NamedTuple):
    """Slots for listings that are new to the user."""

    interest: int
    slot_count: int
    max_score_deficit: float


def allocate_slots(interests: Interests) -> list[InterestSlots]:
    """Return the slots of each interest that gets any. Purchases alone reserve none."""
    shares = interests.shares.tolist()
    depths = interests.browsing_depths.tolist()
    slot_counts = {interest: 1 for interest, depth in enumerate(depths) if depth}
    remaining_count = _RESERVED_SLOT_COUNT - len(slot_counts)
    for interest in slot_counts:
        if shares[interest] >= _MAJOR_SHARE:
            extra_count = min(_MAJOR_SLOT_COUNT - 1, remaining_count)
            slot_counts[interest] += extra_count
            remaining_count -= extra_count
    allocation = []
    for interest, minimum in slot_counts.items():
        proportional = min(round(shares[interest] * _RESERVED_SLOT_COUNT), MAX_SLOTS_PER_INTEREST)
        extra_count = min(max(proportional - minimum, 0), remaining_count)
        remaining_count -= extra_count
        evidence = depths[interest]
        if interests.categories.item(interest) > UNCATEGORIZED:
            evidence += _CATEGORY_EVIDENCE
        max_deficit = _MAX_SCORE_DEFICITS[min(evidence, len(_MAX_SCORE_DEFICITS)) - 1]
        allocation.append(InterestSlots(interest, minimum + extra_count, max_deficit))
    return allocation
