"""Any rules over Parquet events, split by the entity that the rules are keyed on."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Rules, partition_keys
from cerlab.calculus.evaluate.records import columns_read
from cerlab.calculus.language.terms import Place
from cerlab.cluster.job import Job
from cerlab.cluster.parts import ROWS_PER_PART, Source, Table, no_rows, scan
from cerlab.cluster.result import ClusterResult
from cerlab.cluster.whole import Whole
from cerlab.core.columns import Frame, plainly_named
from cerlab.core.errors import DataError, unheard, warn
from cerlab.core.files import FilePath
from cerlab.core.intervals import Timed
from cerlab.core.notes import summed
from cerlab.core.parameters import Params
from cerlab.core.time import Clock, Span, Time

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
    """What `cerlab.recognize` finds, found a part of the entities at a time.

    Args:
        client: From `cluster.local()`, or any `dask.distributed.Client`.
        rules: From `Rules(text)` or `Rules.read(path)`. No rule may relate two entities.
        events: For each name, a Parquet file, a folder, a pattern, a list of those, or a Polars LazyFrame.
        facts, params, start, end, tick: As for `cerlab.recognize`.
        rows_per_part: About how many rows a worker holds at a time.
        scratch: A folder that all the workers share, for data that must be regrouped by entity. By default it is the
            system's temporary folder.

    Returns:
        A `ClusterResult`, in which `result[name]` is a frame of that fluent's episodes.
    """
    if not (isinstance(events, Mapping) and events):
        raise DataError("events must map the name of each event to its Parquet files.")
    sources = {name: plainly_named(scan(source, repr(name), positional=True)) for name, source in events.items()}
    empty = {name: no_rows(rows, repr(name)) for name, rows in sources.items()}
    options: dict[str, Any] = {"facts": facts, "start": start, "end": end, "tick": tick}
    with unheard():  # Mistakes show before any work is sent.
        calculus.recognize(rules, empty, facts=facts, params=params)
    keys = partition_keys(rules)
    tables = {
        name: Table(rows, entity_key(rules, keys, name, empty[name]), _telling_times(empty[name]))
        for name, rows in sources.items()
    }
    job = Job(client, tables, keys, rows_per_part, scratch)
    with job.split() as parts:
        run = partial(_recognize, rules, _whole(parts.measures), params=params, **options)
        answers = job.answers(parts, run)
    notes = summed(note for answer in answers for note in answer.notes)
    for note in summed(note for answer in answers for note in answer.warnings):
        warn(note)
    again = partial(recognize, client, rules, sources, rows_per_part=rows_per_part, scratch=scratch, **options)
    return ClusterResult(job, parts, run, answers, notes, again)


def _recognize(rules: Rules, whole: Whole, frames: Mapping[str, pl.DataFrame], **options: Any) -> calculus.Result:
    return calculus.recognize(rules, whole.events(frames), **options)


def _time_columns(empty: pl.DataFrame) -> list[str]:
    """The columns of times, from a frame without rows."""
    timed = Timed.of(empty, "events")
    if "time" in timed.frame.columns:
        return ["time"]
    return [name for name in ("start", "end") if name in empty.columns]


def _telling_times(empty: pl.DataFrame) -> list[pl.Expr]:
    """For each column of times, the few that tell its extent and its clock: the first, the last, and a fraction."""
    measures = []
    for name in [*_time_columns(empty), "arrival"]:
        if name in empty.columns:
            time = pl.col(name)
            fraction = time.max()
            if empty.schema[name].is_float() or empty.schema[name].is_decimal():
                number = time.cast(pl.Float64).fill_nan(None)
                fraction = time.filter(number % 1 != 0).max()
            measures.append(pl.concat([time.min(), time.max(), fraction]))
    return measures


def _whole(telling_times: Mapping[str, pl.DataFrame]) -> Whole:
    """The clock and the extent that the engine would find in all the records."""
    columns = {
        f"Column {label!r} of {name!r}": times[label]
        for name, times in telling_times.items()
        for label in times.columns
    }
    edges = {what: column for what, column in columns.items() if column.name != "arrival"}
    clock = Clock.shared(columns)
    frames = {what: column.to_frame("time").fill_nan(None).drop_nulls() for what, column in edges.items()}
    inputs = Events(frames, clock=clock).inputs
    return Whole.spanning(clock, (given.extent for given in inputs.values() if given.table.size))


def entity_key(rules: Rules, keys: Mapping[str, int], name: str, empty: pl.DataFrame) -> pl.Expr:
    """What names the entity of each row of the input `name`, given the `rules`' `keys` and an `empty` one."""
    nodes = [node for node in rules.nodes if node.is_input and node.name == name]
    if not nodes or name not in keys:  # Rows that no rule reads may go to any part.
        return pl.col(_time_columns(empty)[0]).hash() % 1000
    place = rules.mentions[nodes[0]].place if nodes[0] in rules.mentions else Place()
    column = columns_read(nodes[0], Events({name: empty}).inputs[name], place)[keys[name]]
    dtype = empty.schema[column]
    if dtype.is_float() or dtype.is_temporal() or dtype.is_decimal():
        raise DataError(f"{name!r} is split by its column {column!r}. Cast that from {dtype} to text or integers.")
    return pl.col(column)
