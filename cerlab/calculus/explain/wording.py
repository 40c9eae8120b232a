"""The sentences of explanations."""

from collections.abc import Sequence
from datetime import datetime

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.arithmetic import ELAPSED
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.argument_types import leaves
from cerlab.calculus.compile.planner import SORT
from cerlab.calculus.compile.plans import LOOKUPS, Goal, Node, Plan, walk
from cerlab.calculus.evaluate.output import label
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.attempts import Attempt, Instance, as_table, furthest
from cerlab.calculus.language.parameters import THRESHOLD
from cerlab.calculus.language.terms import Compound, Term, Var, make, resolve, show, variables

_RELATIONS = {
    **{">": "above", "<": "below", ">=": "at least", "=<": "at most", "=\\=": "different from"},
    **{"@<": "before", "@>": "after", "@=<": "at or before", "@>=": "at or after"},
}
_TOTALS = {"count": "number", "sum": "sum", "max": "maximum", "min": "minimum"}


def rule(plan: Plan) -> str:
    place = plan.clause.place
    kind = "deadline" if plan.role == "deadline" else "rule"
    return f"the {kind} on line {place.line}{f' of {place.source}' if place.source else ''}"


class Wording:
    """Words for the terms, times and goals of a run. A timestamp on the headline's day goes without its date."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.columns = run.background.columns(run.events)
        self._day: str | None = None

    def time(self, inside: int, full: bool = False) -> str:
        time = self.run.timing.time(inside)
        if not isinstance(time, datetime):
            return str(time)
        clock = f"{time:%H:%M:%S}" + f".{time.microsecond:06}".rstrip("0").rstrip(".")
        day = f"{time:%Y-%m-%d} {{}} {time:%Z}".rstrip()
        self._day = self._day or day
        return day.format(clock) if full or day != self._day else clock

    def span(self, start: int, end: int, full: bool = False) -> str:
        shift = self.run.timing.shift
        since = f"from {self.time(max(start + shift, self.run.start), full)}"
        return f"{since} on" if end >= OPEN else f"{since} until {self.time(end + shift, full)}"

    def bounds(self) -> str:
        return f"only the records after {self.time(self.run.start)} and up to {self.time(self.run.end)} were read"

    def instance(self, node: Node, cells: Instance) -> str:
        return _subject(node.name, [self.run.symbols.term(cell) for cell in cells], node.space)

    def occurrence(self, node: Node, cells: Instance, start: int, end: int, *, headline: bool) -> str:
        if node.space == "event":
            return f"{self.instance(node, cells)} happened at {self.time(start, headline)}"
        return f"{self.instance(node, cells)} holds {self.span(start, end, headline)}"

    def absence(self, node: Node, cells: Instance, time: int, *, headline: bool) -> str:
        verb = "did not happen" if node.space == "event" else "does not hold"
        return f"{self.instance(node, cells)} {verb} at {self.time(time, headline)}"

    def lasted(self, node: Node, cells: Instance, length: int) -> str:
        return f"nothing broke {self.instance(node, cells)} for {self.run.timing.length(length)}"

    def pending(self, plan: Plan, cells: Instance) -> str:
        row = Rows(1, self.run.symbols).match(plan.product, as_table(cells).columns)
        earlier = _subject(plan.name, [self._filled(term, row) for term in plan.head], "fluent")
        return f"{rule(plan)} needs {earlier} to last through its delay"

    def awaited(self, plan: Plan, head: Rows, first: int | None) -> str:
        """A rule whose triggering event has not happened yet, or never does."""
        trigger = plan.goals[0]
        edge = "" if trigger.op == "event" else f"the {trigger.op} of "
        when = "is not in the records" if first is None else f"first comes at {self.time(first)}"
        return f"{rule(plan)} needs {edge}{self.goal(trigger, head)}, which {when}"

    def goal(self, goal: Goal, row: Rows) -> str:
        return _subject(goal.name, [self._filled(arg, row) for arg in goal.args], goal.space)

    def name(self, var: Var, plan: Plan) -> str:
        """What to call a variable: the name of its input column, if it has one."""
        for goal in walk(plan.goals):
            if goal.op in LOOKUPS and goal.op != "fact":
                for position, term in leaves(goal.space, goal.name, goal.args):
                    if term is var and position in self.columns:
                        return self.columns[position][0]
        return label(var.name.lstrip("_") or "value", 0)

    def record(self, goal: Goal, row: Rows) -> str:
        labels = [self.columns[at][0] for at in self.columns if (at.space, at.name) == ("event", goal.name)]
        fields = ", ".join(f"{name}={self._text(arg, row)}" for name, arg in zip(labels, goal.args, strict=True))
        return f"input {goal.name}{f'({fields})' if fields else ''} at {self.time(int(row[TIME][0]))}"

    def algebra(self, goal: Goal, intervals: Sequence[tuple[int, int]]) -> str:
        operands = ", ".join(map(show, goal.args))
        calls = {"filter": f"{operands}, once filtered,", "allen": f"{goal.name}({operands}, {goal.data})"}
        listed = ", ".join(self.span(*interval) for interval in intervals[:3]) + (", ..." if intervals[3:] else "")
        outcome = f"holds {listed}" if listed else "does not hold then"
        return f"{goal.result}: {calls.get(goal.op, f'{goal.name}({operands})')} {outcome}"

    def condition(self, goal: Goal, attempt: Attempt, *, passed: bool) -> str:
        """How a goal fared in an attempt; empty if its success says nothing to a reader."""
        row, was, did = attempt.row, "was" if passed else "was not", "held" if passed else "did not hold"
        relation = _RELATIONS.get(goal.name, "equal to")
        match goal.op:
            case "compare":
                left, right = goal.args
                return f"{self._quantity(left, attempt)} {was} {relation} {self._quantity(right, attempt, named=False)}"
            case "fact" | "pair" if goal.op == "pair" or goal.name.startswith(SORT):
                subject = self.goal(goal, row) if goal.op == "pair" else self._text(goal.args[0], row)
                return "" if passed else f"{subject} is nowhere in the data"
            case "fact" if goal.signature == THRESHOLD and passed:
                name, value = (self._text(arg, row) for arg in goal.args)
                parameter = self.run.rules.parameters.get(name)
                return f"parameter {name} is {value} {parameter.unit if parameter else ''}".rstrip()
            case "fact":
                return f"{'' if passed else 'there is no '}fact {self.goal(goal, row)}"
            case "holdsAt" | "holdsFor" | "python" | "type":
                return f"{self.goal(goal, row)} {did}"
            case "event" | "start" | "end":
                verb = "happen" if goal.op == "event" else goal.op
                return f"{self.goal(goal, row)} did {'' if passed else 'not '}{verb} then"
            case "not" | "first":
                return self._obstacles(goal, attempt)
            case "is" | "aggregate":
                return self._computation(goal, attempt, passed)
            case "order" | "=" | "==":
                one, other = (self._text(arg, row) for arg in goal.args)
                return "" if passed and one == other else f"{one} {was} {relation} {other}"
            case "member":
                listed = ", ".join(map(show, goal.data[:10])) + (", ..." if goal.data[10:] else "")
                return f"{self._text(goal.args[0], row)} {was} one of {listed or 'none'}"
            case "empty":
                return f"{goal.args[0]} {was} empty"
        return "" if passed else "the time did not match"

    def _obstacles(self, goal: Goal, attempt: Attempt) -> str:
        """What stopped each alternative of a nested goal or, where one succeeded, what it found."""
        parts = []
        for branch in goal.branches[:5]:
            inner = furthest(self.run, attempt.plan, branch, attempt.row)
            last = [(inner.failed, False)] if inner.failed else [(each, True) for each in inner.passed[-1:]]
            parts += [self.condition(each, inner, passed=passed) for each, passed in last]
        return ", and ".join(dict.fromkeys(filter(None, parts)))

    def _computation(self, goal: Goal, attempt: Attempt, passed: bool) -> str:
        assert goal.result is not None
        result = self._text(goal.result, attempt.row).removesuffix(".0")
        if goal.op == "aggregate":
            read = next((inner for branch in goal.branches for inner in walk(branch) if inner.op in LOOKUPS), None)
            over = f" {'of' if goal.name == 'count' else 'over'} {self.goal(read, attempt.row)}" if read else ""
            outcome = f"was {'' if passed else 'not '}{result}" if attempt.row.knows(goal.result) else "had no value"
            return f"the {_TOTALS[goal.name]}{over} {outcome}"
        formula = self._formula(goal.args[0], attempt.row)
        if not passed or not isinstance(goal.result, Var):
            return f"{formula} {'was' if passed else 'was not'} {result}"
        return f"{self.name(goal.result, attempt.plan)} was {f'{formula} = ' if formula != result else ''}{result}"

    def _quantity(self, term: Term, attempt: Attempt, named: bool = True) -> str:
        """A side of a comparison: "speed 88", "88", or "60*0.5 = 30"."""
        value = show(self._value(int(self.run.solver.number(term, attempt.row)[0]))).removesuffix(".0")
        if isinstance(term, Compound):
            unit = "" if self.run.timing.clock.is_numeric else " s"
            return (
                f"duration {value}{unit}" if term.name == ELAPSED else f"{self._formula(term, attempt.row)} = {value}"
            )
        return f"{self.name(term, attempt.plan)} {value}" if named and isinstance(term, Var) else value

    def _formula(self, term: Term, row: Rows) -> str:
        def plain(part: Term) -> Term:
            if isinstance(part, Compound):
                return Compound("-" if part.name == ELAPSED else part.name, map(plain, part.args))
            return int(part) if isinstance(part, float) and part.is_integer() and abs(part) < 1e15 else part

        return show(plain(self._filled(term, row)))

    def _text(self, term: Term, row: Rows) -> str:
        return show(self._filled(term, row))

    def _filled(self, term: Term, row: Rows) -> Term:
        values = {var: self._value(int(row[var][0])) if row.is_cells(var) else Var() for var in variables(term)}
        return resolve(term, values)

    def _value(self, cell: int) -> Term:
        term = self.run.symbols.term(cell)
        return float(f"{term:.15g}") if isinstance(term, float) else term


def _subject(name: str, terms: Sequence[Term], space: str) -> str:
    if space == "fluent":
        return f"{show(make(name, terms[:-1]))}={show(terms[-1])}"
    return show(make(name, terms))
