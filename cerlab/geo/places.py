"""The distance join: space is cut into cubes, a place is copied to those within reach, a fix looks in its own."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.threads import in_parallel
from cerlab.geo.sphere import CHUNK, EARTH_RADIUS, Array, Vector, arc, coordinates, point
from cerlab.readers.arguments import fixes_from, places_from

CROWDED = 60  # places in a cell, from which a search over a shorter distance first is worth its index


def add_places(fixes: Frame | Files, places: Frame | Files, *, within_m: float) -> pl.DataFrame:
    """The fixes with the nearest of some places, such as gas stations.

    Args:
        fixes, places: Frames with `lat` and `lon` in degrees, or files' paths. A row without them is near nothing.
        within_m: How far away a place may be, in meters.

    Returns:
        The fixes in their order, with the row number of the nearest `place` and its great-circle distance `place_m`.
        Both are null where no place is near enough. Of equally near places the first counts.

    Examples:
        >>> import polars as pl
        >>> from cerlab import fleet
        >>> fixes = pl.DataFrame({"lat": [48.001, 48.1], "lon": [15.0, 15.0]})
        >>> stations = pl.DataFrame({"lat": [48.0], "lon": [15.0]})
        >>> fleet.add_places(fixes, stations, within_m=300).select("place", pl.col("place_m").round()).rows()
        [(0, 111.0), (None, None)]
    """
    fixes = fixes_from(fixes)
    return fixes.with_columns(PlaceIndex(places, within_m).nearest(fixes))


class PlaceIndex:
    """The `places`, sorted into cells for a search over `within_m` meters."""

    def __init__(self, places: Frame | Files, within_m: float) -> None:
        if not isinstance(within_m, Real) or not float(within_m) >= 0:
            raise DataError(f"The distance to a place must be a number of meters, 0 or more; got {within_m!r}.")
        lat, lon = coordinates(places_from(places, "places"), "places")
        reach = min(float(within_m), math.pi * EARTH_RADIUS)
        self._grids: list[tuple[float, Array, Array]] = []
        while True:
            starts, copies, crowd = copy_to_cells(lat, lon, reach)
            self._grids.insert(0, (reach, starts, copies))
            if crowd < CROWDED or reach < 100:
                break
            reach /= 4

    def nearest(self, fixes: pl.DataFrame) -> list[pl.Series]:
        """The columns `place` and `place_m` for the `fixes`."""
        lat, lon = coordinates(fixes, "fixes")
        place, meters = np.full(len(lat), -1, np.int32), np.empty(len(lat))

        def search(rows: slice) -> None:
            for grid in self._grids:
                _search(lat[rows], lon[rows], *grid, place[rows], meters[rows])

        in_parallel(search, [slice(row, row + CHUNK) for row in range(0, len(lat), CHUNK)])
        found = pl.DataFrame({"place": place, "place_m": meters})
        return found.select(pl.when(pl.col("place") >= 0).then(pl.all())).get_columns()


class Nearby(NamedTuple):
    """The `place` and `place_m` that were `found` within some `reach` of each fix. They answer for any shorter one."""

    reach: float
    found: pl.DataFrame

    @staticmethod
    def of(fixes: pl.DataFrame, places: pl.DataFrame, reach: float) -> "Nearby":
        """Those of the `fixes` among some `places`, within a `reach` in meters."""
        return Nearby(reach, pl.DataFrame(PlaceIndex(places, reach).nearest(fixes)))

    def within(self, meters: float) -> list[pl.Series]:
        """The columns that a search over so many `meters` would give."""
        return self.found.select(pl.when(pl.col("place_m") <= meters).then(pl.all())).get_columns()


@kernel
def _cell_size(reach: float) -> float:
    """A little over twice the reach, so that a place reaches into at most two cells along each axis."""
    return 2 * reach + 1


@kernel
def _bucket(x: int, y: int, z: int, buckets: int) -> int:
    """Cells share buckets by a hash. That only adds candidates, whose distance is measured anyway."""
    mixed = x * 0x1E3779B97F4A7C15 + y * 0x42B2AE3D27D4EB4F + z * 0x165667B19E3779F9
    return ((mixed ^ (mixed >> 29)) * 0x3F58476D1CE4E5B9 >> 32) & (buckets - 1)


@row_kernel
def bucket_of(spot: Vector, reach: float, starts: Array) -> int:
    """The bucket with all places within `reach` of a `spot` in space. `starts` comes from `copy_to_cells`."""
    size = _cell_size(reach)
    return _bucket(math.floor(spot[0] / size), math.floor(spot[1] / size), math.floor(spot[2] / size), len(starts) - 1)


@kernel
def copy_to_cells(lat: Array, lon: Array, reach: float) -> tuple[Array, Array, float]:
    """Where each bucket starts, the copies (x, y, z, row number) by bucket, and how many share a typical one's."""
    size, buckets = _cell_size(reach), 1 << int(math.log2(2 * len(lat) + 1) + 1)
    points, homes = np.empty((len(lat), 3)), np.full((len(lat), 8), -1, np.int32)
    for place in range(len(lat)):
        if math.isnan(lat[place] + lon[place]):
            continue
        points[place, 0], points[place, 1], points[place, 2] = point(lat[place], lon[place])
        x, y, z = points[place, 0] / size, points[place, 1] / size, points[place, 2] / size
        for corner in range(8):
            i, j, k = round(x) - corner % 2, round(y) - corner // 2 % 2, round(z) - corner // 4
            gap = max(i - x, x - i - 1, 0) ** 2 + max(j - y, y - j - 1, 0) ** 2 + max(k - z, z - k - 1, 0) ** 2
            altitude = math.sqrt((i + 0.5) ** 2 + (j + 0.5) ** 2 + (k + 0.5) ** 2) - EARTH_RADIUS / size
            if gap <= 0.25 and abs(altitude) < 0.87:  # within reach, and the Earth's surface may pass through it
                homes[place, corner] = _bucket(i, j, k, buckets)
    starts, crowd = np.zeros(buckets + 1, np.int32), 0.0
    for home in homes.ravel():
        if home >= 0:
            starts[home] += 1
    for bucket in range(buckets):
        crowd += float(starts[bucket]) ** 2
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    copies = np.empty((starts[-1], 4))
    for place in range(len(lat) - 1, -1, -1):
        for home in homes[place]:
            if home >= 0:
                starts[home] -= 1
                copy = copies[starts[home]]
                copy[0], copy[1], copy[2], copy[3] = points[place, 0], points[place, 1], points[place, 2], place
    return starts, copies, crowd / max(len(copies), 1)


@kernel
def _search(lat: Array, lon: Array, reach: float, starts: Array, copies: Array, place: Array, meters: Array) -> None:
    """Fill in `place` and `meters` for the fixes that have none yet."""
    # Memory is the bottleneck, so the fixes queue up roughly by bucket and share what is in the cache.
    shift = max(int(math.log2(len(starts) - 1)) - 11, 0)
    points, homes, turns = np.empty((len(lat), 3)), np.full(len(lat), -1, np.int32), np.zeros(2**11 + 1, np.int32)
    for row in range(len(lat)):
        if place[row] < 0 and not math.isnan(lat[row] + lon[row]):
            x, y, z = points[row, 0], points[row, 1], points[row, 2] = point(lat[row], lon[row])
            homes[row] = bucket_of((x, y, z), reach, starts)
            turns[(homes[row] >> shift) + 1] += 1
    turns = np.cumsum(turns)
    queue, tickets = np.empty((turns[-1], 3)), np.empty((turns[-1], 2), np.int32)
    for row in range(len(lat)):
        if homes[row] >= 0:
            turn = turns[homes[row] >> shift]
            turns[homes[row] >> shift] += 1
            queue[turn, 0], queue[turn, 1], queue[turn, 2] = points[row, 0], points[row, 1], points[row, 2]
            tickets[turn, 0], tickets[turn, 1] = row, homes[row]
    for turn in range(len(queue)):
        x, y, z, row, home = queue[turn, 0], queue[turn, 1], queue[turn, 2], tickets[turn, 0], tickets[turn, 1]
        least, nearest = (reach + 1) ** 2, np.uint64(0)
        for copy in range(np.uint64(starts[home]), np.uint64(starts[home + 1])):
            squared = (copies[copy, 0] - x) ** 2 + (copies[copy, 1] - y) ** 2 + (copies[copy, 2] - z) ** 2
            if squared < least:
                least, nearest = squared, np.uint64(copy)
        if least < (reach + 1) ** 2:
            meters[row] = distance = arc(math.sqrt(least))
            place[row] = copies[nearest, 3] if distance <= reach else -1
