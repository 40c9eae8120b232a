"""The signals that rules read, with the limits and baselines that they are compared with."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import Cells, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.conditions.comparisons import Compare
from cerlab.calculus.compile.conditions.timed import Happens
from cerlab.calculus.compile.goal import Body
from cerlab.calculus.compile.graph import upstream
from cerlab.calculus.compile.plans import TIMED_ROLES, Node, Plan
from cerlab.calculus.compile.short.comparisons import Compared, Quantity
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.explain.attempts import given, own, records, starting_with
from cerlab.calculus.explain.wording import Wording
from cerlab.calculus.language.relations import RELATIONS, Relation
from cerlab.calculus.language.short.syntax import Name, Part, Window
from cerlab.calculus.language.terms import Term, Var, show
from cerlab.core.traces import Trace, with_gaps

_LEVELS = ("mean", "median", "min", "max", "usual")  # These windows are on the scale of their signal.


def traced(run: Run) -> dict[str, int]:
    """The cell of each entity that has a signal which the rules read, by its name."""
    nodes = [node for node in run.rules.nodes if node.is_input and _holds_numbers(run, node.name)]
    cells = np.unique(np.concatenate([np.empty(0, np.int64), *(run.tables[node][0] for node in nodes)]))
    return dict(zip(run.symbols.texts(cells), cells.tolist(), strict=True))


def _holds_numbers(run: Run, name: str) -> bool:
    """Whether an input is an event of an entity with a number."""
    if name not in run.events or run.events.inputs[name].lasting:
        return False
    return any(dtype.is_numeric() for dtype in list(run.events.inputs[name].schema.values())[1:])


def traces(run: Run, entity: int) -> list[Trace]:
    """The signals of one `entity` that the rules read."""
    tracer = _Tracer(run, entity)
    for rule, expanded in run.rules.expansion.rules.items():
        for test, _ in expanded.atoms.values():
            if isinstance(test, Compared):
                tracer.add_short(test, rule.name)
    for node in run.rules.nodes:
        for plan in node.plans:
            if plan.role in TIMED_ROLES and plan.clause not in run.rules.expansion.origins:
                tracer.add_plan(plan)
    for node in run.rules.nodes:
        if node.is_input and node.arity == 2 and _holds_numbers(run, node.name):
            tracer.add_signal(node.name)
    found = [trace for trace in tracer.traces.values() if trace.readings["value"].count()]
    sources = {name: {node.name for node in upstream(run.rules.outputs(name))} for name in run.rules.fluents}
    for trace in found:
        trace.fluents = {name for name, own_sources in sources.items() if trace.fluents & own_sources}
    return found


class _Tracer:
    """Gathers the `traces` of one entity, by name. Their `fluents` are the names of the rules that read them."""

    def __init__(self, run: Run, entity: int) -> None:
        self.run, self.entity = run, entity
        self.traces: dict[str, Trace] = {}

    def add_short(self, test: Compared, rule: str) -> None:
        """Adds the signals in one comparison of a short rule. A side that is no signal's level is a trace itself."""
        measured = [quantity for quantity in test.quantities.values() if quantity.kind in ("event", "input", "fluent")]
        if not measured:
            return
        values = self._solved(test)
        for quantity in filter(_is_reading, measured):
            trace = self._signal(quantity.part, test)
            trace.fluents.add(rule)
            if isinstance(quantity.part, Window) and _is_level(quantity.part):
                trace.baselines[quantity.part.text] = values[quantity.variable]

        def standing(side: Part) -> tuple[bool, bool]:
            return any(quantity.part.text in _texts(side) for quantity in measured), isinstance(side, Name)

        sides = list(zip(test.comparison.operands, ("Left", "Right"), strict=True))
        relation = test.comparison.relation
        if standing(sides[1][0]) > standing(sides[0][0]):
            sides, relation = sides[::-1], relation.mirrored
        (subject, subject_variable), (limit, limit_variable) = sides
        if isinstance(subject, Name | Window) and _is_level(subject):
            trace = self._signal(subject, test)
        else:
            trace = self._trace(subject.text, values[subject_variable])
        trace.fluents.add(rule)
        compared = "" if subject.text == trace.name else f"{subject.text} "
        _add_limit(trace, f"{compared}{relation.sign} {limit.text}", values[limit_variable])

    def _solved(self, test: Compared) -> dict[str, pl.DataFrame]:
        """The series of both sides of a comparison and of each quantity in it, by the name of its variable."""
        wanted = ["Left", "Right", *(quantity.variable for quantity in test.quantities.values())]
        parts = {name: [self._series(filled(0, 0), filled(0, 0))] for name in wanted}
        for plan in (plan for node in self._nodes(test.sides) for plan in node.plans):
            rows = self._solutions(plan, plan.goals)
            for var in rows:
                if var.name in parts and rows.size:
                    parts[var.name].append(self._series(rows[TIME], rows[var]))
        ends = self._ends(test.helper, of_all_values=True)
        return {name: with_gaps(pl.concat(own_parts), ends) for name, own_parts in parts.items()}

    def add_signal(self, name: str) -> Trace:
        """The trace of a signal, which is added unless it is there."""
        if name not in self.traces:
            _, values, times = starting_with(self.run.readings(self._nodes(name)), (self.entity,)).columns
            self._trace(name, self._series(times, values))
        self.traces[name].fluents.add(name)
        return self.traces[name]

    def _signal(self, part: Name | Window, test: Compared) -> Trace:
        """The trace of the signal that is a `part`, or that a window reads."""
        name = part.subject.name if isinstance(part, Window) else part.name
        trace = self.add_signal(name)
        if name in test.heard and not trace.readings["value"].has_nulls():
            trace.readings = with_gaps(trace.readings, self._ends(test.heard[name]))
        return trace

    def _ends(self, fluent: str, *, of_all_values: bool = False) -> pl.Series:
        """The times at which a helper fluent is no longer true or, `of_all_values`, has no value any more."""
        nodes, true = self._nodes(fluent), self.run.symbols.cell("true")
        if not nodes:
            return self.run.timing.decode(filled(0, 0))
        table = own(self.run, nodes, (self.entity,) if of_all_values else (self.entity, true))
        return self.run.timing.decode(np.setdiff1d(table.end, table.start))

    def add_plan(self, plan: Plan) -> None:
        """Adds each number of a rule's triggering input that the rule compares with a limit."""
        trigger = plan.trigger
        is_input = isinstance(trigger, Happens) and _holds_numbers(self.run, trigger.name)
        if not is_input or plan.is_delayed or trigger.args[:1] != plan.arguments[:1]:
            return
        for position, var, relation, limit in _comparisons(plan):
            head = given(self.run, plan, (self.entity,))
            if not head.size:
                return
            readings = records(self.run, trigger, head, head)
            column = Wording(self.run).about(plan, head).name(var)
            name = trigger.name if len(trigger.args) == 2 else f"{column} of {trigger.name}"
            trace = self._trace(name, self._series(readings[trigger.at], readings[var]))
            trace.fluents.add(plan.name)
            rows = self._solutions(plan, plan.goals[:position])
            if rows.size:
                series = self._series(rows[TIME], np.resize(rows.number(limit), rows.size))  # It may be one number.
                words = f"{series['value'][0]:g}" if series["value"].n_unique() == 1 else show(limit)
                _add_limit(trace, f"{relation.sign} {words}", series)

    def _solutions(self, plan: Plan, goals: Body) -> Rows:
        """The entity's solutions of the first `goals` of a plan, at all of its triggering events."""
        head = given(self.run, plan, (self.entity,))
        return Solver(self.run).solve(goals[1:], records(self.run, plan.trigger, head, head))

    def _trace(self, name: str, readings: pl.DataFrame) -> Trace:
        entity = self.run.symbols.texts(filled(1, self.entity))[0]
        return self.traces.setdefault(name, Trace(name, entity, "", readings))

    def _nodes(self, name: str) -> list[Node]:
        return [node for node in self.run.rules.nodes if node.name == name]

    def _series(self, times: Cells, values: Cells) -> pl.DataFrame:
        numbers = pl.Series(self.run.symbols.floats(values), nan_to_null=True)
        return pl.DataFrame({"time": self.run.timing.decode(times), "value": numbers}).sort("time")


def _comparisons(plan: Plan) -> Iterator[tuple[int, Var, Relation, Term]]:
    """The place of each goal that compares a number of the trigger, with that variable, the relation and the limit."""
    for position, goal in enumerate(plan.goals):
        if isinstance(goal, Compare) and RELATIONS[goal.name].is_limit:
            (left, right), relation = goal.args, RELATIONS[goal.name]
            if isinstance(left, Var) and left in plan.trigger.args[1:]:
                yield position, left, relation, right
            elif isinstance(right, Var) and right in plan.trigger.args[1:]:
                yield position, right, relation.mirrored, left


def _add_limit(trace: Trace, words: str, series: pl.DataFrame) -> None:
    """A limit that never changes is kept as its number. One that was never known is left out."""
    known = series["value"].drop_nulls()
    if len(known):
        trace.limits[words] = known[0] if known.n_unique() == 1 else series


def _is_reading(quantity: Quantity) -> bool:
    return not (isinstance(quantity.part, Window) and quantity.part.function == "count")


def _is_level(part: Name | Window) -> bool:
    return isinstance(part, Name) or part.function in _LEVELS


def _texts(side: Part) -> set[str]:
    return {part.text for part in side.walk()}
