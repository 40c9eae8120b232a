"""A watch as a live feed: it forgets, resumes, takes several mappings, survives mishaps, and equals its batch run."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab import CerlabError, CerlabWarning
from cerlab.core.errors import DataError
from cerlab.core.feeds import Unreadable
from cerlab.ontology import Barrier, Mapping, Ontology, Signal, Watch
from tests.ontology.builders import minute, table
from tests.ontology.plants import ALL_EPISODES, START, discharge, hour, overwritten, readings, spans, storm, works

pytestmark = pytest.mark.filterwarnings("ignore:No reading tells", "ignore:.*is withdrawn")
ACID = "SELECT ?o ?t { ?o a :AcidicReading ; sosa:resultTime ?t }"
SOUR = table(ph=[7.0, 5.0, 7.0] * 6)


def between(rows, start, end):
    return rows.filter(pl.col("time").is_between(hour(start), hour(end), closed="left"))


def push_until(watch, rows, hours):
    """Pushes the rows from each of these hours to the next, and gives the alerts of each push."""
    return [watch.push(between(rows, start, end)) for start, end in pairwise(hours)]


def test_a_watch_that_is_saved_and_loaded_ends_as_its_batch_run(tmp_path):
    plant = works().with_event("Busy", "when highFlow and not heavyRainfall").with_params(faultHold="20m")
    plant = plant.with_event("Unwell", "when ph > median(ph, 3h) - 1 and sensorFault for 1h")
    rows = readings(*storm(40, 46), *discharge(60, 62), ("ntu", 9, 70, 72), ("q", 3000, 30, 34), hours=80)
    rows = overwritten(rows, ("ntu", 9, 20, 29), ("ec", 0, 50, 52), ("sparePh", None, 55, 999))
    mapping = Mapping(rows, maintenance=[(hour(74), hour(75), "ec")])
    checkpoint, file = tmp_path / "watch", tmp_path / "alerts.jsonl"
    watch = plant.watch(ALL_EPISODES, mapping, file, on_clear=file, hold_off="30m")
    for start, end in pairwise([0, 0.1, 24, 31, 40.2, 44, 51, 61, 73, 99]):
        watch.push(between(rows, start, end))
        if end in (0.1, 24, 40.2, 61):
            watch.save(checkpoint, extra={"place": pl.DataFrame({"hour": [end]})})
            watch.push(between(rows, end, end + 3))  # What a crash loses.
            watch = Watch.load(checkpoint, file, on_clear=file)
            assert watch.extra["place"].item() == end
    watch.close()
    batch = plant.alerts(ALL_EPISODES, mapping, hold_off="30m")
    assert batch["kind"].n_unique() == 9 and watch.alerts.equals(batch)
    assert watch.rejected.equals(plant.rejected(mapping))
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    withdrawn = {line["id"] for line in lines if line["withdrawn"]}
    raised = [line["id"] for line in lines if line["end"] is None and line["id"] not in withdrawn]
    assert sorted(raised) == sorted(batch["id"])


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (pl.col("time").dt.replace_time_zone("Europe/Berlin"), {}),
        (pl.col("time").dt.to_string("%FT%TZ"), {"max_gap": timedelta(minutes=2)}),
        (pl.col("time") - START, {}),
        (pl.int_range(pl.len()), {"time_unit": "m"}),
        (pl.int_range(pl.len()) / 2, {"time_unit": "2m", "status": {"ph": "state"}, "good": [1]}),
    ],
)
def test_a_checkpoint_keeps_the_mapping_and_its_kind_of_time(tmp_path, times, options):
    rows = SOUR.with_columns(time=times, state=1)
    mapping, cleared = Mapping(rows, {"ph": Signal("pH", barrier="influent")}, **options), []
    watch = works().watch(ACID, mapping)
    watch.push(rows[:5])
    watch.save(tmp_path / "watch")
    watch = Watch.load(tmp_path / "watch", on_clear=cleared.append)
    watch.push(rows[5:])
    assert watch.alerts.equals(works().alerts(ACID, mapping)) and watch.cleared == cleared
    assert [alert.answer["t"] for alert in cleared] == watch.alerts["start"].to_list()[1:]


def test_other_and_damaged_checkpoints_are_refused(tmp_path):
    path = tmp_path / "watch"
    works().watch(ACID, Mapping(SOUR)).save(path)
    with pytest.raises(DataError, match=r"Watch\.load"):
        cerlab.Monitor.load(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(DataError, match="damaged"):
        Watch.load(path)


@pytest.mark.parametrize(("sparql", "hold_off"), [(ALL_EPISODES, "0"), ("SELECT ?o { ?o a :TurbidFiltrate }", "1h")])
def test_a_watch_lets_go_of_a_hovering_sensor_while_another_is_dead(tmp_path, sparql, hold_off):
    rows = readings(("ph", None, 0.1, 9999), ("sparePh", None, 10, 9999), hours=40 * 24, minutes=10)
    rows = rows.select("time", "ph", "sparePh", ntu=pl.col("ntu") * 5)
    plant = works().with_event("Cloudy", "when ntu > 2 for 2h")
    watch, sizes = plant.watch(sparql, Mapping(rows), hold_off=hold_off), []
    for day in 0, 20:
        push_until(watch, rows, [24 * (day + more) for more in (0, 17, 18, 19, 20)])
        watch.save(tmp_path / "watch")
        sizes.append((tmp_path / "watch").stat().st_size)
    watch.push(rows[-1])
    assert sizes[1] < 1.1 * sizes[0] and watch.alerts.equals(plant.alerts(sparql, Mapping(rows), hold_off=hold_off))


def test_with_a_sink_only_the_last_alerts_are_kept(monkeypatch):
    monkeypatch.setattr("cerlab.ontology.alerts.watch.KEPT_RECORDS", 2)
    sent, batch = [], works().alerts(ACID, Mapping(SOUR))
    kept, with_sink = works().watch(ACID, Mapping(SOUR)), works().watch(ACID, Mapping(SOUR), sent.append)
    for watch in kept, with_sink:
        watch.push(SOUR)
        watch.advance(minute(30))
    assert kept.alerts.equals(batch) and with_sink.alerts.equals(batch.tail(2)) and len(sent) == 6


def test_a_jump_before_a_long_silence_counts_in_the_end():
    rows = overwritten(readings(hours=300, minutes=60), ("ntu", 9, 10, 11), ("ntu", None, 11, 999))
    mapping = Mapping(rows.select("time", "ntu", "ph").unpivot(index="time").drop_nulls(), tag="variable")
    plant, sparql = works().with_event("Cloudy", "when ntu > 5"), "SELECT ?e { ?e a :Cloudy }"
    watch = plant.watch(sparql, mapping)
    assert [alert.start for alert in watch.replay("60h")] == [hour(10)]
    assert watch.alerts.equals(plant.alerts(sparql, mapping))


def test_a_query_may_relate_an_episode_to_one_long_past():
    sparql = "SELECT ?e { ?e a :PlantFault ; :start ?t . [] a :IndustryDischarge ; :start ?s FILTER(?s < ?t) }"
    mapping = Mapping(readings(*discharge(26, 28), ("ntu", 9, 90, 92), hours=96))
    watch = works().watch(sparql, mapping)
    assert len(list(watch.replay("18h"))) == 1 and watch.alerts.equals(works().alerts(sparql, mapping))


def test_a_rule_that_would_need_the_whole_past_is_refused_with_advice():
    rules = """holdsFor(long(B)=true, I) :- holdsFor(highFlow(B)=true, High), intDurGreater(High, 600, I).
        initiatedAt(surge(B)=true, T) :- happensAt(start(long(B)=true), T)."""
    with pytest.raises(CerlabError, match="replace the duration filter by a deadline"):
        works().with_event("Surge", rules).watch(ALL_EPISODES, Mapping(readings(hours=1)))


def test_rules_see_a_storm_from_its_start_in_batch_and_live():
    plant = works().with_event("Pumping", "when highFlow and not heavyRainfall")
    plant = plant.with_event("Wet", "when heavyRainfall").with_event("Cloudy", "when ntu > 2 and not upsetUpstream")
    rows = readings(("q", 3000, 30, 34), ("q", 3000, 50, 56), ("ec", 400, 50.5, 56), ("ntu", 9, 50.6, 52), hours=60)
    result = plant.recognize(Mapping(rows))
    assert spans(result, "HeavyRainfall") == spans(result, "Wet") == [(50, 56)]
    assert spans(result, "Pumping") == [(30, 34)] and spans(result, "Cloudy") == []
    assert result["Wet"]["detected"].to_list() == result["HeavyRainfall"]["detected"].to_list() == [hour(51)]
    cleared, sparql = [], "SELECT ?e { ?e a :ComplexWaterEvent }"
    watch = plant.watch(sparql, Mapping(rows), on_clear=cleared.append)
    pushes = push_until(watch, rows, [0, 31, 32.5, 49, 50.4, 50.9, 51.1, 99])
    kinds = [[alert.kind for alert in alerts] for alerts in pushes]
    assert kinds == [[], ["Pumping"], [], [], [], ["HeavyRainfall", "Wet"], []]
    assert not any(alert.withdrawn for alert in cleared) and watch.alerts.equals(plant.alerts(sparql, Mapping(rows)))


def test_an_alert_that_waits_for_a_storm_is_sent_when_the_feed_ends():
    plant, rows = works().with_event("Pumping", "when highFlow and not heavyRainfall"), readings(("q", 3000, 30, 34))
    watch = plant.watch(ALL_EPISODES, Mapping(rows))
    assert watch.push(between(rows, 0, 31)) == [] and [alert.kind for alert in watch.close()] == ["Pumping"]


def test_several_mappings_are_replayed_or_pushed_by_their_columns():
    rows = readings(*storm(30, 34), ("ntu", 9, 40, 42), hours=48)
    flow = rows.select("time", "q")
    probes = rows.select("ec", "ntu", at="time").gather_every(2).unpivot(index="at").sort("at")
    mappings = [Mapping(flow), Mapping(probes, time="at", tag="variable")]
    batch = works().alerts(ALL_EPISODES, mappings)
    replayed, pushed = (works().watch(ALL_EPISODES, mappings, lateness=wait) for wait in ("0", "2d"))
    assert [alert.kind for alert in replayed.replay("16h")] == ["HeavyRainfall", "PlantFault"]
    pushed.push(probes[:300])
    pushed.push([flow[:100], None])
    pushed.take(flow[100:].to_dicts() + probes[300:].to_dicts())
    pushed.close()
    assert replayed.alerts.equals(batch) and pushed.alerts.equals(batch)
    with pytest.raises(DataError, match="fit none"):
        replayed.push(rows.select("time", "ph"))


def test_rows_that_fit_two_mappings_must_name_theirs():
    mappings = [Mapping(SOUR, {"ph": "pH"}, barrier=barrier) for barrier in ("influent", "sand")]
    watch = works().watch(ACID, mappings)
    with pytest.raises(DataError, match="fit the mappings 0 and 1"):
        watch.push(SOUR)
    watch.push({"time": minute(0), "ph": 5, "mapping": 1})
    assert [alert.barrier for alert in watch.close()] == ["sand"]


@pytest.mark.parametrize("ahead", [datetime(2099, 1, 1), minute(126)])
def test_a_row_dated_far_ahead_waits_alone(ahead):
    watch, stray = works().watch(ACID, Mapping(SOUR)), pl.DataFrame({"time": [ahead], "ph": [7.0]})
    with pytest.warns(CerlabWarning, match="dated far ahead"):
        alerts = watch.push(SOUR[:6]) + watch.push(stray) + watch.push(SOUR[6:])
    assert len(alerts) == 6 and watch.late_count == 0 and watch.set_aside["held"].to_list() == [True]
    watch.close()
    assert watch.alerts.equals(works().alerts(ACID, Mapping(pl.concat([SOUR, stray])))) and watch.set_aside.is_empty()


def test_a_real_pause_is_followed_once_further_rows_bear_it_out():
    watch, later = works().watch(ACID, Mapping(SOUR)), SOUR.with_columns(pl.col("time") + timedelta(days=3))
    watch.push(SOUR)
    assert [len(watch.push(row)) for row in later[:5].iter_slices(1)] == [0, 0, 1, 0, 1]


def test_a_gap_that_max_gap_allows_holds_no_row_back():
    watch = works().watch(ACID, Mapping(SOUR, max_gap="6h"))
    watch.push(SOUR)
    assert len(watch.push({"time": minute(300), "ph": 5})) == 1


@pytest.mark.filterwarnings("ignore:A record is dated far ahead")
def test_one_sensor_whose_clock_runs_ahead_makes_no_other_late():
    rows = SOUR.with_columns(sparePh="ph", ntu=0.4).unpivot(index="time").sort("time", maintain_order=True)
    is_ahead = (pl.col("variable") == "ntu") & (pl.col("time") > minute(5))
    rows = rows.with_columns(pl.col("time") + pl.duration(hours=2 * is_ahead))
    watch = works().watch(ACID, Mapping(rows, tag="variable"))
    for part in rows.iter_slices(4):
        watch.push(part)
    watch.close()
    assert watch.late_count == 0 and watch.alerts.equals(works().alerts(ACID, Mapping(rows, tag="variable")))


def test_bad_records_are_set_aside_and_the_feed_goes_on():
    rows = table(ntu=[4.0] * 20)
    bad = [Unreadable("{", "It is no JSON."), {"time": "time", "ntu": "ntu"}, {"time": "0001-01-01T00:00:00", "ntu": 1}]
    watch = works().watch(ALL_EPISODES, Mapping(rows))
    with pytest.warns(CerlabWarning):
        assert watch.take(bad) == []
    with pytest.warns(CerlabWarning, match="Set 1 record aside"):
        assert len(watch.take([*rows[:9].to_dicts(), {"what": "\ud800"}, *rows[9:].to_dicts()])) == 1
    assert watch.set_aside.height == 4 and watch.alerts.equals(works().alerts(ALL_EPISODES, Mapping(rows)))


def test_a_reading_that_makes_a_rule_divide_by_zero_is_set_aside():
    rules = """clear when ntu < 0.1.
        initiatedAt(thin(B)=true, T) :- happensAt(ntu(B, X), T), 1 / X > 5.
        terminatedAt(thin(B)=true, T) :- happensAt(ntu(B, X), T), X > 0.3."""
    plant, rows = works().with_event("Thin", rules), table(ntu=[0.4, 0.4, 0, 0.4, 0.4, 0.15, 0.15, 0.4])
    watch = plant.watch(ALL_EPISODES, Mapping(rows))
    with pytest.warns(CerlabWarning, match="Set 1 record aside"):
        watch.push(rows[:4])
    assert [alert.start for alert in watch.push(rows[4:])] == [minute(5)] and watch.set_aside.height == 1
    assert watch.alerts.equals(plant.alerts(ALL_EPISODES, Mapping(rows.filter(pl.col("ntu") > 0))))


def test_a_watch_that_was_stopped_halfway_neither_goes_on_nor_saves(monkeypatch, tmp_path):
    watch = works().watch(ACID, Mapping(SOUR))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cerlab.ontology.alerts.log.AlertLog.update", Mock(side_effect=KeyboardInterrupt))
        watch.push(SOUR[:5])
    for more in lambda: watch.push(SOUR[5:]), lambda: watch.save(tmp_path / "watch"):
        with pytest.raises(DataError, match="was interrupted"):
            more()


def test_a_tag_is_the_same_as_an_integer_a_decimal_or_text():
    rows = SOUR.select("time", tag=7, value="ph")
    mapping = Mapping(rows, {7: "pH"}, tag="tag")
    watch = works().watch(ACID, mapping)
    for part, dtype in zip(rows.iter_slices(5), (pl.Int64, pl.Float64, pl.String, pl.Float64), strict=True):
        part = part.cast({"tag": dtype})
        watch.push(part if part.height == 5 else part.to_dicts())
    watch.close()
    assert watch.rejected.is_empty() and watch.alerts.equals(works().alerts(ACID, mapping))
    assert works().alerts(ACID, replace(mapping, table=rows.cast({"tag": pl.Float64}))).height == 6


def test_one_thread_pushes_while_another_advances():
    rows = table(ph=np.resize([7.0, 5.0], 40))
    watch, pushed = works().watch(ACID, Mapping(rows), lateness="1h"), [minute(-1)]

    def push():
        for row in rows.iter_slices(1):
            watch.push(row)
            pushed.append(row["time"].item())

    with ThreadPoolExecutor(1) as pool:
        pushing = pool.submit(push)
        for _ in range(2_000):
            watch.advance(pushed[-1])
        pushing.result()
    watch.close()
    assert watch.late_count == 0 and watch.alerts.equals(works().alerts(ACID, Mapping(rows)))


def test_the_file_of_alerts_may_be_rotated(tmp_path):
    path = tmp_path / "alerts.jsonl"
    watch = works().watch(ACID, Mapping(SOUR), path)
    watch.push(SOUR[:9])
    old = path.rename(tmp_path / "alerts.jsonl.1")
    watch.push(SOUR[9:])
    lines = (old.read_text() + path.read_text()).splitlines()
    assert [json.loads(line)["id"] for line in lines] == watch.alerts["id"].to_list()


def test_the_alerts_are_a_result_for_the_views():
    plant = Ontology.read().with_plant("P", Barrier("tap", "Outlet", {"ph": "pH"}))
    watch = plant.watch(ACID, Mapping(SOUR))
    assert watch.result.intervals.is_empty()
    watch.push(SOUR[:5])
    result = watch.result
    assert result.intervals.rows()[0] == ("AcidicReading", ["tap"], "true", minute(1), minute(2))
    assert result.counts() == {"AcidicReading": 2} and (result.start, result.end) == (minute(0), minute(4))
    assert "pH 5.0 from ph" in str(result.why("AcidicReading", "tap", at=minute(4)))
    assert "no alert" in str(result.why_not("AcidicReading", "tap", at=minute(2)))
