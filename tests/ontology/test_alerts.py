import json
import random
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import polars as pl
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.core.feeds import Feed
from cerlab.ontology import Mapping, Ontology
from cerlab.simulate import plant as simulator
from tests.ontology.builders import PLANT, minute, plant_table, read, some, table, threshold
from tests.ontology.test_events import ACID, QUESTION, SALT, TURBID

# Most tables here have only the sensor that the test is about.
pytestmark = pytest.mark.filterwarnings("ignore:No reading tells")
EVENTS = "SELECT ?e { ?e a :Episode }"
READINGS = "SELECT ?v { [] a :AbnormalReading ; sosa:hasSimpleResult ?v }"


@pytest.fixture(scope="module")
def plant():
    return Ontology.read(PLANT / "plant.ttl")


def test_one_alert_is_raised_as_soon_as_an_episode_is_detected(plant):
    rows, raised, cleared = plant_table((*ACID, 0, 10), (*SALT, 2, 10), minutes=12), [], []
    watch = plant.watch(
        QUESTION.removesuffix("ORDER BY ?t"), Mapping(rows), raised.append, on_clear=cleared.append, name="events"
    )
    watch.push(rows.filter(pl.col("time") < minute(3)))
    counts = [len(watch.push(row)) for row in rows.filter(pl.col("time") >= minute(3)).to_dicts()]
    assert counts == [0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
    ((alert,), (clear,)) = raised, cleared
    assert (alert.query, alert.kind, alert.plant, alert.barrier) == ("events", "IndustryDischarge", "plantA", "inletA")
    assert (alert.start, alert.detected, alert.end, clear.end) == (minute(2), minute(5), None, minute(10))
    assert (alert.severity, alert.recipient, clear.id) == ("critical", "trade waste officer", alert.id)
    assert alert.axioms == ["IndustryDischarge subClassOf ComplexWaterEvent"]
    assert len(alert.evidence) == 2 and alert.answer["t"] == minute(2)


@pytest.mark.parametrize(("seed", "sparql"), [(0, EVENTS), (1, EVENTS), (2, READINGS)])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_any_cutting_of_a_feed_gives_the_alerts_of_one_batch(plant, seed, sparql, layout):
    rng = random.Random(seed)
    records, planted = simulator.simulate(15_000, seed)
    rows = records.with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin"))
    if layout == "long":
        rows = rows.unpivot(index="time", variable_name="sensor").sort("time")
    mapping = Mapping(rows, tag="sensor" if layout == "long" else None)
    at_once, in_parts = [], []
    whole = plant.watch(sparql, mapping, at_once.append, hold_off="10m")
    whole.push(rows)
    whole.close()
    watch = plant.watch(sparql, mapping, in_parts.append, hold_off="10m")
    # The cuts fall inside events, where they could do harm.
    moments = [start + (end - start) * rng.random() for start, end in planted.select("start", "end").rows() * 2]
    cuts = sorted(
        int((rows["time"].dt.convert_time_zone("UTC") < moment).sum()) + rng.randrange(6) for moment in moments
    )
    for first, last in pairwise([0, *cuts, rows.height]):
        watch.push(rows[first:last])
    watch.close()
    assert len(at_once) >= 4 and in_parts == at_once
    assert watch.alerts.equals(plant.alerts(sparql, mapping, hold_off="10m"))
    assert watch.rejected.equals(plant.rejected(mapping))


def test_the_sample_is_what_the_simulator_gives_and_scores_as_documented(plant):
    records, planted = simulator.simulate()
    mapping = Mapping(pl.read_parquet(PLANT / "records.parquet"))
    assert records.height == 79_306 and mapping.table.equals(records)
    assert pl.read_csv(PLANT / "planted.csv", try_parse_dates=True).equals(planted)
    alerts = plant.alerts(QUESTION, mapping)
    assert [alert.id for alert in plant.watch(QUESTION, mapping).replay("4d")] == alerts["id"].to_list()
    scores = simulator.score(alerts, planted).select("kind", "planted", "episodes", "found")
    assert scores.rows() == [("HeavyRainfall", 4, 4, 4), ("IndustryDischarge", 8, 6, 6), ("PlantFault", 6, 5, 5)]


def test_a_run_of_readings_is_one_episode_of_their_most_specific_class(plant):
    mapping = Mapping(table(inletPh=[7, 5, 4, 7, 11, 7]))
    alerts = plant.alerts(READINGS, mapping)
    assert alerts.select("kind", "start", "end").rows() == [
        ("AcidicReading", minute(1), minute(3)),
        ("AlkalineReading", minute(4), minute(5)),
    ]
    assert plant.alerts(READINGS, mapping, hold_off="2m").select("start", "end").rows() == [(minute(1), minute(5))]
    assert plant.alerts("SELECT ?o { ?o sosa:hasSimpleResult ?v FILTER(?v < 4.5) }", mapping)["start"].to_list() == [
        minute(2)
    ]


def test_a_defined_class_of_episodes_is_the_most_specific(tmp_path):
    turtle = f"""ww:filterA a :Membrane .
        :Breach owl:equivalentClass [ owl:intersectionOf ( ww:PlantFault {some("ww:atBarrier", ":Membrane")} ) ] ."""
    alerts = read(tmp_path, turtle, PLANT / "plant.ttl").alerts(QUESTION, Mapping(plant_table((*TURBID, 0, 20))))
    assert alerts.select("kind", "recipient").rows() == [("Breach", "maintenance")]


def test_only_the_plant_asked_about_alerts(tmp_path):
    ontology = read(tmp_path, ":filterB a ww:Filter ; ww:barrierOf :plantB .", PLANT / "plant.ttl")
    one = table(turbidity=[4] * 20)
    mapping = Mapping(pl.concat([one.with_columns(at=pl.lit(name)) for name in ("filterA", "filterB")]), barrier="at")
    assert ontology.alerts(QUESTION, mapping)["barrier"].to_list() == ["filterA"]
    assert [alert.plant for alert in ontology.watch(EVENTS, mapping).replay("7m")] == ["plantA", "plantB"]


def test_alerts_are_appended_to_a_json_lines_file(plant, tmp_path):
    path, mapping = tmp_path / "alerts.jsonl", Mapping(table(filterTurbidity=[4] * 20 + [0]))
    path.write_text('{"earlier": true}\n')
    plant.watch(EVENTS, mapping, path).push(mapping.table)
    earlier, alert = map(json.loads, path.read_text().splitlines())
    assert earlier == {"earlier": True}
    assert (alert["format"], alert["kind"], alert["detected"]) == (1, "PlantFault", "2024-03-01T12:15:00")
    with pytest.raises(DataError, match="Cannot write to the sink"):
        plant.watch(EVENTS, mapping, tmp_path / "absent" / "alerts.jsonl")


def test_an_alert_whose_sink_fails_is_sent_again(plant):
    rows, sent = table(inletPh=[5, 5]), []

    def flaky(alert):
        sent.append(alert.id)
        if len(sent) == 1:
            raise ConnectionError

    watch = plant.watch(READINGS, Mapping(rows), flaky)
    with pytest.raises(ConnectionError):
        watch.push(rows[:1])
    assert [alert.id for alert in watch.push(rows[1:])] == sent[:1] == sent[1:]


def test_late_rows_are_waited_for_or_rejected(plant):
    rows = table(inletPh=[7, 7, 5, 7, 7, 7])
    patient, strict = (plant.watch(READINGS, Mapping(rows), lateness=wait) for wait in ("1m", "0"))
    for number in 0, 1, 3, 2, 4, 5:
        patient.push(rows[number])
        with pytest.warns(CerlabWarning, match="time had passed") if number == 2 else nullcontext():
            strict.push(rows[number])
    patient.close()
    assert patient.alerts.equals(plant.alerts(READINGS, Mapping(rows))) and patient.rejected.is_empty()
    assert strict.alerts.is_empty() and strict.rejected["reason"].to_list() == ["late, or a duplicate"]


def test_a_replay_across_a_change_of_clocks(plant):
    times = pl.datetime_range(datetime(2024, 10, 27), datetime(2024, 10, 27, 2), "10m", time_zone="UTC", eager=True)
    rows = pl.DataFrame({"time": times.dt.convert_time_zone("Europe/Berlin"), "inletPh": [7, 5, 7] * 4 + [7]})
    watch = plant.watch(READINGS, Mapping(rows), hold_off="15m")
    assert len(list(watch.replay("10m"))) == 4 and watch.rejected.is_empty()
    assert watch.alerts["start"].equals(rows.filter(inletPh=5)["time"])


def test_a_live_feed_of_plain_records(plant):
    watch = plant.watch(
        READINGS, Mapping(pl.DataFrame(schema={"time": pl.Datetime("us", "UTC"), "inletPh": pl.Float64}))
    )
    for number, value in enumerate([7, "Bad", None, 5.5]):
        alerts = watch.push({"time": f"2024-03-01T13:0{number}:00+01:00", "inletPh": value})
    assert [alert.start.isoformat() for alert in alerts] == ["2024-03-01T12:03:00+00:00"]
    with pytest.warns(CerlabWarning, match="no valid time"):
        watch.push([{"time": "soon", "inletPh": 7}])
    times = [datetime(2024, 3, 1, 12, 4, tzinfo=UTC), "2024-03-01T12:05:00.25Z", "2024-03-01 13:06+01:00"]
    assert [alert.start.microsecond for alert in watch.push({"time": times, "inletPh": [7, 4, 4]})] == [250_000]
    assert watch.rejected["reason"].to_list() == ["not a number", "no valid time"]
    with pytest.raises(DataError, match="Did you mean 'inletPh'"):
        watch.push({"time": "2024-03-01T14:00:00Z", "inletPH": 7})


def test_timers_run_on_while_a_feed_is_silent(plant):
    mapping = Mapping(table(filterTurbidity=[4]), max_gap="1h")
    watch = plant.watch(EVENTS, mapping)
    assert watch.push(mapping.table) == [] == watch.advance(minute(14))
    assert [alert.detected for alert in watch.advance(minute(16))] == [minute(15)]


LOOKING_AHEAD = f"""{threshold(":Sour", ":pH", "maxExclusive", 6.0)} :Spell a ww:Episode ; ww:rules '''
    holdsFor(spell(B)=true, I) :- holdsFor(sour(B)=true, Sour), %s.''' ."""


def test_a_rule_on_duration_alerts_once_it_is_met(tmp_path):
    ontology, mapping = (
        read(tmp_path, LOOKING_AHEAD % "intDurGreater(Sour, 150, I)"),
        Mapping(table(pH=[5, 5, 7, 5, 5, 5, 5, 5, 7])),
    )
    watch = ontology.watch("SELECT ?e { ?e a :Spell }", mapping)
    assert [len(watch.push(row)) for row in mapping.table.iter_slices(1)] == [0, 0, 0, 0, 0, 0, 1, 0, 0]
    assert watch.alerts.equals(ontology.alerts("SELECT ?e { ?e a :Spell }", mapping))
    assert watch.alerts.select("start", "detected", "end").rows() == [(minute(3), minute(5.5), minute(8))]


def test_an_alert_that_the_future_undoes_is_withdrawn(tmp_path):
    brief = "intDurGreater(Sour, 150, Long), relative_complement_all(Sour, [Long], I)"
    ontology, mapping, cleared = read(tmp_path, LOOKING_AHEAD % brief), Mapping(table(pH=[5] * 5)), []
    watch = ontology.watch("SELECT ?e { ?e a :Spell }", mapping, on_clear=cleared.append)
    with pytest.warns(CerlabWarning, match="withdrawn"):
        (alert,) = watch.replay("1m")
    assert [(clear.id, clear.withdrawn) for clear in cleared] == [(alert.id, True)] and watch.alerts.is_empty()


@pytest.mark.parametrize(
    ("sparql", "message"),
    [
        ("SELECT (COUNT(*) AS ?n) { ?e a :PlantFault }", "an aggregate"),
        ("SELECT ?e { ?e a :PlantFault OPTIONAL { ?e :end ?t } }", "OPTIONAL"),
        ("SELECT ?e { ?e a :PlantFault } LIMIT 1", "LIMIT"),
        ("SELECT ?b { ?b a :Inlet }", "can never alert"),
        ("SELECT ?o { ?o a :HighFlow }", "can never alert"),
        ("SELECT ?o { ?o a :AcidicReading . ?p a :AlkalineReading }", "one reading at a time"),
    ],
)
def test_what_cannot_stand_is_refused(plant, sparql, message):
    with pytest.raises(DataError, match=message):
        plant.watch(sparql, Mapping(table(inletPh=[7])))


@pytest.mark.filterwarnings("ignore:Rows with no valid time")
def test_a_push_leaves_old_alerts_alone_and_packs_rejected_rows(tmp_path, monkeypatch):
    ontology = read(tmp_path, threshold(":Acid", ":pH", "maxExclusive", 6))
    rows = table(pH=[5, 7] * 500 + [5])
    watch = ontology.watch("SELECT ?o { ?o a :Acid }", Mapping(rows))
    assert len(watch.push(rows.head(1000))) == 500
    copied = []
    monkeypatch.setattr(
        "cerlab.ontology.alerts.log.replace", lambda old, **new: copied.append(old) or replace(old, **new)
    )
    assert len(watch.push(rows.tail(1))) == 1 and len(copied) < 10
    for _ in range(110):
        watch.push(rows.head(1))
    assert watch.rejected.height == 110 and len(watch._intake._rejected._parts) < 20


def test_a_watch_is_a_feed(plant):
    rows = table(inletPh=[7, 7, 7, 5], inletFlow=[1, 2, 3, 4])
    watch = plant.watch(READINGS, Mapping(rows), lateness="1m")
    assert isinstance(watch, Feed) and watch.late.is_empty() and watch.late_count == 0
    assert watch.push(rows[1:]) == []
    with pytest.warns(CerlabWarning, match="time had passed"):
        watch.push(pl.concat([rows[0], rows[0].with_columns(time=None)]))
    assert watch.late.equals(rows[0]) and watch.late_count == 1 and watch.rejected.height == 4
    assert [alert.start for alert in watch.close()] == [minute(3)] and watch.close() == []
    for more in lambda: watch.push(rows), lambda: watch.advance(minute(9)), lambda: list(watch.replay("1m")):
        with pytest.raises(DataError, match="watch is closed"):
            more()


def test_live_rows_can_follow_a_replay(plant):
    watch = plant.watch(READINGS, Mapping(table(inletPh=[7, 5, 7])))
    assert len(list(watch.replay("2m"))) == 1
    assert [alert.start for alert in watch.push({"time": minute(3), "inletPh": 5})] == [minute(3)]


def test_a_bad_batch_is_refused_whole(plant):
    rows = table(inletPh=[5])
    watch = plant.watch(READINGS, Mapping(rows))
    with pytest.raises(DataError, match="must be numbers"):
        watch.push(table(inletPh=[[5]]))
    assert len(watch.push(rows)) == 1


def test_an_episode_just_as_the_hold_off_ends_is_a_new_alert(plant):
    mapping = Mapping(table(inletPh=[5, 7, 7, 5, 7]))
    assert plant.alerts(READINGS, mapping, hold_off="2m")["end"].to_list() == [minute(1), minute(4)]
    assert plant.alerts(READINGS, mapping, hold_off="2m 1us")["end"].to_list() == [minute(4)]
