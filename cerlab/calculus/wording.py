"""The sentences of explanations."""

from collections.abc import Sequence
from datetime import datetime

from cerlab.calculus.arithmetic import ELAPSED
from cerlab.calculus.output import label
from cerlab.calculus.parameters import THRESHOLD
from cerlab.calculus.planner import SORT
from cerlab.calculus.plans import LOOKUPS, Goal, Node, Plan, walk
from cerlab.calculus.rows import TIME, Rows
from cerlab.calculus.run import Run
from cerlab.calculus.sorts import leaves
from cerlab.calculus.spans import OPEN
from cerlab.calculus.terms import Compound, Term, Var, make, resolve, show, variables

_COMPARED = {">": "above", "<": "below", ">=": "at least", "=<": "at most", "=:=": "equal to", "=\\=": "different from"}
_ORDERED = {"@<": "before", "@>": "after", "@=<": "not after", "@>=": "not before", "==": "equal to", "=": "equal to"}


class Wording:
    """Words for the terms, times and goals of a run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.columns = run.setting.columns(run.events)

    def time(self, inside: int) -> str:
        time = self.run.clock.time(max(inside, self.run.start))
        if isinstance(time, datetime):
            fraction = f".{time.microsecond:06}".rstrip("0").rstrip(".")
            return f"{time:%Y-%m-%d %H:%M:%S}{fraction} {time:%Z}".rstrip()
        return str(time)

    def span(self, start: int, end: int) -> str:
        shift = self.run.clock.shift
        return f"from {self.time(start + shift)} " + ("on" if end == OPEN else f"until {self.time(end + shift)}")

    def instance(self, node: Node, cells: Sequence[int]) -> str:
        return _subject(node.name, [self.run.symbols.term(cell) for cell in cells], node.space)

    def goal(self, goal: Goal, row: Rows) -> str:
        return _subject(goal.name, [self._filled(arg, row) for arg in goal.args], goal.space)

    def _filled(self, term: Term, row: Rows) -> Term:
        return resolve(term, {var: self._value(int(row[var][0])) for var in variables(term) if var in row})

    def _value(self, cell: int) -> Term:
        term = self.run.symbols.term(cell)
        return float(f"{term:.12g}") if isinstance(term, float) else term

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
        fields = ", ".join(
            f"{name}={show(self._filled(arg, row))}" for name, arg in zip(labels, goal.args, strict=True)
        )
        return f"input {goal.name}{f'({fields})' if fields else ''} at {self.time(int(row[TIME][0]))}"

    def absent(self, plan: Plan, given: Rows) -> str:
        trigger = plan.goals[0]
        edge = "" if trigger.op == "event" else f"the {trigger.op} of "
        return f"the rule on {plan.clause.place} needs {edge}{self.goal(trigger, given)}, which never happened"

    def algebra(self, goal: Goal, intervals: Sequence[tuple[int, int]]) -> str:
        call = {"filter": "the filter on their length", "allen": f"allen({goal.name}, {goal.data})"}.get(
            goal.op, goal.name
        )
        listed = "; ".join(self.span(*interval) for interval in intervals[:3]) + ("; ..." if intervals[3:] else "")
        return f"{call} gives {listed or 'nothing then'}"

    def condition(self, goal: Goal, plan: Plan, row: Rows, passed: bool) -> str:
        """How a goal fared in a row; empty if its success says nothing to a reader."""
        was = "was" if passed else "was not"
        if goal.op == "compare":
            left, right = (self._number(arg, row) for arg in goal.args)
            subject = f"{self._formula(goal.args[0], plan)}{left}"
            source = (
                f" ({self._formula(goal.args[1], plan).rstrip(' =')})" if isinstance(goal.args[1], Compound) else ""
            )
            return f"{subject} {was} {_COMPARED[goal.name]} {right}{source}"
        if goal.op == "fact" and goal.signature == THRESHOLD and passed:
            name, value = (show(self._filled(arg, row)) for arg in goal.args)
            parameter = self.run.rules.parameters.get(name)
            return f"parameter {name} is {value} {parameter.unit if parameter else ''}".rstrip()
        if goal.op == "fact":
            if goal.name.startswith(SORT):
                return "" if passed else f"{show(self._filled(goal.args[0], row))} is nowhere in the data"
            return f"fact {self.goal(goal, row)}" if passed else f"there is no fact {self.goal(goal, row)}"
        if goal.op in ("holdsAt", "holdsFor"):
            return f"{self.goal(goal, row)} {'held' if passed else 'did not hold'}"
        if goal.op in ("event", "start", "end"):
            verb = "happen" if goal.op == "event" else goal.op
            return f"{self.goal(goal, row)} {f'did {verb}' if passed else f'did not {verb}'} then"
        if goal.op == "not":
            return self._negation(goal, plan, row) if passed else "what it rules out was so:"
        if goal.op == "first":
            return self._negation(goal, plan, row)
        if goal.op in ("is", "aggregate") and goal.result is not None:
            result = show(self._filled(goal.result, row))
            what = self._formula(goal.args[0], plan).rstrip(" =") if goal.op == "is" else f"the {goal.name}"
            return f"{what or result} {was} {result}"
        if goal.op in ("order", "=", "=="):
            left, right = (show(self._filled(arg, row)) for arg in goal.args)
            return "" if passed and left == right else f"{left} {was} {_ORDERED[goal.name]} {right}"
        if goal.op == "member":
            return f"{show(self._filled(goal.args[0], row))} {was} one of {show(Compound('[]', goal.data[:20]))}"
        if goal.op == "empty":
            return f"{goal.args[0]} {was} empty"
        if goal.op in ("python", "type"):
            return f"{self.goal(goal, row)} {'held' if passed else 'did not hold'}"
        return "" if passed else f"{goal.op} did not fit"

    def _negation(self, goal: Goal, plan: Plan, row: Rows) -> str:
        """For each alternative, the goal at which it failed."""
        failures = []
        for branch in goal.branches[:5]:
            rows = row
            for inner in branch:
                if not (passing := self.run.solver.solve([inner], rows)).size:
                    failures.append(self.condition(inner, plan, rows, False).rstrip(":"))
                    break
                rows = passing
        return ", and ".join(dict.fromkeys(failures))

    def _number(self, term: Term, row: Rows) -> str:
        value = self._value(int(self.run.solver.number(term, row)[0]))
        return show(value).removesuffix(".0")

    def _formula(self, term: Term, plan: Plan) -> str:
        """What stands before a number to say where it comes from."""
        if isinstance(term, Var):
            return f"{self.name(term, plan)} "
        return f"{show(self._named(term, plan))} = " if isinstance(term, Compound) else ""

    def _named(self, term: Term, plan: Plan) -> Term:
        if isinstance(term, Compound):
            return Compound("-" if term.name == ELAPSED else term.name, [self._named(arg, plan) for arg in term.args])
        return self.name(term, plan) if isinstance(term, Var) else term


def _subject(name: str, terms: Sequence[Term], space: str) -> str:
    if space == "fluent":
        return f"{show(make(name, terms[:-1]))}={show(terms[-1])}"
    return show(make(name, terms))
