"""Stages for `Catalog.build`, learned from counts or from labeled logs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from cerlab.core.columns import Frame, Numbers, Times, check, refuse
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import covering, overlaps
from cerlab.core.time import Clock
from cerlab.topk.columns import SHARES, Lengths, Names
from cerlab.topk.reads import ENDS, in_ticks, timed, without_ended


def stages_from_counts(
    counts: Frame, *, importance: Mapping[Any, float] | None = None, soften: bool = False
) -> pl.DataFrame:
    """Stages from how often each primitive occurred with each event.

    A weight is the event's share of the primitive's count, times one factor that keeps every total within 1.

    Args:
        counts: A frame with `event`, `primitive` and the `count` of times that the two occurred together.
        importance: For some events, a number above 0 and at most 1. The others get 1.
        soften: Whether to take sqrt(count / (the primitive's count + 2)) in place of the share, which trusts a single
            or rare object less.

    Returns:
        `event`, `importance`, `position`, `primitive` and `weight`, as `Catalog.build` takes them. Stages are
        numbered by falling weight.
    """
    given = check(counts, "counts", event=Names(), primitive=Names(), count=Numbers(low=0))
    pairs = given.group_by("event", "primitive").agg(pl.col("count").sum()).filter(pl.col("count") > 0)
    return _stages(pairs, -pl.col("weight"), importance or {}, soften)


def stages_from_logs(
    reads: Frame, activities: Frame, *, importance: Mapping[Any, float] | None = None, soften: bool = False
) -> pl.DataFrame:
    """Stages from the reads that fall in labeled activities, with the weights of `stages_from_counts`.

    A read that lasts counts for each activity by the time that the two share.

    Args:
        reads: A frame with `time` (or `start`) and `primitive`, and maybe an `end` or the `duration` in use.
        activities: A frame with `event`, `start` and `end`. If both frames have `entity`, they are matched by it.
        importance: For some events, a number above 0 and at most 1. The others get 1.
        soften: Whether to take sqrt(count / (the primitive's count + 2)) in place of the share, which trusts a single
            or rare object less.

    Returns:
        `event`, `importance`, `position`, `primitive` and `weight`, as `Catalog.build` takes them. Stages are
        numbered by how soon after the start they are usually read. If the reads have an `end` or a `duration`, so that
        it can be known, `duration` is the primitive's median time in use in one run of the activity.
    """
    log = _Log.of(reads, activities)
    uses = _uses(log)
    per_run = uses.group_by("event", "primitive", "run").agg(pl.col("in_use").sum())
    usual = per_run.group_by("event", "primitive").agg(duration=pl.col("in_use").median().round().cast(pl.Int64))
    pairs = uses.group_by("event", "primitive").agg(pl.col("count").sum(), delay=pl.col("elapsed").median())
    stages = _stages(pairs, pl.col("delay"), importance or {}, soften)
    if not {"end", "duration"} & set(log.given.columns):
        return stages
    micros = pl.col("duration").replace(0, None)
    duration = micros / 1e6 if log.clock.is_numeric else micros.cast(pl.Duration("us"))
    return stages.join(usual, on=["event", "primitive"], maintain_order="left").with_columns(duration)


class _Log(NamedTuple):
    """The reads as `given`, and the `reads` and the `runs` of the activities in ticks, which are matched `by` these."""

    given: pl.DataFrame
    reads: pl.DataFrame
    runs: pl.DataFrame
    by: list[str]
    clock: Clock

    @staticmethod
    def of(reads: Frame, activities: Frame) -> "_Log":
        points = check(timed(reads, "reads"), "reads", time=Times(), end=ENDS, primitive=Names())
        spans = check(activities, "activities", event=Names(), start=Times(), end=Times(nullable=True))
        edges = {f"activities: {edge}": spans[edge] for edge in ("start", "end")}
        times = {f"reads: {edge}": points[edge] for edge in ("time", "end") if edge in points.columns}
        clock = (Clock.shared(times | edges) or Clock()).refined("us")
        start, end = (clock.encode(column, name) for name, column in edges.items())
        refuse(spans["end"], end < start, "activities", "no earlier than start")
        ticked, runs = in_ticks(points, clock), pl.DataFrame([spans["event"], start, end])
        by = ["entity"] if "entity" in points.columns and "entity" in spans.columns else []
        if by:
            ticked = check(ticked, "reads", entity=Names(as_text=True))
            runs = runs.with_columns(check(spans, "activities", entity=Names(as_text=True))["entity"])
        return _Log(points, ticked, runs.sort("event"), by, clock)  # Of runs that start together, the first row wins.


def _uses(log: _Log) -> pl.DataFrame:
    """A row for each read in each `run` of an `event`: its `count`, the ticks `elapsed`, and microseconds `in_use`."""
    reads = without_ended(log.reads)
    stated = check(reads, "reads", duration=Lengths(optional=True, nullable=True)).get_column("duration", default=None)
    latest = pl.concat([reads["time"], reads["end"], log.runs["start"], log.runs["end"]]).max()
    reads = reads.select(
        *log.by,
        "primitive",
        "time",
        start="time",
        end=pl.col("end").fill_null(pl.lit(latest, pl.Int64)),
        stated=0 if stated is None else stated,
    )
    length = pl.col("end") - pl.col("start")
    instants, lasting = reads.filter(length == 0), reads.filter(length > 0)
    shared = overlaps(lasting, log.runs, log.by)
    uses = pl.concat(
        [
            instants.with_columns(run=covering(instants, log.runs, log.by, ends=True)).drop_nulls("run"),
            lasting[shared["row"]].with_columns(run=shared["other"]),
        ]
    )
    runs = log.runs[uses["run"]]
    start = pl.max_horizontal("start", runs["start"])
    together = pl.min_horizontal("end", runs["end"]) - start
    # Beside reads that last, an instant counts as the shortest of them does.
    shortest = lasting.select(length.min()).item() or 1
    return uses.select(
        "primitive",
        "run",
        event=runs["event"],
        count=pl.when(length > 0).then(together / shortest).otherwise(1),
        elapsed=start - runs["start"],
        in_use=pl.when(length > 0).then(together * (1e6 / log.clock.per_unit)).otherwise("stated"),
    ).filter(pl.col("count") > 0)


def label(reads: Frame, activities: Frame) -> pl.DataFrame:
    """The reads, each with the activity that was under way.

    Both ends of an activity count. Where several cover a read, the last to start wins, and then the first by name.
    A read that lasts is labeled by its beginning.

    Args:
        reads: A frame with `time` and `primitive`.
        activities: A frame with `event`, `start` and `end`, which is null while one goes on. If both frames have
            `entity`, they are matched by it.

    Returns:
        The reads in their own order, with `event` and the time `elapsed` in it. Both are null outside any activity.
    """
    log = _Log.of(reads, activities)
    rows = covering(log.reads, log.runs, log.by, ends=True)
    elapsed = log.reads["time"] - log.runs["start"].gather(rows)
    return log.given.with_columns(event=log.runs["event"].gather(rows), elapsed=log.clock.decode_lengths(elapsed))


def _stages(pairs: pl.DataFrame, order: pl.Expr, importance: Mapping[Any, float], soften: bool) -> pl.DataFrame:
    if pairs.is_empty():
        raise DataError("There is nothing to learn from: no primitive ever occurs together with an event.")
    events = pairs["event"].unique().to_list()
    for event in importance:
        if event not in events:
            hint = did_you_mean(str(event), map(str, events))
            raise DataError(f"importance names {event!r}, which is not among the events.{hint}")
    stated = pl.DataFrame({"importance": [importance.get(event, 1.0) for event in events]}, strict=False)
    importances = check(stated, "importance", importance=SHARES)["importance"]
    count, total, weight = pl.col("count"), pl.col("count").sum().over("primitive"), pl.col("weight")
    return (
        pairs.with_columns(weight=(count / (total + 2)).sqrt() if soften else count / total)
        .sort("event", order, "primitive")
        .select(
            "event",
            importance=pl.col("event").replace_strict(events, importances),
            position=pl.int_range(1, pl.len() + 1).over("event"),
            primitive="primitive",
            weight=weight / weight.sum().over("event").max(),
        )
    )
