"""Unknown is never reported as calm."""

from datetime import timedelta

import polars as pl
import pytest

from cerlab import CerlabError, CerlabWarning, fleet
from tests.fleet.drives import IDLING, drive, reported
from tests.needs import ROOT

STATION = pl.DataFrame({"lat": [0.0], "lon": [0.0]})


def shares(result):
    return result.coverage.select(result.fluents).row(0)


def test_the_time_observed_leaves_out_silences():
    fixes = pl.concat([reported([0, 5, 10, 900, 905]), reported([7], vehicle="b")])
    coverage = fleet.recognize(fixes).coverage
    expected = [("a", 5, timedelta(seconds=15), 1), ("b", 1, timedelta(), None)]
    assert coverage.select("vehicle", "fixes", "observed", "highSpeed").rows() == expected
    in_seconds = fixes.with_columns(pl.col("time").dt.epoch("s"))
    assert fleet.recognize(in_seconds).coverage["observed"].to_list() == [15, 0]


def test_a_fluent_is_judged_where_its_events_can_be_derived():
    dense_then_sparse = reported([*range(0, 600, 2), *range(600, 2401, 60)])
    assert shares(fleet.recognize(dense_then_sparse)) == (1, pytest.approx(0.25, abs=0.01), 0)
    with_fuel = dense_then_sparse.with_columns(fuel_l=pl.when(pl.int_range(pl.len()) >= 300).then(40))
    assert shares(fleet.recognize(with_fuel))[2] == 0
    assert shares(fleet.recognize(with_fuel, stations=STATION))[2] == 0.75


def test_weather_counts_where_a_vehicle_has_some():
    ice = [False] * 50 + [None] * 51
    assert shares(fleet.recognize(drive([100] * 101, 2, frozen_precipitation=ice)))[1] == pytest.approx(0.5, abs=0.02)
    assert shares(fleet.recognize(drive([100] * 101, 60, frozen_precipitation=False)))[1] == 0


def test_own_rules_are_judged_by_the_events_that_they_need():
    rules = f"""{IDLING}
        initiatedAt(dry(V)=true, T) :- happensAt(fuelLevel(V, L), T), L < 5.
        initiatedAt(observed(V)=true, T) :- happensAt(abruptCornering(V), T).
        holdsFor(stranded(V)=true, I) :- holdsFor(idle(V)=true, A), holdsFor(dry(V)=true, B), intersect_all([A, B], I).
    """
    fixes = pl.concat([drive([50] * 5, 60), drive([50] * 5, 60, vehicle="b", fuel_l=9.0)], how="diagonal")
    coverage = fleet.recognize(fixes, rules=rules).coverage
    assert coverage.select("idle", "dry", "observed_share", "stranded").rows() == [(1, 0, 0, 0), (1, 1, 0, 1)]


def test_the_fixes_set_aside_and_why():
    fixes = drive([108] * 9, off=[0, 0, 0, 0, 5000, 0, 0, 0, 0])
    nowhere = fixes.head(3).with_columns(vehicle=pl.Series(["a", "b", None]), lat=pl.lit(None, pl.Float64))
    given = pl.concat([fixes, fixes.head(2), nowhere, drive([50, 50], vehicle="c")])
    coverage = fleet.recognize(given).coverage
    assert coverage.select("vehicle", "fixes", "set_aside", "reasons").rows() == [
        ("a", 9, 4, "repeated: 2, incomplete: 1, position jumps: 1"),
        ("b", 0, 1, "incomplete: 1"),
        ("c", 2, 0, None),
    ]
    monitor = fleet.Monitor(window="1h")
    monitor.push(nowhere)
    monitor.push(given.drop_nulls())
    monitor.close()
    assert monitor.result.coverage.equals(coverage)


def why_not_dangerous(fixes):
    return next(note for note in fleet.recognize(fixes).notes if note.place == "dangerousDriving")


def test_fast_driving_is_only_calm_if_a_maneuver_would_have_shown():
    assert "calm" in why_not_dangerous(drive([100] * 50, 2))
    times = [*range(0, 200, 2), *range(200, 3200, 60)]
    assert "too sparse to tell, as no fast fix" in why_not_dangerous(reported(times, [80] * 101 + [100] * 49))
    assert "too sparse to tell, as only" in why_not_dangerous(reported(times))


def test_notes_come_most_important_first_and_absent_inputs_take_one_line():
    fixes = drive([100] * 5, 60)
    with pytest.warns(CerlabWarning, match="The table of vehicles is not used"):
        result = fleet.recognize(pl.concat([fixes, fixes]), vehicles=pl.DataFrame({"vehicle": ["x"], "limit": [50]}))
    codes = ["unlisted vehicles", "too sparse", "repeated", "empty fluent", "lacking input"]
    assert [note.code for note in result.notes] == codes
    for words in ("no fuel level", "no stations", "no weather"):
        assert [words in note for note in result.notes] == [False] * 4 + [True]


def test_fixes_too_far_apart_for_any_rhythm_are_said_to_be():
    assert "a silence follows 3 of 3 fixes" in fleet.recognize(drive([10] * 3, 86_400)).notes[0]


def test_local_times_beside_weather_need_their_zone():
    weather, fixes = (
        fleet.read_weather(ROOT / "datasets/fleet/weather.grib2"),
        fleet.read_gps(ROOT / "datasets/fleet/gps.csv").select("vehicle", "time", "lat", "lon", "speed_kmh"),
    )
    local = fixes.with_columns(pl.col("time").dt.convert_time_zone("Europe/Vienna").dt.replace_time_zone(None))
    for take in (
        lambda: fleet.recognize(local, weather=weather),
        lambda: fleet.add_weather(local.to_pandas(), weather),
        lambda: fleet.Monitor(window="1h", weather=weather).push(local),
    ):
        with pytest.raises(CerlabError, match=r"no zone.*read_gps\(fixes, zone="):
            take()
    zoned, utc = (
        fleet.recognize(each, weather=weather) for each in (fleet.read_gps(local, zone="Europe/Vienna"), fixes)
    )
    assert zoned["dangerousDriving"]["start"].dt.epoch().equals(utc["dangerousDriving"]["start"].dt.epoch())
