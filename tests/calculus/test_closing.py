"""The end of a feed, and feeds in every kind of time."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from cerlab.core.feeds import Feed
from tests.calculus.kinds import KINDS
from tests.calculus.support import ON, brief, stream

RULES = """
threshold(wait, 7).
initially(on(_)=false).
initiatedAt(on(X)=true, T) :- happensAt(up(X), T).
initiatedAt(on(X)=false, T) :- happensAt(down(X), T).
fi(on(X)=true, on(X)=stuck, Wait) :- threshold(wait, Wait).
holdsFor(long(X)=true, I) :- holdsFor(on(X)=false, Off), threshold(wait, Wait), intDurGreater(Off, Wait, I).
holdsFor(working(X)=true, I) :- holdsFor(on(X)=true, On), holdsFor(busy(X)=true, Busy), intersect_all([On, Busy], I).
happensAt(woke(X), T) :- happensAt(start(on(X)=true), T).
"""
WINDOW, STEP = 12, 4


def watching(window=20, **options):
    return cerlab.Monitor(cerlab.Rules(ON), window=window, **options)


def records(kind, seed):
    """Events and intervals in that kind of time, with the step at which each is `due`."""
    rng, frames = np.random.default_rng(seed), {}
    for name in ("up", "down", "busy"):
        steps = rng.integers(1, 80, 25)
        times = {"time": kind.column(steps)}
        if name == "busy":
            times = {"start": kind.column(steps), "end": kind.column(steps + rng.integers(1, 9, 25))}
        due = steps + rng.integers(0, WINDOW - STEP, 25)
        frames[name] = pl.DataFrame({**times, "unit": rng.choice(["a", "b", "c"], 25), "due": due})
    return frames


def arriving(frames, after, until):
    return {name: f.filter(pl.col("due").is_between(after, until, "right")).drop("due") for name, f in frames.items()}


@pytest.mark.parametrize("sinks", [False, True])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_closed_feed_has_given_the_batch_answer(kind, sinks, tmp_path):
    rules, frames = cerlab.Rules(RULES), records(kind, KINDS.index(kind) + 20 * sinks)
    params, sunk, sunk_events, known = {"wait": kind.seconds(7)}, [], [], {}
    receivers = {"sink": sunk.append, "event_sink": sunk_events.append} if sinks else {}
    watch, changes = cerlab.Monitor(rules, window=kind.span(WINDOW), params=params, **receivers), []
    for now in range(STEP, 64, STEP):
        watch.push(arriving(frames, now - STEP, now))
        if now % 20 == 0:
            watch.save(tmp_path / "checkpoint")
            watch = cerlab.Monitor.load(tmp_path / "checkpoint", **receivers)
        changes.append(watch.advance(kind.time(now)))
    watch.push(arriving(frames, 60, 100))
    for frame in [*changes, watch.close()]:
        known |= {row["id"].item(): row for row in frame.iter_slices(1)}
    told = pl.concat(known.values()).filter(pl.col("change") != "withdrawn").drop("id", "change")
    batch = cerlab.recognize(rules, arriving(frames, 0, 100), params=params)
    intervals, events = watch.result.intervals, watch.result.events
    if sinks:
        assert intervals.is_empty() and events.is_empty()
        intervals, events = pl.concat(sunk).drop("id"), pl.concat(sunk_events)
    assert set(batch.intervals["fluent"]) == set(batch.fluents) and "stuck" in batch.intervals["value"]
    for found in (intervals, told):
        assert_frame_equal(found.sort("fluent", "args", "value", "start"), batch.intervals, check_exact=True)
    assert_frame_equal(events.sort("event", "args", "time"), batch.events, check_exact=True)
    assert (watch.late_count, watch.now) == (0, batch.end)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_replay_with_one_long_window_ends_in_the_batch_answer(kind):
    rules, frames, params = cerlab.Rules(RULES), records(kind, 1), {"wait": kind.seconds(7)}
    late = {name: frame.drop("due").with_columns(arrival=kind.column(frame["due"])) for name, frame in frames.items()}
    bounds = {"start": kind.time(0), "end": kind.time(95), "params": params}
    results = list(cerlab.replay(rules, late, window=kind.span(100), step=kind.span(40), **bounds))
    assert [time for time, _ in results] == [kind.time(40), kind.time(80), kind.time(95)]
    assert_frame_equal(results[-1][1].intervals, cerlab.recognize(rules, late, **bounds).intervals, check_exact=True)


def test_closing_makes_no_record_late_and_ends_at_the_last_that_stands():
    watch = watching(window=5)
    watch.advance(10)
    watch.push(stream("8 up a, 50 down a, 90 up b"))
    watch.retract(stream("90 up b"))
    assert watch.close().select("id", "change", "start", "end").rows() == [(0, "added", 9, None), (0, "changed", 9, 51)]
    assert (watch.now, watch.late_count, brief(watch.result)) == (50, 0, "on(a) 9-51")


@pytest.mark.parametrize("records", ["", "1 up a"])
def test_a_closed_monitor_takes_nothing_more_even_after_a_checkpoint(records, tmp_path):
    watch = watching()
    watch.push(stream(records))
    assert isinstance(watch, Feed)
    assert watch.close().columns == ["id", "change", "fluent", "args", "value", "start", "end"]
    watch.save(tmp_path / "checkpoint")
    for closed in (watch, cerlab.Monitor.load(tmp_path / "checkpoint")):
        assert closed.close().is_empty()
        for method, argument in [(closed.push, stream("5 up b")), (closed.retract, {}), (closed.advance, 9)]:
            with pytest.raises(cerlab.CerlabError, match="is closed"):
                method(argument)


def test_a_close_that_fails_can_be_tried_again():
    sunk, failures = [], [OSError("full")]

    def sink(rows):
        if failures:
            raise failures.pop()
        sunk.append(rows)

    watch = watching(sink=sink)
    watch.push(stream("1 up a"))
    watch.advance(2)
    with pytest.raises(OSError, match="full"):
        watch.close()
    assert brief(watch.result) == "on(a) 2-"
    watch.close()
    assert pl.concat(sunk).rows() == [(0, "on", ["a"], "true", 2, None)]


@pytest.mark.parametrize(
    ("time", "window", "written"),
    [(1.5, 5, 1.5), (timedelta(seconds=1.5), "5s", "PT1.5S"), (date(2026, 1, 2), "1d", "2026-01-02 00:00:00")],
)
def test_a_file_sink_takes_every_kind_of_time(time, window, written, tmp_path):
    watch = watching(window, sink=tmp_path / "history.jsonl")
    watch.push({"up": pl.DataFrame({"time": [time], "unit": "a"})})
    watch.close()
    assert pl.read_ndjson(tmp_path / "history.jsonl").select("start", "end").rows() == [(written, None)]


@pytest.mark.parametrize("start", [timedelta(seconds=2), "2s", np.timedelta64(2, "s")])
def test_a_start_may_be_an_offset(start):
    watch = watching("5s", start=start)
    watch.push({"up": pl.DataFrame({"time": [timedelta(seconds=2), timedelta(seconds=3)], "unit": ["a", "b"]})})
    assert watch.close().select("args", "start").rows() == [(["b"], timedelta(seconds=3))]


def test_the_first_records_or_a_decimal_window_settle_whether_numbers_are_integers():
    whole, decimal = stream("1 up a"), {"down": pl.DataFrame({"time": [2.5], "x0": "a"})}
    watch = watching(window=5)
    watch.push(whole)
    with pytest.raises(cerlab.CerlabError, match="Give the window as a decimal"):
        watch.push(decimal)
    watch = watching(window=5.0)
    with pytest.raises(cerlab.CerlabError, match="cast the column to Float64"):
        watch.push(whole)
    watch.push({"up": whole["up"].cast({"time": pl.Float64})})
    watch.push(decimal)
    watch.close()
    assert brief(watch.result) == "on(a) 1.0-2.5"


def test_offsets_and_timestamps_do_not_mix():
    watch = watching("5s")
    watch.advance("3s")
    with pytest.raises(cerlab.CerlabError, match="but the rest has durations"):
        watch.push({"up": pl.DataFrame({"time": [datetime(2026, 1, 1)], "unit": "a"})})
