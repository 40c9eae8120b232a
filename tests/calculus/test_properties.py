import os
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cerlab
from tests.calculus.generated import END, Story, frames
from tests.calculus.reference import Reference

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.errors.CerlabWarning")
SEEDS = range(int(os.environ.get("CERLAB_SEEDS", 120)))
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
AS_SECONDS = pl.lit(NOON) + pl.duration(seconds=pl.col("time"))


@pytest.mark.parametrize("seed", SEEDS)
def test_engine_agrees_with_the_definition(seed):
    story = Story(seed)
    result = cerlab.recognize(cerlab.Rules(story.text), frames(story.records), start=0, end=END)
    expected = Reference(story.text, story.records, story.instances(story.records), 0, END).result()
    assert (result.intervals.rows(), result.events.rows()) == expected, story.text


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_timestamps_follow_the_same_logic_without_the_tick(seed):
    story = Story(seed, online=True)
    rules = cerlab.Rules(story.text)
    counted = cerlab.recognize(rules, frames(story.records), start=0, end=END).intervals
    stamped = cerlab.recognize(rules, frames(story.records, AS_SECONDS), start=NOON, end=NOON + timedelta(seconds=END))
    in_seconds = stamped.intervals.with_columns((pl.col("start", "end") - NOON).dt.total_seconds())
    shifted = counted.with_columns((pl.col("start", "end") - 1).clip(0)).filter(pl.col("end").ne_missing(0))
    pointwise = ~pl.col("fluent").is_in(list(story.whole))
    assert_frame_equal(in_seconds.filter(pointwise), shifted.filter(pointwise))


@pytest.mark.usefixtures("always_repair")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_monitor_ends_with_the_batch_answer(seed, tmp_path):
    """Whatever the window, step, order and retractions, across a checkpoint, and by its changes alone."""
    story = Story(seed, online=True)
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
            due = [record for at, kind, record in orders if kind == action and query - step < max(at, 1) <= query]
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
