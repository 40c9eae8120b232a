"""The grid point nearest to each place. A point stands for its cell, so a grid ends half a cell past its last point."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.geo.places import add_places
from cerlab.geo.sphere import EARTH_RADIUS, arc, points
from cerlab.readers.weather.fields import Floats, Grid

Indices = NDArray[np.int32]


def nearest_points(grid: Grid, lat: Floats, lon: Floats) -> Indices:
    """For each place, the position of its grid point in a flattened field; -1 off the grid."""
    if not (np.isfinite(grid.lon).all() and (np.abs(grid.lat) < 90.001).all() and grid.lat.size and grid.lon.size):
        raise DataError("The weather's latitudes and longitudes are not all degrees on the globe.")
    if not grid.has_axes:
        return _nearest_on_sphere(grid, lat, lon)
    rows, columns = _nearest_latitude(grid.lat, lat), _nearest_longitude(grid.lon, lon)
    is_off_grid = (rows < 0) | (columns < 0)
    return np.where(is_off_grid, np.int32(-1), rows * np.int32(len(grid.lon)) + columns)


def _nearest_latitude(axis: Floats, lat: Floats) -> Indices:
    values, positions = np.unique(axis, return_index=True)
    edges = _cell_edges(values)
    if min(-edges[0], edges[-1]) > 90 - np.diff(edges).max() / 3:  # Gaussian rows stop a little short of the poles.
        edges[[0, -1]] = -90.001, 90.001
    return _cells(edges, positions, lat, 0.0)


def _nearest_longitude(axis: Floats, lon: Floats) -> Indices:
    values, positions = np.unique(axis % 360, return_index=True)
    # Cut the circle at its widest gap, wherever the file's convention has cut it.
    gaps = np.diff(values, append=values[0] + 360)
    first = int(gaps.argmax()) + 1
    values, positions = np.concatenate([values[first:], values[:first] + 360]), np.roll(positions, -first)
    edges = _cell_edges(values)
    if len(values) > 1 and gaps.max() < 1.5 * np.median(np.diff(values)):
        edges[-1] = edges[0] + 360
    return _cells(edges, positions, lon, 360.0)


def _cell_edges(values: Floats) -> Floats:
    half = np.diff(values) / 2 if len(values) > 1 else np.array([1e-4])
    return np.concatenate([values[:1] - half[0], values[:-1] + half, values[-1:] + half[-1]])


@kernel
def _cells(edges: Floats, positions: NDArray[np.intp], places: Floats, period: float) -> Indices:
    """The position of the cell that holds each place. Even spacing gives a first guess, which is usually right."""
    found = np.full(len(places), -1, np.int32)
    low, high, last = edges[0], edges[-1], len(positions) - 1
    scale = len(positions) / (high - low)
    for row, place in enumerate(places):
        if period:
            place -= np.floor((place - low) / period) * period
        if low <= place <= high:
            cell = min(int((place - low) * scale), last)
            while place < edges[cell]:
                cell -= 1
            while cell < last and place >= edges[cell + 1]:
                cell += 1
            found[row] = positions[cell]
    return found


def _nearest_on_sphere(grid: Grid, lat: Floats, lon: Floats) -> Indices:
    """For a grid without axes: a curved table of points, or a list of them."""
    spots = points(grid.lat.ravel(), grid.lon.ravel())
    table = spots.reshape(*grid.shape, 3)
    is_table = len(grid.shape) == 2 and min(grid.shape) > 1
    if is_table:
        reach = max(np.linalg.norm(np.diff(table, axis=axis), axis=-1).max() for axis in (0, 1))
    else:
        # A list of points has no outline. 0.8 spacings reach the corners of a reduced grid's cells, and the poles.
        reach = 0.8 * _spacing(spots)
    valid = (np.abs(lat) <= 90) & np.isfinite(lon)
    lat, lon = lat[valid], lon[valid]
    nearest = _nearest_within(grid, lat, lon, arc(reach) + 0.01)
    if is_table:
        nearest[_past_border(table, nearest, lat, lon)] = -1
    found = np.full(len(valid), -1, np.int32)
    found[valid] = nearest
    return found


def _nearest_within(grid: Grid, lat: Floats, lon: Floats, reach_m: float) -> Indices:
    grid_lat, grid_lon = grid.lat.ravel().clip(-90, 90), grid.lon.ravel()
    # A live feed's few fixes should not pay for an index of the whole grid.
    margin = np.degrees(reach_m / EARTH_RADIUS)
    south, north = lat.min(initial=90) - margin, lat.max(initial=-90) + margin
    band = np.flatnonzero((south <= grid_lat) & (grid_lat <= north))
    candidates = pl.DataFrame({"lat": grid_lat[band], "lon": grid_lon[band] % 360})
    matched = add_places(pl.DataFrame({"lat": lat, "lon": lon % 360}), candidates, within_m=reach_m)
    return pl.Series(band, dtype=pl.Int32).gather(matched["place"]).fill_null(-1).to_numpy(writable=True)


def _spacing(spots: Floats) -> float:
    """The usual distance from a point to its third neighbor, judged from a thousand of the points."""
    order = np.argsort(spots[:, 2], kind="stable")
    sample = np.argsort(order)[:: len(spots) // 1000 + 1]
    return float(np.median(_neighbor_distances(spots[order], sample, min(3, len(spots) - 1))))


@kernel
def _neighbor_distances(spots: Floats, sample: NDArray[np.intp], rank: int) -> Floats:
    """From each sampled point to its neighbor of that rank. The points run from south to north."""
    distances = np.empty(len(sample))
    for position, row in enumerate(sample):
        x, y, z = spots[row]
        nearest = np.full(rank + 1, np.inf)  # Squared distances, ascending. The first is to the point itself.
        nearest[0] = 0
        for step in (-1, 1):
            other = row + step
            while 0 <= other < len(spots) and (spots[other, 2] - z) ** 2 < nearest[rank]:
                squared = (spots[other, 0] - x) ** 2 + (spots[other, 1] - y) ** 2 + (spots[other, 2] - z) ** 2
                place = rank
                while place > 0 and squared < nearest[place]:
                    nearest[place] = max(squared, nearest[place - 1])
                    place -= 1
                other += step
        distances[position] = np.sqrt(nearest[rank])
    return distances


def _past_border(table: Floats, nearest: Indices, lat: Floats, lon: Floats) -> NDArray[np.bool_]:
    """Whether each place is over half a step outside the first or last row or column."""
    past = np.zeros(len(nearest), np.bool_)
    row, column = np.divmod(nearest, table.shape[1])
    for lines, line, along in ((table, row, column), (table.swapaxes(0, 1), column, row)):
        for border, inner in ((0, 1), (len(lines) - 1, len(lines) - 2)):
            here = np.flatnonzero(line == border)
            point = lines[border, along[here]]
            outward = point - lines[inner, along[here]]
            offset = points(lat[here], lon[here]) - point
            past[here] |= (offset * outward).sum(1) > 0.501 * (outward * outward).sum(1)
    return past
