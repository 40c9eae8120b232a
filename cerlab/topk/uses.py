"""From a reader's raw log to the reads that are ranked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import polars as pl

from cerlab import esp
from cerlab.core.columns import ANYTHING, Column, Frame, Numbers, Times, check
from cerlab.core.errors import DataError
from cerlab.core.feeds import (
    KEPT_RECORDS,
    Front,
    Lock,
    Outlet,
    Records,
    SetAside,
    Sink,
    Traits,
    checkpoints,
    json_lines,
    locked,
    refuse_if_closed,
    sift,
)
from cerlab.core.files import FilePath
from cerlab.core.time import LATEST, Clock, Span, Time
from cerlab.topk.columns import CONFIDENCES, Names, whole
from cerlab.topk.reads import ENDS, Reads, as_frame, clock_for, from_source, in_ticks, timed

Rssi: TypeAlias = bool | tuple[float, float]

USUAL_RSSI = (-80.0, -40.0)  # In dBm: about the faintest reply that a UHF reader hears, and that of a tag close by.
FAINTEST = 0.01  # The confidence of the weakest read. A tag that was read at all is some evidence.
_KEY = ["entity", "primitive"]


def object_uses(
    log: Frame, tags: Frame | None = None, *, entity: str | None = None, within: Span = "5s", rssi: Rssi = False
) -> pl.DataFrame:
    """One row for each burst of repeated reads of an object, ready for `rank`. `UseFeed` does this on a live log.

    Args:
        log: A reader's log, with `time`, `tag` and maybe `confidence` (above 0, up to 1). A row that lasts until an
            `end` is a use already, and keeps its times.
        tags: A frame that maps each `tag` to a `primitive`. A tag that it lacks keeps its own name, so that ranking
            counts it as unknown.
        entity: The log's column of who was reading, if there are several. By default the entity is "all".
        within: How long a burst lasts: a duration, or a number where the times are numbers. An object that stays in
            hand gives a row this often, and so stays in the window.
        rssi: Takes the confidence from the log's `rssi`. Give the weak and the strong signal between which it rises
            evenly from 0.01 to 1, or True for (-80, -40) dBm.

    Returns:
        `time`, `entity`, `primitive`, the highest `confidence`, the `duration` in use, and the number of `reads`.
        `time` is that of the burst's last read, so a row holds nothing that was not known by then. If the log has an
        `end`, so have the uses.

    Examples:
        >>> import polars as pl
        >>> from cerlab import topk
        >>> log = pl.DataFrame({"time": [1, 2, 3, 30], "tag": "E2801", "reader": "Ada"})
        >>> tags = pl.DataFrame({"tag": ["E2801"], "primitive": ["kettle"]})
        >>> topk.object_uses(log, tags, entity="reader", within=5).select("time", "primitive", "reads").rows()
        [(3, 'kettle', 3), (30, 'kettle', 1)]
    """
    reading = _Reading.of(tags, entity, rssi)
    given = reading.checked(timed(log, "log"))
    clock = clock_for(given["time"], "log: time")
    bursts = _in_bursts(reading.reads(given, clock), clock.positive_length(within, "within"))
    return _folded(bursts, clock, "end" in given.columns)


class UseFeed:
    """`object_uses` for a live log. Each call returns the uses that have become final, for a `Ranker`'s `push`.

    The uses come in order of time, `within` plus `lateness` after their last read. They add up to the whole log's.

    Args:
        tags, entity, within, rssi: As for `object_uses`.
        lateness: How far a read may lie behind the latest one and still join its burst. By default it is `within`.
        sink: Also receives the uses. It is a function that takes a frame, or the path of a JSON Lines file. If it
            fails, the feed has the call's reads, and the next call sends and returns the uses.

    Attributes:
        late_count: How many reads came later than that. They are passed on at once, as uses of their own.
        closed: Whether `close` has ended the feed.
        lock: Every method holds it. `with feed.lock:` keeps other threads out between several calls.
        extra: Frames of your own, such as a position in the source. `save` stores them and `load` restores them.
        accepted: How many of its records the last `take` accepted.
    """

    traits = Traits(rows="reads")

    def __init__(
        self,
        tags: Frame | None = None,
        *,
        entity: str | None = None,
        within: Span = "5s",
        rssi: Rssi = False,
        lateness: Span | None = None,
        sink: Sink[pl.DataFrame] | None = None,
    ) -> None:
        self.late_count = self.accepted = 0
        self.closed = False
        self._reading = _Reading.of(tags, entity, rssi)
        self._within, self._lateness = within, within if lateness is None else lateness
        self._clock = Clock()
        self._held = self._reading.reads(self._reading.empty_log(), self._clock)  # The reads of unfinished bursts.
        self._has_ends = False
        self._started = False  # Whether a read has shown the types of time and entity.
        self._watermark = -LATEST  # No read that is on time lies before it.
        self._late = self._held
        self._unreturned: list[pl.DataFrame] = []  # They outlast a sink that fails.
        self._front, self._aside = Front(), SetAside()
        self._sink = Outlet[pl.DataFrame](sink, json_lines)
        self.lock = Lock()
        self.extra: dict[str, pl.DataFrame] = {}

    @property
    @locked
    def late(self) -> pl.DataFrame:
        """The last 10,000 late reads: `time`, `entity`, `primitive` and `confidence`."""
        return self._late.select(self._clock.decode(pl.col("time")), *_KEY, "confidence")

    @property
    @locked
    def settled(self) -> Time | None:
        """The time up to which all uses have been returned, and so the time to which a `Ranker` may `advance`."""
        if self._watermark == -LATEST:
            return None
        ticks = self._watermark - self._clock.positive_length(self._within, "within")
        time: Time = self._clock.decode(pl.Series([ticks])).item()
        return time

    @property
    @locked
    def set_aside(self) -> pl.DataFrame:
        """The reads that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        return self._aside.table(self._front.records)

    @locked
    def push(self, log: Reads) -> pl.DataFrame:
        """Takes in reads. A bad batch is refused whole.

        Args:
            log: Rows of the log, as a frame, one dict or a list of dicts.

        Returns:
            The uses that are now final, with the columns of `object_uses`.
        """
        refuse_if_closed(self.closed, "feed")
        front = self._front
        self._add(as_frame(log, "log"))
        self._front.warn_since(front)
        return self._release(self._trailing())

    @locked
    def take(self, records: Records) -> pl.DataFrame:
        """Pushes a live source's reads, and sets the bad ones aside.

        Args:
            records: Rows of the log, as a list of dicts or a frame, in order of arrival.

        Returns:
            The uses that are now final, with the columns of `object_uses`.
        """
        refuse_if_closed(self.closed, "feed")
        front, aside = self._front, self._aside
        accepted, refused = sift(records, lambda batch: self._add(timed(from_source(batch), "log"), is_raw=True))
        self.accepted, self._aside = len(accepted), aside.plus(refused)
        self._aside.warn_since(aside)
        self._front.warn_since(front)
        return self._release(self._trailing())

    def _add(self, log: pl.DataFrame | None, *, is_raw: bool = False) -> None:
        if log is None or log.is_empty():
            return
        given = self._reading.checked(log)
        clock = self._clock if self._started else clock_for(given["time"], "log: time")
        longest, lateness = clock.positive_length(self._within, "within"), clock.length(self._lateness, "lateness")
        if lateness < 0:
            raise DataError(f"lateness cannot be negative; got {self._lateness!r}.")
        reads = self._reading.reads(given, clock)
        if not self._started:
            self._started, self._clock, self._held, self._late = True, clock, reads.clear(), reads.clear()
        elif reads.schema != self._held.schema:
            raise DataError(f"log: the entity holds {reads['entity'].dtype}, unlike that of earlier reads.")
        self._has_ends |= "end" in given.columns
        is_late = (pl.col("time") < self._watermark) & pl.col("end").eq_missing(pl.col("time"))
        late = reads.filter(is_late)
        if len(late):
            self.late_count += len(late)
            self._late = pl.concat([self._late, late]).tail(KEPT_RECORDS).rechunk()
            self._unreturned.append(_folded(_in_bursts(late, longest), clock, self._has_ends))
        self._held = pl.concat([self._held, reads.filter(~is_late)])
        self._front = self._front.heard(
            reads["time"].to_numpy(),
            clock,
            longest + int(lateness),
            lambda row: given.row(row, named=True),
            reads["entity"],
            trusts_first=False,
            calls_roll=is_raw,
        )

    def _trailing(self) -> int:
        """The watermark that the reads bear out."""
        reached = self._front.time
        return -LATEST if reached is None else reached - int(self._clock.length(self._lateness, "lateness"))

    @locked
    def advance(self, time: Time) -> pl.DataFrame:
        """Promises that no read before a time is still to come, as when the readers are silent.

        Args:
            time: A time of the log's own kind. Before the first read there is nothing to settle, and it is ignored.

        Returns:
            The uses that are now final, with the columns of `object_uses`.
        """
        refuse_if_closed(self.closed, "feed")
        return self._release(self._clock.instant(time, "The time to advance to") if self._started else -LATEST)

    @locked
    def close(self) -> pl.DataFrame:
        """Ends the feed. It takes no more reads then.

        Returns:
            The uses that were still waiting, with the columns of `object_uses`.
        """
        last = -LATEST
        if len(self._held):
            last = max(self._held["time"]) + self._clock.positive_length(self._within, "within")
        uses = self._release(last)
        self.closed = True
        self._sink.release()
        return uses

    def _release(self, watermark: int) -> pl.DataFrame:
        """A burst is final once its last read lies a whole `within` back: nothing can join it or come before it."""
        self._watermark = max(watermark, self._watermark)
        if self._watermark > -LATEST:
            self._front = self._front.reaching(self._watermark, self._clock)
        longest = self._clock.positive_length(self._within, "within") if self._started else 1
        bursts = _in_bursts(self._held, longest)
        is_final = pl.col("time").max().over(*_KEY, "burst") <= self._watermark - longest
        self._held = bursts.filter(~is_final).drop("burst")
        final = _folded(bursts.filter(is_final), self._clock, self._has_ends)
        uses = pl.concat([*self._unreturned, final], how="diagonal")
        if len(uses):
            self._unreturned = [uses]
            self._sink.send(uses)
        self._unreturned = []
        return uses

    @locked
    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the source. They come back in the loaded feed's `extra`.
        """
        checkpoints.write(path, "use feed", *self._stored(), checkpoints.all_extra(self.extra, extra))

    def _stored(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        about = {
            "reading": vars(self._reading),
            "within": checkpoints.span_as_json(self._within),
            "lateness": checkpoints.span_as_json(self._lateness),
            "clock": checkpoints.clock_as_json(self._clock),
            "started": self._started,
            "has_ends": self._has_ends,
            "watermark": self._watermark,
            "late_count": self.late_count,
            "front": self._front.to_json(),
            "aside": self._aside.to_json(),
            "sink": self._sink.position,
            "closed": self.closed,
        }
        frames = {"held": self._held, "late": self._late}
        if self._unreturned:
            frames["unreturned"] = pl.concat(self._unreturned, how="diagonal")
        return about, frames

    @classmethod
    def load(cls, path: FilePath, *, sink: Sink[pl.DataFrame] | None = None) -> Self:
        """The feed as it was saved.

        Args:
            path: The checkpoint.
            sink: A checkpoint holds no sink, so give it again. A file goes on from where it had got to.

        Returns:
            A feed that goes on where the saved one was.
        """
        about, frames, extra = checkpoints.read(path, "use feed")
        with checkpoints.reading(path):
            feed = cls._restored(about, frames)
            feed._sink, feed.extra = Outlet(sink, json_lines, about["sink"]), extra
        return feed

    @classmethod
    def _restored(cls, about: dict[str, Any], frames: dict[str, pl.DataFrame]) -> Self:
        feed = cls(within=about["within"], lateness=about["lateness"])
        feed._reading, feed._clock = _Reading(**about["reading"]), checkpoints.clock_from_json(about["clock"])
        feed._started, feed._has_ends, feed._watermark = about["started"], about["has_ends"], about["watermark"]
        feed._held, feed._late = frames["held"], frames["late"]
        feed._unreturned = [frames["unreturned"]] if "unreturned" in frames else []
        feed._front, feed._aside = Front.from_json(about["front"]), SetAside.from_json(about["aside"])
        feed.late_count, feed.closed = about["late_count"], about["closed"]
        return feed


@dataclass(frozen=True)
class _Reading:
    """How the rows of a log become reads: each tag's object, the column of entities, and the range of signals."""

    objects: dict[str, str]
    entity: str | None
    signals: tuple[float, float] | None

    @staticmethod
    def of(tags: Frame | None, entity: str | None, rssi: Rssi) -> "_Reading":
        return _Reading({} if tags is None else _objects(tags), entity, _signals(rssi))

    @property
    def columns(self) -> dict[str, Column]:
        strength: dict[str, Column] = {"rssi": Numbers()} if self.signals else {"confidence": CONFIDENCES}
        entities = {self.entity: Names()} if self.entity else {}
        return {"time": Times(), "end": ENDS, "tag": Names(), **strength, **entities}

    def checked(self, log: pl.DataFrame) -> pl.DataFrame:
        return check(log, "log", **self.columns)

    def empty_log(self) -> pl.DataFrame:
        return self.checked(pl.DataFrame({name: [] for name in self.columns}))

    def reads(self, log: pl.DataFrame, clock: Clock) -> pl.DataFrame:
        """The reads of a checked log, in ticks. Their `duration` is that of a read that lasts, and otherwise 0."""
        confidence = pl.col("confidence") if "confidence" in log.columns else pl.lit(1.0)
        if self.signals:
            weak, strong = self.signals
            confidence = ((pl.col("rssi") - weak) / (strong - weak)).clip(FAINTEST, 1)
        reads = in_ticks(log, clock, "log").with_columns(
            entity=log[self.entity] if self.entity else pl.lit("all"),
            primitive=log["tag"].cast(pl.String).replace(self.objects),
            confidence=confidence,
            duration=pl.col("end") - pl.col("time"),
        )
        return reads.select("time", "end", *_KEY, "confidence", "duration")


def _signals(rssi: Rssi) -> tuple[float, float] | None:
    if rssi is None or isinstance(rssi, bool):
        return USUAL_RSSI if rssi else None
    is_pair = isinstance(rssi, tuple | list) and len(rssi) == 2 and all(isinstance(edge, Real) for edge in rssi)
    if not is_pair or not -math.inf < rssi[0] < rssi[1] < math.inf:
        raise DataError(f"rssi must be True, or a weak and then a stronger signal, such as (-80, -40); got {rssi!r}.")
    return rssi[0], rssi[1]


def _in_bursts(reads: pl.DataFrame, longest: int) -> pl.DataFrame:
    """The reads with the number of their `burst`, and as `duration` the time since the read before, if that is near.

    An object's first read keeps the `duration` that it has, which a feed may know from a read that it has let go.
    """
    is_instant = pl.col("end").eq_missing(pl.col("time"))
    instants = reads.filter(is_instant).sort("time").with_row_index()
    firsts = esp.deduplicate(instants.select("time", "index", *_KEY), by=_KEY, within=longest)["index"]
    gap = pl.col("time").diff().over(_KEY)
    instants = instants.with_columns(
        duration=pl.when(gap.is_null()).then("duration").when(gap < longest).then(gap).otherwise(0),
        burst=pl.col("index").is_in(firsts.implode()).cum_sum().over(_KEY).cast(pl.Int64),
    )
    lasting = reads.filter(~is_instant).with_columns(burst=-1 - pl.int_range(pl.len()))
    return pl.concat([instants.drop("index"), lasting])


def _folded(bursts: pl.DataFrame, clock: Clock, has_ends: bool) -> pl.DataFrame:
    uses = bursts.group_by(*_KEY, "burst").agg(
        pl.col("time", "end", "confidence").max(), pl.col("duration").sum(), reads=pl.len()
    )
    uses = uses.sort("time", *_KEY, "end")
    times = clock.decode(pl.col("time", "end") if has_ends else pl.col("time"))
    return uses.select(times, *_KEY, "confidence", clock.decode_lengths(pl.col("duration")), "reads")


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
            A read that lasts is joined by one instant at its start and one at its end.
        hours: The length of each part of the day, in whole hours.

    Returns:
        The reads of both kinds, with the same columns, in order of time. Use it both to learn a catalog and to rank.
    """
    given = check(timed(reads, "reads"), "reads", time=ANYTHING, primitive=ANYTHING)
    if given["time"].dtype != pl.Datetime:
        raise DataError(f"The time of day needs timestamps, but time holds {given['time'].dtype}.")
    start = pl.col("time").dt.hour().cast(pl.Int64) // whole(hours, "hours") * hours
    end = (start + hours).clip(0, 24)
    part = pl.format("{}-{} h", start.cast(pl.String).str.zfill(2), end.cast(pl.String).str.zfill(2))
    instants = given
    if "end" in given.columns:
        given = check(given, "reads", end=ENDS).cast({"end": given["time"].dtype})
        ended = given.filter(pl.col("end") > pl.col("time")).with_columns(time="end")
        edges = {edge: "time" for edge in ("start", "end") if edge in given.columns}
        instants = pl.concat([given, ended]).with_columns(**edges)
    both = [given.cast({"primitive": pl.String}), instants.with_columns(primitive=part)]
    return pl.concat(both).sort("time", maintain_order=True)
