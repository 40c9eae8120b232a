"""One query of a monitor: a run over the window that begins from what the query before it knew."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import (
    DIFFERENCE,
    INTERSECTION,
    OPEN,
    PAST,
    UNION,
    IntervalLists,
    clip,
    coalesce,
    in_order,
)
from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import MANY, Table, changes
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.goal import Goal
from cerlab.calculus.compile.plans import Node, Plan, Stratum
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.cycles import Held
from cerlab.calculus.evaluate.evaluation import Evaluation
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.instances import Instances
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Place, Var
from cerlab.calculus.online.repair import Repair, outlives_window
from cerlab.calculus.online.retention import Retention
from cerlab.core.threads import in_parallel


@dataclass
class Carried:
    """What one query leaves to the next. `operands` are the (entity, start, end) that whole-interval goals saw."""

    tables: dict[Node, Table] = field(default_factory=dict)
    ungrounded: dict[Node, Table] = field(default_factory=dict)
    armed: dict[Node, Table] = field(default_factory=dict)
    operands: Table = field(default_factory=lambda: Table.empty(3))
    points: dict[Plan, Table] = field(default_factory=dict)
    past: dict[Node, Table] = field(default_factory=dict)

    def before_undecided(self, time: int) -> int:
        """The time itself, or one before all the operands that are undecided then."""
        operands = coalesce(self.operands)
        return int(operands.start[(operands.start <= time) & (time <= operands.end)].min(initial=time + 1)) - 1


class WindowRun(Evaluation):
    """The rules over (floor, end]. `bounds` are the start, the floor and the end.

    `edits` has, by name, the records added and removed since the last query. Without it, every rule is solved afresh.
    """

    def __init__(
        self,
        background: Background,
        retention: Retention,
        events: Events,
        timing: Timing,
        bounds: tuple[int, int, int],
        before: Carried,
        edits: Mapping[str, tuple[Input, Input]] | None,
    ) -> None:
        start, floor, end = bounds
        super().__init__(background, events, timing, start, end)
        self.floor, self.retention, self.before = floor, retention, before
        self.after = Carried(self.tables, self.ungrounded, self.armed, past=self.past)
        self._repair = None if edits is None else Repair(self, edits, self._old)
        self._operands: list[Table] = []
        # An entity is settled only up to the start of the whole intervals that reach across the floor.
        reaching = coalesce(before.operands)
        self._unsettled = reaching.where((reaching.start < floor) & (floor <= reaching.end))
        if self.has_forgotten:
            self.past |= {node: self._past(node, length) for node, length in retention.look_backs.items()}
        self.records = {node: self._records(node) for node in self.rules.nodes if node.is_input}
        is_large = sum(table.size for table in self.records.values()) > MANY
        for strata in retention.waves:
            has_work = any(stratum.nodes[0].is_output for stratum in strata)
            in_parallel(self.compute, strata, worthwhile=is_large and has_work)
        self.after.operands = Table.stack(self._operands, 3)
        self.before, self._repair = Carried(), None  # This lets the last query's tables go.

    @property
    def solver(self) -> Solver:
        return _WatchfulSolver(self)

    def _past(self, node: Node, length: float) -> Table:
        """What is final, but no further before the floor than some rule looks back."""
        oldest = max(self.floor - math.ceil(length * self.timing.per_unit), PAST)
        nothing = Table.empty(node.width)
        old = self.before.tables.get(node, nothing)
        table = Table.stack([self.before.past.get(node, nothing), old.where(self.final(node, old))], node.width)
        if node in self.retention.signals:
            return readings.still_needed(table.by_time(), oldest)
        if node.space == "event":
            return table.where(table.time >= oldest).by_time()
        return table.where(table.end >= oldest)

    def _records(self, node: Node) -> Table:
        table = records.read(node, self.events.inputs.get(node.name), Place(), self.timing, self.symbols)
        is_stale = node.space == "event" and outlives_window(self, node.name)
        return table.where(table.time > self.floor) if is_stale else table

    def compute(self, stratum: Stratum) -> None:
        super().compute(stratum)
        for node in stratum.nodes:
            if self.has_forgotten and node.space == "fluent":
                self.tables[node] = self._stitched(node, self._old(node), self.tables[node])

    def _old(self, node: Node) -> Table:
        old = self.before.tables.get(node, Table.empty(node.width))
        return old.where(~self.final(node, old))

    def _stitched(self, node: Node, old: Table, new: Table) -> Table:
        """What was settled before this query, and this query's answer for the rest."""
        if node.kind == "simple":  # Its intervals were carried in with their starts.
            return in_order(Table.stack([old.where(old.end <= self.floor), new], node.width))
        parts = [clip(old, until=self._seam(node, old)), clip(new, after=self._seam(node, new))]
        return coalesce(Table.stack(parts, node.width))

    def _seam(self, node: Node, table: Table) -> Cells:
        """For each row, the time up to which the last query's answer stands."""
        settled = self._settled(node, table) if node in self.retention.revising else self.floor
        return np.where(self._is_new(node, table), PAST, settled)

    def final(self, node: Node, table: Table) -> Mask:
        """Whether each event or interval is beyond change, and of no more use to any rule."""
        if not self.has_forgotten:
            return np.zeros(table.size, np.bool_)
        if node.space == "event":
            return table.time <= self.floor
        return table.end < (self._settled(node, table) if node in self.retention.retained else self.floor)

    def _settled(self, node: Node, table: Table) -> Cells:
        position = self.retention.positions.get(node)
        return self._settled_for(filled(table.size, 0) if position is None else table[position])

    def _settled_for(self, entities: Cells) -> Cells:
        """For each entity, the time up to which even fluents of whole intervals are settled."""
        if self.retention.keeps_intervals or not self.has_forgotten:
            return filled(len(entities), PAST)
        low, high = self._unsettled.seek([entities], len(entities))
        return np.where(low < high, np.append(self._unsettled.start, 0)[low], self.floor)

    def _is_new(self, node: Node, table: Table) -> Mask:
        """Whether each row is of a newcomer to a domain, whose blank past is computed along with the window."""
        is_new = np.zeros(table.size, np.bool_)
        for domain, columns in self.retention.gates.get(node, ()):
            members, listed = self.tables[domain], self.facts.get(domain.signature, Table.empty(domain.arity))
            settled, probes = members.where(members.time <= self.floor), [table[column] for column in columns]
            is_new |= ~(settled.contains(probes, table.size) | listed.contains(probes, table.size))
        return is_new

    def domain(self, node: Node) -> Table:
        old, found = self.before.tables.get(node, Table.empty(node.width)), super().domain(node)
        if not self.has_forgotten:
            return found
        found = Table([*found.subject, np.maximum(found.time, self.floor + 1)])
        return Table.stack([old.where(old.time <= self.floor), found], node.width).distinct(node.arity)

    def held(self, node: Node) -> Held:
        if not self.has_forgotten:
            return super().held(node)
        old = self.before.ungrounded[node]
        old = old.where((old.start <= self.floor) & (old.end > self.floor) & ~self._is_new(node, old))
        pairs = Table([*old.pair, old.start], old.order)
        timers = self._running_timers(self.before.armed[node], pairs)
        if node in self.retention.gates:
            initial = Instances(self).initial(node)
            pairs = Table.stack([pairs, initial.where(self._is_new(node, initial))], pairs.width)
        return Held(pairs, timers)

    def _running_timers(self, armed: Table, held: Table) -> Table:
        """Each pair's last deadline up to the floor, if that pair has held ever since it was set."""
        if not armed.size:
            return armed
        armed = armed.where(armed.time <= self.floor)
        is_last = np.roll(changes(armed.subject, armed.size), -1)
        armed = armed.where(is_last)
        low, high = held.seek(armed.subject, armed.size)
        return armed.where((low < high) & (np.append(held.time, OPEN)[low] <= armed.time))

    def points(self, plan: Plan) -> Table:
        old = self.before.points.get(plan)
        repaired = self._repair.points(plan, old) if self._repair and old is not None else None
        self.after.points[plan] = super().points(plan) if repaired is None else repaired
        return self.after.points[plan]

    def watch(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        """Notes the operand of a whole-interval goal, less its settled part, which may be incomplete here."""
        owners, start, end = operand.flat()
        entities = self._entities(goal, rows)[owners]
        owners, entities, start, end = clip(Table([owners, entities, start, end]), self._settled_for(entities)).columns
        self._operands.append(Table([entities, start, end if goal in self.retention.touching else end - 1]))
        return IntervalLists.gathered(rows.size, owners, start, end)

    def _entities(self, goal: Goal, rows: Rows) -> Cells:
        entity = self.retention.entities.get(goal)
        return rows[entity] if isinstance(entity, Var) and entity in rows else filled(rows.size, 0)

    def resume(self, goal: Goal, rows: Rows, seeds: IntervalLists, bridges: IntervalLists) -> list[IntervalLists]:
        """What its node held up to the settled time is all that extend_through needs from before then."""
        if goal not in self.retention.resuming:
            return []
        node, plan = self.retention.resuming[goal]
        settled = self._settled_for(self._entities(goal, rows))
        unsettled, old = IntervalLists.since(settled), in_order(self._old(node))
        low, high = old.seek([rows.cells(term) for term in plan.head], rows.size)
        held = IntervalLists(low, high, old.start, old.end).combine(unsettled, DIFFERENCE)
        return [seeds.combine(unsettled, INTERSECTION).combine(held, UNION), bridges.combine(unsettled, INTERSECTION)]


class _WatchfulSolver(Solver):
    run: WindowRun

    def whole(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        return self.run.watch(goal, rows, operand)

    def resumed(self, goal: Goal, rows: Rows, seeds: IntervalLists, bridges: IntervalLists) -> list[IntervalLists]:
        return self.run.resume(goal, rows, seeds, bridges)
