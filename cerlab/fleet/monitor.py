"""Fleet recognition on fixes as they arrive."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab import calculus
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online.monitor import MAX_LATE_ROWS
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.feeds import Sink
from cerlab.core.parameters import Params
from cerlab.core.time import Clock, Duration, Span, Time, to_micros, to_timedelta
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import wanted
from cerlab.fleet.fixes import FULL_TANK, REQUIRED, Tracks, check_fixes, fuel_is_share, micros
from cerlab.fleet.motion import REACH, add_motion
from cerlab.fleet.repair import Frames, applied, memory, repairs
from cerlab.fleet.result import FleetResult
from cerlab.fleet.rules import RuleSource, load_rules, settle
from cerlab.fleet.tail import Bookmark, read_appended

if TYPE_CHECKING:
    import xarray as xr

VERSION = 1
_KEPT = (*REQUIRED, "speed_kmh", "heading_deg", *FULL_TANK, "place", "place_m", "temperature_c", "frozen_precipitation")
_NO_FIXES = check_fixes(pl.DataFrame(schema=REQUIRED))


@dataclass
class _Books:
    """What a checkpoint holds besides frames."""

    window: int  # microseconds
    whole_seconds: bool
    params: dict[str, float]
    has_weather: bool
    fuel_is_share: bool | None = None
    started: bool = False  # whether fixes have shown their types of vehicle and time
    incomplete: int = 0
    late: int = 0
    bookmarks: dict[str, Bookmark | None] = field(default_factory=dict)
    version: int = VERSION


class Monitor:
    """A `cerlab.Monitor` that takes GPS fixes. The other arguments are those of `fleet.recognize`.

    A fix counts if it is within `window` of the next query, or after the last one.
    """

    def __init__(
        self,
        rules: RuleSource | None = None,
        *,
        window: Span,
        stations: Frame | None = None,
        weather: "xr.Dataset | None" = None,
        vehicles: Frame | None = None,
        params: Params | None = None,
        roads: Frame | None = None,
        facts: Mapping[str, Frame] | None = None,
        start: Time | None = None,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        incremental: bool = True,
    ) -> None:
        enrichment = Enrichment.of(stations, weather, vehicles, roads, facts)
        rules, whole_seconds = load_rules(rules, enrichment.other_facts), isinstance(window, Integral)
        length = int(window) * 10**6 if whole_seconds else to_micros(window, "window")  # type: ignore[arg-type]
        if length <= 0:
            raise DataError(f"window must be positive; got {window!r}.")
        books = _Books(length, whole_seconds, dict(settle(rules, params)), weather is not None)
        # A fix can change the events of the fixes before it, so the rules' window reaches further back.
        longer = length // 10**6 + REACH if whole_seconds else timedelta(seconds=REACH, microseconds=length)
        facts = enrichment.facts(pl.String())
        engine = calculus.Monitor(
            rules,
            window=longer,
            facts=facts,
            params=params,
            start=start,
            sink=sink,
            event_sink=event_sink,
            incremental=incremental,
        )
        self._begin(engine, enrichment, books, forgets=sink is not None)

    def _begin(self, engine: calculus.Monitor, enrichment: Enrichment, books: _Books, forgets: bool) -> None:
        self._engine, self._enrichment, self._books, self._forgets = engine, enrichment, books, forgets
        self._index = enrichment.index(books.params)
        self._past = self._recent = self.late = _NO_FIXES
        self._orders: list[pl.DataFrame] = []
        self._unreported: list[pl.DataFrame] = []
        self.extra: dict[str, pl.DataFrame] = {}

    @property
    def rules(self) -> calculus.Rules:
        return self._engine.rules

    @property
    def now(self) -> int | datetime | None:
        """The last query time."""
        return self._engine.now

    @property
    def late_count(self) -> int:
        """How many fixes came too late. `late` has them, or with a sink the latest of them."""
        return self._books.late

    def push(self, fixes: Frame) -> None:
        """Adds fixes, to count from the next query on. A bad batch is refused whole."""
        self._order(fixes, withdrawn=False)

    def retract(self, fixes: Frame) -> None:
        """Withdraws the fixes with these vehicles and times."""
        self._order(fixes, withdrawn=True)

    def _order(self, frame: Frame, withdrawn: bool) -> None:
        books, given = self._books, check_fixes(frame)
        fixes = given.select(name for name in given.columns if name in _KEPT).drop_nulls(REQUIRED)
        if len(fixes):
            fixes = self._enrichment.surround(self._conformed(fixes), self._index)
            share = fuel_is_share(fixes)
            if books.fuel_is_share and share is False:
                raise DataError("fuel was a share of the tank so far, but now exceeds 1. Name liters fuel_l.")
            if not books.started:
                self._past = self._recent = self.late = fixes.clear()
            books.started, books.fuel_is_share = True, share if books.fuel_is_share is None else books.fuel_is_share
            self._orders.append(fixes.with_columns(withdrawn=withdrawn))
        books.incomplete += len(given) - len(fixes)

    def _conformed(self, fixes: pl.DataFrame) -> pl.DataFrame:
        """The batch with the types of vehicle and time that the monitor has, unless those are of another kind."""
        clock = Clock.of(fixes["time"], "The time of fixes")
        Timing(clock).encode(fixes["time"], "This batch")
        if clock.is_numeric != self._books.whole_seconds:
            advice = "an integer" if clock.is_numeric else "a duration such as '1h'"
            raise DataError(f"This batch has {clock}, so the monitor's window must be {advice}.")
        if not self._books.started:
            if self.now is not None:
                Clock.of(pl.Series([self.now]), "The query time").shared_with(clock, "This batch")
            return fixes
        known = self._recent.select("vehicle", "time").schema
        Clock.of(self._recent["time"], "").shared_with(clock, "This batch")
        if known["vehicle"].is_integer() and fixes["vehicle"].cast(known["vehicle"], strict=False).has_nulls():
            raise DataError(f"This batch has vehicles that are not {known['vehicle']}, as those before were.")
        return fixes.cast(known)

    def advance(self, query_time: Time) -> pl.DataFrame:
        """Moves the clock on, and gives the episodes that were added, changed or withdrawn, to be applied in order."""
        if not self._books.started:
            return self._engine.advance(query_time)
        now, last_query, horizon = self._micros(query_time), self.now, -(2**62)
        if last_query is not None:
            if now < self._micros(last_query):
                raise DataError(f"The query time {query_time} lies before the last one, {last_query}.")
            horizon = min(now - self._books.window, self._micros(last_query))
        if self._orders:
            self._take_in(horizon)
        if last_query is not None and now - self._books.window > horizon:
            # After a step this long the engine takes nothing from before the last query, so repairs go first.
            self._unreported.append(self._engine.advance(last_query))
        changes = pl.concat([*self._unreported, self._engine.advance(query_time)])
        needed = micros(self._recent) >= now - self._books.window - memory(self._books.params["maxSilence"])
        if not self._forgets:
            self._past = pl.concat([self._past, self._recent.filter(~needed)], how="diagonal_relaxed", rechunk=False)
        self._recent, self._unreported = self._recent.filter(needed).rechunk(), []
        return changes

    def _micros(self, moment: Time) -> int:
        clock = Clock.of(self._recent["time"], "")
        return clock.instant(moment, "The query time") * 10**6 // clock.per_unit

    def _take_in(self, horizon: int) -> None:
        orders = pl.concat(self._orders, how="diagonal_relaxed")
        timely = micros(orders) > horizon
        orders, late = orders.filter(timely), orders.filter(~timely).drop("withdrawn")
        added, removed = repairs(self._recent, orders, self._books.params["maxSilence"], self._derive)
        self._engine.push(added)
        self._engine.retract(removed)
        self._recent, self._orders = applied(self._recent, orders), []
        if len(late):
            self._books.late += len(late)
            late = pl.concat([self.late, late], how="diagonal_relaxed")
            self.late = late.tail(MAX_LATE_ROWS).rechunk() if self._forgets else late

    def _derive(self, tracks: Tracks) -> Frames:
        # The rules get vehicles as text, because their facts were fixed before any batch had shown its type.
        enrichment = replace(self._enrichment, fuel_is_share=self._books.fuel_is_share)
        events = enrichment.events(tracks, self._books.params, wanted(self.rules))
        return {name: frame.cast({"vehicle": pl.String}) for name, frame in events.items()}

    @property
    def result(self) -> FleetResult:
        """The history that has not gone to a sink, up to the last query, with the fixes that are still held."""
        fixes = pl.concat([self._past, self._recent], how="diagonal_relaxed")
        if len(fixes) and self.now is not None:
            fixes = fixes.filter(micros(fixes) <= self._micros(self.now))
        tracks = replace(add_motion(Tracks.of(fixes)), incomplete=self._books.incomplete)
        enrichment = replace(self._enrichment, fuel_is_share=self._books.fuel_is_share)
        result = FleetResult(self._engine.result, tracks, enrichment, whole=False)
        if self.late_count:
            result.notes.append(
                f"Fixes that came too late for the window, in the monitor's .late: {self.late_count:,}."
            )
        return result

    def follow(
        self,
        path: str | os.PathLike[str],
        *,
        every: Duration = "1s",
        clock: Callable[[], Time] | None = None,
        **hints: Any,
    ) -> Iterator[pl.DataFrame]:
        """Reads what is appended to a CSV file `every` so often, advances, and yields the changes, without end.

        The query time is `clock()`, or else that of the newest fix. `hints` go to `read_gps`.
        """
        pause, file = to_timedelta(every, "every").total_seconds(), Path(path).expanduser().absolute()
        while True:
            fixes, bookmark = read_appended(file, self._books.bookmarks.get(str(file)), hints)
            if fixes is not None:
                self.push(fixes)
            self._books.bookmarks[str(file)] = bookmark
            now = clock() if clock else self._newest()
            if now is None:
                yield pl.DataFrame(schema={"id": pl.Int64, "change": pl.String}).hstack(self._engine.result.intervals)
            else:
                yield self.advance(now)
            time.sleep(max(pause, 0))

    def _newest(self) -> Time | None:
        """One fix dated in the future must not move the clock there, which would make all others late."""
        times = pl.concat([frame["time"] for frame in (self._recent, *self._orders)])
        zoned = getattr(times.dtype, "time_zone", None)
        present = datetime.now(UTC) + (timedelta(minutes=1) if zoned else timedelta(hours=14))
        times = times.filter(times.dt.epoch("us") <= present.timestamp() * 1e6).sort().tail(1)
        moments = [moment for moment in (*times, self.now) if moment is not None]
        return max(moments, key=lambda moment: self._micros(moment) if self._books.started else 0, default=None)

    def save(self, path: str | os.PathLike[str], extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint atomically, with the place reached in followed files. `extra` comes back in `.extra`."""
        enrichment = self._enrichment
        frames = {
            "books": pl.DataFrame({"json": [json.dumps(asdict(self._books))]}),
            "past": self._past,
            "recent": self._recent,
            "late": self.late,
            "orders": pl.concat(self._orders, how="diagonal_relaxed") if self._orders else None,
            "unreported": pl.concat(self._unreported) if self._unreported else None,
            "stations": enrichment.stations,
            "vehicles": enrichment.vehicles,
            "roads": enrichment.roads,
        }
        own = {f"fleet {name}": frame for name, frame in frames.items() if frame is not None}
        self._engine.save(path, {**(extra or {}), **own})

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        weather: "xr.Dataset | None" = None,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        predicates: Mapping[str, Predicate] | None = None,
    ) -> "Monitor":
        """The monitor as it was saved. Give the weather, sinks and Python predicates again: they are not saved."""
        engine = calculus.Monitor.load(path, sink=sink, event_sink=event_sink, predicates=predicates)
        own = {name[6:]: engine.extra.pop(name) for name in list(engine.extra) if name.startswith("fleet ")}
        stored = json.loads(own["books"].item()) if "books" in own else {}
        if stored.get("version") != VERSION:
            raise DataError(f"{path} is not a fleet monitor's checkpoint of format version {VERSION}.")
        if stored["has_weather"] and weather is None:
            raise DataError(
                f"The monitor in {path} had weather, which a checkpoint does not hold. Give weather= again."
            )
        monitor, books = cls.__new__(cls), _Books(**stored | {"has_weather": weather is not None})
        enrichment = Enrichment(own.get("stations"), weather, own["vehicles"], own.get("roads"), {})
        monitor._begin(engine, enrichment, books, forgets=sink is not None)
        monitor._past, monitor._recent, monitor.late, monitor.extra = (
            own["past"],
            own["recent"],
            own["late"],
            engine.extra,
        )
        monitor._orders, monitor._unreported = ([own[name]] if name in own else [] for name in ("orders", "unreported"))
        return monitor
