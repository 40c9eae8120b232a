"""Explanations give the number that decided a derived event."""

import polars as pl
import pytest

from cerlab import fleet
from tests.fleet.drives import IDLING, METERS_PER_DEGREE, at, drive
from tests.fleet.test_faults import frozen_for

BRAKING = drive([130] * 8 + [116.32] * 8, step=1)  # 13.68 km/h in a second is 3.8 m/s².


def test_a_maneuver_is_set_against_its_threshold():
    result = fleet.recognize(BRAKING)
    told = result.why("dangerousDriving", "a", at=at(10))
    assert "braking was 3.8 m/s², above hardBraking, 3 m/s²" in str(told)
    assert ("braking (m/s²)", 3) in [(signal.label, signal.threshold) for signal in told.signals]
    gentler = result.rerun({"hardBraking": 4}).why_not("dangerousDriving", "a", at=at(10))
    assert "its hardest braking was 3.8 m/s², not above hardBraking, 4 m/s²" in str(gentler)


def test_a_number_has_the_decimals_that_tell_it_from_its_threshold():
    result = fleet.recognize(drive([130] * 8 + [119.056] * 8, step=1))
    assert "braking was 3.04 m/s², above" in str(result.why("dangerousDriving", "a", at=at(10)))


def test_a_count_names_the_maneuvers_in_it():
    result = fleet.recognize(BRAKING, rules="rough when count(abruptDeceleration, 5m) >= 1.")
    assert "abruptDeceleration at 12:00:07: braking was 3.8 m/s²" in str(result.why("rough", "a", at=at(10)))


@pytest.mark.parametrize(("name", "called"), [("Northgate", "Northgate"), (None, "at 50.00562, 8.00000")])
def test_a_station_has_its_name_and_distance(name, called):
    stations = pl.DataFrame({"name": ["Far", name], "lat": [51.0, 50 + 625 / METERS_PER_DEGREE], "lon": 8.0})
    result = fleet.recognize(drive([108] * 8, fuel_l=5.0), stations=stations)  # A fix every 150 m.
    told = str(result.why("reFuelOpportunity", "a", at=at(20)))
    assert f"the nearest station, {called}, was 175 m away, within stationRadius, 300 m" in told


def test_a_stop_has_its_speed_and_a_silence_its_length():
    fixes = drive([50, 50, 2, 2, 2, 2, 2, 2])
    fixes = pl.concat([fixes, fixes.tail(1).with_columns(time=at(35 + 7200))])
    told = str(fleet.recognize(fixes, rules=IDLING).why("idle", "a", at=at(20)))
    assert "the speed was 2.0 km/h, below restSpeed, 4 km/h" in told
    assert "the next fix came 2 h after the last" in told


def test_an_event_that_the_user_gave_has_no_number_of_ours():
    given = {"abruptDeceleration": pl.DataFrame({"time": [at(3)], "vehicle": "a"})}
    assert "m/s²" not in str(fleet.recognize(BRAKING, events=given).why("dangerousDriving", "a", at=at(10)))


def test_a_freeze_is_named_as_the_cause_of_its_silence():
    result = fleet.recognize(frozen_for(900, 10))
    assert "may have been frozen" in str(result.why("highSpeed", "a", at=at(100)))
