"""Zones and the visits to them, on the map, in the timeline and in the report."""

import numpy as np
import polars as pl
import pytest
import shapely
from bs4 import BeautifulSoup

from cerlab import fleet, views
from cerlab.views.lanes import MAX_ROWS
from cerlab.views.maps import backdrop
from tests.fleet.drives import drive
from tests.fleet.test_in_space import zones


@pytest.fixture(scope="module")
def town():
    """Each van speeds once, past the school. It also visits the two halves of the market."""
    vans = pl.concat(drive([36] * 40, 10, vehicle=f"van {number}") for number in range(MAX_ROWS))
    bands = zones(("school", 30, 250, 550), ("market", None, 750, 950), ("market", None, 1250, 1450))
    return fleet.recognize(vans, zones=bands)


def test_visits_hide_neither_the_offenses_in_a_zone_nor_its_outline(town):
    visits, offenses = (layer for layer in views.route_map(town).overlay.layers if "width" in layer)
    assert (visits["label"], offenses["label"]) == ("inZone", "highSpeed") and visits["opacity"] < 0.3


def test_visits_do_not_crowd_offenses_out_of_the_timeline(town):
    assert [bar["label"] for bar in views.timeline(town).data["values"]] == ["highSpeed"] * MAX_ROWS


def test_a_zone_across_the_180th_meridian_has_no_edge_there():
    halves = shapely.MultiPolygon([shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179, -16)])
    ground = views.route_map(pl.DataFrame({"zone": ["reef"], "geometry": [halves.wkb]})).ground
    layers = backdrop.for_print(ground.features, ground.box.grown(1000), ground.box.width / 640).layers
    [[ring]] = [layer["paths"] for layer in layers if layer["label"] == "zone" and "fill" in layer]
    assert np.ptp(ring[::2]) == pytest.approx(ground.box.width, abs=1)


def test_the_report_has_the_limits_of_the_zones_and_the_table_of_the_hotspots(town, tmp_path):
    path = views.report(town, tmp_path / "a.html", figures=[views.hotspots(town)])
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")

    def cells(before):
        return [[cell.get_text() for cell in row] for row in before.find_next("table").find_all("tr")]

    assert cells(page.find("h2", string="Zones"))[1:] == [["school", "30.0"], ["market", ""]]
    header, first = cells(page.find("img", alt="Map"))
    assert dict(zip(header, first, strict=True))["episodes"] == str(MAX_ROWS)


def test_the_workbench_folds_all_but_the_first_of_many_notes():
    sparse = fleet.recognize(drive([36] * 9, 60), zones=zones(("school", 30, 90_000, 91_000)))
    summary = BeautifulSoup(views.explore(sparse).summary.value, "html.parser")
    first, *others = sparse.notes
    folded = summary.find("details").find("div").extract().get_text()
    assert first in summary.get_text() and all(note in folded for note in others)
