"""What is beyond change once a monitor's window begins at some floor."""

import math

import numpy as np

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import PAST
from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.online.retention import Retention


class Settled:
    """`operands` are the (entity, start, end) that whole-interval goals have seen, joined up where they touch."""

    def __init__(self, retention: Retention, timing: Timing, start: int, floor: int, operands: Table) -> None:
        self.retention, self.timing, self.start, self.floor = retention, timing, start, floor
        self.has_forgotten = floor > start
        # An entity is settled only up to the start of the whole intervals that reach across the floor.
        self._reaching = operands.where((operands.start < floor) & (floor <= operands.end))

    def final(self, node: Node, table: Table) -> Mask:
        """Whether each event or interval is beyond change, and of no more use to a rule that does not look back."""
        if not self.has_forgotten:
            return np.zeros(table.size, np.bool_)
        if node.space == "event":
            return table.time <= self.floor
        return table.end < (self.of_rows(node, table) if node in self.retention.retained else self.floor)

    def of_rows(self, node: Node, table: Table) -> Cells:
        """For each interval, the time up to which its entity is settled."""
        position = self.retention.positions.get(node)
        return self.of_entities(filled(table.size, 0) if position is None else table[position])

    def of_entities(self, entities: Cells) -> Cells:
        """For each entity, the time up to which even fluents of whole intervals are settled."""
        if self.retention.keeps_intervals or not self.has_forgotten:
            return filled(len(entities), PAST)
        low, high = self._reaching.seek([entities], len(entities))
        return np.where(low < high, np.append(self._reaching.start, 0)[low], self.floor)

    def still_read(self, node: Node, final: Table) -> Table:
        """Those of a node's final rows that are no further before the floor than some rule looks back."""
        oldest = self._looked_back_to(node)
        if node in self.retention.signals:
            return readings.still_needed(final.by_time(), oldest)
        if node.space == "event":
            return final.where(final.time >= oldest).by_time()
        return final.where(final.end >= oldest)

    def oldest(self, node: Node) -> int:
        """The earliest time or end of a node's rows that are not final or are still read, apart from a signal's."""
        if node not in self.retention.retained:
            return self._looked_back_to(node)
        if self.retention.keeps_intervals:
            return PAST
        return int(self._reaching.start.min(initial=self._looked_back_to(node)))

    def _looked_back_to(self, node: Node) -> int:
        return max(self.floor - math.ceil(self.retention.look_backs.get(node, 0) * self.timing.per_unit), PAST)
