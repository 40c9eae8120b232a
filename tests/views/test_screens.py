"""Exports have what is on screen."""

import base64
import io
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from bs4 import BeautifulSoup

import cerlab
from cerlab import fleet, views
from cerlab.views import signals
from tests.fleet.drives import drive
from tests.views.cases import HOT, NOON, bars, drives, home, layer, news, oven, plant, texts

HOUR = ("2025-01-15 07:00", "2025-01-15 08:00")
DAY = (20, 35, 20, 35, 50, 20, 50, 20)


def read_report(path):
    """A report's page, and the table that it offers for download."""
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")
    download = page.find("a", download="episodes.csv")["href"].partition(",")[2]
    return page, pl.read_csv(io.BytesIO(base64.b64decode(download)), try_parse_dates=True)


def rows_under(page, heading):
    table = page.find("h2", string=heading).find_next("table")
    return [[cell.get_text() for cell in row] for row in table.find_all("tr")[1:]]


def test_the_axis_names_the_dates_that_are_shown(tmp_path):
    times = [datetime(2018, 9, 23, 9, tzinfo=UTC), *(datetime(2020, 3, 25, hour, tzinfo=UTC) for hour in (9, 10))]
    frame, between = pl.DataFrame({"time": times, "flow": 1.0}), ("2020-03-25 08:30", "2020-03-26 03:00")
    bench = views.explore(cerlab.recognize(cerlab.Rules("high when flow > 0."), cerlab.signals(frame)))
    bench.linked.viewport = {"zoom": list(bench.linked.episodes.axis.locate_stretch(between))}
    for figure in (views.timeline(frame, between=between), signals.shaded(frame, between=between), bench.timeline()):
        shown = texts(views.save(figure, tmp_path / "a.svg"))
        assert {"25 Mar 2020", "26 Mar"} <= set(shown) and "2018" not in " ".join(shown)


def test_a_filtered_report_has_only_what_passes_and_names_filter_parameters_and_baseline(sample, tmp_path):
    bench = views.explore(sample, entities="van-02", between=HOUR, folder=tmp_path)
    bench.pin()
    bench.set(speedLimit=70)
    page, table = read_report(bench.export(".html")[0])
    low, high = (datetime.fromisoformat(f"{edge}Z") for edge in HOUR)
    speeding = bench.result["highSpeed"].filter(pl.col("start") <= high, pl.col("end") >= low, vehicle="van-02")
    assert 0 < speeding.height < bench.result["highSpeed"].filter(vehicle="van-02").height
    assert table.filter(fluent="highSpeed")["start"].to_list() == speeding["start"].to_list()
    assert set(table["vehicle"]) == {"van-02"} and table.height == len(bars(bench.timeline()))
    assert f"{speeding.height} of highSpeed (" in page.p.get_text()
    text = page.get_text()
    assert "Entities: van-02" in text and "Times: 2025-01-15 07:00:00 UTC to 2025-01-15 08:00:00 UTC" in text
    assert "Baseline: the result with speedLimit = 90 km/h" in text
    assert ["speedLimit", "Speed limit", "70", "km/h", "90"] in rows_under(page, "Parameters")
    [[_, who, count, *_, driven, hours, _]] = rows_under(page, "highSpeed per 100 km")
    assert (who, int(count)) == ("van-02", speeding.height) and hours <= "1:00" and float(driven) < 130


def test_a_summary_of_some_vehicles_and_times_counts_only_those():
    result = drives(["a", "b"], speeds=[80, 95, 80] * 4, start=NOON)
    part = result.summary(vehicles=["b"], between=(NOON + timedelta(seconds=30), NOON + timedelta(seconds=90)))
    assert part.select("vehicle", "observed", "highSpeed_count").rows() == [("b", timedelta(seconds=60), 2)]
    assert result.summary(between=("2030-01-01", "2030-01-02")).is_empty()
    with pytest.raises(cerlab.CerlabError, match="no vehicle 'c'"):
        result.summary(vehicles=["c"])


def test_a_report_of_a_stretch_with_nothing_in_it(sample, tmp_path):
    bench = views.explore(sample, between=("2030-01-01", "2030-01-02"), folder=tmp_path)
    page, table = read_report(bench.export(".html")[0])
    assert table.is_empty() and "vehicle" in table.columns and "highSpeed" in page.p.get_text()


@pytest.mark.parametrize("engine", [plant, home, news])
def test_every_engine_exports_the_episodes_on_screen_with_their_measures(engine, tmp_path):
    result = engine()
    fluent = result.intervals["fluent"][0]
    bench = views.explore(result, fluents=fluent, folder=tmp_path)
    table = pl.read_parquet(bench.export(".parquet")[0])
    assert table.drop("fluent", "value").equals(result[fluent].drop("value"))
    page, listed = read_report(bench.export(".html")[0])
    assert listed.height == table.height and f"Fluents: {fluent}" in page.get_text()
    assert len(page.find_all("figure")) == 1 + bool(bench.linked.pane)
    assert pl.read_csv(views.save(result, tmp_path / "all.csv")).height == result.intervals.height


def test_tables_have_the_changes_and_lost_episodes_and_derived_events_on_screen(tmp_path):
    rules = HOT + "happensAt(peak(U), T) :- happensAt(reading(U, C), T), C > 45."
    bench = views.explore(oven(*DAY).rerun(rules=rules), between=(0, 55), folder=tmp_path)
    bench.pin()
    bench.set(limit=40)
    table = pl.read_csv(bench.export(".csv")[0])
    assert sorted(table.select("start", "end", "fluent", "unit", "change").rows()) == [
        (11, 21, "hot", "oven", "lost"),
        (40, 40, "peak", "oven", None),
        (41, 51, "hot", "oven", "changed"),
    ]


def test_geojson_follows_the_filters_and_the_baseline(tmp_path):
    bench = views.explore(drives(["a", "b"]), entities="b", folder=tmp_path)
    bench.pin()
    bench.set(speedLimit=120)
    [feature] = json.loads(bench.export(".geojson")[0].read_text())["features"]
    assert (feature["properties"]["vehicle"], feature["properties"]["change"]) == ("b", "lost")
    assert {lat for _, lat in feature["geometry"]["coordinates"]} == {50.005}


def test_the_selection_is_highlighted_and_explained(tmp_path):
    bench = views.explore(drives(["a", "b"]), folder=tmp_path)
    assert 'class="selected"' not in bench.route_map().to_svg()
    bench.select("highSpeed", "b", at=NOON + timedelta(seconds=5))
    assert [bar["row"] for bar in bars(bench.timeline()) if bar["picked"]] == ["b"]
    _, printed_map, signal = bench.export(".svg")
    assert printed_map.read_text().count('class="selected"') == 1 and "90" in texts(signal)
    page, _ = read_report(bench.export(".html")[0])
    assert "highSpeed(b)" in page.find("h2", string="The selected episode").find_next("div").get_text()


def test_on_the_map_an_episode_ends_where_the_shown_route_does():
    result = drives(speeds=[95] * 12, start=NOON)
    figure = views.route_map(result, between=(NOON + timedelta(seconds=25), NOON + timedelta(seconds=75)))
    [route], [episode] = layer(figure, "route")["paths"], layer(figure, "highSpeed")["paths"]
    assert episode == route and len(route) == 2 * 5
    assert not any(one.get("began") for one in figure.overlay.layers)


def test_a_failed_export_is_shown_in_place_of_the_last_and_writes_nothing(tmp_path):
    bench = views.explore(oven(*DAY), folder=tmp_path)
    controls, outcome = bench.tabs.pages["Export"].children
    _, width, button = controls.children
    button.click()
    assert "Saved" in outcome.value
    before, width.value = set(tmp_path.iterdir()), "wide"
    button.click()
    assert "The export failed. width= needs" in outcome.value and "Saved" not in outcome.value
    assert set(tmp_path.iterdir()) == before and bench.message.value == ""


@pytest.mark.parametrize("name", ["fluent", "args", "change", "duration_s", "value", "row", "geometry"])
def test_an_argument_with_the_name_of_one_of_our_columns_is_kept(name, tmp_path):
    times = [NOON + timedelta(seconds=10 * step) for step in range(len(DAY))]
    result = cerlab.recognize(cerlab.Rules(HOT), {"reading": pl.DataFrame({name: "oven", "c": DAY, "time": times})})
    for what in (result, views.explore(result, baseline=result.rerun({"limit": 40}))):
        table = pl.read_csv(views.save(what, tmp_path / "a.csv"))
        assert table[:, :2].unique().rows() == [("hot", "oven")] and table.columns[1].startswith(name)
        assert table.height == 3 and table[0, 5] == 10


def test_a_misspelt_entry_to_hide_is_refused(sample):
    for view in (views.route_map, views.hotspots):
        with pytest.raises(cerlab.CerlabError, match=r"hide= names 'staton'.*Did you mean 'station'"):
            view(sample, hide=["route", "staton"])
    absent = ["dangerousDriving", "river", "abruptCornering"]
    assert views.route_map(drives(), hide=absent).hidden == absent


def test_the_counts_do_not_give_as_none_what_could_not_be_judged():
    fixes = pl.concat([drive([80] * 5, 1, vehicle="dense"), drive([80] * 5, 60, vehicle="sparse")])
    bench = views.explore(fleet.recognize(fixes), entities="dense")
    assert "0 dangerousDriving  ·  reFuelOpportunity could not be judged" in bench.summary.value
    bench.filter(entities="sparse")
    assert "0 highSpeed  ·  dangerousDriving and reFuelOpportunity could not be judged" in bench.summary.value
    bench.set(speedLimit=70)
    assert "1 highSpeed  ·  dangerousDriving and reFuelOpportunity could not be judged" in bench.summary.value


def test_a_plants_report_does_not_count_as_none_what_could_not_be_judged(tmp_path):
    whole, _ = read_report(views.report(plant(), tmp_path / "a.html"))
    inlet, _ = read_report(views.report(views.explore(plant(), entities="influent"), tmp_path / "a.html"))
    assert "1 of HeavyRainfall" in whole.p.get_text() and "could not be judged" not in whole.p.get_text()
    assert "1 of HeavyRainfall" in inlet.p.get_text() and "PlantFault could not be judged" in inlet.p.get_text()


def test_a_report_has_the_scores_of_a_workbench_with_labels(tmp_path):
    result = oven(*DAY)
    labels = result["hot"].head(1)
    bench = views.explore(result, labels=labels, overlap=0.5, folder=tmp_path)
    page, _ = read_report(bench.export(".html")[0])
    [row] = rows_under(page, "Scores against the labels")
    assert row[:7] == ["hot", "1", "3", "1", "0.33", "1.0", "0.5"] and "an overlap of 0.5" in page.get_text()
    assert "Scores against" not in views.report(result, tmp_path / "bare.html").read_text("utf-8")


def test_an_exported_table_names_the_station_of_each_place(sample, tmp_path):
    for what in (sample, views.explore(sample, folder=tmp_path)):
        table = pl.read_csv(views.save(what, tmp_path / "episodes.csv"))
        names = sample.stations["name"].gather(table["place"])
        assert names.count() and table["place_name"].to_list() == names.to_list()
    assert "place_name" not in sample["highSpeed"].columns
