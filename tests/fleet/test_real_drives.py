import warnings

import polars as pl
import pytest

from cerlab import CerlabWarning, fleet
from tests.fleet.drives import drive
from tests.needs import real_data


def read(reader, path, **hints):
    with warnings.catch_warnings(action="ignore", category=CerlabWarning):
        return reader(real_data(path), **hints)


def test_envirocar_speeds_calmly_and_has_no_fuel_level():
    fixes = read(fleet.read_gps, "gps/envirocar/envirocar_points.csv")
    result = fleet.recognize(fixes, stations=read(fleet.read_places, "stations/Tankstellen.csv"))
    speeding = result["highSpeed"]
    assert speeding["top_speed_kmh"].max() == pytest.approx(135.37, abs=0.01)
    assert speeding["top_speed_kmh"].min() > 90
    # A vehicle's tracks lie months apart, and no episode spans the gap.
    assert speeding["duration"].dt.total_minutes().max() < 20
    assert result["dangerousDriving"].is_empty() and result["reFuelOpportunity"].is_empty()
    assert any(note.startswith("dangerousDriving is empty") and "calm" in note for note in result.notes)
    assert any(note.startswith("reFuelOpportunity is empty") and "no fuel level" in note for note in result.notes)


def test_driveplotr_is_dangerous_over_50():
    result = fleet.recognize(read(fleet.read_gps, "gps/driveplotr/nds_data.csv"), params={"speedLimit": 50})
    assert len(result["dangerousDriving"]) >= 3
    assert result["highSpeed"]["top_speed_kmh"].max() == pytest.approx(84.47 * 1.609344, abs=0.02)


@pytest.mark.parametrize("path", ["gps/capmetro/2016-03-22.csv", "gps/shapes/liverpool_route14_outbound.csv"])
def test_sparse_buses_give_no_maneuvers(path):
    inputs = fleet.recognize(read(fleet.read_gps, path)).inputs
    assert len(inputs["moving"]) > 1000
    assert [name for name in inputs.names if name.startswith("abrupt") and len(inputs[name])] == []


def test_positions_that_change_every_twelve_seconds_give_no_cornering_at_speed():
    fixes = read(fleet.read_gps, "gps/shapes/twizy_T1_07_01_2021.csv", day_first=False)
    result = fleet.recognize(fixes, params={"speedLimit": 50})
    assert len(result["highSpeed"]) > 0
    assert result.inputs["abruptCornering"].is_empty()


@pytest.mark.parametrize("path", ["gps/driveplotr/nds_data.csv", "gps/envirocar/envirocar_points.csv"])
def test_speeds_from_positions_agree_with_the_trackers(path):
    fixes = read(fleet.read_gps, path)
    derived = fleet.recognize(fixes.drop("speed_kmh", "heading_deg")).fixes
    assert (derived["speed_kmh"] - fixes["speed_kmh"]).abs().median() < 2.5


def test_fixes_outside_the_weathers_times_are_unknown_and_counted():
    weather = read(fleet.read_weather, "weather/gfs.t12z.pgrbf120.2p5deg.grib2")
    result = fleet.recognize(read(fleet.read_gps, "gps/envirocar/envirocar_points.csv"), weather=weather)
    assert result.inputs["iceOnRoad"].is_empty()
    assert any("unknown at 4,490 of 4,490 fixes" in note for note in result.notes)


@pytest.mark.parametrize(("place", "icy"), [((42.5, -95), True), ((42.5, -92.5), True), ((52.5, 7.5), False)])
def test_speeding_in_gfs_snow_is_dangerous(place, icy):
    weather = read(fleet.read_weather, "weather/gfs.t12z.pgrbf120.2p5deg.grib2")
    fixes = drive([100] * 3, start=place).with_columns(pl.col("time").dt.replace(year=2011))
    assert len(fleet.recognize(fixes, weather=weather)["dangerousDriving"]) == icy
