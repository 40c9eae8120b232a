"""Why a pair does not hold, or an event did not happen: the nearest miss of each rule."""

from collections.abc import Iterator, Sequence

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.conditions.facts import EverHolds
from cerlab.calculus.compile.conditions.intervals import HoldsFor
from cerlab.calculus.compile.conditions.nested import First, Not
from cerlab.calculus.compile.conditions.timed import Happens, HoldsAt, Timed, Trigger
from cerlab.calculus.compile.conditions.times import Delay
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.explain.attempts import Attempt, Instance, as_table, best, furthest, given, leads_to, own, records
from cerlab.calculus.explain.why import Interval, Why
from cerlab.calculus.explain.wording import rule
from cerlab.core.explanation import Explanation


class WhyNot(Why):
    """A miss rests on what did hold, so this builds on `Why`."""

    def miss(self, nodes: Sequence[Node], instance: Instance, time: int, before: bool = False) -> Explanation:
        """With `before`, events at that very time come too late, as they do for holdsAt.

        A fluent's instance may lack its value, which asks why it has none.
        """
        first, run = nodes[0], self.run
        told = Explanation(self.words.absence(first, instance, time, headline=not self._path))
        if first.is_input:
            return Explanation(told.text + self._decided(first.name, instance, time))
        last_cause = time - 1 if before else time
        shown = last_cause if run.timing.is_continuous else time  # The time at which a result shows that state.
        with self._entering(first, instance, (time, "miss")) as excuse:
            if excuse:
                told.text += excuse
            elif not run.bounded:
                told.reasons = [Explanation("there are no records")]
            else:
                if len(self._path) == 1 and not run.start <= time <= run.end + run.timing.shift:
                    told.reasons.append(Explanation(self.words.bounds()))
                reasons = self._reasons(nodes, instance, last_cause, shown)
                told.reasons += reasons or [Explanation("no rule brings it about")]
                if len(instance) > first.arity:
                    told.reasons += self._other_values(nodes, instance, shown)
        return told

    def _reasons(self, nodes: Sequence[Node], instance: Instance, last_cause: int, shown: int) -> list[Explanation]:
        has_any_value = nodes[0].space == "fluent" and len(instance) == nodes[0].arity
        if not has_any_value and not self.instances.grounded(nodes[0], as_table(instance))[0]:
            return [Explanation("no grounding allows it")]
        reasons = []
        for node in nodes:
            if node.kind == "static":
                reasons += self._gap(node, instance, shown)
            else:
                reasons += self._misses(node, instance, last_cause)
        return reasons

    def _other_values(self, nodes: Sequence[Node], instance: Instance, time: int) -> Iterator[Explanation]:
        *fluent, asked = instance
        table, shift = own(self.run, nodes, tuple(fluent)), self.run.timing.shift
        *_, values, starts, ends = table.where((table.start + shift <= time) & (time < table.end + shift)).columns
        for value, start, end in zip(values.tolist(), starts.tolist(), ends.tolist(), strict=True):
            if value != asked:
                other = self.words.occurrence(nodes[0], (*fluent, value), start, end, headline=False)
                yield Explanation(f"instead, {other}")

    def _gap(self, node: Node, instance: Instance, time: int) -> list[Explanation]:
        """What each holdsFor rule gives at a point."""
        by_clause: dict[object, list[Attempt]] = {}
        for plan in node.plans:
            row = given(self.run, plan, instance)
            if row.size:
                written = tuple(goal for goal in plan.goals if not isinstance(goal, EverHolds))
                by_clause.setdefault(plan.clause, []).append(furthest(self.run, plan, written, row))
        point, found = time - self.run.timing.shift, []
        for attempts in by_clause.values():
            attempt = max(attempts, key=lambda each: each.progress)
            reasons = self._steps(attempt, Interval(point, point + 1), missing=True) + self._failure(attempt)
            found.append(Explanation(f"missed by {rule(attempt.plan)}", reasons, attempt.plan.clause.text))
        return found

    def _operand(self, goal: HoldsFor, attempt: Attempt, around: Interval, missing: bool) -> list[Explanation]:
        instance, time = attempt.instance(goal), around.start + self.run.timing.shift
        if missing and instance is not None and goal.sources and not self.occurrence(goal.sources, instance, time):
            return [self.miss(goal.sources, instance, time)]
        return super()._operand(goal, attempt, around, missing)

    def _misses(self, node: Node, instance: Instance, until: int) -> list[Explanation]:
        """What last went wrong for a simple fluent or an event, latest first, and then what is yet to come."""
        table, is_event = own(self.run, [node], instance), node.kind == "event"
        starts, ends = (table.time, table.time) if is_event else (table.start, table.end)
        last_end = int(ends[ends <= until].max(initial=PAST))
        next_start = int(starts[starts >= until].min(initial=OPEN))
        attempts, waiting = self._attempts(node, instance, until)
        past = sorted((each for each in attempts if last_end <= each.time <= until), key=lambda each: -each.time)
        later = sorted((each for each in attempts if each.time > until), key=lambda each: each.time)

        reasons = []
        for attempt in past:
            if attempt.failed:
                reasons.append(self._missed(attempt))
            elif not is_event and attempt.time not in starts:
                told = self._by_rule(f"initiated at {self.words.time(attempt.time)}", attempt)
                told.reasons += self._ending(node, instance, attempt.time, "but broken")
                reasons.append(told)
        if last_end > PAST and is_event:
            reasons.append(Explanation(f"it last happened at {self.words.time(last_end)}"))
        elif last_end > PAST:
            held = f"it last held {self.words.span(int(starts[ends == last_end][0]), last_end)}"
            reasons.append(Explanation(held, self._ending(node, instance, last_end, "ended")))
        if not reasons and later and later[0].failed and later[0].time < min(next_start, self.run.end + 1):
            reasons.append(self._missed(later.pop(0)))

        waiting += [self.words.awaited(each.plan, given(self.run, each.plan, instance), each) for each in later]
        if next_start < OPEN and is_event:
            waiting.append(f"it next happens at {self.words.time(next_start)}")
        elif next_start < OPEN:
            waiting.append(self.words.next_start(next_start))
        if self.run.has_forgotten:
            waiting.append(self.words.forgotten())
        return [*reasons, *map(Explanation, dict.fromkeys(waiting))]

    def _attempts(self, node: Node, instance: Instance, until: int) -> tuple[list[Attempt], list[str]]:
        """The nearest attempt of each rule, and a sentence for each rule that was never tried."""
        tried: dict[object, list[Attempt]] = {}
        untried: dict[object, str] = {}
        for plan in node.playing("initiates", "happens"):
            row = given(self.run, plan, instance)
            if not row.size:
                continue
            if attempt := self._nearest(plan, instance, until):
                tried.setdefault(plan.clause, []).append(attempt)
            else:
                untried.setdefault(plan.clause, self.words.awaited(plan, row, None) + self._closest(plan, row))
        for plan in node.playing("deadline"):
            if leads_to(self.run, plan, instance):
                untried[plan.clause] = self.words.pending(plan, instance)

        def nearness(attempt: Attempt) -> tuple[bool, int, tuple[bool, int]]:
            return attempt.time <= until, -abs(attempt.time - until), attempt.progress

        nearest = [max(attempts, key=nearness) for attempts in tried.values()]
        return nearest, [text for clause, text in untried.items() if clause not in tried]

    def _closest(self, plan: Plan, head: Rows) -> str:
        """How close an entity came to the input event that a rule has waited for in vain."""
        trigger = plan.trigger
        if not all(map(head.knows, trigger.args)):
            return ""
        return self._decided(trigger.name, tuple(int(head.cells(arg)[0]) for arg in trigger.args), None)

    def _nearest(self, plan: Plan, instance: Instance, until: int) -> Attempt | None:
        """The plan tried on its latest trigger up to a time or, failing that, on its first one after."""
        head = given(self.run, plan, instance)
        rows = records(self.run, plan.trigger, head, head)
        rows = rows.binding({var: filled(rows.size, head[var][0]) for var in head if var not in rows})
        if not rows.size:
            return None
        tried = 1
        if plan.is_delayed:
            tried, rows = self._dated(plan, rows)
            is_awaited = (rows[plan.trigger.at] <= until) & (until <= rows[TIME])
            rows = rows.where(is_awaited) if is_awaited.any() else rows
        times = rows[TIME]
        earlier = times[times <= until]
        rows = rows.where(times == (earlier.max() if len(earlier) else times.min()))
        return furthest(self.run, plan, plan.goals, rows, skip=tried)

    def _dated(self, plan: Plan, triggers: Rows) -> tuple[int, Rows]:
        """How many goals of a delayed plan have been solved, and its rows with the times at which they are due.

        If no event gets as far as the delay, each is dated by its own time.
        """
        solver = Solver(self.run)
        position, delay = next((at, goal) for at, goal in enumerate(plan.goals) if isinstance(goal, Delay))
        rows = solver.solve(plan.goals[1:position], triggers)
        if not rows.size:
            return 1, triggers.binding({TIME: triggers[plan.trigger.at]})
        return position, rows.binding({TIME: delay.due(rows, solver)})

    def _missed(self, attempt: Attempt) -> Explanation:
        told = self._by_rule(f"missed at {self.words.time(attempt.time)}", attempt)
        told.reasons += self._failure(attempt)
        return told

    def _failure(self, attempt: Attempt) -> list[Explanation]:
        """The goal that stopped an attempt, with its own reasons."""
        goal = attempt.failed
        if goal is None:
            return []
        if isinstance(goal, Not | First) and (inner := best(self.run, attempt.plan, goal.branches, attempt.row)):
            return self._conditions(inner) + self._failure(inner) if inner.failed else [self._excluded(inner)]
        self._note_signal(goal, attempt)
        shortfall = self.words.shortfall(goal, attempt)
        told = Explanation(f"but {shortfall or self.words.condition(goal, attempt, passed=False)}")
        is_read_once = isinstance(goal, HoldsAt | Happens) and goal.sources and goal.at in attempt.row
        if isinstance(goal, Timed) and is_read_once and (instance := attempt.instance(goal)) is not None:
            time = attempt.time_of(goal)
            if goal.sources[0].is_input:
                told.text += self._decided(goal.name, instance, time)
            told.reasons = self.miss(goal.sources, instance, time, before=isinstance(goal, HoldsAt)).reasons
        elif isinstance(goal, Trigger) and goal.within:
            told.reasons = self._last_before(goal, attempt)
        return [told]

    def _last_before(self, goal: Trigger, attempt: Attempt) -> list[Explanation]:
        """The latest event that a look back would have found with no bounds."""
        times = records(self.run, goal, attempt.row, attempt.row)[goal.at]
        last = int(times[times <= attempt.time].max(initial=PAST))
        return [Explanation(f"it last did at {self.words.time(last)}")] if last > PAST else []

    def _excluded(self, negated: Attempt) -> Explanation:
        """A negated condition that succeeded."""
        reasons = self._steps(negated, Interval(PAST, OPEN)) or [Explanation("its negated condition held")]
        if len(reasons) > 1:
            return Explanation("but all this was so, which the rule excludes", reasons)
        return Explanation(f"but {reasons[0].text}, which the rule excludes", reasons[0].reasons)
