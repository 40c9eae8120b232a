"""Why an interval holds, or an event happened: the rules, input rows and parameters, down the hierarchy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.plans import ALGEBRA, TIMED, Goal, Node
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.explain.attempts import Attempt, Instance, best, given, leads_to, nth, own, records, solutions
from cerlab.calculus.explain.wording import Wording, rule
from cerlab.calculus.language.terms import Var, is_ground, variables
from cerlab.core.explanation import Explanation, Signal

MAX_DEPTH = 30
MAX_SUBJECTS = 200

Interval = tuple[int, int]


class Why:
    """Builds one explanation. Times are the engine's: an interval runs from its initiation to its termination."""

    def __init__(self, run: Run) -> None:
        self.run, self.words = run, Wording(run)
        self.signals: dict[object, Signal] = {}
        self._inputs: list[str] = []
        self._path: list[object] = []
        self._told: set[object] = set()

    def occurrence(self, nodes: Sequence[Node], instance: Instance, at: int, edges: bool = False) -> Interval | None:
        """The interval shown at a time or, with `edges`, one that is initiated or terminated then; or the event."""
        table, timing = own(self.run, nodes, instance), self.run.timing
        time = timing.rounded(np.array([at]))[0]
        if nodes[0].space == "event":
            return next(((found, found) for found in table[-1][timing.rounded(table[-1]) == time].tolist()), None)
        start, end = (timing.rounded(table[edge] + (0 if edges else timing.shift)) for edge in (-2, -1))
        rows = np.flatnonzero((start <= time) & (time < end + edges))
        return (int(table[-2][rows[-1]]), int(table[-1][rows[-1]])) if len(rows) else None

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

    def account(self, nodes: Sequence[Node], instance: Instance, start: int, end: int, part: str = "") -> Explanation:
        """Why an interval is as it is, or why an event happened. `part` may ask for its "start" or "end" alone."""
        first, before = nodes[0], len(self._inputs)
        told = Explanation(self.words.occurrence(first, instance, start, end, headline=not self._path))
        if first.is_input:
            self._inputs.append(first.name)
            return Explanation(f"{told.text}, as given in the input")
        with self._entering(first, instance, (start, part)) as excuse:
            told.text += excuse
            for node in () if excuse else nodes:
                if node.kind == "static":
                    edge = {"start": (start, start), "end": (end, end)}.get(part, (start, end))
                    told.reasons += self._operands(node, instance, (start, end), edge)
                    told.began_by = list(dict.fromkeys(self._inputs[before:]))
                elif start in own(self.run, [node], instance)[-1 if node.kind == "event" else -2]:
                    told.reasons += self._causes(node, instance, start, "began") if part != "end" else []
                    told.began_by = list(dict.fromkeys(self._inputs[before:]))
                    if node.kind == "simple" and part in ("", "end"):
                        told.reasons += self._ending(node, instance, end, "ended")
        if not told.reasons and not excuse:
            told.reasons = [Explanation("what it was made from is no longer in the monitor")]
        return told

    def _causes(self, node: Node, instance: Instance, time: int, verb: str) -> list[Explanation]:
        """What initiated a pair, or caused an event, at a time."""
        if time < self.run.start:
            plans = [plan for plan in node.playing("initially") if given(self.run, plan, instance).size]
            return [Explanation(f"it holds initially, by {rule(plan)}", [], plan.clause.text) for plan in plans[:1]]
        lead = f"{verb} at {self.words.time(time)}" if node.kind == "simple" else "caused"
        if self._forgotten(time):
            return [Explanation(f"{lead} before the monitor's window, whose records are forgotten")]
        found = self._by_rules(lead, solutions(self.run, node.playing("initiates", "happens"), instance, time))
        return found + self._deadline(node, instance, time, lead)

    def _forgotten(self, time: int) -> bool:
        return self.run.floor > self.run.start and time <= self.run.floor

    def _deadline(self, node: Node, instance: Instance, time: int, lead: str) -> list[Explanation]:
        """The deadline that initiated a pair at a time, if one did."""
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
        earlier, since = (*instance[:-1], int(armed[-2][0])), int(armed[-1][0])
        plans = [plan for plan in node.playing("deadline") if self.run.matching([plan], armed).any()]
        plan = next((plan for plan in plans if leads_to(self.run, plan, instance)), plans[0])
        told = Explanation(f"{lead} by {rule(plan)}: {self.words.lasted(node, earlier, time - since)}")
        with self._entering(node, earlier, (since, "deadline")) as excuse:
            told.text, told.rule = told.text + excuse, plan.clause.text
            told.reasons = [] if excuse else self._causes(node, earlier, since, "initiated")
        return [told]

    def _ending(self, node: Node, instance: Instance, time: int, verb: str) -> list[Explanation]:
        """What broke a pair at a time."""
        if time == OPEN:
            return [Explanation("nothing has ended it yet")]
        lead = f"{verb} at {self.words.time(time)}"
        if self._forgotten(time):
            return [Explanation(f"{lead} before the monitor's window, whose records are forgotten")]
        found = self._by_rules(lead, solutions(self.run, node.playing("terminates"), instance, time))
        rivals = set()
        for attempt in solutions(self.run, node.playing("initiates"), instance[:-1], time, most=20):
            heads = attempt.row.table([*attempt.plan.head, TIME])
            rivals |= set(heads[-2][self.run.counting(node, attempt.plan, heads)].tolist())
        for plan in node.playing("deadline"):
            head = given(self.run, plan, instance)
            if not head.size and is_ground(plan.head[-1]):  # The deadline of another value may fall due as well.
                head = given(self.run, plan, instance[:-1])
            rivals |= set(self.run.solver.solve(plan.goals, head).table(plan.results[:1])[0].tolist())
        for value in sorted(rivals - {instance[-1]}):
            rival = (*instance[:-1], value)
            if causes := self._causes(node, rival, time, "initiated"):
                found.append(Explanation(f"{lead} by a change of value, to {self.words.instance(node, rival)}", causes))
        return found

    def _by_rules(self, lead: str, attempts: Iterator[Attempt]) -> list[Explanation]:
        by_clause = {attempt.plan.clause: attempt for attempt in reversed(list(attempts))}
        return [self._by_rule(lead, attempt) for attempt in reversed(by_clause.values())]

    def _by_rule(self, lead: str, attempt: Attempt) -> Explanation:
        return Explanation(f"{lead} by {rule(attempt.plan)}", self._conditions(attempt), attempt.plan.clause.text)

    def _conditions(self, attempt: Attempt) -> list[Explanation]:
        found = [told for goal in attempt.passed for told in self._condition(goal, attempt)]
        return list({told.text: told for told in found}.values())

    def _condition(self, goal: Goal, attempt: Attempt) -> list[Explanation]:
        """A goal that succeeded, with the reasons for the fluents and events that it read."""
        if goal.op == "first":
            return [told for inner in goal.branches[0] for told in self._condition(inner, attempt)]
        if goal.op == "compare":
            self._signal(goal, attempt)
        if goal.op not in TIMED or (instance := attempt.instance(goal)) is None:
            return [Explanation(text)] if (text := self.words.condition(goal, attempt, passed=True)) else []
        time = attempt.time
        if goal.sources[0].kind == "input event":
            self._inputs.append(goal.name)
            return [Explanation(self.words.record(goal, attempt.row))]
        if goal.op == "event":
            return [self.account(goal.sources, instance, time, time)]
        *_, starts, ends = own(self.run, goal.sources, instance).columns
        fits = {"start": starts == time, "end": ends == time}.get(goal.op, (starts < time) & (time <= ends))
        part = "end" if goal.op == "end" else "start"
        return [self.account(goal.sources, instance, int(starts[fits][0]), int(ends[fits][0]), part)]

    def _signal(self, goal: Goal, attempt: Attempt) -> None:
        """Notes the series of an input number that a goal compares with something else."""
        run, plan = self.run, attempt.plan
        inputs = [source for source in plan.goals if source.op == "event" and source.sources[:1]]
        for compared, other in (goal.args, goal.args[::-1]):
            for source in inputs:
                if source.sources[0].is_input and isinstance(compared, Var) and compared in source.args:
                    threshold = run.symbols.term(int(run.solver.number(other, attempt.row)[0]))
                    assert isinstance(threshold, int | float)
                    label = self.words.name(compared, plan)
                    if (key := (source.name, label, threshold)) not in self.signals:
                        rows = records(run, source, attempt.row, set(variables(*plan.head)) - {compared})
                        series = {"time": run.timing.decode(rows[TIME]), "value": run.symbols.decode(rows[compared])}
                        self.signals[key] = Signal(label, pl.DataFrame(series).sort("time"), threshold)

    def _operands(self, node: Node, instance: Instance, interval: Interval, around: Interval) -> list[Explanation]:
        """The holdsFor rules that give part of an interval, and the intervals that they made it from."""
        found: dict[object, Explanation] = {}
        for plan in node.plans:
            rows = self.run.solver.solve(plan.goals, given(self.run, plan, instance))
            if rows.size and plan.clause not in found:
                owners, starts, ends = rows.spans(plan.results[0]).flat()
                giving = (starts < interval[1]) & (ends > interval[0]) & (starts <= around[1]) & (ends >= around[0])
                for owner in np.unique(owners[giving])[:3].tolist():
                    attempt = Attempt(plan, nth(rows, owner), plan.goals)
                    told = found.setdefault(plan.clause, Explanation(f"by {rule(plan)}", [], plan.clause.text))
                    told.reasons += self._steps(attempt, (around[0] - 1, min(around[1], OPEN - 1) + 1))
        return list(found.values())

    def _steps(self, attempt: Attempt, around: Interval, missing: bool = False) -> list[Explanation]:
        """What each goal of a holdsFor rule gave within some time."""
        reasons = []
        for goal in attempt.passed:
            if goal.op in ALGEBRA:
                made = Explanation(self.words.algebra(goal, _meeting(attempt, goal.result, around)))
                for interval in _meeting(attempt, goal.args[0], around)[:3] if goal.op == "filter" else []:
                    made.reasons += self._filtering(goal, attempt, interval)
                reasons.append(made)
            elif goal.op == "holdsFor":
                told = self._operand(goal, attempt, around, missing)
                reasons += [Explanation(f"{goal.result}: {each.text}", each.reasons) for each in told]
            else:
                reasons += self._condition(goal, attempt)
        return reasons

    def _operand(self, goal: Goal, attempt: Attempt, around: Interval, missing: bool) -> list[Explanation]:
        instance = attempt.instance(goal)
        if instance is None or not goal.sources:
            return [Explanation(f"{self.words.goal(goal, attempt.row)} does not hold then")]
        *_, starts, ends = own(self.run, goal.sources, instance).columns
        near = np.flatnonzero((starts < around[1]) & (ends > around[0])).tolist()
        if not near:
            return [Explanation(f"{self.words.goal(goal, attempt.row)} does not hold then")]
        shown = near if len(near) < 6 else near[:2] + near[-2:]
        told = [self.account(goal.sources, instance, int(starts[at]), int(ends[at])) for at in shown]
        if len(near) > len(shown):
            told.insert(2, Explanation(f"and {len(near) - len(shown):,} more intervals"))
        return told

    def _filtering(self, goal: Goal, attempt: Attempt, interval: Interval) -> list[Explanation]:
        """The comparisons by which a filter kept or dropped an interval."""
        timing = self.run.timing
        edges = [timing.numbers(np.array([edge + timing.shift])) for edge in interval]
        tried = best(
            self.run, attempt.plan, goal.branches, attempt.row.binding(dict(zip(goal.data, edges, strict=True)))
        )
        if tried is None:
            return []
        tests = [(test, True) for test in tried.passed if test.op == "compare"]
        tests += [(tried.failed, False)] if tried.failed else []
        verdicts = ", and ".join(self.words.condition(test, tried, passed=passed) for test, passed in tests)
        return [Explanation(f"{self.words.span(*interval)}: {verdicts}")] if verdicts else []


def _meeting(attempt: Attempt, operand: object, around: Interval) -> list[Interval]:
    """The intervals in a list that share some time with `around`."""
    if not isinstance(operand, Var):
        return []
    _, starts, ends = attempt.row.spans(operand).flat()
    near = (starts < around[1]) & (ends > around[0])
    return list(zip(starts[near].tolist(), ends[near].tolist(), strict=True))
