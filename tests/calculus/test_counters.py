"""Fluents that test their own value: counters, running maxima and state machines."""

import operator
import os
import random
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab.calculus.evaluate.cycles import sweep
from tests.calculus.generated import END, ENTITIES, INPUTS, frames
from tests.calculus.reference import Reference, fill, match
from tests.calculus.support import brief, run

SEEDS = range(int(os.environ.get("CERLAB_SEEDS", 40)))
VALUES = range(5)
COUNTER = """
initially(inside(_)=0).
initiatedAt(inside(R)=N, T) :- happensAt(enter(R), T), holdsAt(inside(R)=M, T), N is M + 1.
initiatedAt(inside(R)=N, T) :- happensAt(leave(R), T), holdsAt(inside(R)=M, T), M > 0, N is M - 1.
"""
MAXIMUM = """
initiatedAt(peak(S)=V, T) :- happensAt(reading(S, V), T), \\+ holdsAt(peak(S)=_, T).
initiatedAt(peak(S)=V, T) :- happensAt(reading(S, V), T), holdsAt(peak(S)=Old, T), V > Old.
"""


class Computing(Reference):
    def solve(self, goal, known):
        match fill(goal, known):
            case ("is", result, expression):
                found = match(result, self.computed(expression), known)
                return [] if found is None else [found]
        return super().solve(goal, known)

    def computed(self, term):
        functions = {"+": operator.add, "-": operator.sub, "mod": operator.mod, "min": min, "max": max, "abs": abs}
        return functions[term[0]](*map(self.computed, term[1:])) if isinstance(term, tuple) else term


class Tale:
    """Random rules for two fluents, c and d, that compute their values from their own and each other's."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.relates_entities, self.is_nested = rng.random() < 0.4, rng.random() < 0.25
        lines = [f"unit({entity})." for entity in ENTITIES]
        lines += [f"next({old}, {new})." for old, new in rng.sample(list(product(VALUES, VALUES)), 6)]
        lines += [
            "initiatedAt(on(X)=true, T) :- happensAt(up(X), T).",
            "terminatedAt(on(X)=true, T) :- happensAt(down(X), T).",
            f"happensAt(seen(X), T) :- happensAt(ping(X), T), holdsAt({self._pair('d', 'M')}, T), M > 1.",
        ]
        for name in "cd":
            lines += self._rules(name)
        self.text = "\n".join(lines)
        self.records = [self._record() for _ in range(rng.randint(30, 70))]
        values = [("n", value) if self.is_nested else value for value in VALUES]
        self.instances = [("=", (name, entity), value) for name, entity, value in product("cd", ENTITIES, values)]
        self.instances += [each for entity in ENTITIES for each in (("=", ("on", entity), "true"), ("seen", entity))]

    def _record(self):
        rng = self.random
        name = rng.choice(list(INPUTS))
        extra = {"level": [rng.choice(VALUES)], "link": [rng.choice(ENTITIES)]}.get(name, [])
        return rng.randint(1, END), (name, rng.choice(ENTITIES), *extra)

    def _pair(self, name, value, entity="X"):
        return f"{name}({entity})=" + (f"n({value})" if self.is_nested else str(value))

    def _rules(self, name):
        rng, new = self.random, self._pair(name, "N")
        yield f"initiatedAt({new}, T) :- happensAt(level(X, N), T), \\+ holdsAt({name}(X)=_, T)."
        for _ in range(rng.randint(1, 2)):
            step = rng.choice(["N is (M + 1) mod 5", "N is max(M - 1, 0)", "N is abs(M - 3)", "next(M, N)"])
            yield f"initiatedAt({new}, T) :- {self._body(name)}, {step}."
        if rng.random() < 0.4:
            yield f"initiatedAt({new}, T) :- happensAt(level(X, N), T), holdsAt({self._pair(name, 'M')}, T), N > M."
        if rng.random() < 0.6:
            yield f"terminatedAt({self._pair(name, rng.choice(['_', 'M', 2]))}, T) :- {self._body(name)}."
        if rng.random() < 0.5:
            yield f"initially({self._pair(name, 0)}) :- unit(X)."
        if rng.random() < 0.4:
            yield f"fi({self._pair(name, 'M')}, {new}, D) :- M > 0, N is M - 1, D is M + {rng.randint(0, 2)}."
            yield f"p({self._pair(name, rng.choice(['_', 3]))})." * (rng.random() < 0.5)

    def _body(self, name):
        """Conditions that bind X, and M to a value in the cycle."""
        rng, read = self.random, self.random.choice([name, name, "c", "d"])
        trigger = rng.choice(["up(X)", "down(X)", "ping(X)", "seen(X)"])
        beginnings = [f"happensAt({trigger}, T), holdsAt({self._pair(read, 'M')}, T)"] * 3
        if name == "d":
            beginnings.append(f"happensAt({rng.choice(['start', 'end'])}({self._pair('c', 'M')}), T)")
        if self.relates_entities:
            beginnings.append(f"happensAt(link(X, Y), T), holdsAt({self._pair(read, 'M', 'Y')}, T)")
        other = self._pair(rng.choice("cd"), "K", rng.choice(["X", "_"]) if self.relates_entities else "X")
        tests = [
            f"M {rng.choice(['<', '>='])} {rng.randint(1, 3)}",
            f"\\+ (holdsAt({other}, T), K > M)",
            "\\+ (holdsAt(on(X)=true, T), M > 2)",
            "\\+ (happensAt(level(X, L), T), L > M)",
            "(M > 2 ; holdsAt(on(X)=true, T))",
            "aggregate_all(count, next(_, M), C), C < 2",
        ]
        return ", ".join([rng.choice(beginnings), *rng.sample(tests, rng.randint(0, 2))])


@pytest.mark.parametrize("seed", SEEDS)
def test_computed_values_agree_with_the_definition_in_batch_and_live(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_FIRST_ROOM", 2)  # So the machine often has to pause for room.
    monkeypatch.setattr(sweep, "MORSEL", 4)
    tale = Tale(seed)
    rules, events = cerlab.Rules(tale.text), frames(tale.records)
    result = cerlab.recognize(rules, events, start=0, end=END)
    intervals, derived = Computing(tale.text, tale.records, tale.instances, 0, END).result()
    shown = [
        (name, args, f"n({v[1]})" if isinstance(v, tuple) else str(v), *span) for name, args, v, *span in intervals
    ]
    assert (result.intervals.rows(), result.events.rows()) == (shown, derived), tale.text

    step = tale.random.choice([3, 4, 6])
    monitor = cerlab.Monitor(rules, window=step + tale.random.choice([0, 5]), start=0)
    monitor.push(events)
    for time in range(step, END + 1, step):
        monitor.advance(time)
        if time == END // 2:
            monitor.save(tmp_path / "checkpoint")
            monitor = cerlab.Monitor.load(tmp_path / "checkpoint")
    assert brief(monitor.result) == brief(result), tale.text
    for name, (entity,), value, start, _ in result.intervals.rows()[::20]:
        assert result.why(name, entity, at=start).text.startswith(f"{name}({entity})={value} holds from {start}")


def doors(steps):
    table = pl.DataFrame({"time": range(1, len(steps) + 1), "room": "hall", "step": steps})
    return {"enter": table.filter(step=1).drop("step"), "leave": table.filter(step=-1).drop("step")}


@pytest.mark.parametrize("steps", [[1, -1] * 400, [1] * 30_000 + [-1] * 30_000])
def test_a_counter_has_no_limit_of_steps(steps):
    result = cerlab.recognize(cerlab.Rules(COUNTER), doors(steps), start=0)
    assert result["inside"]["value"].to_list() == [0, *np.cumsum(steps)]
    told = str(result.why("inside", "hall", at=502))
    assert told.startswith(f"inside(hall)={sum(steps[:501])} holds from 502 until 503")
    assert "input enter(room=hall) at 501" in told


def test_a_running_maximum_over_many_readings_can_be_read_by_other_rules():
    levels = pl.Series(np.random.default_rng(0).normal(np.arange(100_000) / 20, 1))
    readings = pl.DataFrame({"time": range(100_000), "sensor": "a", "level": levels})
    dip = "happensAt(dip(S), T) :- happensAt(reading(S, V), T), holdsAt(peak(S)=Top, T), V < Top - 4."
    result = cerlab.recognize(cerlab.Rules(MAXIMUM + dip), {"reading": readings})
    assert result["peak"]["value"].to_list() == levels.cum_max().unique(maintain_order=True).to_list()
    assert result["dip"]["time"].to_list() == readings.filter(levels < levels.cum_max().shift() - 4)["time"].to_list()


def test_a_state_machine_with_many_values_follows_its_table():
    rng = np.random.default_rng(1)
    table, symbols = rng.integers(0, 200, (200, 4)), rng.integers(0, 4, 100_000)
    moves = pl.DataFrame([(*at, int(table[at])) for at in np.ndindex(table.shape)], ["old", "key", "new"], orient="row")
    rules = cerlab.Rules("""
        initially(state=0).
        initiatedAt(state=New, T) :- happensAt(key(K), T), holdsAt(state=Old, T), move(Old, K, New).
    """)
    expected = [0]
    for symbol in symbols:
        if table[expected[-1], symbol] != expected[-1]:
            expected.append(table[expected[-1], symbol])
    keys = pl.DataFrame({"time": range(len(symbols)), "key": symbols})
    assert cerlab.recognize(rules, {"key": keys}, facts={"move": moves})["state"]["value"].to_list() == expected


def test_a_value_may_grow_past_64_bits_or_come_from_python():
    rules = """
        initially(n=3).
        initiatedAt(n=N, T) :- happensAt(square, T), holdsAt(n=M, T), M < 10 ** 20, N is M * M + 1.
        initiatedAt(n=N, T) :- happensAt(cut, T), holdsAt(n=M, T), Last is M mod 1000, half(Last, N).
    """
    events = {"square": pl.DataFrame({"time": range(1, 9)}), "cut": pl.DataFrame({"time": [9]})}
    result = cerlab.recognize(cerlab.Rules(rules, predicates={"half": lambda n: n // 2}), events)
    largest = (104_080_805**2 + 1) ** 2 + 1
    assert result["n"]["value"].to_list() == [3, 10, 101, 10_202, 104_080_805, 104_080_805**2 + 1, largest, 338]


def test_only_values_that_hold_can_cause_an_error():
    rules = "initially(n=2). initiatedAt(n=N, T) :- happensAt(e(D), T), holdsAt(n=M, T), M > D, X is 6 / D, N is X - M."
    assert run(rules.replace("M > D", "M < D"), "1 e 0, 2 e 3", start=0) == "n()=0 3-, n()=2 0-3"
    with pytest.raises(cerlab.RuleError, match="division by zero"):
        run(rules, "1 e 0")


def test_grounding_bounds_a_counter():
    rules = COUNTER + "grounding(inside(_)=N) :- between(0, 2, N)."
    rules = rules.replace("initially(inside(_)", "initially(inside(a)")
    with pytest.warns(cerlab.CerlabWarning, match="ignored 2 initiations: no grounding allows values such as 3"):
        found = run(rules, "1 enter a, 2 enter a, 3 enter a, 4 enter a, 5 leave a", start=0)
    assert found == "inside(a)=0 0-2, inside(a)=1 2-3, inside(a)=1 6-, inside(a)=2 3-6"


def test_deadlines_that_feed_each_other_are_refused_at_their_limit(monkeypatch):
    monkeypatch.setattr(sweep, "MAX_EXTRA_CHANGES", 5000)
    rules = "initiatedAt(lamp=on, T) :- happensAt(go, T). fi(lamp=on, lamp=off, 1). fi(lamp=off, lamp=on, 1)."
    assert run(rules, "1 go", end=3) == "lamp()=off 3-4, lamp()=on 2-3, lamp()=on 4-"
    with pytest.raises(cerlab.RuleError, match="Lengthen its deadlines"):
        run(rules, "1 go", end=10**15)


@pytest.mark.parametrize("days", [3652.5, 36_525, 10**9])
def test_a_long_deadline_falls_due_on_time_or_never(days):
    began, seconds = datetime(2000, 1, 1, tzinfo=UTC), days * 86_400 + 1
    rules = cerlab.Rules(f"initiatedAt(seal=new, T) :- happensAt(fit, T). fi(seal=new, seal=old, {seconds}).")
    result = cerlab.recognize(rules, {"fit": pl.DataFrame({"time": [began]})}, end=began.replace(year=2200))
    assert result["seal"]["end"][0] == (began + timedelta(seconds=seconds) if days < 10**9 else None)
