import json
import math

import polars as pl
import pyproj
import pytest
import shapely

from cerlab import fleet
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.geo.roads.maxspeed import limit_kmh, limits_kmh, unreadable
from tests.fleet.streets import degrees, network, road, track
from tests.needs import real_data

MPH = 1.609344


@pytest.mark.parametrize(
    ("text", "kmh"),
    [
        ("50", 50),
        (" 50 km/h", 50),
        ("7,5", 7.5),
        ("55 mph", 55 * MPH),
        ("55MPH", 55 * MPH),
        ("5 knots", 9.26),
        ("none", math.inf),
        ("walk", 15),
        ("DE:urban", 50),
        ("DE:rural", 100),
        ("DE:motorway", math.inf),
        ("DE:zone30", 30),
        ("DE:zone:30", 30),
        ("GB:nsl_single", 60 * MPH),
        ("GB:zone20", 20 * MPH),
        ("BE-VLG:rural", 70),
        ("50;70", 70),
        ("70,50", 70),
        ("100|120|80", 120),
        ("100 @ (Mo-Fr 06:00-19:00; Sa); 130 @ (19:00-06:00)", 130),
        ("signals", None),
        ("50;signals", None),
        ("XX:urban", None),
        ("0", None),
        ("-1", None),
        ("50 furlongs", None),
        ("", None),
    ],
)
def test_a_limit_is_read_as_people_write_it(text, kmh):
    assert limit_kmh(text) == pytest.approx(kmh)


def test_a_column_of_limits_may_hold_numbers():
    assert limits_kmh(pl.Series([50.0, math.inf, math.nan, None, 0])).to_list() == [50, math.inf, None, None, None]
    assert limits_kmh(pl.Series([None, None])).dtype == pl.Float64


def test_only_what_makes_no_sense_is_unreadable():
    assert unreadable(pl.Series(["50", "signals", "-1", "fast", None, "XX:urban"])) == ["fast", "XX:urban"]


@pytest.mark.parametrize(
    ("tags", "forward", "backward"),
    [
        ({}, None, None),
        ({"maxspeed": 50}, 50, 50),
        ({"MAXSPEED": "50"}, 50, 50),
        ({"SPEED_LIMIT": 60}, 60, 60),
        ({"speed_limit_mph": 25.0}, 25 * MPH, 25 * MPH),
        ({"maxspeed": "50", "maxspeed__backward": "30"}, 50, 30),
        ({"maxspeed__forward": "70"}, 70, None),
        ({"maxspeed": "50", "speedLimit": 40}, 40, 40),
        ({"maxspeed": "100", "maxspeed__conditional": "80 @ wet"}, 100, 100),
        ({"maxspeed": "100", "maxspeed__conditional": "130 @ (19:00-06:00)"}, 130, 130),
        ({"maxspeed__conditional": "30 @ (07:00-17:00)"}, None, None),
        ({"maxspeed": "80", "maxspeed__lanes": "100|80"}, 100, 100),
        ({"maxspeed__type": "DE:urban"}, 50, 50),
        ({"maxspeed__type": "sign", "zone__traffic": "DE:rural"}, 100, 100),
        ({"maxspeed": "30", "maxspeed__type": "DE:urban"}, 30, 30),
        ({"maxspeed": "signals", "maxspeed__type": "DE:urban"}, None, None),
    ],
)
def test_the_limit_of_each_direction(tags, forward, backward):
    limits = fleet.road_limits(network(road((0, 0), (100, 0), **tags)))
    assert limits.select("forward_kmh", "backward_kmh").row(0) == (forward, backward)


@pytest.mark.parametrize(
    ("tags", "forward", "backward"),
    [
        ({"oneway": "yes"}, True, False),
        ({"oneway": True}, True, False),
        ({"oneway": False}, True, True),
        ({"oneway": "-1"}, False, True),
        ({"oneway": "reversible"}, True, True),
        ({"junction": "roundabout"}, True, False),
        ({"highway": "motorway"}, True, False),
        ({"highway": "motorway", "oneway": "no"}, True, True),
        ({"oneway": "yes", "oneway__bus": "no"}, True, True),
        ({"fclass": "primary", "oneway": "F"}, True, False),
        ({"fclass": "primary", "oneway": "T"}, False, True),
        ({"fclass": "primary", "oneway": "B"}, True, True),
    ],
)
def test_the_ways_that_a_road_may_be_driven(tags, forward, backward):
    limits = fleet.road_limits(network(road((0, 0), (100, 0), maxspeed="50", **tags)))
    assert limits.select(pl.col("forward_kmh", "backward_kmh").is_not_null()).row(0) == (forward, backward)


@pytest.mark.parametrize(("others", "kmh"), [(20, 25 * MPH), (3, 25)])
def test_a_bare_number_is_in_mph_only_where_nearly_all_others_are(others, kmh):
    roads = network(*(road((0, 0), (100, 0), maxspeed=text) for text in ["25", *["30 mph"] * others]))
    assert fleet.road_limits(roads)["forward_kmh"][0] == pytest.approx(kmh)


def write_osm(path, *ways):
    nodes = '<node id="2" lat="50" lon="11.01"/><node id="-1" lat="50" lon="11"/>'  # as an editor writes them
    tags = ("".join(f'<tag k="{key}" v="{value}"/>' for key, value in way.items()) for way in ways)
    body = "".join(f'<way id="{n}"><nd ref="-1"/><nd ref="2"/>{text}</way>' for n, text in enumerate(tags, 1))
    path.write_text(f'<?xml version="1.0"?>\n<osm version="0.6">{nodes}{body}</osm>')
    return path


def test_an_extract_gives_the_ways_that_a_vehicle_can_use(tmp_path):
    path = write_osm(
        tmp_path / "village.osm",
        {"highway": "residential", "name": "Main Street", "maxspeed": "30"},
        {"highway": "footway"},
        {"highway": "path", "motor_vehicle": "destination"},
        {"highway": "service", "access": "private"},
        {"highway": "proposed"},
        {"railway": "rail", "maxspeed": "160"},
        {"power": "line"},
    )
    roads = fleet.read_roads(path)
    expected = [("Main Street", "residential", "30"), (None, "path", None), (None, "service", None)]
    assert roads.select("name", "highway", "maxspeed").rows() == expected
    assert roads["source_file"][0] == str(path.resolve())
    assert "maxspeed:forward" not in roads.columns


def test_a_file_without_roads_is_named(tmp_path):
    with pytest.raises(DataError, match=r"park\.osm: none of its lines is a road"):
        fleet.read_roads(write_osm(tmp_path / "park.osm", {"highway": "footway"}))


def test_a_limit_that_makes_no_sense_is_reported(tmp_path):
    with pytest.warns(CerlabWarning, match="not understood as limits.*'brisk'"):
        roads = fleet.read_roads(write_osm(tmp_path / "odd.osm", {"highway": "primary", "maxspeed": "brisk"}))
    assert fleet.road_limits(roads)["forward_kmh"].to_list() == [None]


def test_a_projected_layer_of_multilines_keeps_its_attributes_and_is_matched(tmp_path):
    to_utm = pyproj.Transformer.from_crs(4326, 25832, always_xy=True).transform
    parts = [[to_utm(*place) for place in degrees(part)] for part in ([(0, 0), (300, 0)], [(300, 0), (300, 300)])]
    geometry = shapely.geometry.mapping(shapely.MultiLineString(parts))
    feature = {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"NAME": "Elm", "owner": "county", "speedLimit": "40 mph"},
    }
    path = tmp_path / "streets.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    roads = fleet.read_roads(path, crs="EPSG:25832")
    assert roads.select("name", "owner").rows() == [("Elm", "county")]
    matched = fleet.add_roads(track((0, 0), (300, 0), (300, 300)), roads)
    assert matched.select("road", "road_limit_kmh").unique().rows() == [(0, 40 * MPH)]


@pytest.mark.parametrize(
    ("file", "count", "limits"),
    [
        ("north-bayreuth.osm.gz", 1783, {7, 20, 30, 40, 50, 60, 70, 80, 100, 120, math.inf}),
        ("baltimore.osm.pbf", 3365, {mph * MPH for mph in (5, 15, 20, 25, 30, 35, 40, 50, 55)}),
        ("helsinki.osm.pbf", 987, {5, 10, 20, 30, 40, 50}),
    ],
)
def test_real_extracts(file, count, limits):
    roads = fleet.road_limits(fleet.read_roads(real_data(f"roads/{file}")))
    assert len(roads) == count
    assert set(roads["forward_kmh"].drop_nulls()) == limits
