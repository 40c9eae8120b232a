"""Zones, posted limits and encounters in a fleet's rules."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from polars.testing import assert_frame_equal

from cerlab import CerlabError, CerlabWarning, fleet
from cerlab.fleet import enrichment
from tests.fleet.drives import METERS_PER_DEGREE, at, drive, positions, reported, seconds, spans
from tests.fleet.feeds import assert_as_in_batch
from tests.fleet.test_monitor import rough_fixes
from tests.needs import ROOT

SAMPLE = ROOT / "datasets/fleet"
TOWN = drive([36] * 12, 10)  # a fix every 100 m
MEETING = "holdsFor(meeting(A, B)=true, I) :- holdsFor(near(A, B)=true, I), A @< B."
CROSSINGS = """
happensAt(entered(V, Z), T) :- happensAt(enterZone(V, Z), T).
happensAt(left(V, Z), T) :- happensAt(leaveZone(V, Z), T).
"""


def north(meters):
    return 50 + meters / METERS_PER_DEGREE


def zones(*rows):
    """Bands across the drives, each as its name, its limit, and the meters at which it begins and ends."""
    boxes = [(name, limit, shapely.box(7, north(south), 9, north(end)).wkb) for name, limit, south, end in rows]
    return pl.DataFrame(boxes, {"zone": pl.String, "speedLimit": pl.Float64, "geometry": pl.Binary}, orient="row")


def road(*stretches):
    """One road along the drives, each stretch as its maxspeed and the meters at which it begins and ends."""
    lines = [(tag, shapely.LineString([(8, north(south)), (8, north(end))]).wkb) for tag, south, end in stretches]
    schema = {"maxspeed": pl.String, "geometry": pl.Binary}
    return pl.DataFrame(lines, schema, orient="row").with_columns(name=pl.lit("High Street"))


def offenses(result):
    found = result["highSpeed"]
    return list(zip(seconds(found["start"]), seconds(found["end"]), found["limit_kmh"], strict=True))


SCHOOL = zones(("school", 30, 250, 550))


def test_a_visit_lasts_from_the_first_fix_inside_to_the_first_outside():
    overlapping = zones(("town", None, -50, 450), ("town", None, 350, 750), ("port", None, 650, 5000))
    result = fleet.recognize(TOWN, zones=overlapping, rules=CROSSINGS)
    assert result["inZone"].select("vehicle", "zone", "ended_by").rows() == [
        ("a", "port", "silence"),
        ("a", "town", "rule"),
    ]
    assert spans(result, "inZone") == [(70, 110.001), (0, 80)]
    assert result["entered"].rows() == [("a", "port", at(70))] and result["left"].rows() == [("a", "town", at(80))]
    assert result.episodes("inZone", at_least="1m")["zone"].to_list() == ["town"]


def test_neither_a_silence_nor_a_jump_crosses_a_border():
    parked = reported([0, 10, 20, 9000, 9010, 9020], 0)
    result = fleet.recognize(parked, zones=zones(("depot", None, -50, 50)), rules=CROSSINGS)
    assert spans(result, "inZone") == [(0, 20.001), (9000, 9020.001)] and result.events.is_empty()
    jumping = drive([36] * 12, 10, off=np.where(np.isin(np.arange(12), [4]), 5000j, 0))
    result = fleet.recognize(jumping, zones=pl.concat([SCHOOL, zones(("far", 10, 5000, 6000))]))
    assert spans(result, "inZone") == [(30, 60)] and offenses(result) == [(30, 60, 30)]


@pytest.mark.parametrize("inside", ["happensAt(atZone(V, school), T)", "holdsAt(inZone(V, school)=true, T)"])
def test_a_rule_about_speed_in_a_zone_agrees_with_the_fixes_inside(inside, tmp_path):
    rules = f"""
        happensAt(fast(V), T) :- happensAt(moving(V, S), T), {inside}, S > 30.
        happensAt(outside(V), T) :- happensAt(moving(V, _), T), \\+ {inside.replace("school", "_")}.
    """
    result = assert_as_in_batch(TOWN, tmp_path, zones=SCHOOL, rules=rules)
    assert seconds(result["fast"]["time"]) == [30, 40, 50]
    assert seconds(result["outside"]["time"]) == [0, 10, 20, 60, 70, 80, 90, 100, 110]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("speed > 30 and inZone(school)", (30, 60)),
        ("speed > 30 and atZone(school)", (30, 60)),
        ("speed > limit + 5", (30, 60)),
        ("enterZone(school) until leaveZone(school)", (30, 60)),
        ("near and moving", (40, 60)),
    ],
)
def test_short_rules_agree_with_the_fixes_too(condition, expected, tmp_path):
    fixes = pl.concat([TOWN, drive([0] * 12, 10, vehicle="b", start=(north(500), 8.00001))])
    result = assert_as_in_batch(fixes, tmp_path, zones=SCHOOL, rules=f"found when {condition}.")
    found = result["found"].filter(vehicle="a")
    assert seconds([*found["start"], *found["end"]]) == pytest.approx(expected, abs=0.01)


def test_no_fixes_and_no_zones_are_no_mistake():
    inputs = {"rules": MEETING + CROSSINGS + "fast when speed > limit.", "roads": road(("50", 0, 500))}
    expected = fleet.recognize(TOWN, zones=SCHOOL, **inputs)
    monitor = fleet.Monitor(window="1m", zones=SCHOOL, **inputs)
    for result in (monitor.result, fleet.recognize(TOWN.clear(), zones=SCHOOL, **inputs)):
        assert all(result[name].columns == expected[name].columns for name in expected.fluents)
    assert fleet.recognize(TOWN, zones=SCHOOL.clear(), **inputs).intervals.is_empty()


def test_rules_about_zones_say_that_they_have_none():
    with pytest.warns(CerlabWarning) as heard:
        result = fleet.recognize(TOWN, rules="holdsFor(home(V)=true, I) :- holdsFor(inZone(V, depot)=true, I).")
    assert "The rules read inZone, for which the run needs zones=." in [str(each.message) for each in heard]
    assert result.coverage["home"].to_list() == [0]


def test_the_limit_is_the_lowest_that_is_known_and_why_names_it():
    fixes = drive([72] * 12, 5, speedLimit=[None] * 9 + [20, 100, None])
    inputs = {"zones": pl.concat([zones(("town", 80, 150, 650)), SCHOOL]), "roads": road(("75", -100, 2000))}
    result = fleet.recognize(fixes, params={"speedLimit": 10}, **inputs)
    assert offenses(result) == [(15, 30, 30), (45, 50, 20)]
    assert "limit_kmh=30.0, set_by=zone school" in str(result.why("highSpeed", "a", at=at(20)))
    assert "limit_kmh=20.0, set_by=the column speedLimit" in str(result.why("highSpeed", "a", at=at(46)))
    assert "limit_kmh=75.0, set_by=road High Street" in str(result.why_not("highSpeed", "a", at=at(5)))
    own = pl.DataFrame({"vehicle": ["a"], "speedLimit": 60})
    assert offenses(fleet.recognize(fixes, vehicles=own, **inputs)) == [(0, 55.001, 60)]


def test_the_parameter_applies_only_where_no_limit_is_known():
    fixes = drive([108] * 30, 10)
    result = fleet.recognize(fixes, roads=road(("none", -100, 2850), ("120", 2850, 5850), (None, 5850, 9000)))
    ((start, _, limit),) = offenses(result)
    assert 200 <= start <= 210 and limit == 90
    assert result.coverage["limit_known"].item() == pytest.approx(2 / 3, abs=0.04)
    assert any(note.startswith("No speed limit is known at") for note in result.notes)
    assert "limit_known" not in fleet.recognize(fixes).coverage.columns


def test_no_offense_rests_on_a_road_that_is_in_doubt():
    lane = road((None, -100, 9000)).with_columns(geometry=shapely.LineString([(8.00004, 49), (8.00004, 51)]).wkb)
    roads = pl.concat([road(("120", -100, 9000)), lane])
    result = fleet.recognize(drive([108] * 20, 10, off=1.5), roads=roads)
    assert offenses(result) == [] and result.coverage["limit_known"].item() == 0
    faster = fleet.recognize(drive([130] * 20, 10, off=1.5), roads=roads)
    assert offenses(faster) == [(0, 190.001, 120)] and offenses(faster.rerun({"speedLimit": 140})) == []


@pytest.mark.parametrize("step", [5, 20])
def test_a_speed_that_was_measured_outside_a_zone_breaks_no_limit_in_it(step, tmp_path):
    meters = step / 3.6  # for each km/h
    school = zones(("school", 30, 235 * meters, 385 * meters))
    careful = positions(drive([48] * 6 + [28] * 5 + [48] * 5, step))
    result = assert_as_in_batch(careful, tmp_path, zones=school)
    assert spans(result, "inZone") == [(5 * step, 11 * step)] and offenses(result) == []
    heedless = fleet.recognize(positions(drive([48] * 16, step)), zones=school)
    assert spans(heedless, "highSpeed") == spans(heedless, "inZone") == [(5 * step, 9 * step)]


def test_the_tolerance_is_no_part_of_the_limit_that_was_broken():
    result = fleet.recognize(drive([36, 36, 36, 36, 45, 36, 36], 10), zones=SCHOOL)
    assert offenses(result.rerun({"speedTolerance": 10})) == [(40, 50, 30)]


@pytest.mark.parametrize(
    ("column", "value", "limit"), [("speedLimit", "20 mph", 32.18688), ("speed_limit_mph", 20, 32.18688)]
)
def test_a_column_of_limits_may_be_in_miles(column, value, limit):
    assert offenses(fleet.recognize(TOWN.with_columns(pl.lit(value).alias(column))))[0][2] == pytest.approx(limit)


def test_a_column_of_limits_that_cannot_be_read_is_refused():
    with pytest.raises(CerlabError, match="speedLimit must be a speed limit such as 50 or '30 mph', not 'quick'"):
        fleet.recognize(TOWN.with_columns(speedLimit=pl.lit("quick")))
    assert (
        offenses(fleet.recognize(TOWN.with_columns(speedLimit=pl.Series([0, -1, float("nan")] * 4, strict=False))))
        == []
    )


def test_rules_with_one_limit_work_as_before_and_are_told_of_the_others():
    rules = fleet.RULES.read_text(encoding="utf-8").replace("    limitAt(V, Limit, T),", "    speedLimit(V, Limit),")
    with pytest.warns(CerlabWarning) as heard:
        result = fleet.recognize(TOWN, rules=rules, zones=SCHOOL, params={"speedLimit": 35})
    assert any("write limitAt(V, Limit, T)" in str(each.message) for each in heard)
    assert offenses(result) == [(0, 110.001, 35)] and spans(result, "inZone") == [(30, 60)]


def test_rules_from_scratch_get_the_limit_of_the_fix_and_the_shipped_fluents():
    rules = """
        happensAt(over(V), T) :- happensAt(moving(V, S), T), limitAt(V, L, T), S > L.
        happensAt(limited(V, L), T) :- happensAt(limit(V, L), T), happensAt(start(highSpeed(V)=true), T).
    """
    result = fleet.recognize(TOWN, rules=rules, zones=SCHOOL)
    assert seconds(result["over"]["time"]) == [30, 40, 50] and result["limited"].rows() == [("a", 30, at(30))]
    assert result.rerun({"speedLimit": 20})["limited"].rows() == [("a", 20, at(0))]


@pytest.fixture(scope="module")
def sample():
    inputs = {"zones": fleet.read_zones(SAMPLE / "zones.geojson"), "roads": fleet.read_roads(SAMPLE / "roads.geojson")}
    return fleet.read_gps(SAMPLE / "gps.csv"), inputs | {"vehicles": pl.read_csv(SAMPLE / "vehicles.csv")}


def test_no_slider_joins_or_matches_again(sample, monkeypatch):
    fixes, inputs = sample
    result = fleet.recognize(fixes, rules=fleet.RULES.read_text(encoding="utf-8") + CROSSINGS + MEETING, **inputs)
    params = {"speedLimit": 50, "speedTolerance": 5, "nearDistance": 300, "maxSilence": 4, "restSpeed": 8}
    expected = fleet.recognize(fixes, rules=result.rules, params=params, **inputs)
    for step in ("add_motion", "zones_around", "match_roads"):
        monkeypatch.delattr(enrichment, step)
    for name, value in params.items():
        result = result.rerun({name: value})
    assert result.intervals.equals(expected.intervals) and result.events.equals(expected.events)


def test_a_radius_that_moves_to_and_fro_finds_the_stations_of_a_fresh_run(sample):
    fixes, given = sample
    inputs = {"stations": fleet.read_places(SAMPLE / "stations.csv"), "vehicles": given["vehicles"]}
    result = fleet.recognize(fixes, **inputs)
    for radius in (100, 250, 400, 700, 0, 2000):
        result = result.rerun({"stationRadius": radius})
        assert result.fixes.equals(fleet.recognize(fixes, params={"stationRadius": radius}, **inputs).fixes)


def test_a_monitor_on_roads_and_in_zones_equals_the_batch_run(sample, tmp_path):
    fixes, inputs = sample
    fixes = fixes.filter(pl.col("vehicle").is_in(["truck-04", "van-05"]))
    fixes = fixes.with_columns(pl.col("time") + (at(0) - fixes["time"].min())).filter(pl.col("time") < at(5400))
    wrong = fixes[::50].with_columns(pl.col("time") + timedelta(seconds=2), pl.col("lat") + 3e-4)
    rules = fleet.RULES.read_text(encoding="utf-8") + CROSSINGS
    result = assert_as_in_batch(fixes, tmp_path, step=400, wrong=wrong, rules=rules, **inputs)
    assert {30, 80} <= set(result["highSpeed"]["limit_kmh"]) and len(result["left"]) > 1


@pytest.mark.parametrize("time", [pl.col("time"), pl.col("time").dt.epoch("s")], ids=["timestamps", "integers"])
def test_near_is_what_encounters_finds(time):
    fixes = rough_fixes(np.random.default_rng(3)).with_columns(time)
    result = fleet.recognize(fixes, rules=MEETING, params={"nearDistance": 4000})
    expected = fleet.encounters(fixes, within_m=4000).filter(pl.col("start") < pl.col("end"))
    expected = expected.select("vehicle", "other", "start", "end").sort(pl.all())
    if fixes["time"].dtype.is_integer():  # An episode starts a second after its cause.
        expected = expected.with_columns(pl.col("start", "end") + 1)
    assert len(expected) > 1 and len(result["near"]) == 2 * len(expected)
    assert_frame_equal(result["meeting"].select(expected.columns), expected)


def test_a_pair_episode_has_the_place_where_it_began():
    parked = drive([0] * 4, 30, vehicle="b", start=(north(500), 8))
    (meeting,) = fleet.recognize(pl.concat([drive([36] * 4, 30), parked]), rules=MEETING)["meeting"].to_dicts()
    assert (meeting["vehicle"], meeting["other"], meeting["ended_by"]) == ("a", "b", "rule")
    assert seconds([meeting["start"], meeting["end"]]) == pytest.approx([40, 60], abs=0.01)
    assert (meeting["lat"], meeting["lon"]) == pytest.approx((north(400), 8), abs=1e-6)


def test_a_monitor_finds_the_encounters_and_visits_of_rough_tracks(tmp_path):
    fixes = rough_fixes(np.random.default_rng(3), [1, 2, 3], count=80)
    wrong = fixes.sample(10, seed=3).with_columns(pl.col("time") + timedelta(seconds=0.5), pl.col("lat") + 0.01)
    bands = zones(*((f"band {n % 3}", 40, 2000 * n, 2000 * n + 2500) for n in range(-10, 10, 2)))
    inputs = {"rules": MEETING + CROSSINGS, "params": {"nearDistance": 4000}, "zones": bands}
    assert all(assert_as_in_batch(fixes, tmp_path, step=900, wrong=wrong, **inputs).counts().values())


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        ("there when inZone('School').", "'School', which is none of the zones. Did you mean 'school'"),
        ("happensAt(there(V), T) :- happensAt(enterZone(V, depot), T).", "'depot', which is none of the zones"),
        ("there when inZone(7).", "write '7' with its quotes"),
    ],
)
def test_a_rule_that_names_no_zone_of_the_run_gets_a_warning(rules, advice):
    with pytest.warns(CerlabWarning, match=advice):
        fleet.recognize(TOWN, zones=SCHOOL, rules=rules)


def test_zones_and_roads_of_another_area_are_remarked_on_first():
    far = fleet.recognize(TOWN, zones=zones(("school", 30, 9000, 9500)), roads=road(("50", 9000, 9500)))
    assert far.notes[0].startswith("No fix lies in any of the zones.")
    assert far.notes[1].startswith("No road is near 12 of 12 fixes.")
    near = fleet.recognize(TOWN, zones=SCHOOL, roads=road(("50", 0, 2000)))
    assert "elsewhere" not in [note.code for note in near.notes]


def test_zones_may_be_shapes_in_a_frame_that_is_derived_from_pandas():
    class GeoFrame(pd.DataFrame):
        pass

    given = GeoFrame({"name": ["school"], "maxspeed": [30], "geometry": shapely.from_wkb(SCHOOL["geometry"].to_list())})
    assert fleet.recognize(TOWN, zones=given).intervals.equals(fleet.recognize(TOWN, zones=SCHOOL).intervals)


def saved(path, shape, **attributes):
    feature = {"type": "Feature", "properties": attributes, "geometry": shapely.geometry.mapping(shape)}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("read", "shape"),
    [(fleet.read_zones, shapely.box(8, 50, 9, 51)), (fleet.read_roads, shapely.LineString([(8, 50), (8, 50.1)]))],
)
def test_limits_under_another_name_are_not_passed_over_in_silence(tmp_path, read, shape):
    path = saved(tmp_path / "city.geojson", shape, POSTED_MPH=25, speed_camera="north")
    with pytest.warns(CerlabWarning, match="give speed_limit='POSTED_MPH'"):
        read(path)
    assert read(path, speed_limit="POSTED_MPH")["speedLimit"].to_list() == [pytest.approx(40.2336)]
    with pytest.raises(CerlabError, match="Did you mean 'POSTED_MPH'"):
        read(path, speed_limit="POSTED_MP")


def test_a_roads_limit_is_found_under_the_name_that_a_shapefile_has_cut(tmp_path):
    path = saved(tmp_path / "city.geojson", shapely.LineString([(8, 50), (8, 50.1)]), SPEED_LIMI=40)
    assert fleet.road_limits(fleet.read_roads(path))["forward_kmh"].to_list() == [40]
