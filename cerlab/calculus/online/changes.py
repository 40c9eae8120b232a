"""The episodes that a monitor has reported, with their ids."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import in_order
from cerlab.calculus.columns.cells import NOTHING, Cells, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate import output
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.online import deltas
from cerlab.calculus.online.ledger import Ledger
from cerlab.calculus.online.rope import Rope, around
from cerlab.calculus.online.settled import Settled

_CHANGES = pl.Series("change", ["withdrawn", "changed", "added"])


@dataclass(frozen=True)
class Reported:
    """For each output fluent, its interval table with a last column of ids.

    That is in `live` after a run over the whole window, and in `ropes` while the window is in a ledger.
    """

    live: dict[Node, Table] = field(default_factory=dict)
    next_id: int = 0
    ropes: dict[Node, Rope] = field(default_factory=dict)

    def flattened(self) -> "Reported":
        tables = {node: rope.between().rows.sorted_by(range(node.width - 1)) for node, rope in self.ropes.items()}
        return Reported(self.live | tables, self.next_id)

    def compared(self, run: Run, settled: Settled) -> "Report":
        """After a run over the whole window, whose tables are compared with all that was reported."""
        report, live = Report(run, self.next_id), {}
        for node in _shown(run):
            before = self.live.get(node, Table.empty(node.width + 1))
            is_final = settled.final(node, _intervals(node, before))
            report.finished[node] = before.where(is_final)
            live[node] = report.numbered(node, before.where(~is_final), run.tables[node])
        report.reported = Reported(live, report.next_id)
        return report

    def told(self, run: Run, ledger: Ledger) -> "Report":
        """After reruns on a ledger, which has noted what they changed."""
        report, ropes = Report(run, self.next_id), {}
        for node in _shown(run):
            rope = self.ropes.get(node) or Rope.of(self.live.get(node, Table.empty(node.width + 1)), node.width - 1)
            ended = rope.between(end=ledger.settled.floor - 1)
            ended = ended.where(ledger.settled.final(node, _intervals(node, ended.rows)))
            report.finished[node] = ended.rows.sorted_by(range(node.width - 1))
            removed, added = ended.places, Table.empty(node.width + 1)
            if node in ledger.differences:
                gone, come = ledger.differences[node]
                gone = output.visible(run, gone)
                before = rope.within(around(gone[0], gone.end))
                before = before.where(gone.contains(before.rows.columns[: node.width], before.rows.size))
                added = report.numbered(node, before.rows.sorted_by(range(node.width - 1)), in_order(come))
                removed = np.sort(np.concatenate([removed, before.places]))
            ropes[node] = rope.edited(removed, added)
        report.reported = Reported({}, report.next_id, ropes)
        return report


class Report:
    """What is `reported` after a query, the changes that lead to it, and the episodes that are now `finished`."""

    reported: Reported

    def __init__(self, run: Run, next_id: int) -> None:
        self.run, self.next_id = run, next_id
        self.finished: dict[Node, Table] = {}
        self._changed: list[tuple[Node, Table]] = []
        self._kinds = [NOTHING]

    def numbered(self, node: Node, before: Table, intervals: Table) -> Table:
        """The intervals with their ids, once it is noted how they differ from those that were reported before."""
        old, new = _intervals(node, before), output.visible(self.run, intervals)
        was, now = deltas.successors(old, new)
        added = deltas.others(new.size, now)
        ids = filled(new.size, 0)
        ids[now], ids[added] = _ids(node, before)[was], np.arange(self.next_id, self.next_id + len(added))
        self.next_id += len(added)
        after = Table([*new.columns, ids], new.order)
        moved = now[(old.start[was] != new.start[now]) | (old.end[was] != new.end[now])]
        parts = [before.rows(deltas.others(old.size, was)), after.rows(moved), after.rows(added)]
        self._changed.append((node, Table.stack(parts, node.width + 1)))
        self._kinds += [filled(part.size, kind) for kind, part in enumerate(parts)]
        return after

    def changes(self) -> pl.DataFrame:
        return with_ids(self.run, self._changed).insert_column(1, _CHANGES[np.concatenate(self._kinds)])


def with_ids(run: Run, tables: list[tuple[Node, Table]]) -> pl.DataFrame:
    """Id and the columns of `intervals`, from interval tables that are followed by ids."""
    ids = np.concatenate([NOTHING, *(_ids(node, table) for node, table in tables)])
    frame = output.intervals(run, [(node, _intervals(node, table)) for node, table in tables])
    return frame.insert_column(0, pl.Series("id", ids))


def _shown(run: Run) -> list[Node]:
    return [node for node in run.rules.nodes if node.is_shown and node.space == "fluent"]


def _intervals(node: Node, reported: Table) -> Table:
    return Table(reported.columns[: node.width], reported.order)


def _ids(node: Node, reported: Table) -> Cells:
    return reported[node.width]
