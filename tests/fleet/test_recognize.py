import subprocess
import sys

import polars as pl
import pytest

import cerlab
from cerlab import CerlabError, CerlabWarning, fleet
from cerlab.fleet.observations import Observations
from tests.fleet.drives import at, drive, positions, spans
from tests.needs import REFERENCE, need

FLUENTS = ["highSpeed", "dangerousDriving", "reFuelOpportunity"]
PASS_A_STATION = [100] * 8
STATION = drive(PASS_A_STATION).select("lat", "lon")[4]


def said(result, *words):
    return [note for note in result.notes if all(word in note for word in words)]


def test_hard_braking_from_high_speed_is_dangerous():
    for fixes in drive([120, 120, 120, 60]), positions(drive([120, 120, 120, 60])):
        result = fleet.recognize(fixes)
        assert (spans(result, "highSpeed"), spans(result, "dangerousDriving")) == ([(0, 15)], [(10, 15)])


def test_an_episode_carries_its_measures():
    fixes = drive([72, 108, 144, 108, 72, 160])
    episode = fleet.recognize(fixes, stations=fixes[[4, 1]], params={"stationRadius": 50})["highSpeed"].row(
        0, named=True
    )
    assert episode == {
        "vehicle": "a",
        "value": episode["value"],
        "start": at(5),
        "end": at(20),
        "duration": at(20) - at(5),
        "distance_km": pytest.approx(0.45),
        "top_speed_kmh": 144,
        "limit_kmh": 90,
        "lat": fixes["lat"][1],
        "lon": 8,
        "place": 1,
        "ended_by": "rule",
    }


def test_a_jump_adds_nothing_to_the_distance_and_passes_no_station():
    fixes = drive([108] * 9, off=[0, 0, 0, 0, 5000, 0, 0, 0, 0], fuel=5)
    result = fleet.recognize(fixes, stations=fixes[4])
    assert result["highSpeed"]["distance_km"].to_list() == [pytest.approx(1.2)]
    assert result["reFuelOpportunity"].is_empty()
    assert said(result, "jumps", ": 1.")


def test_silence_ends_all_three_fluents():
    before = drive(PASS_A_STATION, fuel=5, frozen_precipitation=True)
    fixes = pl.concat([before, before.tail(1).with_columns(time=at(3600), speed_kmh=50.0)])
    result = fleet.recognize(fixes, stations=STATION)
    assert [spans(result, fluent) for fluent in FLUENTS] == [[(0, 35.001)], [(5, 35.001)], [(10, 35.001)]]
    assert spans(result.rerun({"maxSilence": "2h"}), "highSpeed") == [(0, 3600)]


@pytest.mark.parametrize(
    "fuel",
    [
        {"fuel": [20] * 6 + [45, 45]},
        {"fuel_l": [0.5] * 6 + [45, None]},
        {"fuel": [0.4] * 6 + [0.5, 0.9]},
        {"fuel_share": [0.4] * 6 + [0.75, 1.0]},
        {"fuel_percent": [40] * 6 + [50, 90]},
    ],
    ids=str,
)
def test_fuel_as_liters_share_or_percent(fuel):
    assert spans(fleet.recognize(drive(PASS_A_STATION, **fuel), stations=STATION), "reFuelOpportunity") == [(10, 30)]


def test_more_fuel_than_the_tank_holds_is_warned_of():
    with pytest.warns(CerlabWarning, match="95 liters of fuel in a tank of 60.*fuel_percent"):
        fleet.recognize(drive([50, 50], fuel=95))


@pytest.mark.parametrize("names", [["a", "b", "c"], [7, 8, 9]])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_vehicles_own_values_win(names, as_text):
    fixes = pl.concat(drive(PASS_A_STATION, vehicle=name, fuel=40) for name in names)
    table = pl.DataFrame({"vehicle": names, "speed_limit": [110, None, 70], "Tank size (l)": [None, 100, None]})
    table = table.with_columns(lowFuelShare=pl.Series([None, None, 0.9]))
    result = fleet.recognize(fixes, stations=STATION, vehicles=table.cast({"vehicle": pl.String}) if as_text else table)
    assert result["highSpeed"].select("vehicle", "limit_kmh").rows() == [(names[1], 90), (names[2], 70)]
    assert result["reFuelOpportunity"]["vehicle"].to_list() == names[1:]
    assert result.rerun({"speedLimit": 120})["highSpeed"]["vehicle"].to_list() == names[2:]


def test_a_table_of_other_vehicles_is_warned_of():
    with pytest.warns(CerlabWarning, match="first is '7'.*'007'"):
        fleet.recognize(drive([50], vehicle="007"), vehicles=pl.DataFrame({"vehicle": [7], "speedLimit": [30]}))


@pytest.mark.parametrize(
    "params",
    [
        {"speedLimit": 105},
        {"tankSize": 30},
        {"lowFuelShare": 0.1},
        {"stationRadius": 20},
        {"stationRadius": 1500},
        {"maxSilence": 3},
        {"restSpeed": 100},
        {"hardAcceleration": 0.5},
        {"hardBraking": 8},
        {"hardCornering": 1},
    ],
    ids=str,
)
def test_a_rerun_equals_a_fresh_run_and_leaves_the_first_alone(params, simulated):
    inputs = {"stations": simulated.stations, "vehicles": simulated.vehicles}
    fixes = simulated.fixes.with_columns(pl.col("fuel").clip(upper_bound=32))
    first = fleet.recognize(fixes, **inputs)
    before = first.intervals
    again, fresh = first.rerun(params), fleet.recognize(fixes, params=params, **inputs)
    assert not again.intervals.equals(before)
    assert all(again[fluent].equals(fresh[fluent]) for fluent in FLUENTS)
    assert again.fixes.equals(fresh.fixes)
    assert first.intervals.equals(before)


def test_a_step_that_changes_no_event_makes_none_again(monkeypatch):
    first = fleet.recognize(drive([2, 50, 100], fuel_l=20.0))
    made, events = [], Observations.events
    monkeypatch.setattr(Observations, "events", lambda self, names: made.extend(names) or events(self, names))
    later = first.rerun({"restSpeed": 3, "tankSize": 50, "hardBraking": 4, "stationRadius": 400})
    assert made == []
    assert len(later.rerun({"restSpeed": 1}).inputs["moving"]) == 3 and made == ["moving", "stopped"]


def test_a_share_follows_the_tank_size():
    result = fleet.recognize(drive([50], fuel_share=0.5))
    assert result.rerun({"tankSize": 100}).inputs["fuelLevel"]["liters"].to_list() == [50]


def test_edited_rules_as_text_file_or_object(tmp_path):
    text = fleet.RULES.read_text(encoding="utf-8").replace("threshold(hardBraking, 3.0)", "threshold(hardBraking, 1)")
    (path := tmp_path / "mine.prolog").write_text(text, encoding="utf-8")
    fixes = drive([120, 120, 95, 80])
    assert spans(fleet.recognize(fixes), "dangerousDriving") == []
    for rules in text, path, str(path), cerlab.Rules(text):
        assert spans(fleet.recognize(fixes, rules=rules), "dangerousDriving") == [(5, 15)]
        assert spans(fleet.recognize(fixes).rerun(rules=rules), "dangerousDriving") == [(5, 15)]


def test_rules_from_scratch_get_the_parameters_of_their_events():
    rules = """
        initiatedAt(shaken(V)=true, T) :- happensAt(abruptDeceleration(V), T).
        terminatedAt(shaken(V)=true, T) :- happensAt(stopped(V), T).
    """
    result = fleet.recognize(drive([50, 50, 20, 0]), rules=rules)
    assert (list(result.rules.parameters), spans(result, "shaken")) == (["restSpeed", "hardBraking"], [])
    assert spans(result.rerun({"hardBraking": 1.5}), "shaken") == [(5, 15)]


def test_the_published_rules_run_unchanged():
    need((path := REFERENCE / "baselines/fleet.prolog").exists(), "the baseline's rules")
    result = fleet.recognize(drive([120, 120, 120, 60], fuel=5), rules=path, params={"speedLimit": 100})
    assert spans(result, "dangerousDriving") == [(10, 15)]


def test_absent_inputs_and_what_they_affect_are_named():
    result = fleet.recognize(drive([100, 100, 100], 60))
    assert said(result, "no fuel level", "affects reFuelOpportunity.")
    assert said(result, "no stations", "affects reFuelOpportunity.")
    assert said(result, "no weather", "affects dangerousDriving.")
    assert said(result, "no fixes within 12 s", "abruptCornering", "affects dangerousDriving.")
    assert said(result.rerun({"speedLimit": 130}), "highSpeed is empty", "top speed was 100 km/h")


def test_pandas_other_types_and_zones_give_the_same_episodes():
    fixes = drive([120, 120, 120, 60])
    variants = [
        fixes.to_pandas(),
        fixes.to_pandas().set_index("time"),
        fixes.lazy(),
        fixes.cast({"vehicle": pl.Categorical, "speed_kmh": pl.UInt8, "time": pl.Datetime("ns", "UTC")}),
        fixes.with_columns(pl.col("time").dt.convert_time_zone("Asia/Tokyo")),
    ]
    for variant in variants:
        assert spans(fleet.recognize(variant), "dangerousDriving") == [(10, 15)]
    assert fleet.recognize(variants[-1])["highSpeed"]["start"].dtype.time_zone == "Asia/Tokyo"


def test_incomplete_and_repeated_rows_are_counted():
    fixes = drive([100, 100, 50])
    broken = fixes.with_columns(lat=pl.Series([None, float("nan"), 1]), vehicle=pl.Series(["b", "b", None]))
    result = fleet.recognize(pl.concat([fixes, broken, fixes[1]]))
    assert spans(result, "highSpeed") == [(0, 10)]
    assert said(result, "lack of", ": 3.") and said(result, "repeat", ": 1.")


@pytest.mark.parametrize("empty", [drive([50]).clear(), pl.DataFrame(schema=["vehicle", "time", "lat", "lon"])])
def test_no_fixes_give_empty_tables(empty):
    result = fleet.recognize(empty, stations=STATION).rerun({"stationRadius": 100})
    assert result.intervals.is_empty()
    assert result["highSpeed"].columns == fleet.recognize(drive([100]))["highSpeed"].columns
    assert result.notes == ["There are no fixes."]


TWO = drive([50, 50])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixes": TWO.rename({"lat": "latitude"})}, "no column 'lat'.*read_gps"),
        ({"fixes": 7}, "must be a Polars or pandas frame"),
        ({"fixes": TWO.cast({"time": pl.String})}, "timestamps, dates, durations or seconds"),
        ({"fixes": TWO.with_columns(time=1736942400000)}, "whole seconds"),
        ({"fixes": TWO.with_columns(lat=-58321307)}, "lat must be from -90 to 90"),
        ({"fixes": TWO.with_columns(speed_kmh=pl.lit("fast"))}, "speed_kmh must be a number"),
        ({"fixes": TWO.with_columns(fuel_share=40)}, "fuel_share must run from 0 to 1"),
        ({"stations": TWO.drop("lon")}, "stations has no column 'lon'"),
        ({"weather": "gfs.grib2"}, "read_weather"),
        ({"rules": "nowhere.prolog"}, "nowhere.prolog"),
        ({"rules": 5}, "rules"),
        ({"params": {"speedlimit": 80}}, "speedLimit"),
        ({"params": {"hardBraking": -3}}, "hardBraking must be more than 0"),
        ({"params": {"lowFuelShare": 50}}, "from 0 to 1"),
        ({"params": {"maxSilence": 1e30}}, "maxSilence"),
        ({"params": {"maxSilence": -1}}, "maxSilence must be 0 or more"),
        ({"vehicles": pl.DataFrame({"vehicle": ["a"], "driver": ["x"]})}, "needs one of the columns"),
        ({"vehicles": pl.DataFrame({"vehicle": ["a"], "speed_limit_mph": [50]})}, "km/h"),
        ({"vehicles": pl.DataFrame({"vehicle": ["a", "a"], "speedLimit": [50, 60]})}, "different values.*'a'"),
        ({"vehicles": pl.DataFrame({"vehicle": ["a"], "tankSize": [-1]})}, "tankSize"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(CerlabError, match=message):
        fleet.recognize(**{"fixes": TWO} | arguments)


def test_importing_loads_no_weather_library():
    check = "import sys, cerlab.fleet; sys.exit(bool({'xarray', 'cfgrib', 'eccodes'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


# Faults that users of other fleet trackers report.

ONE_FAST_READING = drive([80, 95, 80], 10).with_columns(time=pl.Series([1, 10, 20]))


def test_one_fast_reading_is_an_episode_with_an_end():
    result = fleet.recognize(ONE_FAST_READING)
    assert result["highSpeed"].select("start", "end", "duration").rows() == [(11, 21, 10)]
    assert [len(result.episodes("highSpeed", at_least=least)) for least in (10, 11)] == [1, 0]


def test_an_old_result_keeps_the_limit_that_was_broken():
    first = fleet.recognize(ONE_FAST_READING)
    assert first.rerun({"speedLimit": 100})["highSpeed"].is_empty()
    assert first["highSpeed"].select("top_speed_kmh", "limit_kmh").rows() == [(95, 90)]


def test_the_lowest_limit_of_overlapping_zones_wins():
    rules = r"""
        zone(north, 60, 49.9, 51).
        zone(south, 80, 49, 50.1).
        limitAt(Lat, Limit) :- zone(_, Limit, From, To), Lat >= From, Lat =< To.
        initiatedAt(overLimit(V)=Limit, T) :-
            happensAt(moving(V, Speed), T), happensAt(position(V, Lat, _), T),
            limitAt(Lat, Limit), \+ (limitAt(Lat, Lower), Lower < Limit), Speed > Limit.
        terminatedAt(overLimit(V)=_, T) :- happensAt(stopped(V), T).
    """
    result = fleet.recognize(drive([70, 70, 0], 30), rules=rules)
    assert (result.intervals["value"].to_list(), spans(result, "overLimit")) == (["60"], [(0, 60)])


def test_refueling_does_not_hide_the_fuel_spent():
    fixes = drive([0] * 6, fuel=[40, 35, 45, 55, 65, 60])
    assert fleet.refuelings(fixes).rows() == [("a", at(5), at(20), 30)]
    assert fleet.fuel_spent(fixes).rows() == [("a", 30, 10)]
    sloshing = pl.concat([drive([0] * 4, fuel=[40, 38, 40, 37]), drive([0] * 2, vehicle="b", fuel=[60, 59])])
    assert fleet.fuel_spent(sloshing).rows() == [("a", 0, 3), ("b", 0, 1)]


def test_short_gaps_can_be_bridged():
    result = fleet.recognize(drive([100] * 30 + [85] + [100] * 29 + [85], 2))
    joined = result.episodes("highSpeed", bridge="2s")
    assert joined.select("start", "end").rows() == [(at(0), at(120))]
    assert joined["distance_km"][0] > result["highSpeed"]["distance_km"].sum()
    assert result.episodes("highSpeed", bridge="1s").select("start", "end").rows() == [
        (at(0), at(60)),
        (at(62), at(120)),
    ]


def test_a_fluent_that_lacks_its_input_prints_as_unknown():
    shown = repr(fleet.recognize(drive([50] * 9)))
    assert "highSpeed: 0" in shown and "reFuelOpportunity: unknown" in shown


def test_a_short_rule_without_its_full_stop_is_not_taken_for_a_path():
    with pytest.raises(cerlab.RuleError):
        fleet.recognize(drive([50] * 9), rules="fast when speed > 30 for 10s")
