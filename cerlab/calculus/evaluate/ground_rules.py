"""An explored cycle as the numbered rules that `sweep` applies, and its outcome as tables again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, in_order
from cerlab.calculus.columns.cells import Cells, filled
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate import sweep
from cerlab.calculus.evaluate.cycles import CycleSolver, Effects, Possible
from cerlab.calculus.language.terms import Var


@dataclass(frozen=True)
class Swept:
    """Rows of (number, times...) for the intervals, the deadlines that were set, and the events of a stratum."""

    possible: Mapping[Node, Possible]
    held: Cells
    armed: Cells
    happened: Cells

    def intervals(self, node: Node) -> Table:
        return in_order(self._named(node, self.held))

    def timers(self, node: Node) -> Table:
        return in_order(self._named(node, self.armed))

    def events(self, node: Node) -> Table:
        return self._named(node, self.happened).distinct().by_time()

    def _named(self, node: Node, numbered: Cells) -> Table:
        """The rows that belong to a node, with its columns in place of the number."""
        instances = self.possible[node].instances
        numbers, *times = numbered.T
        rows = numbers - self.possible[node].offset
        is_own = (rows >= 0) & (rows < instances.size)
        return Table([*(column[rows[is_own]] for column in instances.subject), *(time[is_own] for time in times)])


class GroundRules:
    """A node's level is its place in the order in which the stratum's nodes act at one time-point."""

    def __init__(self, cycle: CycleSolver) -> None:
        self._cycle = cycle

    def swept(self) -> Swept:
        cycle = self._cycle
        blocks, levels, pairs = [], [], []
        for level, node in enumerate(cycle.nodes):
            if node.kind == "simple":
                pairs.append(self._pairs(node))
                levels.append(filled(len(np.unique(self._fluents(node))), level))
            blocks += [self._rules(node, level, effects) for effects in cycle.effects[node]]
        rules = _in_time_order(blocks)
        held, armed, fired, finished = sweep.sweep(
            rules, np.concatenate(pairs), np.concatenate(levels), cycle.atom_count, cycle.end
        )
        if not finished:
            node = cycle.nodes[0]
            raise node.plans[0].clause.place.error(
                f"Deadlines of {node.name} fire more than {sweep.MAX_DEADLINES:,} times. Lengthen them."
            )
        marks = rules[fired & (rules[:, sweep.ACTION] == sweep.MARK)]
        return Swept(cycle.possible, held, armed, marks[:, [sweep.TARGET, sweep.TIME]])

    def _fluents(self, node: Node) -> Cells:
        """The number of each pair's fluent."""
        possible = self._cycle.possible[node]
        is_new = changes(possible.instances.columns[: node.arity], possible.instances.size)
        return np.cumsum(is_new) - 1 + possible.first_fluent

    def _pairs(self, node: Node) -> Cells:
        """The node's rows of the sweep's `pairs`."""
        cycle = self._cycle
        possible, held = cycle.possible[node], cycle.held[node]
        pairs = possible.instances
        since, set_at = filled(pairs.size, OPEN), filled(pairs.size, OPEN)
        for column, known in ((since, held.pairs), (set_at, held.timers)):
            rows, _ = pairs.seek(known.subject, known.size)
            column[rows] = known.time
        is_postponable = cycle.instances.matching(node.playing("postpones"), pairs)
        return np.column_stack([self._fluents(node), *cycle.timers(node, possible), is_postponable, since, set_at])

    def _rules(self, node: Node, level: int, effects: Effects) -> list[Cells]:
        """The columns of the ground rules of some effects."""
        possible, plan, table = self._cycle.possible[node], effects.plan, effects.table
        chosen: Cells | slice = slice(None)
        if plan is None:  # A negated goal, whose table holds the atoms.
            action, targets = sweep.MARK, table[0]
        elif plan.role != "terminates":
            action = sweep.MARK if plan.role == "happens" else sweep.INITIATE
            targets = possible.number(table.subject, table.size)
        elif isinstance(plan.value, Var) and plan.value not in (*plan.outputs, *plan.arguments):  # It ends any value.
            chosen, which = self._cycle.terminated(effects, possible.instances, one_value=True)
            action, targets = sweep.CLEAR, self._fluents(node)[which]
        else:
            chosen, which = self._cycle.terminated(effects, possible.instances)
            action, targets = sweep.TERMINATE, which + possible.offset
        levels, actions = filled(len(targets), level), filled(len(targets), action)
        return [table.time[chosen], levels, actions, targets, *(column[chosen] for column in effects.conditions)]


def _in_time_order(blocks: list[list[Cells]]) -> Cells:
    """Blocks of columns as one array of rules. Those with fewer conditions are padded with true ones."""
    sizes = [len(block[sweep.TIME]) for block in blocks]
    rules = np.full((sum(sizes), max(map(len, blocks), default=sweep.CONDITIONS)), sweep.TRUE, np.int64)
    first = 0
    for block, size in zip(blocks, sizes, strict=True):
        rules[first : first + size, : len(block)] = np.column_stack(block)
        first += size
    return rules[np.argsort(rules[:, sweep.TIME], kind="stable")]
