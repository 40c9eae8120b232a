import csv
import json
import re

import altair as alt
import polars as pl
import pytest

import cerlab
from cerlab import views
from cerlab.views import display
from cerlab.views.rendering import svg_size
from tests.views.cases import NAMES, drives, oven


@pytest.mark.parametrize("view", [views.timeline, views.route_map])
def test_figures_come_out_at_the_printed_width_with_type_of_the_same_size(view, sample, tmp_path):
    png, svg, pdf = (views.save(view(sample), tmp_path / f"a.{kind}", width="85mm") for kind in ("png", "svg", "pdf"))
    assert int.from_bytes(png.read_bytes()[16:20]) == pytest.approx(85 / 25.4 * 300, abs=1)
    assert 'width="240.94pt"' in svg.read_text(encoding="utf-8")
    assert svg_size(svg.read_text(encoding="utf-8"))[0] == pytest.approx(85 / 25.4 * 96, rel=0.02)
    assert float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", pdf.read_bytes())[1]) == pytest.approx(240.94, abs=0.1)


def test_any_altair_chart_is_saved_whatever_its_rows(tmp_path):
    chart = alt.Chart(pl.DataFrame({"x": range(6000)})).mark_bar().encode(x=alt.X("x", bin=True), y="count()")
    assert svg_size(views.save(chart & chart, tmp_path / "a.svg", width="5in").read_text())[0] == pytest.approx(
        480, abs=3
    )


def test_tables_hold_every_episode(sample, tmp_path):
    parquet = pl.read_parquet(views.save(sample, tmp_path / "a.parquet"))
    text = pl.read_csv(views.save(sample, tmp_path / "a.csv"), try_parse_dates=True)
    expected = sample.intervals.select("fluent", pl.col("args").list.first(), "start", "end").rows()
    for table in (parquet, text):
        assert set(table.select("fluent", "vehicle", "start", "end").rows()) == set(expected)
    assert text["duration_s"].sum() == parquet["duration"].sum().total_seconds()


def test_geojson_follows_the_fixes(tmp_path):
    [feature] = json.loads(views.save(drives(), tmp_path / "a.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [pytest.approx([10 + i / 300, 50]) for i in (2, 3, 4, 5)]
    assert feature["properties"]["start"] == "2025-01-15T12:00:00+00:00"


def test_csv_cells_are_never_formulas(tmp_path):
    path = views.save(drives([*NAMES, "@a", "-5", "+cmd"]), tmp_path / "a.csv")
    names = {row["vehicle"] for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines())}
    assert names == {*NAMES, "'=1+1", "'@a", "-5", "'+cmd"} - {"=1+1"}


def test_the_report_has_parameters_episodes_and_rules(tmp_path):
    page = views.save(oven(20, 40, 20, limit=35), tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<td>limit</td><td>Limit</td><td>35</td><td>°C</td>" in page
    assert "<td>hot</td><td>oven</td><td>true</td><td>11</td><td>21</td>" in page
    assert "C =&lt; L" in page


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("a.jpg", {}, ".png, .svg"), ("a.png", {"width": 85}, "with its unit"), ("a.png", {"dpi": 10**5}, "dpi")],
)
def test_a_refused_export_leaves_the_old_file(name, options, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(cerlab.CerlabError, match=message):
        views.save(views.timeline(oven(40)), tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "old"


def test_the_chart_libraries_are_bundled_once_where_they_can_be_kept(tmp_path, monkeypatch):
    bundles = iter(["first ü", "second"])
    monkeypatch.setattr(display.vl_convert, "javascript_bundle", lambda _: next(bundles))
    assert display._vega_libraries(tmp_path) == display._vega_libraries(tmp_path) == "first ü"
    (tmp_path / "no folder").touch()
    assert display._vega_libraries(tmp_path / "no folder") == "second"
