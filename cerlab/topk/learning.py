"""Stages for `Catalog.build`, learned from counts or from labeled logs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.topk import columns


def stages_from_counts(
    counts: Frame, *, importance: Mapping[Any, float] | None = None, soften: bool = False
) -> pl.DataFrame:
    """Stages from `event`, `primitive` and the `count` of times that the two occurred together.

    A weight is the event's share of the primitive's count, times one factor that keeps every total within 1.
    `soften` takes sqrt(count / (the primitive's count + 2)) in its place, which trusts a single or rare object less.
    An event missing from `importance` gets 1. Stages are numbered by falling weight.
    """
    given = to_frame(counts, "counts", ["event", "primitive", "count"])
    count = columns.numbers(given["count"], "counts", "zero or more", lambda values: values >= 0)
    pairs = pl.DataFrame([columns.names(given["event"], "counts"), columns.names(given["primitive"], "counts"), count])
    pairs = pairs.group_by("event", "primitive").agg(pl.col("count").sum()).filter(pl.col("count") > 0)
    return _stages(pairs, -pl.col("weight"), importance or {}, soften)


def stages_from_logs(
    reads: Frame, activities: Frame, *, importance: Mapping[Any, float] | None = None, soften: bool = False
) -> pl.DataFrame:
    """Stages from `reads` (`time`, `primitive`) and `activities` (`event`, `start`, `end`), by entity if both have one.

    Weights are those of `stages_from_counts`. Stages are numbered by how soon after the start they are usually read.
    """
    labeled = label(reads, activities).drop_nulls("event")
    pairs = labeled.group_by("event", "primitive").agg(count=pl.len(), delay=pl.col("elapsed").median())
    return _stages(pairs, pl.col("delay"), importance or {}, soften)


def label(reads: Frame, activities: Frame) -> pl.DataFrame:
    """The reads, each with the `event` under way and the time `elapsed` in it; null where there is none.

    Both ends of an activity count. Where several cover a read, the last to start wins, then the first by name.
    """
    reads = to_frame(reads, "reads", ["time", "primitive"])
    given = to_frame(activities, "activities", ["event", "start", "end"])
    clock = columns.Clock(reads["time"].dtype)
    times = clock.ticks(reads["time"], "reads")
    starts, ends = clock.ticks(given["start"], "activities"), clock.ticks(given["end"], "activities")
    columns.refuse(given["end"], ends < starts, "activities", "no earlier than start")
    by_entity = "entity" in reads.columns and "entity" in given.columns

    def entities(table: pl.DataFrame, name: str) -> pl.Series | str:
        return columns.names(table["entity"], name).cast(pl.String) if by_entity else ""

    events = columns.names(given["event"], "activities")
    spans = pl.DataFrame({"entity": entities(given, "activities"), "start": starts, "end": ends, "event": events})
    points = pl.DataFrame({"entity": entities(reads, "reads"), "time": times}).with_row_index().sort("time")
    by_key = {key: (part["time"].to_numpy(), part["index"].to_numpy()) for (key,), part in points.group_by("entity")}
    covering = np.full(len(reads), -1)
    for row, entity, start, end, _ in spans.with_row_index().sort("start", "event", descending=[False, True]).rows():
        if entity in by_key:
            sorted_times, rows = by_key[entity]
            covering[rows[sorted_times.searchsorted(start) : sorted_times.searchsorted(end, "right")]] = row
    found = pl.Series(covering).replace(-1, None)
    return reads.with_columns(
        primitive=columns.names(reads["primitive"], "reads"),
        event=events.gather(found),
        elapsed=clock.times(pl.lit(times)) - clock.times(pl.lit(starts.gather(found))),
    )


def _stages(pairs: pl.DataFrame, order: pl.Expr, importance: Mapping[Any, float], soften: bool) -> pl.DataFrame:
    if pairs.is_empty():
        raise DataError("There is nothing to learn from: no primitive ever occurs together with an event.")
    events = pairs["event"].unique().to_list()
    for stranger in importance.keys() - set(events):
        hint = did_you_mean(str(stranger), map(str, events))
        raise DataError(f"importance names {stranger!r}, which is not among the events.{hint}")
    values = pl.Series("importance", [importance.get(event, 1.0) for event in events], strict=False)
    count, total, weight = pl.col("count"), pl.col("count").sum().over("primitive"), pl.col("weight")
    return (
        pairs.with_columns(weight=(count / (total + 2)).sqrt() if soften else count / total)
        .sort("event", order, "primitive")
        .select(
            "event",
            importance=pl.col("event").replace_strict(events, columns.shares(values, "importance")),
            position=pl.int_range(1, pl.len() + 1).over("event"),
            primitive="primitive",
            weight=weight / weight.sum().over("event").max(),
        )
    )
