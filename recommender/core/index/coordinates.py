"""The positions of listings, as points on the unit sphere, and the distances between them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recommender.core.structures.arrays import Floats, Ints, Mask
from recommender.core.structures.compiled import jit_inline, kernel
from recommender.core.structures.growable_array import GrowableArray

EARTH_RADIUS_KM = 6371.0


class Circle(NamedTuple):
    latitude: float  # of the center, in degrees
    longitude: float
    radius_km: float  # along a great circle


def compute_points(latitude: Floats, longitude: Floats) -> Floats:
    """Return float32 unit vectors, of shape (count, 3), for coordinates in degrees.

    A point is NaN unless both are known. So is (0, 0), which geocoders return for a failed lookup.
    """
    is_known = np.isfinite(latitude + longitude) & ((latitude != 0) | (longitude != 0))
    return _to_unit_vectors(np.where(is_known, latitude, np.nan), longitude)


def _to_unit_vectors(latitude: Floats, longitude: Floats) -> Floats:
    phi = np.radians(latitude)
    theta = np.radians(longitude)
    axes = np.cos(phi) * np.cos(theta), np.cos(phi) * np.sin(theta), np.sin(phi)
    return np.stack(axes, axis=1).astype(np.float32)


@dataclass
class CoordinateIndex:
    """`points` is by row. It ends at the last row with a position, so most sites store none."""

    points: GrowableArray[Floats] = field(
        default_factory=lambda: GrowableArray(np.zeros((0, 3), np.float32))
    )

    def __len__(self) -> int:
        return self.points.size

    def set_rows(self, rows: Ints, latitude: Floats, longitude: Floats) -> None:
        """Set or clear the positions of `rows`. Skip equal ones: a write copies a shared page."""
        if not len(self) and np.isnan(latitude).all():
            return
        points = compute_points(latitude, longitude)
        size = rows[~np.isnan(points[:, 0])].max(initial=-1) + 1
        if size > len(self):
            self.points.append(np.full((size - len(self), 3), np.nan, np.float32))
        points = points[rows < len(self)]
        rows = rows[rows < len(self)]
        is_equal = np.isclose(self.points.values[rows], points, 0, 0, equal_nan=True).all(axis=1)
        self.points.values[rows[~is_equal]] = points[~is_equal]

    def clear_rows_outside(self, circle: Circle, mask: Mask, first_row: int) -> None:
        """Clear the rows of `mask` from `first_row` that have no position within `circle`."""
        center = _to_unit_vectors(np.array([circle.latitude]), np.array([circle.longitude]))[0]
        angle = circle.radius_km / EARTH_RADIUS_KM
        max_chord = 2 * np.sin(angle / 2) if angle < np.pi else np.inf
        mask[len(self) :] = False
        points = self.points.values[first_row:]
        _clear_distant_points(points, center, float(max_chord), mask[first_row:])


@kernel
def _clear_distant_points(points: Floats, center: Floats, max_chord: float, mask: Mask) -> None:
    for row in range(len(points)):
        if mask[row]:
            x = points[row, 0] - center[0]
            y = points[row, 1] - center[1]
            z = points[row, 2] - center[2]
            mask[row] = x * x + y * y + z * z <= max_chord * max_chord


@jit_inline
def compute_chord(points: Floats, row: int, origin_row: int) -> float:
    """Return the straight-line km between two rows, or NaN if `row` has no position.

    Up to 3,000 km, it is within 1% of the great-circle distance.
    """
    if row >= len(points):
        return np.nan
    x = points[row, 0] - points[origin_row, 0]
    y = points[row, 1] - points[origin_row, 1]
    z = points[row, 2] - points[origin_row, 2]
    return float(EARTH_RADIUS_KM * np.sqrt(x * x + y * y + z * z))
