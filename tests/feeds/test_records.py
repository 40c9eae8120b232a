"""Records that are spelled otherwise, that a rule or a predicate fails on, or that come from two threads."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import polars as pl
import pytest

import cerlab
from cerlab import esp, fleet, topk
from cerlab.core.errors import CerlabWarning, DataError
from tests.feeds.kinds import Ranker, Rules, Stream, Watch, records_of


def reading(time, pump, value=1):
    return pl.DataFrame({"time": [time], "pump": [pump], "value": [value]})


@pytest.mark.parametrize(("first", "later"), [(7, 7.0), (7, "7"), ("7", 7), ("7", 7.0), (7.0, 7)])
def test_an_id_is_the_same_however_it_is_spelled(first, later):
    monitor = cerlab.Monitor(Rules.rules, window=20)
    for name, time, pump in [("level", 1, first), ("refill", 3, later), ("level", 5, later), ("refill", 7, first)]:
        monitor.push({name: reading(time, pump)})
    monitor.advance(10)
    assert monitor.result["low"].select("pump", "start", "end").rows() == [(first, 2, 4), (first, 6, 8)]


def test_text_that_only_looks_like_an_earlier_number_is_refused():
    monitor = cerlab.Monitor(Rules.rules, window=20)
    monitor.push({"level": reading(1, 7)})
    with pytest.raises(DataError, match="earlier they were"):
        monitor.push({"level": reading(2, "007")})


@pytest.mark.parametrize(("pushed", "retracted"), [(3, 3.0), (3.0, 3)])
def test_a_whole_number_retracts_its_decimal(pushed, retracted):
    monitor = cerlab.Monitor(Rules.rules, window=20)
    monitor.push({"level": reading(1, "a", pushed)})
    assert monitor.advance(2)["change"].to_list() == ["added"]
    monitor.retract({"level": reading(1, "a", retracted)})
    assert monitor.advance(3)["change"].to_list() == ["withdrawn"]


def test_fields_may_change_their_order_and_whole_times_may_be_decimals():
    monitor = cerlab.Monitor(Rules.rules, window=20.0)
    monitor.take({"event": "level", "time": 1, "pump": "a", "value": 1})
    monitor.take({"value": 2, "pump": "b", "time": 1.5, "event": "level"})
    assert monitor.result["low"].select("pump", "start").rows() == [("a", 1.0), ("b", 1.5)]


def test_rules_that_fail_on_every_record_are_an_error():
    monitor = cerlab.Monitor(Rules.rules, window=500)
    monitor.push({"level": pl.DataFrame({"time": range(300), "pump": "a", "value": 0})})
    with pytest.raises(cerlab.RuleError, match="division by zero"):
        monitor.advance(300)
    assert monitor.now is None and monitor.set_aside.is_empty()


def test_a_fix_from_the_year_1_is_set_aside():
    monitor = fleet.Monitor(window="10m")
    times = ["2026-03-06T08:00:00Z", "0001-01-01T00:00:00Z", "2026-03-06T08:01:00Z"]
    with pytest.warns(CerlabWarning, match="out of range"):
        monitor.take(
            [{"vehicle": name, "time": time, "lat": 48, "lon": 16} for name, time in zip("aab", times, strict=True)]
        )
    assert monitor.now.minute == 1 and monitor.set_aside["record"].str.contains("0001-").to_list() == [True]


def test_a_record_that_fails_a_streams_predicate_later_is_set_aside():
    script = esp.Lua("function pred(a, b) return a.size // b.size > 0 end")
    stream = esp.Pipeline({"Out": esp.Task(esp.and_then, "A", "B", within=5, where=script)}).stream()
    stream.push({"A": pl.DataFrame({"time": [1], "size": [4]}), "B": pl.DataFrame({"time": [2, 3], "size": [0, 2]})})
    with pytest.warns(CerlabWarning, match="Set 1 record aside"):
        assert stream.advance(10)["Out"].height == 1
    assert json.loads(stream.set_aside["record"].item()) == {"time": 2, "size": 0}


def test_a_stream_resumes_only_with_its_own_pipeline(tmp_path):
    Stream().new(None).save(tmp_path / "checkpoint")
    other = esp.Pipeline({"Unanswered": esp.Task(esp.and_not_then, "Calls", "Answers", within="6m", by="line")})
    with pytest.raises(DataError, match="These tasks differ: Unanswered"):
        esp.Stream.load(tmp_path / "checkpoint", other)


@pytest.mark.filterwarnings("ignore:A record is dated far ahead")
def test_a_ranker_neither_flushes_nor_fails_to_close_for_a_misdated_read(tmp_path):
    catalog = Ranker().catalog
    ranker = topk.Ranker(catalog, k=1, window=10, step=5)
    reads = [{"time": 1, "end": None}, {"time": 7, "end": 8}, {"time": 10**12, "end": 10**12}, {"time": 12, "end": 12}]
    ranks = [ranker.push(read | {"entity": "a", "primitive": "cup"}) for read in reads]
    ranker.save(tmp_path / "checkpoint")
    ranker = topk.Ranker.load(tmp_path / "checkpoint", catalog)
    assert pl.concat([*ranks, ranker.flush(), ranker.close()])["time"].to_list() == [5, 10, 15]
    assert ranker.late_count == 0 and ranker.set_aside["held"].to_list() == [True]


@pytest.mark.parametrize("is_fleet", [False, True])
def test_one_thread_pushes_while_another_advances(is_fleet):
    monitor = fleet.Monitor(window=1000) if is_fleet else cerlab.Monitor(Rules.rules, window=1000)

    def push(number):
        fix = pl.DataFrame({"vehicle": [number], "time": [number], "lat": [48.0], "lon": [16.0]})
        monitor.push(fix if is_fleet else {"level": reading(number, number)})

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            pushing = pool.map(push, range(40))
            for now in range(10):
                monitor.advance(now)
            list(pushing)
    finally:
        sys.setswitchinterval(interval)
    monitor.advance(50)
    assert len(monitor.result.fixes if is_fleet else monitor.result["low"]) == 40


@pytest.mark.parametrize("incremental", [True, False])
def test_a_division_by_zero_at_a_deadline_blocks_nothing_and_blames_no_later_record(incremental, tmp_path):
    rules = cerlab.Rules("""
        initiatedAt(load(P)=V, T) :- happensAt(set(P, V), T).
        initiatedAt(run(P)=on, T) :- happensAt(set(P, _), T).
        fi(run(P)=on, run(P)=over, 5).
        initiatedAt(light(P)=true, T) :- happensAt(start(run(P)=over), T), holdsAt(load(P)=V, T), 100 / V > 25.
    """)
    monitor = cerlab.Monitor(rules, window=20, incremental=incremental)
    monitor.take([{"time": 1, "pump": "a", "value": 0}, {"time": 1, "pump": "b", "value": 2}])
    with pytest.warns(CerlabWarning, match="No new record is to blame"):
        monitor.advance(10)
    monitor.save(tmp_path / "checkpoint")
    for feed in monitor, cerlab.Monitor.load(tmp_path / "checkpoint"):
        feed.take([{"time": 11, "pump": "a", "value": 1}, {"time": 2, "pump": "c", "value": 1}])
        feed.advance(40)
        assert feed.result["light"].select("pump", "start").rows() == [("a", 17), ("b", 7), ("c", 8)]
        assert json.loads(feed.set_aside["record"].item()) == {"rule": "line 5", "time": 6, "V": "0"}


def test_a_watch_ignores_a_field_that_its_mapping_lacks_and_says_so_once():
    kind, watch = Watch(), Watch().new(None)
    records = records_of(kind, Random(0), 12)
    with pytest.warns(CerlabWarning, match="ignores fields that no mapping has: battery"):
        watch.take([record | {"battery": 80} for record in records[:5]])
    watch.take([record | {"battery": 79} for record in records[5:]])
    with pytest.warns(CerlabWarning, match="no column 'valeu'"):
        watch.take({"time": records[-1]["time"], "sensor": "ph", "valeu": 7})
    watch.close()
    assert sorted(watch.alerts["id"]) == kind.batch(pl.DataFrame(records)) != []
