import json
import re
from datetime import timedelta

import folium
import numpy as np
import polars as pl
import pytest
import shapely

import cerlab
from cerlab import fleet, views
from cerlab.views.maps import ground, mercator
from cerlab.views.pictures import picture
from tests.fleet.drives import drive
from tests.needs import real_data
from tests.views.cases import NOON, bars, drives, layer, oven, texts


def longitudes(path):
    return [round(mercator.unproject(x, 0)[1], 4) for x in path[::2]]


def test_an_episode_runs_from_its_first_fix_to_its_last():
    figure = views.route_map(drives())
    assert isinstance(figure, folium.Map)
    assert [longitudes(path) for path in layer(figure, "highSpeed")["paths"]] == [[10.0067, 10.01, 10.0133, 10.0167]]
    assert layer(figure, "highSpeed")["tips"][0].endswith("lasting 30 s\nbegan with moving")


def test_each_episode_shows_the_event_that_its_explanation_names(sample):
    marks = {i: one["label"] for one in views.route_map(sample).overlay.layers if "began" in one for i in one["ids"]}
    assert {"iceOnRoad", "abruptDeceleration", "closeToGas"} <= set(marks.values())
    for index, episode in enumerate(sample.intervals.iter_rows(named=True)):
        if episode["fluent"] != "highSpeed":
            why = sample.why(episode["fluent"], *episode["args"], at=episode["start"] + timedelta(seconds=1))
            assert marks[index] in why.began_by


def test_the_workbench_sends_a_crowd_of_lines_only_the_detail_that_its_view_shows():
    seconds = np.arange(6000)
    places = {"lat": 50 + np.sin(seconds / 50) / 300, "lon": 10 + seconds / 2500}
    fixes = pl.DataFrame({"time": seconds, **places}).with_columns(vehicle=pl.lit("van"), speed_kmh=105.0)
    bench = views.explore(fleet.recognize(fixes), keep=False)
    [whole] = layer(bench.route_map(), "highSpeed")["paths"]

    def line_within(bounds):
        move = json.loads(bench.linked.status)["move"]
        bench.linked._on_message(None, {"kind": "viewport", "viewport": {"bounds": bounds}, "move": move}, None)
        return json.loads(bench.linked.beside)["overlay"]["layers"][0]["paths"][0]

    def pixels_off(path, degrees):
        one, other = (shapely.linestrings(np.reshape(each, (-1, 2))) for each in (path, whole))
        return shapely.hausdorff_distance(one, other) / (degrees / 360 * mercator.WORLD / 600)

    far, near = [[49.5, 10], [50.5, 12.4]], [[49.99, 11], [50.01, 11.05]]
    assert line_within(far) == whole
    bench.controls["speedLimit"].value = 91
    coarse = line_within(far)
    assert len(coarse) < len(whole) / 10 and pixels_off(coarse, 2.4) <= 0.5 < pixels_off(coarse, 0.05)
    assert pixels_off(line_within(near), 0.05) <= 0.5
    assert layer(bench.route_map(), "highSpeed")["paths"] == [whole]


def test_the_printed_map_has_legend_scale_and_credit(sample, tmp_path):
    shown = texts(views.save(views.route_map(sample, credit="Simulated", hide="route"), tmp_path / "a.svg"))
    assert {*sample.fluents, "station", "ice or snow", "10 km"} <= set(shown)
    assert "Simulated. Waters and borders: GSHHG. Towns: GeoNames, CC BY 4.0." in shown
    assert "route" not in shown


def test_the_scale_bar_is_true():
    svg = views.route_map(drives(), bounds=((59.99, 10), (60.01, 10.1))).to_svg(600)
    meters_per_pixel = 0.1 * 111_319.5 * 0.5 / 600
    assert ">1 km<" in svg
    assert float(re.search(r'id="scale" d="[^h]*h([\d.]+)', svg)[1]) == pytest.approx(
        1000 / meters_per_pixel, rel=0.002
    )


def test_no_line_crosses_a_silence():
    fixes = pl.concat([drives(lon=lon, start=NOON + timedelta(days=lon)).fixes for lon in (10, 11)])
    result = fleet.recognize(fixes.select("vehicle", "time", "lat", "lon", "speed_kmh"))
    assert [len(path) // 2 for path in layer(views.route_map(result), "route")["paths"]] == [7, 7]


def test_a_slow_trackers_route_is_one_line_beside_a_quick_ones():
    fixes = pl.concat([drive([50] * 40, 1, vehicle="quick"), drive([50] * 5, 900, vehicle="slow", headings=90)])
    assert len(layer(views.route_map(fleet.recognize(fixes)), "route")["paths"]) == 2


def test_a_route_across_the_date_line_stays_short():
    [path] = layer(views.route_map(drives(lon=179.99)), "route")["paths"]
    assert np.ptp(longitudes(path)) == pytest.approx(0.02)


def test_the_page_holds_all_it_needs(sample):
    page = views.route_map(sample).get_root().render()
    assert not re.search(r"<(script|link)[^>]* (src|href)=|url\(['\"]?http", page)


def test_without_positions_there_is_no_map():
    with pytest.raises(cerlab.CerlabError, match="needs positions"):
        views.route_map(oven(20, 40))


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("speeds", [(), (50,), (50, 50)], ids=["no fixes", "one fix", "no episodes"])
def test_every_view_accepts_an_empty_result(speeds, tmp_path):
    result = drives(speeds=speeds)
    assert "No episodes." in texts(views.save(views.timeline(result), tmp_path / "a.svg"))
    assert "highSpeed" not in texts(views.save(views.route_map(result), tmp_path / "b.svg"))
    bench = views.explore(result, baseline=result, folder=tmp_path)
    assert picture(bench.linked.to_svg()).data.startswith(b"\x89PNG")
    assert all(
        path.stat().st_size for suffix in (".html", ".csv", ".parquet", ".geojson") for path in bench.export(suffix)
    )
    assert views.sweep(result, speedLimit=[60, 70])["episodes"].sum() == 0


def test_big_data_is_thinned_for_display_but_exported_whole(tmp_path):
    step = np.arange(200_000)
    fixes = pl.DataFrame(
        {
            "vehicle": step // 2000,
            "time": pl.Series(step % 2000 * 10**7).cast(pl.Datetime("us", "UTC")),
            "lat": 50 + step // 2000 / 20,
            "lon": 10 + step % 2000 / 300,
            "speed_kmh": np.where(step % 10 < 5, 95.0, 85.0),
        }
    )
    result = fleet.recognize(fixes)
    figure = views.route_map(result)
    assert len(figure.get_root().render()) < 3_200_000
    small_print = " ".join(texts(views.save(figure, tmp_path / "a.svg")))
    assert "Routes show 1 in 3 of 200,000 fixes" in small_print and "2,000 of 20,000 episodes" in small_print
    assert pl.read_csv(views.save(result, tmp_path / "a.csv")).height == 20_000


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
def test_the_real_envirocar_file_gives_a_timeline_and_a_map(tmp_path):
    fixes = fleet.read_gps(real_data("gps/envirocar/envirocar_points.csv"))
    result = fleet.recognize(fixes, stations=fleet.read_places(real_data("stations/Tankstellen.csv")))
    figure, count = views.route_map(result), result["highSpeed"].height
    assert 0 < count == len(bars(views.timeline(result))) == len(set(layer(figure, "highSpeed")["ids"]))
    assert 0 < len(layer(figure, "station")["paths"]) <= ground.MAX_STATIONS
    assert views.save(figure, tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
