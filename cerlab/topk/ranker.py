"""Continuous ranking, in batch or read by read."""

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, LimitError, nearest, warn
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
from cerlab.core.feeds.front import WRONG_ZONE
from cerlab.core.files import FilePath
from cerlab.core.time import Clock, Span, Time, moment
from cerlab.topk.catalog import Catalog
from cerlab.topk.changes import LAST_CHANGE, longest_quiet
from cerlab.topk.columns import whole
from cerlab.topk.index import Stats
from cerlab.topk.reads import Entity, Grid, Read, Reads, checked, clock_for, from_source, in_ticks, to_reads
from cerlab.topk.scoring import Score, Scoring
from cerlab.topk.search import Answer, Search
from cerlab.topk.tables import Row, Tables, reads_frame
from cerlab.topk.window import Evidence, Window

MAX_WINDOWS = 5_000_000

# How far a call ranks: not at all, up to the last read that is borne out, through all reads, or up to a given time.
Reach: TypeAlias = Literal["none", "front", "all", "time"]
Slots: TypeAlias = tuple[int, int | None]  # The first and last basic window of a read.


class Ranking(NamedTuple):
    """The answers of one window, and their rows."""

    answers: list[Answer]
    rows: list[Row]


def rank(
    catalog: Catalog,
    reads: Frame,
    *,
    k: int,
    window: Span,
    step: Span,
    per_entity: bool = False,
    depth: int = 64,
    ordered: bool = False,
    durations: bool = False,
    score: Score = "sum",
    explain: bool = False,
    end: Time | None = None,
    max_silence: Span | None = None,
) -> pl.DataFrame:
    """The k best (entity, event) pairs at each multiple T of `step`, from the reads in (T - window, T].

    Args:
        catalog: The events, from `Catalog.build` or `Catalog.open`. Afterwards its `stats` has the cost of the run.
        reads: A frame with `time`, `entity` and `primitive`, and maybe `confidence` (above 0, up to 1) and `duration`.
            With an `end`, a read lasts until then, or for good if it is null; `time` may then be called `start`.
        k: How many pairs to give for each window.
        window: How long a read counts. It is a whole number of steps.
        step: The time between rankings. Both are durations such as "5s", or numbers where the times are numbers.
        per_entity: Whether to give k events for each entity, in place of k pairs in all.
        depth: The rows in each fetch from a list. It changes the cost, never the ranking.
        ordered: Whether only the stages that were read in stage order count.
        durations: Whether an object that was used for less than its stage's expected `duration` counts only in part.
        score: How the stages' shares make the score: their "sum", their "max", or their "min", which needs them all.
        explain: Whether to add `evidence`, the read behind each stage, and `to_come`, the stages with no read yet.
        end: The time up to which to rank. By default the last T is the first that covers every read and its end.
        max_silence: For how long a sensor counts as the last to change. The default is 24 hours. Where times are
            numbers it is 86,400, or 1,440 windows if that is more.

    Returns:
        `time`, `rank` (from 1), `entity`, `event` and `score`. Events that score zero are left out.

    Examples:
        >>> import polars as pl
        >>> from cerlab import topk
        >>> stages = pl.DataFrame({"position": [1, 2], "primitive": ["kettle", "cup"], "weight": [0.75, 0.25]})
        >>> stages = stages.with_columns(event=pl.lit("tea"), importance=1.0)
        >>> reads = pl.DataFrame({"time": [3, 12], "entity": "Ada", "primitive": ["kettle", "cup"]})
        >>> with topk.Catalog.build(stages) as catalog:
        ...     topk.rank(catalog, reads, k=1, window=20, step=10).select("time", "event", "score").rows()
        [(10, 'tea', 0.75), (20, 'tea', 1.0)]
    """
    options: dict[str, Any] = {"per_entity": per_entity, "ordered": ordered, "durations": durations}
    options |= {"explain": explain, "max_silence": max_silence}
    ranker = Ranker(catalog, k=k, window=window, step=step, depth=depth, score=score, sink=None, **options)
    return ranker._feed(checked(reads, durations), "all" if end is None else "time", end)


class Ranker:
    """`rank` for a live feed. Each call returns the rankings of the windows that it closes, which are never revised.

    Args:
        catalog: The events, from `Catalog.build` or `Catalog.open`.
        k: How many (entity, event) pairs to give for each window.
        window: How long a read counts. It is a whole number of steps.
        step: The time between rankings. Both are durations such as "5s", or numbers where the times are numbers.
        per_entity: Whether to give k events for each entity, in place of k pairs in all.
        depth: The rows in each fetch from a list. It changes the cost, never the ranking.
        ordered: Whether only the stages that were read in stage order count.
        durations: Whether an object that was used for less than its stage's expected `duration` counts only in part.
        score: How the stages' shares make the score: their "sum", their "max", or their "min", which needs them all.
        explain: Whether to add `evidence`, the read behind each stage, and `to_come`, the stages with no read yet.
        max_silence: For how long a sensor counts as the last to change. The default is 24 hours. Where times are
            numbers it is 86,400, or 1,440 windows if that is more.
        sink: Also receives the rankings. It is a function that takes a frame, or the path of a JSON Lines file. If it
            fails, the ranker has the call's reads, and the next call sends and returns the rankings.

    Attributes:
        stats: What the feed has cost so far, and its late and unknown reads.
        closed: Whether `close` has ended the feed.
        lock: Every method holds it. `with ranker.lock:` keeps other threads out between several calls.
        extra: Frames of your own, such as a position in the source. `save` stores them and `load` restores them.
        accepted: How many of its records the last `take` accepted.
    """

    traits = Traits()
    _KIND = "ranker"  # Of its checkpoints.

    def __init__(
        self,
        catalog: Catalog,
        *,
        k: int,
        window: Span,
        step: Span,
        per_entity: bool = False,
        depth: int = 64,
        ordered: bool = False,
        durations: bool = False,
        score: Score = "sum",
        explain: bool = False,
        max_silence: Span | None = None,
        sink: Sink[pl.DataFrame] | None = None,
    ) -> None:
        if not isinstance(catalog, Catalog):
            raise DataError(f"catalog must come from Catalog.build or Catalog.open; got a {type(catalog).__name__}.")
        self.stats = catalog.index.stats = Stats()
        self.closed = False
        self._index = catalog.index
        self._k, self._depth = whole(k, "k"), whole(depth, "depth")
        self._window_length, self._step_length = window, step
        self._per_entity, self._max_silence = per_entity, max_silence
        self._scoring = Scoring.of(ordered, durations, score)
        self._tables = Tables(self._scoring, explain)
        self._grid: Grid | None = None  # The first time that is seen settles it, and with it the window.
        self._window = Window(Grid(Clock(), 1, 1))
        self._entity_type: pl.DataType = pl.String()
        self._latest_slot: int | None = None  # The last basic window in which a read begins.
        self._final_slot: int | None = None  # The last in which one begins or ends.
        self._late: deque[Read] = deque(maxlen=KEPT_RECORDS)
        self._standing: dict[Entity, Ranking] = {}  # By entity, or under None if all are ranked together.
        self._build = ""  # That of the catalog from which the standing rankings come.
        self._unreturned: list[Row] = []  # They outlast a call that fails half way.
        self._front, self._aside = Front(), SetAside()
        self._sink = Outlet[pl.DataFrame](sink, json_lines)
        self.lock = Lock()
        self.extra: dict[str, pl.DataFrame] = {}
        self.accepted = 0

    @property
    @locked
    def late(self) -> pl.DataFrame:
        """The last 10,000 reads that came after their step was ranked: `time`, `entity`, `primitive`, `confidence`.

        Such a read still counts in the later windows that cover it.
        """
        return reads_frame(self._late, self._grid.clock if self._grid else Clock(), self._entity_type)

    @property
    def late_count(self) -> int:
        """How many reads came late. `late` has the last of them."""
        return self.stats.late

    @property
    @locked
    def set_aside(self) -> pl.DataFrame:
        """The reads that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        return self._aside.table(self._front.records)

    @locked
    def push(self, reads: Reads) -> pl.DataFrame:
        """Takes in reads, and closes the windows before the latest that is borne out. A bad batch is refused whole.

        Args:
            reads: A frame with `time`, `entity` and `primitive`, and maybe `confidence` and `duration`; or one read as
                a dict; or a list of such dicts. Push a read that lasts when it begins, with an `end` of None if that is
                not known yet, and push it again with its `end` once it is.

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        refuse_if_closed(self.closed, "ranker")
        front = self._front
        rankings = self._feed(checked(reads, self._scoring.durations), "front")
        self._front.warn_since(front)
        return rankings

    @locked
    def take(self, records: Records) -> pl.DataFrame:
        """Pushes a live source's reads, and sets the bad ones aside.

        Args:
            records: A list of dicts or a frame, in order of arrival, with the fields that `push` takes.

        Returns:
            The rankings of the windows that they close.
        """
        refuse_if_closed(self.closed, "ranker")
        front, aside, durations = self._front, self._aside, self._scoring.durations
        accepted, refused = sift(records, lambda batch: self._feed(checked(from_source(batch), durations), "none"))
        self.accepted, self._aside = len(accepted), aside.plus(refused)
        self._aside.warn_since(aside)
        self._front.warn_since(front)
        return self._feed(None, "front")

    @locked
    def advance(self, time: Time) -> pl.DataFrame:
        """Closes the windows that end at or before a time, as when the readers are silent.

        Args:
            time: A time of the reads' own kind: a number, a datetime, a timedelta, or text like "2026-01-31 08:00".

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        refuse_if_closed(self.closed, "ranker")
        return self._feed(None, "time", time)

    @locked
    def flush(self) -> pl.DataFrame:
        """Closes the windows up to the one in which the last read ends. The feed goes on.

        While a read is held back as misdated, they are closed only up to the last read that is borne out.

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        if self._grid and self._front.has_doubts(self._grid.clock):
            return self._through_front(self._grid)
        return self._feed(None, "all")

    def _through_front(self, grid: Grid) -> pl.DataFrame:
        if self._front.time is None:
            return self._feed(None, "front")
        return self._feed(None, "time", grid.clock.decode(pl.Series([grid.slot(self._front.time) * grid.step])).item())

    @locked
    def close(self) -> pl.DataFrame:
        """Closes the windows up to the one in which the last read ends, and ends the feed. The catalog stays open.

        Returns:
            The last rankings: `time`, `rank`, `entity`, `event` and `score`.
        """
        try:
            rankings = self._feed(None, "all")
        except LimitError:  # Evidence that never expires would be ranked all the way to a misdated read.
            if not (self._grid and self._front.held):
                raise
            rankings = self._through_front(self._grid)
        self.closed = True
        self._sink.release()
        return rankings

    @locked
    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the source. They come back in the loaded ranker's `extra`.
        """
        checkpoints.write(path, self._KIND, *self._stored(), checkpoints.all_extra(self.extra, extra))

    def _stored(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        options = {
            "k": self._k,
            "window": checkpoints.span_as_json(self._window_length),
            "step": checkpoints.span_as_json(self._step_length),
            "per_entity": bool(self._per_entity),
            "depth": self._depth,
            "explain": bool(self._tables.explain),
            "max_silence": None if self._max_silence is None else checkpoints.span_as_json(self._max_silence),
            **asdict(self._scoring),
        }
        about = {
            "options": options,
            "clock": checkpoints.clock_as_json(self._grid.clock if self._grid else None),
            "entities_are_text": self._entity_type == pl.String,
            "window": self._window.to_json(),
            "slots": [self._latest_slot, self._final_slot],
            "late": list(self._late),
            "unreturned": self._unreturned,
            "stats": vars(self.stats),
            "front": self._front.to_json(),
            "aside": self._aside.to_json(),
            "sink": self._sink.position,
            "closed": self.closed,
        }
        return about, {}

    @classmethod
    def load(cls, path: FilePath, catalog: Catalog, *, sink: Sink[pl.DataFrame] | None = None) -> Self:
        """The ranker as it was saved.

        Args:
            path: The checkpoint.
            catalog: A checkpoint holds no catalog, so give it again.
            sink: The sink, likewise. A file goes on from where it had got to.

        Returns:
            A ranker that goes on where the saved one was.
        """
        saved = checkpoints.read(path, cls._KIND)
        with checkpoints.reading(path):
            ranker = cls(catalog, **saved.about["options"])
            ranker._restore(saved)
            ranker._sink, ranker.extra = Outlet(sink, json_lines, saved.about["sink"]), saved.extra
        return ranker

    def _restore(self, saved: checkpoints.Checkpoint) -> None:
        """The standing rankings are not stored. They are found again from the evidence."""
        about = saved.about
        if about["clock"]:
            self._begin(Grid.of(checkpoints.clock_from_json(about["clock"]), self._window_length, self._step_length))
        self._entity_type = pl.String() if about["entities_are_text"] else pl.Int64()
        self._window.restore(about["window"])
        self._latest_slot, self._final_slot = about["slots"]
        self._late.extend(Read(*read) for read in about["late"])
        self._unreturned = [tuple(row) for row in about["unreturned"]]
        self.stats = self._index.stats = Stats(**about["stats"] | {"unknown": Counter(about["stats"]["unknown"])})
        self._front, self._aside = Front.from_json(about["front"]), SetAside.from_json(about["aside"])
        self.closed = about["closed"]

    def _begin(self, grid: Grid) -> None:
        window = Window(grid, self._scoring.ordered, self._scoring.durations)
        window.longest_quiet = longest_quiet(grid, self._max_silence)
        self._grid, self._window = grid, window

    def _feed(self, given: pl.DataFrame | None, reach: Reach, until: Time | None = None) -> pl.DataFrame:
        """Adds checked reads, and ranks as far as the `reach` says."""
        grid = self._grid or self._first_grid(given, until)
        if grid is None:
            return self._no_rankings(given)
        reads, entity_type, front = [], self._entity_type_with(given), self._front
        if given is not None and len(given):
            ticked = in_ticks(given, grid.clock)
            reads = to_reads(ticked, grid, self._scoring.durations)
            if reach in ("none", "front"):
                front = _heard(front, given, ticked, grid, is_raw=reach == "none")
        spans = {(read.slot, read.last_slot) for read in reads}
        if self._latest_slot is not None:
            spans.add((self._latest_slot, self._final_slot))
        latest = max((first for first, _ in spans), default=None)
        final = max((first if end is None else end for first, end in spans), default=None)
        last = final if reach == "all" else None
        if reach == "front" and front.time is not None:
            last = grid.slot(front.time) - 1
        if reach == "time":
            last = grid.clock.instant(until, "The time to rank up to") // grid.step
        last = self._if_due(last, spans, grid.width)

        # Nothing has changed so far, and the database is reached before anything does.
        with nullcontext() if last is None else self._index.session(self.stats):
            if self._grid is None:
                self._begin(grid)
            self._entity_type, self._front = entity_type, front
            self._latest_slot, self._final_slot = latest, final
            self._window.follows_changes = self._index.has_last_changes
            unknown = self._add(reads)
            if last is not None:
                self._rank_through(last, grid.step)
                self._front = front.reaching(last * grid.step, grid.clock)
        if unknown:
            warn(self._about_unknown(unknown))
        return pl.DataFrame() if reach == "none" else self._handed_over(grid)

    def _handed_over(self, grid: Grid) -> pl.DataFrame:
        """The new rankings, once the sink has them."""
        rankings = self._tables.rankings(self._unreturned, grid.clock, self._entity_type, self._index.event_type)
        if len(rankings):
            self._sink.send(rankings)
        self._unreturned = []
        return rankings

    def _first_grid(self, given: pl.DataFrame | None, until: Time | None) -> Grid | None:
        """The grid of the first times that are seen, or None if there are none yet."""
        if given is not None and (len(given) or given["time"].dtype.is_temporal()):
            clock = clock_for(given["time"], "reads: time")
        elif until is not None:
            clock = clock_for(moment(until, "The time to rank up to"), "The time to rank up to")
        else:
            return None
        return Grid.of(clock, self._window_length, self._step_length)

    def _no_rankings(self, given: pl.DataFrame | None) -> pl.DataFrame:
        """An empty result, whose types follow those of the empty reads."""
        clock = Clock()
        if given is not None and given["time"].dtype.is_numeric():
            clock = clock_for(given["time"], "reads: time")
        return self._tables.rankings([], clock, self._entity_type_with(given), self._index.event_type)

    def _entity_type_with(self, given: pl.DataFrame | None) -> pl.DataType:
        """Whether entities are numbers or text. The first read settles it."""
        if given is None:
            return self._entity_type
        stated = given["entity"].dtype
        if self._latest_slot is None:
            return stated
        if len(given) and stated != self._entity_type:
            raise DataError(f"reads: entity holds {stated}, unlike that of earlier reads.")
        return self._entity_type

    def _if_due(self, last: int | None, spans: set[Slots], width: int) -> int | None:
        """The `last` basic window to close, unless it is closed already. `spans` are those of the reads."""
        closed = self._window.closed
        if last is None or (closed is not None and last <= closed):
            return None
        if self._window.has_open_reads and self._latest_slot is not None:
            spans = spans | {(self._since(), None)}
        if self._index.has_last_changes:  # There is then no silence to skip.
            spans = {(first, None) for first, _ in spans}
            if self._latest_slot is not None:
                spans.add((self._since(), None))
        _refuse_too_many_windows(spans, closed, last, width)
        return last

    def _since(self) -> int:
        """The basic window of the last read so far that is not held back."""
        assert self._grid is not None and self._latest_slot is not None
        reached = self._front.time
        return self._latest_slot if reached is None else min(self._latest_slot, self._grid.slot(reached))

    def _add(self, reads: list[Read]) -> list[str]:
        """Puts reads in their basic windows. Returns the unknown primitives that were not met before."""
        known, unknown = self._index.primitives, self.stats.unknown
        newly_unknown = []
        self.stats.reads += len(reads)
        for read in reads:
            primitive = read.primitive
            if primitive not in known and primitive + LAST_CHANGE not in known:
                if primitive not in unknown:
                    newly_unknown.append(primitive)
                unknown[primitive] += 1  # The read is kept: a rebuild may yet give it a meaning.
            if self._window.is_late(read):
                self.stats.late += 1
                self._late.append(read)
            self._window.add(read)
        return newly_unknown

    def _about_unknown(self, primitives: list[str]) -> str:
        count = sum(self.stats.unknown[name] for name in primitives)
        shown = ", ".join(repr(name) for name in primitives[:5])
        if len(primitives) > 5:
            shown += "..."
        meant = nearest(primitives[0], self._index.primitives)
        advice = f" Is {primitives[0]!r} meant to be {meant!r}?" if meant else ""
        return (
            f"Ignored {count:,} read(s) of {len(primitives):,} primitive(s) not in the catalog: {shown}. "
            f"stats.unknown counts them.{advice}"
        )

    def _rank_through(self, last: int, step: int) -> None:
        for slot, changed in self._window.slide(last):
            evidence = self._window.evidence
            if self._build != self._index.build:
                self._build, self._standing = self._index.build, {}
                changed.update(evidence)
            # A ranking whose evidence has not changed still stands.
            if self._per_entity:
                for entity in sorted(changed):
                    self._rank_again(entity, {entity: evidence[entity]} if entity in evidence else {})
            elif changed:
                self._rank_again(None, evidence)
            self._index.trim(self._index.budget)
            if evidence:
                self.stats.windows += 1
            for key in sorted(self._standing):
                self._unreturned += [(slot * step, *row) for row in self._standing[key].rows]

    def _rank_again(self, key: Entity, evidence: dict[Entity, Evidence]) -> None:
        previous = self._standing.pop(key, None)
        if evidence:
            search = Search(self._index, self._scoring, evidence, self._k, self._depth)
            answers = search.run(previous.answers if previous else [])
            rows = [self._tables.row(place, answer, evidence[answer.entity]) for place, answer in enumerate(answers, 1)]
            self._standing[key] = Ranking(answers, rows)


def _heard(front: Front, reads: pl.DataFrame, ticked: pl.DataFrame, grid: Grid, *, is_raw: bool) -> Front:
    """The front after some checked reads, which are also given in ticks."""
    ticks = ticked["time"]
    if front.time is not None and "end" in reads.columns:
        is_news = (ticks > front.time) | (ticked["end"] == ticks).fill_null(True)  # The others tell an old read's end.
        reads, ticks = reads.filter(is_news), ticks.filter(is_news)
    tolerance = grid.step * grid.width
    if not grid.clock.is_numeric:
        tolerance = max(min(tolerance, WRONG_ZONE * grid.clock.per_unit), grid.step)
    return front.heard(
        ticks.to_numpy(),
        grid.clock,
        tolerance,
        lambda row: reads.row(row, named=True),
        reads["entity"],
        trusts_first=False,
        calls_roll=is_raw,
    )


def _refuse_too_many_windows(spans: set[Slots], closed: int | None, last: int, width: int) -> None:
    """Silence is skipped, so a read brings the windows that it lasts for, and `width` more."""
    windows, counted_to = 0, closed
    for first, final in sorted(spans, key=itemgetter(0)):
        start = first if counted_to is None else max(first, counted_to)
        stop = last if final is None else min(final + width, last)
        if stop > start:
            windows, counted_to = windows + stop - start, stop
    if windows > MAX_WINDOWS:
        raise LimitError(f"That is {windows:,} windows to rank, and the limit is {MAX_WINDOWS:,}. Use a longer step.")
