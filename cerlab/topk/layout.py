"""From a table of stages to the rows of the catalog's tables."""

import uuid

import polars as pl
import sqlalchemy as sa

from cerlab.core.columns import Frame, Numbers, check, refuse
from cerlab.core.errors import DataError
from cerlab.topk.columns import SHARES, Lengths, Names, scaled
from cerlab.topk.database import CAP, COMPLEX, LIST, META, POSTING, PRIMITIVE, STAGE, VERSION


def lay_out(stages: Frame, bands: int, stage_count: bool) -> dict[sa.Table, pl.DataFrame]:
    """Every table of a catalog. Events are numbered in the order of their names, which settles ties."""
    stage = _checked(stages).with_columns(c=pl.col("event").rank("dense") - 1, p=pl.col("primitive").rank("dense") - 1)
    primitives = stage.select("p", name="primitive").unique("p")
    events = stage.group_by("c").agg(
        pl.col("event").first().cast(pl.String).alias("name"),
        pl.col("importance").first(),
        n=pl.col("p").n_unique(),
        stages=pl.len(),
        total=pl.col("v").sum(),
    )
    total = pl.col("total").cast(pl.Float64)
    groups = events.with_columns(
        band=((total - total.min()) / (total.max() - total.min() + 1) * bands).cast(pl.Int32).clip(0, bands - 1),
        # Without stage counts, all that is known is that an event lies in no more lists than there are.
        n=pl.col("n") if stage_count else pl.lit(len(primitives)),
    )
    postings = (
        stage.group_by("c", "p")
        .agg(pl.col("v").sum())
        .join(groups.select("c", "n", "band"), on="c")
        .sort("v", "c", descending=[True, False])
        .with_columns(rank=pl.int_range(pl.len()).over("p", "n", "band"))
    )
    meta = {"version": VERSION, "build": uuid.uuid4().hex, "events": len(events), "stages": len(stage)}
    return {
        META: pl.DataFrame(meta | {"numbered": int(stage["event"].dtype.is_integer())}),
        PRIMITIVE: primitives,
        COMPLEX: events,
        STAGE: stage,
        POSTING: postings,
        LIST: postings.group_by("p", "band", "n").agg(length=pl.len(), top_v=pl.col("v").max()),
        CAP: groups.group_by("band", "n").agg(cap=pl.col("total").max(), mean_stages=pl.col("stages").mean()),
    }


def _checked(stages: Frame) -> pl.DataFrame:
    given = check(
        stages,
        "stages",
        event=Names(),
        importance=SHARES,
        position=Numbers(),
        primitive=Names(as_text=True),
        weight=SHARES,
        duration=Lengths(optional=True, nullable=True),
    )
    if given.is_empty():
        raise DataError("stages has no rows: a catalog needs at least one event.")
    position = given["position"]
    refuse(position, (position % 1 != 0) | (position.abs() >= 1e15), "stages", "a whole number")
    stage = given.select(
        "event",
        "primitive",
        "importance",
        "weight",
        position=position.cast(pl.Int64),
        v=scaled(given["importance"] * given["weight"]),
        micros=pl.col("duration") if "duration" in given.columns else 0,
    )
    _check_events(stage)
    return stage


def _check_events(stage: pl.DataFrame) -> None:
    events = stage.group_by("event", maintain_order=True).agg(
        total=pl.col("weight").sum().round(6),
        mixed=pl.col("importance").min() != pl.col("importance").max(),
        repeats=pl.col("position").n_unique() < pl.len(),
    )
    for is_wrong, problem in [
        (pl.col("repeats"), "has two stages at one position. Number its stages 1, 2, 3..."),
        (pl.col("mixed"), "has more than one importance. Give all its stages the same."),
        (pl.col("total") > 1, "has weights that total {total}. They may total at most 1."),
    ]:
        wrong = events.filter(is_wrong)
        if len(wrong):
            first = wrong.row(0, named=True)
            raise DataError(f"stages: the event {first['event']!r} {problem.format(total=first['total'])}")
