"""Zones, and the files and frames that users add to a map."""

import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from cerlab import fleet
from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError
from cerlab.core.files import to_path
from cerlab.readers.geodata import LAYER, is_geodata, read_geodata
from cerlab.views import style
from cerlab.views.arguments import is_frame
from cerlab.views.gathering import details
from cerlab.views.maps import streets
from cerlab.views.maps.features import Features
from cerlab.views.maps.mercator import Box
from cerlab.views.maps.shapes import Shapes, column_named

ZONE_COLOR = "#00694F"
_COLORS = ("#8C510A", "#6A3D9A", "#C51B7D", "#4D7A0B", "#35478C", "#4D4D4D")  # darker than those of episodes
_GEOGRAPHIC = {".geojson", ".gpkg", ".shp", ".kml", ".kmz", ".osm", ".pbf"}
_UNSHOWN = (LAYER, "other_tags", "source_file")  # columns that readers add
_LEAST_SPACING = 15  # pixels between the shapes of a crowd, below which no one could tell whose a name is
_FEW = 12  # So many shapes are named even where that hides some of the data.


def of_layers(layers: object) -> list[Features]:
    """The features of `layers`, which is as for `route_map`."""
    features = []
    for (label, given), color in zip(_labeled(layers).items(), itertools.cycle(_COLORS), strict=False):
        frame = load(given, f"The layer {label!r}")
        if streets.is_extract(frame) and not is_frame(given):
            features += streets.of_file(streets.read(to_path(given)))
        else:
            features += of_frame(frame, label, color)
    return features


def _labeled(layers: object) -> dict[str, object]:
    if isinstance(layers, Mapping):
        return {str(label): given for label, given in layers.items()}
    labeled: dict[str, object] = {}
    for number, given in enumerate([] if layers is None else _as_list(layers), start=1):
        label = Path(given).name.partition(".")[0] if isinstance(given, str | os.PathLike) else "layer"
        labeled[f"{label} {number}" if label in labeled or not label else label] = given
    return labeled


def _as_list(layers: object) -> list[object]:
    return list(layers) if isinstance(layers, list | tuple) else [layers]


def load(given: object, name: str) -> pl.DataFrame:
    """The frame that was `given`, or that of the file at a path. `name` is what errors call it."""
    if is_frame(given):
        return to_frame(given, name)
    if not isinstance(given, str | os.PathLike):
        raise DataError(f"{name} must be a path or a frame, not {type(given).__name__}.")
    path = to_path(given)
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".osm", ".pbf"}:
        return streets.read(path)
    if suffixes & _GEOGRAPHIC or (path.is_file() and is_geodata(path)):
        return read_geodata(path)
    return fleet.read_places(path)


def of_frame(frame: pl.DataFrame, label: str, color: str = _COLORS[0]) -> list[Features]:
    """The polygons, lines and points of a `frame` in one `color`, with their names. `label` is for the legend."""
    name = column_named(frame.columns, "zone", "name", "title", "label")
    tip = pl.concat_str(pl.lit(label), details(frame, _UNSHOWN), separator="\n", ignore_nulls=True)
    names = pl.col(name).cast(pl.String) if name and not frame.schema[name].is_nested() else pl.lit(None, pl.String)
    shapes = Shapes.of(frame.with_columns(_tip=tip, _name=names), f"The layer {label!r}")
    look = {"label": label, "color": color}
    is_crowd = len(shapes.parts) > 200
    kinds: dict[int, style.Spec] = {
        2: {"fill": color, "tint": 0.1, "width": 0.5 if is_crowd else 1.2},
        1: {"width": 0.8 if is_crowd else 1.6},
        0: {"symbol": style.DOT, "size": 3, "under": True} if is_crowd else {"symbol": style.DOT, "size": 6},
    }
    features = []
    for dimension, kind in kinds.items():
        part = shapes.of_dimension(dimension)
        features.append(Features(look | kind, part.parts, part.table["_tip"].to_numpy()))
    return [*features, _names(shapes.where(pl.col("_name").is_not_null()), look)]


def _names(shapes: Shapes, look: style.Spec) -> Features:
    """Each row's name once, on its largest part."""
    by_size = np.argsort(-shapely.length(shapes.parts), kind="stable")
    firsts = by_size[shapes.table["_row"][by_size].is_first_distinct().to_numpy()]
    spots = shapely.point_on_surface(shapes.parts[firsts])
    if len(spots) <= _FEW:
        look = look | {"priority": 1, "insists": _FEW, "repeats": True}
    else:
        box = Box.around(shapely.get_coordinates(spots))
        spacing = max(box.width, box.height) / math.sqrt(len(spots))
        look = look | {"priority": 3, "coarsest": spacing / _LEAST_SPACING}
    return Features(look | {"font": 10}, spots, shapes.table["_name"].to_numpy()[firsts])
