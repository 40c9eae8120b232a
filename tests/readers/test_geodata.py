"""Geographic files in every format, broken ones, and those that name other files or addresses."""

import gzip
import json
import re
import socket
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import polars as pl
import pyogrio.raw
import pyproj
import pytest
import shapely

from cerlab.core.errors import CerlabWarning, DataError, LimitError
from cerlab.readers.geodata import read_geodata, staging
from tests.needs import real_data

YARD = shapely.box(9.0, 50.0, 9.001, 50.001)
KML = """
<?xml version="1.0" encoding="ISO-8859-1"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{more}<Folder><name>Yards</name><Placemark><name>Süd</name>
<ExtendedData><Data name="speedLimit"><value>30</value></Data></ExtendedData>
<MultiGeometry><Point><coordinates>9,50</coordinates></Point><Polygon><outerBoundaryIs><LinearRing><coordinates>
9.001,50,7 9.001,50.001,7 9,50.001,7 9,50,7 9.001,50,7</coordinates></LinearRing></outerBoundaryIs></Polygon>
</MultiGeometry></Placemark></Folder></Document></kml>"""
OSM = """<?xml version="1.0"?><osm version="0.6"><node id="1" lat="50" lon="9"/><node id="2" lat="50.1" lon="9"/>
<way id="3"><nd ref="1"/><nd ref="2"/><tag k="highway" v="primary"/><tag k="maxspeed:forward" v="55 &quot;mph"/></way>
</osm>"""


def geojson(*features, **members):
    listed = [
        {"type": "Feature", "properties": properties, "geometry": shape and shapely.geometry.mapping(shape)}
        for shape, properties in features
    ]
    return json.dumps({"type": "FeatureCollection", **members, "features": listed})


def write(path, shape=YARD, crs="EPSG:4326", **options):
    names = [np.array(["Süd"], object)]
    pyogrio.raw.write(path, shapely.to_wkb([shape]), names, ["name"], geometry_type=shape.geom_type, crs=crs, **options)
    return path


def projected(shape, crs):
    return shapely.transform(shape, pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False)


def assert_is_the_yard(features):
    assert features.select(pl.col("^[nN]ame$")).item() == "Süd"
    assert shapely.hausdorff_distance(shapely.from_wkb(features["geometry"].item()), YARD) < 1e-7


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:25832", "EPSG:31467"])  # The last has northing first.
def test_every_format_comes_in_degrees(tmp_path, suffix, crs):
    assert_is_the_yard(read_geodata(write(tmp_path / f"yard{suffix}", projected(YARD, crs), crs)))


def test_archives_and_odd_names(tmp_path):
    write(tmp_path / "yard.shp")
    with zipfile.ZipFile(tmp_path / "a!b.zip", "w") as archive:
        for part in tmp_path.glob("yard.*"):
            archive.write(part, f"../deep/{part.stem + part.suffix.upper()}")
        archive.writestr("__MACOSX/._yard.shp", "rubbish")
    with zipfile.ZipFile(tmp_path / "yard.kmz", "w") as archive:
        archive.writestr("doc.kml", KML.format(more="").encode("latin-1"))
    (tmp_path / "yard.txt").write_bytes(gzip.compress(geojson((YARD, {"name": "Süd"})).encode()))
    for name in ("a!b.zip", "yard.kmz", "yard.txt"):
        assert_is_the_yard(read_geodata(tmp_path / name, shape="polygons"))


def test_kml_keeps_its_data_and_not_its_style(tmp_path):
    (tmp_path / "yard.kml").write_text(KML.format(more=""), "latin-1")
    features = read_geodata(tmp_path / "yard.kml")
    assert features.drop("geometry").to_dicts() == [{"Name": "Süd", "speedLimit": "30", "layer_name": "Yards"}]


def test_layers_are_stacked_or_chosen(tmp_path):
    path = write(tmp_path / "site.gpkg", layer="yards")
    write(path, shapely.Point(9, 50), layer="gates")
    assert sorted(read_geodata(path)["layer_name"]) == ["gates", "yards"]
    assert_is_the_yard(read_geodata(path, layer="yards"))
    assert_is_the_yard(read_geodata(path, shape="polygons"))
    with pytest.raises(DataError, match=r"no layer 'yard'. Did you mean 'yards'"):
        read_geodata(path, layer="yard")
    with pytest.raises(DataError, match="no lines, only points and polygons"):
        read_geodata(path, shape="lines")


def test_attributes_keep_their_types_beside_empty_cells(tmp_path):
    full = {"count": 3, "open": True, "share": 0.5, "list": [1, 2], "nested": {"a": "ü"}}
    (tmp_path / "a.json").write_text(geojson((YARD, full), (YARD, {}), (None, {})))
    with pytest.warns(CerlabWarning, match="left out 1 feature whose geometry"):
        features = read_geodata(tmp_path / "a.json").select(*full)
    assert features.rows() == [(3, True, 0.5, "[1, 2]", '{ "a": "ü" }'), (None,) * 5]
    assert features.dtypes[:2] == [pl.Int64, pl.Boolean]


def test_tags_of_openstreetmap_become_columns(tmp_path):
    (tmp_path / "town.xml").write_text(OSM)
    tags = ["highway", "maxspeed:forward", "oneway"]
    assert read_geodata(tmp_path / "town.xml", shape="lines", tags=tags).select(tags).rows() == [
        ("primary", '55 "mph', None)
    ]
    (tmp_path / "converted.json").write_text(geojson((YARD, {"other_tags": '"lit"=>"no","oneway"=>"yes"'})))
    assert read_geodata(tmp_path / "converted.json", tags=tags)["oneway"].item() == "yes"


@pytest.mark.parametrize(
    ("name", "roads", "limits"), [("north-bayreuth.osm.gz", 2056, 263), ("baltimore.osm.pbf", 3841, 201)]
)
def test_real_extracts(name, roads, limits):
    lines = read_geodata(real_data(f"roads/{name}"), shape="lines", tags=["maxspeed"])
    assert (lines["highway"].count(), lines["maxspeed"].count()) == (roads, limits)


def test_meters_without_a_coordinate_system_are_refused_until_it_is_given(tmp_path):
    path = write(tmp_path / "yard.shp", projected(YARD, 25832), "EPSG:25832")
    path.with_suffix(".prj").unlink()
    with pytest.raises(DataError, match=r"yard.shp: .* is no longitude and latitude. .* crs="):
        read_geodata(path)
    assert_is_the_yard(read_geodata(path, crs=25832))
    with pytest.raises(DataError, match="'EPSG:0' is not known"):
        read_geodata(path, crs="EPSG:0")


def test_a_long_projected_edge_stays_where_it_was_drawn(tmp_path):
    edge = shapely.LineString([(300_000, 5_500_000), (700_000, 5_500_000)])
    line = shapely.from_wkb(read_geodata(write(tmp_path / "edge.gpkg", edge, "EPSG:25832"))["geometry"].item())
    middle = pyproj.Transformer.from_crs(25832, 4326, always_xy=True).transform(500_400, 5_500_000)
    assert line.distance(shapely.Point(middle)) < 1e-6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (" \n", "the file is empty"),
        (geojson(), "holds no features"),
        (geojson((None, {})), "none of its features has a geometry"),
        (geojson((YARD, {}))[:-9], "truncated or broken at line 1"),
        ('{"vehicles": []}', "not GeoJSON"),
        (geojson((shapely.Point(40, -120), {})), "longitude must come first"),
        (OSM[:-20], "XML is truncated"),
        ("<kml></kml>", "holds no features"),
        ("<html><body>Not found</body></html>", "is not GeoJSON, GeoPackage"),
        ('<!DOCTYPE kml [<!ENTITY a "b">]><kml><Document/></kml>', "XML entities"),
        ("PK\x03\x04", "cannot be unpacked"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "zones.dat").write_text(content)
    with pytest.raises(DataError, match=f"zones.dat.*{cause}"):
        read_geodata(tmp_path / "zones.dat")


@pytest.mark.parametrize("name", ["yard.gpkg", "yard.shp", "yard.dbf", "yard.shx"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path, cut = write(tmp_path / re.sub("dbf|shx", "shp", name)), tmp_path / name
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    with pytest.raises(DataError, match=f"{path.name}: .*truncated"):
        read_geodata(path)


def test_a_truncated_extract_is_refused(tmp_path):
    (tmp_path / "cut.pbf").write_bytes(real_data("roads/baltimore.osm.pbf").read_bytes()[:-5000])
    with pytest.raises(DataError, match=r"cut.pbf: .*truncated"):
        read_geodata(tmp_path / "cut.pbf", shape="lines")


def test_a_shapefile_needs_its_parts(tmp_path):
    write(tmp_path / "yard.shp").with_suffix(".dbf").unlink()
    with pytest.raises(DataError, match=r"needs its .dbf file"):
        read_geodata(tmp_path / "yard.shp")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_BYTES", 1000)
    (tmp_path / "large.gz").write_bytes(gzip.compress(OSM.encode() + b" " * 5000))
    with pytest.raises(LimitError, match=r"large.gz: it is past the limit"):
        read_geodata(tmp_path / "large.gz")


def test_another_file_is_not_opened_on_a_files_word(tmp_path):
    other = write(tmp_path / "other.gpkg")
    virtual = f"<OGRVRTDataSource><OGRVRTLayer name='other'><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>"
    virtual += "</OGRVRTDataSource>"
    for content in (virtual, f"{virtual}<kml ></kml>", f"<!-- <kml > -->{virtual}"):
        (tmp_path / "zones.kml").write_text(content)
        with pytest.raises(DataError, match="its content is not GeoJSON"):
            read_geodata(tmp_path / "zones.kml")
    (tmp_path / "zones.json").write_text(geojson((YARD, {"name": "Süd"}), note=virtual))
    (tmp_path / "zones.kml").write_text(KML.format(more=f"<!-- {virtual} -->"), "latin-1")
    for name in ("zones.json", "zones.kml"):
        assert_is_the_yard(read_geodata(tmp_path / name, shape="polygons"))


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_geopackage_cannot_stand_for_another_file(tmp_path, kind):
    other, path = write(tmp_path / "other.shp").with_suffix(""), write(tmp_path / "zones.gpkg")
    definitions = {
        "table": f"CREATE VIRTUAL TABLE linked USING VirtualShape('{other}', 'UTF-8', 4326)",
        "view": f"CREATE VIEW linked AS SELECT BlobFromFile('{other}.shp') AS Geometry",
    }
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute("INSERT INTO sqlite_master VALUES (?, 'linked', 'linked', 0, ?)", [kind, definitions[kind]])
        database.execute("INSERT INTO gpkg_contents (table_name, data_type) VALUES ('linked', 'features')")
        database.execute("INSERT INTO gpkg_geometry_columns VALUES ('linked', 'Geometry', 'POLYGON', 4326, 0, 0)")
    with pytest.raises(DataError, match="its table 'linked' is not read"):
        read_geodata(path)


def test_an_address_is_not_fetched_on_a_files_word(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        linked = geojson((YARD, {}), crs={"type": "link", "properties": {"href": address}})
        for content in (linked, linked.replace('"crs"', '"\\u0043RS"').replace('"link"', '"LINK"')):
            (tmp_path / "zones.json").write_text(content)
            with pytest.raises(DataError, match="is a link, which is not followed"):
                read_geodata(tmp_path / "zones.json")
        (tmp_path / "zones.json").write_text(
            geojson((YARD, {"name": "Süd"}), crs={"type": "name", "properties": {"name": address}})
        )
        assert_is_the_yard(read_geodata(tmp_path / "zones.json"))
        link = f"<NetworkLink><Link><href>{address}</href></Link></NetworkLink>"
        (tmp_path / "zones.kml").write_text(KML.format(more=link), "latin-1")
        assert_is_the_yard(read_geodata(tmp_path / "zones.kml", shape="polygons"))
        for path in (address, f"/vsicurl/{address}"):
            with pytest.raises(DataError, match="There is no file"):
                read_geodata(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
