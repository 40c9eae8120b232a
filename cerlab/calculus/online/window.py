"""One query of a monitor: a run over the window that begins from what the query before it knew."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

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
from cerlab.calculus.columns.cells import Cells, Mask, Symbols, filled
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import MANY, Table, changes
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.goal import Goal
from cerlab.calculus.compile.plans import Node, Stratum
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import within
from cerlab.calculus.evaluate.cycles import Held
from cerlab.calculus.evaluate.evaluation import Evaluation
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.instances import Instances
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Place, Var
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.settled import Settled
from cerlab.core.threads import in_parallel


@dataclass
class Carried:
    """What one query leaves to the next.

    `operands` are the (entity, start, end) that whole-interval goals saw, joined up where they touch.
    """

    tables: dict[Node, Table] = field(default_factory=dict)
    ungrounded: dict[Node, Table] = field(default_factory=dict)
    armed: dict[Node, Table] = field(default_factory=dict)
    operands: Table = field(default_factory=lambda: Table.empty(3))
    past: dict[Node, Table] = field(default_factory=dict)

    def before_undecided(self, time: int) -> int:
        """The time itself, or one before all the operands that are undecided then."""
        _, start, end = self.operands.columns
        return int(start[(start <= time) & (time <= end)].min(initial=time + 1)) - 1

    def floor_for(self, horizon: int, timing: Timing, retention: Retention, earlier: int) -> int:
        """Where a run must begin if records after the horizon have changed. The query before began at `earlier`."""
        # The earliest of them moves back to a tick, and an input fluent's start event comes a tick before that.
        first_tick = (horizon + 1) // timing.step * timing.step
        floor = PAST if retention.keeps_events or retention.awaits_frames else first_tick - timing.step - 1
        for _ in range(retention.layers):
            floor = max(self.before_undecided(floor), min(floor, earlier))
        return floor


def expiry(names: Iterable[str], rules: Rules, timing: Timing, floor: int) -> dict[str, int]:
    """For each name, the time up to which records are let go. A point of an input fluent stays while it lasts."""
    fluents = rules.input_fluents
    lingering = timing.tick if timing.is_continuous else 0
    return {name: floor - lingering if name in fluents else floor for name in names}


def read_since(start: int, node: Node, given: Input | None, timing: Timing, symbols: Symbols) -> Table:
    """An input node's records. An interval that reaches in from before the start is cut, and is no event."""
    if given and given.lasting:
        given = within(given, timing, start, lasts=node.space == "fluent")
    return records.read(node, given, Place(), timing, symbols)


class WindowRun(Evaluation):
    """The rules from the floor of what is `settled` up to the `end`."""

    def __init__(self, background: Background, events: Events, settled: Settled, end: int, before: Carried) -> None:
        super().__init__(background, events, settled.timing, settled.start, end)
        retention = settled.retention
        self.floor, self.retention, self.settled, self.before = settled.floor, retention, settled, before
        self.after = Carried(self.tables, self.ungrounded, self.armed, past=self.past)
        self._operands: list[Table] = []
        if self.has_forgotten:
            self.past |= {node: self._past(node) for node in retention.look_backs}
        self.records = {node: self._records(node) for node in self.rules.nodes if node.is_input}
        is_large = sum(table.size for table in self.records.values()) > MANY
        for strata in retention.waves:
            has_work = any(stratum.nodes[0].is_output for stratum in strata)
            in_parallel(self.compute, strata, worthwhile=is_large and has_work)
        if self._operands:
            self.after.operands = coalesce(Table.stack(self._operands, 3))
        self.before = Carried()  # This lets the last query's tables go.

    @property
    def solver(self) -> Solver:
        return _WatchfulSolver(self)

    def _past(self, node: Node) -> Table:
        nothing = Table.empty(node.width)
        old = self.before.tables.get(node, nothing)
        parts = [self.before.past.get(node, nothing), old.where(self.settled.final(node, old))]
        return self.settled.still_read(node, Table.stack(parts, node.width))

    def _records(self, node: Node) -> Table:
        given = self.events.inputs.get(node.name)
        table = read_since(self.start, node, given, self.timing, self.symbols)
        outlives_window = given is not None and (given.lasting or node.name in self.rules.input_fluents)
        is_stale = outlives_window and self.has_forgotten and node.space == "event"
        return table.where(table.time > self.floor) if is_stale else table

    def compute(self, stratum: Stratum) -> None:
        super().compute(stratum)
        for node in stratum.nodes:
            if self.has_forgotten and node.space == "fluent":
                self.tables[node] = self._stitched(node, self._old(node), self.tables[node])

    def _old(self, node: Node) -> Table:
        old = self.before.tables.get(node, Table.empty(node.width))
        return old.where(~self.settled.final(node, old))

    def _stitched(self, node: Node, old: Table, new: Table) -> Table:
        """What was settled before this query, and this query's answer for the rest."""
        if node.kind == "simple":  # Its intervals were carried in with their starts.
            return in_order(Table.stack([old.where(old.end <= self.floor), new], node.width))
        parts = [clip(old, until=self._seam(node, old)), clip(new, after=self._seam(node, new))]
        return coalesce(Table.stack(parts, node.width))

    def _seam(self, node: Node, table: Table) -> Cells:
        """For each row, the time up to which the last query's answer stands."""
        settled = self.settled.of_rows(node, table) if node in self.retention.revising else self.floor
        return np.where(self._is_new(node, table), PAST, settled)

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
        timers = self._running_timers(self.before.armed.get(node, Table.empty(node.width - 1)), pairs)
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

    def watch(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        """Notes the operand of a whole-interval goal, less its settled part, which may be incomplete here."""
        owners, start, end = operand.flat()
        entities = self._entities(goal, rows)[owners]
        owners, entities, start, end = clip(
            Table([owners, entities, start, end]), self.settled.of_entities(entities)
        ).columns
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
        settled = self.settled.of_entities(self._entities(goal, rows))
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
