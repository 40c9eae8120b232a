"""Zones, layers, pairs, and the results and frames that can be mapped or saved as GeoJSON."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import shapely

import cerlab
from cerlab import fleet, views
from cerlab.views.maps import backdrop
from cerlab.views.maps.mercator import unproject
from tests.views.cases import HOT, NOON, Spells, drives, layer, shown

MEETING = """
initiatedAt(meeting(V, W)=true, T) :- happensAt(start(near(V, W)=true), T).
terminatedAt(meeting(V, W)=true, T) :- happensAt(end(near(V, W)=true), T).
"""
YARD = shapely.box(10.005, 49.999, 10.012, 50.001).difference(shapely.box(10.006, 50.0002, 10.007, 50.0008))
ACROSS = shapely.Polygon([(179.995, 49.999), (-179.995, 49.999), (-179.995, 50.001), (179.995, 50.001)])


def frame_of(*shapes, **columns):
    return pl.DataFrame({**columns, "geometry": [shape.wkb for shape in shapes]})


def passing():
    """Two boats that pass each other at 50°N 10.005°E, half a minute past a fix of each."""
    east = np.arange(-3, 5) / 100
    times = [NOON + timedelta(minutes=minute) for minute in range(8)]
    boats = [("a", 50.0002, 10 + east), ("b", 49.9998, 10.01 - east)]
    return pl.concat(pl.DataFrame({"vehicle": name, "time": times, "lat": lat, "lon": lon}) for name, lat, lon in boats)


def degrees(path):
    return [tuple(np.round(unproject(x, y), 4)) for x, y in np.reshape(path, (-1, 2))]


def behind(figure, label):
    """The layers of the screen's backdrop that have a label."""
    return [
        one for one in backdrop.for_screen(figure.ground.features, figure.ground.box).layers if one["label"] == label
    ]


def saved(what, tmp_path):
    return json.loads(views.save(what, tmp_path / "a.geojson").read_text())["features"]


def test_a_results_zones_are_outlined_with_their_holes_and_named():
    figure = views.route_map(fleet.recognize(drives().fixes[:, :5], zones=frame_of(YARD, zone=["Yard"])))
    assert {"Yard", "zone", "inZone"} <= set(shown(figure)) and "atZone" not in shown(figure)
    area, names = behind(figure, "zone")
    assert [shapely.LinearRing(np.reshape(path, (-1, 2))).is_ccw for path in area["paths"]] == [True, False]
    assert names["names"] == ["Yard"]


def test_a_zone_that_is_named_like_a_vehicle_is_no_second_vehicle():
    fixes = drives(names=("1", "2")).fixes[:, :5]
    figure = views.route_map(fleet.recognize(fixes, zones=frame_of(YARD, zone=["2"])))
    [path] = layer(figure, "inZone")["paths"]
    assert {lat for lat, _ in degrees(path)} == {50}


def test_layers_of_points_lines_and_polygons_show_in_print_and_on_screen(tmp_path):
    shapes = [shapely.Point(10.002, 50.002), shapely.LineString([(10, 49.998), (10.02, 49.998)]), YARD]
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"name": name}}
        for shape, name in zip(shapes, ["Gate", "Fence", "Yard"], strict=True)
    ]
    (tmp_path / "site.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (tmp_path / "cameras.csv").write_text("name,latitude,longitude\nNorth,50.003,10.015\n")
    figure = views.route_map(drives(), layers=[tmp_path / "site.geojson", tmp_path / "cameras.csv"])
    assert {"site", "cameras", "Gate", "Fence", "Yard", "North"} <= set(shown(figure))
    area, line, point, _ = behind(figure, "site")
    assert "fill" in area and "fill" not in line and degrees(point["paths"][0]) == [(50.002, 10.002)]
    assert point["tips"] == ["site\nname: Gate"]
    assert "Gate" not in shown(views.route_map(drives(), layers=tmp_path / "site.geojson", hide="site"))


def test_a_layer_past_the_budget_is_thinned_and_says_so():
    lat, lon = np.random.default_rng(1).uniform(0, 0.01, (2, 12_000))
    figure = views.route_map(pl.DataFrame({"lat": 50 + lat, "lon": 10 + lon}))
    assert "Showing 4,000 of 12,000" in " ".join(shown(figure))


def test_a_page_says_when_it_holds_only_a_part_of_a_layer():
    masts = pl.DataFrame({"lat": 50.0, "lon": np.linspace(10, 11, 6000)})
    whole, part = (views.route_map(masts, bounds=bounds) for bounds in (None, ((49.99, 10), (50.01, 10.02))))
    assert "Drawn only around the first view: place." in part.get_root().render()
    assert "Drawn only around" not in whole.get_root().render()


def test_a_crowd_is_named_only_where_the_names_can_be_told_apart():
    lat, lon = (axis.ravel() for axis in np.meshgrid(np.arange(50) / 100, np.arange(50) / 100))
    crowd = pl.DataFrame({"lat": lat, "lon": lon, "name": [f"mast {number}" for number in range(2500)]})
    assert not any(text.startswith("mast") for text in shown(views.route_map(crowd)))
    assert "mast 51" in shown(views.route_map(crowd, bounds=((0.005, 0.005), (0.025, 0.025))))


def test_the_workbench_draws_layers_and_its_code_repeats_them(tmp_path):
    (tmp_path / "gates.csv").write_text("name,lat,lon\nGate,50.002,10.01\n")
    result, yard = drives(), frame_of(YARD, zone=["Yard"])
    bench = views.explore(result, layers={"gates": tmp_path / "gates.csv"}, zones=yard)
    names = {"result": result, "yard": yard}
    exec(bench.code, names)
    assert {"Gate", "Yard"} <= set(shown(bench.route_map())) and names[
        "route_map"
    ].to_svg() == bench.route_map().to_svg()


def test_the_workbench_sends_detail_only_when_the_map_has_moved_far():
    bench = views.explore(drives())
    first = bench.linked.backdrop
    bench.set(speedLimit=92)
    bench.linked.viewport = {"bounds": [[49.995, 10.0], [50.005, 10.02]]}
    assert bench.linked.backdrop is first and "Allentown" not in first
    bench.linked.viewport = {"bounds": [[40.4, -75.8], [40.8, -75.2]]}
    assert "Allentown" in bench.linked.backdrop


def test_a_pair_is_drawn_along_both_tracks_and_where_it_met_between_fixes():
    figure = views.route_map(fleet.recognize(passing(), rules=MEETING), fluents="meeting")
    lines, rings = (one for one in figure.overlay.layers if one["label"] == "meeting")
    assert {place for path in rings["paths"] for place in degrees(path)} == {(50, 10.005)}
    assert {degrees(path)[0][0] for path in lines["paths"]} == {50.0002, 49.9998}
    assert all(abs(lon - 10.005) < 0.001 for path in lines["paths"] for _, lon in degrees(path))


@pytest.mark.parametrize("with_fixes", [False, True])
def test_the_frame_of_encounters_is_drawn(with_fixes):
    figure = views.route_map(fleet.encounters(passing(), within_m=100), fixes=passing() if with_fixes else None)
    [ring] = [one for one in figure.overlay.layers if "symbol" in one]
    assert degrees(ring["paths"][0]) == [(50, 10.005)] and ring["tips"][0].startswith("encounter(a, b)")
    assert "closest_m: 44" in ring["tips"][0]
    assert "encounter" in shown(figure) and ("route" in shown(figure)) == with_fixes


def test_frames_of_fixes_trips_and_episodes_are_drawn():
    assert len(layer(views.route_map(passing()), "route")["paths"]) == 2
    first_minutes = views.route_map(passing().to_pandas(), entities="a", between=(NOON, NOON + timedelta(minutes=2)))
    assert [degrees(path)[-1] for path in layer(first_minutes, "route")["paths"]] == [(50.0002, 9.99)]
    trip = layer(views.route_map(fleet.trips(passing()), entities="a"), "trip")
    assert degrees(trip["paths"][0]) == [(50.0002, 9.97), (50.0002, 10.04)]
    assert degrees(layer(views.route_map(drives()["highSpeed"]), "episode")["paths"][0]) == [(50, 10.0067)]


def test_episodes_without_a_position_are_counted():
    episodes = pl.DataFrame({"start": [1, 2, 3], "lat": [50.0, None, np.nan], "lon": 10.0})
    assert "Not shown: 2 episodes without a position." in " ".join(shown(views.route_map(episodes)))


def test_any_rules_whose_events_have_positions_get_a_map_and_geojson(tmp_path):
    readings = pl.DataFrame({"unit": "cart", "celsius": [20, 40, 40, 20], "time": [0, 1, 2, 3]})
    places = pl.DataFrame(
        {"unit": "cart", "Latitude": 50.0, "Longitude": [10.0, 10.1, 10.2, 10.3], "time": [0, 1, 2, 3]}
    )
    rules = HOT + "happensAt(seen(U), T) :- happensAt(at(U, _, _), T)."
    result = cerlab.recognize(cerlab.Rules(rules), {"reading": readings, "at": places})
    assert degrees(layer(views.explore(result).route_map(), "hot")["paths"][0])[-1] == (50, 10.3)
    assert saved(result, tmp_path)[0]["geometry"]["coordinates"][-1] == [10.3, 50]


def test_a_result_whose_episodes_have_positions_gets_a_map():
    class Placed(Spells):
        def __getitem__(self, name):
            return super().__getitem__(name).with_columns(lat=50.0, lon=10 + pl.col("start") / 100)

    spots = layer(views.route_map(Placed(), entities="a"), "loud")["paths"]
    assert [degrees(spot) for spot in spots] == [[(50, 10)], [(50, 10.2)]]


def test_a_result_without_positions_is_drawn_along_the_fixes_that_are_given():
    fixes = pl.DataFrame({"vehicle": "a", "time": range(0, 41, 10), "lat": 50.0, "lon": 10 + np.arange(5) / 1000})
    figure = views.route_map(Spells(), fixes=fixes)
    assert [degrees(path) for path in layer(figure, "loud")["paths"]] == [
        [(50, 10), (50, 10.001)],
        [(50, 10.002), (50, 10.003)],
    ]
    assert "Not shown: 1 episode without a position." in " ".join(shown(figure))


@pytest.mark.parametrize("bounds", [None, ((49.99, 179.98), (50.01, -179.98)), ((49.99, -180.02), (50.01, -179.98))])
def test_a_map_across_the_180th_meridian_has_all_its_parts(bounds):
    beyond = pl.DataFrame({"lat": [50.002], "lon": [-179.992], "name": "Buoy"})
    figure = views.route_map(drives(lon=179.99), zones=frame_of(ACROSS, zone=["Gate"]), layers=beyond, bounds=bounds)
    assert {"highSpeed", "station", "Gate", "Buoy", "180°"} <= set(shown(figure))
    assert all(np.ptp(path[::2]) < 2000 for path in behind(figure, "zone")[0]["paths"])


def test_a_frame_on_both_sides_of_the_180th_meridian_gets_a_small_map():
    assert views.route_map(frame_of(ACROSS)).ground.box.width < 2000


def test_geojson_is_cut_at_the_180th_meridian(tmp_path):
    [episode] = saved(drives(lon=179.9885), tmp_path)
    west, east = episode["geometry"]["coordinates"]
    assert episode["geometry"]["type"] == "MultiLineString" and (west[-1], east[0]) == ([180, 50], [-180, 50])
    assert [len(west), len(east)] == [3, 3]

    line = shapely.LineString([(179, 0), (183, 4)])
    area, line, point = (one["geometry"] for one in saved(frame_of(ACROSS, line, shapely.Point(190, 5)), tmp_path))
    halves = shapely.geometry.shape(area).geoms
    assert sorted(half.bounds[::2] for half in halves) == [
        pytest.approx((-180, -179.995)),
        pytest.approx((179.995, 180)),
    ]
    assert all(half.exterior.is_ccw for half in halves)
    assert line["coordinates"] == [[[179, 0], [180, 1]], [[-180, 1], [-177, 4]]] and point["coordinates"] == [-170, 5]


def test_geojson_has_both_tracks_of_a_pair_and_the_rows_of_a_frame(tmp_path):
    pair = saved(fleet.recognize(passing(), rules=MEETING), tmp_path)[0]["geometry"]
    assert pair["type"] == "MultiLineString" and {line[0][1] for line in pair["coordinates"]} == {50.0002, 49.9998}
    [encounter] = saved(fleet.encounters(passing(), within_m=100), tmp_path)
    assert encounter["geometry"]["coordinates"] == pytest.approx([10.005, 50], abs=1e-4)
    assert encounter["properties"]["other"] == "b"
    assert saved(fleet.trips(passing()), tmp_path)[0]["geometry"]["type"] == "LineString"
    assert saved(pl.DataFrame({"lat": [None, 1.0], "lon": 2.0, "limit": np.inf}), tmp_path)[0] == {
        "type": "Feature",
        "geometry": None,
        "properties": {"lat": None, "lon": 2, "limit": None},
    }


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pl.DataFrame({"x": [1]}), {}, "neither `lat` and `lon` nor a `geometry`"),
        (pl.DataFrame({"lat": [95.0], "lon": [0.0]}), {}, "lat"),
        (pl.DataFrame({"geometry": ["a"]}), {}, "must hold WKB"),
        (frame_of(shapely.Point(500_000, 5_000_000)), {}, "in degrees"),
        (frame_of(YARD), {"fluents": "a"}, "no episodes"),
        (frame_of(YARD), {"layers": [3]}, "a path or a frame"),
    ],
)
def test_what_cannot_be_mapped_says_why(frame, options, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.route_map(frame, **options)
