"""Geographic files as tables: each feature's attributes, and its position."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import shapely

from cerlab.core.errors import CerlabError
from cerlab.readers.geodata import LAYER, read_geodata
from cerlab.readers.geodata.coordinates import middle_longitude
from cerlab.readers.tables.sheet import ROW, Sheet, unused

AT_CENTER = "each line or area is read as the point at its center."


def read_features(sheet: Sheet, path: Path) -> None:
    """Fill the sheet from a file that GDAL reads. Unless it is to hold places, only points count."""
    try:
        features = read_geodata(path, layer=sheet.hints.layer, crs=sheet.hints.crs)
    except CerlabError as error:  # An unpacked file is known to its user by another name.
        raise type(error)(str(error).replace(str(path), sheet.name)) from None
    geometries = shapely.from_wkb(features["geometry"].to_numpy())
    is_point = shapely.get_dimensions(geometries) == 0
    if not sheet.of_places and not is_point.any():
        raise sheet.error("it holds lines or areas, whose points have no times. fleet.read_zones reads areas.")
    for row in (~is_point).nonzero()[0]:
        lat, lon = center_of(shapely.get_coordinates(geometries[row]).tolist())
        geometries[row] = shapely.Point(lon, lat)
    points, rows = shapely.get_coordinates(geometries, return_index=True)  # A feature may have several.
    empty = [column.name for column in features if not column.count()]  # GDAL gives OpenStreetMap dozens of these.
    attributes = features.drop("geometry", *empty, *([LAYER] if features[LAYER].n_unique() == 1 else []))
    attributes = attributes.rename({name: unused(name, attributes.columns) for name in ("lat", "lon")}, strict=False)
    numbers = pl.Series(ROW, rows + 1, pl.UInt32)
    columns = [numbers, pl.Series("lat", points[:, 1]), pl.Series("lon", points[:, 0])]
    sheet.frame = pl.DataFrame([*columns, *(column.gather(rows) for column in attributes)])
    sheet.typed = True
    if not sheet.of_places:
        sheet.set_aside(pl.Series(~is_point[rows]), "a line or an area, whose points have no times")
    elif not is_point.all():
        sheet.mention(AT_CENTER)


def center_of(points: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The latitude and longitude of the middle of the box around `points`, which have the longitude first."""
    longitudes, latitudes = [float(point[0]) for point in points], [float(point[1]) for point in points]
    return (min(latitudes) + max(latitudes)) / 2, middle_longitude(longitudes)
