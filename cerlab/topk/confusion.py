"""Rankings beside labels, by time."""

import polars as pl

from cerlab.core.columns import Frame, Times, check, refuse
from cerlab.core.errors import DataError
from cerlab.core.intervals import covering
from cerlab.core.time import Clock
from cerlab.topk.columns import Names


def confusion(
    found: pl.DataFrame, ranked: pl.DataFrame, unknown: pl.DataFrame, labels: Frame, clock: Clock
) -> pl.DataFrame:
    """The `duration` for which each activity was `labeled` and each was `found`.

    `found` has the `event`, `start` and `end` in ticks of what each `entity` did, and `ranked` its time to judge,
    but for the stretches that are `unknown`.
    """
    labeled = _in_ticks(labels, ranked, clock)
    extents = labeled.group_by("entity").agg(first=pl.col("start").min(), last=pl.col("end").max())
    judged = ranked.join(extents, on="entity").select(
        "entity", first=pl.max_horizontal("start", "first"), last=pl.min_horizontal("end", "last")
    )
    edges = pl.concat(
        [table.select("entity", time=edge) for table in (found, labeled, ranked, unknown) for edge in ("start", "end")]
    )
    pieces = (
        edges.unique()
        .join(judged, on="entity")
        .filter(pl.col("time").is_between("first", "last"))
        .sort("time")
        .with_columns(duration=pl.col("time").shift(-1).over("entity") - pl.col("time"))
        .drop_nulls("duration")
    )
    pieces = pieces.filter(covering(pieces, unknown, ["entity"]).is_null())
    if pieces.is_empty():
        raise DataError("The labels share no entity and time with the run, so there is nothing to compare.")
    pieces = pieces.with_columns(
        labeled=labeled["event"].gather(covering(pieces, labeled, ["entity"])),
        found=found["event"].gather(covering(pieces, found, ["entity"])),
    )
    totals = pieces.group_by("labeled", "found").agg(pl.col("duration").sum()).sort("labeled", "found", nulls_last=True)
    return totals.with_columns(duration=clock.decode_lengths(totals["duration"]))


def _in_ticks(labels: Frame, ranked: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """The labels of each entity. One that is open ends with the run, and one that names no entity is everyone's."""
    names = {"event": Names(as_text=True), "entity": Names(as_text=True, optional=True)}
    given = check(labels, "labels", start=Times(), end=Times(nullable=True), **names)
    start, end = (clock.encode(given[edge], f"labels: {edge}") for edge in ("start", "end"))
    refuse(given["end"], end < start, "labels", "no earlier than start")
    ticked = given.select(name for name in names if name in given.columns).with_columns(start=start, end=end)
    ticked = ticked.with_columns(pl.col("end").fill_null(pl.max_horizontal("start", ranked["end"].max())))
    if "entity" not in ticked.columns:
        ticked = ticked.join(ranked.select("entity"), how="cross")
    return ticked.sort("event")  # Of labels that start together, the first by name wins.
