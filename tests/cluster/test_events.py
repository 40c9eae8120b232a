import os
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab import CerlabError, CerlabWarning, cluster
from cerlab.calculus import partition_keys
from cerlab.cluster.parts import Table, split
from tests.calculus.support import CASES, ON, brief, stream
from tests.cluster.support import a_worker_dies, assert_same

RULES = cerlab.Rules("""
threshold(limit, 5).
initially(high(X)=true) :- unit(X).
initiatedAt(high(X)=true, T) :- happensAt(level(L, X), T), threshold(limit, Limit), L > Limit.
terminatedAt(high(X)=true, T) :- happensAt(reset(X), T).
initiatedAt(alarm(X)=on, T) :- happensAt(end(high(X)=true), T).
fi(alarm(X)=on, alarm(X)=off, 40).
happensAt(again(X), T) :- happensAt(level(_, X), T), holdsAt(alarm(X)=on, T).
""")
FACTS = {"unit": pl.DataFrame({"unit": ["001", "017", "never seen"]})}


def records():
    """Units that are active at different times, so that no part has the bounds of the whole."""
    rng = np.random.default_rng(1)
    unit = rng.integers(0, 30, 900)
    rows = pl.DataFrame({"time": unit * 3 + rng.integers(1, 300, 900), "level": rng.integers(0, 10, 900), "unit": unit})
    rows = rows.with_columns(pl.col("unit").cast(pl.String).str.zfill(3))
    return {"level": rows[:600], "reset": rows[600:].drop("level")}


def stored(frames, folder, by="time"):
    """Each frame sorted and cut into three files."""
    for name, frame in frames.items():
        for number, piece in enumerate(frame.sort(by).iter_slices(len(frame) // 3 + 1)):
            piece.write_parquet(folder / name / f"{number}.parquet", mkdir=True)
    return {name: folder / name for name in frames}


@pytest.mark.parametrize("by", ["time", "unit"])
def test_equals_one_process_however_the_files_are_cut(client, tmp_path, by):
    (tmp_path / "scratch").mkdir()
    files, expected = stored(records(), tmp_path / "run=1", by), cerlab.recognize(RULES, records(), facts=FACTS)
    found = cluster.recognize(client, RULES, files, facts=FACTS, rows_per_part=200, scratch=tmp_path / "scratch")
    assert_same(found, expected)
    assert "never seen" in found["high"]["unit"]
    assert list((tmp_path / "scratch").iterdir()) == []
    assert_same(found.rerun({"limit": 8}), expected.rerun({"limit": 8}))
    at = found["alarm"].filter(unit="017")["start"][0]
    assert str(found.load("017").why("alarm", "017", at=at, value="on")) == str(
        expected.why("alarm", "017", at=at, value="on")
    )


@pytest.mark.parametrize(("by", "regrouped"), [("time", True), ("unit", False)])
def test_parts_are_small_and_hold_whole_entities(client, by, regrouped):
    rows = records()["level"].sort(by)
    with split(client, {"level": Table(rows.lazy(), pl.col("unit"))}, 100, None) as parts:
        frames = [parts.read(part)["level"] for part in range(len(parts))]
        assert (parts.folder is not None) == regrouped
    assert pl.concat(frames).sort(pl.all()).equals(rows.sort(pl.all()))
    assert sum(frame["unit"].n_unique() for frame in frames) == 30
    assert max(map(len, frames)) <= 100 + rows["unit"].unique_counts().max()


@pytest.mark.parametrize("zone", [None, "Europe/Athens"])
def test_timestamps_and_inputs_that_no_rule_reads(client, tmp_path, zone):
    time = (datetime(2026, 3, 29, tzinfo=UTC) + pl.duration(seconds="time")).dt.convert_time_zone("Europe/Athens")
    frames = records() | {"other": pl.DataFrame({"time": [900]})}
    frames = {name: frame.with_columns(time=time.dt.replace_time_zone(zone)) for name, frame in frames.items()}
    frames["other"] = frames["other"].with_columns(pl.col("time").dt.cast_time_unit("ns"))
    files = stored(frames, tmp_path)
    assert_same(cluster.recognize(client, RULES, files, facts=FACTS), cerlab.recognize(RULES, frames, facts=FACTS))
    options = {"facts": FACTS, "end": frames["level"]["time"].max() - timedelta(minutes=2)}
    with pytest.warns(CerlabWarning, match="ignored"):
        found, expected = cluster.recognize(client, RULES, files, **options), cerlab.recognize(RULES, frames, **options)
    assert_same(found, expected)
    assert found.notes == expected.notes


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
def test_conformance_cases_are_equal_or_refused(client):
    refused = []
    for case in [case for case in CASES if "window" not in case.spec]:
        rules, events = case.load()
        sources, tick = {name: frame.lazy() for name, frame in events.items()}, case.bounds["tick"]
        try:
            partition_keys(rules)
        except CerlabError:
            refused.append(case.folder.name)
        else:
            assert_same(
                cluster.recognize(client, rules, sources, tick=tick), cerlab.recognize(rules, sources, tick=tick)
            )
    assert len(refused) < len(CASES) / 3


def test_rules_that_relate_entities_are_refused_with_the_line(client, tmp_path):
    rules = cerlab.Rules(ON + "happensAt(clash(X), T) :- happensAt(up(X), T), holdsAt(on(Y)=true, T), X \\= Y.")
    with pytest.raises(CerlabError, match=r"line 4.*cannot be split by entity"):
        cluster.recognize(client, rules, stored(stream("1 up a, 2 up b, 3 down a"), tmp_path))


def test_absent_and_empty_inputs(client, tmp_path):
    rules, up = cerlab.Rules(ON), stream("1 up a, 2 up b")["up"]
    with pytest.warns(CerlabWarning, match="no event 'down'"):
        assert brief(cluster.recognize(client, rules, {"up": up.lazy()})) == "on(a) 2-, on(b) 3-"
    nothing = {"up": up.clear().lazy(), "down": up.clear().lazy()}
    assert_same(cluster.recognize(client, rules, nothing), cerlab.recognize(rules, nothing))


def test_a_killed_worker_changes_nothing(client, tmp_path):
    with a_worker_dies(client, "answer", tmp_path):
        found = cluster.recognize(client, RULES, stored(records(), tmp_path), facts=FACTS, rows_per_part=100)
    assert_same(found, cerlab.recognize(RULES, records(), facts=FACTS))


def test_every_worker_takes_part(client):
    workers = cluster.map_shared(client, lambda shared, item: (shared + item, os.getpid()), 10, range(4), "Adding")
    assert [total for total, _ in workers] == [10, 11, 12, 13]
    assert {pid for _, pid in workers} == set(client.run(os.getpid).values()) - {os.getpid()}
    assert set(client.run(pl.thread_pool_size).values()) == {1}


def test_bad_input_is_named(client, tmp_path):
    rules, up = cerlab.Rules(ON), stream("1 up a, 2 up b")["up"]
    up.write_parquet(tmp_path / "good.parquet")
    up.rename({"x0": "unit"}).write_parquet(tmp_path / "other.parquet")
    up.to_pandas().to_parquet(tmp_path / "hive", partition_cols=["x0"])
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "good.parquet").read_bytes()[:-20])
    for source, cause in [
        (tmp_path / "none*", "No Parquet file"),
        (tmp_path / "cut.parquet", r"cut\.parquet cannot be read"),
        ([tmp_path / "good.parquet", tmp_path / "other.parquet"], r"other\.parquet differs .* unit, x0"),
        (tmp_path / "hive", "x0, whose place among the arguments"),
        (up, "Parquet files or a Polars LazyFrame"),
        (records()["reset"].lazy().select(pl.all().shuffle()), "differ from one reading to the next"),
        (up.lazy().drop("time"), "a column 'start' or 'time'"),
        (up.lazy().with_columns(x0=0.5), "Cast that from Float64"),
        (up.lazy().with_columns(x0=pl.lit(None, pl.String)), "missing values"),
    ]:
        with pytest.raises(CerlabError, match=cause):
            cluster.recognize(client, rules, {"up": source, "down": up.lazy()})
    with pytest.raises(CerlabError, match=r"dask\.distributed Client"):
        cluster.recognize("tcp://127.0.0.1:8786", rules, {"up": up.lazy()})


def test_intervals_from_read_table_run_to_their_last_end(client, tmp_path):
    rules = cerlab.Rules("holdsFor(f(X)=true, I) :- holdsFor(busy(X)=true, I).")
    frames = {"busy": cerlab.read_table(pl.DataFrame({"unit": ["a", "b", "c"], "start": [1, 4, 6], "end": [3, 50, 9]}))}
    assert_same(cluster.recognize(client, rules, stored(frames, tmp_path)), cerlab.recognize(rules, frames))


def test_rules_that_look_back_and_wait_give_the_answer_of_one_process(client, tmp_path):
    rules = cerlab.Rules("""
        happensAt(quiet(X), T) :- happensAt(level(_, X), T0), T is T0 + 30,
            \\+ (happensAt(level(_, X), T1), T1 > T0, T1 =< T).
        initiatedAt(high(X)=true, T) :- happensAt(reset(X), T),
            aggregate_all(mean(L), (happensAt(level(L, X), T0), T0 =< T, T - T0 < 50), Mean), Mean > 5.
        terminatedAt(high(X)=true, T) :- happensAt(quiet(X), T).
    """)
    expected = cerlab.recognize(rules, records())
    assert len(expected["high"]) > 10
    assert_same(cluster.recognize(client, rules, stored(records(), tmp_path), rows_per_part=200), expected)
