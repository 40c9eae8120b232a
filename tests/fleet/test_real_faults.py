"""Real trackers' faults, each against what the same file's other columns say."""

import pytest

from cerlab import fleet
from tests.fleet.test_real_drives import read


def without_readings(fixes):
    return fixes.drop("speed_kmh", "heading_deg", strict=False)


# Twelve-second means miss the short bursts over 50.
@pytest.mark.parametrize(("kind", "speeding_km"), [(lambda fixes: fixes, 13), (without_readings, 11)])
def test_a_position_that_is_renewed_every_twelve_seconds(kind, speeding_km):
    fixes = read(fleet.read_gps, "gps/shapes/twizy_T1_07_01_2021.csv", day_first=False)
    result = fleet.recognize(kind(fixes), params={"speedLimit": 50})
    assert result.fixes["step_m"].sum() == pytest.approx(38_000, rel=0.05)
    assert result["highSpeed"]["distance_km"].sum() == pytest.approx(speeding_km, rel=0.1)
    assert result["highSpeed"]["top_speed_kmh"].max() == pytest.approx(79, rel=0.06)
    assert len(result.inputs["signalLost"]) == 1
    assert result["dangerousDriving"].is_empty()


def test_a_files_own_limits_are_pointed_out_and_count_once_renamed():
    fixes = read(fleet.read_gps, "gps/shapes/twizy_T1_07_01_2021.csv", day_first=False)
    assert "'SpeedLimit' is not taken as the speed limit" in fleet.recognize(fixes).notes[0]
    result = fleet.recognize(fixes.rename({"SpeedLimit": "speedLimit"}))
    assert len(result["highSpeed"]) and set(result["highSpeed"]["limit_kmh"]) <= set(fixes["SpeedLimit"])


def test_a_motorway_drive_with_four_decimals_and_uneven_times():
    result = fleet.recognize(without_readings(read(fleet.read_gps, "gps/shapes/envirocar_2013_track.json")))
    assert result["dangerousDriving"].is_empty()
    assert result["highSpeed"]["top_speed_kmh"].max() == pytest.approx(165, rel=0.05)


def test_a_bus_does_not_do_175():
    fixes = read(fleet.read_gps, "gps/capmetro/2016-03-22.csv")
    result = fleet.recognize(fixes)
    vehicle, time = fixes.top_k(1, by="speed_kmh").select("vehicle", "time").row(0)
    speed, reason = result.fixes.filter(vehicle=vehicle, time=time).select("speed_kmh", "set_aside").row(0)
    assert (speed, reason) == (pytest.approx(98, abs=2), "wrong speed")
    assert result["highSpeed"]["top_speed_kmh"].max() < 112


def test_envirocars_wild_bearings_are_no_cornering():
    fixes = read(fleet.read_gps, "gps/envirocar/envirocar_points.csv")
    result = fleet.recognize(fixes)
    wild = fixes.filter(
        fixes["heading_deg"].round().is_in([178.0, 179.0]) & (fixes["heading_deg"].shift(-1).round() == 21)
    )
    assert result.fixes.join(wild, on=["vehicle", "time"])["set_aside"].to_list() == ["wrong heading"]
    assert not ((result.inputs["abruptCornering"]["time"] - wild["time"][0]).dt.total_seconds().abs() < 30).any()
