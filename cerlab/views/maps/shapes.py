"""The positions in a user's frame, whether as columns of degrees or as a `geometry`."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
import shapely
import shapely.affinity

from cerlab.core.columns import check
from cerlab.core.errors import DataError
from cerlab.geo.sphere import LATITUDES, LONGITUDES, Array
from cerlab.geo.zones import polygons_of
from cerlab.views.maps.features import projected, single_parts

_LATITUDE, _LONGITUDE = ("lat", "latitude"), ("lon", "longitude", "lng", "long")


def column_named(columns: Iterable[str], *names: str) -> str | None:
    """Of the `columns`, the one that has the first of these `names`, in any case."""
    by_lower_case = {column.lower(): column for column in reversed(list(columns))}
    return next((by_lower_case[name] for name in names if name in by_lower_case), None)


def position_columns(columns: Iterable[str]) -> tuple[str, str] | None:
    """Which of the `columns` hold the latitude and the longitude, if any do."""
    columns = list(columns)
    if {"lat", "lon"} <= set(columns):
        return "lat", "lon"
    lat, lon = column_named(columns, *_LATITUDE), column_named(columns, *_LONGITUDE)
    return (lat, lon) if lat and lon else None


def with_positions(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """The `frame` with its positions, checked, as `lat` and `lon`. `name` is what errors call it."""
    found = position_columns(frame.columns)
    if not found:
        raise DataError(f"A map needs positions, and {name} has no columns `lat` and `lon`.")
    frame = frame.rename(dict(zip(found, ("lat", "lon"), strict=True)))
    return check(frame, name, lat=LATITUDES, lon=LONGITUDES)


def geometries(frame: pl.DataFrame, name: str) -> Array:
    """A Shapely shape in degrees, or None, for each row of a `frame`. `name` is what errors call it."""
    if "geometry" not in frame.columns:
        lon, lat = with_positions(frame, name).select("lon", "lat").to_numpy().astype(float).T
        points: Array = shapely.points(lon, lat)
        points[np.isnan(lon + lat)] = None
        return points
    try:
        shapes: Array = shapely.from_wkb(frame["geometry"].to_numpy())
    except (TypeError, shapely.errors.GEOSException):
        raise DataError(f"{name}: the column `geometry` must hold WKB, as fleet.read_zones gives it.") from None
    lon, lat = shapely.get_coordinates(shapes).T
    if not ((np.abs(lat) <= 90.001) & (np.abs(lon) <= 360)).all():
        raise DataError(f"{name}: the column `geometry` must be in degrees of longitude and latitude.")
    return shapes


def cut_at_180(shapes: Array) -> tuple[Array, Array]:
    """The single parts of some `shapes` in degrees, cut to lie from -180 to 180, and the row that each came from.

    An edge takes the short way around the world, as it does for the zones of `fleet.recognize`.
    """
    parts, rows = single_parts(shapes)
    west, _, east, _ = np.reshape(shapely.bounds(parts), (-1, 4)).T
    for row in np.flatnonzero((east - west > 180) | (west < -180) | (east > 180)):
        if isinstance(parts[row], shapely.Polygon):
            [parts[row]] = polygons_of(pl.Series([parts[row].wkb]), "A layer")
        else:
            parts[row] = _cut_line(shapely.get_coordinates(parts[row]))
    parts, owners = single_parts(parts)
    return parts, rows[owners]


def _cut_line(points: Array) -> shapely.Geometry:
    """The line through some points, or the one point, in pieces that end where it crosses the 180th meridian."""
    lon, lat = points.T
    lon = np.where(np.abs(lon) > 180, (lon + 180) % 360 - 180, lon)
    if len(points) == 1:
        return shapely.Point(lon[0], lat[0])
    pieces = [[(lon[0], lat[0])]]
    for (x, y), (next_x, next_y) in itertools.pairwise(zip(lon, lat, strict=True)):
        if abs(next_x - x) > 180:
            edge = math.copysign(180, x)
            way = next_x + 2 * edge - x
            crossing = y + (next_y - y) * (edge - x) / way if way else y
            pieces[-1].append((edge, crossing))
            pieces.append([(-edge, crossing)])
        pieces[-1].append((next_x, next_y))
    return shapely.MultiLineString([piece for piece in pieces if len(set(piece)) > 1] or pieces[:1])


def _joined_at_180(parts: Array, rows: Array) -> tuple[Array, Array]:
    """The `parts` from `cut_at_180` and their `rows`, with each polygon whole again, as the cut is no edge."""
    west, _, east, _ = np.reshape(shapely.bounds(parts), (-1, 4)).T
    is_half = (shapely.get_dimensions(parts) == 2) & (east - west < 180)
    is_before, is_beyond = is_half & (east == 180), is_half & (west == -180)
    for row in np.intersect1d(rows[is_before], rows[is_beyond]):
        before, beyond = np.flatnonzero(is_before & (rows == row)), np.flatnonzero(is_beyond & (rows == row))
        halves = [*parts[before], *(shapely.affinity.translate(part, 360) for part in parts[beyond])]
        parts[before], parts[beyond] = None, None
        parts[before[0]] = shapely.union_all(shapely.make_valid(halves, method="structure", keep_collapsed=False))
    parts, owners = single_parts(parts)
    return parts, rows[owners]


class Shapes(NamedTuple):
    """Single points, lines and polygons on the map, as `parts`, and for each a row of attributes in a `table`."""

    table: pl.DataFrame
    parts: Array

    @staticmethod
    def of(frame: pl.DataFrame, name: str) -> "Shapes":
        """The shapes of a `frame`, with the number of each one's row as `_row`. `name` is what errors call it."""
        parts, rows = _joined_at_180(*cut_at_180(geometries(frame, name)))
        table = frame.with_columns(_row=pl.int_range(pl.len())).drop("geometry", strict=False)
        return Shapes(table[rows], projected(parts))

    def where(self, condition: pl.Expr) -> "Shapes":
        """Those whose attributes meet a `condition`."""
        return self._kept(self.table.with_columns(_kept=condition.fill_null(False))["_kept"].to_numpy())

    def of_dimension(self, dimension: int) -> "Shapes":
        """The points, the lines or the polygons, for a `dimension` of 0, 1 or 2."""
        return self._kept(shapely.get_dimensions(self.parts) == dimension)

    def _kept(self, mask: Array) -> "Shapes":
        return Shapes(self.table.filter(mask), self.parts[mask])
