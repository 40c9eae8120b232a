"""The speed limit that each episode broke, found by solving its initiating rules again at its start."""

from dataclasses import replace

import numpy as np

from cerlab.calculus.columns.algebra import in_order
from cerlab.calculus.columns.cells import to_floats
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.searches import first_at_least
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.comparisons import Compare, Is
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.conditions.intervals import Difference, HoldsFor, Intersection, Union
from cerlab.calculus.compile.conditions.readings import Latest
from cerlab.calculus.compile.conditions.timed import Happens, HoldsAt, Starts, Timed
from cerlab.calculus.compile.goal import Goal, walk
from cerlab.calculus.compile.graph import upstream
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.program import HIDDEN
from cerlab.calculus.language.terms import Term, Var, arguments, resolve, signature, variables
from cerlab.geo.sphere import Array

_SPEEDS = ("moving", "speed", "speed_kmh")  # the events whose second argument is the speed


def limits(run: Run, nodes: list[Node], beginnings: Table, callers: frozenset[Node] = frozenset()) -> Array:
    """The limit in km/h for each of the `beginnings` (arguments..., value, time) of these `nodes`, or NaN.

    Of several rules or solutions the lowest counts. `callers` are the nodes that wait for this answer.
    """
    found = np.full(beginnings.size, np.nan)
    for node in set(nodes) - callers:
        for plan in node.playing("holdsFor"):
            found = np.fmin(found, _of_intervals(run, plan, beginnings, callers | {node}))
        for plan in filter(None, map(_self_contained, node.playing("initiates", "happens"))):
            rows, origin = _solutions(run, plan, beginnings)
            if rows.size:
                np.fmin.at(found, rows[origin], _of_plan(run, plan, rows, callers | {node}))
    return found


def _self_contained(plan: Plan) -> Plan | None:
    """A `plan` of the short form compares what a hidden event has measured. Here it measures for itself, at any time.

    Any other plan stays as it is. None is for a hidden one that sets the speed no limit.
    """
    if not plan.name.startswith(HIDDEN):
        return plan
    match plan.goals:
        case (Happens(sources=(event,)) as reported, Compare() as test) if event.is_hidden and len(event.plans) == 1:
            [measuring] = event.plans
            _, *measures = measuring.goals
            names = zip(reported.args, measuring.head, strict=True)
            bindings = {own: its for own, its in names if isinstance(own, Var) and own is not its}
            head = tuple(resolve(term, bindings) for term in plan.head)
            whole = replace(plan, head=head, goals=(*measures, test.resolved(bindings)))
            return whole if _lower_bounds(whole) else None
    return None


def _of_intervals(run: Run, plan: Plan, beginnings: Table, callers: frozenset[Node]) -> Array:
    """For each of the `beginnings` of a holdsFor `plan`, the limit of the fluents that it is made of."""
    rows, origin = Rows(beginnings.size, run.symbols).numbered()
    rows = rows.binding({TIME: beginnings.time}).match(plan.head, beginnings.subject)
    found, unknown = np.full(beginnings.size, np.nan), np.full(rows.size, np.nan)
    if not rows.size:
        return found
    of_list: dict[Term | None, Array] = {}
    for goal in plan.goals:
        operands = [of_list.get(term, unknown) for term in goal.args if isinstance(term, Var)] or [unknown]
        match goal:
            case HoldsFor() if all(map(rows.knows, goal.args)):
                of_list[goal.result] = _of_part(run, goal, rows, callers)
            case Intersection():
                of_list[goal.result] = np.fmax.reduce(operands)
            case Union():  # A monitor no longer knows which of a short rule's alternatives held.
                of_list[goal.result] = np.where(np.ptp(operands, axis=0) == 0, operands[0], np.nan)
            case Difference():
                of_list[goal.result] = operands[0]
    found[rows[origin]] = of_list.get(plan.results[0], unknown)
    return found


def _of_part(run: Run, goal: HoldsFor, rows: Rows, callers: frozenset[Node]) -> Array:
    """For each row, the limit of the episode that a `goal` finds just after the row's time."""
    nodes = [source for source in goal.sources if source.is_output and _reads_speed(source)]
    subject, time = [rows.cells(term) for term in goal.args], rows[TIME]
    if all(node.is_hidden for node in nodes):  # A comparison of the short form has the limit of that moment.
        return limits(run, nodes, Table([*subject, time]), callers)
    intervals = in_order(run.source(goal))
    low, high = intervals.seek(subject, rows.size)
    following = first_at_least(intervals.end, low, high, time + 1)
    holding = np.flatnonzero(following < high)
    holding = holding[intervals.start[following[holding]] <= time[holding]]
    beginnings = Table([*(column[holding] for column in subject), intervals.start[following[holding]]])
    found = np.full(rows.size, np.nan)
    found[holding] = limits(run, nodes, beginnings, callers)
    return found


def _solutions(run: Run, plan: Plan, beginnings: Table) -> tuple[Rows, Var]:
    """The solutions of a plan that give the beginnings, and the variable that tells which each gives."""
    rows, origin = Rows(beginnings.size, run.symbols).numbered()
    rows = rows.binding({TIME: beginnings.time})
    # To bind more than the trigger does could change which branch an if-then-else takes.
    early = [at for at, term in enumerate(plan.head) if isinstance(term, Var) and term in plan.trigger.args]
    rows = rows.match([plan.head[at] for at in early], [beginnings[at] for at in early])
    rows = Solver(run).solve(plan.goals, rows)
    if rows.size:
        rows = rows.match(plan.head, [column[rows[origin]] for column in beginnings.subject])
    return rows, origin


def _of_plan(run: Run, plan: Plan, rows: Rows, callers: frozenset[Node]) -> Array:
    """What the speed had to exceed or, if the plan asks nothing of the speed, the limit of what it builds on."""
    found = np.full(rows.size, np.nan)
    bounds = _lower_bounds(plan)
    if bounds is None:
        return found
    for bound in bounds:
        found = np.fmax(found, to_floats(rows.number(bound)))
    if not bounds:
        for goal in plan.goals:
            if isinstance(goal, Happens | HoldsAt | Starts):
                found = np.fmax(found, _inherited(run, goal, rows, callers))
    return found


def _lower_bounds(plan: Plan) -> list[Term] | None:
    """What a plan says that the speed is above. None if it also tests the speed in some way that hides a limit."""
    speeds = {goal.args[1] for goal in plan.goals if _is_moving(goal)}
    formulas = {goal.result: goal.args[0] for goal in plan.goals if isinstance(goal, Is)}
    from_speed = _from_speed(plan)
    bounds = []
    for goal in plan.goals:
        if isinstance(goal, Compare) and goal.name in (">", ">=", "<", "=<"):
            sides = [formulas.get(side, side) if isinstance(side, Var) else side for side in goal.args]
            higher, lower = sides if goal.name in (">", ">=") else reversed(sides)
            if higher in speeds and not from_speed.intersection(variables(lower)):
                bounds.append(_without_tolerance(lower, plan))
                continue
            if lower in speeds and not from_speed.intersection(variables(higher)):
                continue
        tests = [inner for inner in walk([goal]) if inner.result is None and not isinstance(inner, Timed)]
        if any(from_speed.intersection(test.variables) for test in tests):
            return None
    return bounds


def _without_tolerance(bound: Term, plan: Plan) -> Term:
    """The limit in a sum of that and the parameter `speedTolerance`, and any other bound as it is."""
    tolerances = [goal.args[1] for goal in plan.goals if isinstance(goal, Fact) and goal.parameter == "speedTolerance"]
    if signature(bound) != ("+", 2):
        return bound
    others = [term for term in arguments(bound) if term not in tolerances]
    return others[0] if len(others) == 1 else bound


def _from_speed(plan: Plan) -> set[Var]:
    """The variables that may hold the speed, or something computed from it."""
    found: set[Var] = set()
    for goal in walk(plan.goals):
        if _is_moving(goal):
            found.update(variables(goal.args[1]))
        elif isinstance(goal, Timed):
            if any(source.is_output and _reads_speed(source) for source in goal.sources):
                found.update(variables(*goal.args[1:]))
        elif goal.result is not None and found.intersection(variables(*goal.args)):
            found.update(variables(goal.result))
    return found


def _reads_speed(node: Node) -> bool:
    return any(source.name in _SPEEDS for source in upstream([node]))


def _is_moving(goal: Goal) -> bool:
    return isinstance(goal, Happens | Latest) and goal.name in _SPEEDS and len(goal.args) == 2


def _inherited(run: Run, goal: Timed, rows: Rows, callers: frozenset[Node]) -> Array:
    """For each row, the limit of the episode or derived event that a goal found."""
    nodes = [source for source in goal.sources if source.is_output]
    if not nodes:
        return np.full(rows.size, np.nan)
    subject, time = [rows.cells(term) for term in goal.args], rows[TIME]
    if isinstance(goal, HoldsAt):
        intervals = in_order(run.source(goal))
        low, high = intervals.seek(subject, rows.size)
        time = intervals.start[first_at_least(intervals.end, low, high, time)]
    return limits(run, nodes, Table([*subject, time]), callers)
