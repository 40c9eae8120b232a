"""Geometries from a file's own coordinate system to longitude and latitude."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cerlab.core.errors import DataError

# A line that is straight on a projected map is bent in degrees. A piece of this length bends by a few centimeters.
_PIECE_M = 1000
_FARTHEST = 1e8  # No projection puts a place on Earth this many meters or feet from its origin.
_ROUNDING = 1e-6  # degrees by which files of the whole world overshoot its edges
_NAME_IT = "Give its coordinate system, as in crs='EPSG:25832'."


def to_degrees(geometries: NDArray[Any], crs: str | int | None) -> NDArray[Any]:
    """The geometries in WGS 84, longitude first. Without a `crs` they must be so already."""
    if not (np.abs(shapely.get_coordinates(geometries)) < _FARTHEST).all():
        raise DataError("it has coordinates that are no place on Earth.")
    if crs not in (None, "EPSG:4326"):
        geometries = _reproject(geometries, crs)
    lon, lat = shapely.get_coordinates(geometries).T
    outside = ~((np.abs(lat) <= 90 + _ROUNDING) & (np.abs(lon) <= 360))
    if outside.any():
        x, y = lon[outside][0], lat[outside][0]
        swapped = abs(x) <= 90 and abs(y) <= 180
        advice = "The longitude must come first." if swapped else _NAME_IT
        raise DataError(f"({x:.10g}, {y:.10g}) is no longitude and latitude. {advice}")
    return geometries


def middle_longitude(longitudes: Sequence[float]) -> float:
    """The middle of the narrowest range that holds these `longitudes`, which may reach across the 180th meridian."""
    west, east = min(longitudes), max(longitudes)
    if 180 < east - west <= 360:
        ordered = np.sort(longitudes)
        widest = np.diff(ordered).argmax()
        if ordered[widest + 1] - ordered[widest] > west + 360 - east:
            west, east = ordered[widest + 1], ordered[widest] + 360
    middle = float(west + east) / 2
    # Numbers beyond a turn are no degrees, and are left for the caller to refuse.
    return middle - math.copysign(360, middle) if 180 < abs(middle) <= 360 else middle


def _reproject(geometries: NDArray[Any], crs: str | int | None) -> NDArray[Any]:
    import pyproj

    try:
        system = pyproj.CRS(crs)
        if system.is_engineering or system.name.startswith("Undefined"):  # GeoPackage's ways to say "unknown"
            return geometries
        transformer = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise DataError(f"the coordinate system {str(crs)[:80]!r} is not known. {_NAME_IT}") from None
    if system.is_projected:
        geometries = shapely.segmentize(geometries, _PIECE_M / system.axis_info[0].unit_conversion_factor)
    moved: NDArray[Any] = shapely.transform(geometries, transformer.transform, interleaved=False)
    return moved
