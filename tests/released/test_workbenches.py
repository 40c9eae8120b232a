"""Work that a release has kept comes back, and so the digests of statements and data never change."""

import shutil
from pathlib import Path

import pytest

from tests.views.cases import HOT
from tests.views.kept import Kernel

STORED = Path(__file__).with_name("workbenches") / "version-1"


@pytest.fixture
def restored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "workbenches/trips")
    (tmp_path / "kiln.csv").write_text("time,heat,name\n1,50,kiln\n5,10,kiln\n")
    kernel = Kernel(tmp_path, monkeypatch)

    def restore(cell, made):
        bench = kernel.explore(made, cell=cell)
        assert bench.keeper.trouble.value == ""
        return bench

    return restore


def test_rules_a_draft_and_a_baseline(restored):
    bench = restored("rules", "oven(20, 35, 50, 20)")
    assert bench.result.text == HOT.replace("C > L", "C > L + 1") and bench.editor.value.endswith("% more")
    assert (bench.params, bench.baseline.params, bench.baseline.text) == ({"limit": 40}, {"limit": 30}, HOT)


def test_a_fleet_a_plant_and_a_home(restored):
    fleet = restored("fleet", "vans()")
    assert (fleet.params["speedLimit"], fleet.settings["entities"]) == (96, ["van-2"])
    assert "Times: 2025-01-15 12:00:00 UTC to 2025-01-15 12:00:25 UTC" in fleet.caption()
    assert restored("plant", "plant()").params["AcidicReading"] == 5
    home = restored("home", "home()")
    assert (home.params["k"], home.settings["fluents"]) == (2, ["tea"])


def test_an_opened_file(restored):
    bench = restored("oven", "oven(20, 35)")
    assert (bench.params, bench.result.intervals["args"].to_list()) == ({"limit": 40}, [["kiln"]])
