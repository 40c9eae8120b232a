"""A user's zones: their names, their speed limits and their polygons."""

import re

import polars as pl
import shapely

from cerlab.core.columns import ANYTHING, Frame, check, letters
from cerlab.core.errors import DataError, counted, did_you_mean, warn
from cerlab.core.files import Files, names_files
from cerlab.fleet.posted import stated_limits, warn_of_unread_limits
from cerlab.geo.zones import polygons_of
from cerlab.readers.geodata import LAYER, read_geodata

# The attributes that are looked for, best first, without case and punctuation. A shapefile cuts names at ten letters.
_NAMES = ("zone", "zonename", "name", "title", "label", ".+name", "name.+", "zoneid", "id", "osmid", "osmwayid")
_LIMITS = (
    "speedlimit",
    "speedlimi",
    "maxspeed",
    "(speed)?limit(kmh|kph|mph|knots|kn)",
    "maxspeed(kmh|kph|mph|knots|kn)",
)


def read_zones(
    path: Files,
    *,
    name: str | None = None,
    speed_limit: str | None = None,
    layer: str | None = None,
    crs: str | int | None = None,
) -> pl.DataFrame:
    """Reads polygons, such as depots, school zones or anchorages.

    Args:
        path: GeoJSON, a GeoPackage, a shapefile, KML or OpenStreetMap, also packed; or a pattern or a list of them.
        name: The attribute that names a zone. By default it is `zone`, `name` or the like, or else the zone's number.
        speed_limit: The attribute with a zone's limit, in km/h or as text such as "20 mph". By default it is
            `speedLimit`, `maxspeed` or the like.
        layer: The one layer to read, if not all.
        crs: The coordinate system, such as "EPSG:25832", if the file states none or a wrong one.

    Returns:
        A row for each polygon: its name as `zone`, its `speedLimit` in km/h or null, the file's other attributes, and
        its `geometry` as WKB in degrees. Polygons with one name are one zone.

    Examples:
        >>> from cerlab import fleet
        >>> zones = fleet.read_zones("datasets/fleet/zones.geojson")  # simulated
        >>> zones.select("zone", "speedLimit").rows()
        [('Depot', None), ('School', 30.0)]
    """
    features = read_geodata(path, shape="polygons", layer=layer, tags=["maxspeed"], crs=crs)
    if not features["maxspeed"].count():
        features = features.drop("maxspeed")
    zones = _zones(features, str(path), name, speed_limit)
    if speed_limit is None and not _fitting(features, _LIMITS):
        warn_of_unread_limits(features, str(path))
    return zones


def check_zones(zones: Frame | Files) -> pl.DataFrame:
    """What `read_zones` gives, from a path or from a frame of `zones` with a `geometry`."""
    if names_files(zones):
        return read_zones(zones)
    frame = check(zones, "zones", geometry=ANYTHING)
    # What was read keeps the attribute that its limits came from, which must not bring back one that was removed.
    return _zones(frame, "zones", None, "speedLimit" if "speedLimit" in frame.columns else None)


def _zones(features: pl.DataFrame, source: str, name: str | None, speed_limit: str | None) -> pl.DataFrame:
    for column in (name, speed_limit):
        if column is not None and column not in features.columns:
            raise DataError(f"{source}: there is no attribute {column!r}.{did_you_mean(column, features.columns)}")
    names = _names(features, [name] if name else _fitting(features, _NAMES))
    limits = _limits(features, [speed_limit] if speed_limit else _fitting(features, _LIMITS), source)
    shapes = polygons_of(features["geometry"], source)
    geometry = pl.Series(shapely.to_wkb(shapes).tolist(), dtype=pl.Binary)
    zones = features.with_columns(zone=names, speedLimit=limits, geometry=geometry)
    flat = shapely.is_empty(shapes)
    if len(flat) and flat.all():
        raise DataError(f"{source}: none of the polygons encloses any area.")
    if flat.any():
        warn(f"{source}: left out {counted(flat.sum(), 'polygon')} with no area, such as {names.filter(flat)[0]!r}.")
    return zones.filter(~flat).select("zone", "speedLimit", pl.exclude("zone", "speedLimit", "geometry"), "geometry")


def _fitting(features: pl.DataFrame, patterns: tuple[str, ...]) -> list[str]:
    columns = [column for column in features.columns if column != LAYER]
    fitting = [column for pattern in patterns for column in columns if re.fullmatch(pattern, letters(column))]
    return list(dict.fromkeys(fitting))


def _names(features: pl.DataFrame, columns: list[str]) -> pl.Series:
    """Each polygon's name from the first of the columns that has one, as layers may differ in that."""
    texts = [pl.col(column).cast(pl.String).str.strip_chars().replace("", None) for column in columns]
    numbered = pl.format("zone {}", pl.int_range(1, pl.len() + 1))
    return features.select(pl.coalesce(*texts, numbered)).to_series()


def _limits(features: pl.DataFrame, columns: list[str], source: str) -> pl.Series:
    """Each polygon's limit in km/h from the first of the columns that has one."""
    limits = pl.repeat(None, len(features), dtype=pl.Float64, eager=True)
    for column in columns:
        limits = limits.fill_null(stated_limits(features[column], source))
    return limits.replace(float("inf"), None)  # A zone with no limit of its own leaves the others in force.
