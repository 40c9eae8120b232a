"""What lies under a map's episodes and moves with the filters: ice, routes and stations."""

import numpy as np
import polars as pl

from cerlab.geo.sphere import Array
from cerlab.views import style
from cerlab.views.maps.mercator import WORLD, Box
from cerlab.views.maps.routes import Routes
from cerlab.views.maps.scene import Scene
from cerlab.views.style import Spec

MAX_ROUTE_POINTS, MAX_STATIONS = 80_000, 300
_FEW_POINTS = 10_000  # More than these are drawn paler, as they pile up.
_SQUARE = "M-.8,-.8H.8V.8H-.8Z"


def ground(routes: Routes, is_shown: pl.Expr, stations: pl.DataFrame | None) -> Scene:
    """The `routes` through the fixes that `is_shown` chooses, with the ice along them and any `stations`."""
    shown = routes.fixes.with_columns(is_shown.alias("shown"))["shown"].to_numpy()
    lines = routes.lines(*routes.runs(shown), MAX_ROUTE_POINTS)
    notes = [f"Routes show 1 in {lines.stride:,} of {shown.sum():,} fixes."] if lines.stride > 1 else []
    points = np.concatenate(lines.paths or [[]]).reshape(-1, 2)
    layers: list[Spec] = []
    if "frozen_precipitation" in routes.fixes:
        icy = shown & routes.fixes["frozen_precipitation"].fill_null(False).to_numpy()
        ice = routes.lines(*routes.runs(icy), MAX_ROUTE_POINTS // 8)
        # Violet, as blue would be taken for water.
        layers.append({"label": "ice or snow", "color": "#9D8FE0", "opacity": 0.22, "width": 20, "paths": ice.paths})
    if stations is not None:
        layers.append(_station_layer(routes, stations, points, notes))
    look = {"color": "#969696", "width": 0.7} if len(points) > _FEW_POINTS else {"color": "#666666", "width": 1}
    layers.append(look | {"label": "route", "paths": lines.paths})
    return Scene([layer for layer in layers if layer["paths"]], Box.around(points), notes)


def _station_layer(routes: Routes, stations: pl.DataFrame, route_points: Array, notes: list[str]) -> Spec:
    stations = stations.drop_nulls(["lat", "lon"])
    spots = routes.points(stations["lat"], stations["lon"])
    near, cell = np.ones(len(spots), bool), 2**14
    while near.sum() > MAX_STATIONS and cell:
        near = np.isin(_cells(spots, cell), _cells(route_points, cell))
        cell //= 2
    if not near.all():
        notes.append(f"Showing {near.sum():,} of {len(near):,} stations, all near a route.")
    names = stations.filter(near).select(pl.lit("station").alias(""), pl.selectors.string())
    tips = ["\n".join(filter(None, row[:4])) for row in names.rows()] if near.any() else []
    look = {"label": "station", "color": style.INK, "symbol": _SQUARE, "size": 4.2}
    if near.sum() > 40:  # so many would bury the episodes
        look |= {"color": "#B4B4B4", "size": 2.4, "under": True}
    return look | {"paths": spots[near].tolist(), "tips": tips}


def _cells(points: Array, size: int) -> Array:
    """A number for the square of a grid in which each point lies."""
    column, row = (points // size).T
    numbers: Array = column * WORLD + row
    return numbers
