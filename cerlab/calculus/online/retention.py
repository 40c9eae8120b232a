"""What a monitor must remember beyond its window to give the batch answer."""

import math
from collections.abc import Iterable
from contextlib import suppress

from cerlab.calculus.compile.graph import waves
from cerlab.calculus.compile.partition import entity_positions
from cerlab.calculus.compile.plans import ALGEBRA, WHOLE, Goal, Node, Plan, walk
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.terms import RuleError, Term, Var, variables
from cerlab.calculus.online.new_entities import NewEntities


class Retention:
    """`revising` nodes look at whole intervals, so their past can change. They and their sources are `retained`.

    With `keeps_intervals` those never let go of an interval; with `keeps_events` nothing is forgotten at all.
    """

    def __init__(self, rules: Rules) -> None:
        new_entities = NewEntities(rules.strata)
        self.gates, self.keeps_events = new_entities.gates, new_entities.trouble
        self.waves = waves(rules.strata)
        self.keeps_intervals = False
        self.revising: list[Node] = []
        for stratum in rules.strata:
            for node in stratum.nodes:
                self._examine(node)
        self.retained = {*self.revising, *(source for node in self.revising for source in node.sources)}
        self.positions: dict[Node, int] = {}
        with suppress(RuleError):  # Then all entities wait for the slowest.
            self.positions = entity_positions(self.revising)
        if not set(self.revising) <= set(self.positions):
            self.positions = {}
        self.entities = {
            goal: plan.head[self.positions[node]]
            for node in self.revising
            for plan in node.plans
            for goal in walk(plan.goals)
            if self.positions
        }
        # An Allen relation sees intervals that touch, and so does a goal whose operand may yet be joined up.
        self.touching = {
            goal
            for node in self.revising
            for plan in node.plans
            for number, goal in enumerate(goal for goal in walk(plan.goals) if goal.op in WHOLE)
            if goal.op == "allen" or number or not set(self.revising).isdisjoint(node.sources)
        }

    def _examine(self, node: Node) -> None:
        goals = [goal for plan in node.plans for goal in walk(plan.goals)]
        revised = [goal for goal in goals if not set(self.revising).isdisjoint(goal.sources)]
        if node.kind != "static":
            for goal in revised:
                raise goal.place.error(
                    f"{goal.name} rests on the length or the relations of whole intervals, so its past can change "
                    f"after the events that {node.name} would need have left the window. Define {node.name} with "
                    "holdsFor, or replace the duration filter by a deadline, fi(F=V, F=W, Delay)."
                )
            for goal in goals:
                if goal.op == "queryTime":
                    raise goal.place.error("With queryTime here, each query would need all earlier events again.")
            return
        far_reaching = any(map(_needs_all_history, node.plans))
        if far_reaching or revised or any(goal.op in WHOLE for goal in goals):
            self.revising.append(node)
            self.keeps_intervals |= far_reaching or node in self.gates


def _needs_all_history(plan: Plan) -> bool:
    """Whether an interval, however old, can bear on the plan's answer now."""
    now = {goal.result for goal in walk(plan.goals) if goal.op == "queryTime"}
    subtracts = any(goal.op in ("minus", "complement", *WHOLE) for goal in plan.goals)
    within = _containers(plan)
    bound: set[Var] = set()
    for goal in plan.goals:
        inner = list(walk([goal]))[1:]
        if goal.op == "not" and [each.op for each in inner] == ["empty"]:
            # A guard changes nothing if the answer is empty anyway wherever the guarded list is.
            if not all(inner[0].args[0] in within.get(term, ()) for term in plan.watched):
                return True
        elif goal.op == "filter":
            if any(_reads(now, walk(branch)) and not _only_if_open(branch, goal.data[1]) for branch in goal.branches):
                return True
        elif goal.op == "holdsFor" and not set(variables(*goal.args)) <= bound:
            if subtracts or not goal.data:
                return True
        elif goal.op == "empty" or (goal.op, goal.name) == ("allen", "before") or _reads(now, walk([goal])):
            return True
        if any(each.op in ("holdsFor", *ALGEBRA) or (each.op == "empty" and len(inner) > 1) for each in inner):
            return True
        bound |= set(goal.variables)
    return bool(now & set(variables(*plan.head)))


def _reads(wanted: set[Term | None], goals: Iterable[Goal]) -> bool:
    return any(var in wanted for goal in goals for var in variables(*goal.args))


def _only_if_open(branch: tuple[Goal, ...], end: Var) -> bool:
    return any(goal.name in ("=", "==", "=:=") and set(goal.args) == {end, math.inf} for goal in branch)


def _containers(plan: Plan) -> dict[Term, set[Term]]:
    """For each interval list, those that it surely lies within."""
    within: dict[Term, set[Term]] = {}
    for goal in plan.goals:
        if goal.result is not None and goal.op in ("holdsFor", *ALGEBRA):
            operands = [within.get(arg, set()) for arg in goal.args] or [set()]
            around = {
                "intersect": set().union(*operands),
                "union": operands[0].intersection(*operands),
                "minus": operands[0],
                "filter": operands[0],
            }
            within[goal.result] = {goal.result} | around.get(goal.op, set())
    return within
