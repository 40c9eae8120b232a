"""Seeded rules in the short form: the engine against their meaning, their expansion and a monitor."""

import os
import random
from datetime import UTC, datetime

import polars as pl
import pytest

import cerlab
from tests.calculus.short_meaning import HOUR, RELATIONS, SECOND, Meaning, Rule, stretches

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
SEEDS = range(int(os.environ.get("CERLAB_SEEDS", 8)))
END = 96
ENTITIES = ("x", "y")
ZONE = "Europe/Berlin"
# Two days before the clocks go forward, and two before they go back.
ORIGINS = [int(datetime(2026, *day, tzinfo=UTC).timestamp()) * SECOND for day in ((3, 27), (10, 23))]
NO_TICK = ("not", ("event", "tick"))
FUNCTIONS = ("count", "sum", "mean", "median", "min", "max", "std", "change")


class Story:
    """Rules and records. Times are integers, or hours across a clock change, on whose halves nothing happens."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.is_stamped = seed % 2 == 1
        self.origin, self.unit = (rng.choice(ORIGINS), HOUR) if self.is_stamped else (0, 1)
        self.has_contact = rng.random() < 0.25
        self.limits = {name: self.length() for name in ("b", "on") if rng.random() < 0.3}
        self.thresholds = {"level": rng.randint(2, 7), "span": self.length()}
        self.rules = {}
        for name in ("r1", "r2", "r3"):
            until = self.condition(1) if rng.random() < 0.5 else None
            when_for, until_for = (self.length() if rng.random() < 0.4 else 0 for _ in range(2))
            when = ("and", self.comparison(("signal", "a")), self.condition(0)) if name == "r1" else self.condition(2)
            if not Meaning(self.rules, {}, []).inputs(when):
                when = ("or", when, ("event", "tick"))
            when_for, until_for = when_for * self.can_last(when), until_for * self.can_last(until)
            self.rules[name] = Rule(name, when, when_for, until, until_for)
        self.records = {entity: self.entity_records() for entity in ENTITIES}

    def can_last(self, condition):
        """With timestamps, `for` is refused after what may be a mere instant."""
        is_instant = any(kind in repr(condition) for kind in ("event", "daily")) and condition != NO_TICK
        return condition is not None and not (self.is_stamped and is_instant)

    def length(self):
        return self.random.choice([1, 2, 4, 6, 10]) * self.unit

    def quantity(self, depth):
        rng = self.random
        name, length = rng.choice("ab"), rng.choice([self.length(), self.thresholds["span"]])
        choices = [("signal", name), *[("window", rng.choice(FUNCTIONS[1:]), name, length)] * 3]
        if self.is_stamped:
            choices.append(("usual", name, rng.randint(1, 3) * 24 * HOUR))
        if depth:
            choices += [(rng.choice("+-*/"), self.quantity(0), self.quantity(0)), ("abs", self.quantity(depth - 1))]
        return rng.choice(choices)

    def comparison(self, left):
        """A limit that is no whole number cannot be met exactly, where rounding would decide."""
        rng = self.random
        if left[0] == "signal" or left[:2] in (("window", "min"), ("window", "max"), ("window", "sum")):
            limit = rng.choice([("number", rng.randint(2, 7)), ("threshold", "level"), ("signal", "b")])
            return rng.choice(list(RELATIONS)), left, limit
        return rng.choice("<>"), left, ("number", rng.randint(0, 5) + 0.1328125)

    def condition(self, depth):
        rng = self.random
        if depth and rng.random() < 0.6:
            operator = rng.choice(["and", "or", "not"])
            return operator, *(self.condition(depth - 1) for _ in range(1 if operator == "not" else 2))
        count = ("window", "count", rng.choice(["tick", "a", *self.rules, *self.rules]), self.length())
        choices = [
            *(self.comparison(self.quantity(1)) for _ in range(5)),
            *[(rng.choice(list(RELATIONS)), count, ("number", rng.randint(0, 2)))] * 2,
            ("state", "on"),
            ("text", "mode", "eco"),
            rng.choice([("event", "tick"), NO_TICK]),
            ("fluent", "busy"),
            *(("rule", name) for name in self.rules),
            *(("not", ("rule", name)) for name in self.rules),
        ]
        if self.is_stamped:
            choices.append((rng.choice(list(RELATIONS)), ("hour",), ("number", rng.choice([2, 3, 12, 22]))))
            choices += [(">=", ("weekday",), ("number", rng.choice([6, 7]))), ("daily", rng.choice([2, 10]))]
        return rng.choice(choices)

    def entity_records(self):
        rng, grain = self.random, 2 if self.is_stamped else 1

        def times(share):
            first, outage = rng.randint(1, 8), rng.randint(10, END)
            steps = range(first * grain, END + 1, grain * rng.choice([1, 1, 2]))
            kept = [step for step in steps if rng.random() < share and not outage < step < outage + 24]
            return [self.origin + step * self.unit for step in kept]

        def signal(values):
            found, value = [], rng.choice(values)
            for time in times(0.8):
                value = rng.choice(values) if rng.random() < 0.5 else value
                found += [(time, value), (time, rng.choice(values))][: 2 if rng.random() < 0.05 else 1]
            return found

        edges = times(0.15)
        records = {
            "a": signal(range(9)),
            "b": signal([step / 2 for step in range(16)]),
            "on": signal([True, False]),
            "mode": signal(["eco", "full"]),
            "tick": [(time, None) for time in times(0.3)],
            "busy": list(zip(edges[::2], edges[1::2], strict=False)),
        }
        if self.has_contact:
            records |= {name: [(time, None) for time in times(share)] for name, share in (("ping", 0.7), ("lost", 0.1))}
        return records

    def duration(self, length):
        if length == self.thresholds["span"]:
            return "span"
        return self.literal(length)

    def literal(self, length):
        return f"{length // HOUR}h" if self.is_stamped else str(length)

    def written(self, part):
        match part:
            case ("number" | "threshold" | "signal" | "state" | "event" | "fluent" | "rule", name) | (name,):
                return str(name)
            case "text", name, text:
                return f"{name} = '{text}'"
            case "daily", hour:
                return f"daily('{hour}:00')"
            case ("window", function, name, length) | ("usual" as function, name, length):
                return f"{function}({name}, {self.duration(length)})"
            case operator, operand:
                return f"{operator}({self.written(operand)})"
        return f"({self.written(part[1])} {part[0]} {self.written(part[2])})"

    @property
    def text(self):
        lines = [
            f"threshold(level, {self.thresholds['level']}). threshold(span, {self.literal(self.thresholds['span'])})."
        ]
        lines += [f"maxSilence({name}, {self.duration(limit)})." for name, limit in self.limits.items()]
        lines += ["observedFrom(ping). observedUntil(lost)."] * self.has_contact
        for rule in self.rules.values():
            words = [rule.name, "when", self.written(rule.when)]
            words += ["for", self.duration(rule.when_for)] * bool(rule.when_for)
            words += ["until", self.written(rule.until)] if rule.until else []
            words += ["for", self.duration(rule.until_for)] * bool(rule.until_for)
            lines.append(" ".join(words) + ".")
        return "\n".join(lines)

    def column(self, times):
        column = pl.Series(list(times), dtype=pl.Int64)
        return column.cast(pl.Datetime("ns", ZONE)) if self.is_stamped else column

    def time(self, step):
        return self.column([self.origin + step * self.unit]).item()

    def frames(self):
        frames, shift = {}, 0 if self.is_stamped else 1
        for name in self.records["x"]:
            rows = [(entity, *record) for entity, own in self.records.items() for record in own[name]]
            if not rows:
                continue
            entities, times, values = zip(*rows, strict=True)
            if name == "busy":  # An interval of integers is given as it is shown, a tick after its causes.
                edges = {"start": self.column(times) + shift, "end": self.column(values) + shift} if shift else {}
                columns = edges or {"start": self.column(times), "end": self.column(values)}
                frames[name] = pl.DataFrame({"who": entities, **columns})
            else:
                frames[name] = pl.DataFrame({"time": self.column(times), "who": entities})
                frames[name] = frames[name].with_columns(*[pl.Series("value", values)] * (values[0] is not None))
        return frames

    def expected(self):
        hours = [self.origin + step * self.unit for step in range(END + 2)]
        # An event is true for a nanosecond.
        points = sorted([*hours, *(hour + 1 for hour in hours[:-1])]) if self.is_stamped else hours
        zone, shift, rows = ZONE if self.is_stamped else None, 0 if self.is_stamped else 1, []
        for entity, records in self.records.items():
            meaning = Meaning(self.rules, records, points, zone, self.thresholds, self.limits, self.has_contact)
            for name in self.rules:
                found = stretches(points, meaning.holding(name))
                rows += [(name, [entity], "true", start + shift, end and end + shift) for start, end in found]
        return sorted(rows, key=lambda row: row[:4])

    def recognize(self, rules):
        return cerlab.recognize(rules, self.frames(), start=self.time(0), end=self.time(END + 1))


def rows(intervals):
    return intervals.with_columns(pl.col("start", "end").to_physical()).sort("fluent", "args", "start").rows()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_engine_agrees_with_the_meaning(seed):
    story = Story(seed)
    result = story.recognize(cerlab.Rules(story.text))
    assert rows(result.intervals) == story.expected(), story.text
    assert (result.fluents, result.events.rows()) == (["r1", "r2", "r3"], [])
    for name in result.fluents:
        at = story.time(story.random.randint(1, END))
        told = f"{result.why(name, 'x', at=at)} {result.why_not(name, 'y', at=at)}"
        assert "$" not in told, told
    if seed % 3 == 0:
        assert " when " not in "".join(
            line for line in result.rules.expanded.split("\n") if "$" not in line and "%" not in line
        )
        assert rows(story.recognize(cerlab.Rules(result.rules.expanded)).intervals) == story.expected()


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_monitor_agrees_with_the_meaning(seed, tmp_path):
    """With records that come late and out of order, and across checkpoints."""
    story = Story(seed + 1000)
    rng, frames = story.random, story.frames()
    step, slack = rng.choice([5, 8, 13]), rng.choice([0, 3])
    window = f"{step + slack + 1}h" if story.is_stamped else step + slack + 1
    monitor = cerlab.Monitor(cerlab.Rules(story.text), window=window, start=story.time(0))
    arrivals = {}
    for name, frame in frames.items():
        steps = (frame["start" if name == "busy" else "time"].to_physical() - story.origin) // story.unit
        arrivals[name] = (steps + pl.Series([rng.randint(-1, slack) for _ in steps]) - (name == "busy")).clip(1, END)
    queries = [*range(step, END + 1, step), END + 1]
    for before, query in zip([0, *queries], queries, strict=False):
        come = {name: frame.filter(arrivals[name].is_between(before + 1, query)) for name, frame in frames.items()}
        monitor.push({name: frame for name, frame in come.items() if len(frame)})
        if rng.random() < 0.1:
            monitor.save(tmp_path / "checkpoint")
            monitor = cerlab.Monitor.load(tmp_path / "checkpoint")
        assert set(monitor.advance(story.time(query))["fluent"]) <= set(story.rules)
    assert monitor.late_count == 0
    assert rows(monitor.result.intervals) == story.expected(), story.text
