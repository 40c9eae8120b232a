"""Events survive imperfect sensors."""

import numpy as np
import polars as pl
import pytest

from cerlab import CerlabWarning
from cerlab.ontology import Mapping, Ontology
from cerlab.simulate import plant as simulator
from tests.ontology.builders import PLANT
from tests.ontology.plants import discharge, found, hour, readings, spans, storm, works

TWO_STORMS = [*storm(80, 84), *storm(110, 114)]
NO_PH = "Not checked: AbnormalPh, for lack of pH readings to judge by"


def recognize(rows, **options):
    return works().recognize(Mapping(rows, **options))


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("spare", ["spareQ", "sparePh"])
def test_a_spare_sensor_that_stopped_changes_no_storm(spare, noise):
    result = recognize(readings(*TWO_STORMS, (spare, None, 30, 999), noise=noise))
    assert spans(result, "HeavyRainfall") == [(80, 84), (110, 114)]
    assert spans(result, "SilentSensor", "sensor") == [(spare, 30, None)]
    assert found(result) == {"HeavyRainfall": 2, "SilentSensor": 1}


def test_storms_are_found_with_no_ph_probe_and_say_so():
    with pytest.warns(CerlabWarning, match="No reading tells of pH.*some checks of HeavyRainfall are not made"):
        result = recognize(readings(*TWO_STORMS).drop("ph", "sparePh"))
    assert spans(result, "HeavyRainfall") == [(80, 84), (110, 114)]
    assert [lines[-1] for lines in result["HeavyRainfall"]["evidence"]] == [NO_PH] * 2
    assert f"{NO_PH}, in 2 episodes of HeavyRainfall." in result.notes


def test_only_the_storm_after_the_probes_stopped_lacks_their_check():
    result = recognize(readings(*TWO_STORMS, ("ph", None, 90, 999), ("sparePh", None, 95, 999)))
    assert [NO_PH in lines for lines in result["HeavyRainfall"]["evidence"]] == [False, True]


def test_a_storm_survives_missing_readings():
    rows, number = readings(*storm(80, 84), minutes=1), pl.int_range(pl.len())
    for gappy in (
        rows.filter(number % 20 != 7),
        rows.with_columns(pl.when(number % 6 != 1).then(pl.col("ph", "sparePh"))),
    ):
        result = recognize(gappy)
        assert spans(result, "HeavyRainfall") == [(80, 84)] and found(result) == {"HeavyRainfall": 1}


@pytest.mark.parametrize("share", [0.1, 0.2])
def test_the_sample_keeps_its_episodes_when_rows_are_dropped(share):
    plant, records = Ontology.read(PLANT / "plant.ttl"), pl.read_parquet(PLANT / "records.parquet")
    kept = records.filter(np.random.default_rng(1).random(records.height) > share)
    whole, thinned = (plant.episodes(Mapping(rows)).sort("kind", "start") for rows in (records, kept))
    assert whole["kind"].equals(thinned["kind"]) and whole.filter(pl.col("kind") != "SilentSensor").height == 17
    for edge in "start", "end":
        assert (whole[edge] - thinned[edge]).dt.total_minutes().abs().max() <= 3


@pytest.mark.parametrize(("seed", "minutes"), list(enumerate([1, 2, 5, 10, 15, 20])))
def test_planted_episodes_stay_in_place(seed, minutes):
    """A fifth of the rows is dropped, a spare sensor stops, and the logger changes its interval."""
    rng = np.random.default_rng(seed)
    planted = {"HeavyRainfall": (50, 58), "IndustryDischarge": (75, 78), "PlantFault": (100, 104)}
    stopped = (str(rng.choice(["spareQ", "sparePh"])), None, rng.uniform(1, 100), 999)
    rows = readings(*storm(50, 58), *discharge(75, 78), ("ntu", 6, 100, 104), stopped, minutes=1, seed=seed)
    interval = pl.when(pl.col("time") < hour(rng.uniform(20, 110))).then(5).otherwise(minutes)
    rows = rows.filter(pl.int_range(pl.len()) % interval == 0)
    result = recognize(rows.filter(rng.random(rows.height) > 0.2))
    for kind, bounds in planted.items():
        (own,) = spans(result, kind)
        assert own == pytest.approx(bounds, abs=3 * max(minutes, 5) / 60)
    assert set(found(result)) == {*planted, "SilentSensor"}


def test_the_simulated_plant_scores_the_same_on_a_slower_logger():
    records, planted = simulator.simulate()
    episodes = Ontology.read(PLANT / "plant.ttl").episodes(Mapping(records.gather_every(10)))
    scores = simulator.score(episodes, planted).select("kind", "episodes", "found")
    assert scores.rows() == [("HeavyRainfall", 4, 4), ("IndustryDischarge", 6, 6), ("PlantFault", 5, 5)]


def test_a_repeated_alert_is_not_a_false_one():
    planted = pl.DataFrame({"kind": "Fault", "barrier": "filter", "start": [10], "end": 20, "is_event": True})
    alerts = pl.DataFrame({"kind": "Fault", "barrier": "filter", "detected": [11, 15, 18, 30]})
    assert simulator.score(alerts, planted).select("found", "repeats", "false", "precision").rows() == [(1, 2, 1, 0.75)]


@pytest.mark.parametrize(("noise", "start"), [(0, 72), (0.01, 24)])
def test_the_baseline_does_not_absorb_a_long_storm(noise, start):
    result = recognize(readings(*storm(start, start + 96), hours=200, noise=noise))
    assert spans(result, "HeavyRainfall") == [(start, start + 96)] and found(result) == {"HeavyRainfall": 1}


def test_a_change_that_stays_becomes_the_baseline():
    mapping = Mapping(readings(*storm(72, 999), hours=400, minutes=15))
    ((start, end),) = spans(works().with_params(ratioToBaselineWindow="5d").recognize(mapping), "HeavyRainfall")
    assert start == 72 and 72 + 4 * 24 < end < 72 + 5 * 24


def test_the_baseline_follows_the_clock_on_the_wall():
    times = pl.datetime_range(hour(24 * 20), hour(24 * 36), "30m", time_zone="Europe/Berlin", eager=True)
    rows = pl.DataFrame({"time": times, "q": np.where(times.dt.hour().is_between(7, 10), 3000, 1000)})
    sparql = "SELECT ?t ?r { [] sosa:resultTime ?t ; :ratioToBaseline ?r }"
    assert set(works().query(sparql, Mapping(rows))["r"][48 * 3 :]) == {1}


@pytest.mark.parametrize(("level", "spike", "max_gap"), [(0.4, 9, None), (1.8, 2.2, None), (0.4, 9, "1h")])
def test_one_turbid_reading_on_a_slow_logger_is_nothing(level, spike, max_gap):
    rows = readings(("ntu", level, 0, 999), ("ntu", spike, 50, 50.1), minutes=20)
    assert found(recognize(rows, max_gap=max_gap)) == {}


def test_two_turbid_readings_are_a_fault_and_so_is_one_that_reports_a_change():
    assert spans(recognize(readings(("ntu", 9, 50, 50.5), minutes=20)), "PlantFault") == [(50, 50.67)]
    changes = pl.DataFrame({"time": [hour(at) for at in (0, 2, 4, 6, 6.5, 8)], "ntu": [0.4, 0.4, 0.4, 9, 0.4, 0.4]})
    with pytest.warns(CerlabWarning, match="No reading tells"):
        assert spans(recognize(changes, max_gap="3h"), "PlantFault") == [(6, 6.5)]


@pytest.mark.parametrize("noise", [0, 0.01])
def test_turbidity_is_a_fault_once_the_rain_no_longer_explains_it(noise):
    result = recognize(readings(*storm(80, 82), ("ntu", 9, 81, 234), hours=240, noise=noise))
    assert spans(result, "TurbidityCarryOver") == [(81, 84)] and spans(result, "PlantFault") == [(84, 234)]


def test_a_sensor_that_can_tell_overrules_the_flow_and_one_that_cannot_asks_for_longer():
    high = [("q", 3000, 80, 84), ("q", 3000, 100, 101)]
    assert found(recognize(readings(*high))) == {}
    assert spans(recognize(readings(*high, ("ec", None, 70, 999))), "HeavyRainfall") == [(80, 84)]
    sour = [("ph", 4, 80, 81), ("ph", 4, 100, 100.25)]
    assert found(recognize(readings(*sour))) == {}
    assert spans(recognize(readings(*sour, ("ec", None, 70, 999))), "IndustryDischarge") == [(80, 81)]


@pytest.mark.parametrize("turbid_from", [80, 81])
def test_turbidity_waits_for_a_storm_that_is_not_yet_certain(turbid_from):
    changes = ("ntu", 9, turbid_from, 83), ("ec", None, 70, 999)
    result = recognize(readings(*storm(80, 84), *changes))
    assert spans(result, "TurbidityCarryOver") == [(turbid_from, 83)] and spans(result, "PlantFault") == []
    assert spans(recognize(readings(*storm(80, 81.5), *changes)), "PlantFault") == [(81.5, 83)]
