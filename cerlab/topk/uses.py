"""From a reader's raw log to the reads that are ranked."""

import polars as pl

from cerlab import esp
from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError
from cerlab.core.time import Duration
from cerlab.topk import columns


def object_uses(
    log: Frame, tags: Frame | None = None, *, entity: str | None = None, within: Duration | float = "5s"
) -> pl.DataFrame:
    """One row for each burst of repeated reads: `time`, `entity`, `primitive`, `confidence`, `duration`, `reads`.

    `log` has `time`, `tag` and maybe `confidence`; `entity` names its column of who was reading, if there are several.
    `tags` maps `tag` to `primitive`. A tag that it lacks keeps its own name, so that ranking counts it as unknown.
    An object that stays in hand gives a row every `within`, and so stays in the window.
    `time` is the burst's last read: a row holds nothing that was not known by then.
    """
    log = to_frame(log, "log", ["time", "tag", *([entity] if entity else [])])
    clock = columns.Clock(log["time"].dtype)
    names = columns.names(log["tag"], "log").cast(pl.String)
    reads = pl.DataFrame({"tick": clock.ticks(log["time"], "log")}).with_columns(
        time=clock.times(pl.col("tick")),
        entity=columns.names(log[entity], "log") if entity else pl.lit("all"),
        primitive=names if tags is None else names.replace(_objects(tags)),
        confidence=columns.shares(log["confidence"], "log") if "confidence" in log.columns else 1.0,
    )
    key, limit = ["entity", "primitive"], clock.length(within, "within")
    reads = reads.sort("time").with_row_index()
    firsts = esp.deduplicate(reads, by=key, within=within)["index"]
    gap = pl.col("tick").diff().over(key)
    return (
        reads.with_columns(
            burst=pl.col("index").is_in(firsts.implode()).cum_sum().over(key),
            held=pl.when(gap < limit).then(gap).otherwise(0),
        )
        .group_by(*key, "burst")
        .agg(pl.col("time", "confidence").max(), pl.col("held").sum(), reads=pl.len())
        .select(
            "time", *key, "confidence", duration=clock.times(pl.col("held")) - clock.times(pl.lit(0)), reads="reads"
        )
        .sort("time", *key)
    )


def _objects(tags: Frame) -> dict[str, str]:
    given = to_frame(tags, "tags", ["tag", "primitive"])
    pairs = pl.DataFrame([columns.names(given[name], "tags").cast(pl.String) for name in ("tag", "primitive")]).unique()
    for tag in pairs.filter(pl.col("tag").is_duplicated())["tag"].head(1):
        raise DataError(f"tags gives the tag {tag!r} to more than one primitive.")
    return dict(pairs.rows())


def with_time_of_day(reads: Frame, hours: int = 3) -> pl.DataFrame:
    """The reads, each joined by a read such as "06-09 h": the clock tells breakfast from dinner when objects cannot."""
    reads = to_frame(reads, "reads", ["time", "primitive"])
    if reads["time"].dtype != pl.Datetime:
        raise DataError(f"The time of day needs timestamps, but time holds {reads['time'].dtype}.")
    first = pl.col("time").dt.hour().cast(pl.Int64) // columns.whole(hours, "hours") * hours
    part = pl.format("{}-{} h", *(hour.cast(pl.String).str.zfill(2) for hour in (first, (first + hours).clip(0, 24))))
    both = [reads.cast({"primitive": pl.String}), reads.with_columns(primitive=part)]
    return pl.concat(both).sort("time", maintain_order=True)
