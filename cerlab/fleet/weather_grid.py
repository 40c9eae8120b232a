"""The grid point nearest to each place. A point stands for its cell, so a grid ends half a cell past its last point."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.readers.weather.fields import Floats, Grid

Indices = NDArray[np.int32]


def nearest_points(grid: Grid, lat: Floats, lon: Floats) -> Indices:
    """For each place, the position of its grid point in a flattened field; -1 off the grid."""
    if not (np.isfinite(grid.lon).all() and (np.abs(grid.lat) < 90.001).all() and grid.lat.size and grid.lon.size):
        raise DataError("The weather's latitudes and longitudes are not all degrees on the globe.")
    if not grid.has_axes:
        return _nearest_on_sphere(grid, lat, lon)
    rows, columns = _nearest_latitude(grid.lat, lat), _nearest_longitude(grid.lon, lon)
    return np.where((rows | columns) < 0, np.int32(-1), rows * np.int32(len(grid.lon)) + columns)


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
    from scipy.spatial import KDTree

    points, valid = _unit_vectors(grid.lat.ravel(), grid.lon.ravel()), (np.abs(lat) <= 90) & np.isfinite(lon)
    tree, places = KDTree(points, balanced_tree=False), _unit_vectors(lat[valid], lon[valid])
    table = points.reshape(*grid.shape, 3)
    if is_table := len(grid.shape) == 2 and min(grid.shape) > 1:
        reach = max(np.linalg.norm(np.diff(table, axis=axis), axis=-1).max() for axis in (0, 1))
    else:
        # A list of points has no outline. 0.8 spacings reach the corners of a reduced grid's cells, and the poles.
        sample = points[:: len(points) // 1000 + 1]
        reach = 0.8 * np.median(tree.query(sample, [min(4, len(points))])[0])
    _, nearest = tree.query(places, distance_upper_bound=reach + 1e-9, workers=pl.thread_pool_size())
    nearest = np.where(nearest < len(points), nearest, -1)
    if is_table:
        nearest[_past_border(table, nearest, places)] = -1
    found = np.full(len(lat), -1, np.int32)
    found[valid] = nearest
    return found


def _past_border(table: Floats, nearest: NDArray[np.intp], places: Floats) -> NDArray[np.bool_]:
    """Whether each place is over half a step outside the first or last row or column."""
    past = np.zeros(len(places), np.bool_)
    row, column = np.divmod(nearest, table.shape[1])
    for lines, line, along in ((table, row, column), (table.swapaxes(0, 1), column, row)):
        for border, inner in ((0, 1), (len(lines) - 1, len(lines) - 2)):
            here = np.flatnonzero(line == border)
            point = lines[border, along[here]]
            outward = point - lines[inner, along[here]]
            past[here] |= ((places[here] - point) * outward).sum(1) > 0.501 * (outward * outward).sum(1)
    return past


def _unit_vectors(lat: Floats, lon: Floats) -> Floats:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
