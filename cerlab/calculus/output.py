"""The engine's tables as users' frames."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from cerlab.calculus.cells import NOTHING, Cells, Symbols
from cerlab.calculus.clock import Clock
from cerlab.calculus.plans import Node
from cerlab.calculus.tables import Table

if TYPE_CHECKING:
    from cerlab.calculus.run import Run


def visible(run: "Run", intervals: Table) -> Table:
    """The intervals that are long enough to show."""
    start, end = _edges(run, intervals)
    return intervals.where(run.clock.rounded(start) < run.clock.rounded(end))


def shown(run: "Run", intervals: Table) -> tuple[pl.Series, pl.Series]:
    """Starts and ends as users see them."""
    start, end = _edges(run, intervals)
    return run.clock.decode(start), run.clock.decode(end)


def _edges(run: "Run", intervals: Table) -> tuple[Cells, Cells]:
    return np.maximum(intervals[-2] + run.clock.shift, run.earliest), intervals[-1] + run.clock.shift


def intervals(run: "Run", tables: Sequence[tuple[Node, Table]]) -> pl.DataFrame:
    """Fluent, args, value, start and end."""
    ends = Table.stack([Table(table.columns[-3:]) for _, table in tables], 3)
    start, end = shown(run, ends)
    subjects = _subjects("fluent", [(node.name, table.columns[:-3], table.size) for node, table in tables], run.symbols)
    return pl.DataFrame({**subjects, "value": run.symbols.texts(ends[0]), "start": start, "end": end})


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
