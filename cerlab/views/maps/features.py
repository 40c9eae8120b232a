"""Shapes and names that are kept whole, and give a layer for any part of the map at any scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from cerlab.geo.sphere import Array
from cerlab.views.maps.mercator import WORLD, Box, as_paths, project
from cerlab.views.style import Spec

MAX_POINTS = 60_000  # of one layer, so that a page stays small and pans smoothly
MAX_SYMBOLS, MAX_NAMES = 5000, 1200


@dataclass(frozen=True, eq=False)
class Features:
    """Projected Shapely `shapes` of one dimension, and the `look` of their layer.

    `texts` has one for each shape: its name if the look has a `font`, and otherwise its tip. Names come in the order
    of their importance.
    """

    look: Spec
    shapes: Array
    texts: Array | None = None

    @cached_property
    def bounds(self) -> Array:
        """The left, top, right and bottom of each shape."""
        return np.reshape(shapely.bounds(self.shapes), (-1, 4))

    @cached_property
    def is_small(self) -> bool:
        """Whether all of it fits into a layer."""
        return bool(shapely.get_num_coordinates(self.shapes).sum() <= self._budget)

    @property
    def _budget(self) -> int:
        if "font" in self.look:
            return MAX_NAMES
        return MAX_SYMBOLS if "symbol" in self.look else MAX_POINTS

    def within(self, box: Box, pixel: float) -> Spec:
        """The layer for a `box`, true to within a `pixel` of so many units. It may have a `note` on what it omits."""
        layer: Spec = self.look | {"paths": []}
        if pixel > self.look.get("coarsest", math.inf) or not len(self.shapes):
            return layer
        shapes, rows = (np.concatenate(parts) for parts in zip(*self._cut(box), strict=True))
        if "font" in self.look:
            kept = np.argsort(rows, kind="stable")[:MAX_NAMES]
        else:
            is_base = bool(self.look.get("base"))
            if is_base or not self.is_small:
                shapes = shapely.simplify(shapes, pixel / 2, preserve_topology=not is_base)
            kept = self._affordable(shapes)
            if len(kept) < len(shapes) and not is_base:
                layer["note"] = f"Showing {len(kept):,} of {len(shapes):,} shapes of {self.look['label']}."
        layer["paths"], owners = _paths(shapes[kept])
        if self.texts is not None:
            layer["names" if "font" in self.look else "tips"] = self.texts[rows[kept][owners]].tolist()
        return layer

    def _cut(self, box: Box) -> Iterator[tuple[Array, Array]]:
        """What lies in the box, and its rows, for each turn of the world that can reach it."""
        left, top, right, bottom = self.bounds.T
        for turns in range(math.floor(box.left / WORLD) - 1, math.floor(box.right / WORLD) + 2):
            part = box.turned(-turns)
            touches = (left <= part.right) & (right >= part.left) & (top <= part.bottom) & (bottom >= part.top)
            rows = np.flatnonzero(touches)
            shapes = self.shapes[rows]
            if "font" not in self.look:
                is_inside = (left >= part.left) & (right <= part.right) & (top >= part.top) & (bottom <= part.bottom)
                crossing = ~is_inside[rows]
                valid = shapely.make_valid(shapes[crossing], method="structure", keep_collapsed=False)
                shapes[crossing] = shapely.clip_by_rect(valid, *part)
            yield (_moved(shapes, turns * WORLD) if turns else shapes), rows

    def _affordable(self, shapes: Array) -> Array:
        """The rows of the largest shapes that the budget allows. Of points, every nth."""
        if "symbol" in self.look:
            return np.arange(0, len(shapes), max(1, math.ceil(len(shapes) / MAX_SYMBOLS)))
        by_size = np.argsort(-shapely.length(shapes), kind="stable")
        points = shapely.get_num_coordinates(shapes[by_size])
        return np.sort(by_size[np.cumsum(points) - points < MAX_POINTS])


def projected(shapes: Array) -> Array:
    """Shapely `shapes` in degrees as shapes on the map."""
    on_map: Array = shapely.transform(shapes, lambda lon, lat: project(lat, lon), interleaved=False)
    return on_map


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """The points, lines and polygons that the `shapes` are made of, and the row that each came from."""
    rows = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, owners = shapely.get_parts(shapes, return_index=True)
        rows = rows[owners]
    is_there = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    return shapes[is_there], rows[is_there]


def _moved(shapes: Array, east: float) -> Array:
    moved: Array = shapely.transform(shapes, lambda points: points + np.array([east, 0]))
    return moved


def _paths(shapes: Array) -> tuple[list[list[int]], Array]:
    """A path for each point, line and ring, and the row of its shape."""
    parts, owners = single_parts(shapes)
    if (shapely.get_dimensions(parts) == 2).any():
        parts, polygons = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
        owners = owners[polygons]
    return as_paths(shapely.get_coordinates(parts), shapely.get_num_coordinates(parts)), owners
