"""The features of a geographic file as a frame."""

import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from cerlab.core.archives import Member, unpacked
from cerlab.core.errors import CerlabError, DataError, counted, did_you_mean, warn
from cerlab.core.files import FileKind, Files, find_files
from cerlab.core.stopping import stoppable
from cerlab.readers.geodata.coordinates import to_degrees
from cerlab.readers.geodata.staging import Staged, stage

Shape: TypeAlias = Literal["points", "lines", "polygons"]

LAYER = "layer_name"  # Plain `layer` is a tag of OpenStreetMap, for bridges and tunnels.
_DIMENSIONS = {"points": 0, "lines": 1, "polygons": 2}
_OSM = (FileKind.OSM_PBF, FileKind.OSM_XML)
# Routes and other relations only repeat the ways that they are made of.
_OSM_LAYERS = {"points": "points", "lines": "lines", "polygons": "multipolygons"}
# GDAL gives these to every KML feature. They say how Google Earth draws it.
_KML_STYLE = ("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")


def read_geodata(
    path: Files,
    *,
    shape: Shape | None = None,
    layer: str | None = None,
    tags: Sequence[str] = (),
    crs: str | int | None = None,
) -> pl.DataFrame:
    """Reads GeoJSON, a GeoPackage, a shapefile, KML or OpenStreetMap, also from an archive such as .zip or .kmz.

    No address and no other file that the content names is ever opened.

    Args:
        path: A file, a pattern or a list of them.
        shape: "points", "lines" or "polygons", to keep only those.
        layer: The layer to read, such as a table of a GeoPackage or a folder of KML. By default all are read.
        tags: Attributes that are wanted as columns of text, which are null where the file has none. That is how to
            get at those of OpenStreetMap's tags that otherwise stay in the JSON of `other_tags`, such as "maxspeed".
        crs: The file's coordinate system, such as "EPSG:25832", if it states none or a wrong one.

    Returns:
        A row for each feature, with its attributes, its `layer_name`, and its `geometry` as WKB in degrees of
        longitude and latitude (WGS 84). Features without a geometry are left out with a warning.
    """
    frames = []
    for file in find_files(path):
        with unpacked([file]) as members:
            try:
                frames.append(_read_file(file, members, shape, layer, crs))
            except CerlabError as error:
                raise type(error)(f"{file}: {error}") from None
    features = pl.concat(frames, how="diagonal_relaxed")
    return _with_tags(features, tags).select(pl.exclude(LAYER, "geometry"), LAYER, "geometry")


def _read_file(
    path: Path, members: list[Member], shape: Shape | None, layer: str | None, crs: str | int | None
) -> pl.DataFrame:
    from pyogrio.errors import DataLayerError, DataSourceError

    # GDAL's remarks come as warnings. What they say of lost geometries is counted below.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        try:
            layers = [(copy, *names) for copy in stage(members, Path(folder)) for names in _layers(copy, shape, layer)]
            known = [label for _, _, label in layers]
            if layer is not None and layer not in known:
                raise DataError(f"there is no layer {layer!r}.{did_you_mean(layer, known)}")
            frames = [_read_layer(copy, name, label, crs) for copy, name, label in layers if layer in (None, label)]
        except (DataSourceError, DataLayerError, shapely.errors.GEOSException, UnicodeDecodeError) as error:
            # Its messages quote whole SQL statements, and advise on drivers.
            cause = str(error).replace(folder, "").split("; It might help")[0].rpartition(" failed: ")[2]
            raise DataError(f"it is truncated or broken ({cause}).") from None
        except OSError as error:
            raise DataError(f"it cannot be read: {error.strerror}.") from None
    if not any(frame.height for frame in frames):
        raise DataError(f"it holds no {shape or 'features'}.")
    features = pl.concat(frames, how="diagonal_relaxed")
    if (missing := features["geometry"].null_count()) == features.height:
        raise DataError("none of its features has a geometry that can be read.")
    if missing:
        warn(f"{path}: left out {counted(missing, 'feature')} whose geometry is missing or broken.")
    features = features.drop_nulls("geometry")
    return _of_shape(features, shape) if shape else features


def _layers(copy: Staged, shape: Shape | None, wanted: str | None) -> list[tuple[str, str]]:
    """The layers with geometries, each by GDAL's name for it and by the user's."""
    import pyogrio

    if copy.kind in _OSM and wanted is None:
        return [(name, name) for kind, name in _OSM_LAYERS.items() if shape in (None, kind)]
    names = [name for name, geometry_type in pyogrio.list_layers(copy.source) if geometry_type]
    # A layer without a name of its own is called after the copy.
    return [(name, copy.label if name == Path(copy.source).stem else name) for name in names]


def _read_layer(copy: Staged, name: str, label: str, crs: str | int | None) -> pl.DataFrame:
    import pyogrio.raw

    options = {"TAGS_FORMAT": "JSON"} if copy.kind in _OSM else {}
    if copy.kind is FileKind.OSM_XML:  # Editors and Overpass write nodes in any order, which the quick index refuses.
        options["USE_CUSTOM_INDEXING"] = "NO"
    # Off the main thread GDAL would print its remarks, and also the errors that it raises.
    pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    read = partial(pyogrio.raw.read, copy.source, layer=name, force_2d=True, datetime_as_string=True, **options)
    about, _, wkb, fields = stoppable(read)
    geometries = shapely.from_wkb(wkb, on_invalid="fix")  # It closes rings that were left open.
    geometries[shapely.is_empty(geometries)] = None
    geometries = to_degrees(geometries, crs or about["crs"])
    columns = {
        field: _column(values, dtype)
        for field, dtype, values in zip(about["fields"], about["dtypes"], fields, strict=True)
    }
    if copy.kind is FileKind.KML:
        columns = {field: column for field, column in columns.items() if field not in _KML_STYLE and column.count()}
    columns[LAYER] = pl.repeat(label, len(geometries), dtype=pl.String, eager=True)
    columns["geometry"] = pl.Series(shapely.to_wkb(geometries).tolist(), dtype=pl.Binary)
    return pl.DataFrame(columns)


def _column(values: NDArray[Any], dtype: str) -> pl.Series:
    if values.dtype != object:
        column = pl.Series(values, nan_to_null=True)
        # pyogrio makes floats of whole numbers and truth values as soon as one is missing.
        return column.cast(pl.Int64 if dtype.startswith("int") else pl.Boolean if dtype == "bool" else column.dtype)
    return pl.Series(
        [value if value is None or isinstance(value, str) else _text(value) for value in values], dtype=pl.String
    )


def _text(value: object) -> str:
    """A list or another nested attribute as JSON, so that layers can be stacked whatever they hold."""
    if isinstance(value, np.ndarray | list | dict):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def _of_shape(features: pl.DataFrame, shape: Shape) -> pl.DataFrame:
    """The features of one shape. Of a mixed collection, such as KML's outline with a pin, the fitting parts stay."""
    geometries = shapely.from_wkb(features["geometry"].to_numpy())
    found = [name for name, dimension in _DIMENSIONS.items() if dimension in shapely.get_dimensions(geometries)]
    mixed = np.flatnonzero(shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION)
    for row in mixed:
        geometries[row] = _parts_of_shape(geometries[row], shape)
    fitting = shapely.get_dimensions(geometries) == _DIMENSIONS[shape]
    if not fitting.any():
        raise DataError(f"it holds no {shape}, only {' and '.join(found)}.")
    if len(mixed):
        features = features.with_columns(geometry=pl.Series(shapely.to_wkb(geometries).tolist(), dtype=pl.Binary))
    return features.filter(fitting)


def _parts_of_shape(collection: shapely.Geometry, shape: Shape) -> shapely.Geometry | None:
    parts = shapely.get_parts(collection)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    parts = parts[shapely.get_dimensions(parts) == _DIMENSIONS[shape]]
    gather = {"points": shapely.multipoints, "lines": shapely.multilinestrings, "polygons": shapely.multipolygons}
    return gather[shape](parts) if len(parts) else None


def _with_tags(features: pl.DataFrame, tags: Sequence[str]) -> pl.DataFrame:
    """The features with a column of text for each tag, from the attribute of that name or else from `other_tags`."""
    others = pl.DataFrame()
    if tags and "other_tags" in features.columns:
        # A file that was converted from OpenStreetMap has them in another notation, as "key"=>"value".
        as_json = pl.col("other_tags").cast(pl.String).str.replace_all('"=>"', '":"', literal=True)
        as_json = pl.when(as_json.str.starts_with('"')).then("{" + as_json + "}").otherwise(as_json)
        others = features.select(as_json.str.json_path_match(f"$[{json.dumps(tag)}]").alias(tag) for tag in tags)
    for tag in tags:
        sources = [frame[tag].cast(pl.String) for frame in (features, others) if tag in frame.columns]
        features = features.with_columns(pl.coalesce(*sources, pl.lit(None, pl.String)).alias(tag))
    return features
