"""Why a pair does not hold, or an event did not happen: the nearest miss of each rule."""

from collections.abc import Iterator, Sequence

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.plans import Goal, Node, Plan
from cerlab.calculus.explain.attempts import Attempt, Instance, as_table, best, furthest, given, leads_to, own, records
from cerlab.calculus.explain.why import Interval, Why
from cerlab.calculus.explain.wording import rule
from cerlab.core.explanation import Explanation


class WhyNot(Why):
    """A miss rests on what did hold, so this builds on `Why`."""

    def miss(self, nodes: Sequence[Node], instance: Instance, time: int, before: bool = False) -> Explanation:
        """With `before`, events at that very time come too late, as they do for holdsAt."""
        first, run = nodes[0], self.run
        told = Explanation(self.words.absence(first, instance, time, headline=not self._path))
        if first.is_input:
            return told
        with self._entering(first, instance, (time, "miss")) as excuse:
            if excuse:
                told.text += excuse
            elif not run.bounded:
                told.reasons = [Explanation("there are no records")]
            else:
                if len(self._path) == 1 and not run.start <= time <= run.end + run.timing.shift:
                    told.reasons.append(Explanation(self.words.bounds()))
                told.reasons += self._reasons(nodes, instance, time, before) or [Explanation("no rule brings it about")]
                told.reasons += self._other_values(nodes, instance, time - (before and not run.timing.shift))
        return told

    def _reasons(self, nodes: Sequence[Node], instance: Instance, time: int, before: bool) -> list[Explanation]:
        if not self.run.grounded(nodes[0], as_table(instance))[0]:
            return [Explanation("no grounding allows it")]
        return [
            reason
            for node in nodes
            for reason in (
                self._gap(node, instance, time - before * (not self.run.timing.shift))
                if node.kind == "static"
                else self._misses(node, instance, time - before)
            )
        ]

    def _other_values(self, nodes: Sequence[Node], instance: Instance, time: int) -> Iterator[Explanation]:
        if nodes[0].space == "fluent":
            *_, values, starts, ends = own(self.run, nodes, instance[:-1]).columns
            holding = (starts + self.run.timing.shift <= time) & (time < ends + self.run.timing.shift)
            for value, start, end in zip(*(column[holding].tolist() for column in (values, starts, ends)), strict=True):
                if value != instance[-1]:
                    other = self.words.occurrence(nodes[0], (*instance[:-1], value), start, end, headline=False)
                    yield Explanation(f"instead, {other}")

    def _gap(self, node: Node, instance: Instance, time: int) -> list[Explanation]:
        """What each holdsFor rule gives at a point."""
        point, found = time - self.run.timing.shift, []
        for clause in dict.fromkeys(plan.clause for plan in node.plans):
            attempts = [
                furthest(self.run, plan, tuple(goal for goal in plan.goals if goal.op != "pair"), row)
                for plan in node.plans
                if plan.clause is clause and (row := given(self.run, plan, instance)).size
            ]
            if attempt := max(attempts, key=lambda each: (each.failed is None, len(each.passed)), default=None):
                reasons = self._steps(attempt, (point, point + 1), missing=True) + self._failure(attempt)
                found.append(Explanation(f"missed by {rule(attempt.plan)}", reasons, clause.text))
        return found

    def _operand(self, goal: Goal, attempt: Attempt, around: Interval, missing: bool) -> list[Explanation]:
        instance, time = attempt.instance(goal), around[0] + self.run.timing.shift
        if missing and instance is not None and goal.sources and not self.occurrence(goal.sources, instance, time):
            return [self.miss(goal.sources, instance, time)]
        return super()._operand(goal, attempt, around, missing)

    def _misses(self, node: Node, instance: Instance, until: int) -> list[Explanation]:
        """What last went wrong for a simple fluent or an event, latest first, and then what is yet to come."""
        table = own(self.run, [node], instance)
        starts, ends = (table[-1], table[-1]) if node.kind == "event" else (table[-2], table[-1])
        attempts, waiting = self._attempts(node, instance, until)
        since, following = int(ends[ends <= until].max(initial=-OPEN)), int(starts[starts >= until].min(initial=OPEN))
        past = sorted((each for each in attempts if since <= each.time <= until), key=lambda each: -each.time)
        reasons = []
        for attempt in past:
            if attempt.failed:
                reasons.append(self._missed(attempt))
            elif node.kind == "simple" and attempt.time not in starts:
                reasons.append(told := self._by_rule(f"initiated at {self.words.time(attempt.time)}", attempt))
                told.reasons += self._ending(node, instance, attempt.time, "but broken")
        if since > -OPEN and node.kind == "event":
            reasons.append(Explanation(f"it last happened at {self.words.time(since)}"))
        elif since > -OPEN:
            held = f"it last held {self.words.span(int(starts[ends == since][0]), since)}"
            reasons.append(Explanation(held, self._ending(node, instance, since, "ended")))
        later = sorted((each for each in attempts if each.time > until), key=lambda each: each.time)
        if not reasons and later and later[0].failed and later[0].time < following:
            reasons.append(self._missed(later.pop(0)))
        waiting += [self.words.awaited(each.plan, given(self.run, each.plan, instance), each.time) for each in later]
        if following < OPEN:
            verb = "happens at" if node.kind == "event" else "holds from"
            shift = self.run.timing.shift * (node.kind != "event")
            waiting.append(f"it next {verb} {self.words.time(following + shift)}")
        if self._forgotten(self.run.floor):
            waiting.append(f"the monitor has forgotten the records up to {self.words.time(self.run.floor)}")
        return [*reasons, *map(Explanation, dict.fromkeys(waiting))]

    def _attempts(self, node: Node, instance: Instance, until: int) -> tuple[list[Attempt], list[str]]:
        """The nearest attempt of each rule, and a sentence for each rule that was never tried."""
        tried: dict[object, list[Attempt]] = {}
        untried: dict[object, str] = {}
        for plan in node.playing("initiates", "happens"):
            if (row := given(self.run, plan, instance)).size:
                if attempt := self._nearest(plan, instance, until):
                    tried.setdefault(plan.clause, []).append(attempt)
                else:
                    untried.setdefault(plan.clause, self.words.awaited(plan, row, None))
        for plan in node.playing("deadline"):
            if leads_to(self.run, plan, instance):
                untried[plan.clause] = self.words.pending(plan, instance)

        def nearness(attempt: Attempt) -> tuple[bool, int, bool, int]:
            return attempt.time <= until, -abs(attempt.time - until), attempt.failed is None, len(attempt.passed)

        nearest = [max(attempts, key=nearness) for attempts in tried.values()]
        return nearest, [text for clause, text in untried.items() if clause not in tried]

    def _nearest(self, plan: Plan, instance: Instance, until: int) -> Attempt | None:
        """The plan tried on its latest trigger up to a time or, failing that, on its first one after."""
        head = given(self.run, plan, instance)
        rows = records(self.run, plan.goals[0], head, head)
        if not rows.size:
            return None
        times = rows[TIME]
        rows = rows.where(times == (times[times <= until].max() if (times <= until).any() else times.min()))
        rows = rows.binding({var: filled(rows.size, head[var][0]) for var in head if var not in rows})
        return furthest(self.run, plan, plan.goals, rows, skip=1)

    def _missed(self, attempt: Attempt) -> Explanation:
        told = self._by_rule(f"missed at {self.words.time(attempt.time)}", attempt)
        told.reasons += self._failure(attempt)
        return told

    def _failure(self, attempt: Attempt) -> list[Explanation]:
        """The goal that stopped an attempt, with its own reasons."""
        if (goal := attempt.failed) is None:
            return []
        if goal.op in ("not", "first") and (inner := best(self.run, attempt.plan, goal.branches, attempt.row)):
            if inner.failed:
                return self._conditions(inner) + self._failure(inner)
            reasons = self._steps(inner, (-OPEN, OPEN)) or [Explanation("its negated condition held")]
            if len(reasons) > 1:
                return [Explanation("but all this was so, which the rule excludes", reasons)]
            return [Explanation(f"but {reasons[0].text}, which the rule excludes", reasons[0].reasons)]
        told = Explanation(f"but {self.words.condition(goal, attempt, passed=False)}")
        if goal.op == "compare":
            self._signal(goal, attempt)
        elif goal.op in ("holdsAt", "event") and goal.sources and (instance := attempt.instance(goal)) is not None:
            told.reasons = self.miss(goal.sources, instance, attempt.time, before=goal.op == "holdsAt").reasons
        return [told]
