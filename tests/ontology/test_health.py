"""Sick sensors are episodes, and no evidence."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from cerlab import CerlabWarning
from cerlab.core.errors import DataError
from cerlab.ontology import Barrier, Mapping, Ontology, Sensor, Watch
from tests.ontology.plants import ALL_EPISODES, discharge, found, hour, overwritten, readings, spans, storm, works
from tests.ontology.test_imperfect import recognize


def test_a_stuck_sensor_shows_no_event():
    result = recognize(overwritten(readings(), ("ntu", 9, 50, 90)))
    assert found(result) == {"StuckSensor": 1} and spans(result, "StuckSensor", "sensor") == [("ntu", 50, 90)]
    assert result["StuckSensor"].select("detected", "evidence").row(0) == (hour(56), ["ntu stays at 9"])
    assert found(result.rerun({"stuckAfter": "2d"})) == {"PlantFault": 1}


def test_a_stuck_probe_does_not_deny_a_storm():
    result = recognize(overwritten(readings(*storm(80, 84)), ("ec", 1003, 60, 999)))
    assert spans(result, "HeavyRainfall") == [(80, 84)] and spans(result, "StuckSensor") == [(60, None)]


def test_a_meter_that_a_storm_pins_at_its_top_is_not_stuck():
    rows = readings(*storm(50, 62), *storm(100, 120), ("q", 9999, 30, 30.05)).drop("spareQ")
    result = recognize(rows.with_columns(pl.when(pl.col("q") < 9000).then(pl.col("q").clip(0, 2500)).otherwise("q")))
    assert spans(result, "HeavyRainfall") == [(50, 62), (100, 120)] and found(result) == {"HeavyRainfall": 2}


@pytest.mark.parametrize(
    ("value", "stuck"),
    [(2000, (60, None)), (1100, (20, None)), (3500, (132, None))],
    ids=["below its record", "at a record near its mean", "at its top for days"],
)
def test_a_flow_meter_can_still_be_stuck(value, stuck):
    rows = overwritten(readings(*storm(40, 44)), ("q", value, min(stuck[0], 60), 999))
    assert spans(recognize(rows), "StuckSensor") == [stuck]


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_any_sensor_may_stay_at_the_top_that_is_declared():
    plant = Ontology.read().with_plant("P", Barrier("sand", "Filter", {"ntu": Sensor("turbidity", high=9)}))
    assert found(plant.recognize(Mapping(overwritten(readings(), ("ntu", 9, 50, 90))))) == {"PlantFault": 1}


def test_a_stuck_sensor_may_flicker_in_its_last_digit():
    rows = overwritten(readings(), ("ec", 999.9 + 0.2 * (pl.int_range(pl.len()) % 2), 50, 90))
    assert spans(recognize(rows), "StuckSensor") == [(50, 90)]


@pytest.mark.filterwarnings("ignore:No reading tells")
@pytest.mark.parametrize(("kind", "expected"), [("Inlet", {"DeadSensor": 1}), ("Outlet", {})])
def test_ammonium_may_stay_at_zero_but_not_in_raw_sewage(kind, expected):
    plant = Ontology.read().with_plant("P", Barrier("stage", kind, {"ph": "ammonium"}))
    assert found(plant.recognize(Mapping(readings(("ph", 0, 50, 90))))) == expected


def test_a_pump_that_stops_for_one_reading_is_no_fault_of_the_flow_meter():
    assert found(recognize(readings(*(("q", 10, at, at + 0.05) for at in (30, 30.5, 31, 31.5))))) == {}


def test_a_coarse_sensor_may_rest_for_long():
    rows = readings(hours=480, minutes=10)
    slow = 7 + 0.3 * np.sin(np.arange(rows.height) * 2 * np.pi / 144) * np.linspace(1, 0.3, rows.height)
    assert found(recognize(rows.with_columns(ph=np.round(slow, 1)))) == {}


def test_zeros_are_a_dead_sensor_and_other_impossible_readings_are_out_of_range():
    changes = ("ec", 0, 30, 40), ("spareQ", 0, 50, 70), ("ph", 99, 80, 81), ("ph", 99, 100, 100.05)
    result = recognize(overwritten(readings(), *changes))
    assert spans(result, "DeadSensor", "sensor") == [("ec", 30, 40), ("spareQ", 50, 70)]
    assert spans(result, "OutOfRangeSensor", "sensor") == [("ph", 80, 81)]
    assert found(result) == {"DeadSensor": 2, "OutOfRangeSensor": 1} and result.rejected.height == 120 + 12 + 1


def test_spikes_are_left_out_and_many_are_an_episode():
    dip = ("ec", 1000, 82, 82.05), ("q", 900, 83, 83.05), ("spareQ", 900, 83, 83.05)
    result = recognize(readings(*storm(80, 84), *dip, *(("ntu", 30, at, at + 0.05) for at in (30, 30.5, 31, 31.5))))
    assert spans(result, "SpikingSensor", "sensor") == [("ntu", 30, 31.58)]
    assert spans(result, "HeavyRainfall") == [(80, 84)] and len(found(result)) == 2
    assert "4 spikes of ntu" in result.notes[-1]


def test_a_sensor_that_never_reports_is_silent():
    assert spans(recognize(readings(("spareQ", None, 0, 999))), "SilentSensor", "sensor") == [("spareQ", 0, None)]


def test_a_calibration_is_no_discharge():
    rows, visit = readings(*discharge(50, 50 + 1 / 6), minutes=1), (hour(50), hour(50 + 1 / 6))
    assert found(recognize(rows)) == {"IndustryDischarge": 1}
    assert found(recognize(rows, maintenance=[visit])) == {"Maintenance": 6}
    assert found(recognize(rows, maintenance=[(*visit, "influent")])) == {"Maintenance": 5}
    assert found(recognize(rows, maintenance=[(*visit, "ph")])) == {"IndustryDischarge": 1, "Maintenance": 1}
    listed = pl.DataFrame({"start": ["2024-03-03 02:00"], "end": ["2024-03-03 02:10"], "sensor": ["pH"]})
    result = recognize(rows, maintenance=listed)
    assert spans(result, "Maintenance", "sensor") == [("ph", 50, 50.17), ("sparePh", 50, 50.17)]
    blind = result.coverage.filter(kind="IndustryDischarge", judged="no")
    assert blind.select("start", "end", "lacking").rows() == [(*visit, ["pH readings: Maintenance"])]


@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [("OK", "Failure", {}), (0.0, 9.0, {}), (192, 0, {"good": 192}), (True, False, {"good": [True]})],
)
def test_a_bad_status_is_no_evidence(good, bad, options):
    rows = overwritten(readings(("ntu", 9, 50, 52)).with_columns(state=pl.lit(good)), ("state", pl.lit(bad), 50, 52))
    result = recognize(rows, status={"ntu": "state"}, **options)
    assert found(result) == {"FlaggedSensor": 1} and spans(result, "FlaggedSensor", "sensor") == [("ntu", 50, 52)]
    assert found(recognize(rows, status="state", **options)) == {"FlaggedSensor": 6}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"status": "state"}, "no column 'state'"),
        ({"status": {"nut": "q"}}, "'nut', which is no mapped signal"),
        ({"maintenance": [(hour(2), hour(1))]}, "must end after it starts"),
        ({"maintenance": [hour(1), hour(2)]}, r"list of \(start, end\)"),
        ({"maintenance": [(hour(1), hour(2), "influnet")]}, "Did you mean 'influent'"),
        ({"maintenance": [(1, 2)]}, "The start of a time of maintenance"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(DataError, match=message):
        recognize(readings(hours=1), **options)


def test_coverage_shows_warm_up_and_what_was_lacking():
    result = recognize(readings(("ec", None, 50, 60), ("q", None, 100, 999), ("spareQ", None, 90, 999)))
    rain = result.coverage.filter(kind="HeavyRainfall")
    assert rain.select("judged", pl.col("lacking").list.first()).rows() == [
        ("no", "flow readings: warm-up"),
        ("fully", None),
        ("partly", "conductivity readings: SilentSensor"),
        ("fully", None),
        ("no", "flow readings: SilentSensor"),
    ]
    assert (rain["start"][0], rain["end"][0], rain["end"][2], rain["end"][-1]) == tuple(map(hour, (0, 24, 60, 144)))
    assert "HeavyRainfall at influent could not be judged for 2 d 19 h. See result.coverage." in result.notes
    faults = result.coverage.filter(kind="PlantFault", barrier="sand")
    assert faults["judged"].to_list() == ["partly", "fully", "partly"]
    assert faults.select("end", "lacking").row(0) == (hour(24), ["events upstream: not judged"])


def test_queries_and_rules_can_ask_about_health():
    mapping = Mapping(readings(("spareQ", None, 30, 40), ("q", 1400, 35, 45)))
    sparql = "SELECT ?s ?b { ?e a :SensorFault ; :ofSensor ?s . ?b :hasEvent ?e }"
    assert works().query(sparql, mapping, short=True).rows() == [("spareQ", "influent")]
    assert works().query("SELECT ?e { ?e a :ComplexWaterEvent }", mapping).is_empty()
    careful = works().with_event("Busy", "when q > 1200 and not sensorFault")
    assert spans(careful.recognize(mapping), "Busy") == [(40, 45)]


@pytest.mark.filterwarnings("ignore:.*is withdrawn")
@pytest.mark.parametrize(("seed", "layout"), [(0, "wide"), (1, "long")])
def test_any_cutting_of_a_sick_feed_gives_the_alerts_of_one_batch(seed, layout):
    rng = np.random.default_rng(seed)
    spikes = [("ntu", 30, at, at + 0.05) for at in (20, 20.5, 21, 70)]
    rows = readings(*storm(40, 75), *discharge(90, 92), *spikes, ("spareQ", None, 30, 50), hours=110, seed=seed)
    rows = overwritten(rows, ("ntu", 9, 24, 36), ("ec", 0, 60, 64), ("ph", 7.1, 38, 60), ("sparePh", 7.1, 38, 50))
    rows = rows.filter(rng.random(rows.height) > 0.1)
    moments = [*(hour(at + rng.choice([0, 0.1])) for at in (20, 21, 24, 26, 31, 41, 45, 61, 70, 90.5)), hour(0.1)]
    if layout == "long":
        rows = rows.unpivot(index="time").drop_nulls().sort("time")
    mapping = Mapping(rows, tag="variable" if layout == "long" else None, maintenance=[(hour(100), hour(101), "ec")])
    plant = works().with_event("Cloudy", "when ntu > 5 for 1h")
    watch = plant.watch(ALL_EPISODES, mapping)
    cuts = sorted(int((rows["time"] <= moment).sum()) for moment in moments)
    for first, last in pairwise([0, *cuts, rows.height]):
        watch.push(rows[first:last])
    watch.close()
    batch = plant.alerts(ALL_EPISODES, mapping)
    assert batch["kind"].n_unique() == 7 and watch.alerts.equals(batch)


def test_a_watch_takes_back_the_alert_of_a_sensor_that_turns_out_to_be_stuck():
    cleared, mapping = [], Mapping(overwritten(readings(hours=36), ("ntu", 9, 22, 99)))
    watch = works().watch(ALL_EPISODES, mapping, on_clear=cleared.append)
    with pytest.warns(CerlabWarning, match="PlantFault alert .* is withdrawn"):
        assert [alert.kind for alert in watch.replay("12h")] == ["PlantFault", "StuckSensor"]
    assert [(alert.kind, alert.withdrawn) for alert in cleared] == [("PlantFault", True)]


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_a_probe_that_is_constant_from_the_start_is_stuck_and_denies_no_storm():
    result = recognize(overwritten(readings(*storm(80, 84)), ("ec", 1003, 0, 999)))
    assert spans(result, "StuckSensor", "sensor") == [("ec", 0, None)] and spans(result, "HeavyRainfall") == [(80, 84)]


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_a_meter_that_comes_to_life_late_makes_no_storm_and_can_be_stuck_again():
    result = recognize(overwritten(readings().drop("spareQ", "ec"), ("q", 200, 0, 50), ("q", 990, 100, 110)))
    assert found(result) == {"StuckSensor": 2} and spans(result, "StuckSensor") == [(0, 50), (100, 110)]


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_a_sensor_that_rests_again_after_its_first_move_was_never_stuck():
    rows = readings(*storm(80, 84), noise=0).select("time", "q", "ec").with_columns(readings()["ph"])
    assert found(recognize(rows)) == {"HeavyRainfall": 1}


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_a_still_sensor_is_stuck_if_it_is_alone_but_not_if_no_other_has_noise():
    rows = readings(("ntu", 9, 0, 999), hours=30, noise=0)
    assert found(recognize(rows.select("time", "ntu"))) == {"StuckSensor": 1}
    assert "Never changed: ph, ntu." in recognize(rows.select("time", "ph", "ntu")).notes[-1]


def drifting(*changes, **per_day):
    """A month in which some sensors creep from the fourth day on."""
    rows = readings(*changes, hours=30 * 24, minutes=20, noise=0.003)
    days = ((pl.col("time") - hour(72)).dt.total_minutes() / 1440).clip(0)
    return rows.with_columns(pl.col(name) + rate * days for name, rate in per_day.items())


@pytest.mark.filterwarnings("ignore:No reading tells")
def test_what_a_drift_carries_across_a_limit_is_unknown_and_a_real_event_is_still_found():
    rows = drifting(("ph", 4.5, 650, 652), ("ntu", 9, 680, 682), ph=-0.08, ntu=0.1).select("time", "ph", "ntu")
    result = recognize(rows)
    assert spans(result, "IndustryDischarge") == [(650, 652)] and spans(result, "PlantFault") == [(680, 682)]
    assert result["DriftingSensor"].select("sensor", "end").rows() == [("ph", None), ("ntu", None)]
    last = result.coverage.filter(kind="PlantFault").row(-1, named=True)
    assert (last["judged"], last["lacking"]) == ("no", ["turbidity readings: DriftingSensor"])
    assert "spike" not in str(result.why_not("PlantFault", at=hour(700)))


def test_a_baseline_follows_a_drift():
    result = recognize(drifting(("q", 4000, 650, 654), ("ec", 300, 650, 654), q=25, ec=-10).drop("spareQ"))
    assert found(result) == {"HeavyRainfall": 1}


def test_a_step_that_lasts_is_an_event_and_no_drift():
    assert found(recognize(drifting(("ntu", 4, 240, 999)))) == {"PlantFault": 1}


@pytest.mark.filterwarnings("ignore:.*is withdrawn", "ignore:No reading tells")
def test_a_watch_finds_drift_and_a_still_start_as_its_batch_run_does(tmp_path):
    rows = drifting(("ntu", 9, 500, 502), ntu=0.1).with_columns(
        ntu=pl.when(pl.col("time") < hour(620)).then("ntu").otherwise(pl.col("ntu") / 8)
    )
    rows = overwritten(rows, ("ec", 1003, 0, 30), ("ph", 7, 0, 999), ("q", 900, 0, 20), ("q", 1000, 20, 25))
    mapping = Mapping(rows.select("time", "q", "ec", "ph", "ntu"))
    watch = works().watch(ALL_EPISODES, mapping)
    for start, end in pairwise([0, 3, 10, 20.5, 31, 100, 200, 490, 501, 630, 999]):
        watch.push(mapping.table.filter(pl.col("time").is_between(hour(start), hour(end), closed="left")))
        if end in (31, 490):
            watch.save(tmp_path / "watch")
            watch = Watch.load(tmp_path / "watch")
    batch = works().alerts(ALL_EPISODES, mapping)
    assert batch["kind"].to_list() == ["StuckSensor", "StuckSensor", "DriftingSensor", "PlantFault"]
    assert batch["end"][2] == hour(648) and watch.alerts.equals(batch)
