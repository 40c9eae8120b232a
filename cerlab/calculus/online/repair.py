"""A plan's outputs in a window, from those of the last query and what has changed since.

New events are solved against the current fluents, and old events only where something they read has changed.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns.algebra import PAST
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.timed import Happens
from cerlab.calculus.compile.plans import Lookup, Node, Plan, lookups
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Place
from cerlab.calculus.online import deltas

# Repair has fixed costs, so a rule with few triggering events, or mostly new ones, is solved afresh.
MIN_REPAIRED_ROWS = 20_000
MAX_NEW_SHARE = 0.3


class Region(NamedTuple):
    """Stretches of time (start, end], each of one entity, sorted by entity."""

    entity: Cells
    start: Cells
    end: Cells


class Repair:
    """`edits` has, by name, the records added and removed since the last query. `old` gives a node's table then."""

    def __init__(self, run: Run, edits: Mapping[str, tuple[Input, Input]], old: Callable[[Node], Table]) -> None:
        self._run, self._edits, self._old = run, edits, old
        self._changes: dict[Node, tuple[Table, Table]] = {}

    def points(self, plan: Plan, old: Table) -> Table | None:
        """The plan's outputs from its `old` ones, or None if solving it afresh is as good."""
        if plan.reads_past or not plan.outputs or plan.trigger.args[:1] != (plan.outputs[0],):
            return None
        triggers = self._run.source(plan.trigger)
        if triggers.size < MIN_REPAIRED_ROWS or not (changed := self._what_changed(plan, triggers)):
            return None
        fresh, regions = changed
        if regions:
            is_dropped, is_solved = np.zeros(old.size, np.bool_), np.zeros(triggers.size, np.bool_)
            for region in [*regions, Region(fresh[0], fresh.time - 1, fresh.time)]:
                deltas.mark(is_dropped, old[0], old.time, *region)
                deltas.mark(is_solved, triggers[0], triggers.time, *region)
            old, fresh = old.where(~is_dropped), triggers.where(is_solved)
        after = self._run.floor if self._run.has_forgotten else PAST
        return deltas.spliced(old, Solver(self._run).points(plan, fresh), after)

    def _what_changed(self, plan: Plan, triggers: Table) -> tuple[Table, list[Region]] | None:
        """The new triggering events, and where old ones must be solved again. None if that cannot be narrowed down."""
        entity, fresh, regions = plan.outputs[0], Table.empty(triggers.width), []
        reads = [(goal, source) for goal in lookups(plan.goals) if goal.space != "fact" for source in goal.sources]
        for goal, source in reads:
            if source.kind == "input event" and outlives_window(self._run, source.name):
                return None
            added, removed = self._changed(source)
            if goal is plan.trigger and isinstance(goal, Happens) and len(goal.sources) == 1:
                fresh, added = added, Table.empty(0)
                if fresh.size > MAX_NEW_SHARE * triggers.size:
                    return None
            for table in (added, removed):
                if table.size and entity not in goal.args:
                    return None
                if table.size:
                    regions.append(_region(goal, table, goal.args.index(entity)))
        return fresh, regions

    def _changed(self, node: Node) -> tuple[Table, Table]:
        """The events that a node has gained and lost, or the parts of its intervals that differ."""
        if node not in self._changes:
            run, new = self._run, self._run.tables[node]
            if node.kind == "input event":
                edits = self._edits.get(node.name, (None, None))
                added, removed = (records.read(node, given, Place(), run.timing, run.symbols) for given in edits)
            elif node.kind == "event":
                old = self._old(node)
                added, removed = deltas.without(new, old), deltas.without(old, new)
            else:
                added, removed = deltas.changed_parts(self._old(node), new), Table.empty(0)
            self._changes[node] = added, removed
        return self._changes[node]


def outlives_window(run: Run, name: str) -> bool:
    """Whether records of that name stay in the store after their time has left the window."""
    if name not in run.events or not run.has_forgotten:
        return False
    return run.events.inputs[name].lasting or name in run.rules.input_fluents


def _region(goal: Lookup, changed: Table, entity_column: int) -> Region:
    table = changed.sorted_by([entity_column])
    if goal.space == "event":
        return Region(table[entity_column], table.time - 1, table.time)
    return Region(table[entity_column], table.start, table.end)
