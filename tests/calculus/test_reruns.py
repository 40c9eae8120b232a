"""A monitor that evaluates only what changes reach, against one that evaluates its whole window."""

import os
import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.online import rope
from tests.calculus.generated import ENTITIES, Present, Recalling, Story, frames

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
SEEDS = range(int(os.environ.get("CERLAB_SEEDS", 24)))
LAMP = """
    initiatedAt(on(X)=true, T) :- happensAt(level(X, N), T), N > 6.
    terminatedAt(on(X)=true, T) :- happensAt(level(X, N), T), N < 3.
"""
RULES = {
    "present": LAMP + "holdsFor(lit(X)=true, I) :- holdsFor(on(X)=true, I).",
    "deadline": LAMP + "fi(on(X)=true, on(X)=false, 5). p(on(X)=true).",
    "look back": LAMP
    + "happensAt(again(X), T) :- happensAt(level(X, N), T), happensAt(level(X, N), S), S < T, T - S < 9.",
    "short form": "high when mean(level, 5) > 5 for 3 until level < 2.",
    "related": LAMP + "happensAt(both(X), T) :- happensAt(level(X, 9), T), holdsAt(on(0)=true, T).",
}


def unordered(frame):
    return sorted(frame.rows(), key=repr)


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize(
    ("kind", "seed"),
    [*((Present, seed) for seed in SEEDS), *((kind, seed) for kind in (Story, Recalling) for seed in SEEDS[::4])],
)
def test_each_query_gives_the_same_changes_ids_and_history_as_from_scratch(kind, seed):
    story = kind(seed + 500, online=True)
    rng, rules = story.random, cerlab.Rules(story.text)
    options = {"window": rng.choice([12, 40, 100]), "tick": rng.choice([None, None, 2]), "start": rng.choice([None, 0])}
    sunk, has_sink = ([], []), rng.random() < 0.5
    ours, scratch = (
        cerlab.Monitor(rules, **options, incremental=not at, sink=sunk[at].append if has_sink else None)
        for at in range(2)
    )
    now, pushed = 0, []
    for query in range(10):
        last, now = now, now + (rng.choice([0, 1, 6, 15]) if query else 30)
        times = [rng.randint(last, now + 2) for _ in range(rng.choice([0, now - last, 2 * (now - last)]))]
        times += [rng.randint(max(now - 45, 1), now) for _ in range(rng.choice([0, 1, 6]))]
        records = [
            (time, (name, rng.choice(ENTITIES), *rest)) for time in times for _, (name, _, *rest) in [story.record()]
        ]
        pushed += records
        withdrawn = rng.sample(pushed[-40:], min(len(pushed), rng.choice([0, 0, 3])))
        for monitor in (ours, scratch):
            monitor.push(frames(records))
            monitor.retract(frames(withdrawn))
        assert ours.advance(now).rows() == scratch.advance(now).rows(), story.text
        assert [part.rows() for part in sunk[0]] == [part.rows() for part in sunk[1]]
        assert ours.result.intervals.rows() == scratch.result.intervals.rows(), story.text
        assert ours.result.events.rows() == scratch.result.events.rows(), story.text
    assert ours.close().rows() == scratch.close().rows()
    assert unordered(ours.late) == unordered(scratch.late)


def levels(times, units, values):
    return {"level": pl.DataFrame({"time": times, "unit": units, "n": values})}


def filled_monitor(text, size, **options):
    """Ten units with a reading each at every time, in a window that is full."""
    times, units = np.divmod(np.arange(size), 10)
    events = levels(times + 1, units, np.random.default_rng(1).integers(0, 10, size))
    monitor = cerlab.Monitor(cerlab.Rules(text), window=size // 10, **options)
    monitor.push(events)
    monitor.advance(size // 10)
    return monitor, events


@pytest.fixture
def tried(monkeypatch):
    """The numbers of events at which rules are tried."""
    sizes, triggered = [], Solver.triggered

    def counting(solver, plan, triggers=None):
        rows = triggered(solver, plan, triggers)
        sizes.append(rows.size)
        return rows

    monkeypatch.setattr(Solver, "triggered", counting)
    return sizes


@pytest.mark.parametrize("kind", RULES)
def test_one_more_record_tries_the_rules_at_few_events_of_a_large_window(kind, tried):
    monitor, events = filled_monitor(RULES[kind], 150_000)
    whole, more = sum(tried), [levels([15_001], [3], [9]), levels([14_990], [4], [9])]
    for now, record in enumerate(more, 15_001):
        tried.clear()
        monitor.push(record)
        monitor.advance(now)
        assert 0 < sum(tried) < whole / 100
    everything = {"level": pl.concat(part["level"] for part in (events, *more))}
    assert monitor.result.intervals.equals(cerlab.recognize(monitor.rules, everything, end=now).intervals)


def test_a_record_that_is_very_late_is_followed_only_as_far_as_its_effect(tried):
    monitor, _ = filled_monitor(RULES["present"], 150_000)
    tried.clear()
    monitor.push(levels([100], [3], [9]))
    monitor.advance(15_000)
    assert 0 < sum(tried) < 2000


@pytest.mark.usefixtures("always_rerun")
def test_a_failed_rerun_changes_nothing():
    text = LAMP + "happensAt(ratio(X, R), T) :- happensAt(level(X, N), T), R is 1 / (N - 20)."
    failures = [OSError("The disk is full.")]

    def sink(_):
        if failures and monitor.now > 31:
            raise failures.pop()

    monitor, _ = filled_monitor(text, 300, sink=sink)
    twin, _ = filled_monitor(text, 300, sink=len)
    for each in (monitor, twin):
        each.push(levels([20, 31], [1, 2], [9, 9]))
        each.advance(32)
        each.push(levels([25, 33, 40], [1, 2, 3], [0, 9, 9]))
    with pytest.raises(OSError, match="disk is full"):
        monitor.advance(45)
    assert monitor.advance(41).rows() == twin.advance(41).rows()
    assert monitor.result.intervals.equals(twin.result.intervals)
    assert monitor.result.events.equals(twin.result.events)


@pytest.mark.usefixtures("always_rerun")
def test_a_state_that_a_late_record_has_ruled_out_raises_no_error():
    """The second stretch begins from the old state, in which the guard of the division holds."""
    text = """
        initiatedAt(armed(X)=true, T) :- happensAt(level(X, 1), T).
        terminatedAt(armed(X)=true, T) :- happensAt(level(X, 2), T).
        happensAt(ratio(X, R), T) :- happensAt(level(X, N), T), holdsAt(armed(X)=true, T), R is 1 / N.
    """
    monitor = cerlab.Monitor(cerlab.Rules(text), window=100, start=-5)
    monitor.push(levels(range(1, 41), ["a"] * 40, [1] + [5] * 39))
    monitor.advance(40)
    monitor.push(levels([10, 30], ["a", "a"], [2, 0]))
    assert monitor.advance(40).rows() == [(0, "changed", "armed", ["a"], "true", 2, 11)]
    assert monitor.late_count == 0


@pytest.mark.usefixtures("always_rerun")
def test_intervals_that_no_rule_reads_do_not_bound_a_stretch():
    text = LAMP + "initiatedAt(used(X)=true, T) :- happensAt(start(on(X)=true), T)."
    monitor = cerlab.Monitor(cerlab.Rules(text), window=100, start=0)
    shifts = pl.DataFrame({"start": range(1, 9), "end": range(41, 49), "unit": "a"})
    monitor.push(levels([5], ["a"], [0]) | {"shift": shifts})
    monitor.advance(50)
    monitor.push(levels([20, 22], ["a", "a"], [9, 0]))
    assert monitor.advance(50).select("fluent", "start", "end").rows() == [("on", 21, 23), ("used", 21, None)]


@pytest.mark.usefixtures("always_rerun")
def test_a_late_record_is_not_blamed_for_entities_whose_records_its_rerun_left_out():
    text = """
        unit(a). unit(b).
        happensAt(spacing(X, S), T) :-
            happensAt(daily(everyHour), T), unit(X),
            aggregate_all(count, (happensAt(level(X, _), T0), T0 =< T, T - T0 < 3600), N), S is 60 / N.
    """
    times = [datetime(2026, 3, 2, 8) + timedelta(minutes=minute) for minute in range(5, 240, 20)]
    timely, late = levels(times * 2, ["a"] * 12 + ["b"] * 12, 1), levels([datetime(2026, 3, 2, 10, 30)], ["a"], 1)
    monitor = cerlab.Monitor(cerlab.Rules(text), window="3h")
    for batch in (timely, late):
        monitor.push(batch)
        monitor.advance(times[-1])
    assert monitor.set_aside.is_empty()
    assert monitor.result["spacing"].filter(unit="a").sort("time")["s"].to_list() == [20, 20, 15]


@pytest.mark.usefixtures("always_rerun")
def test_late_records_count_that_run_on_into_the_timely_ones():
    monitor = cerlab.Monitor(cerlab.Rules(RULES["deadline"]), window=100, start=0)
    monitor.push(levels([5], ["a"], [0]))
    monitor.advance(50)
    monitor.push(levels([47, 48, 49, 50, 51], ["a"] * 5, [9, 5, 5, 5, 0]))
    assert monitor.advance(51).select("value", "start", "end").rows() == [("true", 48, 52)]


def test_an_interval_that_begins_in_the_first_tick_has_its_start_event_whatever_else_is_in_the_batch():
    rules = cerlab.Rules("happensAt(began(X), T) :- happensAt(start(shift(X)=true), T).")
    shifts = {"shift": pl.DataFrame({"start": [3], "end": [20], "unit": "a"})}
    monitor = cerlab.Monitor(rules, window=100, start=0, tick=5)
    monitor.push(shifts)
    monitor.advance(10)
    results = [monitor.result, *(cerlab.recognize(rules, shifts, start=0, tick=5, end=end) for end in (10, 30))]
    assert [result["began"].rows() for result in results] == [[("a", 0)]] * 3


def test_many_late_records_whose_effects_linger_do_not_sweep_the_whole_window(tried):
    """Nor does it matter that this batch has a column in a narrower type."""
    monitor, _ = filled_monitor(RULES["present"], 150_000)
    whole, rng = sum(tried), np.random.default_rng(2)
    tried.clear()
    monitor.push(levels(rng.integers(100, 15_000, 1000), rng.integers(0, 10, 1000), np.full(1000, 9, np.int8)))
    monitor.advance(15_000)
    assert 0 < sum(tried) < whole / 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entities", [1, 6, 400])
def test_a_rope_holds_what_a_sorted_list_would_and_leaves_its_former_selves_alone(seed, entities):
    rng = random.Random(seed)

    def rows(count):
        return [(rng.randrange(entities), rng.randrange(300), rng.randrange(300)) for _ in range(count)]

    def table(listed):
        return Table(np.array(listed, np.int64).reshape(-1, 3).T.copy())

    def listed(excerpt):
        return list(zip(*(column.tolist() for column in excerpt.rows.columns), strict=True))

    def ordered(some):
        return sorted(some, key=lambda row: (row[0], row[2]))

    expected = ordered(rows(rng.choice([0, 900])))
    versions = [(rope.Rope.of(table(expected)), expected)]
    for _ in range(40):
        held, expected = rng.choice(versions[-2:])
        removed = sorted(rng.sample(range(held.size), min(held.size, rng.choice([0, 1, 60]))))
        added = rows(rng.choice([0, 1, 40, 300]))
        kept = [row for place, row in enumerate(expected) if place not in removed]
        versions.append((held.edited(np.array(removed, np.int64), table(added)), ordered(kept + added)))
    for held, expected in versions:
        entity, (start, end) = rng.randrange(entities + 1), sorted(rng.sample(range(300), 2))
        own = [row for row in expected if row[0] == entity and row[2] <= end]
        before = sorted({row[2] for row in own if row[2] <= start})[-3:]
        assert listed(held.between()) == expected
        assert listed(held.between(start, end)) == [row for row in expected if start < row[2] <= end]
        assert listed(held.within(table([(entity, start, end)]), 3)) == [
            r for r in own if r[2] > start or r[2] in before
        ]
        later = [row for row in expected if row[0] == entity and row[2] > start]
        assert listed(held.overlapping(table([(entity, start, end)]))) == [row for row in later if row[1] <= end]
        assert held.times_ahead(np.array([entity]), np.array([start]), 3) == (later[2][2] if later[2:] else OPEN)
        assert listed(held.since(start).between()) == [row for row in expected if row[2] > start]
        assert held.entities().tolist() == sorted({row[0] for row in expected})
