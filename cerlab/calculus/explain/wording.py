"""The sentences of explanations. Each kind of condition words itself, with the help of `RowWords`."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.arithmetic import ELAPSED
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.argument_types import leaves
from cerlab.calculus.compile.conditions.comparisons import Compare
from cerlab.calculus.compile.conditions.intervals import Algebra
from cerlab.calculus.compile.conditions.nested import Aggregate, Not
from cerlab.calculus.compile.conditions.sometime import Sometime
from cerlab.calculus.compile.conditions.timed import Change
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Lookup, Node, Plan, lookups
from cerlab.calculus.compile.ranges import Range
from cerlab.calculus.evaluate.output import label
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.attempts import Attempt, Instance, as_table, furthest
from cerlab.calculus.language.relations import RELATIONS
from cerlab.calculus.language.terms import Compound, Term, Var, resolve, show, show_subject, variables
from cerlab.core.time import in_largest_unit

_LISTED_INTERVALS, _LISTED_BRANCHES = 3, 5


def rule(plan: Plan) -> str:
    place = plan.clause.place
    kind = "deadline" if plan.role == "deadline" else "rule"
    return f"the {kind} on line {place.line}{f' of {place.source}' if place.source else ''}"


class Wording:
    """Words for the times and instances of a run. A timestamp on the headline's day goes without its date."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.columns = run.background.columns(run.events)
        self._day: str | None = None

    def about(self, plan: Plan, row: Rows) -> "RowWords":
        return RowWords(self, plan, row)

    def condition(self, goal: Goal, attempt: Attempt, *, passed: bool) -> str:
        """How a goal fared in an attempt; empty if its success says nothing to a reader."""
        return goal.worded(self.about(attempt.plan, attempt.row), passed)

    def time(self, inside: int, full: bool = False) -> str:
        time = self.run.timing.time(inside)
        if not isinstance(time, datetime):
            return str(time)
        of_day = f"{time:%H:%M:%S}" + f".{time.microsecond:06}".rstrip("0").rstrip(".")
        day = f"{time:%Y-%m-%d} {{}} {time:%Z}".rstrip()
        self._day = self._day or day
        return day.format(of_day) if full or day != self._day else of_day

    def span(self, start: int, end: int, full: bool = False) -> str:
        shift = self.run.timing.shift
        since = f"from {self.time(max(start + shift, self.run.start), full)}"
        return f"{since} on" if end >= OPEN else f"{since} until {self.time(end + shift, full)}"

    def next_start(self, start: int) -> str:
        return f"it next holds from {self.time(start + self.run.timing.shift)}"

    def forgotten(self) -> str:
        return f"the monitor has forgotten the records up to {self.time(self.run.floor)}"

    def bounds(self) -> str:
        return f"only the records after {self.time(self.run.start)} and up to {self.time(self.run.end)} were read"

    def instance(self, node: Node, cells: Instance) -> str:
        return show_subject(node.name, [self.run.symbols.term(cell) for cell in cells], node.space)

    def occurrence(self, node: Node, cells: Instance, start: int, end: int, *, headline: bool) -> str:
        if node.space == "event":
            return f"{self.instance(node, cells)} happened at {self.time(start, headline)}"
        return f"{self.instance(node, cells)} holds {self.span(start, end, headline)}"

    def absence(self, node: Node, cells: Instance, time: int, *, headline: bool) -> str:
        if node.space == "fluent" and len(cells) == node.arity:
            fluent = show_subject(node.name, [self.run.symbols.term(cell) for cell in cells], "fact")
            return f"{fluent} has no value at {self.time(time, headline)}"
        verb = "did not happen" if node.space == "event" else "does not hold"
        return f"{self.instance(node, cells)} {verb} at {self.time(time, headline)}"

    def lasted(self, node: Node, cells: Instance, length: int) -> str:
        return f"nothing broke {self.instance(node, cells)} for {self.run.timing.length(length)}"

    def pending(self, plan: Plan, cells: Instance) -> str:
        row = Rows(1, self.run.symbols).match(plan.product[: len(cells)], as_table(cells).columns)
        earlier = self.about(plan, row).subject(plan.name, plan.head, "fluent")
        return f"{rule(plan)} needs {earlier} to last through its delay"

    def awaited(self, plan: Plan, head: Rows, first: Attempt | None) -> str:
        """A rule whose triggering event has not happened yet, or never does."""
        trigger = plan.trigger
        edge = f"the {trigger.edge} of " if isinstance(trigger, Change) else ""
        event = self.about(plan, head).subject(trigger.name, trigger.args, trigger.space)
        if first is None:
            when = "is not in the records"
        elif plan.is_delayed:
            when = f"happens at {self.time(first.time_of(trigger))}, and then waits until {self.time(first.time)}"
        else:
            when = f"first comes at {self.time(first.time)}"
        return f"{rule(plan)} needs {edge}{event}, which {when}"

    def record(self, goal: Lookup, attempt: Attempt) -> str:
        """The input row that an attempt read."""
        words = self.about(attempt.plan, attempt.row)
        labels = [column.label for at, column in self.columns.items() if (at.space, at.name) == ("event", goal.name)]
        fields = ", ".join(f"{name}={words.text(arg)}" for name, arg in zip(labels, goal.args, strict=False))
        return f"input {goal.name}{f'({fields})' if fields else ''} at {self.time(attempt.time_of(goal))}"

    def shortfall(self, goal: Goal, attempt: Attempt) -> str:
        """A count over a range of time that failed a comparison: "2 brake(van) in the 5 min before; 3 needed"."""
        if not isinstance(goal, Compare):
            return ""
        words, (left, right) = self.about(attempt.plan, attempt.row), goal.args
        counts = {each.result: each for each in attempt.passed if isinstance(each, Aggregate) and each.name == "count"}
        written = RELATIONS[goal.name]
        count, limit, relation = (left, right, written) if left in counts else (right, left, written.mirrored)
        total = counts.get(count)
        if not (total and total.read and total.period(words)):
            return ""
        counted = words.subject(total.read.name, total.read.args, total.read.space)
        wanted = relation.of_count.format(words.quantity(limit, named=False))
        return f"{words.text(count)} {counted}{total.period(words)}; {wanted}"

    def length(self, number: float) -> str:
        """A number that stands for a length of time, in the largest unit that it is a whole number of."""
        return f"{number:.15g}" if self.run.timing.clock.is_numeric else in_largest_unit(number)

    def algebra(self, goal: Algebra, intervals: Sequence[tuple[int, int]]) -> str:
        if not intervals:
            return f"{goal.result}: {goal.call} does not hold then"
        listed = ", ".join(self.span(*interval) for interval in intervals[:_LISTED_INTERVALS])
        return f"{goal.result}: {goal.call} holds {listed}{', ...' if len(intervals) > _LISTED_INTERVALS else ''}"


class RowWords:
    """Words for terms with the values of one row. It gives goals all that `goal.Words` promises."""

    def __init__(self, wording: Wording, plan: Plan, row: Rows) -> None:
        self._wording, self._run, self._plan, self._row = wording, wording.run, plan, row

    def knows(self, term: Term) -> bool:
        return self._row.knows(term)

    def text(self, term: Term) -> str:
        return show(self._filled(term))

    def subject(self, name: str, args: Iterable[Term], space: str = "fact") -> str:
        return show_subject(name, [self._filled(arg) for arg in args], space)

    def formula(self, expression: Term) -> str:
        return show(_as_written(self._filled(expression)))

    def quantity(self, expression: Term, *, named: bool = True) -> str:
        value = show(self._value(int(self._row.number(expression)[0]))).removesuffix(".0")
        if isinstance(expression, Var) and named:
            return f"{self.name(expression)} {value}"
        if not isinstance(expression, Compound):
            return value
        if expression.name == ELAPSED:
            return f"duration {value}" if self._run.timing.clock.is_numeric else f"duration {value} s"
        return f"{self.formula(expression)} = {value}"

    def name(self, var: Var) -> str:
        columns = self._wording.columns
        for goal in lookups(self._plan.goals):
            if goal.space != "fact":
                for position, term in leaves(goal.space, goal.name, goal.args):
                    if term is var and position in columns:
                        return columns[position].label
        return label(var.name.lstrip("_") or "value", 0)

    def unit(self, parameter: str) -> str:
        parameters = self._run.rules.parameters
        return parameters[parameter].unit if parameter in parameters else ""

    def number(self, expression: Term) -> float:
        return float(self._run.symbols.floats(self._row.number(expression))[0])

    def length(self, number: float) -> str:
        return self._wording.length(number)

    def moment(self, at: Var) -> str:
        return self._wording.time(int(self._row[at][0]))

    def when(self, at: Var, within: Range | None = None) -> str:
        if at is TIME:
            return "then"
        if within is None and at in self._row:
            return f"at {self.moment(at)}"
        return self.during(within)

    def during(self, within: Range | None) -> str:
        if within is None or not all(map(self.knows, within.inputs)):
            return "in its range of time"
        timing, time = self._run.timing, self._wording.time
        first, last = (int(limit[0]) for limit in within.limits(self._row, timing))
        is_recent = last >= self._row[TIME][0] - timing.step
        if not within.lower:
            return "before" if is_recent else f"up to {time(last)}"
        if first == last:
            return f"at {time(first)}"
        (origin, (gap, *further)), *others = within.lower
        if is_recent and origin is TIME and not further and not others:
            return f"in the {self.length(self.number(gap.most))}{' time units' * timing.clock.is_numeric} before"
        if timing.is_continuous:  # A strict bound lies an instant after the time that the rule names.
            first -= any(gap.strict for bound in within.lower for gap in bound.gaps)
            return f"between {time(first)} and {time(last)}"
        return f"from {time(first)} to {time(last)}" if first < last else "in an empty range of time"

    def obstacles(self, branches: Iterable[Body]) -> str:
        parts = []
        for branch in list(branches)[:_LISTED_BRANCHES]:
            inner = furthest(self._run, self._plan, branch, self._row)
            if inner.failed:
                told = self._wording.condition(inner.failed, inner, passed=False)
                if isinstance(inner.failed, Not) and inner.passed and isinstance(every := inner.passed[-1], Sometime):
                    told += f", as at every time {self._wording.about(self._plan, inner.row).during(every.within)}"
                parts.append(told)
            elif inner.passed:
                parts.append(self._wording.condition(inner.passed[-1], inner, passed=True))
        return ", and ".join(dict.fromkeys(filter(None, parts)))

    def _filled(self, term: Term) -> Term:
        row = self._row
        values = {var: self._value(int(row[var][0])) if row.is_cells(var) else Var() for var in variables(term)}
        return resolve(term, values)

    def _value(self, cell: int) -> Term:
        term = self._run.symbols.term(cell)
        return float(f"{term:.15g}") if isinstance(term, float) else term


def _as_written(expression: Term) -> Term:
    """Arithmetic with plain minus signs, and with no .0 on whole numbers."""
    if isinstance(expression, Compound):
        return Compound("-" if expression.name == ELAPSED else expression.name, map(_as_written, expression.args))
    is_whole = isinstance(expression, float) and expression.is_integer() and abs(expression) < 1e15
    return int(expression) if is_whole and isinstance(expression, float) else expression
