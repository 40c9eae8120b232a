"""What the rules say of given instances of a fluent or event, at any time: their grounding and their deadlines."""

from collections.abc import Iterable

import numpy as np

from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.columns.timing import LONGEST_DELAY
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.evaluate.run import Dropped, Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Term, is_ground


class Instances:
    """The tables that these methods take begin with the columns of a head."""

    def __init__(self, run: Run) -> None:
        self.run, self.symbols, self._solver = run, run.symbols, Solver(run)

    def heads(self, plan: Plan, points: Table) -> Table:
        """The columns of a plan's head and the time, from those of its outputs."""
        return Rows.of_events(points, plan.outputs, self.symbols).table([*plan.head, TIME])

    def grounded(self, node: Node, table: Table) -> Mask:
        """Whether each row is an instance that the grounding allows."""
        return np.ones(table.size, np.bool_) if node.grounding is None else self.matching(node.grounding, table)

    def effective(self, node: Node, plan: Plan, heads: Table) -> Mask:
        """Whether each event or initiation has an effect: a value from the data needs grounding or a mention."""
        if node.grounding is None or (node.kind == "simple" and is_ground(plan.value)):
            return np.ones(heads.size, np.bool_)
        is_effective = self.grounded(node, heads)
        if node.kind == "simple":
            is_effective |= np.isin(heads[node.arity], self.symbols.cells(written_values(node)))
        return is_effective

    def matching(self, plans: Iterable[Plan], table: Table) -> Mask:
        """Whether each row fits the head and satisfies the body of some plan."""
        mask = np.zeros(table.size, np.bool_)
        for plan in plans:
            # Neighbors are mostly alike, so only the first of each run is solved.
            is_fresh = changes(table.columns[: len(plan.head)], table.size)
            distinct = table.where(is_fresh)
            origins, _ = self._given(plan, distinct)
            passes = np.zeros(distinct.size, np.bool_)
            passes[origins] = True
            mask |= True if passes.all() else passes[np.cumsum(is_fresh) - 1]
        return mask

    def deadlines(self, node: Node, pairs: Table) -> tuple[Cells, Cells]:
        """For each pair, the shortest delay and the value it leads to.

        The delay is 0 where there is none, and negative where several values share it and so break each other.
        """
        parts = []
        for plan in node.playing("deadline"):
            origins, rows = self._given(plan, pairs)
            values, lengths = rows.table(plan.results).columns
            delays = delays_of(plan, lengths, self.run)
            parts.append(Table([origins, delays, values]).where(values != pairs[node.arity][origins]))
        found = Table.stack(parts, 3).distinct()
        origins, delays, values = found.columns
        is_shortest = changes([origins], found.size)
        is_tied = np.roll(~changes([origins, delays], found.size), -1)
        chosen_delays, chosen_values = filled(pairs.size, 0), filled(pairs.size, 0)
        chosen_delays[origins[is_shortest]] = np.where(is_tied, -delays, delays)[is_shortest]
        chosen_values[origins[is_shortest]] = values[is_shortest]
        return chosen_delays, chosen_values

    def initial(self, node: Node) -> Table:
        """The pairs that hold initially, as if initiated just before the start."""
        found = [self._solver.solve(plan.goals).table(plan.head) for plan in node.playing("initially")]
        pairs = Table.stack(found, node.arity + 1).distinct()
        is_first = changes(pairs.columns[: node.arity], pairs.size)
        pairs = pairs.where(is_first & np.roll(is_first, -1))  # Two initial values break each other.
        return Table([*pairs.columns, filled(pairs.size, self.run.start - self.run.timing.step)])

    def _given(self, plan: Plan, table: Table) -> tuple[Cells, Rows]:
        """The row that each solution came from, and the solutions of a plan whose head is given by a table."""
        rows, origin = Rows(table.size, self.symbols).numbered()
        rows = self._solver.solve(plan.goals, rows.match(plan.head, table.columns[: len(plan.head)]))
        return rows[origin], rows


def written_values(node: Node) -> list[Term]:
    """The values that the heads of a fluent's rules spell out."""
    values = (plan.product[node.arity] for plan in node.plans)
    return list({repr(value): value for value in values if is_ground(value)}.values())


def delays_of(deadline: Plan, lengths: Cells, run: Run) -> Cells:
    """The lengths that a deadline's rule gives, in the engine's time."""
    place, delays = deadline.clause.place, run.timing.delays(run.symbols.floats(lengths))
    if delays is None:
        raise place.error("The delay of this deadline is not a positive number.")
    if run.end - run.start >= LONGEST_DELAY and (delays >= LONGEST_DELAY).any():
        raise place.error(f"Over so long a run, a delay must be shorter than {run.timing.length(LONGEST_DELAY)}.")
    return delays


def dropped(ignored: Cells, effective: Cells) -> list[Dropped]:
    """The initiations that were ignored for a value that none of the effective ones has, if there are any."""
    strangers = np.setdiff1d(ignored, effective)
    return [Dropped(int(np.isin(ignored, strangers).sum()), int(strangers[0]))] if len(strangers) else []
