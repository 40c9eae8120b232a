"""Episodes and frames with positions as GeoJSON, cut at the 180th meridian as RFC 7946 asks."""

import itertools
import json
from typing import Any

import numpy as np
import polars as pl
import shapely

from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.spreadsheet import plain
from cerlab.geo.sphere import Array
from cerlab.views.maps.routes import Routes
from cerlab.views.maps.shapes import cut_at_180, geometries, position_columns
from cerlab.views.tables import before_value

_GATHER = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)  # by dimension
_TRIP = ["start_lon", "start_lat", "end_lon", "end_lat"]


def to_geojson(table: pl.DataFrame, result: BaseResult | None = None, routes: Routes | None = None) -> str:
    """A feature for each row of a `table`. The episodes of a `result` lie along the `routes`, or any of its own."""
    routes = routes or Routes.of_result(result)
    shapes = _along_routes(routes, table, result) if routes else _own_shapes(table)
    properties = plain(table if routes else table.drop("geometry", strict=False))
    finite = pl.selectors.float().replace([np.inf, -np.inf], None)  # JSON has no infinity.
    rows = properties.with_columns(finite).to_dicts() or [{}] * table.height
    features = [
        {"type": "Feature", "geometry": geometry, "properties": row}
        for geometry, row in zip(_as_json(shapes), rows, strict=True)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, default=str)


def _own_shapes(table: pl.DataFrame) -> Array:
    if "geometry" in table.columns or position_columns(table.columns):
        return geometries(table, "The table to save")
    if not set(_TRIP) <= set(table.columns):
        raise DataError(
            "GeoJSON needs positions, and what is to be saved has neither `lat` and `lon` nor a `geometry`."
        )
    ends = table.select(pl.col(_TRIP).cast(pl.Float64)).to_numpy().reshape(-1, 2, 2)
    lines: Array = shapely.linestrings(np.nan_to_num(ends))
    lines[np.isnan(ends).any(axis=(1, 2))] = None
    return lines


def _along_routes(routes: Routes, table: pl.DataFrame, result: object) -> Array:
    """Each episode's line, or its point if it has one fix. That of a pair has a line for each of the two."""
    _, *names = before_value(table)
    columns = [table[name] if table.schema[name] == pl.List else table[name].cast(pl.String) for name in names]
    texts = [pl.lit(column.fill_null([]) if column.dtype == pl.List else column) for column in columns]
    arguments = pl.concat_list(*texts, pl.lit(""))
    episodes = routes.with_vehicles(table.select("fluent", "start", "end", args=arguments).with_row_index(), result)
    stretches = pl.concat([episodes, episodes.with_columns(vehicle="other")]).drop_nulls("vehicle")
    first, last = routes.stretches(stretches)
    starts = np.column_stack(routes.positions(first, stretches["start"])[::-1])
    ends = np.column_stack(routes.positions(last, stretches["end"])[::-1])
    shapes = np.full(table.height, None)
    for row, (index, other) in enumerate(stretches.select("index", "other").iter_rows()):
        fixes = slice(first[row], last[row] + 1)
        points = np.column_stack([routes.lon[fixes], routes.lat[fixes]])
        if other is not None:  # A pair comes near and parts between fixes.
            points = np.vstack([starts[row], points[1:], ends[row]])
        shape = shapely.LineString(points) if len(points) > 1 else shapely.Point(points[0])
        shapes[index] = shape if shapes[index] is None else shapely.GeometryCollection([shapes[index], shape])
    return shapes


def _as_json(shapes: Array) -> list[Any]:
    """Each shape as a GeoJSON geometry, with its outer rings counterclockwise."""
    parts, rows = cut_at_180(shapes)
    parts = shapely.orient_polygons(parts)
    edges = np.searchsorted(rows, np.arange(len(shapes) + 1))
    return [_gathered(parts[first:stop]) for first, stop in itertools.pairwise(edges)]


def _gathered(parts: Array) -> Any:
    if len(parts) <= 1:
        return parts[0].__geo_interface__ if len(parts) else None
    [dimension, *others] = set(shapely.get_dimensions(parts))
    return (shapely.geometrycollections if others else _GATHER[dimension])(parts).__geo_interface__
