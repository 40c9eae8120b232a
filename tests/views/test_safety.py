"""The ranking per 100 km, alone and in a report."""

import polars as pl
import pytest
from bs4 import BeautifulSoup
from scipy.stats import chi2

from cerlab import fleet, views
from cerlab.core.errors import DataError
from tests.fleet.drives import drive

BURST = [72] * 45 + [108] * 5


@pytest.fixture(scope="module")
def shift():
    """Ann speeds four times in 42 km and Bo once in 40 km. The newcomer does so once, in 2 km."""
    drives = {"Ann": BURST * 4, "Bo": BURST + [72] * 150, "<b>New</b>": [72] * 4 + [108] * 3 + [72] * 3}
    return fleet.recognize(
        pl.concat(drive(speeds, 10, vehicle=name[-2], Driver=name) for name, speeds in drives.items())
    )


def test_two_kilometers_cannot_top_the_ranking(shift):
    table = views.ranking(shift, "highSpeed")
    assert table.select("rank", "Driver", "episodes").rows() == [(1, "Ann", 4), (2, "Bo", 1), (None, "<b>New</b>", 1)]
    assert table["per_100km"].arg_max() == 2
    assert table["remark"].to_list() == [None, None, "too little driving: under 20 km"]
    assert views.ranking(shift, "highSpeed", min_km=0)["Driver"][0] == "<b>New</b>"


def test_the_range_is_poissons(shift):
    ann = views.ranking(shift, "highSpeed").row(0, named=True)
    exact = chi2.ppf([0.025, 0.975], [8, 10]) / 2 * 100 / ann["judged_km"]
    assert [ann["low"], ann["high"]] == pytest.approx(exact, rel=0.02)


def test_what_could_not_be_judged_has_no_rank(shift):
    table = views.ranking(shift, "reFuelOpportunity", by="vehicle")
    assert set(table.select("rank", "per_100km", "high", "remark").rows()) == {
        (None, None, None, "could not be judged")
    }


def test_the_report_shows_each_drivers_exposure(shift, tmp_path):
    chart = views.timeline(shift)
    page = BeautifulSoup(views.report(shift, tmp_path / "a.html", figures=[chart]).read_text("utf-8"), "html.parser")
    table = page.find("h2", string="highSpeed per 100 km").find_next("table")
    last = [cell.get_text() for cell in table.find_all("tr")[-1]]
    assert last == [
        "",
        "<b>New</b>",
        "1",
        "47.6",
        "0.6 to 264.9",
        "2.1",
        "2.1",
        "0:02",
        "too little driving: under 20 km",
    ]
    assert page.find("b") is None
    assert page.p.get_text().endswith("reFuelOpportunity could not be judged.")


def test_bad_arguments(shift, tmp_path):
    with pytest.raises(DataError, match="Did you mean 'highSpeed'"):
        views.report(shift, tmp_path / "a.html", rank=["highspeed"])
    with pytest.raises(DataError, match="min_km"):
        views.ranking(shift, "highSpeed", min_km="far")
    with pytest.raises(DataError, match="needs the result of"):
        views.ranking(shift.fixes, "highSpeed")
