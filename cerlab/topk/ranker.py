"""Continuous ranking, in batch or read by read."""

from collections.abc import Mapping
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, LimitError, nearest, warn
from cerlab.core.time import Duration
from cerlab.topk import columns
from cerlab.topk.catalog import Catalog
from cerlab.topk.columns import SCALE, Clock
from cerlab.topk.index import Stats
from cerlab.topk.scoring import POINTS, Scoring
from cerlab.topk.search import Answer, Search
from cerlab.topk.window import Sighting, Window

Length: TypeAlias = Duration | float

MAX_WINDOWS = 5_000_000
_NO_READS = pl.DataFrame(schema=["time", "entity", "primitive"])
_EVIDENCE = {
    "position": pl.Int64,
    "primitive": pl.String,
    "time": pl.Int64,
    "confidence": pl.Float64,
    "contribution": pl.Float64,
}


def rank(
    catalog: Catalog,
    reads: Frame,
    *,
    k: int,
    window: Length,
    step: Length,
    per_entity: bool = False,
    depth: int = 64,
    ordered: bool = False,
    durations: bool = False,
    explain: bool = False,
    end: object = None,
) -> pl.DataFrame:
    """The k best (entity, event) pairs at each multiple T of `step`, from the reads in (T - window, T].

    `reads` has `time`, `entity`, `primitive`, and maybe `confidence` and `duration`. The result has `time`, `rank`,
    `entity`, `event` and `score`, up to the first T that covers the last read, or up to `end`.
    `ordered` counts only stages read in stage order; `durations` discounts objects used for less than the expected
    time; `explain` adds the columns `evidence` and `to_come`. Afterwards `catalog.stats` has the cost of the run.
    """
    options = {"per_entity": per_entity, "ordered": ordered, "durations": durations, "explain": explain}
    ranker = Ranker(catalog, k=k, window=window, step=step, depth=depth, **options)
    return ranker._feed(reads, until=end, finish=end is None)


class Ranker:
    """`rank` for a live feed. Each call returns the rankings of the windows that it closes."""

    def __init__(
        self,
        catalog: Catalog,
        *,
        k: int,
        window: Length,
        step: Length,
        per_entity: bool = False,
        depth: int = 64,
        ordered: bool = False,
        durations: bool = False,
        explain: bool = False,
    ) -> None:
        if not isinstance(catalog, Catalog):
            raise DataError(f"catalog must come from Catalog.build or Catalog.open; got a {type(catalog).__name__}.")
        self.stats = catalog.index.stats = Stats()
        self._index, self._scoring = catalog.index, Scoring(ordered, durations)
        self._k, self._depth = columns.whole(k, "k"), columns.whole(depth, "depth")
        self._lengths, self._per_entity, self._explain = (window, step), per_entity, explain
        self._clock: Clock | None = None  # the first time seen settles the type of time, and so the step and window
        self._step, self._window = 1, Window(1)
        self._numbered = False  # whether entities are numbers or text
        self._latest: list[int] = []  # the last basic window that has a read, if any
        self._build = ""  # of the catalog that the standing answers come from
        self._standing: dict[Any, tuple[list[Answer], list[tuple[Any, ...]]]] = {}
        self._rows: list[tuple[Any, ...]] = []  # not yet returned; they outlast a call that fails half way

    def push(self, reads: Frame | Mapping[str, object] | list[Mapping[str, object]]) -> pl.DataFrame:
        """Take a frame of reads, one read as a dict, or a list of such. A window closes when a later read arrives."""
        records = [reads] if isinstance(reads, Mapping) else reads
        if not isinstance(records, list):
            return self._feed(records)
        try:
            frame = pl.DataFrame(records, infer_schema_length=None) if records else None
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError("push takes a frame, one read as a dict, or a list of such reads.") from error
        return self._feed(frame)

    def advance(self, time: object) -> pl.DataFrame:
        """Close the windows that end at or before `time`, as when the readers are silent."""
        return self._feed(None, until=time)

    def flush(self) -> pl.DataFrame:
        """Close the windows up to the one with the last read."""
        return self._feed(None, finish=True)

    def _feed(self, reads: Frame | None, until: object = None, finish: bool = False) -> pl.DataFrame:
        given = to_frame(_NO_READS if reads is None else reads, "reads", _NO_READS.columns)
        end = pl.Series("the end", [] if until is None else [until])
        times = given["time"] if len(given) or given["time"].dtype == pl.Datetime else end
        if self._clock is None and times.dtype == pl.Null:
            return self._frame([], Clock(pl.Int64()))
        clock = self._clock or Clock(times.dtype)
        span, step = clock.length(self._lengths[0], "window"), clock.length(self._lengths[1], "step")
        if span % step:
            raise DataError("window must be a whole number of steps; got window={}, step={}.".format(*self._lengths))
        window = self._window if self._clock else Window(span // step)
        checked = self._checked(given, clock, step) if len(given) else []
        slots = sorted({*self._latest, *(read[0] for read in checked)})
        last: Any = clock.ticks(end, "rank")[0] // step if len(end) else slots[-1] - (not finish) if slots else None
        due = last is not None and (window.closed is None or last > window.closed)
        if due:
            _check_size(slots, last, window.width)

        # Nothing has changed so far, and the database is reached before anything does.
        with self._index.session(self.stats) if due else nullcontext():
            self._clock, self._step, self._window, self._latest = clock, step, window, slots[-1:]
            if checked or not self._latest:
                self._numbered = given["entity"].dtype.is_numeric()
            strangers = self._add(checked)
            if due:
                self._close(last)
        if strangers:
            warn(self._about(strangers))
        rows, self._rows = self._rows, []
        return self._frame(rows, clock)

    def _checked(self, reads: pl.DataFrame, clock: Clock, step: int) -> list[tuple[int, Any, str, int, int, int]]:
        """Rows of basic window, entity, primitive, time, scaled confidence and microseconds in use."""
        times, entities = clock.ticks(reads["time"], "reads"), columns.names(reads["entity"], "reads")
        if self._latest and self._numbered != entities.dtype.is_integer():
            raise DataError(f"reads: entity holds {entities.dtype}, unlike that of earlier reads.")
        primitives = columns.names(reads["primitive"], "reads").cast(pl.String)
        qs, micros = [SCALE] * len(reads), [0] * len(reads)
        if "confidence" in reads.columns:
            qs = columns.scaled(columns.shares(reads["confidence"], "reads")).to_list()
        if self._scoring.durations:
            held = to_frame(reads, "With durations=True, reads", ["duration"])["duration"]
            columns.refuse(held, held.is_null(), "reads", "given")
            micros = columns.micros(held, "reads").to_list()
        ticks = times.to_list()
        slots = [-(-tick // step) for tick in ticks]
        return list(zip(slots, entities.to_list(), primitives.to_list(), ticks, qs, micros, strict=True))

    def _add(self, reads: list[tuple[int, Any, str, int, int, int]]) -> list[str]:
        """Put reads in their basic windows. Returns the unknown primitives that were not met before."""
        known, unknown, closed = self._index.primitives, self.stats.unknown, self._window.closed
        strangers = []
        self.stats.reads += len(reads)
        for slot, entity, primitive, time, q, micros in reads:
            if primitive not in known:
                strangers += [] if primitive in unknown else [primitive]
                unknown[primitive] += 1  # the read is kept: a rebuild may yet give it a meaning
            self.stats.late += closed is not None and slot <= closed
            trail = ((time, q),) if self._scoring.ordered else ()
            self._window.add(slot, entity, primitive, Sighting(q, time, micros, trail))
        return strangers

    def _about(self, strangers: list[str]) -> str:
        near = nearest(strangers[0], self._index.primitives)
        return (
            f"Ignored {sum(self.stats.unknown[name] for name in strangers):,} read(s) of {len(strangers):,} "
            f"primitive(s) not in the catalog: {', '.join(map(repr, strangers[:5]))}{'...' * (len(strangers) > 5)}. "
            f"stats.unknown counts them.{f' Is {strangers[0]!r} meant to be {near!r}?' if near else ''}"
        )

    def _close(self, last: int) -> None:
        for slot, changed in self._window.slide(last):
            evidence = self._window.evidence
            if self._build != self._index.build:
                self._build, self._standing = self._index.build, {}
                changed.update(evidence)
            # A ranking whose evidence has not changed still stands.
            for key in sorted(changed) if self._per_entity else [None] * bool(changed):
                previous, _ = self._standing.pop(key, ([], []))
                if scope := evidence if key is None else {key: evidence[key]} if key in evidence else {}:
                    answers = Search(self._index, self._scoring, scope, self._k, self._depth).run(previous)
                    self._standing[key] = answers, [self._row(*placed) for placed in enumerate(answers, 1)]
            self._index.trim(self._index.budget)
            self.stats.windows += bool(evidence)
            for key in sorted(self._standing):
                self._rows += [(slot * self._step, *row) for row in self._standing[key][1]]

    def _row(self, place: int, answer: Answer) -> tuple[Any, ...]:
        row = (place, answer.entity, answer.definition.name, -answer.minus_points / POINTS)
        if not self._explain:
            return row
        matches = self._scoring.matches(answer.definition, self._window.evidence[answer.entity])
        parts = [(*stage[:2], time, q / SCALE, round(amount / SCALE**2, 12)) for stage, time, q, amount in matches]
        evidence = [dict(zip(_EVIDENCE, part, strict=True)) for part in parts]
        return (*row, evidence, self._scoring.to_come(answer.definition, matches))

    def _frame(self, rows: list[tuple[Any, ...]], clock: Clock) -> pl.DataFrame:
        entity = pl.Int64 if self._numbered else pl.String
        schema: dict[str, Any] = {"time": pl.Int64, "rank": pl.Int64, "entity": entity, "event": pl.String}
        schema["score"] = pl.Float64
        typed = [clock.times(pl.col("time")), pl.col("event").cast(pl.Int64 if self._index.numbered else pl.String)]
        if self._explain:
            schema |= {"evidence": pl.List(pl.Struct(_EVIDENCE)), "to_come": pl.List(pl.String)}
            typed.append(pl.col("evidence").list.eval(pl.element().struct.with_fields(clock.times(pl.field("time")))))
        return pl.DataFrame(rows, schema, orient="row").with_columns(typed)


def _check_size(slots: list[int], last: int, width: int) -> None:
    slots = [*(slot for slot in slots if slot < last), last]
    windows = sum(min(later - earlier, width) for earlier, later in pairwise(slots))
    if windows > MAX_WINDOWS:
        raise LimitError(f"That is {windows:,} windows to rank, and the limit is {MAX_WINDOWS:,}. Use a longer step.")
