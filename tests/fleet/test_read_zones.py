"""Zones from files and frames, and which fixes lie in them."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
import shapely

from cerlab import fleet
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.fleet.zones import check_zones
from cerlab.geo import zones as geo_zones
from cerlab.geo.zones import ZoneIndex
from tests.needs import real_data
from tests.readers.test_geodata import YARD, geojson, projected, write

FIJI = {
    "across": shapely.Polygon([(178, -18), (-179, -18), (-179, -16), (178, -16)]),
    "beyond": shapely.box(178, -18, 181, -16),
    "before": shapely.box(-182, -18, -179, -16),
    "cut": shapely.MultiPolygon([shapely.box(178, -18, 180, -16), shapely.box(-180, -18, -179, -16)]),
}


def zones_of(*shapes):
    return check_zones(pl.DataFrame({"geometry": shapely.to_wkb(shapes).tolist()}))


def inside(zones, *positions):
    """The rows of the zones around each (lon, lat)."""
    fixes = pl.DataFrame(positions, {"lon": pl.Float64, "lat": pl.Float64}, orient="row")
    pairs = ZoneIndex(zones).containing(fixes)
    return [pairs.filter(row=row)["zone_row"].to_list() for row in range(len(fixes))]


def read(tmp_path, *properties, **options):
    (tmp_path / "zones.json").write_text(geojson(*((YARD, each) for each in properties)))
    return fleet.read_zones(tmp_path / "zones.json", **options)


def test_holes_overlaps_and_edges():
    ring = shapely.box(0, 0, 4, 4).difference(shapely.box(1, 1, 2, 2))
    zones = zones_of(ring, shapely.box(3, 3, 5, 5))
    positions = (0.5, 0.5), (1.5, 1.5), (3.5, 3.5), (5, 4), (6, 6), (None, 1)
    assert inside(zones, *positions) == [[0], [], [0, 1], [1], [], []]


def test_outlines_that_cross_themselves_and_parts_that_overlap():
    bow = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    twice = shapely.MultiPolygon([shapely.box(10, 0, 12, 2), shapely.box(11, 0, 13, 2)])
    assert inside(zones_of(bow, twice), (0.2, 1), (1.8, 1), (1, 1), (1, 0.2), (11.5, 1)) == [[0], [0], [0], [], [1]]


@pytest.mark.parametrize("written", FIJI)
def test_a_zone_at_the_180th_meridian(written):
    zones = zones_of(FIJI[written])
    within, without = [179, 180, -180, -179.5, 180.5], [0, 177, -178]
    assert inside(zones, *((lon, -17) for lon in within + without)) == [[0]] * 5 + [[]] * 3
    assert check_zones(zones).equals(zones)


@pytest.mark.parametrize("written", FIJI)
def test_a_place_at_the_180th_meridian(tmp_path, written):
    (tmp_path / "fiji.json").write_text(geojson((FIJI[written], {"name": "Fiji"})))
    with pytest.warns(CerlabWarning, match="center"):
        assert fleet.read_places(tmp_path / "fiji.json").select("lat", "lon").row(0) == (-17, 179.5)


def test_a_hole_across_the_meridian_the_whole_world_and_a_pole():
    lagoon = [(-179.9, -17.5), (-179.9, -16.5), (179.9, -16.5), (179.9, -17.5)]
    atoll = shapely.Polygon(FIJI["across"].exterior, [lagoon])
    arctic = shapely.Polygon([(lon, 80) for lon in (10, 100, -170, -80)])
    zones = check_zones(zones_of(atoll, shapely.box(-180, -60, 180, 60), arctic))
    positions = (179.95, -17), (179.5, -17), (0, 0), (5, 85), (-175, 85), (5, 75)
    assert inside(zones, *positions) == [[1], [0, 1], [1], [2], [2], []]


def test_the_join_gives_the_answers_of_shapelys_tree(monkeypatch):
    monkeypatch.setattr(geo_zones, "_BATCH", 5000)
    rng = np.random.default_rng(1)
    centers = shapely.points(rng.uniform(-1, 1, (300, 2)))
    radii = rng.lognormal(-3, 1, 300)
    shapes = shapely.difference(shapely.buffer(centers, radii, quad_segs=3), shapely.buffer(centers, radii / 3))
    points = np.r_[rng.normal(0, 0.5, (20_000, 2)), shapely.get_coordinates(shapes[:50])]
    index = pickle.loads(pickle.dumps(ZoneIndex(zones_of(*shapes))))
    expected = shapely.STRtree(shapes).query(shapely.points(points), predicate="intersects")
    assert index.containing(pl.DataFrame(points, ["lon", "lat"])).rows() == sorted(zip(*expected, strict=True))


def test_no_zones_or_no_fixes():
    assert inside(zones_of(YARD).clear(), (9, 50)) == [[]]
    assert check_zones(zones_of(YARD).clear()).is_empty()
    assert inside(zones_of(YARD)) == []


def test_a_projected_zone(tmp_path):
    zones = fleet.read_zones(write(tmp_path / "yard.shp", projected(YARD, 25832), "EPSG:25832"))
    assert zones["zone"].to_list() == ["Süd"]
    assert inside(zones, (9.0005, 50.0005), (9.0011, 50.0005)) == [[0], []]


def test_names(tmp_path):
    assert read(tmp_path, {"NAME": "Depot", "id": 4}, {"id": 7}, {"NAME": " "})["zone"].to_list() == [
        "Depot",
        "7",
        "zone 3",
    ]
    assert read(tmp_path, {"name": "Depot", "kind": "yard"}, name="kind")["zone"].to_list() == ["yard"]
    with pytest.raises(DataError, match=r"zones.json: there is no attribute 'knd'. Did you mean 'kind'"):
        read(tmp_path, {"kind": "yard"}, name="knd")


@pytest.mark.parametrize(
    ("properties", "kmh"),
    [
        ({"speedLimit": 30}, 30),
        ({"speedLimit": "20 mph"}, 32.18688),
        ({"Speed Limit": "30 km/h"}, 30),
        ({"speed_limi": 30}, 30),
        ({"maxspeed": "DE:urban"}, 50),
        ({"speed_limit_mph": 20}, 32.18688),
        ({"limit_knots": 5}, 9.26),
        ({"speedLimit": "none"}, None),
        ({"speedLimit": 0}, None),
        ({"name": "Depot"}, None),
    ],
)
def test_limits_as_people_write_them(tmp_path, properties, kmh):
    zones = read(tmp_path, properties)
    assert zones["speedLimit"].to_list() == [pytest.approx(kmh)]
    assert check_zones(zones).equals(zones)


def test_limits_as_numbers_and_text_in_one_file(tmp_path):
    zones = read(tmp_path, {"speedLimit": 30}, {"speedLimit": "25 mph"}, {})
    assert zones["speedLimit"].to_list() == [30, pytest.approx(40.2336), None]


def test_what_cannot_be_a_zone(tmp_path):
    with pytest.raises(DataError, match=r"zones.json: speedLimit must be a speed limit .* not 'slow'"):
        read(tmp_path, {"speedLimit": "slow"})
    with pytest.raises(DataError, match=r"zones: geometry must be a polygon, but row 1"):
        zones_of(YARD, shapely.Point(9, 50))
    with pytest.raises(DataError, match="must be in degrees"):
        zones_of(projected(YARD, 25832))
    with pytest.raises(DataError, match="geometry must be WKB"):
        check_zones(pl.DataFrame({"geometry": [json.dumps({})]}))
    with pytest.raises(DataError, match="none of the polygons encloses"):
        zones_of(shapely.Polygon([(0, 0), (1, 1), (2, 2)]))
    with pytest.warns(CerlabWarning, match="left out 1 polygon with no area"):
        assert len(zones_of(YARD, shapely.Polygon([(0, 0), (1, 1), (2, 2)]))) == 1


def test_the_areas_of_a_real_extract():
    zones = fleet.read_zones(real_data("roads/baltimore.osm.pbf"))
    assert "Patterson Park" in zones["zone"].gather(inside(zones, (-76.580, 39.290))[0])
