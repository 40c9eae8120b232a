"""A street map from a network of roads, and from the rest of an OpenStreetMap extract where there is one."""

import functools
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from cerlab.core.columns import ANYTHING, check
from cerlab.core.errors import unheard
from cerlab.geo.sphere import LATITUDES, LONGITUDES, Array
from cerlab.readers.geodata import read_geodata
from cerlab.views.maps import earth, towns
from cerlab.views.maps.features import Features, single_parts
from cerlab.views.maps.mercator import Box
from cerlab.views.maps.shapes import Shapes, column_named
from cerlab.views.style import Spec

OSM_CREDIT = "© OpenStreetMap contributors"
MAX_UNASKED_BYTES = 20_000_000  # A larger extract takes long to read, so that waits until it is passed to the map.
_TAGS = [
    "name",
    "ref",
    "highway",
    "railway",
    "waterway",
    "natural",
    "landuse",
    "leisure",
    "building",
    "place",
    "tunnel",
]
_BASE = {"label": "", "base": True, "credit": OSM_CREDIT}

_PATHS = ["service", "track", "path", "footway", "cycleway", "pedestrian", "steps", "bridleway"]
_NO_ROADS = ["proposed", "construction", "abandoned", "razed", "platform", "elevator", "corridor"]
# From the bottom up. Whatever has none of these classes is a street.
_ROADS: dict[str, tuple[list[str], Spec]] = {
    "path": (_PATHS, {"color": "#DFDED8", "width": 0.6, "span": 4, "coarsest": 24}),
    "street": ([], {"color": "#D9D8D2", "width": 0.9, "span": 12, "coarsest": 200}),
    "main": (["primary", "secondary", "tertiary"], {"color": "#CCCAC2", "width": 1.6, "span": 20}),
    "fast": (["motorway", "trunk"], {"color": "#BFBBAE", "width": 2.4, "span": 26}),
}
_UNCLASSED = {"label": "road", "color": "#D6D6D2", "width": 2.2}
_BLANK = 40_000  # Units around an extract. Beside its streets the coarse coast would mislead, so nothing is drawn.
_FEW_ROADS = 500  # More than these are drawn as thin as streets.
# A name follows a stretch that is straight to within so many units, at scales where that is a few pixels.
_STRAIGHTNESS: dict[int, Spec] = {16: {"coarsest": 24}, 100: {"finest": 24, "coarsest": 150}}
_PLACES = {"city": 11.5, "town": 10.5, "village": 9.5, "suburb": 9.5, "neighbourhood": 9, "hamlet": 9}  # and their type

_IS_WATER = (pl.col("natural") == "water") | (pl.col("waterway") == "riverbank") | (pl.col("landuse") == "reservoir")
_IS_GREEN = (pl.col("leisure") == "park") | (pl.col("natural") == "wood") | (pl.col("landuse") == "forest")
_IS_STREAM = pl.col("waterway").is_in(["river", "canal", "stream"]) & pl.col("tunnel").is_null()
_IS_RAIL = pl.col("railway").is_in(["rail", "light_rail", "narrow_gauge"]) & pl.col("tunnel").is_null()


def is_extract(frame: pl.DataFrame) -> bool:
    """Whether a `frame` holds features of OpenStreetMap, as GDAL reads them."""
    return {"osm_id", "other_tags", "highway", "geometry"} <= set(frame.columns)


def read(path: Path) -> pl.DataFrame:
    """The features in the file at a `path`. The last file is kept, as several maps are usually drawn on it."""
    return _read(path, path.stat().st_mtime_ns if path.is_file() else 0)


@functools.lru_cache(maxsize=1)
def _read(path: Path, modified: int) -> pl.DataFrame:
    with unheard():  # Every extract has broken shapes at its edge.
        return read_geodata(path, tags=_TAGS)


def of_roads(roads: pl.DataFrame) -> list[Features]:
    """A frame of `roads` with their names. If `fleet.read_roads` took them from an extract, its water and places."""
    if "geometry" not in roads.columns:
        return _roads(Shapes.of(_joined(roads), "roads"))
    features = []
    if "source_file" in roads.columns:
        for path in map(Path, roads["source_file"].cast(pl.String).drop_nulls().unique(maintain_order=True)):
            if path.is_file() and path.stat().st_size <= MAX_UNASKED_BYTES and is_extract(extract := read(path)):
                features += _surroundings(Shapes.of(extract, "roads"))
    return features + _roads(Shapes.of(roads, "roads"))


def of_file(features: pl.DataFrame) -> list[Features]:
    """The street map of all the `features` that `read` gave."""
    shapes = Shapes.of(features, "roads")
    if not is_extract(features):
        return _roads(shapes)
    return _surroundings(shapes) + _roads(shapes.where(pl.col("highway").is_not_null()))


def _joined(points: pl.DataFrame) -> pl.DataFrame:
    """Roads that are given point by point, as a `geometry` each."""
    points = check(points, "roads", road=ANYTHING, lat=LATITUDES, lon=LONGITUDES).drop_nulls(["road", "lat", "lon"])
    points = points.filter(pl.len().over("road") > 1).sort("road", maintain_order=True)
    lines = shapely.linestrings(points.select("lon", "lat").to_numpy(), indices=points["road"].rle_id().to_numpy())
    return pl.DataFrame({"geometry": shapely.to_wkb(lines).tolist()}, schema={"geometry": pl.Binary})


def _roads(shapes: Shapes) -> list[Features]:
    lines = shapes.of_dimension(1)
    columns = lines.table.columns
    credit = {"credit": OSM_CREDIT} if "osm_id" in columns else {}
    highway = pl.col("highway").cast(pl.String) if "highway" in columns else pl.lit(None, pl.String)
    highway = highway.str.strip_suffix("_link").fill_null("")
    kind = pl.lit("street")
    for name, (highways, _) in _ROADS.items():
        kind = pl.when(highway.is_in(highways)).then(pl.lit(name)).otherwise(kind)
    lines = Shapes(lines.table.with_columns(_kind=kind), lines.parts).where(~highway.is_in(_NO_ROADS))
    if lines.table.select((highway == "").all()).item():
        look = _UNCLASSED if len(lines.parts) <= _FEW_ROADS else _UNCLASSED | {"width": 0.9, "span": 12}
        features = [Features(look | credit, lines.parts)]
    else:
        features = [
            Features({"label": "road"} | look | credit, lines.where(pl.col("_kind") == name).parts)
            for name, (_, look) in _ROADS.items()
        ]
    names = [pl.col(name).cast(pl.String) for name in (column_named(columns, "name"), "ref") if name in columns]
    if names:
        order = pl.col("_kind").replace_strict({name: -number for number, name in enumerate(_ROADS)})
        named = Shapes(lines.table.select(name=pl.coalesce(names), order=order), lines.parts)
        look = {"label": "road", "base": True, "color": "#6B6A64", "font": 8.5, "priority": 6}
        features += _names_along(named, look | credit)
    return features


def _names_along(lines: Shapes, look: Spec) -> list[Features]:
    """Each `name` of some lines on their straight stretches, by the lines' `order` and then the longest first."""
    lines = lines.where(pl.col("name").is_not_null())
    groups = lines.table.with_row_index().group_by("name", maintain_order=True).agg("index", pl.col("order").min())
    if groups.is_empty():
        return []
    owners = np.repeat(np.arange(groups.height), groups["index"].list.len())
    whole = shapely.multilinestrings(lines.parts[groups["index"].explode().to_numpy()], indices=owners)
    merged, rows = single_parts(shapely.line_merge(whole))
    features = []
    for tolerance, scales in _STRAIGHTNESS.items():
        ends, line = _segments(shapely.simplify(merged, tolerance, preserve_topology=False))
        lengths = np.hypot(*(ends[:, 1] - ends[:, 0]).T)
        by_rank = np.lexsort([-lengths, groups["order"].to_numpy()[rows[line]]])
        by_rank = by_rank[lengths[by_rank] > 5 * tolerance]
        names = groups["name"].to_numpy()[rows[line[by_rank]]]
        features.append(Features(look | scales, shapely.linestrings(ends[by_rank]), names))
    return features


def _segments(lines: Array) -> tuple[Array, Array]:
    """The two ends of each straight piece of some lines, and the row of its line."""
    points, owners = shapely.get_coordinates(lines, return_index=True)
    firsts = np.flatnonzero(owners[1:] == owners[:-1])
    return np.stack([points[firsts], points[firsts + 1]], axis=1), owners[firsts]


def _surroundings(extract: Shapes) -> list[Features]:
    """All of an extract but its roads."""
    points, lines, areas = (extract.of_dimension(dimension) for dimension in range(3))
    coasts, waters = lines.where(pl.col("natural") == "coastline"), areas.where(_IS_WATER)
    roads, streams = lines.where(pl.col("highway").is_not_null()), lines.where(_IS_STREAM)
    features = []
    # An extract that has no water at all may be one of roads only, and then the coarse coast is better than none.
    if len(roads.parts) and len(coasts.parts) + len(waters.parts):
        frame = shapely.box(*Box.around(shapely.get_coordinates(roads.parts)).grown(1))
        beyond = shapely.buffer(frame, _BLANK, join_style="mitre")
        features.append(Features(_area("#FFFFFF") | {"covers": True, "coarsest": 60}, np.array([beyond])))
        features.append(Features(_area(earth.LAND) | {"covers": True}, np.array([frame])))
        features.append(Features(_area(earth.WATER), sea(coasts.parts, frame)))
    features += [
        Features(_area("#E6EEDD"), areas.where(_IS_GREEN).parts),
        Features(_area(earth.WATER), waters.parts),
        Features(_BASE | {"color": earth.RIVER, "width": 0.8, "span": 6, "coarsest": 200}, streams.parts),
        Features(_area("#ECEAE3") | {"coarsest": 16}, areas.where(pl.col("building").is_not_null()).parts),
        Features(_BASE | {"label": "railway", "color": "#CFCBD6", "width": 0.7}, lines.where(_IS_RAIL).parts),
    ]
    for place, size in _PLACES.items():
        named = points.where((pl.col("place") == place) & pl.col("name").is_not_null())
        look = towns.LOOK | {"credit": OSM_CREDIT, "font": size, "priority": 4}
        features.append(Features(look, named.parts, named.table["name"].to_numpy()))
    in_blue = _BASE | {"color": "#4C7F9F", "font": 9, "italic": True, "priority": 5}
    bays = points.where((pl.col("natural") == "bay") & pl.col("name").is_not_null())
    features.append(Features(in_blue, bays.parts, bays.table["name"].to_numpy()))
    features.append(_names_across(waters.where(pl.col("name").is_not_null()), in_blue))
    return features + _names_along(Shapes(streams.table.select("name", order=0), streams.parts), in_blue)


def _area(color: str) -> Spec:
    return _BASE | {"color": color, "fill": color}


def _names_across(areas: Shapes, look: Spec) -> Features:
    """Each `name` on a level line as wide as its area, so that a pond is named only once it is large enough."""
    left, _, right, _ = np.reshape(shapely.bounds(areas.parts), (-1, 4)).T
    by_size = np.argsort(left - right, kind="stable")
    middles = shapely.get_coordinates(shapely.point_on_surface(areas.parts))
    half = np.column_stack([(right - left) / 2, np.zeros(len(left))])
    lines = shapely.linestrings(np.stack([middles - half, middles + half], axis=1))
    return Features(look, lines[by_size], areas.table["name"].to_numpy()[by_size])


def sea(coasts: Array, frame: shapely.Polygon) -> Array:
    """The polygons of sea within a `frame`, from OpenStreetMap's `coasts`, which have the water on their right.

    An extract ends its coasts anywhere, so each loose end is carried on to the nearest edge of the frame.
    """
    if not len(coasts):
        return np.array([], object)
    whole, _ = single_parts(np.array([shapely.line_merge(shapely.multilinestrings(coasts), directed=True)]))
    open_lines = whole[~shapely.is_closed(whole)]
    ends = np.concatenate([shapely.get_point(open_lines, 0), shapely.get_point(open_lines, -1)])
    # A line that only touched the frame might not cut it.
    beyond = shapely.buffer(frame, 1, join_style="mitre").boundary
    links = shapely.shortest_line(ends[shapely.intersects(ends, frame)], beyond)
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([*whole, *links, frame.boundary])]))
    faces = faces[shapely.within(shapely.point_on_surface(faces), frame)]

    pieces, _ = _segments(shapely.remove_repeated_points(whole))
    along = pieces[:, 1] - pieces[:, 0]
    to_the_right = along[:, ::-1] * (-1, 1) / np.hypot(*along.T)[:, None] / 2  # On the map y counts southward.
    votes = []
    for side in (to_the_right, -to_the_right):
        face, _ = shapely.STRtree(shapely.points(pieces.mean(axis=1) + side)).query(faces, predicate="contains")
        votes.append(np.bincount(face, minlength=len(faces)))
    wet, dry = votes
    water: Array = faces[wet > 4 * dry]  # A face with coast on both hands has a gap in it, and stays land.
    return water
