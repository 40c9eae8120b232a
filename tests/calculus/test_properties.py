import os
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from tests.calculus.generated import END, Recalling, Story, frames
from tests.calculus.reference import Reference
from tests.calculus.support import brief

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
SEEDS = range(int(os.environ.get("CERLAB_SEEDS", 80)))
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
AS_SECONDS = pl.lit(NOON) + pl.duration(seconds=pl.col("time"))


def stories(seeds):
    """Each seed for plain rules, and the first quarter of them for rules that look back as well."""
    cases = [*((Story, seed) for seed in seeds), *((Recalling, seed) for seed in seeds[: len(seeds) // 4])]
    return pytest.mark.parametrize(("kind", "seed"), cases)


@stories(SEEDS)
def test_engine_agrees_with_the_definition(kind, seed):
    story = kind(seed)
    result = cerlab.recognize(cerlab.Rules(story.text), frames(story.records), start=0, end=END)
    expected = Reference(story.text, story.records, story.instances(story.records), 0, END).result()
    assert (result.intervals.rows(), result.events.rows()) == expected, story.text


@stories(SEEDS[: len(SEEDS) * 3 // 8])
def test_timestamps_follow_the_same_logic_without_the_tick(kind, seed):
    story = kind(seed, online=True)
    rules = cerlab.Rules(story.text)
    counted = cerlab.recognize(rules, frames(story.records), start=0, end=END).intervals
    stamped = cerlab.recognize(rules, frames(story.records, AS_SECONDS), start=NOON, end=NOON + timedelta(seconds=END))
    in_seconds = stamped.intervals.with_columns((pl.col("start", "end") - NOON).dt.total_seconds())
    shifted = counted.with_columns((pl.col("start", "end") - 1).clip(0)).filter(pl.col("end").ne_missing(0))
    pointwise = ~pl.col("fluent").is_in(list(story.whole))
    assert_frame_equal(in_seconds.filter(pointwise), shifted.filter(pointwise))


@pytest.mark.usefixtures("always_rerun")
@stories(SEEDS)
def test_a_monitor_ends_with_the_batch_answer(kind, seed, tmp_path, monkeypatch):
    """Whatever the window, step, order and retractions, across a checkpoint, and by its changes alone."""
    if seed % 4 == 0:
        monkeypatch.setattr("cerlab.calculus.online.window.MANY", 0)  # Use threads, as large windows do.
    story = kind(seed, online=True)
    rng, rules = story.random, cerlab.Rules(story.text)
    step = rng.randint(1, 5)
    slack = rng.choice([0, 1, 3, 8])
    stamps, has_sink, has_start = (rng.random() < 0.3 for _ in range(3))
    time = AS_SECONDS if stamps else pl.col("time")
    length = (lambda count: timedelta(seconds=count)) if stamps else int
    instant = (lambda count: NOON + length(count)) if stamps else int
    start = instant(1) if has_start else None

    mistaken = {story.record() for _ in range(12)} - set(story.records)
    mistaken |= {(rng.randint(1, END), ("up", "ghost"))}
    orders = [(record[0] + rng.randint(-2, slack), "push", record) for record in story.records]
    for record in sorted(mistaken, key=repr):
        pushed, withdrawn = sorted(record[0] + rng.randint(0, slack) for _ in range(2))
        orders += [(pushed, "push", record), (withdrawn, "retract", record)]

    sunk, mirror = [], {}
    sink = sunk.append if has_sink else None
    options = {"window": length(step + slack), "start": start, "sink": sink, "incremental": rng.random() < 0.8}
    monitor = cerlab.Monitor(rules, **options)
    queries = range(step, END + slack + step, step)
    for query in queries:
        for action in ("push", "retract"):
            due = [record for at, verb, record in orders if verb == action and query - step < max(at, 1) <= query]
            getattr(monitor, action)(frames(due, time))
        if rng.random() < 0.1:
            monitor.save(tmp_path / "checkpoint")
            monitor = cerlab.Monitor.load(tmp_path / "checkpoint", sink=sink)
        for key, change, *row in monitor.advance(instant(query)).rows():
            assert (key in mirror) == (change != "added")
            mirror[key] = tuple(row)
            if change == "withdrawn":
                del mirror[key]

    batch = cerlab.recognize(rules, frames(story.records, time), start=start, end=instant(queries[-1]))
    history = pl.concat([monitor.result.intervals, *(part.drop("id") for part in sunk)])
    assert monitor.late.is_empty()
    assert history.sort("fluent", "args", "value", "start").rows() == batch.intervals.rows(), story.text
    assert sorted(mirror.values(), key=lambda row: row[:4]) == batch.intervals.rows()
    assert has_sink or monitor.result.events.rows() == batch.events.rows()


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize("seed", SEEDS[:40])
def test_late_input_fluents_and_records_between_ticks_give_the_batch_answer(seed):
    rules = cerlab.Rules("""
        holdsFor(both(X)=true, I) :- holdsFor(seen(X)=true, A), holdsFor(busy(X)=true, B), union_all([A, B], I).
        holdsFor(idle(X)=true, I) :- holdsFor(both(X)=true, A), complement_all([A], I).
        holdsFor(brief(X)=true, I) :- holdsFor(both(X)=true, A), intDurLess(A, 9, I).
        initiatedAt(f(X)=true, T) :- happensAt(start(seen(X)=true), T), \\+ holdsAt(busy(X)=true, T).
        terminatedAt(f(X)=true, T) :- happensAt(end(busy(X)=true), T).
        happensAt(met(X), T) :- happensAt(ping(X), T), holdsAt(seen(X)=true, T).
        happensAt(began(X), T) :- happensAt(busy(X), T), holdsAt(f(X)=true, T).
    """)
    rng = random.Random(seed)
    tick, step, slack = rng.choice([1, 3]), rng.randint(1, 7), rng.choice([0, 2, 9])

    def records(count):
        times = pl.Series([rng.randint(1, 60) for _ in range(count)])
        delays = pl.Series([rng.randint(0, slack) for _ in times])
        return pl.DataFrame({"time": times, "unit": rng.choices("ab", k=count), "arrival": times + delays})

    events = {"seen": records(40), "ping": records(30), "busy": records(10).rename({"time": "start"})}
    events["busy"] = events["busy"].with_columns(end=pl.col("start") + pl.Series(rng.choices(range(12), k=10)))
    monitor = cerlab.Monitor(rules, window=step + slack, tick=tick)
    for query in range(step, 90, step):
        due = pl.col("arrival").is_between(query - step + 1, query)
        monitor.push({name: frame.filter(due) for name, frame in events.items()})
        monitor.advance(query)
    assert brief(monitor.result) == brief(cerlab.recognize(rules, events, end=query, tick=tick))
