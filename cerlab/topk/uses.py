"""From a reader's raw log to the reads that are ranked."""

import polars as pl

from cerlab import esp
from cerlab.core.columns import ANYTHING, Column, Frame, Times, check
from cerlab.core.errors import DataError
from cerlab.core.time import Span
from cerlab.topk.columns import CONFIDENCES, Names, whole
from cerlab.topk.reads import clock_for


def object_uses(
    log: Frame, tags: Frame | None = None, *, entity: str | None = None, within: Span = "5s"
) -> pl.DataFrame:
    """One row for each burst of repeated reads of an object, ready for `rank`.

    Args:
        log: A reader's log, with `time`, `tag` and maybe `confidence` (above 0, up to 1).
        tags: A frame that maps each `tag` to a `primitive`. A tag that it lacks keeps its own name, so that ranking
            counts it as unknown.
        entity: The log's column of who was reading, if there are several. By default the entity is "all".
        within: How long a burst lasts: a duration, or a number where the times are numbers. An object that stays in
            hand gives a row this often, and so stays in the window.

    Returns:
        `time`, `entity`, `primitive`, the highest `confidence`, the `duration` in use, and the number of `reads`.
        `time` is that of the burst's last read, so a row holds nothing that was not known by then.
    """
    columns: dict[str, Column] = {"time": Times(), "tag": Names(), "confidence": CONFIDENCES}
    if entity:
        columns[entity] = Names()
    given = check(log, "log", **columns)
    clock = clock_for(given["time"], "log: time")
    longest = clock.positive_length(within, "within")
    names = given["tag"].cast(pl.String)
    reads = pl.DataFrame({"time": clock.encode(given["time"], "log: time")}).with_columns(
        entity=given[entity] if entity else pl.lit("all"),
        primitive=names if tags is None else names.replace(_objects(tags)),
        confidence=given["confidence"] if "confidence" in given.columns else 1.0,
    )
    reads = reads.sort("time").with_row_index()
    key = ["entity", "primitive"]
    firsts = esp.deduplicate(reads, by=key, within=longest)["index"]
    gap = pl.col("time").diff().over(key)
    return (
        reads.with_columns(
            burst=pl.col("index").is_in(firsts.implode()).cum_sum().over(key),
            duration=pl.when(gap < longest).then(gap).otherwise(0),
        )
        .group_by(*key, "burst")
        .agg(pl.col("time", "confidence").max(), pl.col("duration").sum(), reads=pl.len())
        .select(clock.decode(pl.col("time")), *key, "confidence", clock.decode_lengths(pl.col("duration")), "reads")
        .sort("time", *key)
    )


def _objects(tags: Frame) -> dict[str, str]:
    given = check(tags, "tags", tag=Names(as_text=True), primitive=Names(as_text=True))
    pairs = given.select("tag", "primitive").unique()
    ambiguous = pairs.filter(pl.col("tag").is_duplicated())["tag"]
    if len(ambiguous):
        raise DataError(f"tags gives the tag {ambiguous[0]!r} to more than one primitive.")
    return dict(pairs.rows())


def with_time_of_day(reads: Frame, hours: int = 3) -> pl.DataFrame:
    """The reads, each joined by a read such as "06-09 h": the clock tells breakfast from dinner when objects cannot.

    Args:
        reads: A frame with `primitive`, and timestamps in `time`. The time of day is that of their zone.
        hours: The length of each part of the day, in whole hours.

    Returns:
        Twice as many reads, with the same columns, in order of time. Use it both to learn a catalog and to rank.
    """
    given = check(reads, "reads", time=ANYTHING, primitive=ANYTHING)
    if given["time"].dtype != pl.Datetime:
        raise DataError(f"The time of day needs timestamps, but time holds {given['time'].dtype}.")
    start = pl.col("time").dt.hour().cast(pl.Int64) // whole(hours, "hours") * hours
    end = (start + hours).clip(0, 24)
    part = pl.format("{}-{} h", start.cast(pl.String).str.zfill(2), end.cast(pl.String).str.zfill(2))
    both = [given.cast({"primitive": pl.String}), given.with_columns(primitive=part)]
    return pl.concat(both).sort("time", maintain_order=True)
