"""The episodes that a monitor has reported, with their ids."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import NOTHING, filled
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
        """The reported after a query, the changes that lead to it, and the episodes that are now final."""
        live, finished, changed, next_id = {}, {}, [], self.next_id
        for node in window.rules.nodes:
            if not (node.is_output and node.space == "fluent"):
                continue
            old, new = self.live.get(node, Table.empty(node.width + 1)), output.visible(window, window.tables[node])
            finished[node] = old.where(final := window.final(node, old))
            old = old.where(~final)
            was, now = deltas.successors(old, new, node.arity + 1)
            added = deltas.others(new.size, now)
            ids = filled(new.size, 0)
            ids[now], ids[added] = old[-1][was], np.arange(next_id, next_id + len(added))
            next_id += len(added)
            live[node] = Table([*new.columns, ids], new.order)
            moved = now[(old[-3][was] != new[-2][now]) | (old[-2][was] != new[-1][now])]
            parts = [old.rows(deltas.others(old.size, was)), live[node].rows(moved), live[node].rows(added)]
            marked = [Table([*part.columns, filled(part.size, code)]) for code, part in enumerate(parts)]
            changed.append((node, Table.stack(marked, node.width + 2)))
        codes = np.concatenate([NOTHING, *(table[-1] for _, table in changed)])
        frame = with_ids(window, changed).insert_column(1, _CHANGES.gather(codes))
        return Reported(live, next_id), frame, finished


def with_ids(window: WindowRun, tables: list[tuple[Node, Table]]) -> pl.DataFrame:
    """Id and the columns of `intervals`, from interval tables that are followed by ids."""
    ids = np.concatenate([NOTHING, *(table[node.width] for node, table in tables)])
    frame = output.intervals(window, [(node, Table(table.columns[: node.width])) for node, table in tables])
    return frame.insert_column(0, pl.Series("id", ids))
