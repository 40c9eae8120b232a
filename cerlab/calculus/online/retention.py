"""What a monitor must remember beyond its window to give the batch answer."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.conditions.calendar import Daily
from cerlab.calculus.compile.conditions.comparisons import Compare, QueryTime, Unifies
from cerlab.calculus.compile.conditions.intervals import Allen, Filter, GivesIntervals, HoldsFor, IsEmpty
from cerlab.calculus.compile.conditions.nested import Not
from cerlab.calculus.compile.conditions.readings import OnSignal, Silent
from cerlab.calculus.compile.conditions.stretches import ExtendThrough, HoldsAtLeast
from cerlab.calculus.compile.conditions.times import Delay
from cerlab.calculus.compile.goal import Body, Goal, LookBack, walk
from cerlab.calculus.compile.graph import waves
from cerlab.calculus.compile.partition import entity_positions
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.language.terms import RuleError, Term, Var, variables
from cerlab.calculus.online.new_entities import NewEntities
from cerlab.calculus.online.reach import Reach


class Retention:
    """`revising` nodes look at whole intervals, so their past can change. They and their sources are `retained`.

    With `keeps_intervals` those never let go of an interval. `keeps_events` is a plan for whose sake nothing at all is
    forgotten. `positions` tells which argument of a retained node is its entity, if each entity can be treated apart,
    and `entities` gives the entity's term at each goal. `look_backs` tells how far before the window a node is read.

    `resuming` has the node and plan of each extend_through that can go on from that node's past. Where rules with a
    time read what is still undecided, the window has to wait for it, and does so for each of their `layers`.

    The rest tells how little a query may evaluate. With `by_entity`, no first argument bears on another. With
    `follows_clock`, time alone can change something. With `reads_present`, the rules need no time order, and read
    nothing but the events and the state at each time.
    """

    def __init__(self, background: Background, timing: Timing) -> None:
        rules = background.rules
        self.look_backs = Reach(background, timing.step / timing.per_unit).lengths
        readers = (goal for node in rules.nodes for goal in node.lookups if isinstance(goal, OnSignal))
        self.signals = {source for goal in readers for source in goal.sources}  # These also keep their last readings.
        new_entities = NewEntities(rules.strata)
        self.gates, self.keeps_events = new_entities.gates, new_entities.trouble
        self.waves = waves(rules.strata)
        self.awaits_frames = False  # While a monitor sets this, it forgets nothing. See `first_frames`.
        self.keeps_intervals = False
        self.revising: list[Node] = []
        self.resuming: dict[Goal, tuple[Node, Plan]] = {}
        self._unbounded: set[Node] = set()  # The revising nodes that no length of time is sure to decide.
        layers: dict[Node, int] = {}
        for stratum in rules.strata:
            for node in stratum.nodes:
                if node.kind == "static":
                    self._examine_interval_rules(node)
                else:
                    self._check_needs_no_past(node)
            below = [layers.get(source, 0) for node in stratum.nodes for source in node.sources]
            waits = any(node.kind != "static" and self._reads_revised(node) for node in stratum.nodes)
            layers |= dict.fromkeys(stratum.nodes, max(below, default=0) + waits)
        self.layers = max(layers.values(), default=0)
        self.retained = {*self.revising, *(source for node in self.revising for source in node.sources)}
        self.positions = self._entity_positions()
        self.entities: dict[Goal, Term] = {}
        self.touching: set[Goal] = set()
        for node in self.revising:
            for plan in node.plans:
                if self.positions:
                    self.entities |= dict.fromkeys(walk(plan.goals), plan.head[self.positions[node]])
                self.touching |= self._seeing_touches(node, plan)
        self.by_entity = self._keeps_entities_apart(rules.nodes)
        plans = [plan for node in rules.nodes for plan in node.plans]
        self.follows_clock = bool(self.revising) or any(map(_follows_clock, plans))
        needs_order = any(stratum.sequential for stratum in rules.strata)
        self.reads_present = not (needs_order or self.gates or any(plan.reads_past for plan in plans))

    def _keeps_entities_apart(self, nodes: Sequence[Node]) -> bool:
        if not all(node.arity for node in nodes) or (self.revising and set(self.positions.values()) != {0}):
            return False
        try:
            return not any(entity_positions([node for node in nodes if not node.is_input]).values())
        except RuleError:
            return False

    def _reads_revised(self, node: Node) -> bool:
        return any(source in self.revising for source in node.sources)

    def _check_needs_no_past(self, node: Node) -> None:
        for lookup in node.lookups:
            is_unbounded = not self._unbounded.isdisjoint(lookup.sources)
            if is_unbounded and node.is_hidden:
                raise lookup.place.error(
                    f"A monitor cannot count {lookup.name}: with a duration filter or an Allen relation, it may begin "
                    "longer ago than the monitor remembers. Write 'for' in place of the filter, or count an event."
                )
            if is_unbounded:
                raise lookup.place.error(
                    f"{lookup.name} rests on the length or the relations of whole intervals, so its past can change "
                    f"after the events that {node.name} would need have left the window. Define {node.name} with "
                    "holdsFor, or replace the duration filter by a deadline, fi(F=V, F=W, Delay)."
                )
        for goal in walk(goal for plan in node.plans for goal in plan.goals):
            if isinstance(goal, QueryTime) or goal.looks_back > LookBack.NOW:
                raise goal.place.error(f"With {goal.name} here, each query would need all earlier events again.")

    def _examine_interval_rules(self, node: Node) -> None:
        needs_all = any(map(_needs_all_history, node.plans))
        looking_back = [goal for plan in node.plans for goal in walk(plan.goals) if goal.looks_back > LookBack.NOW]
        if not (needs_all or looking_back or self._reads_revised(node)):
            return
        self.revising.append(node)
        keeps_intervals = needs_all or node in self.gates
        self.keeps_intervals |= keeps_intervals
        self.resuming |= _resuming(node)
        is_bounded = all(isinstance(goal, HoldsAtLeast) or goal in self.resuming for goal in looking_back)
        if keeps_intervals or not is_bounded or not self._unbounded.isdisjoint(node.sources):
            self._unbounded.add(node)

    def _entity_positions(self) -> dict[Node, int]:
        """Empty if the rules relate different entities. Then all entities wait for the slowest."""
        with suppress(RuleError):
            positions = entity_positions(self.revising)
            if set(self.revising) <= set(positions):
                return positions
        return {}

    def _seeing_touches(self, node: Node, plan: Plan) -> set[Goal]:
        """An Allen relation sees intervals that touch, and so does a goal whose operand may yet be joined up."""
        goals = [goal for goal in walk(plan.goals) if goal.looks_back > LookBack.NOW]
        if goals and not isinstance(goals[0], Allen) and not self._reads_revised(node):
            return set(goals[1:])
        return set(goals)


def _follows_clock(plan: Plan) -> bool:
    """Whether it can act at a time that no record has."""
    return plan.role == "deadline" or any(isinstance(goal, Delay | Silent | Daily) for goal in walk(plan.goals))


def _resuming(node: Node) -> dict[Goal, tuple[Node, Plan]]:
    """The extend_through that gives all of a helper, as for a short rule's until."""
    if not node.is_hidden or len({plan.clause for plan in node.plans}) > 1:
        return {}
    last_goals = {plan.goals[-1]: plan for plan in node.plans if plan.goals[-1].result == plan.results[0]}
    return {goal: (node, plan) for goal, plan in last_goals.items() if isinstance(goal, ExtendThrough)}


def _needs_all_history(plan: Plan) -> bool:
    """Whether an interval, however old, can bear on the plan's answer now."""
    query_times = {goal.result for goal in walk(plan.goals) if isinstance(goal, QueryTime)}
    subtracts = any(isinstance(goal, GivesIntervals) and goal.subtracts for goal in plan.goals)
    bound: set[Var] = set()
    for goal in plan.goals:
        match goal:
            case Not(branches=[[IsEmpty(args=[guarded])]]):
                needs_all = not _is_harmless_guard(plan, guarded)
            case Filter(edges=[_, end]):
                timed = [branch for branch in goal.branches if _reads(query_times, walk(branch))]
                needs_all = _nests_intervals(goal) or not all(_only_if_open(branch, end) for branch in timed)
            case HoldsFor() if not set(variables(*goal.args)) <= bound:  # It lists the pairs that ever held.
                needs_all = subtracts or not goal.optional
            case _:
                is_far_reaching = isinstance(goal, IsEmpty) or goal.looks_back == LookBack.EVERYTHING
                needs_all = is_far_reaching or _nests_intervals(goal) or _reads(query_times, walk([goal]))
        if needs_all:
            return True
        bound |= set(goal.variables)
    return bool(query_times & set(variables(*plan.head)))


def _nests_intervals(goal: Goal) -> bool:
    return any(isinstance(inner, GivesIntervals | IsEmpty) for branch in goal.branches for inner in walk(branch))


def _reads(wanted: set[Term | None], goals: Iterable[Goal]) -> bool:
    return any(var in wanted for goal in goals for var in variables(*goal.args))


def _only_if_open(branch: Body, end: Var) -> bool:
    equalities = [
        goal for goal in branch if isinstance(goal, Unifies) or (isinstance(goal, Compare) and goal.name == "=:=")
    ]
    return any(set(goal.args) == {end, math.inf} for goal in equalities)


def _is_harmless_guard(plan: Plan, guarded: Term) -> bool:
    """A test that a list is not empty changes nothing if the answer is empty anyway wherever that list is."""
    within: dict[Term | None, set[Term]] = {}  # For each interval list, those that it surely lies within.
    for goal in plan.goals:
        if isinstance(goal, GivesIntervals) and goal.result is not None:
            operands = [within.get(operand, set()) for operand in goal.operands]
            within[goal.result] = {goal.result} | goal.lies_within(operands)
    return all(guarded in within.get(term, ()) for term in plan.watched)
