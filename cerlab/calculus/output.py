"""The engine's tables as users' frames."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from cerlab.calculus.cells import NOTHING, Cells, Symbols
from cerlab.calculus.clock import Clock
from cerlab.calculus.plans import Node
from cerlab.calculus.spans import OPEN
from cerlab.calculus.tables import Table

if TYPE_CHECKING:
    from cerlab.calculus.run import Run


def shown(run: "Run", intervals: Table) -> tuple[Table, pl.Series, pl.Series]:
    """The intervals that are long enough to show, and their starts and ends as users see them."""
    clock = run.clock
    start, end = np.maximum(intervals[-2] + clock.shift, run.earliest), np.minimum(intervals[-1] + clock.shift, OPEN)
    visible = clock.rounded(start) < clock.rounded(end)
    return intervals.where(visible), clock.decode(start[visible]), clock.decode(end[visible])


def intervals(run: "Run", tables: Iterable[tuple[Node, Table]]) -> pl.DataFrame:
    """Fluent, args, value, start and end. Any columns between a table's value and its times are left out."""
    parts = [(node, *shown(run, table)) for node, table in tables if table.size]
    names = [(node.name, table.columns[: node.arity], table.size) for node, table, _, _ in parts]
    nothing = run.clock.decode(NOTHING)
    return pl.DataFrame(
        {
            **_subjects("fluent", names, run.symbols),
            "value": run.symbols.texts(np.concatenate([NOTHING, *(table[node.arity] for node, table, _, _ in parts)])),
            "start": pl.concat([nothing, *(start for _, _, start, _ in parts)]),
            "end": pl.concat([nothing, *(end for _, _, _, end in parts)]),
        }
    )


def events(run: "Run", tables: Iterable[tuple[Node, Table]]) -> pl.DataFrame:
    return records([(node.name, table.columns[:-1], table[-1]) for node, table in tables], run.symbols, run.clock)


def records(parts: Sequence[tuple[str, Sequence[Cells], Cells]], symbols: Symbols, clock: Clock) -> pl.DataFrame:
    """Event, args and time, from the name, argument columns and times of each part."""
    subjects = _subjects("event", [(name, args, len(times)) for name, args, times in parts], symbols)
    return pl.DataFrame({**subjects, "time": clock.decode(np.concatenate([NOTHING, *(part[2] for part in parts)]))})


def _subjects(
    heading: str, parts: Sequence[tuple[str, Sequence[Cells], int]], symbols: Symbols
) -> dict[str, pl.Series]:
    """The column of names, and that of argument lists."""
    lists = [pl.Series(dtype=pl.List(pl.String))]
    for _, args, size in parts:
        if size and args:
            texts = pl.concat([symbols.texts(column) for column in args])
            by_row = np.arange(len(texts)).reshape(len(args), size).T.ravel()
            lists.append((texts.gather(by_row) if args[1:] else texts).reshape((size, len(args))).arr.to_list())
        elif size:
            lists.append(pl.Series([[]], dtype=pl.List(pl.String)).new_from_index(0, size))
    which = np.repeat(np.arange(len(parts)), np.array([size for _, _, size in parts], np.int64))
    return {heading: pl.Series([part[0] for part in parts], dtype=pl.String).gather(which), "args": pl.concat(lists)}


def label(variable: str | None, column: int) -> str:
    """A column name from the name of a variable: VehicleType gives vehicle_type."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", variable).lower() if variable else f"arg{column + 1}"
