"""Positions as points in space, where neither the poles nor the 180th meridian is special."""

import math
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import Numbers, check
from cerlab.core.compiled import kernel

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = tuple[float, float, float]

EARTH_RADIUS = 6_371_008.8
DEGREE_M = EARTH_RADIUS * math.pi / 180  # along a meridian
CHUNK = 2**18  # rows that a thread takes at a time
LATITUDES = Numbers(low=-90, high=90, nullable=True)
LONGITUDES = Numbers(low=-180, high=360, nullable=True)


@kernel
def point(lat: float, lon: float) -> Vector:
    """The point at `lat` and `lon` degrees, in meters from the center of the Earth."""
    lat, lon = math.radians(lat), math.radians(lon)
    ring = EARTH_RADIUS * math.cos(lat)
    return ring * math.cos(lon), ring * math.sin(lon), EARTH_RADIUS * math.sin(lat)


def points(lat: Array, lon: Array) -> Array:
    """A row of `point` for each `lat` and `lon`."""
    lat, lon = np.radians(lat), np.radians(lon)
    ring = EARTH_RADIUS * np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS * np.sin(lat)])


def degrees(points: Array) -> tuple[Array, Array]:
    """The latitudes and longitudes of `points` in space."""
    x, y, z = points.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def wrapped(lon: Array) -> Array:
    """Degrees of `lon`, or differences of them, from -180 to 180."""
    return np.asarray(lon - 360 * np.round(lon / 360))


@kernel
def arc(chord: float) -> float:
    """The great-circle distance between two points that are `chord` meters apart in a straight line."""
    return 2 * EARTH_RADIUS * math.asin(min(chord / (2 * EARTH_RADIUS), 1.0))


@kernel
def between(lat: float, lon: float, other_lat: float, other_lon: float) -> float:
    """The great-circle distance in meters from `lat` and `lon` to `other_lat` and `other_lon`."""
    one, other = point(lat, lon), point(other_lat, other_lon)
    return arc(math.sqrt((one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2))


def coordinates(frame: pl.DataFrame, name: str) -> tuple[Array, Array]:
    """The `frame`'s `lat` and `lon`, checked for their range; NaN where they are missing. Errors call it `name`."""
    checked = check(frame, name, lat=LATITUDES, lon=LONGITUDES)
    return checked["lat"].to_numpy(), checked["lon"].to_numpy()
