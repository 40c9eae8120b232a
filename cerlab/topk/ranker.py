"""Continuous ranking, in batch or read by read."""

from collections import deque
from contextlib import nullcontext
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, LimitError, nearest, warn
from cerlab.core.feeds import refuse_if_closed
from cerlab.core.time import Clock, Span, Time, moment
from cerlab.topk.catalog import Catalog
from cerlab.topk.changes import LAST_CHANGE
from cerlab.topk.columns import whole
from cerlab.topk.index import Stats
from cerlab.topk.reads import Entity, Grid, Read, Reads, checked, clock_for, in_ticks, to_reads
from cerlab.topk.scoring import Score, Scoring
from cerlab.topk.search import Answer, Search
from cerlab.topk.tables import Row, Tables, reads_frame
from cerlab.topk.window import Evidence, Window

MAX_WINDOWS = 5_000_000
LATE_ROWS = 10_000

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

    Returns:
        `time`, `rank` (from 1), `entity`, `event` and `score`. Events that score zero are left out.
    """
    options = {"per_entity": per_entity, "ordered": ordered, "durations": durations, "explain": explain}
    ranker = Ranker(catalog, k=k, window=window, step=step, depth=depth, score=score, **options)
    return ranker._feed(checked(reads, durations), until=end, finish=end is None)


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

    Attributes:
        stats: What the feed has cost so far, and its late and unknown reads.
        closed: Whether `close` has ended the feed.
    """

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
    ) -> None:
        if not isinstance(catalog, Catalog):
            raise DataError(f"catalog must come from Catalog.build or Catalog.open; got a {type(catalog).__name__}.")
        self.stats = catalog.index.stats = Stats()
        self.closed = False
        self._index = catalog.index
        self._k, self._depth = whole(k, "k"), whole(depth, "depth")
        self._window_length, self._step_length = window, step
        self._per_entity = per_entity
        self._scoring = Scoring.of(ordered, durations, score)
        self._tables = Tables(self._scoring, explain)
        self._grid: Grid | None = None  # The first time that is seen settles it, and with it the window.
        self._window = Window(Grid(Clock(), 1, 1))
        self._entity_type: pl.DataType = pl.String()
        self._latest_slot: int | None = None  # The last basic window in which a read begins.
        self._final_slot: int | None = None  # The last in which one begins or ends.
        self._late: deque[Read] = deque(maxlen=LATE_ROWS)
        self._standing: dict[Entity, Ranking] = {}  # By entity, or under None if all are ranked together.
        self._build = ""  # That of the catalog from which the standing rankings come.
        self._unreturned: list[Row] = []  # They outlast a call that fails half way.

    @property
    def late(self) -> pl.DataFrame:
        """The last 10,000 reads that came after their step was ranked: `time`, `entity`, `primitive`, `confidence`.

        Such a read still counts in the later windows that cover it.
        """
        return reads_frame(self._late, self._grid.clock if self._grid else Clock(), self._entity_type)

    @property
    def late_count(self) -> int:
        """How many reads came late. `late` has the last of them."""
        return self.stats.late

    def push(self, reads: Reads) -> pl.DataFrame:
        """Takes in reads, and closes the windows that end before the latest. A bad batch is refused whole.

        Args:
            reads: A frame with `time`, `entity` and `primitive`, and maybe `confidence` and `duration`; or one read as
                a dict; or a list of such dicts. Push a read that lasts when it begins, with an `end` of None if that is
                not known yet, and push it again with its `end` once it is.

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        refuse_if_closed(self.closed, "ranker")
        return self._feed(checked(reads, self._scoring.durations))

    def advance(self, time: Time) -> pl.DataFrame:
        """Closes the windows that end at or before a time, as when the readers are silent.

        Args:
            time: A time of the reads' own kind: a number, a datetime, a timedelta, or text like "2026-01-31 08:00".

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        refuse_if_closed(self.closed, "ranker")
        return self._feed(None, until=time)

    def flush(self) -> pl.DataFrame:
        """Closes the windows up to the one in which the last read ends. The feed goes on.

        Returns:
            The rankings of those windows: `time`, `rank`, `entity`, `event` and `score`.
        """
        return self._feed(None, finish=True)

    def close(self) -> pl.DataFrame:
        """Ranks what `flush` would, and ends the feed. It takes no more reads then. The catalog stays open.

        Returns:
            The last rankings: `time`, `rank`, `entity`, `event` and `score`.
        """
        rankings = self.flush()
        self.closed = True
        return rankings

    def _feed(self, given: pl.DataFrame | None, until: Time | None = None, finish: bool = False) -> pl.DataFrame:
        """Adds checked reads, and ranks up to `until`, or else up to the last read's window: with it, if `finish`."""
        grid = self._grid or self._first_grid(given, until)
        if grid is None:
            return self._no_rankings(given)
        reads, entity_type = [], self._entity_type_with(given)
        if given is not None and len(given):
            reads = to_reads(in_ticks(given, grid.clock), grid, self._scoring.durations)
        spans = {(read.slot, read.last_slot) for read in reads}
        if self._latest_slot is not None:
            spans.add((self._latest_slot, self._final_slot))
        latest = max((first for first, _ in spans), default=None)
        final = max((first if end is None else end for first, end in spans), default=None)
        last = final if finish or latest is None else latest - 1
        if until is not None:
            last = grid.clock.instant(until, "The time to rank up to") // grid.step
        last = self._if_due(last, spans, grid.width)

        # Nothing has changed so far, and the database is reached before anything does.
        with nullcontext() if last is None else self._index.session(self.stats):
            if self._grid is None:
                self._grid, self._window = grid, Window(grid, self._scoring.ordered, self._scoring.durations)
            self._entity_type = entity_type
            self._latest_slot, self._final_slot = latest, final
            self._window.follows_changes = self._index.has_last_changes
            unknown = self._add(reads)
            if last is not None:
                self._rank_through(last, grid.step)
        if unknown:
            warn(self._about_unknown(unknown))
        rows, self._unreturned = self._unreturned, []
        return self._tables.rankings(rows, grid.clock, entity_type, self._index.event_type)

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
            spans = spans | {(self._latest_slot, None)}
        if self._index.has_last_changes:  # There is then no silence to skip.
            spans = {(first, None) for first, _ in spans}
        _refuse_too_many_windows(spans, closed, last, width)
        return last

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
