"""The roads' lines as one table of vertices, in which lines that meet share a vertex.

The table has `line`, `lon` and `lat`, in order along each line.
"""

import numpy as np
import polars as pl
import shapely

from cerlab.core.errors import DataError, LimitError
from cerlab.core.intervals import spread
from cerlab.geo.sphere import DEGREE_M, Array, wrapped

MOST_PIECES = 10_000_000  # Each takes some 600 bytes while the network is prepared.
GAP_M = 5.0  # A loose end this near another line was meant to meet it.
TOUCH_M = 1.0  # the same for an end that already meets some line
_DECIMALS = 7  # OpenStreetMap's precision, about a centimeter


def vertices_of(geometry: pl.Series) -> tuple[pl.DataFrame, Array]:
    """The vertices of a column of WKB, and for each line the row that it is a part of."""
    try:
        shapes = shapely.from_wkb(geometry.to_numpy())
    except shapely.errors.GEOSException as error:
        raise DataError(f"roads: the column geometry is not WKB, as fleet.read_roads gives it ({error}).") from None
    kinds = shapely.GeometryType
    is_line = np.isin(shapely.get_type_id(shapes), [kinds.MISSING, kinds.LINESTRING, kinds.MULTILINESTRING])
    if not is_line.all():
        row = int(is_line.argmin())
        raise DataError(f"roads must be lines, but row {row} (counting from 0) is a {shapes[row].geom_type}.")
    lines, rows = shapely.get_parts(shapes, return_index=True)
    coordinates, line = shapely.get_coordinates(lines, return_index=True)
    lon, lat = coordinates.T
    if not ((abs(lat) <= 90) & (abs(lon) <= 360)).all():
        raise DataError(
            "roads: the geometry must be in degrees of longitude and latitude, as fleet.read_roads gives it."
        )
    return _tidy(pl.DataFrame({"line": line, "lon": lon, "lat": lat})), rows


def in_pieces(vertices: pl.DataFrame, longest_m: float) -> pl.DataFrame:
    """The `vertices` with further ones between them, so that none is more than `longest_m` from the next."""
    line, lon, lat = (vertices[name].to_numpy() for name in ("line", "lon", "lat"))
    east, north = wrapped(np.diff(lon, append=0)), np.diff(lat, append=0)
    meters = _meters(east, north, lat) * (np.diff(line, append=-1) == 0)
    counts = np.ceil(meters / longest_m).astype(np.int64).clip(min=1)
    if counts.sum() > MOST_PIECES:
        raise LimitError(
            f"roads: the network has {counts.sum():,} pieces of up to {longest_m:g} m, which is past the limit of "
            f"{MOST_PIECES:,}. Cut out the area that you need."
        )
    row, piece = spread(np.zeros_like(counts), counts)
    share = piece / counts[row]
    lon, lat = lon[row] + share * east[row], lat[row] + share * north[row]
    return _tidy(pl.DataFrame({"line": line[row], "lon": lon, "lat": lat}))


def nodes_of(vertices: pl.DataFrame) -> Array:
    """A number for each vertex, which those in the same place share."""
    return vertices.select(pl.struct("lon", "lat").rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def joined(vertices: pl.DataFrame, levels: Array) -> pl.DataFrame:
    """The `vertices` with a shared one wherever a line ends at another, or crosses one on its level.

    `levels` has a number for each line, or NaN for a line that passes over or under all others.
    """
    line, points = vertices["line"].to_numpy(), vertices.select("lon", "lat").to_numpy()
    starts = np.flatnonzero((np.diff(line) == 0) & (abs(np.diff(points[:, 0])) < 180))
    tree = shapely.STRtree(shapely.linestrings(np.stack([points[starts], points[starts + 1]], axis=1)))
    more = [*_crossings(tree, starts, line, levels), *_meetings(tree, starts, vertices)]
    ordered = vertices.with_columns(order=pl.int_range(pl.len()).cast(pl.Float64))
    return _tidy(pl.concat([ordered, *more]).sort("order", maintain_order=True).drop("order"))


def _crossings(tree: shapely.STRtree, starts: Array, line: Array, levels: Array) -> list[pl.DataFrame]:
    """Vertices for the places where two of the `tree`'s segments, which begin at the vertices `starts`, cross."""
    one, other = tree.query(tree.geometries)
    wanted = (line[starts[one]] < line[starts[other]]) & (levels[line[starts[one]]] == levels[line[starts[other]]])
    one, other = one[wanted], other[wanted]
    crosses = shapely.crosses(tree.geometries[one], tree.geometries[other])
    one, other = one[crosses], other[crosses]
    spots = shapely.centroid(shapely.intersection(tree.geometries[one], tree.geometries[other]))
    return [_inserted(spots, tree.geometries[side], starts[side], line) for side in (one, other)]


def _meetings(tree: shapely.STRtree, starts: Array, vertices: pl.DataFrame) -> list[pl.DataFrame]:
    """Vertices that lengthen each line to the lines near its ends, and the same ones for those lines."""
    line, lon, lat = (vertices[name].to_numpy() for name in ("line", "lon", "lat"))
    node, is_first = nodes_of(vertices), np.diff(line, prepend=-1) != 0
    ends = np.flatnonzero(is_first | np.roll(is_first, -1))
    points = shapely.points(lon[ends], lat[ends])
    degrees = GAP_M / DEGREE_M / np.cos(np.radians(lat[ends])).clip(min=0.01)
    which, segment = tree.query(points, "dwithin", degrees)
    spots = shapely.get_point(shapely.shortest_line(points[which], tree.geometries[segment]), 1)
    end = ends[which]
    gap = _meters(shapely.get_x(spots) - lon[end], shapely.get_y(spots) - lat[end], lat[end])
    allowed = np.where(np.bincount(node)[node[end]] == 1, GAP_M, TOUCH_M)
    pairs = pl.DataFrame({"end": end, "other": line[starts[segment]], "gap": gap}).with_row_index()
    near = pairs.filter((gap <= allowed) & (line[end] != line[starts[segment]]))
    nearest = near.sort("gap", "index").unique(["end", "other"], keep="first", maintain_order=True)["index"].to_numpy()
    spots, segment, end, gap = spots[nearest], segment[nearest], end[nearest], gap[nearest]
    beyond = np.where(is_first[end], -1, 1) * gap / GAP_M / 4  # The order stays clear of the next line's.
    return [_inserted(spots, tree.geometries[segment], starts[segment], line), _table(spots, line[end], end + beyond)]


def _inserted(spots: Array, segments: Array, starts: Array, line: Array) -> pl.DataFrame:
    return _table(spots, line[starts], starts + shapely.line_locate_point(segments, spots, normalized=True))


def _table(spots: Array, line: Array, order: Array) -> pl.DataFrame:
    return pl.DataFrame({"line": line, "lon": shapely.get_x(spots), "lat": shapely.get_y(spots), "order": order})


def _tidy(vertices: pl.DataFrame) -> pl.DataFrame:
    """With one way to write each place, no vertex twice in a row, and no line of a single vertex."""
    lon = pl.col("lon").round(_DECIMALS)
    lon = (lon - 360 * ((lon + 180) // 360)).round(_DECIMALS)
    rounded = vertices.with_columns(lon, pl.col("lat").round(_DECIMALS))
    moves = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    return rounded.filter(moves).filter(pl.col("line").is_duplicated())


def _meters(east: Array, north: Array, lat: Array) -> Array:
    """The length of a short way of so many degrees `east` and `north`."""
    return np.asarray(DEGREE_M * np.hypot(east * np.cos(np.radians(lat)), north))
