"""One query of a monitor: a run over the window that begins from what the query before it knew."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, PAST, IntervalLists, clip, coalesce, in_order
from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import MANY, Table, changes
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Goal, Node, Plan, Stratum, walk
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Place, Var
from cerlab.calculus.online import deltas
from cerlab.calculus.online.retention import Retention
from cerlab.core.threads import in_parallel

# Repair has fixed costs, so a rule with few triggering events, or mostly new ones, is solved afresh.
MIN_REPAIRED_ROWS = 20_000
MAX_NEW_SHARE = 0.3


@dataclass
class Carried:
    """What one query leaves to the next. `operands` are the (entity, start, end) that whole-interval goals saw."""

    tables: dict[Node, Table] = field(default_factory=dict)
    ungrounded: dict[Node, Table] = field(default_factory=dict)
    armed: dict[Node, Table] = field(default_factory=dict)
    operands: Table = field(default_factory=lambda: Table.empty(3))
    points: dict[Plan, Table] = field(default_factory=dict)


class WindowRun(Run):
    """The rules over (floor, end]. `edits` has, by name, the records added and removed since the last query."""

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
        super().__init__(background, events, timing, bounds[0], bounds[2])
        self.floor, self.retention, self.before, self.edits = bounds[1], retention, before, edits
        self.after = Carried(self.tables, self.ungrounded, self.armed)
        self._operands: list[Table] = []
        self._changes: dict[Node, tuple[Table, Table]] = {}
        # An entity is settled only up to the start of the whole intervals that reach across the floor.
        reaching = coalesce(before.operands)
        self._cuts = reaching.where((reaching[1] < self.floor) & (self.floor <= reaching[2]))
        for node in self.rules.nodes:
            if node.is_input:
                table = self._read(node, events.inputs.get(node.name))
                is_stale = node.space == "event" and table.size and self._outlives(node.name)
                self.records[node] = table.where(table[-1] > self.floor) if is_stale else table
        large = sum(table.size for table in self.records.values()) > MANY
        for strata in retention.waves:
            in_parallel(
                self.compute, strata, worthwhile=large and any(stratum.nodes[0].is_output for stratum in strata)
            )
        self.after.operands = Table.stack(self._operands, 3)
        self.before, self.edits, self._changes = Carried(), None, {}

    @property
    def solver(self) -> Solver:
        return _Watchful(self)

    def _outlives(self, name: str) -> bool:
        """Whether records of that name stay in the store after their time has left the window."""
        also_fluent = any(node.kind == "input fluent" and node.name == name for node in self.rules.nodes)
        return self.floor > self.start and (self.events.inputs[name].lasting or also_fluent)

    def _read(self, node: Node, given: Input | None) -> Table:
        return records.read(node, given, Place(), self.timing, self.symbols)

    def compute(self, stratum: Stratum) -> None:
        super().compute(stratum)
        for node in stratum.nodes if self.floor > self.start else ():
            if node.space == "fluent":
                self.tables[node] = self._stitched(node, self._old(node), self.tables[node])

    def _old(self, node: Node) -> Table:
        old = self.before.tables.get(node, Table.empty(node.width))
        return old.where(~self.final(node, old))

    def _stitched(self, node: Node, old: Table, new: Table) -> Table:
        """What was settled before this query, and this query's answer for the rest."""
        if node.kind == "simple":  # Its intervals were carried in with their starts.
            return in_order(Table.stack([old.where(old[-1] <= self.floor), new], node.width))
        seams = [
            np.where(
                self._is_new(node, table),
                PAST,
                self.cut(node, table) if node in self.retention.revising else self.floor,
            )
            for table in (old, new)
        ]
        return coalesce(Table.stack([clip(old, until=seams[0]), clip(new, after=seams[1])], node.width))

    def final(self, node: Node, table: Table) -> Mask:
        """Whether each event or interval is beyond change, and of no more use to any rule."""
        if self.floor == self.start:
            return np.zeros(table.size, np.bool_)
        if node.space == "event":
            return table[node.arity] <= self.floor
        return table[node.arity + 2] < (self.cut(node, table) if node in self.retention.retained else self.floor)

    def cut(self, node: Node, table: Table) -> Cells:
        position = self.retention.positions.get(node)
        return self.entity_cut(filled(table.size, 0) if position is None else table[position])

    def entity_cut(self, entities: Cells) -> Cells:
        """For each entity, the time up to which even fluents of whole intervals are settled."""
        if self.retention.keeps_intervals or self.floor == self.start:
            return filled(len(entities), PAST)
        low, high = self._cuts.seek([entities], len(entities))
        return np.where(low < high, np.append(self._cuts[1], 0)[low], self.floor)

    def _is_new(self, node: Node, table: Table) -> Mask:
        """Whether each row is of a newcomer to a domain, whose blank past is computed along with the window."""
        new = np.zeros(table.size, np.bool_)
        for domain, columns in self.retention.gates.get(node, ()):
            members, listed = (
                self.tables[domain],
                self.background.facts.get(domain.signature, Table.empty(domain.arity)),
            )
            probes = [table[column] for column in columns]
            settled = members.where(members[-1] <= self.floor)
            new |= ~(settled.contains(probes, table.size) | listed.contains(probes, table.size))
        return new

    def domain(self, node: Node) -> Table:
        old, found = self.before.tables.get(node, Table.empty(node.width)), super().domain(node)
        if self.floor == self.start:
            return found
        found = Table([*found.columns[:-1], np.maximum(found[-1], self.floor + 1)])
        return Table.stack([old.where(old[-1] <= self.floor), found], node.width).distinct(node.arity)

    def held(self, node: Node) -> tuple[Table, Table]:
        if self.floor == self.start:
            return super().held(node)
        old, armed = self.before.ungrounded[node], self.before.armed[node]
        old = old.where((old[-2] <= self.floor) & (old[-1] > self.floor) & ~self._is_new(node, old))
        held = Table(old.columns[:-1], old.order)
        if armed.size:
            armed = armed.where(armed[-1] <= self.floor)
            armed = armed.where(np.roll(changes(armed.columns[:-1], armed.size), -1))
            low, high = held.seek(armed.columns[:-1], armed.size)
            armed = armed.where((low < high) & (np.append(held[-1], OPEN)[low] <= armed[-1]))
        if node in self.retention.gates:
            initial = self.initial(node)
            held = Table.stack([held, initial.where(self._is_new(node, initial))], held.width)
        return held, armed

    def points(self, plan: Plan) -> Table:
        repaired = self._repaired(plan)
        self.after.points[plan] = self.solver.points(plan) if repaired is None else repaired
        return self.after.points[plan]

    def _repaired(self, plan: Plan) -> Table | None:
        """The plan's outputs from those of the last query, or None if solving it afresh is as good.

        New events are solved against the current fluents, and old events only where something they read has changed.
        """
        old, trigger = self.before.points.get(plan), plan.goals[0]
        if self.edits is None or old is None or not plan.outputs or trigger.args[:1] != (plan.outputs[0],):
            return None
        triggers = self.source(trigger)
        if triggers.size < MIN_REPAIRED_ROWS:
            return None
        fresh, regions = Table.empty(triggers.width), []
        for goal in walk(plan.goals):
            for source in goal.sources if goal.op != "fact" else ():
                if source.kind == "input event" and source.name in self.events and self._outlives(source.name):
                    return None
                added, removed = self._changed(source)
                if goal is trigger and goal.op == "event" and len(goal.sources) == 1:
                    fresh, added = added, Table.empty(0)
                    if fresh.size > MAX_NEW_SHARE * triggers.size:
                        return None
                for table in (table for table in (added, removed) if table.size):
                    if plan.outputs[0] not in goal.args:
                        return None
                    table = table.sorted_by([column := goal.args.index(plan.outputs[0])])
                    regions.append((table[column], table[-1] - 1 if goal.op == "event" else table[-2], table[-1]))
        if regions:
            dropped, again = np.zeros(old.size, np.bool_), np.zeros(triggers.size, np.bool_)
            for region in regions:
                deltas.mark(dropped, old[0], old[-1], *region)
            for region in [*regions, (fresh[0], fresh[-1] - 1, fresh[-1])]:
                deltas.mark(again, triggers[0], triggers[-1], *region)
            if fresh.size:
                deltas.mark(dropped, old[0], old[-1], fresh[0], fresh[-1] - 1, fresh[-1])
            old, fresh = old.where(~dropped), triggers.where(again)
        after = self.floor if self.floor > self.start else PAST
        return deltas.spliced(old, self.solver.points(plan, fresh), after)

    def _changed(self, node: Node) -> tuple[Table, Table]:
        """The events that a node has gained and lost, or the parts of its intervals that differ."""
        if node not in self._changes:
            assert self.edits is not None
            new = self.tables[node]
            if node.kind == "input event":
                added, removed = self.edits.get(node.name, (None, None))
                self._changes[node] = self._read(node, added), self._read(node, removed)
            elif node.kind == "event":
                old = self._old(node)
                self._changes[node] = deltas.without(new, old), deltas.without(old, new)
            else:
                self._changes[node] = deltas.changed_parts(self._old(node), new), Table.empty(0)
        return self._changes[node]

    def watch(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        """Notes the operand of a whole-interval goal, less its settled part, which may be incomplete here."""
        entity = self.retention.entities.get(goal)
        owners, start, end = operand.flat()
        entities = rows[entity][owners] if isinstance(entity, Var) and entity in rows else filled(len(owners), 0)
        live = clip(Table([owners, entities, start, end]), after=self.entity_cut(entities))
        self._operands.append(Table([live[1], live[2], live[3] - (goal not in self.retention.touching)]))
        return IntervalLists.gathered(rows.size, live[0], live[2], live[3])


class _Watchful(Solver):
    run: WindowRun

    def whole(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        return self.run.watch(goal, rows, operand)
