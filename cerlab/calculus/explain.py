"""Why an interval holds, or why not: the plans are run again for one entity, a goal at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cerlab.calculus.cells import FIRST_SYMBOL, filled
from cerlab.calculus.clock import Time
from cerlab.calculus.events import UnknownNameError
from cerlab.calculus.explanation import Explanation, Signal
from cerlab.calculus.parser import number
from cerlab.calculus.plans import ALGEBRA, Goal, Node, Plan
from cerlab.calculus.rows import TIME, Rows
from cerlab.calculus.run import Run
from cerlab.calculus.spans import OPEN
from cerlab.calculus.tables import Table
from cerlab.calculus.terms import Var, variables
from cerlab.calculus.wording import Wording
from cerlab.errors import DataError, did_you_mean

MAX_DEPTH = 30
MAX_STATEMENTS = 400

Instance = tuple[int, ...]  # The cells of an event's arguments, or of a fluent's arguments and value.


@dataclass
class Attempt:
    """A solution of a plan, or its nearest miss: `row` passed the goals before `failed`."""

    plan: Plan
    row: Rows
    failed: Goal | None = None

    @property
    def passed(self) -> Sequence[Goal]:
        return self.plan.goals[: self.plan.goals.index(self.failed) if self.failed else None]


class Explainer:
    """Builds one explanation."""

    def __init__(self, run: Run) -> None:
        self.run, self.solver, self.words = run, run.solver, Wording(run)
        self.inputs: list[str] = []
        self.signals: dict[object, Signal] = {}
        self._path: list[object] = []
        self._told: set[object] = set()

    def why(self, name: str, args: Sequence[object], value: object, at: Time) -> Explanation:
        nodes, instance, time = self._asked(name, args, value, at)
        found = self._occurrence(nodes, instance, time) or self._occurrence(nodes, instance, time, closed=True)
        return self._finished(self._account(nodes, instance, *found) if found else self._miss(nodes, instance, time))

    def why_not(self, name: str, args: Sequence[object], value: object, at: Time) -> Explanation:
        nodes, instance, time = self._asked(name, args, value, at)
        found = self._occurrence(nodes, instance, time)
        return self._finished(self._account(nodes, instance, *found) if found else self._miss(nodes, instance, time))

    def _finished(self, explanation: Explanation) -> Explanation:
        explanation.signals = list(self.signals.values())
        return explanation

    def _asked(self, name: str, args: Sequence[object], value: object, at: Time) -> tuple[list[Node], Instance, int]:
        rules = self.run.rules
        named = rules.outputs(name)
        if not named:
            raise UnknownNameError(
                f"The rules define no {name!r}.{did_you_mean(name, rules.fluents + rules.output_events)}"
            )
        nodes = [node for node in named if node.arity == len(args) and node.space == named[0].space]
        if not nodes:
            raise DataError(f"{name} has {named[0].arity} arguments, not {len(args)}.")
        given = [*args, value] if nodes[0].space == "fluent" else args
        return nodes, tuple(map(self._cell, given)), self.run.clock.instant(at, "at")

    def _cell(self, given: object) -> int:
        """The cell that an argument means, be it given as a value or as the text that `intervals` shows."""
        symbols = self.run.symbols
        given = given.item() if isinstance(given, np.generic) else given
        if isinstance(given, int | float) and not isinstance(given, bool):
            return symbols.cell(given)
        text = str(given).lower() if isinstance(given, bool) else str(given)
        known = symbols.texts(np.arange(len(symbols.terms)) + FIRST_SYMBOL).index_of(text)
        if known is not None:
            return FIRST_SYMBOL + known
        return symbols.cell(number(text) if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text) else text)

    def _own(self, nodes: Sequence[Node], instance: Instance) -> Table:
        table = self.run.merged(nodes)
        for column, cell in enumerate(instance):
            table = table.where(table[column] == cell)
        return table

    def _occurrence(
        self, nodes: list[Node], instance: Instance, at: int, closed: bool = False
    ) -> tuple[int, int] | None:
        """The interval shown at a time or, if `closed`, one that was initiated or ends just then; or the event."""
        own, clock = self._own(nodes, instance), self.run.clock
        if nodes[0].space == "event":
            return (at, at) if at in own[-1] else None
        start, end = (own[edge] + (0 if closed else clock.shift) for edge in (-2, -1))
        start, end, time = clock.rounded(start), clock.rounded(end), clock.rounded(np.array([at]))
        rows = np.flatnonzero((start <= time) & (time < end + closed))
        return (int(own[-2][rows[-1]]), int(own[-1][rows[-1]])) if len(rows) else None

    def _account(
        self, nodes: Sequence[Node], instance: Instance, start: int, end: int, ending: bool = True
    ) -> Explanation:
        """Why an interval is as it is, or why an event happened."""
        node, words = nodes[0], self.words
        subject = words.instance(node, instance)
        told = Explanation(
            f"{subject} happened at {words.time(start)}"
            if node.space == "event"
            else f"{subject} holds {words.span(start, end)}"
        )
        key = (node.signature, instance, start, ending)
        if key in self._told or len(self._path) >= MAX_DEPTH or len(self._told) > MAX_STATEMENTS:
            told.text += " (see above)" if key in self._told else " (ask why for its reasons)"
            return told
        self._told.add(key)
        self._path.append(key)
        before = len(self.inputs)
        for node in nodes:
            if node.is_input:
                told.text += ", as given in the input"
                self.inputs.append(node.name)
            elif node.kind == "static":
                told.reasons += self._operands(node, instance, start, end)
            elif node.kind == "event" or start in self._own([node], instance)[-2]:
                told.reasons += self._causes(node, instance, start, "began")
                told.began_by = list(dict.fromkeys(self.inputs[before:]))
                if ending and node.kind == "simple":
                    told.reasons += self._ending(node, instance, end)
        told.began_by = told.began_by or list(dict.fromkeys(self.inputs[before:]))
        self._path.pop()
        return told

    def _causes(self, node: Node, instance: Instance, time: int, verb: str) -> list[Explanation]:
        """What initiated a pair, or caused an event, at a time."""
        when = self.words.time(time)
        if time < self.run.start:
            plans = [plan for plan in node.playing("initially") if self.run.matching([plan], _row(instance)).any()]
            return [Explanation(f"it holds initially ({plan.clause.place})") for plan in plans[:1]]
        if time <= self.run.floor and self.run.floor > self.run.start:
            return [Explanation(f"{verb} at {when}, before the window, whose events are forgotten")]
        lead = f"{verb} at {when} by" if node.kind == "simple" else "by"
        found = [
            self._solution(lead, attempt)
            for attempt in self._solutions(node.playing("initiates", "happens"), instance, time)
        ]
        return found + self._deadline(node, instance, time, lead)

    def _deadline(self, node: Node, instance: Instance, time: int, lead: str) -> list[Explanation]:
        armed = self.run.armed.get(node)
        if armed is None or not armed.size:
            return []
        for column, cell in enumerate(instance[:-1]):
            armed = armed.where(armed[column] == cell)
        armed = armed.where(armed[-1] < time)
        armed = armed.where(armed[-1] == armed[-1].max(initial=-OPEN))
        delays, values = self.run.deadlines(node, armed)
        if not ((armed[-1] + abs(delays) == time) & ((values == instance[-1]) | (delays < 0))).any():
            return []
        earlier = (*instance[:-1], int(armed[-2][0]))
        plan = next(plan for plan in node.playing("deadline") if self.run.matching([plan], armed).any())
        text = (
            f"{lead} the deadline on {plan.clause.place}: {self.words.instance(node, earlier)} was not broken in time"
        )
        if len(self._path) >= MAX_DEPTH:
            return [Explanation(text)]
        self._path.append(earlier)
        causes = self._causes(node, earlier, int(armed[-1][0]), "it was initiated")
        self._path.pop()
        return [Explanation(text, causes, plan.clause.text)]

    def _ending(self, node: Node, instance: Instance, time: int, verb: str = "ended") -> list[Explanation]:
        """What broke a pair at a time."""
        if time == OPEN:
            return [Explanation("nothing has ended it yet")]
        lead = f"{verb} at {self.words.time(time)} by"
        found = [
            self._solution(lead, attempt) for attempt in self._solutions(node.playing("terminates"), instance, time)
        ]
        values = {
            int(a.row.cells(a.plan.head[-1])[0])
            for a in self._solutions(node.playing("initiates"), instance[:-1], time, True)
        }
        delays, following = self.run.deadlines(node, _row((*instance, time)))
        for value in sorted({*values, *following[delays != 0].tolist()} - {instance[-1]}):
            rival = (*instance[:-1], value)
            if causes := self._causes(node, rival, time, "initiated"):
                found.append(Explanation(f"{lead} a change of value, to {self.words.instance(node, rival)}", causes))
        if not found and time <= self.run.floor:
            return [Explanation(f"{verb} at {self.words.time(time)}, before the window, whose events are forgotten")]
        return found

    def _given(self, plan: Plan, instance: Instance, size: int = 1) -> Rows:
        return Rows(size, self.run.symbols).match(plan.head[: len(instance)], [filled(size, cell) for cell in instance])

    def _solutions(
        self, plans: Sequence[Plan], instance: Instance, time: int, every: bool = False
    ) -> Iterator[Attempt]:
        """A solution of each clause that succeeds for the instance at a time, or all solutions."""
        done = set()
        for plan in plans:
            rows = self._given(plan, instance)
            rows = self.solver.solve(plan.goals, rows.binding({TIME: filled(rows.size, time)}))
            if rows.size and (every or plan.clause not in done):
                done.add(plan.clause)
                yield from (
                    Attempt(plan, rows.take(np.array([at]))) for at in range(min(rows.size, 20 if every else 1))
                )

    def _solution(self, lead: str, attempt: Attempt) -> Explanation:
        reasons = [told for goal in attempt.passed for told in self._condition(goal, attempt)]
        if attempt.failed:
            reasons.append(self._failure(attempt.failed, attempt))
        return Explanation(f"{lead} the rule on {attempt.plan.clause.place}", reasons, attempt.plan.clause.text)

    def _condition(self, goal: Goal, attempt: Attempt) -> list[Explanation]:
        """A goal that succeeded, with the reasons for the fluents and events that it read."""
        row = attempt.row
        if goal.op == "first":
            return [told for inner in goal.branches[0] for told in self._condition(inner, attempt)]
        if goal.op == "compare":
            self._signal(goal, attempt)
        if goal.op in ("event", "holdsAt", "start", "end"):
            instance, time = tuple(int(row.cells(arg)[0]) for arg in goal.args), int(row[TIME][0])
            node = goal.sources[0]
            if node.kind == "input event":
                self.inputs.append(node.name)
                return [Explanation(self.words.record(goal, row))]
            if node.space == "event":
                return [self._account(goal.sources, instance, time, time)]
            own = self._own(goal.sources, instance)
            at = np.flatnonzero(own[-2] == time if goal.op == "start" else (own[-2] < time) & (time <= own[-1]))[0]
            return [self._account(goal.sources, instance, int(own[-2][at]), int(own[-1][at]), goal.op == "end")]
        return [Explanation(text)] if (text := self.words.condition(goal, attempt.plan, row, True)) else []

    def _failure(self, goal: Goal, attempt: Attempt) -> Explanation:
        row = attempt.row
        told = Explanation(f"but {self.words.condition(goal, attempt.plan, row, False)}")
        if goal.op == "compare":
            self._signal(goal, attempt)
        elif goal.op == "not":
            for branch in goal.branches:
                if (found := self.solver.solve(branch, row)).size:
                    inner = Attempt(attempt.plan, found.take(np.array([0])))
                    told.reasons = [reason for each in branch for reason in self._condition(each, inner)]
                    break
        elif (
            goal.sources
            and goal.sources[0].is_output
            and all(map(row.knows, goal.args))
            and goal.op in ("holdsAt", "event")
        ):
            instance = tuple(int(row.cells(arg)[0]) for arg in goal.args)
            told.reasons = self._miss(goal.sources, instance, int(row[TIME][0]), before=goal.op == "holdsAt").reasons
        return told

    def _signal(self, goal: Goal, attempt: Attempt) -> None:
        """Notes the series of an input number that a goal compares with something else."""
        for compared, other in (goal.args, goal.args[::-1]):
            for source in attempt.plan.goals:
                is_input = source.op == "event" and source.sources and source.sources[0].is_input
                if is_input and isinstance(compared, Var) and compared in source.args and attempt.row.knows(other):
                    entity = {var: attempt.row[var] for var in variables(*attempt.plan.head) if var in attempt.row}
                    entity.pop(compared, None)
                    rows = self.solver.scan(self.run.source(source), source.args)
                    for var in set(entity) & set(source.variables):
                        rows = rows.where(rows[var] == entity[var][0])
                    threshold = self.run.symbols.term(int(self.solver.number(other, attempt.row)[0]))
                    label = self.words.name(compared, attempt.plan)
                    frame = pl.DataFrame(
                        {"time": self.run.clock.decode(rows[TIME]), "value": self.run.symbols.decode(rows[compared])}
                    )
                    assert isinstance(threshold, int | float)
                    self.signals.setdefault(
                        (source.name, label, threshold), Signal(label, frame.sort("time"), threshold)
                    )

    def _operands(self, node: Node, instance: Instance, start: int, end: int) -> list[Explanation]:
        """The holdsFor rules that give part of an interval, and the intervals that they made it from."""
        found: dict[object, Explanation] = {}
        for plan in node.plans:
            rows = self.solver.solve(plan.goals, self._given(plan, instance))
            if rows.size and plan.clause not in found:
                owners, starts, ends = rows.spans(plan.results[0]).flat()
                for owner in owners[(starts < end) & (ends > start)][:1]:
                    reasons = self._steps(Attempt(plan, rows.take(np.array([owner]))), start, end)
                    found[plan.clause] = Explanation(f"by the rule on {plan.clause.place}", reasons, plan.clause.text)
        return list(found.values())

    def _steps(self, attempt: Attempt, start: int, end: int, missing: bool = False) -> list[Explanation]:
        """What each goal of a holdsFor rule gave around an interval or, if `missing`, at a point."""
        reasons, row = [], attempt.row
        for goal in attempt.passed:
            if goal.op != "holdsFor" and goal.op not in ALGEBRA:
                reasons += self._condition(goal, attempt)
                continue
            assert goal.result is not None
            _, starts, ends = row.spans(goal.result).flat()
            near = (starts < end) & (ends > start) if missing else (starts <= end) & (ends >= start)
            meeting = list(zip(starts[near].tolist(), ends[near].tolist(), strict=True))
            if goal.op in ALGEBRA:
                reasons.append(Explanation(self.words.algebra(goal, meeting)))
            elif not goal.sources or not all(map(row.knows, goal.args)):
                reasons.append(Explanation(f"{self.words.goal(goal, row)} never holds"))
            else:
                instance = tuple(int(row.cells(arg)[0]) for arg in goal.args)
                shown = meeting if len(meeting) < 5 else meeting[:2] + meeting[-2:]
                reasons += [self._account(goal.sources, instance, *interval) for interval in shown]
                if len(meeting) > len(shown):
                    reasons.insert(-2, Explanation(f"and {len(meeting) - len(shown):,} more intervals"))
                if not meeting and missing:
                    reasons.append(self._miss(goal.sources, instance, start + self.run.clock.shift))
                elif not meeting:
                    reasons.append(Explanation(f"{self.words.goal(goal, row)} does not hold then"))
        return reasons

    def _miss(self, nodes: Sequence[Node], instance: Instance, time: int, before: bool = False) -> Explanation:
        """Why a pair does not hold, or an event did not happen. With `before`, events at that very time are too late."""
        subject, key = self.words.instance(nodes[0], instance), (nodes[0].signature, instance)
        told = Explanation(
            f"{subject} {'did not happen' if nodes[0].space == 'event' else 'does not hold'} at {self.words.time(time)}"
        )
        if key in self._path or (key, time) in self._told or len(self._path) >= MAX_DEPTH or nodes[0].is_input:
            return told
        self._told.add((key, time))
        self._path.append(key)
        if not self.run.bounded:
            told.reasons = [Explanation("there are no records")]
        elif not self.run.grounded(nodes[0], _row(instance))[0]:
            told.reasons = [Explanation("no grounding allows it")]
        else:
            for node in nodes:
                told.reasons += (
                    self._gap(node, instance, time)
                    if node.kind == "static"
                    else self._misses(node, instance, time, before)
                )
        told.reasons = told.reasons or [Explanation("no rule brings it about")]
        self._path.pop()
        return told

    def _gap(self, node: Node, instance: Instance, time: int) -> list[Explanation]:
        found: dict[object, Explanation] = {}
        point = time - self.run.clock.shift
        for plan in node.plans:
            goals = tuple(goal for goal in plan.goals if goal.op != "pair")
            attempt = self._furthest(
                Plan(plan.role, plan.name, plan.head, goals, plan.clause), self._given(plan, instance), 0
            )
            if attempt and plan.clause not in found:
                reasons = self._steps(attempt, point, point + 1, missing=True)
                reasons += [self._failure(attempt.failed, attempt)] if attempt.failed else []
                found[plan.clause] = Explanation(f"by the rule on {plan.clause.place}", reasons, plan.clause.text)
        return list(found.values())

    def _misses(self, node: Node, instance: Instance, time: int, before: bool) -> list[Explanation]:
        reasons, since, until = [], -OPEN, time - before
        if node.kind == "simple":
            own = self._own([node], instance)
            if len(ends := own[-1][own[-1] <= until]):
                since = int(ends[-1])
                span = self.words.span(int(own[-2][len(ends) - 1]), since)
                reasons.append(Explanation(f"it last held {span}", self._ending(node, instance, since)))
            for start in own[-2][own[-2] >= until][:1].tolist():
                reasons.append(Explanation(f"it next holds from {self.words.time(start + self.run.clock.shift)}"))
        attempts: dict[object, Attempt] = {}
        absent = []
        for plan in node.playing("initiates", "happens"):
            if self._given(plan, instance).size:
                attempt = self._nearest(plan, instance, until)
                if attempt is None:
                    absent.append(self.words.absent(plan, self._given(plan, instance)))
                elif len(attempt.passed) > len(
                    attempts.get(plan.clause, Attempt(plan, attempt.row, plan.goals[0])).passed
                ):
                    attempts[plan.clause] = attempt
        misses = []
        for attempt in sorted(attempts.values(), key=lambda attempt: abs(int(attempt.row[TIME][0]) - until)):
            at = int(attempt.row[TIME][0])
            if attempt.failed:
                misses.append(self._solution(f"missed at {self.words.time(at)} by", attempt))
            elif node.kind == "event":
                misses.append(Explanation(f"it happened at {self.words.time(at)} instead"))
            elif since <= at <= until and at not in own[-2]:
                told = self._solution(f"initiated at {self.words.time(at)} by", attempt)
                told.reasons += self._ending(node, instance, at, "but broken at once,")
                misses.append(told)
        waiting = [
            plan
            for plan in node.playing("deadline")
            if Rows(1, self.run.symbols).match(plan.product, _row(instance).columns).size
        ]
        absent += [f"the deadline on {plan.clause.place} has not led to it" for plan in waiting]
        return [*misses, *reasons, *map(Explanation, dict.fromkeys(absent))]

    def _nearest(self, plan: Plan, instance: Instance, until: int) -> Attempt | None:
        """The plan tried on its latest trigger up to a time or, failing that, on its first one after."""
        trigger, given = plan.goals[0], self._given(plan, instance)
        rows = self.solver.scan(self.run.source(trigger), trigger.args)
        for var in set(given) & set(trigger.variables):
            rows = rows.where(rows[var] == given[var][0])
        if not rows.size:
            return None
        times = rows[TIME]
        rows = rows.where(times == (times[times <= until].max() if (times <= until).any() else times.min()))
        rows = rows.binding({var: filled(rows.size, given[var][0]) for var in given if var not in rows})
        return self._furthest(plan, rows, 1)

    def _furthest(self, plan: Plan, rows: Rows, begin: int) -> Attempt | None:
        if not rows.size:
            return None
        for goal in plan.goals[begin:]:
            if not (passing := self.solver.solve([goal], rows)).size:
                return Attempt(plan, rows.take(np.array([0])), goal)
            rows = passing
        return Attempt(plan, rows.take(np.array([0])))


def _row(cells: Instance) -> Table:
    return Table([np.array([cell]) for cell in cells], size=1)
