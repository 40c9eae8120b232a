"""Coasts, towns and streets, and that their names keep apart."""

import itertools
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import shapely

import cerlab
from cerlab import fleet, views
from cerlab.views.maps import backdrop, earth, streets
from cerlab.views.maps.figure import to_box
from cerlab.views.maps.mercator import project
from cerlab.views.maps.names import text_width
from tests.needs import real_data
from tests.views.cases import NAMES, drives, shown

NOWHERE = pl.DataFrame({"lat": [0.0], "lon": [0.0]})
HARBOR = ((40.35, -74.3), (40.9, -73.65))
# A coast runs north along 10.01°E, so the sea is to its east. A street, a pond and a village lie to its west.
EXTRACT = """<?xml version="1.0"?><osm version="0.6">
<node id="1" lat="49.99" lon="10.01"/><node id="2" lat="50.011" lon="10.01"/>
<node id="3" lat="50.0" lon="10.0"/><node id="4" lat="50.0" lon="10.009"/>
<node id="5" lat="50.012" lon="10.0"/><node id="6" lat="50.012" lon="10.02"/>
<node id="7" lat="50.004" lon="10.001"/><node id="8" lat="50.004" lon="10.006"/><node id="9" lat="50.007" lon="10.004"/>
<node id="10" lat="50.009" lon="10.002"><tag k="place" v="village"/><tag k="name" v="Littleby"/></node>
<way id="1"><nd ref="1"/><nd ref="2"/><tag k="natural" v="coastline"/></way>
<way id="2"><nd ref="3"/><nd ref="4"/><tag k="highway" v="residential"/><tag k="name" v="&lt;b&gt; Street"/></way>
<way id="3"><nd ref="5"/><nd ref="6"/><tag k="highway" v="motorway"/><tag k="ref" v="A 1"/></way>
<way id="4"><nd ref="7"/><nd ref="8"/><nd ref="9"/><nd ref="7"/>
<tag k="natural" v="water"/><tag k="name" v="Pond"/></way>
</osm>"""


def is_water(figure, bounds, lat, lon):
    """Whether the topmost of the areas that hold a position is water."""
    view, place, color = to_box(bounds), shapely.Point(project(lat, lon)), None
    for layer in backdrop.for_print(figure.ground.features, view, view.width / 640).layers:
        rings = [shapely.Polygon(np.reshape(path, (-1, 2))) for path in layer["paths"] if "fill" in layer]
        if sum(ring.contains(place) for ring in rings) % 2:
            color = layer["fill"]
    return color == earth.WATER


def name_boxes(svg):
    """The rectangle of each name on a printed map."""
    for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"):
        if node.get("text-anchor") and not node.get("stroke"):
            angle, x, y = map(float, re.findall(r"-?[\d.]+", node.get("transform")))
            size = float(node.get("font-size"))
            half = text_width(node.text, size, bool(node.get("font-weight"))) / 2
            yield shapely.affinity.rotate(shapely.box(x - half, y - size / 2, x + half, y + size / 2), angle)


@pytest.mark.parametrize(
    ("bounds", "water", "land"),
    [
        (HARBOR, (40.45, -73.85), (40.65, -73.93)),
        (((41, -90), (47, -80)), (43.5, -87), (43.5, -84.5)),
        (((-19, 177), (-15, -178)), (-17.5, 181), (-17.8, 178)),
        (((64, 175), (70, -170)), (69.9, 185), (67, 182)),
    ],
    ids=["New York", "Lake Michigan", "Fiji", "Chukotka"],
)
def test_water_and_land_are_where_they_belong(bounds, water, land):
    figure = views.route_map(NOWHERE)
    assert is_water(figure, bounds, *water) and not is_water(figure, bounds, *land)


def test_a_harbor_has_its_city_and_says_that_the_coast_is_coarse():
    texts = shown(views.route_map(NOWHERE, bounds=HARBOR))
    assert {"New York City", "Newark", "town"} <= set(texts)
    assert any(text.startswith("shore, known to about") for text in texts)
    assert "narrow waters may be missing" in " ".join(texts) and "GSHHG" in texts[-1] and "GeoNames" in texts[-1]


def test_a_country_has_its_borders_and_cities_and_needs_no_caveat():
    texts = shown(views.route_map(NOWHERE, bounds=((47, 5), (55, 16))))
    assert {"Berlin", "Hamburg", "Munich", "Leipzig", "border", "river"} <= set(texts)
    assert "shore" not in " ".join(texts) and "simplified" not in " ".join(texts)


def test_a_map_with_no_town_in_it_says_where_it_is():
    texts = shown(views.route_map(NOWHERE, bounds=((-25.36, 131.02), (-25.33, 131.06))))
    assert "town" not in texts and any(
        re.fullmatch(r"About \d+ km [a-z-]+ of .+ \(GeoNames\)\.", text) for text in texts
    )


@pytest.mark.parametrize("width", [200, 640])
def test_names_do_not_collide_or_leave_the_frame(width):
    crowd = pl.DataFrame({"lat": np.linspace(40.6, 40.8, 60), "lon": -74.0, "name": [f"Pier {n}" for n in range(60)]})
    boxes = list(name_boxes(views.route_map(crowd, bounds=HARBOR).to_svg(width)))
    assert len(boxes) > 4 and not any(one.intersects(other) for one, other in itertools.combinations(boxes, 2))
    assert all(box.bounds[0] > 0 and box.bounds[2] < width for box in boxes)


def test_the_legend_lists_only_what_is_in_view():
    result = drives()
    assert {"highSpeed", "route", "station"} <= set(shown(views.route_map(result)))
    assert "dangerousDriving" not in shown(views.route_map(result))
    before_the_speeding = shown(views.route_map(result, bounds=((49.999, 10.001), (50.001, 10.004))))
    assert "route" in before_the_speeding and not {"highSpeed", "Began with", "station"} & set(before_the_speeding)


def test_a_finer_coast_is_used_where_it_is_installed(tmp_path, monkeypatch):
    for file in earth._folder().glob("*_i.dat"):
        shutil.copy(file, tmp_path / file.name.replace("_i.", "_h."))
    monkeypatch.setattr(earth, "_folder", lambda: tmp_path)
    monkeypatch.setattr(earth, "_earth", earth._earth.__wrapped__)
    assert "shore, known to about 0.5 km" in shown(views.route_map(NOWHERE, bounds=HARBOR))


def test_towns_can_be_hidden():
    texts = shown(views.route_map(NOWHERE, bounds=HARBOR, hide="town"))
    assert "Newark" not in texts and "GeoNames" not in texts[-1]


def test_a_page_with_the_whole_world_behind_it_stays_small():
    assert len(views.route_map(NOWHERE, bounds=((57, 4), (64, 20))).get_root().render()) < 2_000_000


@pytest.fixture(scope="module")
def extract(tmp_path_factory):
    path = tmp_path_factory.mktemp("osm") / "village.osm"
    path.write_text(EXTRACT)
    return path


@pytest.mark.parametrize("given_as", ["roads path", "roads frame", "layer"])
def test_an_extract_gives_streets_water_and_names(extract, given_as):
    options = {"layers": extract}
    if given_as != "layer":
        options = {"roads": extract if given_as == "roads path" else fleet.read_roads(extract)}
    bounds = ((49.998, 9.998), (50.014, 10.022))
    figure = views.route_map(NOWHERE, bounds=bounds, **options)
    texts = shown(figure)
    assert {"<b> Street", "A 1", "Littleby", "Pond", "road"} <= set(texts) and "OpenStreetMap" in texts[-1]
    wet = [is_water(figure, bounds, *place) for place in [(50.005, 10.015), (50.005, 10.004), (50.002, 10.004)]]
    assert wet == [True, True, False]


def test_roads_whose_file_is_gone_are_still_drawn(extract):
    roads = fleet.read_roads(extract).with_columns(source_file=pl.lit(str(extract.with_name("gone.osm"))))
    texts = shown(views.route_map(roads))
    assert "A 1" in texts and "Pond" not in texts


def test_an_island_is_land_in_the_sea():
    island = shapely.LineString([(40, 40), (40, 60), (60, 60), (60, 40), (40, 40)])  # The water is on its right.
    [sea] = streets.sea(np.array([island]), shapely.box(0, 0, 100, 100))
    assert sea.area == 100**2 - 20**2


def test_names_from_files_stay_text_in_print_and_on_the_page():
    places = pl.DataFrame({"lat": np.linspace(50, 50.1, 5), "lon": 10.0, "name": NAMES})
    figure = views.route_map(drives(), layers={NAMES[1]: places}, bounds=((49.98, 9.9), (50.12, 10.1)))
    assert set(NAMES) <= set(shown(figure))
    page = figure.get_root().render()
    assert "<script>alert" not in page and "<img src=x" not in page and "{{7*7}}" in page


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
def test_the_real_buses_are_in_austin():
    result = fleet.recognize(fleet.read_gps(real_data("gps/capmetro/2016-03-22.csv")))
    assert "Austin" in shown(views.route_map(result), width=320)
    assert "Cedar Park" in shown(views.hotspots(result))  # They speed on the highway to the north.
    downtown = pl.DataFrame({"speedLimit": [40], "geometry": [shapely.box(-97.755, 30.261, -97.735, 30.283).wkb]})
    assert "Austin" in shown(
        views.hotspots(
            fleet.recognize(result.fixes.select("vehicle", "time", "lat", "lon", "speed_kmh"), zones=downtown)
        )
    )


def test_the_real_harbor_of_baltimore_is_water():
    bounds = ((39.25, -76.61), (39.30, -76.54))
    figure = views.route_map(fleet.read_roads(real_data("roads/baltimore.osm.pbf")), bounds=bounds)
    assert is_water(figure, bounds, 39.277, -76.59) and not is_water(figure, bounds, 39.289, -76.58)
    assert "Boston Street" in shown(figure) and "GSHHG" not in shown(figure)[-1]


@pytest.mark.parametrize("option", ["roads", "zones", "layers"])
def test_a_broken_file_is_named(option, tmp_path):
    (tmp_path / "broken.geojson").write_text('{"type": "FeatureCollection", "feat')
    with pytest.raises(cerlab.CerlabError, match=r"broken\.geojson.*truncated"):
        views.route_map(NOWHERE, **{option: tmp_path / "broken.geojson"})
