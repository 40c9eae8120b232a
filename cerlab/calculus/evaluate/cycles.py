"""Cycles and deadlines: all else in their rules is solved on columns, which leaves ground rules to apply in order.

First we find every pair and event that could occur if all tests within the cycle went their way. A test of one of
those becomes a condition on a numbered atom, as `sweep` describes.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, all_pairs, changes
from cerlab.calculus.compile.conditions.timed import Change, OnFluent
from cerlab.calculus.compile.goal import Body
from cerlab.calculus.compile.plans import Lookup, Node, Plan, Stratum, reads_any
from cerlab.calculus.evaluate import sweep
from cerlab.calculus.evaluate.instances import Instances, dropped
from cerlab.calculus.evaluate.run import Dropped, Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import RuleError, Term, Var

USUAL_ROUNDS, MAX_ROUNDS = 20, 300
MAX_GROUND_RULES = 20_000_000
_STEP_COST = 100  # What one more step of deadlines counts for against that limit, however few its cases.


class Condition(Var):
    """A column of conditions that a row still depends on."""


class Held(NamedTuple):
    """The pairs of a fluent that hold at the floor with their starts, and their deadlines with when each was set."""

    pairs: Table
    timers: Table


@dataclass
class Effects:
    """Solutions of a plan or of a negated goal, each to be applied at its time if its conditions hold."""

    table: Table
    conditions: list[Cells]
    plan: Plan | None = None


@dataclass
class Possible:
    """What may occur at a node.

    `instances` are its pairs or events with the earliest time of each, and `moments` those at which it may change.
    Atoms or pairs are numbered from `offset`, and fluents from `first_fluent`.
    """

    instances: Table
    moments: Table
    offset: int = 0
    first_fluent: int = 0

    def number(self, columns: tuple[Cells, ...], size: int) -> Cells:
        first, _ = self.instances.seek(columns, size)
        return first + self.offset

    def same(self, other: "Possible") -> bool:
        return self.instances.same(other.instances) and self.moments.same(other.moments)


class CycleSolver(Solver):
    """Finds what is `possible` in one sequential stratum, and the `effects` that its plans may have.

    `points` solves a plan that reads nothing of the stratum.
    """

    def __init__(self, run: Run, stratum: Stratum, held: Mapping[Node, Held], points: Callable[[Plan], Table]) -> None:
        super().__init__(run)
        self.nodes, self.cyclic, self.held = stratum.nodes, stratum.cyclic, held
        self.instances = Instances(run)
        self.possible = {node: _nothing(node) for node in self.nodes}
        self.effects: dict[Node, list[Effects]] = {}
        self.dropped: dict[Node, list[Dropped]] = {}
        self.atom_count = 0
        self._points = points
        changes_read = [goal for node in self.nodes for goal in node.lookups if isinstance(goal, Change)]
        self._watched = {source for goal in changes_read for source in goal.sources}
        self._negated: list[Effects] = []
        self._sources: dict[Lookup, Table] = {}

    def explore(self) -> None:
        """Solves the plans against what is possible, until that no longer grows."""
        searched = 0
        for rounds in range(MAX_ROUNDS):
            self._number()
            self.effects = {node: self._effects(node) for node in self.nodes}
            found = {node: self._possible(node) for node in self.nodes}
            size = sum(effects.table.size for node in self.nodes for effects in self.effects[node])
            # State machines settle in a few rounds. Past those all work counts, so that a counter is refused soon.
            searched = searched + size if rounds > USUAL_ROUNDS else size
            if searched > MAX_GROUND_RULES:
                break
            before, self.possible = self.possible, found
            if not self.cyclic or all(found[node].same(before[node]) for node in self.nodes):
                with_negations = self.atom_count
                self._number()
                self.atom_count = max(self.atom_count, with_negations)
                return
        raise _endless(self.nodes[0])

    def source(self, lookup: Lookup) -> tuple[Table, tuple[Term, ...]]:
        if not reads_any([lookup], self.nodes):
            return super().source(lookup)
        if lookup not in self._sources:
            outside = tuple(node for node in lookup.sources if node not in self.nodes)
            certain, count = self.run.source(replace(lookup, sources=outside)), len(lookup.args)
            parts = [Table([*certain.columns[:count], filled(certain.size, sweep.TRUE), *certain.columns[count:]])]
            parts += [self._candidates(node, lookup) for node in lookup.sources if node in self.nodes]
            self._sources[lookup] = Table.stack(parts, certain.width + 1)
        return self._sources[lookup], (*lookup.args, Condition())

    def unless(self, branches: Iterable[Body], rows: Rows) -> Rows:
        if not any(reads_any(branch, self.nodes) for branch in branches):
            return super().unless(branches, rows)
        atoms = np.arange(self.atom_count, self.atom_count + rows.size)
        self.atom_count += rows.size
        for origins, found in self.within(branches, rows):
            own = [found[var] for var in found if isinstance(var, Condition) and var not in rows]
            self._negated.append(Effects(Table([atoms[origins], found[TIME]]), own))
        return rows.binding({Condition(): ~atoms})

    def timers(self, node: Node, possible: Possible) -> tuple[Cells, Cells]:
        """For each pair, the delay of its deadline and the number of the pair that this initiates."""
        pairs = possible.instances
        delays, values = self.instances.deadlines(node, pairs)
        following = possible.number((*pairs.columns[: node.arity], values), pairs.size)
        return abs(delays), np.where(delays > 0, following, sweep.NONE)

    def terminated(self, effects: Effects, pairs: Table, *, one_value: bool = False) -> tuple[Cells, Cells]:
        """Each termination with the pairs that it is about or, by `one_value`, with one pair of each such fluent."""
        plan = effects.plan
        assert plan is not None
        rows, origin = Rows(pairs.size, self.symbols).numbered()
        rows = rows.match(plan.head, pairs.subject)
        if one_value:
            fluents = [column[rows[origin]] for column in pairs.columns[: len(plan.arguments)]]
            rows = rows.where(changes(fluents, rows.size))
        listed = rows.table([*plan.outputs, origin]).sorted_by(range(len(plan.outputs)))
        terminations, found = all_pairs(*listed.seek(effects.table.subject, effects.table.size))
        *_, origins = listed.columns
        return terminations, origins[found]

    def _number(self) -> None:
        pair_count = fluent_count = 0
        for node in self.held:
            possible = self.possible[node]
            possible.offset, possible.first_fluent = pair_count, fluent_count
            pair_count += possible.instances.size
            fluent_count += int(changes(possible.instances.columns[: node.arity], possible.instances.size).sum())
        self.atom_count, self._sources = sweep.ATOMS_PER_PAIR * pair_count + 1, {}
        for node in self.nodes:
            if node.kind == "event":
                self.possible[node].offset = self.atom_count
                self.atom_count += self.possible[node].instances.size

    def _candidates(self, node: Node, lookup: Lookup) -> Table:
        """What a lookup may find at a node of the cycle, with the atom that decides it before the times."""
        possible = self.possible[node]
        instances, moments = possible.instances, possible.moments
        if not isinstance(lookup, OnFluent):
            return Table([*moments.subject, possible.number(moments.subject, moments.size), moments.time])
        atom = sweep.HOLDS
        if isinstance(lookup, Change):
            atom = sweep.STARTS if lookup.edge == "start" else sweep.ENDS
        atoms = sweep.ATOMS_PER_PAIR * (np.arange(instances.size) + possible.offset) + atom
        table = Table([*instances.subject, atoms, instances.time], instances.order[:-1])
        table = table.where(self.instances.grounded(node, instances))
        if atom == sweep.HOLDS:
            return Table([*table.columns, filled(table.size, OPEN)])
        when, which = all_pairs(*table.seek(moments.subject, moments.size))
        return Table([*(column[which] for column in table.subject), moments.time[when]])

    def _effects(self, node: Node) -> list[Effects]:
        found, self.dropped[node] = [], []
        for plan in node.playing("initiates", "terminates", "happens"):
            self._negated = []
            conditions: list[Cells] = []
            if reads_any(plan.goals, self.nodes):
                rows = self.solve(plan.goals[1:], Rows.of_events(*self.source(plan.trigger), self.symbols))
                points = rows.table([*plan.outputs, TIME])
                conditions = [rows[var] for var in rows if isinstance(var, Condition)]
            else:
                points = self._points(plan)
            if plan.role != "terminates":
                points = self.instances.heads(plan, points)
                is_effective = self.instances.effective(node, plan, points)
                self.dropped[node] += dropped(node, points, is_effective)
                points, conditions = points.where(is_effective), [column[is_effective] for column in conditions]
            found += [*self._negated, Effects(points, conditions, plan)]
        return found

    def _possible(self, node: Node) -> Possible:
        width = self.possible[node].instances.width
        occurring = [each.table for each in self.effects[node] if each.plan and each.plan.role != "terminates"]
        if node.kind == "event":
            moments = Table.stack(occurring, width).distinct()
            return Possible(moments.distinct(width - 1), moments)
        initiated = Table.stack([*occurring, self.held[node].pairs], width).distinct(width - 1)
        possible = Possible(self._with_deadline_values(node, initiated), Table.empty(width - 1))
        if node in self._watched:
            possible.moments = self._moments(node, possible, Table.stack([*occurring, self.held[node].timers], width))
        return possible

    def _with_deadline_values(self, node: Node, pairs: Table) -> Table:
        """The pairs, and all those that their deadlines lead to."""
        for _ in range(MAX_ROUNDS):
            delays, values = self.instances.deadlines(node, pairs)
            following = Table([*pairs.columns[: node.arity], values, pairs.time]).where(delays > 0)
            before, pairs = pairs, Table.stack([pairs, following], pairs.width).distinct(node.arity + 1)
            if pairs.same(before):
                return pairs
        raise _endless(node)

    def _moments(self, node: Node, possible: Possible, initiations: Table) -> Table:
        """Every (arguments..., time) at which a fluent may change."""
        pairs = possible.instances
        delays, following = self.timers(node, possible)
        which, time = possible.number(initiations.subject, initiations.size), initiations.time
        found, cost = [Table([which, time])], 0
        while len(which):
            due = time + delays[which]
            found.append(Table([which, due]).where(delays[which] > 0))
            leads_on = (following[which] >= 0) & (due <= self.run.end)
            which, time = Table([following[which], due]).where(leads_on).distinct().columns
            cost += len(which) + _STEP_COST
            if cost > MAX_GROUND_RULES:
                raise _endless(node)
        for effects in self.effects[node]:
            if effects.plan and effects.plan.role == "terminates":
                rows, which = self.terminated(effects, pairs)
                found.append(Table([which, effects.table.time[rows]]))
        which, time = Table.stack(found, 2).columns
        moments = Table([*(column[which] for column in pairs.columns[: node.arity]), time])
        return moments.where(self.run.covers(time)).distinct()


def _nothing(node: Node) -> Possible:
    width = node.arity + 2 if node.kind == "simple" else node.arity + 1
    return Possible(Table.empty(width), Table.empty(node.arity + 1))


def _endless(node: Node) -> RuleError:
    return node.plans[0].clause.place.error(
        f"The cycle through {node.name} can reach too many states (over {MAX_ROUNDS} steps deep, or "
        f"{MAX_GROUND_RULES:,} cases). Bound its values by grounding, or by a test such as N < 10."
    )
