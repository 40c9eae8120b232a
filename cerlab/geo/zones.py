"""The join of positions with polygons.

Shapely decides what lies inside. Its tree would first need an object for each position, which takes longer than this
whole join. Here the positions are sorted into strips of latitude, in which a polygon's candidates are a few ranges.
"""

import math
import threading
from collections.abc import Iterator

import numpy as np
import polars as pl
import shapely
import shapely.affinity

from cerlab.core.errors import DataError, LimitError
from cerlab.core.intervals import spread
from cerlab.geo.sphere import Array, coordinates

MAX_PAIRS = 200_000_000  # of a position and a zone around it
_BATCH = 2**20  # candidates that are tested at a time
_STRIP_STRIDE = 512  # more than the degrees of longitude, so that a strip and a longitude make one sortable number
_SAMPLED = 100_000  # positions that decide where the strips lie
_TESTING = threading.Lock()  # A prepared polygon builds its index at first use, which threads must not do at once.


def polygons_of(geometry: pl.Series, name: str) -> Array:
    """The Shapely polygons in a column of WKB, each within ±180 degrees and valid. Errors call its frame `name`."""
    if geometry.dtype != pl.Binary and len(geometry):
        raise DataError(f"{name}: geometry must be WKB, as read_zones and shapely.to_wkb give, not {geometry.dtype}.")
    shapes = shapely.from_wkb(geometry.cast(pl.Binary).to_numpy(), on_invalid="ignore")
    is_area = np.isin(shapely.get_type_id(shapes), [shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON])
    west, south, east, north = np.abs(shapely.bounds(shapes)).T
    in_degrees = (np.maximum(west, east) <= 360) & (np.maximum(south, north).round(6) <= 90)
    for is_right, rule in ((is_area, "a polygon"), (in_degrees, "in degrees of longitude and latitude")):
        if not is_right.all():
            raise DataError(f"{name}: geometry must be {rule}, but row {is_right.argmin()} (counting from 0) is not.")
    for row in _around_the_meridian(shapes):
        shapes[row] = _cut_at_the_meridian(shapes[row])
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = _mended(shapes[invalid])
    return shapes  # type: ignore[no-any-return]


def _mended(shapes: Array | shapely.Polygon) -> Array | shapely.Polygon:
    """An outline that crosses itself, as those drawn by hand do, stands for all that it encloses."""
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _leaps(lon: Array) -> Array:
    """The whole turns that each edge leaves out by going the short way. One from -180 to 180 is meant as it is."""
    steps = np.diff(lon)
    return np.where(np.isclose(np.abs(steps), 360, rtol=0, atol=1e-6), 0, np.round(steps / 360))


def _around_the_meridian(shapes: Array) -> Array:
    """The rows of the shapes that reach past the 180th meridian, or have an edge across it."""
    parts, rows = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    crossing = ring[1:][(_leaps(points[:, 0]) != 0) & (ring[1:] == ring[:-1])]
    beyond = ring[np.abs(points[:, 0]) > 180]
    return np.unique(rows[part[np.r_[crossing, beyond]]])


def _cut_at_the_meridian(shape: shapely.Geometry) -> shapely.Geometry:
    areas = []
    for polygon in shapely.get_parts(shape):
        shell, *holes = map(_enclosed, shapely.get_rings(polygon))
        areas.append(shell.difference(shapely.union_all(holes)))
    # No edge may be left so long that it would be taken for one across the meridian.
    return shapely.segmentize(shapely.union_all(areas), 90)


def _enclosed(ring: shapely.LinearRing) -> shapely.Geometry:
    """The area within a ring, in pieces that lie between -180 and 180 degrees."""
    lon, lat = shapely.get_coordinates(ring).T
    lon = lon - 360 * np.r_[0, np.cumsum(_leaps(lon))]
    if abs(lon[-1] - lon[0]) > 180:  # It goes round a pole.
        pole = math.copysign(90, lat.mean())
        lon, lat = np.r_[lon, lon[-1], lon[0]], np.r_[lat, pole, pole]
    area = _mended(shapely.Polygon(np.column_stack([lon, lat])))
    pieces = []
    for turn in range(math.floor((lon.min() + 180) / 360), math.ceil((lon.max() + 180) / 360)):
        moved = shapely.affinity.translate(area, -360 * turn)
        pieces.extend(shapely.get_parts(moved.intersection(shapely.box(-180, -90, 180, 90))))
    return shapely.union_all([piece for piece in pieces if piece.area > 0])


class ZoneIndex:
    """The polygons of `zones`, whose `geometry` is as `polygons_of` leaves it, ready for the join."""

    def __init__(self, zones: pl.DataFrame) -> None:
        shapes = shapely.from_wkb(zones["geometry"].to_numpy())
        # Islands, and the halves of a zone at the 180th meridian, each get a box of their own.
        self._parts, self._zone_rows = shapely.get_parts(shapes, return_index=True)
        self._boxes = shapely.bounds(self._parts)

    def containing(self, fixes: pl.DataFrame) -> pl.DataFrame:
        """Each `row` of the `fixes` with the `zone_row` of each zone that it lies in or on the edge of, sorted."""
        lat, lon = coordinates(fixes, "fixes")
        lon = np.where(lon > 180, lon - 360, lon)
        rows = np.flatnonzero(~np.isnan(lat + lon))
        found, count = [np.empty(0, np.int64)], 0
        if len(rows):
            order, *ranges = _ranges(lat[rows], lon[rows], self._boxes)
            rows = rows[order]
            lat, lon = lat[rows], lon[rows]
            for part, place in _candidates(*ranges):
                inside = self._test(part, lat[place], lon[place])
                found.append(rows[place[inside]] << 32 | self._zone_rows[part[inside]])
                if (count := count + len(found[-1])) > MAX_PAIRS:
                    raise LimitError(f"The fixes lie in zones over {MAX_PAIRS:,} times. Use fewer zones that overlap.")
        pairs = np.sort(np.concatenate(found))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # Two parts of a zone may touch in a point.
        return pl.DataFrame({"row": pairs >> 32, "zone_row": pairs & (2**32 - 1)})

    def _test(self, part: Array, lat: Array, lon: Array) -> Array:
        with _TESTING:
            shapely.prepare(self._parts[part[np.diff(part, prepend=-1) > 0]])
            inside: Array = shapely.intersects_xy(self._parts[part], lon, lat)
        return inside


def _ranges(lat: Array, lon: Array, boxes: Array) -> tuple[Array, Array, Array, Array]:
    """The order of the positions by strip and longitude, and each box's ranges in that order: box, first and length."""
    sample = np.sort(lat[:: len(lat) // _SAMPLED + 1])
    strips = math.isqrt(len(lat)) // 8 + 1  # equally full, so that they are narrow where the positions crowd
    borders = sample[np.arange(1, strips) * len(sample) // strips]
    keys = np.searchsorted(borders, lat) * _STRIP_STRIDE + lon
    order = np.argsort(keys)
    keys = keys[order]
    west, south, east, north = boxes.T
    lowest, highest = np.searchsorted(borders, south), np.searchsorted(borders, north)
    box, strip = spread(lowest, highest - lowest + 1)
    first = np.searchsorted(keys, strip * _STRIP_STRIDE + west[box], side="left")
    stop = np.searchsorted(keys, strip * _STRIP_STRIDE + east[box], side="right")
    return order, box, first, stop - first


def _candidates(box: Array, first: Array, length: Array) -> Iterator[tuple[Array, Array]]:
    """Each box with each place in its ranges, in batches."""
    cuts = np.flatnonzero(np.diff(np.cumsum(length) // _BATCH)) + 1
    for batch in np.split(np.arange(len(box)), cuts):
        ranges, places = spread(first[batch], length[batch])
        yield box[batch][ranges], places
