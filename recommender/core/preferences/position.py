"""Where a user shops, inferred from the positions of the listings that they interact with."""

from typing import NamedTuple

import numpy as np

from recommender.core.context.user_aggregates import UserAggregates
from recommender.core.index.coordinates import compute_chord
from recommender.core.preferences.preference_scores import (
    MIN_EVIDENCE,
    compute_evidence,
    compute_preference_scores,
)
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import jit_helper, kernel
from recommender.core.structures.key_map import MISSING

_MAX_LISTINGS = 24  # the user's latest with a position
_MAX_SCANNED_LISTINGS = 200
_SITE_SAMPLE_SIZE = 64
_RADII_KM = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
_SELECTION_PENALTY = 1.5  # nats, because the center and the radius are fitted to the same choices
_HALF_SCORE_RADII = 2.0  # the distance, in radii, at which a score is halfway from near to far


class UserPosition(NamedTuple):
    center_row: int  # the listing in the middle of the user's choices
    radius_km: float
    near_score: float  # log-odds at the center
    far_score: float  # and at an infinite distance


def infer_user_position(aggregates: UserAggregates) -> UserPosition | None:
    """Return None unless the user's choices are more concentrated than the site's listings."""
    index = aggregates.index
    if not len(index.coordinates):
        return None
    position = _infer_position(
        index.coordinates.points.values,
        aggregates.listings.codes,
        index.content.seller,
        index.sample_live_rows(aggregates.context.now, _SITE_SAMPLE_SIZE),
    )
    return UserPosition(*position) if position[0] != MISSING else None


@jit_helper
def _select_located_rows(points: Floats, rows: Ints, seller_by_row: Ints) -> Ints:
    """Keep one of `rows` for each seller and position: loyalty to a seller is not locality."""
    located_rows = np.empty(_MAX_LISTINGS, np.int64)
    count = 0
    for row in rows[:_MAX_SCANNED_LISTINGS]:
        if row >= len(points) or np.isnan(points[row, 0]):
            continue
        is_repeated = False
        for index in range(count if seller_by_row[row] != MISSING else 0):
            other_row = located_rows[index]
            if seller_by_row[other_row] == seller_by_row[row]:
                is_repeated |= compute_chord(points, row, other_row) == 0
        located_rows[count] = row
        count += not is_repeated
        if count == _MAX_LISTINGS:
            break
    return located_rows[:count]


@jit_helper
def _find_center_row(points: Floats, rows: Ints) -> int:
    """Return the medoid of `rows` under the root of the distance, which outliers barely move."""
    costs = np.zeros(len(rows))
    for index, row in enumerate(rows):
        for other_index in range(index):
            cost = np.sqrt(compute_chord(points, row, rows[other_index]))
            costs[index] += cost
            costs[other_index] += cost
    center = 0
    for index, cost in enumerate(costs):
        if cost < costs[center]:
            center = index
    return int(rows[center])


@jit_helper
def _count_by_radius(points: Floats, rows: Ints, center_row: int) -> Ints:
    """Return how many of `rows` are within each of _RADII_KM, and then how many have a position."""
    counts = np.zeros(len(_RADII_KM) + 1, np.int64)
    for row in rows:
        distance = compute_chord(points, row, center_row)
        for index, radius in enumerate(_RADII_KM):
            counts[index] += distance <= radius
        counts[-1] += not np.isnan(distance)
    return counts


@kernel
def _infer_position(
    points: Floats, user_rows: Ints, seller_by_row: Ints, site_rows: Ints
) -> tuple[int, float, float, float]:
    """Return the fields of UserPosition, for the radius with the most evidence."""
    position = (MISSING, 0.0, 0.0, 0.0)
    rows = _select_located_rows(points, user_rows, seller_by_row)
    if not len(rows):
        return position
    center_row = _find_center_row(points, rows)
    user_counts = _count_by_radius(points, rows, center_row)
    site_counts = _count_by_radius(points, site_rows, center_row)
    max_evidence = MIN_EVIDENCE + _SELECTION_PENALTY
    for index, radius in enumerate(_RADII_KM):
        base_rate = (site_counts[index] + 1) / (site_counts[-1] + 2)
        counts = float(user_counts[index]), float(len(rows))
        evidence = compute_evidence(*counts, base_rate)
        if evidence > max_evidence:
            max_evidence = evidence
            near_score, far_score = compute_preference_scores(*counts, base_rate)
            position = (center_row, radius, near_score, far_score)
    return position


@kernel
def compute_distance_scores(
    position: tuple[int, float, float, float], points: Floats, rows: Ints
) -> Floats:
    """Return the log-odds of each of `rows`, or 0 without a position. See UserPosition."""
    center_row, radius, near_score, far_score = position
    scores = np.zeros(len(rows))
    for index, row in enumerate(rows):
        relative_distance = compute_chord(points, row, center_row) / (_HALF_SCORE_RADII * radius)
        if not np.isnan(relative_distance):
            scores[index] = far_score + (near_score - far_score) / (1 + relative_distance**2)
    return scores


@kernel
def select_nearby_rows(points: Floats, rows: Ints, center_row: int, radius: float) -> Ints:
    """Return those of `rows` that are within `radius` km of `center_row`."""
    nearby_rows = np.empty(len(rows) + 1, np.int64)
    count = 0
    for row in rows:
        nearby_rows[count] = row
        count += compute_chord(points, row, center_row) <= radius
    return nearby_rows[:count]
