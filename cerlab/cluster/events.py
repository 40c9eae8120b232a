"""Any rules over Parquet events, split by the entity that the rules are keyed on."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Rules, partition_keys
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.evaluate.batch import bounds, clock_of
from cerlab.calculus.evaluate.records import columns_read
from cerlab.calculus.language.terms import Place
from cerlab.cluster.parts import ROWS_PER_PART, FilePath, Source, Table, no_rows, scan, split
from cerlab.cluster.result import ClusterResult, Recognize, answer_all, as_times
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, unheard
from cerlab.core.intervals import Timed
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time

if TYPE_CHECKING:
    from distributed import Client


def recognize(
    client: "Client",
    rules: Rules,
    events: Mapping[str, Source],
    *,
    facts: Mapping[str, Frame] | None = None,
    params: Params | None = None,
    start: Time | None = None,
    end: Time | None = None,
    tick: Span | None = None,
    rows_per_part: int = ROWS_PER_PART,
    scratch: FilePath | None = None,
) -> ClusterResult:
    """What `cerlab.recognize` finds, found a part at a time. `events` gives the Parquet files of each name."""
    if not (isinstance(events, Mapping) and events):
        raise DataError("events must map the name of each event to its Parquet files.")
    sources = {name: scan(source, repr(name), positional=True) for name, source in events.items()}
    empty = {name: no_rows(rows, repr(name)) for name, rows in sources.items()}
    run = partial(calculus.recognize, rules, facts=facts, params=params, tick=tick)
    with unheard():
        run(empty)  # Mistakes show before any work is sent.
    keys, times = partition_keys(rules), {name: _time_columns(frame) for name, frame in empty.items()}
    tables = {
        name: Table(rows, _key(rules, keys, name, empty[name]), [_extremes(column) for column in times[name]])
        for name, rows in sources.items()
    }
    with split(client, tables, rows_per_part, scratch) as parts:
        # The bounds and the kind of time are those that the first and last records of the whole data give.
        edges = Events({name: _edges(extremes) for name, extremes in parts.measures.items()})
        clock = Timing.of(clock_of(edges, start, end), tick)
        first, last = bounds(edges, clock, start, end)
        if first is not None and last is not None:
            run = partial(run, **dict(zip(("start", "end"), as_times(clock, first, last), strict=True)))
        if not clock.clock.is_numeric:
            run = partial(_in_one_type, run, times, clock.clock.dtype)
        answers = answer_all(client, parts, keys, run)
    again = partial(recognize, client, rules, sources, facts=facts, start=start, end=end, tick=tick)
    return ClusterResult(answers, parts, run, partial(again, rows_per_part=rows_per_part, scratch=scratch))


def _time_columns(frame: pl.DataFrame) -> list[str]:
    """Of a frame without rows. Where `time` may only repeat `start`, the engine needs all three to tell."""
    if Timed.of(frame, "events").frame.width < frame.width:
        return ["time", "start", "end"]
    return ["time"] if "time" in frame.columns else [name for name in ("start", "end") if name in frame.columns]


def _extremes(column: str) -> pl.Expr:
    return pl.col(column).min().append(pl.col(column).max())


def _edges(extremes: pl.DataFrame) -> pl.DataFrame:
    """Records that begin and end when the whole table does."""
    if "end" in extremes.columns:
        extremes = extremes.with_columns(end=pl.max_horizontal("start", "end"))
    return extremes.drop_nulls()


def _in_one_type(
    run: Recognize, times: Mapping[str, list[str]], stamps: pl.DataType, frames: Mapping[str, pl.DataFrame]
) -> calculus.Result:
    return run({name: frame.with_columns(pl.col(times[name]).cast(stamps)) for name, frame in frames.items()})


def _key(rules: Rules, keys: Mapping[str, int], name: str, empty: pl.DataFrame) -> pl.Expr:
    """What names the entity of each row."""
    nodes = [node for node in rules.nodes if node.is_input and node.name == name]
    if not nodes or name not in keys:  # Rows that no rule reads may go to any part.
        return pl.col(_time_columns(empty)[0]).hash() % 1000
    place = rules.mentions[nodes[0]].place if nodes[0] in rules.mentions else Place()
    column = columns_read(nodes[0], Events({name: empty}).inputs[name], place)[keys[name]]
    if (dtype := empty.schema[column]).is_float() or dtype.is_temporal() or dtype.is_decimal():
        raise DataError(f"{name!r} is split by its column {column!r}. Cast that from {dtype} to text or integers.")
    return pl.col(column)
