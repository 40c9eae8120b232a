"""The defaults on public files."""

import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab.ontology import Barrier, Mapping, Ontology, Sensor, Watch
from tests.needs import ROOT, real_data
from tests.ontology.plants import ALL_EPISODES
from tests.test_docs import examples

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")


def recognize(rows, sensors, kind="Inlet", **options):
    return Ontology.read().with_plant("works", Barrier("stage", kind, sensors)).recognize(Mapping(rows, **options))


def read(name):
    return cerlab.read_table(real_data(f"wastewater/{name}"))


def bsm1(weather, unit, first_row=0):
    rows = pl.read_csv(real_data(f"wastewater/bsm1/{weather}influent.csv"), has_header=False, infer_schema=False)
    rows = rows.select(time=pl.int_range(pl.len()) + 1, q=pl.nth(15))[first_row:]
    return recognize(rows, {"q": Sensor("flow", unit=unit)}, time_unit="15m")["HeavyRainfall"]


@pytest.mark.parametrize("first_row", [0, 48, 480])  # At midnight, at noon, and with a weekend.
def test_bsm1_has_one_storm_in_its_rain_file_and_none_in_the_dry_one(first_row):
    assert bsm1("dry", "m3/d", first_row).is_empty()
    (bounds,) = bsm1("rain", "1000 m3/d", first_row).select("start", "end").rows()
    assert bounds == pytest.approx((805, 1001), abs=8)


def test_wwdata_has_its_storm_of_27_january_and_a_dead_probe():
    result = recognize(read("wwdata/201301.txt"), {"Flow_total": "flow", "Cond_line2": "conductivity"})
    assert result["HeavyRainfall"]["start"].dt.day().to_list() == [9, 11, 27, 29]
    assert "28,741 m3/h" in str(result.why("HeavyRainfall", at="2013-01-27 15:20"))
    assert result.readings.filter(signal="Cond_line2", value=0).is_empty()
    assert (result.rejected["value"].cast(float) == 0).sum() == 2434
    assert result["DeadSensor"].select("sensor", "start", "end").row(-1) == (
        "Cond_line2",
        datetime(2013, 1, 23, 15),
        datetime(2013, 1, 27, 6, 30),
    )


def test_kwb_flow_is_converted_and_shows_no_storm():
    result = recognize(read("kwb/example_NIVUS_PCM4.TXT"), {"Durchfluss [l/s]": "flow"})
    assert round(result.readings["value"].max(), 2) == 24.06 and result["HeavyRainfall"].is_empty()


def test_most_storms_at_the_danish_plant_had_rain():
    storms, weather = recognize(read("dhi/wwtp.csv"), {"flow": "flow"})["HeavyRainfall"], read("dhi/dmi.csv")
    spans = storms.select(pl.col("start") - pl.duration(hours=6), "end").rows()
    rain = np.array([weather.filter(pl.col("time").is_between(*span))["acc_precip"].sum() for span in spans])
    assert len(rain) > 100 and (rain >= 1).mean() > 0.8


def test_canary_has_one_long_fault_and_its_lone_spikes_are_none():
    result = recognize(read("canary/Tutorial_Station_B.csv"), {"B_PLNT_TURB_VAL": "turbidity"}, "Filter")
    assert result["PlantFault"]["start"].dt.to_string("%m-%d").to_list() == ["03-14", "05-01"]
    assert result["DeadSensor"]["start"].dt.to_string("%m-%d").to_list() == ["04-01"]


@pytest.mark.parametrize(
    ("files", "kind", "sensors", "step"),
    [
        (["wwdata/201301.txt"], "Inlet", {"Flow_total": "flow", "Cond_line2": "conductivity"}, "4d"),
        (["dhi/wwtp.csv", "dhi/dmi.csv"], "Inlet", {"flow": "flow", "acc_precip": "rainfall"}, "70d"),
        (["canary/Tutorial_Station_B.csv"], "Filter", {"B_PLNT_TURB_VAL": "turbidity"}, "15d"),
    ],
)
def test_a_watch_ends_as_its_batch_run(files, kind, sensors, step, tmp_path):
    plant, mappings = (
        Ontology.read().with_plant("P", Barrier("stage", kind, sensors)),
        [*map(Mapping, map(read, files))],
    )
    watch, batch = plant.watch(ALL_EPISODES, mappings), plant.alerts(ALL_EPISODES, mappings)
    assert len(list(watch.replay(step))) >= batch.height > 2
    watch.save(tmp_path / "watch")
    assert Watch.load(tmp_path / "watch").alerts.equals(batch)


MANUAL = (ROOT / "docs" / "plants.md").read_text(encoding="utf-8")
IMPORTS = [line for line in examples(MANUAL)[0].splitlines() if line.startswith(("import ", "from "))]
SHOWN = {
    "wwdata": {"HeavyRainfall", "DeadSensor", "SilentSensor", "SpikingSensor", "StuckSensor"},
    "dhi": {"HeavyRainfall", "SilentSensor", "StuckSensor"},
    "bsm1": {"HeavyRainfall"},
    "pileaute": {"FlaggedSensor"},
    "canary": {"PlantFault", "DeadSensor", "DriftingSensor"},
    "gecco2018": {"PhDrop", "SilentSensor", "DeadSensor"},
    "NIVUS": set(),
    "Ori_MLog": {"OutOfRangeSensor"},
}


@pytest.mark.parametrize("name", SHOWN)
def test_the_manual_goes_from_each_file_to_a_figure_in_ten_lines(name, monkeypatch):
    (example,) = [own for own in re.findall(r"^```py\n(.*?)^```", MANUAL, re.S | re.M) if name in own]
    *lines, figure = IMPORTS + example.splitlines()
    monkeypatch.chdir(real_data("wastewater"))
    exec("\n".join([*lines, f"figure = {figure}"]), names := {})
    assert len(lines) < 10 and names["figure"].to_dict()["vconcat"]
    assert set(names["result"].intervals["fluent"]) == SHOWN[name]
