"""The engine's tables as users' frames."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import clip
from cerlab.calculus.columns.cells import NOTHING, Cells, Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.run import Run


def visible(run: Run, intervals: Table) -> Table:
    """The parts of the intervals that are shown, less those too short for the user's unit of time."""
    table = clip(intervals, after=run.earliest - run.timing.shift)
    return table.where(run.timing.rounded(table.start) < run.timing.rounded(table.end))


def shown(run: Run, intervals: Table) -> tuple[pl.Series, pl.Series]:
    """Starts and ends as users see them."""
    return run.timing.decode(intervals.start + run.timing.shift), run.timing.decode(intervals.end + run.timing.shift)


def intervals(run: Run, tables: Sequence[tuple[Node, Table]]) -> pl.DataFrame:
    """Fluent, args, value, start and end."""
    valued = Table.stack([Table(table.columns[node.arity :]) for node, table in tables], 3)
    start, end = shown(run, valued)
    (values,) = valued.pair
    subjects = _subjects(
        "fluent", [(node.name, table.columns[: node.arity], table.size) for node, table in tables], run.symbols
    )
    return pl.DataFrame({**subjects, "value": run.symbols.texts(values), "start": start, "end": end})


def events(run: Run, tables: Iterable[tuple[Node, Table]]) -> pl.DataFrame:
    return records([(node.name, table.subject, table.time) for node, table in tables], run.symbols, run.timing)


def records(parts: Sequence[tuple[str, Sequence[Cells], Cells]], symbols: Symbols, timing: Timing) -> pl.DataFrame:
    """Event, args and time, from the name, argument columns and times of each part."""
    subjects = _subjects("event", [(name, args, len(times)) for name, args, times in parts], symbols)
    return pl.DataFrame(
        {**subjects, "time": timing.decode(np.concatenate([NOTHING, *(times for _, _, times in parts)]))}
    )


def _subjects(
    heading: str, parts: Sequence[tuple[str, Sequence[Cells], int]], symbols: Symbols
) -> dict[str, pl.Series]:
    """The column of names, and that of argument lists."""
    tables = [Table(args, size=size) for _, args, size in parts if size]
    lists = [pl.Series(dtype=pl.List(pl.String))]
    for arity, alike in groupby(tables, key=lambda table: table.width):
        table = Table.stack(alike, arity)
        if arity:
            texts = symbols.texts(np.column_stack(table.columns).ravel())
            lists.append(texts.reshape((table.size, arity)).cast(pl.List(pl.String)))
        else:
            lists.append(pl.Series([[]], dtype=pl.List(pl.String)).new_from_index(0, table.size))
    which = np.repeat(np.arange(len(parts)), np.array([size for _, _, size in parts], np.int64))
    return {heading: pl.Series([name for name, _, _ in parts], dtype=pl.String)[which], "args": pl.concat(lists)}


def label(variable: str | None, column: int) -> str:
    """A column name from the name of a variable: VehicleType gives vehicle_type."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", variable).lower() if variable else f"arg{column + 1}"
