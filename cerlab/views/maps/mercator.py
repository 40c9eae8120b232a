"""The plane that maps are drawn on: Web Mercator, which repeats to the east and west of the 180th meridian."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from cerlab.geo.sphere import Array

WORLD = 2**26  # Web Mercator units around the equator; one is 60 cm there, and one pixel at Leaflet's zoom 18
_EQUATOR_M = 40_075_017


class Box(NamedTuple):
    """A part of the map in Web Mercator units, which count from the north-west corner of the world."""

    left: float
    top: float
    right: float
    bottom: float

    @staticmethod
    def around(points: Array) -> "Box":
        """The least box that holds some `points`, or the world if there are none."""
        if not len(points):
            return Box(0, 0, WORLD, WORLD)
        return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())

    @property
    def width(self) -> float:
        """From west to east."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """From north to south."""
        return self.bottom - self.top

    @property
    def center(self) -> tuple[float, float]:
        """The x and y of its middle."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def meters_per_unit(self) -> float:
        """True at the latitude of its middle."""
        latitude, _ = unproject(*self.center)
        return meters_per_unit(latitude)

    @property
    def ring(self) -> list[int]:
        """Its outline as a path."""
        left, top, right, bottom = map(round, self)
        return [left, top, right, top, right, bottom, left, bottom, left, top]

    def grown(self, margin: float) -> "Box":
        """With a `margin` on every side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def turned(self, turns: int) -> "Box":
        """The same part of the world, some `turns` around it further east."""
        return Box(self.left + turns * WORLD, self.top, self.right + turns * WORLD, self.bottom)

    def beside(self, other: "Box") -> "Box":
        """The same part of the world, on the turn that is nearest to an `other` box."""
        return self.turned(round((other.center[0] - self.center[0]) / WORLD))

    def holds(self, other: "Box") -> bool:
        """Whether an `other` box lies wholly within it."""
        holds_across = self.left <= other.left and other.right <= self.right
        return holds_across and self.top <= other.top and other.bottom <= self.bottom


def project(lat: Any, lon: Any) -> tuple[Array, Array]:
    """The x and y of `lat` and `lon` in degrees."""
    sine = np.sin(np.radians(np.clip(lat, -85.05, 85.05)))
    return (np.asarray(lon) / 360 + 0.5) * WORLD, (0.5 - np.arctanh(sine) / math.tau) * WORLD


def unproject(x: float, y: float) -> tuple[float, float]:
    """The latitude and longitude of `x` and `y`, in degrees."""
    return math.degrees(math.atan(math.sinh((0.5 - y / WORLD) * math.tau))), (x / WORLD - 0.5) * 360


def meters_per_unit(lat: float) -> float:
    """The length on the ground of one unit, at the latitude `lat`."""
    return _EQUATOR_M * math.cos(math.radians(lat)) / WORLD


def middle_meridian(lon: Array) -> float:
    """The longitude opposite the widest gap among these. A map around it keeps them together."""
    is_taken = np.zeros(360, bool)
    is_taken[np.floor(lon[np.isfinite(lon)]).astype(np.int64) % 360] = True
    taken = np.flatnonzero(is_taken)
    if len(taken) in (0, 360):
        return 0.0
    gaps = np.diff(taken, append=taken[0] + 360)
    widest = gaps.argmax()
    return float(taken[widest] + (gaps[widest] + 1) / 2) % 360 - 180


def to_points(lat: Any, lon: Any, middle: float) -> Array:
    """A row of whole x and y for each `lat` and `lon`, on the turn of the world that has this `middle` meridian."""
    around_middle = (np.asarray(lon, float) - middle + 180) % 360 + middle - 180
    return np.column_stack(project(np.asarray(lat, float), around_middle)).round().astype(np.int64)


def as_lines(points: Array, lengths: Array) -> Array:
    """Some `points`, cut into Shapely lines of these `lengths`. A lone point is doubled, since a line needs two."""
    copies = np.repeat(np.where(lengths == 1, 2, 1), lengths)
    owners = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 2))
    lines: Array = shapely.linestrings(np.repeat(points, copies, axis=0), indices=owners)
    return lines


def as_paths(points: Array, lengths: Array) -> list[list[int]]:
    """Some `points`, cut into paths of these `lengths`, each a flat list of whole x and y."""
    flat = points.round().astype(np.int64).ravel().tolist()
    stops = 2 * np.cumsum(lengths)
    return [flat[begin:stop] for begin, stop in itertools.pairwise([0, *stops.tolist()])]
