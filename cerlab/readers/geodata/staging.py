"""Checked copies of a user's file, which are all that GDAL gets to see.

GDAL picks among some seventy drivers by a file's name and first bytes, and several of them fetch whatever address or
other file the content names. pyogrio cannot narrow that choice. So the format is settled here, and GDAL is given a copy
whose name and beginning only that format's driver accepts.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from cerlab.core.archives import Member
from cerlab.core.errors import DataError, LimitError
from cerlab.core.files import FileKind, read_head, read_text

MAX_BYTES = 2_000_000_000  # of one file
MAX_PARSED_BYTES = 500_000_000  # of GeoJSON or KML, which takes many times its size in memory
_SNIFFED_BYTES = 16_384  # GDAL's drivers look at fewer than these to recognize a file.
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_IN_ARCHIVES = (".shp", ".kml", ".geojson", ".gpkg", ".osm", ".pbf")
_OPTIONAL_CONTENTS = {"identifier", "description", "last_change", "min_x", "min_y", "max_x", "max_y"}
_ANY_FORMAT = "GeoJSON, GeoPackage, a shapefile, KML or OpenStreetMap"

# The kinds of file that are read, with the names of their formats.
FORMATS = {
    FileKind.JSON_OBJECT: "GeoJSON",
    FileKind.SQLITE: "GeoPackage",
    FileKind.SHAPEFILE: "shapefile",
    FileKind.KML: "KML",
    FileKind.OSM_PBF: "OpenStreetMap",
    FileKind.OSM_XML: "OpenStreetMap",
}


class Staged(NamedTuple):
    """A copy by the name under which GDAL opens it. `label` is the original's name without its suffix."""

    source: str
    kind: FileKind
    label: str


def is_geodata(path: Path) -> bool:
    """Whether a file that is no archive begins like a geographic one. Any JSON object does, as it may be GeoJSON."""
    return FileKind.of(read_head(path)) in FORMATS


def stage(members: list[Member], folder: Path) -> list[Staged]:
    """Copies a file, or the geographic `members` of an archive, into an empty `folder`. Errors do not name the file."""
    files = [member.path for member in members if not member.inside or member.path.suffix.lower() in _IN_ARCHIVES]
    if not files:
        raise DataError(f"the archive holds no file of {_ANY_FORMAT}.")
    return [_copy(file, folder / f"copy{number}") for number, file in enumerate(files)]


def _copy(path: Path, stem: Path) -> Staged:
    kind = FileKind.of(read_head(path))
    if kind not in FORMATS:
        raise DataError(_why_unread(path))
    most = MAX_PARSED_BYTES if kind in (FileKind.JSON_OBJECT, FileKind.KML) else MAX_BYTES
    if path.stat().st_size > most:
        raise LimitError(f"it is past the limit of {most:,} bytes. Cut out the area that you need.")
    # A prefix names the driver. The binary formats need none, as their zero bytes end every other driver's search.
    match kind:
        case FileKind.JSON_OBJECT:
            _check_geojson(path)
            source = f"GeoJSON:{shutil.copyfile(path, stem.with_suffix('.geojson'))}"
        case FileKind.SQLITE:
            source = f"GPKG:{shutil.copyfile(path, stem.with_suffix('.gpkg'))}"
            if (journal := Path(f"{path}-wal")).is_file():  # It holds the latest edits while a GIS has the file open.
                shutil.copyfile(journal, stem.with_suffix(".gpkg-wal"))
            _check_geopackage(stem.with_suffix(".gpkg"))
        case FileKind.SHAPEFILE:
            source = _copy_shapefile(path, stem)
        case FileKind.OSM_PBF:
            source = str(shutil.copyfile(path, stem.with_suffix(".pbf")))
        case FileKind.KML:
            source = _copy_xml(path, stem, "kml")
        case FileKind.OSM_XML:
            source = _copy_xml(path, stem, "osm")
    return Staged(source, kind, path.stem)


def _why_unread(path: Path) -> str:
    kind = FileKind.of(read_head(path).strip())
    if kind is FileKind.EMPTY:
        return "the file is empty."
    if kind is FileKind.LFS_POINTER:
        return "it is a Git LFS pointer; fetch the file that it stands for."
    if path.suffix.lower() in _SHAPEFILE_PARTS[1:]:
        return "it is a part of a shapefile; name the .shp file."
    return f"its content is not {_ANY_FORMAT}."


def _check_geopackage(copy: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as database:
            _complete_contents(database)
            _refuse_extensions(database)
    except sqlite3.Error as error:
        raise DataError(f"it is truncated or broken ({error}).") from None


def _complete_contents(database: sqlite3.Connection) -> None:
    """Simple writers leave out those columns of a GeoPackage's table of contents that may be null. GDAL needs them."""
    present = {row[1] for row in database.execute("PRAGMA table_info(gpkg_contents)")}
    if not present:
        raise DataError("it is an SQLite database, but no GeoPackage.")
    for column in sorted(_OPTIONAL_CONTENTS - present):
        database.execute(f"ALTER TABLE gpkg_contents ADD COLUMN {column}")


def _refuse_extensions(database: sqlite3.Connection) -> None:
    """GDAL adds SpatiaLite, with which a table or a view can stand for another file. Plain SQLite cannot plan those."""
    for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type NOT IN ('index', 'trigger')").fetchall():
        quoted = str(name).replace('"', '""')
        try:
            database.execute(f'EXPLAIN SELECT * FROM "{quoted}"').fetchall()
        except sqlite3.OperationalError as error:
            raise DataError(f"its table {name!r} is not read ({error}). Export the layer that you need.") from None


def _copy_shapefile(path: Path, stem: Path) -> str:
    beside = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem and file.is_file()}
    beside[".shp"] = path
    for part in _SHAPEFILE_PARTS:
        if part in beside:
            shutil.copyfile(beside[part], stem.with_suffix(part))
        elif part in (".shx", ".dbf"):
            raise DataError(f"a shapefile needs its {part} file beside it, and there is none.")
    # GDAL reads the shapes past the end of a truncated file as empty ones.
    if path.stat().st_size < 2 * int.from_bytes(read_head(path)[24:28]):
        raise DataError("the shapefile is truncated: it is shorter than its header says.")
    return str(stem.with_suffix(".shp"))


def _check_geojson(path: Path) -> None:
    def check_object(members: list[tuple[str, Any]]) -> list[str]:
        """Refuses a `crs` that GDAL would download. Of each object only its `type` is kept, to save memory."""
        # GDAL ignores case, and ends a text at a zero byte.
        named = [(name.partition("\0")[0].lower(), value) for name, value in members]
        for name, value in named:
            if name == "crs" and isinstance(value, list) and ("link" in value or "url" in value):
                raise DataError("its coordinate system is a link, which is not followed. Remove it, and give crs=.")
        return [value.partition("\0")[0].lower() for name, value in named if name == "type" and isinstance(value, str)]

    try:
        # The numbers are of no interest here, and `len` is the quickest thing to do with them.
        types = json.loads(
            read_text(path), object_pairs_hook=check_object, parse_float=len, parse_int=len, strict=False
        )
    except json.JSONDecodeError as error:
        raise DataError(f"the JSON is truncated or broken at line {error.lineno}: {error.msg}.") from None
    except RecursionError:
        raise DataError("the JSON is nested too deeply to be GeoJSON.") from None
    if not types or "topology" in types:
        raise DataError("it is JSON, but not GeoJSON.")


def _copy_xml(path: Path, stem: Path, root: str) -> str:
    """Copies the content of the root element, behind a beginning that only says what the root is."""
    parser = expat.ParserCreate()
    starts: list[int] = []
    encodings = ["UTF-8"]

    def on_element(name: str, attributes: object) -> None:
        if not starts and name != root:
            raise DataError(f"its content is not {_ANY_FORMAT}.")
        starts.append(parser.CurrentByteIndex)
        if len(starts) == 2:
            parser.StartElementHandler = None

    def on_entity(*declaration: object) -> None:
        raise DataError("it declares XML entities, which are not read.")

    parser.StartElementHandler, parser.EntityDeclHandler = on_element, on_entity
    parser.XmlDeclHandler = lambda version, encoding, standalone: encodings.append(encoding or "UTF-8")
    target = stem.with_suffix(f".{root}")
    with path.open("rb") as file, target.open("wb") as copy:
        # XML allows nothing before its declaration, but files that were pasted together often begin with a blank line.
        skipped = file.seek(read_head(path).index(b"<"))
        try:
            parser.ParseFile(file)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise DataError(f"the XML is truncated or broken: {error}.") from None
        if len(starts) < 2:
            raise DataError("it holds no features.")
        copy.write(f'<?xml version="1.0" encoding="{encodings[-1]}"?><{root}>'.encode().ljust(_SNIFFED_BYTES))
        file.seek(skipped + starts[1])
        shutil.copyfileobj(file, copy)
    return str(target)
