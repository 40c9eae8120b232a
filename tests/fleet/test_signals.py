"""Columns of the fixes as signals, further events, and summaries of episodes."""

from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cerlab import CerlabError, CerlabWarning, fleet
from tests.fleet.drives import IDLING, at, drive, reported, seconds, spans
from tests.fleet.feeds import assert_as_in_batch

FIXES = drive([50, 100, 100, 100, 50, 50], 10, rpm=[2000, 4500, None, 5200, 2500, 2400], driver="Ada")
DOORS = pl.DataFrame({"time": [at(10), at(40)], "truck": "a"})
OPEN_DOOR = """
initiatedAt(risk(V)=true, T) :- happensAt(door(V), T), happensAt(moving(V, S), T), S > 60.
terminatedAt(risk(V)=true, T) :- happensAt(door(V), T), happensAt(moving(V, S), T), S =< 60.
"""


def above(signal, bound):
    return f"""
        initiatedAt(high(V)=true, T) :- happensAt({signal}(V, X), T), X > {bound}.
        terminatedAt(high(V)=true, T) :- happensAt({signal}(V, X), T), X =< {bound}.
        terminatedAt(high(V)=true, T) :- happensAt(signalLost(V), T).
    """


def test_a_column_is_a_signal_only_if_the_rules_read_it():
    result = fleet.recognize(FIXES, rules=above("rpm", 4000))
    assert spans(result, "high") == [(10, 40)]
    assert "rpm" in result.inputs and "driver" not in result.inputs
    assert "input rpm(vehicle=a, rpm=4500)" in str(result.why("high", "a", at=at(15)))
    assert spans(fleet.recognize(FIXES).rerun(rules=above("rpm", 5000)), "high") == [(30, 40)]


@pytest.mark.parametrize(
    ("column", "signal"),
    [
        ("Engine RPM", "'Engine RPM'"),
        ("Engine RPM", "engineRpm"),
        ("Engine RPM", "engine_rpm"),
        ("CO2 (kg/h)", "co2"),
        ("CO2 (kg/h)", "'CO2 (kg/h)'"),
        ("acceleration", "acceleration"),
        ("withdrawn", "withdrawn"),
        ("step", "step"),
    ],
)
def test_a_column_of_any_name_goes_from_a_file_to_the_rules(column, signal, tmp_path):
    FIXES.rename({"rpm": column}).write_csv(tmp_path / "fixes.csv")
    result = assert_as_in_batch(fleet.read_gps(tmp_path / "fixes.csv"), tmp_path, rules=above(signal, 4000))
    assert spans(result, "high") == [(10, 40)]


def test_a_name_that_fits_two_columns_or_none_is_not_guessed():
    with pytest.raises(CerlabError, match=r"could be the column 'Temp \(C\)' or 'Temp \(F\)'"):
        fleet.recognize(FIXES.with_columns(**{"Temp (C)": 1, "Temp (F)": 34}), rules=above("temp", 0))
    with pytest.warns(CerlabWarning) as heard:
        result = fleet.recognize(FIXES, rules=above("rpms", 0))
    assert "The fixes have no column 'rpms'. Did you mean 'rpm'?" in [str(each.message) for each in heard]
    assert "high is empty: it cannot be told, as the run has no rpms." in result.notes
    assert result.coverage["high"].to_list() == [0]


def test_speed_and_fuel_are_signals_in_kmh_and_liters():
    fast = fleet.recognize(FIXES, rules=above("speed", 80))
    assert spans(fast, "high") == [(10, 40)] and fast["high"]["limit_kmh"].to_list() == [80]
    full = fleet.recognize(drive([50] * 4, 10, fuel_share=[0.9, 0.8, 0.7, 0.6]), rules=above("fuel", 45))
    assert spans(full, "high") == [(0, 20)]
    assert spans(full.rerun({"tankSize": 70}), "high") == [(0, 30)]


def test_a_signal_is_known_from_its_first_reading_until_a_silence():
    fixes = reported([0, 10, 20, 30, 2000, 2010], rpm=[None, 5000, None, None, None, None])
    result = fleet.recognize(fixes, rules=above("rpm", 4000))
    assert spans(result, "high") == [(10, 30.001)] and result.coverage["high"].to_list() == [0.5]


def test_a_monitor_repairs_signals_after_late_repeated_and_withdrawn_fixes(tmp_path):
    fixes = drive([50] * 60, 10, rpm=[3000 + 2000 * (n % 7 > 3) for n in range(60)], fuel_l=list(range(60, 0, -1)))
    rivals = fixes[::5].with_columns(rpm=8000 - pl.col("rpm"))
    wrong = fixes[::4].with_columns(pl.col("time") + timedelta(seconds=3), rpm=pl.lit(9000, pl.Int64))
    rules = above("rpm", 4000) + above("fuel", 30).replace("high", "full") + above("speed", 1).replace("high", "on")
    result = assert_as_in_batch(pl.concat([rivals, fixes]), tmp_path, wrong=wrong, rules=rules)
    assert result.counts() == {"high": 10, "full": 1, "on": 1}


def test_in_a_short_rule_moving_and_stopped_last_from_fix_to_fix(tmp_path):
    rules = "idle when stopped for 30s. driving when moving. going when not stopped."
    result = assert_as_in_batch(drive([30, 0, 0, 30, 0, 0, 0, 0, 30, 30], 10), tmp_path, rules=rules)
    assert spans(result, "idle") == [(40, 80)]
    assert spans(result, "driving") == spans(result, "going") == [(0, 10), (30, 40), (80, 90.001)]
    assert "stopped held from 12:00:40 until 12:01:20" in str(result.why("idle", "a", at=at(50)))


def test_a_rule_that_looks_back_over_a_signal_keeps_its_limit_in_a_monitor(tmp_path):
    rules = """
        initiatedAt(strained(V)=true, T) :-
            happensAt(moving(V, S), T), S > 60,
            aggregate_all(mean(R), (happensAt(rpm(V, R), T0), T0 =< T, T - T0 < 25), Mean), Mean > 4000.
        terminatedAt(strained(V)=true, T) :- happensAt(signalLost(V), T).
    """
    result = assert_as_in_batch(FIXES, tmp_path, rules=rules)
    assert spans(result, "strained") == [(30, 50.001)] and result["strained"]["limit_kmh"].to_list() == [60]


def test_a_signal_may_begin_empty_and_go_on_in_decimals_but_not_as_text():
    monitor = fleet.Monitor(above("rpm", 4000), window="10m")
    for rows in (FIXES[:1].with_columns(rpm=pl.lit(None, pl.String)), FIXES[1:2], FIXES[2:].cast({"rpm": pl.Float64})):
        monitor.push(rows)
        monitor.advance(rows["time"][-1])
    assert spans(monitor.result, "high") == [(10, 40)]
    monitor.retract(FIXES[1:2].drop("rpm").with_columns(driver=7))
    with pytest.raises(CerlabError, match="'rpm' of this batch holds String, but it held Float64"):
        monitor.push(FIXES[5:].with_columns(rpm=pl.lit("idle")))
    monitor.close()
    assert spans(monitor.result, "high") == [(30, 40)]


@pytest.mark.parametrize("vehicle", ["a", 7])
def test_further_events_in_a_batch_and_in_a_monitor(vehicle, tmp_path):
    fixes, doors = FIXES.with_columns(vehicle=pl.lit(vehicle)), DOORS.with_columns(truck=pl.lit(vehicle))
    result = assert_as_in_batch(fixes, tmp_path, rules=OPEN_DOOR, events={"door": doors})
    assert result["risk"].select("vehicle", "top_speed_kmh", "limit_kmh").rows() == [(vehicle, 100, 60)]
    assert spans(result.rerun({"restSpeed": 5}), "risk") == [(10, 40)]


def test_events_that_a_monitor_knows_from_the_start_leave_the_fixes_their_zone_and_ids():
    fixes = FIXES.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo"), vehicle=7)
    events = {"door": DOORS.with_columns(pl.col("time").dt.cast_time_unit("ns"), truck=7)}
    monitor = fleet.Monitor(OPEN_DOOR, window="1m", events=events)
    monitor.advance(at(-1))
    monitor.push(fixes)
    monitor.advance(at(50))
    assert_frame_equal(monitor.result["risk"], fleet.recognize(fixes, rules=OPEN_DOOR, events=events)["risk"])
    monitor.retract(events={"door": events["door"][:1]})
    monitor.push(events={"door": pl.DataFrame({"time": [at(-90_000)], "truck": 7})})
    monitor.advance(at(51))
    assert monitor.result["risk"].is_empty() and monitor.late_count == len(monitor.late_events) == 1


def test_given_events_take_the_place_of_derived_ones():
    braking = {"abruptDeceleration": DOORS[:1].with_columns(pl.col("time") + timedelta(seconds=2))}
    result = fleet.recognize(FIXES, events=braking)
    assert (
        spans(result, "dangerousDriving") == spans(result.rerun({"hardBraking": 1}), "dangerousDriving") == [(12, 40)]
    )
    monitor = fleet.Monitor(window="1m")
    monitor.push(FIXES)
    monitor.advance(at(50))
    with pytest.raises(CerlabError, match="The fixes have given moving already"):
        monitor.push(events={"moving": DOORS.with_columns(speed=1.0)})
    with pytest.raises(CerlabError, match="as events="):
        monitor.push({"door": DOORS})


def test_an_episode_carries_summaries_of_its_fixes():
    result = fleet.recognize(FIXES)
    found = result.episodes("highSpeed", summaries={"rpm": ["max", "mean", "count"], "driver": "first", "speed": "min"})
    assert found[:, -5:].to_dicts() == [
        {"rpm_max": 5200, "rpm_mean": 4850, "rpm_count": 2, "driver_first": "Ada", "speed_min": 100}
    ]
    assert result.episodes("dangerousDriving", summaries={"rpm": "max"}).columns[-1] == "rpm_max"
    for summaries, message in [
        ({"rpms": "max"}, "Did you mean 'rpm'"),
        ({"rpm": "top"}, "one of min, max"),
        ({"driver": "mean"}, "driver holds String"),
        (["rpm"], "how to sum up"),
    ]:
        with pytest.raises(CerlabError, match=message):
            result.episodes("highSpeed", summaries=summaries)


def test_a_fluent_that_never_holds_has_the_same_columns_in_a_monitor(tmp_path):
    rules = """
        initiatedAt(icy(V)=true, T) :- happensAt(iceOnRoad(V), T).
        happensAt(low(V, L), T) :- happensAt(fuelLevel(V, L), T).
    """
    assert assert_as_in_batch(FIXES, tmp_path, rules=rules)["icy"].columns[::5] == ["vehicle", "distance_km", "place"]


def test_the_way_on_which_a_vehicle_leaves_is_no_part_of_its_rest():
    idle = fleet.recognize(drive([0, 0, 0, 40, 40], 120), rules=IDLING)["idle"]
    assert seconds(idle["end"]) == [360] and idle["distance_km"].to_list() == [0]
