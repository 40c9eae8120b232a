"""Why an interval holds, or an event happened: the rules, input rows and parameters, down the hierarchy."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import Mask
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.comparisons import Compare
from cerlab.calculus.compile.conditions.intervals import Algebra, Filter, HoldsFor
from cerlab.calculus.compile.conditions.nested import Aggregate, First
from cerlab.calculus.compile.conditions.timed import Happens, OnFluent, Timed, Trigger
from cerlab.calculus.compile.goal import Goal
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.instances import Instances
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.explain.attempts import (
    Attempt,
    Instance,
    best,
    found_by,
    given,
    leads_to,
    nth,
    own,
    records,
    solutions,
    starting_with,
)
from cerlab.calculus.explain.wording import Wording, rule
from cerlab.calculus.language.terms import Term, Var, is_ground, variables
from cerlab.core.explanation import Explanation, Signal
from cerlab.core.time import Time

# What decided an input event, given its name, arguments and time. With no time, it is asked for the nearest miss.
Behind: TypeAlias = Callable[[str, Sequence[Term], Time | None], Explanation | None]

MAX_DEPTH = 30
MAX_SUBJECTS = 200
_MOST_SHOWN = 3  # Of one rule's solutions, of the intervals that a filter judged, or at each end of a total's records.
_MOST_RIVALS = 20


class Interval(NamedTuple):
    """From an initiation to a termination, in the engine's times. An event's two times are the same."""

    start: int
    end: int


class Why:
    """Builds one explanation."""

    def __init__(self, run: Run, behind: Behind) -> None:
        self._behind = behind
        self.run, self.words, self.instances = run, Wording(run), Instances(run)
        self.signals: dict[object, Signal] = {}
        self._inputs: list[str] = []
        self._path: list[object] = []
        self._told: set[object] = set()

    def occurrence(self, nodes: Sequence[Node], instance: Instance, at: int, edges: bool = False) -> Interval | None:
        """The interval shown at a time or, with `edges`, one that is initiated or terminated then; or the event."""
        table, timing = own(self.run, nodes, instance), self.run.timing
        time = timing.rounded(np.array([at]))[0]
        if nodes[0].space == "event":
            times = table.time[timing.rounded(table.time) == time].tolist()
            return Interval(times[0], times[0]) if times else None
        fits = self.fitting(table, at, edges=edges)
        return Interval(int(table.start[fits].max()), int(table.end[fits].max())) if fits.any() else None

    def fitting(self, intervals: Table, at: int, *, edges: bool) -> Mask:
        """Whether each interval is shown at a time or, with `edges`, lies around it with its initiation and its end."""
        timing = self.run.timing
        time = timing.rounded(np.array([at]))
        if edges:
            return (timing.rounded(intervals.start) <= time) & (time <= timing.rounded(intervals.end))
        start, end = (timing.rounded(edge + timing.shift) for edge in (intervals.start, intervals.end))
        return (start <= time) & (time < end)

    @contextmanager
    def _entering(self, node: Node, instance: Instance, question: object) -> Iterator[str]:
        """Gives the reason not to go into a subject, if there is one. A cycle is followed once around."""
        subject = (node.signature, instance[: node.arity])
        if (instance, subject, question) in self._told:
            yield " (see above)"
        elif self._path.count(subject) > 1 or len(self._path) >= MAX_DEPTH or len(self._told) > MAX_SUBJECTS:
            yield " (ask again for the reasons)"
        else:
            self._told.add((instance, subject, question))
            self._path.append(subject)
            yield ""
            self._path.pop()

    def account(
        self, nodes: Sequence[Node], instance: Instance, interval: Interval, edge: Literal["start", "end"] | None = None
    ) -> Explanation:
        """Why an interval is as it is, or why an event happened. `edge` asks for its start or its end alone."""
        first, (start, end), inputs_before = nodes[0], interval, len(self._inputs)
        told = Explanation(self.words.occurrence(first, instance, start, end, headline=not self._path))
        if first.is_input:
            self._inputs.append(first.name)
            return Explanation(f"{told.text}, as given in the input")
        with self._entering(first, instance, (start, edge)) as excuse:
            if excuse:
                return Explanation(told.text + excuse)
            for node in nodes:
                if node.kind == "static":
                    around = {None: interval, "start": Interval(start, start), "end": Interval(end, end)}[edge]
                    told.reasons += self._operands(node, instance, interval, around)
                elif not self._begins(node, instance, start):
                    continue
                elif edge != "end":
                    told.reasons += self._causes(node, instance, start, "began")
                told.began_by = list(dict.fromkeys(self._inputs[inputs_before:]))
                if node.kind == "simple" and edge != "start":
                    told.reasons += self._ending(node, instance, end, "ended")
        told.reasons = told.reasons or [Explanation("what it was made from is no longer in the monitor")]
        return told

    def _begins(self, node: Node, instance: Instance, time: int) -> bool:
        """Whether this node, of those of its name, has the event or the start of an interval at a time."""
        table = own(self.run, [node], instance)
        return time in (table.time if node.kind == "event" else table.start)

    def _causes(self, node: Node, instance: Instance, time: int, verb: str) -> list[Explanation]:
        """What initiated a pair, or caused an event, at a time."""
        if time < self.run.start:
            plans = [plan for plan in node.playing("initially") if given(self.run, plan, instance).size]
            return [Explanation(f"it holds initially, by {rule(plan)}", [], plan.clause.text) for plan in plans[:1]]
        lead = f"{verb} at {self.words.time(time)}" if node.kind == "simple" else "caused"
        if self._forgotten(time):
            return [before_the_window(lead)]
        found = self._by_rules(lead, solutions(self.run, node.playing("initiates", "happens"), instance, time))
        return found + self._deadline(node, instance, time, lead)

    def _forgotten(self, time: int) -> bool:
        return self.run.has_forgotten and time <= self.run.floor

    def _deadline(self, node: Node, instance: Instance, time: int, lead: str) -> list[Explanation]:
        """The deadline that initiated a pair at a time, if one did."""
        armed = self.run.armed.get(node)
        if armed is None or not armed.size:
            return []
        fluent, value = instance[: node.arity], instance[node.arity]
        armed = starting_with(armed, fluent)
        armed = armed.where(armed.time < time)
        armed = armed.where(armed.time == armed.time.max(initial=PAST))
        delays, values = self.instances.deadlines(node, armed)
        if not ((armed.time + abs(delays) == time) & ((values == value) | (delays < 0))).any():
            return []
        earlier, since = (*fluent, int(armed[node.arity][0])), int(armed.time[0])
        plans = [plan for plan in node.playing("deadline") if self.instances.matching([plan], armed).any()]
        plan = next((plan for plan in plans if leads_to(self.run, plan, instance)), plans[0])
        text = f"{lead} by {rule(plan)}: {self.words.lasted(node, earlier, time - since)}"
        with self._entering(node, earlier, (since, "deadline")) as excuse:
            reasons = [] if excuse else self._causes(node, earlier, since, "initiated")
            return [Explanation(text + excuse, reasons, plan.clause.text)]

    def _ending(self, node: Node, instance: Instance, time: int, verb: str) -> list[Explanation]:
        """What broke a pair at a time."""
        if time == OPEN:
            return [Explanation("nothing has ended it yet")]
        lead = f"{verb} at {self.words.time(time)}"
        if self._forgotten(time):
            return [before_the_window(lead)]
        found = self._by_rules(lead, solutions(self.run, node.playing("terminates"), instance, time))
        for value in self._rival_values(node, instance, time):
            rival = (*instance[: node.arity], value)
            if causes := self._causes(node, rival, time, "initiated"):
                found.append(Explanation(f"{lead} by a change of value, to {self.words.instance(node, rival)}", causes))
        return found

    def _rival_values(self, node: Node, instance: Instance, time: int) -> list[int]:
        """The other values of a pair's fluent that a rule or a deadline may have initiated at a time."""
        fluent, values = instance[: node.arity], set()
        for attempt in solutions(self.run, node.playing("initiates"), fluent, time, most=_MOST_RIVALS):
            heads = attempt.row.table([*attempt.plan.head, TIME])
            values |= set(heads[node.arity][self.instances.effective(node, attempt.plan, heads)].tolist())
        for plan in node.playing("deadline"):
            head = given(self.run, plan, instance)
            if not head.size and is_ground(plan.value):  # The deadline of another value may fall due as well.
                head = given(self.run, plan, fluent)
            new_values, _ = Solver(self.run).solve(plan.goals, head).table(plan.results).columns
            values |= set(new_values.tolist())
        return sorted(values - set(instance[node.arity :]))

    def _by_rules(self, lead: str, attempts: Iterator[Attempt]) -> list[Explanation]:
        """The first of the attempts of each rule."""
        by_clause: dict[object, Attempt] = {}
        for attempt in attempts:
            by_clause.setdefault(attempt.plan.clause, attempt)
        return [self._by_rule(lead, attempt) for attempt in by_clause.values()]

    def _by_rule(self, lead: str, attempt: Attempt) -> Explanation:
        return Explanation(f"{lead} by {rule(attempt.plan)}", self._conditions(attempt), attempt.plan.clause.text)

    def _conditions(self, attempt: Attempt) -> list[Explanation]:
        found = [told for goal in attempt.passed for told in self._condition(goal, attempt)]
        return list({told.text: told for told in found}.values())

    def _condition(self, goal: Goal, attempt: Attempt) -> list[Explanation]:
        """A goal that succeeded, with the reasons for the fluents and events that it read."""
        if isinstance(goal, First):
            return [told for inner in goal.branches[0] for told in self._condition(inner, attempt)]
        if isinstance(goal, Happens | OnFluent) and (instance := attempt.instance(goal)) is not None:
            return [self._read(goal, instance, attempt)]
        self._note_signal(goal, attempt)
        text = self.words.condition(goal, attempt, passed=True)
        reasons = self._totalled(goal, attempt) if isinstance(goal, Aggregate) else []
        return [Explanation(text, reasons)] if text else []

    def _totalled(self, goal: Aggregate, attempt: Attempt) -> list[Explanation]:
        """The first and the last of the earlier records that went into a total."""
        found: dict[object, tuple[Trigger, Attempt]] = {}
        count = 0
        for branch in goal.branches:
            read = next((inner for inner in branch if isinstance(inner, Trigger) and inner.within), None)
            if read is None or not (rows := Solver(self.run).solve(branch, attempt.row)).size:
                continue
            _, firsts = np.unique(np.column_stack(rows.table([read.at, *read.args]).columns), axis=0, return_index=True)
            count += len(firsts)
            for at in {*firsts[:_MOST_SHOWN].tolist(), *firsts[-_MOST_SHOWN:].tolist()}:
                found[read, at] = read, Attempt(attempt.plan, nth(rows, at), branch)
        shown = sorted(found.values(), key=lambda each: each[1].time_of(each[0]))
        if len(shown) > 2 * _MOST_SHOWN:
            del shown[_MOST_SHOWN:-_MOST_SHOWN]
        told = [reason for read, solution in shown for reason in self._condition(read, solution)]
        if count > len(shown):
            told.insert(_MOST_SHOWN, Explanation(f"and {count - len(shown):,} more"))
        return told

    def _read(self, goal: Timed, instance: Instance, attempt: Attempt) -> Explanation:
        """The input row, derived event or interval that a lookup found."""
        time = attempt.time_of(goal)
        if isinstance(goal, OnFluent):
            intervals = found_by(self.run, goal, instance)
            found = intervals.where(goal.fitting(intervals, time))
            return self.account(goal.sources, instance, Interval(int(found.start[0]), int(found.end[0])), goal.edge)
        if goal.sources[0].is_input:
            self._inputs.append(goal.name)
            return Explanation(self.words.record(goal, attempt) + self._decided(goal.name, instance, time))
        return self.account(goal.sources, instance, Interval(time, time))

    def _decided(self, event: str, instance: Instance, time: int | None) -> str:
        """The deciding number behind an input event, as the end of a sentence. It is empty if there is none."""
        args = [self.run.symbols.term(cell) for cell in instance]
        told = self._behind(event, args, None if time is None else self.run.timing.time(time))
        if told is None:
            return ""
        self.signals |= {(signal.label, signal.threshold): signal for signal in told.signals}
        return f": {told.text}"

    def _note_signal(self, goal: Goal, attempt: Attempt) -> None:
        """If the goal compares an input's number with something else, keeps the series of that number."""
        if not isinstance(goal, Compare):
            return
        run, plan, (left, right) = self.run, attempt.plan, goal.args
        inputs = [each for each in plan.goals if isinstance(each, Happens) and any(s.is_input for s in each.sources)]
        for compared, other in ((left, right), (right, left)):
            for source in inputs:
                if isinstance(compared, Var) and compared in source.args:
                    threshold = run.symbols.term(int(attempt.row.number(other)[0]))
                    assert isinstance(threshold, int | float)
                    label = self.words.about(plan, attempt.row).name(compared)
                    key = source.name, label, threshold
                    if key not in self.signals:
                        rows = records(run, source, attempt.row, set(variables(*plan.head)) - {compared})
                        series = {
                            "time": run.timing.decode(rows[source.at]),
                            "value": run.symbols.decode(rows[compared]),
                        }
                        self.signals[key] = Signal(label, pl.DataFrame(series).sort("time"), threshold)

    def _operands(self, node: Node, instance: Instance, interval: Interval, around: Interval) -> list[Explanation]:
        """The holdsFor rules that give part of an interval, and the intervals that they made it from."""
        found: dict[object, Explanation] = {}
        widened = Interval(around.start - 1, min(around.end + 1, OPEN))
        for plan in node.plans:
            rows = Solver(self.run).solve(plan.goals, given(self.run, plan, instance))
            if rows.size and plan.clause not in found:
                owners, starts, ends = rows.lists(plan.results[0]).flat()
                overlaps = (starts < interval.end) & (ends > interval.start)
                touches = (starts <= around.end) & (ends >= around.start)
                for owner in np.unique(owners[overlaps & touches])[:_MOST_SHOWN].tolist():
                    told = found.setdefault(plan.clause, Explanation(f"by {rule(plan)}", [], plan.clause.text))
                    told.reasons += self._steps(Attempt(plan, nth(rows, owner), plan.goals), widened)
        return list(found.values())

    def _steps(self, attempt: Attempt, around: Interval, missing: bool = False) -> list[Explanation]:
        """What each goal of a holdsFor rule gave within some time."""
        reasons = []
        for goal in attempt.passed:
            if isinstance(goal, Algebra):
                verdicts = self._filtering(goal, attempt, around) if isinstance(goal, Filter) else []
                reasons.append(Explanation(self.words.algebra(goal, _meeting(attempt, goal.result, around)), verdicts))
            elif isinstance(goal, HoldsFor):
                told = self._operand(goal, attempt, around, missing)
                reasons += [Explanation(f"{goal.result}: {each.text}", each.reasons) for each in told]
            else:
                reasons += self._condition(goal, attempt)
        return reasons

    def _operand(self, goal: HoldsFor, attempt: Attempt, around: Interval, missing: bool) -> list[Explanation]:
        instance, near = attempt.instance(goal), []
        if instance is not None and goal.sources:
            table = own(self.run, goal.sources, instance)
            table = table.where((table.start < around.end) & (table.end > around.start))
            near = list(map(Interval, table.start.tolist(), table.end.tolist()))
        if instance is None or not near:
            pair = self.words.about(attempt.plan, attempt.row).subject(goal.name, goal.args, "fluent")
            return [Explanation(f"{pair} does not hold then")]
        if len(near) <= 5:
            return [self.account(goal.sources, instance, interval) for interval in near]
        first, second, *middle, last_but_one, last = near
        told = [self.account(goal.sources, instance, interval) for interval in (first, second, last_but_one, last)]
        return [*told[:2], Explanation(f"and {len(middle):,} more intervals"), *told[2:]]

    def _filtering(self, goal: Filter, attempt: Attempt, around: Interval) -> list[Explanation]:
        """The comparisons by which a filter kept or dropped its first intervals within some time."""
        timing, told = self.run.timing, []
        for interval in _meeting(attempt, goal.args[0], around)[:_MOST_SHOWN]:
            shown = [timing.numbers(np.array([edge + timing.shift]), self.run.symbols) for edge in interval]
            row = attempt.row.binding(dict(zip(goal.edges, shown, strict=True)))
            tried = best(self.run, attempt.plan, goal.branches, row)
            if tried is None:
                continue
            verdicts = [
                self.words.condition(test, tried, passed=True) for test in tried.passed if isinstance(test, Compare)
            ]
            if tried.failed:
                verdicts.append(self.words.condition(tried.failed, tried, passed=False))
            if any(verdicts):
                told.append(Explanation(f"{self.words.span(*interval)}: {', and '.join(verdicts)}"))
        return told


def before_the_window(lead: str) -> Explanation:
    """All that can be said of a beginning or an end whose records a monitor has let go."""
    return Explanation(f"{lead} before the monitor's window, whose records are forgotten")


def _meeting(attempt: Attempt, operand: object, around: Interval) -> list[Interval]:
    """The intervals in a list that share some time with `around`."""
    if not isinstance(operand, Var):
        return []
    _, starts, ends = attempt.row.lists(operand).flat()
    near = (starts < around.end) & (ends > around.start)
    return list(map(Interval, starts[near].tolist(), ends[near].tolist()))
