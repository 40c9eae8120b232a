"""Positions as points in space, where neither the poles nor the 180th meridian is special."""

import math
from typing import Any, TypeAlias

import polars as pl
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = tuple[float, float, float]

EARTH_RADIUS = 6_371_008.8
CHUNK = 2**18  # rows that a thread takes at a time


@kernel
def point(lat: float, lon: float) -> Vector:
    """Meters from the center of the Earth."""
    lat, lon = math.radians(lat), math.radians(lon)
    ring = EARTH_RADIUS * math.cos(lat)
    return ring * math.cos(lon), ring * math.sin(lon), EARTH_RADIUS * math.sin(lat)


@kernel
def arc(chord: float) -> float:
    """The great-circle distance between two points that are `chord` meters apart in a straight line."""
    return 2 * EARTH_RADIUS * math.asin(min(chord / (2 * EARTH_RADIUS), 1.0))


def numbers(frame: pl.DataFrame, column: str, name: str) -> pl.Series:
    """A column as floats."""
    values = frame[column]
    if not values.dtype.is_numeric() and values.null_count() < len(values):
        raise DataError(f"The column {column!r} of {name} must hold numbers, not {values.dtype}.")
    return values.cast(pl.Float64)


def coordinates(frame: pl.DataFrame, name: str) -> tuple[Array, Array]:
    """Latitudes and longitudes, checked for their range; NaN where they are missing."""
    lat, lon = numbers(frame, "lat", name), numbers(frame, "lon", name)
    for values, low, high in (lat, -90, 90), (lon, -180, 360):
        for extreme in values.min(), values.max():
            if isinstance(extreme, float) and (extreme < low or extreme > high):
                raise DataError(f"{name} has {values.name} = {extreme:g}; it must be in degrees, {low} to {high}.")
    return lat.to_numpy(), lon.to_numpy()
