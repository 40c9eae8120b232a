"""Roads and their limits, and which of them the fixes were taken on."""

from pathlib import Path

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.files import Files, find_files
from cerlab.core.time import MICROS
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.posted import stated_limits, warn_of_unread_limits
from cerlab.geo.roads import tags
from cerlab.geo.roads.candidates import FIX
from cerlab.geo.roads.matching import NO_ROAD, REACH_S, match
from cerlab.geo.roads.maxspeed import unreadable
from cerlab.geo.roads.network import UNKNOWN, Network, check_roads
from cerlab.geo.roads.ways import WAY_REACH_S, judge_ways
from cerlab.geo.sphere import Array
from cerlab.readers.arguments import fixes_from, frame_from
from cerlab.readers.geodata import read_geodata

# A fix's road and limits depend only on its vehicle's fixes within this many seconds.
ROAD_REACH = REACH_S + WAY_REACH_S
_ALWAYS_KEPT = ("name", "highway", "maxspeed")
_EXAMPLES = 5  # of the values that a warning lists


def read_roads(
    path: Files, *, speed_limit: str | None = None, layer: str | None = None, crs: str | int | None = None
) -> pl.DataFrame:
    """Reads the roads of an OpenStreetMap extract, or of a layer of lines in GeoJSON, GeoPackage, shapefile or KML.

    Args:
        path: A file, a pattern or a list of them.
        speed_limit: The attribute with a road's limit, in km/h, in the unit that its name ends in, or as text such as
            "25 mph". By default it is `speedLimit` or `maxspeed`.
        layer: The layer to read. By default the lines of all layers are read.
        crs: The file's coordinate system, such as "EPSG:25832", if it states none or a wrong one.

    Returns:
        A row for each road that a motor vehicle can use, with the file's attributes, among them `name`, `highway` and
        `maxspeed`, and its `geometry` as WKB in degrees. Footways, rails and rivers are left out. The roads of an
        OpenStreetMap extract have its path as `source_file`, from which maps take water and place names.

    Examples:
        >>> from cerlab import fleet
        >>> roads = fleet.read_roads("datasets/fleet/roads.geojson")  # simulated
        >>> roads.select("name", "maxspeed").row(0)
        ('Road 1', '50')
    """
    roads = pl.concat([_read_file(file, layer, crs) for file in find_files(path)], how="diagonal_relaxed")
    if speed_limit is not None:
        if speed_limit not in roads.columns:
            raise DataError(f"{path}: there is no attribute {speed_limit!r}.{did_you_mean(speed_limit, roads.columns)}")
        limits = stated_limits(roads[speed_limit], str(path))
        roads = roads.with_columns(speedLimit=limits)
    elif not tags.is_osm(roads) and not any(tags.attribute(roads, name).count() for name in tags.SIGNED):
        warn_of_unread_limits(roads, str(path))
    unused = [tag for tag in tags.TAGS if tag not in _ALWAYS_KEPT and not roads[tag].count()]
    return roads.drop(unused).with_columns(tags.attribute(roads, "name"))


def _read_file(path: Path, layer: str | None, crs: str | int | None) -> pl.DataFrame:
    lines = read_geodata(path, shape="lines", layer=layer, tags=tags.TAGS, crs=crs)
    roads = lines.filter(tags.is_road(lines))
    if roads.is_empty():
        raise DataError(f"{path}: none of its lines is a road that a motor vehicle can use.")
    if strange := [text for name in tags.SIGNED for text in unreadable(tags.attribute(roads, name))]:
        examples = ", ".join(map(repr, strange[:_EXAMPLES])) + (", ..." if len(strange) > _EXAMPLES else "")
        warn(f"{path}: these are not understood as limits, so their roads have no known limit: {examples}.")
    return roads.with_columns(source_file=pl.lit(str(path.resolve()))) if tags.is_osm(roads) else roads


def road_limits(roads: Frame) -> pl.DataFrame:
    """The roads with the limits that their attributes are taken to mean.

    Args:
        roads: As `read_roads` gives them.

    Returns:
        The roads in their order, with `forward_kmh` and `backward_kmh` for driving along and against each line. A limit
        is infinite if the road has none, and null if it is unknown or the road may not be driven that way.
    """
    roads = check_roads(roads)
    sides = [pl.when(side).then(f"{side}_kmh") for side in ("forward", "backward")]
    return roads.with_columns(tags.traits(roads).select(sides))


def add_roads(fixes: Frame | Files, roads: Frame | Files) -> pl.DataFrame:
    """The fixes with the road that each was taken on. Each vehicle's track is matched as a route through the network.

    Args:
        fixes: A Polars or pandas frame with `vehicle`, `time`, `lat` and `lon`. `speed_kmh` and `heading_deg` help.
        roads: As `read_roads` gives them.

    Returns:
        The fixes in their order, with `road`, which is the row in `roads`, or null off the network, and
        `road_limit_kmh`. That is the highest limit of the roads that are plausible for the fix. It is infinite if the
        road has no limit, and null if a plausible road has no known limit.
    """
    fixes, roads = fixes_from(fixes), frame_from(roads, "roads", read_roads)
    checked = check_fixes(fixes).select("vehicle", "time", "lat", "lon", "speed_kmh", "heading_deg")
    tracks = Tracks.of(checked)
    matched = tracks.fixes.select("vehicle", "time").with_columns(_at_fixes(match(Network.of(roads), _fixes(tracks))))
    found = checked.join(matched, on=["vehicle", "time"], how="left", maintain_order="left")
    has_position = pl.col("lat").is_not_null() & pl.col("lon").is_not_null()
    return fixes.with_columns(found.select(pl.when(has_position).then(pl.col("road", "road_limit_kmh"))))


def match_roads(tracks: Tracks, network: Network, looks_ahead: pl.Series) -> list[pl.Series]:
    """The columns of `add_roads` for `tracks` whose speeds are still as they were read, and three to judge a speed by.

    `looks_ahead` is the column of that name from `add_motion`.
    `way_limit_kmh` is like `road_limit_kmh`, but allows for more doubt, and for the whole way that gave the speed.
    `way_floor_kmh` is the highest known limit that is possible on that way, even if an unknown one is possible too.
    `way_in_doubt` says that noise, or an average taken against it, could feign an excess over that limit.
    """
    fixes = _fixes(tracks)
    matches = match(network, fixes)
    ways = judge_ways(fixes, matches, looks_ahead.to_numpy())
    return [
        *_at_fixes(matches),
        _known("way_limit_kmh", np.where(ways["is_open"], UNKNOWN, ways["limit"])),
        _known("way_floor_kmh", ways["limit"]),
        pl.Series("way_in_doubt", ways["in_doubt"]),
    ]


def allowing_for_noise(fixes: pl.DataFrame) -> pl.DataFrame:
    """`fixes` with their motion and the columns of `match_roads`, where no speed that is in doubt exceeds its way's."""
    limits = pl.col("way_limit_kmh", "way_floor_kmh")
    is_excused = pl.col("way_in_doubt") & (pl.col("sure_kmh") > limits)
    raised = pl.when(~is_excused.fill_null(False)).then(limits).otherwise("sure_kmh")
    return fixes.with_columns(raised).drop("way_in_doubt")


def _fixes(tracks: Tracks) -> Array:
    """The `tracks` as the array that the matcher reads."""
    fixes = np.empty(len(tracks.fixes), FIX)
    fixes["micros"] = tracks.micros
    for field, column in {"lat": "lat", "lon": "lon", "speed": "speed_kmh", "heading": "heading_deg"}.items():
        fixes[field] = tracks.fixes[column].to_numpy()
    fixes["step"][1:] = np.diff(fixes["micros"]) / MICROS
    fixes["step"][tracks.firsts[:-1]] = np.inf
    return fixes


def _at_fixes(matches: Array) -> list[pl.Series]:
    road = pl.Series("road", matches["road"]).replace(NO_ROAD, None)
    return [road, _known("road_limit_kmh", matches["plausible_limit"])]


def _known(name: str, limits: Array) -> pl.Series:
    return pl.Series(name, np.where(limits == UNKNOWN, np.nan, limits), nan_to_null=True)
