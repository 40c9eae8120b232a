"""Stages for `Catalog.build`, learned from counts or from labeled logs."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from cerlab.core.columns import Frame, Numbers, Times, check, refuse
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import covering
from cerlab.core.time import Clock
from cerlab.topk.columns import SHARES, Names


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

    Args:
        reads: A frame with `time` and `primitive`.
        activities: A frame with `event`, `start` and `end`. If both frames have `entity`, they are matched by it.
        importance: For some events, a number above 0 and at most 1. The others get 1.
        soften: Whether to take sqrt(count / (the primitive's count + 2)) in place of the share, which trusts a single
            or rare object less.

    Returns:
        `event`, `importance`, `position`, `primitive` and `weight`, as `Catalog.build` takes them. Stages are
        numbered by how soon after the start they are usually read.
    """
    labeled = label(reads, activities).drop_nulls("event")
    pairs = labeled.group_by("event", "primitive").agg(count=pl.len(), delay=pl.col("elapsed").median())
    return _stages(pairs, pl.col("delay"), importance or {}, soften)


def label(reads: Frame, activities: Frame) -> pl.DataFrame:
    """The reads, each with the activity that was under way.

    Both ends of an activity count. Where several cover a read, the last to start wins, and then the first by name.

    Args:
        reads: A frame with `time` and `primitive`.
        activities: A frame with `event`, `start` and `end`, which is null while one goes on. If both frames have
            `entity`, they are matched by it.

    Returns:
        The reads in their own order, with `event` and the time `elapsed` in it. Both are null outside any activity.
    """
    points = check(reads, "reads", time=Times(), primitive=Names())
    spans = check(activities, "activities", event=Names(), start=Times(), end=Times(nullable=True))
    times = {"reads: time": points["time"], "activities: start": spans["start"], "activities: end": spans["end"]}
    clock = (Clock.shared(times) or Clock()).refined("us")
    time, start, end = (clock.encode(column, name) for name, column in times.items())
    refuse(spans["end"], end < start, "activities", "no earlier than start")
    instants, intervals = time.to_frame(), pl.DataFrame([spans["event"], start, end])
    by = ["entity"] if "entity" in points.columns and "entity" in spans.columns else []
    if by:
        instants = instants.with_columns(check(points, "reads", entity=Names(as_text=True))["entity"])
        intervals = intervals.with_columns(check(spans, "activities", entity=Names(as_text=True))["entity"])
    intervals = intervals.sort("event")  # Of those that start together, the first row wins.
    rows = covering(instants, intervals, by, ends=True)
    elapsed = time - intervals["start"].gather(rows)
    return points.with_columns(event=intervals["event"].gather(rows), elapsed=clock.decode_lengths(elapsed))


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
