"""Cycles and deadlines: all else in their rules is solved on columns, and `sweep` applies what is left in order.

First we find every pair and event that could occur if all tests within the cycle went their way. A test of one of
those becomes a condition on a numbered atom.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, in_order
from cerlab.calculus.columns.cells import Cells, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, all_pairs, changes
from cerlab.calculus.compile.plans import Goal, Node, Plan, Stratum
from cerlab.calculus.evaluate import sweep
from cerlab.calculus.evaluate.solver import Solver, reads
from cerlab.calculus.language.terms import Term, Var

if TYPE_CHECKING:
    from cerlab.calculus.evaluate.run import Run

USUAL_ROUNDS, MAX_ROUNDS = 20, 300
MAX_GROUND_RULES = 20_000_000


class Condition(Var):
    """A column of conditions that a row still depends on."""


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
        return self.instances.seek(columns, size)[0] + self.offset


class CycleSolver(Solver):
    """Computes one sequential stratum."""

    def __init__(self, run: "Run", stratum: Stratum) -> None:
        super().__init__(run)
        self.nodes, self.cyclic = stratum.nodes, stratum.cyclic
        self.possible = {node: self._nothing(node) for node in self.nodes}
        self.watched = {
            s for n in self.nodes for goal in n.lookups if goal.op in ("start", "end") for s in goal.sources
        }
        self.held = {node: run.held(node) for node in self.nodes if node.kind == "simple"}
        self.effects: dict[Node, list[Effects]] = {}
        self._negated: list[Effects] = []
        self._atoms = 0
        self._sources: dict[Goal, Table] = {}

    def compute(self) -> None:
        """Puts the stratum's tables in the run."""
        searched = 0
        for rounds in range(MAX_ROUNDS):
            self._number()
            self.effects = {node: self._effects(node) for node in self.nodes}
            found = {node: self._possible(node) for node in self.nodes}
            size = sum(effects.table.size for node in self.nodes for effects in self.effects[node])
            # State machines settle in a few rounds. Past those all work counts, so that a counter is refused soon.
            searched = size + searched * (rounds > USUAL_ROUNDS)
            if searched > MAX_GROUND_RULES:
                break
            before, self.possible = self.possible, found
            if not self.cyclic or all(
                found[node].instances.same(before[node].instances) and found[node].moments.same(before[node].moments)
                for node in self.nodes
            ):
                return self._apply()
        raise self._endless(self.nodes[0])

    def source(self, goal: Goal) -> tuple[Table, tuple[Term, ...]]:
        if not reads([goal], self.nodes):
            return super().source(goal)
        if goal not in self._sources:
            outside = tuple(node for node in goal.sources if node not in self.nodes)
            certain = self.run.source(Goal(goal.op, goal.name, goal.args, sources=outside))
            count = len(goal.args)
            parts = [Table([*certain.columns[:count], filled(certain.size, 0), *certain.columns[count:]])]
            parts += [self._candidates(node, goal.op) for node in goal.sources if node in self.nodes]
            self._sources[goal] = Table.stack(parts, certain.width + 1)
        return self._sources[goal], (*goal.args, Condition())

    def negation(self, goal: Goal, rows: Rows) -> Rows:
        if not reads([goal], self.nodes):
            return super().negation(goal, rows)
        atoms = np.arange(self._atoms, self._atoms + rows.size)
        self._atoms += rows.size
        for origins, found in self.within(goal.branches, rows):
            own = [found[var] for var in found if isinstance(var, Condition) and var not in rows]
            self._negated.append(Effects(Table([atoms[origins], found[TIME]]), own))
        return rows.binding({Condition(): ~atoms})

    def _nothing(self, node: Node) -> Possible:
        width = node.arity + (node.kind == "simple") + 1
        return Possible(Table.empty(width), Table.empty(node.arity + 1))

    def _number(self) -> None:
        pair_count = fluent_count = 0
        for node in self.held:
            possible = self.possible[node]
            possible.offset, possible.first_fluent = pair_count, fluent_count
            pair_count += possible.instances.size
            fluent_count += int(changes(possible.instances.columns[:-2], possible.instances.size).sum())
        self._atoms, self._sources = 3 * pair_count + 1, {}
        for node in self.nodes:
            if node.kind == "event":
                self.possible[node].offset = self._atoms
                self._atoms += self.possible[node].instances.size

    def _candidates(self, node: Node, op: str) -> Table:
        """What a lookup may find at a node of the cycle, with the atom that decides it before the times."""
        possible = self.possible[node]
        instances, moments = possible.instances, possible.moments
        if op == "event":
            return Table([*moments.columns[:-1], possible.number(moments.columns[:-1], moments.size), moments[-1]])
        atoms = 3 * (np.arange(instances.size) + possible.offset) + sweep.ATOM_OFFSETS[op]
        table = Table([*instances.columns[:-1], atoms, instances[-1]], instances.order[:-1])
        table = table.where(self.run.grounded(node, instances))
        if op == "holdsAt":
            return Table([*table.columns, filled(table.size, OPEN)])
        when, which = all_pairs(*table.seek(moments.columns[:-1], moments.size))
        return Table([*(column[which] for column in table.columns[:-1]), moments[-1][when]])

    def _effects(self, node: Node) -> list[Effects]:
        found = []
        for plan in node.playing("initiates", "terminates", "happens"):
            self._negated = []
            conditions: list[Cells] = []
            if reads(plan.goals, self.nodes):
                rows = self.solve(plan.goals[1:], self.scan(*self.source(plan.goals[0])))
                points = rows.table([*plan.outputs, TIME])
                conditions = [rows[var] for var in rows if isinstance(var, Condition)]
            else:
                points = self.run.points(plan)
            if plan.role != "terminates":
                points = self.run.heads(plan, points)
                counts = self.run.counting(node, plan, points)
                points, conditions = points.where(counts), [column[counts] for column in conditions]
            found += [*self._negated, Effects(points, conditions, plan)]
        return found

    def _possible(self, node: Node) -> Possible:
        width = self.possible[node].instances.width
        occurring = [e.table for e in self.effects[node] if e.plan and e.plan.role != "terminates"]
        if node.kind == "event":
            moments = Table.stack(occurring, width).distinct()
            return Possible(moments.distinct(width - 1), moments)
        held, armed = self.held[node]
        frontier = Table.stack([*occurring, held], width)
        instances = frontier.distinct(width - 1)
        for _ in range(MAX_ROUNDS):
            delays, values = self.run.deadlines(node, instances)
            following = Table([*instances.columns[:-2], values, instances[-1]]).where(delays > 0)
            before, instances = instances, Table.stack([instances, following], width).distinct(width - 1)
            if instances.same(before):
                break
        else:
            raise self._endless(node)
        possible = Possible(instances, Table.empty(width - 1))
        if node in self.watched:
            possible.moments = self._moments(node, possible, Table.stack([*occurring, armed], width))
        return possible

    def _moments(self, node: Node, possible: Possible, initiations: Table) -> Table:
        """Every (arguments..., time) at which a fluent may change."""
        instances = possible.instances
        delays, following = self._timers(node, possible)
        which, time = possible.number(initiations.columns[:-1], initiations.size), initiations[-1]
        found, total = [Table([which, time])], 0
        while len(which):
            onward = (following[which] >= 0) & (time + delays[which] <= self.run.end)
            found.append(Table([which, time + delays[which]]).where(delays[which] > 0))
            which, time = Table([following[which], time + delays[which]]).where(onward).distinct().columns
            if (total := total + len(which) + 100) > MAX_GROUND_RULES:
                raise self._endless(node)
        for effects in self.effects[node]:
            if effects.plan and effects.plan.role == "terminates":
                rows, which = self._terminated(effects, instances)
                found.append(Table([which, effects.table[-1][rows]]))
        which, time = Table.stack(found, 2).columns
        moments = Table([*(column[which] for column in instances.columns[:-2]), time])
        return moments.where(self.run.covers(time)).distinct()

    def _timers(self, node: Node, possible: Possible) -> tuple[Cells, Cells]:
        """For each pair, the delay of its deadline and the number of the pair that this initiates."""
        instances = possible.instances
        delays, values = self.run.deadlines(node, instances)
        following = possible.number((*instances.columns[:-2], values), instances.size)
        return abs(delays), np.where(delays > 0, following, sweep.NONE)

    def _terminated(self, effects: Effects, instances: Table, values: bool = True) -> tuple[Cells, Cells]:
        """Each termination paired with the pairs that it is about, or with one pair of each such fluent."""
        assert effects.plan is not None
        origin = Var()
        rows = Rows(instances.size, self.symbols).binding({origin: np.arange(instances.size)})
        rows = rows.match(effects.plan.head, instances.columns[:-1])
        if not values:
            rows = rows.where(changes([column[rows[origin]] for column in instances.columns[:-2]], rows.size))
        listed = rows.table([*effects.plan.outputs, origin]).sorted_by(range(len(effects.plan.outputs)))
        terminations, found = all_pairs(*listed.seek(effects.table.columns[:-1], effects.table.size))
        return terminations, listed[-1][found]

    def _apply(self) -> None:
        atom_count = self._atoms
        self._number()
        blocks, levels, pair_blocks = [], [], []
        for level, node in enumerate(self.nodes):
            fluents = None
            if node.kind == "simple":
                pair_blocks.append(self._pairs(node))
                fluents = pair_blocks[-1][:, 0]
                levels.append(filled(len(np.unique(fluents)), level))
            blocks += [self._rules(node, level, effects, fluents) for effects in self.effects[node]]
        rules = np.zeros((sum(len(block[0]) for block in blocks), max(map(len, blocks), default=4)), np.int64)
        for block, end in zip(blocks, np.cumsum([len(block[0]) for block in blocks]), strict=True):
            rules[end - len(block[0]) : end, : len(block)] = np.column_stack(block)
        rules = rules[np.argsort(rules[:, 0], kind="stable")]
        intervals, armed, fired, finished = sweep.sweep(
            rules, np.concatenate(pair_blocks), np.concatenate(levels), max(atom_count, self._atoms), self.run.end
        )
        if not finished:
            raise (
                self.nodes[0]
                .plans[0]
                .clause.place.error(
                    f"Deadlines of {self.nodes[0].name} fire more than {sweep.MAX_DEADLINES:,} times. Lengthen them."
                )
            )
        marked = rules[fired & (rules[:, 2] == sweep.MARK)][:, [3, 0]]
        for node in self.nodes:
            if node.kind == "event":
                self.run.tables[node] = self._named(node, marked).distinct().by_time()
            else:
                self.run.keep(node, in_order(self._named(node, intervals)), in_order(self._named(node, armed)))

    def _named(self, node: Node, numbered: Cells) -> Table:
        """The rows of (number, times...) that belong to a node, with its columns in place of the number."""
        instances, offset = self.possible[node].instances, self.possible[node].offset
        own = numbered[(numbered[:, 0] >= offset) & (numbered[:, 0] < offset + instances.size)]
        return Table([*(column[own[:, 0] - offset] for column in instances.columns[:-1]), *own.T[1:].copy()])

    def _pairs(self, node: Node) -> Cells:
        possible = self.possible[node]
        instances = possible.instances
        fluents = np.cumsum(changes(instances.columns[:-2], instances.size)) - 1 + possible.first_fluent
        times = [filled(instances.size, OPEN), filled(instances.size, OPEN)]
        for column, known in zip(times, self.held[node], strict=True):
            column[instances.seek(known.columns[:-1], known.size)[0]] = known[-1]
        postponable = self.run.matching(node.playing("postpones"), instances)
        return np.column_stack([fluents, *self._timers(node, possible), postponable, *times])

    def _rules(self, node: Node, level: int, effects: Effects, fluents: Cells | None) -> list[Cells]:
        """The columns of the ground rules of some effects."""
        possible, plan, table = self.possible[node], effects.plan, effects.table
        chosen: Cells | slice = slice(None)
        if plan is None:
            action, targets = sweep.MARK, table[0]
        elif plan.role != "terminates":
            action = sweep.MARK if plan.role == "happens" else sweep.INITIATE
            targets = possible.number(table.columns[:-1], table.size)
        else:
            assert fluents is not None
            value = plan.head[-1]
            any_value = isinstance(value, Var) and value not in plan.outputs and value not in plan.head[:-1]
            chosen, which = self._terminated(effects, possible.instances, values=not any_value)
            action, targets = (sweep.CLEAR, fluents[which]) if any_value else (sweep.TERMINATE, which + possible.offset)
        labels = [filled(len(targets), level), filled(len(targets), action), targets]
        return [table[-1][chosen], *labels, *(column[chosen] for column in effects.conditions)]

    def _endless(self, node: Node) -> Exception:
        return node.plans[0].clause.place.error(
            f"The cycle through {node.name} can reach too many states (over {MAX_ROUNDS} steps deep, or "
            f"{MAX_GROUND_RULES:,} cases). Bound its values by grounding, or by a test such as N < 10."
        )
