"""The episodes that a monitor has reported, with their ids."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import NOTHING, Cells, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate import output
from cerlab.calculus.online import deltas
from cerlab.calculus.online.window import WindowRun

_CHANGES = pl.Series("change", ["withdrawn", "changed", "added"])


@dataclass(frozen=True)
class Reported:
    """`live` has, for each output fluent, its interval table with a last column of ids."""

    live: dict[Node, Table] = field(default_factory=dict)
    next_id: int = 0

    def updated(self, window: WindowRun) -> tuple["Reported", pl.DataFrame, dict[Node, Table]]:
        """What is reported after a query, the changes that lead to it, and the episodes that are now final."""
        live, finished, changed, kinds, next_id = {}, {}, [], [NOTHING], self.next_id
        for node in window.rules.nodes:
            if not (node.is_shown and node.space == "fluent"):
                continue
            before = self.live.get(node, Table.empty(node.width + 1))
            is_final = window.final(node, _intervals(node, before))
            finished[node], before = before.where(is_final), before.where(~is_final)
            old, new = _intervals(node, before), output.visible(window, window.tables[node])
            was, now = deltas.successors(old, new)
            added = deltas.others(new.size, now)
            ids = filled(new.size, 0)
            ids[now], ids[added] = _ids(node, before)[was], np.arange(next_id, next_id + len(added))
            next_id += len(added)
            live[node] = Table([*new.columns, ids], new.order)
            moved = now[(old.start[was] != new.start[now]) | (old.end[was] != new.end[now])]
            parts = [before.rows(deltas.others(old.size, was)), live[node].rows(moved), live[node].rows(added)]
            changed.append((node, Table.stack(parts, node.width + 1)))
            kinds += [filled(part.size, kind) for kind, part in enumerate(parts)]
        frame = with_ids(window, changed).insert_column(1, _CHANGES.gather(np.concatenate(kinds)))
        return Reported(live, next_id), frame, finished


def with_ids(window: WindowRun, tables: list[tuple[Node, Table]]) -> pl.DataFrame:
    """Id and the columns of `intervals`, from interval tables that are followed by ids."""
    ids = np.concatenate([NOTHING, *(_ids(node, table) for node, table in tables)])
    frame = output.intervals(window, [(node, _intervals(node, table)) for node, table in tables])
    return frame.insert_column(0, pl.Series("id", ids))


def _intervals(node: Node, reported: Table) -> Table:
    return Table(reported.columns[: node.width], reported.order)


def _ids(node: Node, reported: Table) -> Cells:
    return reported[node.width]
