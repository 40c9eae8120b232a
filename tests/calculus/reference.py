"""The language evaluated a point at a time, as its definition reads. It shares only the parser with the engine."""

import math
import operator
import statistics
from datetime import timedelta
from functools import cache
from itertools import groupby, product

from cerlab.calculus.language.parser import parse
from cerlab.calculus.language.terms import Compound, Var

TESTS = {"<": operator.lt, ">": operator.gt, "=<": operator.le, ">=": operator.ge, "=:=": operator.eq}
FUNCTIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "abs": abs}
# Each total, and how many solutions it needs.
TOTALS = {
    "sum": (sum, 0),
    "min": (min, 1),
    "max": (max, 1),
    "mean": (statistics.mean, 1),
    "median": (statistics.median, 1),
    "std": (statistics.stdev, 2),
}
ALLEN = {
    "before": lambda a, b, c, d: b <= c,
    "meets": lambda a, b, c, d: a < c and b - 1 == c,
    "overlaps": lambda a, b, c, d: a < c and b - 1 > c and b < d,
    "starts": lambda a, b, c, d: a == c and b < d,
    "during": lambda a, b, c, d: a > c and b < d,
    "finishes": lambda a, b, c, d: a > c and b == d,
    "equal": lambda a, b, c, d: a == c and b == d,
}
MODES = {
    "source": lambda s, g: s,
    "target": lambda s, g: g,
    "union": operator.or_,
    "intersection": operator.and_,
    "relative_complement": operator.sub,
    "relative_complement_inverse": lambda s, g: g - s,
}


def plain(term):
    return (term.name, *map(plain, term.args)) if isinstance(term, Compound) else term


def fill(term, known):
    return tuple(fill(part, known) for part in term) if isinstance(term, tuple) else known.get(term, term)


def worked_out(expression):
    return FUNCTIONS[expression[0]](*map(worked_out, expression[1:])) if isinstance(expression, tuple) else expression


def change(readings):
    """A list of the latest of some (time, value) less the earliest, if they are at two times."""
    greatest = {time: max(found for at, found in readings if at == time) for time, _ in readings}
    return [greatest[max(greatest)] - greatest[min(greatest)]] if len(greatest) > 1 else []


def match(pattern, term, known):
    """The bindings that make a pattern equal a ground term, or None."""
    if isinstance(pattern, Var) and pattern not in known:
        return known | {pattern: term}
    if isinstance(pattern, tuple) and isinstance(term, tuple) and len(pattern) == len(term):
        for part, other in zip(pattern, term, strict=True):
            if (known := match(part, other, known)) is None:
                return None
        return known
    return known if fill(pattern, known) == term else None


class Reference:
    """`records` are (time, event); `instances` are all the pairs ("=", F, V) and the events that can be derived.

    For the calendar, `wall` gives what the clock on the wall shows at a time.
    """

    def __init__(self, text, records, instances, start, end, wall=None):
        self.wall = wall
        self.clauses = [(plain(clause.head), plain(clause.body)) for clause in parse(text)]
        self.records, self.instances, self.start, self.end = records, instances, start, end
        self.holds, self.initiated, self.broken, self.points, self.derived = map(
            cache, (self.holds, self.initiated, self.broken, self.points, self.derived)
        )

    def answers(self, *head):
        """The last argument of each clause that proves a goal with these first arguments."""
        for written, body in self.clauses:
            if written[0] == head[0] and (known := match(written[: len(head)], head, {})) is not None:
                yield from (fill(written[-1], solution) for solution in self.solve(body, known))

    def proves(self, *head):
        return any(True for _ in self.answers(*head))

    def holds(self, pair, time):
        if any(head[0] == "holdsFor" and match(head[1], pair, {}) is not None for head, _ in self.clauses):
            return time in self.points(pair)
        if time <= self.start:
            return time == self.start and self.proves("initially", pair)
        return (self.holds(pair, time - 1) or self.initiated(pair, time - 1)) and not self.broken(pair, time - 1)

    def rivals(self, pair):
        return [other for other in self.instances if other[:2] == pair[:2] and other != pair]

    def initiated(self, pair, time):
        deadlines = [(rival, delay) for rival in self.rivals(pair) for delay in self.answers("fi", rival, pair)]
        return time >= self.start and (
            self.proves("initiatedAt", pair, time) or any(self.runs_out(*deadline, time) for deadline in deadlines)
        )

    def runs_out(self, pair, delay, time):
        began = time - delay
        if not self.initiated(pair, began) or any(self.broken(pair, between) for between in range(began, time)):
            return False
        again = any(self.proves("initiatedAt", pair, later) for later in range(began + 1, time + 1))
        return not (again and self.proves("p", pair))

    def broken(self, pair, time):
        return self.proves("terminatedAt", pair, time) or any(self.initiated(r, time) for r in self.rivals(pair))

    def derived(self, event, time):
        return self.proves("happensAt", event, time)

    def rings(self, text, time):
        """Whether the clock on the wall reaches a time of day then, for the first time that day."""
        if text == "everyHour":
            return self.wall(time).hour != self.wall(time - 1).hour
        hours, minutes = map(int, text.split(":"))
        *before, day = ((self.wall(at) - timedelta(hours=hours, minutes=minutes)).date() for at in range(time + 1))
        return day > max(before)

    def points(self, pair):
        return frozenset().union(*self.answers("holdsFor", pair))

    def holding(self, pair):
        return frozenset(time for time in range(self.start, self.end + 2) if self.holds(pair, time))

    def intervals(self, points):
        runs = [[time for _, time in run] for _, run in groupby(enumerate(sorted(points)), lambda p: p[1] - p[0])]
        return [(run[0], math.inf if run[-1] > self.end else run[-1] + 1) for run in runs]

    def covered(self, intervals):
        return frozenset(time for start, end in intervals for time in range(start, min(end, self.end + 2)))

    def solve(self, goal, known):
        def each(pattern, terms, test=lambda term: True):
            return [found for term in terms if (found := match(pattern, term, known)) is not None and test(term)]

        match fill(goal, known):
            case "true":
                return [known]
            case (",", first, *rest):
                rest = (",", *rest) if rest else "true"
                return [both for found in self.solve(first, known) for both in self.solve(rest, found)]
            case (";", ("->", test, then), otherwise):
                found = self.solve(test, known)
                return self.solve(then, found[0]) if found else self.solve(otherwise, known)
            case (";", *options):
                return [found for option in options for found in self.solve(option, known)]
            case ("\\+", inner):
                return [] if self.solve(inner, known) else [known]
            case ("=", left, ("[]",)):
                return [] if left else [known]
            case ("=", left, right):
                return each(left, [right])
            case (test, left, right) if test in TESTS:
                return [known] if TESTS[test](worked_out(left), worked_out(right)) else []
            case ("\\=", left, right):
                return [known] if left != right else []
            case ("is", result, expression):
                return each(result, [worked_out(expression)])
            case ("between", low, high, item):
                return each(item, range(low, high + 1))
            case ("forall", inner, test):
                return [known] if all(self.solve(test, found) for found in self.solve(inner, known)) else []
            case ("happensAt" | "holdsAt", _, Var() as time):
                return [
                    found for at in range(self.start, self.end + 1) for found in self.solve(goal, known | {time: at})
                ]
            case ("happensAt", ("daily", text), time):
                return [known] if time > self.start and self.rings(text, time) else []
            case ("hour", time, result):
                return each(result, [self.wall(time).hour])
            case ("weekday", time, result):
                return each(result, [self.wall(time).isoweekday()])
            case ("happensAt", ("start", pair), time):
                return each(pair, self.instances, lambda p: self.holds(p, time + 1) and not self.holds(p, time))
            case ("happensAt", ("end", pair), time):
                return each(pair, self.instances, lambda p: self.holds(p, time) and not self.holds(p, time + 1))
            case ("happensAt", event, time):
                given = {record for at, record in self.records if at == time}
                return each(event, given) + each(event, self.instances, lambda found: self.derived(found, time))
            case ("holdsAt", pair, time):
                return each(pair, self.instances, lambda found: self.holds(found, time))
            case ("holdsFor", pair, result):
                return each(result, [self.holding(pair) - {self.start} if pair in self.instances else frozenset()])
            case ("aggregate_all", "count", inner, result):
                return each(result, [len(self.solve(inner, known))])
            case ("aggregate_all", ("change", item), (",", (_, _, time), *_) as inner, result):
                return each(result, change([fill((time, item), found) for found in self.solve(inner, known)]))
            case ("aggregate_all", (how, item), inner, result):
                total, fewest = TOTALS[how]
                items = [worked_out(fill(item, found)) for found in self.solve(inner, known)]
                return each(result, [total(items)] if len(items) >= fewest else [])
            case ("findall", item, inner, result):
                return each(result, [("[]", *(fill(item, found) for found in self.solve(inner, known)))])
            case ("length", (_, *items), result):
                return each(result, [len(items)])
            case (name, *operands, result) if name in ("allen", "intDurGreater", "intDurLess") or "_all" in name:
                return each(result, [self.algebra(name, *operands)])
            case (name, *args):
                return each((name, *args), [head for head, _ in self.clauses])

    def algebra(self, *call):
        match call:
            case ("union_all", (_, *lists)):
                return frozenset().union(*lists)
            case ("intersect_all", (_, first, *lists)):
                return first.intersection(*lists)
            case ("relative_complement_all", first, (_, *lists)):
                return first.difference(*lists)
            case ("complement_all", (_, *lists)):
                return frozenset(range(self.start + 1, self.end + 2)).difference(*lists)
            case ("intDurGreater", points, least):
                spans = self.intervals(points)
                return self.covered((s, e) for s, e in spans if (self.end if e == math.inf else e) - s > least)
            case ("intDurLess", points, most):
                return self.covered((s, e) for s, e in self.intervals(points) if e - s < most)
            case ("allen", relation, sources, targets, mode):
                pairs = product(self.intervals(sources), self.intervals(targets))
                related = [(source, target) for source, target in pairs if ALLEN[relation](*source, *target)]
                return MODES[mode](self.covered(s for s, _ in related), self.covered(g for _, g in related))

    def result(self):
        """Rows like those of `Result.intervals` and `Result.events`."""
        intervals, events = [], []
        for instance in self.instances:
            if instance[0] == "=":
                _, (name, *args), value = instance
                spans = self.intervals(self.holding(instance))
                intervals += [(name, args, value, start, None if end == math.inf else end) for start, end in spans]
            else:
                times = range(self.start, self.end + 1)
                events += [(instance[0], list(instance[1:]), time) for time in times if self.derived(instance, time)]
        return sorted(intervals, key=lambda row: row[:4]), sorted(events)
