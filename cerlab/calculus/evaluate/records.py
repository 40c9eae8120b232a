"""Inputs as the rules read them: the right columns, on the clock's ticks, within the bounds.

The records of an input fluent are (arguments..., value, end, start), with the engine's (start, end].
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN, coalesce
from cerlab.calculus.columns.cells import SMALL, Cells, Symbols, filled
from cerlab.calculus.columns.tables import Table, event_order
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.language.terms import Place


def columns_read(node: Node, given: Input, place: Place) -> list[str]:
    """The input's columns that are the node's arguments and, if it is there, its value."""
    labels = list(given.schema)
    args = [label for label in labels if label != "value"]
    if node.takes_any_form and node.space == "fluent" and not given.lasting:
        return labels[:1]  # It is empty.
    if node.space == "event" and (len(labels) == node.arity or (given.lasting and len(args) == node.arity)):
        return labels if len(labels) == node.arity else args
    if node.takes_any_form and (node.space, node.arity) == ("event", 2):
        return labels[:1]  # A mark stands for the other columns.
    if node.space == "fluent":
        if len(args) == node.arity < len(labels):
            return [*args, "value"]
        has_own_value = given.lasting and given.schema.get("value") == pl.String  # As a result's episodes have.
        if len(labels) == node.arity and not has_own_value:
            return labels
        if len(labels) == node.arity + 1:
            return labels
    hidden = " An episode's columns from duration on are not among them." if given.lasting and args != labels else ""
    raise place.error(
        f"{node.name} has {node.arity} arguments here, but its frame has {len(labels)} columns besides the time: "
        f"{', '.join(labels) or 'none'}.{hidden} Select the columns that the rule means, or write _ for the others."
    )


def read(node: Node, given: Input | None, place: Place, timing: Timing, symbols: Symbols) -> Table:
    """The records of an input node."""
    if given is None or not given.table.size:
        return Table.empty(node.width)
    if node.takes_any_form and node.space == "fluent" and not given.lasting:
        return Table.empty(node.width)
    table, labels = given.records, list(given.schema)
    chosen = [labels.index(label) for label in columns_read(node, given, place)]
    columns, time = [table[at] for at in chosen], on_ticks(table.time, timing)
    if node.space == "event" and len(chosen) < node.arity:  # It takes any form, and is no signal.
        marks = _marks(table.columns[1 : len(labels)], table.size)
        return Table([*columns, marks, time], event_order(node.width))
    if node.space == "event":
        if len(chosen) == table.width - 1 and time is table.time:
            return table
        return Table([*columns, time], event_order(len(chosen) + 1) if chosen[:1] == [0] else ()).by_time()
    if len(chosen) == node.arity:
        columns.append(filled(table.size, symbols.cell("true")))
    if given.lasting:
        start, end = (
            time - timing.shift,
            np.where(table.until < OPEN, on_ticks(table.until, timing) - timing.shift, OPEN),
        )
    elif timing.point_length:
        start = time - timing.step
        end = start + timing.point_length
    else:
        example = 0.5 if timing.clock.is_numeric else "30s"
        raise place.error(f"{node.name} is given by time-points, so say how long each lasts, as in tick={example!r}.")
    return Table([*columns, end, start]).by_time()


def _marks(columns: Sequence[Cells], size: int) -> Cells:
    """A number for each row that tells it from other rows, so that two records at one time count as two."""
    if not columns:
        return filled(size, 0)
    hashes = pl.DataFrame(list(columns), orient="col").hash_rows()
    return (hashes % SMALL).cast(pl.Int64).to_numpy(writable=True)


def on_ticks(times: Cells, timing: Timing) -> Cells:
    return times - times % timing.step if timing.step > 1 else times


def fluent_intervals(records: Table, last: int) -> Table:
    """The maximal intervals that records give by the time `last`."""
    *pair, end, start = records.columns
    table = Table([*pair, start, np.where(end > last, OPEN, end)])
    return coalesce(table.where(start < end))
