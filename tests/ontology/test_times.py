"""Every kind of time gives the same answers, in its own terms."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta

import polars as pl
import pytest

import cerlab
from cerlab import esp
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.ontology import Mapping, Ontology
from tests.ontology.builders import PLANT, minute, plant_table
from tests.ontology.test_events import ACID, RAIN, SALT

pytestmark = pytest.mark.filterwarnings("ignore:No reading tells")
EVENTS = "SELECT ?s ?d ?e { [] a :Episode ; :start ?s ; :detected ?d ; :end ?e }"
ACIDS = "SELECT ?t { [] a :AcidicReading ; sosa:resultTime ?t }"
# The type of the times, their time_unit, and the time that is so many minutes after noon.
KINDS = {
    "timestamps": (pl.Datetime("ns"), None, minute),
    "offsets": (pl.Duration("ms"), None, lambda minutes: timedelta(minutes=minutes)),
    "whole minutes": (pl.Int32, "m", lambda minutes: minutes),
    "epoch milliseconds": (pl.Int64, "ms", lambda minutes: 1_709_294_400_000 + minutes * 60_000),
    "decimal seconds": (pl.Float64, "s", lambda minutes: minutes * 60 + 0.25),
    "samples": (pl.Int64, "30s", lambda minutes: minutes * 2),
}


@pytest.fixture(scope="module")
def plant():
    return Ontology.read(PLANT / "plant.ttl")


def sample(kind):
    """A discharge from minute 12, a rainfall from minute 100, and an impossible pH at minute 50."""
    dtype, unit, at = KINDS[kind]
    rain = [(*change, 100, 150) for change in RAIN]
    rows = plant_table((*ACID, 10, 30), (*SALT, 12, 32), ("inletPh", 99, 50, 51), *rain, minutes=160)
    times = pl.Series([at(minutes) for minutes in range(-1440, 161)], dtype=dtype)
    return Mapping(rows.with_columns(time=times), time_unit=unit), at


def acids(times, values, **options):
    return Mapping(pl.DataFrame({"time": times, "inletPh": values}), **options)


@pytest.mark.parametrize("kind", KINDS)
def test_answers_have_the_times_of_the_table(plant, kind):
    mapping, at = sample(kind)
    expected = [(at(12), at(15), at(32)), (at(100), at(130), at(150))]
    episodes = plant.episodes(mapping)
    assert episodes.select("start", "detected", "end").rows() == expected
    assert type(episodes["start"][0]) is type(at(0))
    assert plant.query(EVENTS, mapping).rows() == expected
    assert plant.query(ACIDS, mapping)["t"].to_list() == [at(minutes) for minutes in range(10, 30)]
    assert plant.runs("AcidicReading", mapping).select("start", "end").rows() == [(at(10), at(30))]
    assert plant.rejected(mapping)["time"].to_list() == [at(50)]
    assert plant.readings(mapping).filter(signal="inletFlow")["time"].to_list() == mapping.table["time"].to_list()
    assert plant.check(mapping).is_empty()


@pytest.mark.parametrize("kind", KINDS)
def test_a_watch_gives_and_takes_the_times_of_the_table(plant, kind):
    mapping, at = sample(kind)
    batch = plant.alerts(EVENTS, mapping, hold_off="5m")
    assert batch.select("start", "detected", "end").rows() == [(at(12), at(15), at(32)), (at(100), at(130), at(150))]
    replayed = plant.watch(EVENTS, mapping, hold_off="5m")
    assert len(list(replayed.replay("12h"))) == 2 and replayed.alerts.equals(batch)
    watch = plant.watch("SELECT ?e { ?e a :PlantFault }", replace(mapping, max_gap="1h"))
    assert watch.push({"time": at(-3), "filterTurbidity": 4}) == [] == watch.advance(at(11))
    assert [(alert.start, alert.detected) for alert in watch.advance(at(13))] == [(at(-3), at(12))]
    with pytest.warns(CerlabWarning, match="time had passed"):
        watch.push({"time": at(5), "filterTurbidity": 4})
    assert watch.late["time"].to_list() == [at(5)] == watch.rejected["time"].to_list()


@pytest.mark.parametrize("kind", ["timestamps", "offsets", "whole minutes", "decimal seconds"])
def test_episodes_and_runs_go_to_the_rules_and_to_esp_as_they_are(plant, kind):
    mapping, at = sample(kind)
    episodes, runs = plant.episodes(mapping), plant.runs("AcidicReading", mapping)
    rules = cerlab.Rules("""holdsFor(sour(B)=true, I) :-
        holdsFor(episode('IndustryDischarge', B, _, _)=true, I1), holdsFor(run(_, B, _, _, _, _)=true, I2),
        intersect_all([I1, I2], I).""")
    result = cerlab.recognize(rules, {"episode": episodes, "run": runs})
    assert result.intervals.select("args", "start", "end").rows() == [(["inletA"], at(12), at(30))]
    assert esp.or_(episodes, runs)["start"].to_list() == [at(10), at(12), at(100)]


def test_queries_compare_times_in_the_kind_of_the_table(plant):
    sparql = "SELECT ?t {{ [] sosa:resultTime ?t FILTER({}) }}"
    numbers = acids([0, 10, 20], [5, 5, 5], time_unit="s")
    offsets = acids([timedelta(seconds=seconds) for seconds in (0, 10, 20)], [5, 5, 5])
    assert plant.query(sparql.format("?t - 5 > 10"), numbers)["t"].to_list() == [20]
    assert plant.query("ASK { [] sosa:resultTime 10 }", numbers).item()
    assert plant.query(sparql.format('?t > "PT15S"^^xsd:duration'), offsets)["t"].to_list() == [timedelta(seconds=20)]
    for mapping in numbers, offsets:
        with pytest.raises(DataError, match="HOURS needs a timestamp"):
            plant.query(sparql.format("HOURS(?t) > 3"), mapping)
        with pytest.raises(DataError, match="same kind as those of the mapping's table"):
            plant.query(sparql.format('?t > "2024-03-01T00:00:00"^^xsd:dateTime'), mapping)


def test_an_end_between_two_integer_times_is_rounded_up(plant):
    times, values = [-6, -5, -4, -3, 5], [7, 7, 7, 5, 7]
    whole = plant.runs("AcidicReading", acids(times, values, time_unit="h"))
    decimal = plant.runs("AcidicReading", acids([float(time) for time in times], values, time_unit="h"))
    assert (whole["end"].item(), decimal["end"].item()) == (-1, -1.5)


def test_dates_are_their_midnights(plant):
    mapping = acids([date(2024, 3, day) for day in (1, 2, 3)], [7, 5, 7])
    assert plant.query(ACIDS, mapping).item() == datetime(2024, 3, 2)


def test_mappings_share_a_kind_of_time(plant):
    whole, decimal = acids([1], [5], time_unit="s"), acids([2.5], [5], time_unit="s")
    assert plant.query(ACIDS, [whole, decimal])["t"].to_list() == [1.0, 2.5]
    with pytest.raises(DataError, match="differ in time_unit"):
        plant.readings([whole, acids([1], [5], time_unit="m")])
    with pytest.raises(DataError, match="has durations, but the rest has integer times"):
        plant.readings([whole, acids([timedelta(1)], [5])])


def test_numbers_that_are_no_times_are_rejected(plant):
    mapping = acids([1.0, float("nan"), float("inf"), 1e300, None], [5] * 5, time_unit="s")
    assert plant.rejected(mapping)["reason"].to_list() == ["no valid time"] * 4


def test_a_watch_on_integers_refuses_other_times(plant):
    watch = plant.watch(ACIDS, acids([0], [7], time_unit="s"))
    with pytest.raises(DataError, match="decimal times, but the rest has integer times"):
        watch.push({"time": 1.5, "inletPh": 5})
    with pytest.raises(DataError, match="must be an integer"):
        watch.advance(minute(0))
    assert [alert.start for alert in watch.push({"time": 2.0, "inletPh": 5})] == [2]


@pytest.mark.parametrize(
    ("time", "unit", "written", "since"), [(90, "s", 90, "90"), (timedelta(seconds=90), None, "0:01:30", "1m 30s")]
)
def test_times_in_a_file_of_alerts(plant, tmp_path, time, unit, written, since):
    mapping = acids([time], [5], time_unit=unit)
    plant.watch(ACIDS, mapping, tmp_path / "alerts.jsonl").push(mapping.table)
    alert = json.loads((tmp_path / "alerts.jsonl").read_text())
    assert (alert["start"], alert["evidence"]) == (written, [f"AcidicReading: pH 5.0 from inletPh since {since}"])


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (acids([1], [5]), 'time_unit="s"'),
        (acids([1.5], [5]), 'time_unit="s"'),
        (acids([1], [5], time_unit="fortnight"), "time_unit must be"),
        (acids([1], [5], time_unit=60), "time_unit must be"),
        (acids([minute(0)], [5], time_unit="s"), "only for times that are numbers"),
        (acids([1_709_294_400_000], [5], time_unit="d"), "no number that can be a time in this time_unit"),
    ],
)
def test_a_number_needs_a_unit(plant, mapping, message):
    with pytest.raises(DataError, match=message):
        plant.readings(mapping)
