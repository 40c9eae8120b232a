"""Stages for `Catalog.build`, learned from counts or from labeled logs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from cerlab.core.columns import Frame, Numbers, Times, check, refuse
from cerlab.core.errors import DataError, did_you_mean, warn
from cerlab.core.intervals import covering, merge, overlaps
from cerlab.core.time import Clock
from cerlab.topk.beats import Beat, Sensor, clocks, without
from cerlab.topk.changes import LAST_CHANGE, a_day, last_changes, silences
from cerlab.topk.columns import SHARES, Lengths, Names
from cerlab.topk.reads import ENDS, in_ticks, timed, without_ended

_RARE = 0.01  # Added to both shares of time, so a sensor that is never on outside an activity has a finite weight.
_ALL_DAY = 2 / 3  # Of the log's time. A mat that reports by the clock while someone lies on it does so for less.
_LENGTH = pl.col("end") - pl.col("start")
_IS_CHANGE = pl.col("primitive").cast(pl.String).str.ends_with(LAST_CHANGE)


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

    Examples:
        >>> import polars as pl
        >>> from cerlab import topk
        >>> counts = pl.DataFrame({"event": ["tea", "soup"], "primitive": "kettle", "count": [4, 1]})
        >>> topk.stages_from_counts(counts).select("event", "primitive", "weight").rows()
        [('soup', 'kettle', 0.25), ('tea', 'kettle', 1.0)]
    """
    given = check(counts, "counts", event=Names(), primitive=Names(), count=Numbers(low=0))
    pairs = given.group_by("event", "primitive").agg(pl.col("count").sum()).filter(pl.col("count") > 0)
    return _stages(_by_share(pairs, soften), -pl.col("weight"), importance or {})


def stages_from_logs(
    reads: Frame,
    activities: Frame,
    *,
    importance: Mapping[Any, float] | None = None,
    soften: bool = False,
    last_change: bool = True,
) -> pl.DataFrame:
    """Stages from the reads that fall in labeled activities.

    Reads that are all instants are counted, and get the weights of `stages_from_counts`. If some last, a weight says
    how much likelier the sensor is to be on during the activity than outside it, so a door left open counts for little.

    Args:
        reads: A frame with `time` (or `start`) and `primitive`, and maybe an `end` or the `duration` in use.
        activities: A frame with `event`, `start` and `end`. If both frames have `entity`, they are matched by it.
        importance: For some events, a number above 0 and at most 1. The others get 1.
        soften: Whether to trust a single or rare object less.
        last_change: Whether, if some reads last, to learn stages such as "door (last change)" too. That one is filled
            from when the door opens or shuts until another sensor changes, so it finds sleep and absence.

    Returns:
        `event`, `importance`, `position`, `primitive` and `weight`, as `Catalog.build` takes them. Stages are
        numbered by how soon after the start they are usually read. If the reads have an `end` or a `duration`, so that
        it can be known, `duration` is the primitive's median time in use in one run of the activity.
    """
    log = _Log.of(reads, activities)
    stretches = _stretches(log, last_change)
    uses = _uses(stretches, log.runs, log)
    pairs = uses.group_by("event", "primitive").agg(
        pl.col("ticks").sum(), count=pl.len(), delay=pl.col("elapsed").median()
    )
    weighted = _by_likelihood(pairs, stretches, log, soften) if log.has_lasting_reads else _by_share(pairs, soften)
    stages = _stages(weighted, pl.col("delay"), importance or {})
    if unlearned := sorted(set(log.runs["event"]) - set(stages["event"])):
        warn(f"No read tells of {', '.join(map(repr, unlearned))}, which the stages therefore leave out.")
    if not {"end", "duration"} & set(log.given.columns):
        return stages
    per_run = uses.filter(~_IS_CHANGE).group_by("event", "primitive", "run").agg(pl.col("in_use").sum())
    usual = per_run.group_by("event", "primitive").agg(duration=pl.col("in_use").median().round().cast(pl.Int64))
    micros = pl.col("duration").replace(0, None)
    duration = micros / 1e6 if log.clock.is_numeric else micros.cast(pl.Duration("us"))
    return stages.join(usual, on=["event", "primitive"], how="left", maintain_order="left").with_columns(duration)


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

    @property
    def has_lasting_reads(self) -> bool:
        return self.reads["end"].ne_missing(self.reads["time"]).any()

    def closed(self, intervals: pl.DataFrame) -> pl.DataFrame:
        """The intervals, with those that are open ending at the last time in the log."""
        latest = pl.concat([self.reads["time"], self.reads["end"], self.runs["start"], self.runs["end"]]).max()
        return intervals.with_columns(pl.col("end").fill_null(pl.lit(latest, pl.Int64)))


def _stretches(log: _Log, last_change: bool) -> pl.DataFrame:
    """The `start` and `end` of each read and maybe last change, its `stated` use, and an instant's `ticks`."""
    reads = without_ended(log.reads).cast({"primitive": pl.String}) if log.has_lasting_reads else log.reads
    day = a_day(log.clock)
    reporting = clocks(reads, day)
    changing = without(reads, reporting)
    reads = without(reads, [sensor for sensor, beat in reporting.items() if _reports_all_day(reads, sensor, beat, day)])
    stated = check(reads, "reads", duration=Lengths(optional=True, nullable=True)).get_column("duration", default=None)
    stretches = log.closed(
        reads.select(*log.by, "primitive", "end", start="time", stated=0 if stated is None else stated)
    )
    shortest = stretches.select(_LENGTH.filter(_LENGTH > 0).min()).item() or 1
    usual_run = log.closed(log.runs).select(_LENGTH.median()).item() or 1
    # An instant counts as the shortest read that lasts, but never for long: that read may be a night in bed.
    instant = min(shortest, _RARE * usual_run)
    if last_change and log.has_lasting_reads:
        changes = log.closed(last_changes(changing)).filter(_LENGTH > 0).select(*log.by, "primitive", "start", "end")
        stretches = pl.concat([stretches, changes], how="diagonal")
    return stretches.with_columns(time="start", ticks=pl.lit(instant, pl.Float64))


def _reports_all_day(reads: pl.DataFrame, sensor: Sensor, beat: Beat, day: int) -> bool:
    """Whether a sensor's reads come whatever anyone does, and so tell of no activity."""
    count = len(reads) - len(without(reads, [sensor]))
    gaps = reads["time"].sort().diff()
    logged = int(gaps.filter(gaps <= day).sum())  # A longer gap may be an outage.
    return count * beat.period >= _ALL_DAY * logged


def _uses(stretches: pl.DataFrame, runs: pl.DataFrame, log: _Log) -> pl.DataFrame:
    """A row for each stretch in each `run` of an `event`: `ticks` shared, ticks `elapsed`, microseconds `in_use`."""
    instants, lasting = stretches.filter(_LENGTH == 0), stretches.filter(_LENGTH > 0)
    shared = overlaps(lasting, runs, log.by)
    uses = pl.concat(
        [
            instants.with_columns(run=covering(instants, runs, log.by, ends=True)).drop_nulls("run"),
            lasting[shared["row"]].with_columns(run=shared["other"]),
        ]
    )
    own = runs[uses["run"]]
    start = pl.max_horizontal("start", own["start"])
    together = pl.min_horizontal("end", own["end"]) - start
    return uses.select(
        "primitive",
        "run",
        event=own["event"],
        ticks=pl.when(_LENGTH > 0).then(together).otherwise("ticks").cast(pl.Float64),
        elapsed=start - own["start"],
        in_use=pl.when(_LENGTH > 0).then(together * (1e6 / log.clock.per_unit)).otherwise("stated"),
    ).filter(pl.col("ticks") > 0)


def _by_share(pairs: pl.DataFrame, soften: bool) -> pl.DataFrame:
    """The pairs with a `weight`: the event's share of the primitive's `count`."""
    count, total = pl.col("count"), pl.col("count").sum().over("primitive")
    return pairs.with_columns(weight=(count / (total + 2)).sqrt() if soften else count / total)


def _by_likelihood(pairs: pl.DataFrame, stretches: pl.DataFrame, log: _Log, soften: bool) -> pl.DataFrame:
    """The pairs whose primitive is likelier during the event than outside it. The `weight` is the log of that ratio."""
    runs = log.closed(log.runs)
    gaps = _gaps(_with_outages(runs, log), log.by)
    length = _LENGTH.cast(pl.Float64).sum()
    watched = runs.select(length).item() + gaps.select(length).item()
    unlabeled = _uses(stretches, gaps, log).group_by("primitive").agg(unlabeled=pl.col("ticks").sum())
    pairs = pairs.join(runs.group_by("event").agg(lasted=length), on="event")
    pairs = pairs.join(unlabeled, on="primitive", how="left").with_columns(pl.col("unlabeled").fill_null(0))

    ticks, lasted, count = pl.col("ticks"), pl.col("lasted"), pl.col("count")
    elsewhere = ticks.sum().over("primitive") - ticks + pl.col("unlabeled")
    during = (ticks / lasted.clip(1)).clip(0, 1)
    outside = (elsewhere / (watched - lasted).clip(1)).clip(0, 1)
    weight = ((during + _RARE) / (outside + _RARE)).log()
    pairs = pairs.with_columns(weight=weight * (count / (count + 2)).sqrt() if soften else weight)
    # A kettle is the last to change for hours after the tea. Such a stage would make the tea last as long.
    outlasts = _IS_CHANGE & (ticks <= pl.col("unlabeled"))
    return pairs.filter(pl.col("weight") > 0, ~outlasts)


def _with_outages(runs: pl.DataFrame, log: _Log) -> pl.DataFrame:
    """The runs, and the silences among them. A logger that was off says nothing of what unlabeled time is like."""
    if log.clock.is_numeric:
        return runs
    outages = silences(log.reads.select(*log.by, "time", "end", pl.col("primitive").cast(pl.String)), a_day(log.clock))
    among = outages.filter(pl.col("end") > runs["start"].min(), pl.col("start") < runs["end"].max())
    return pl.concat([runs, among], how="diagonal")


def _gaps(runs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """The unlabeled time between runs, as runs of no event. Nothing is known before the first or after the last."""
    following = pl.col("start").shift(-1)
    gaps = merge(runs, by).select(*by, start="end", end=following.over(by) if by else following, event=None)
    return gaps.drop_nulls("end")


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


def _stages(pairs: pl.DataFrame, order: pl.Expr, importance: Mapping[Any, float]) -> pl.DataFrame:
    if pairs.is_empty():
        raise DataError("There is nothing to learn from: no primitive goes with an event more than with other times.")
    events = pairs["event"].unique().to_list()
    for event in importance:
        if event not in events:
            hint = did_you_mean(str(event), map(str, events))
            raise DataError(f"importance names {event!r}, which is not among the events.{hint}")
    stated = pl.DataFrame({"importance": [importance.get(event, 1.0) for event in events]}, strict=False)
    importances = check(stated, "importance", importance=SHARES)["importance"]
    weight = pl.col("weight")
    return pairs.sort("event", order, "primitive").select(
        "event",
        importance=pl.col("event").replace_strict(events, importances),
        position=pl.int_range(1, pl.len() + 1).over("event"),
        primitive="primitive",
        weight=weight / weight.sum().over("event").max(),
    )
