"""Fleet recognition on fixes as they arrive."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from cerlab import calculus
from cerlab.calculus import Events, Result
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online import arrivals, snapshot
from cerlab.calculus.online.checkpoint import read
from cerlab.calculus.online.spelling import respelled
from cerlab.calculus.online.state import State
from cerlab.core.columns import Column, Frame, check
from cerlab.core.errors import DataError
from cerlab.core.feeds import Front, Record, Sink, Traits, locked, to_table
from cerlab.core.feeds.checkpoints import reading
from cerlab.core.files import FilePath, Files
from cerlab.core.notes import Count, Note
from cerlab.core.parameters import Params
from cerlab.core.time import LATEST, MICROS, Clock, Duration, Span, Time
from cerlab.fleet import checkpoint, notes, upgrade
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import check_events, wanted
from cerlab.fleet.fixes import REQUIRED, clock_of, micros
from cerlab.fleet.renumbering import renumber_state, vehicle_positions
from cerlab.fleet.repair import reach
from cerlab.fleet.result import FleetResult
from cerlab.fleet.rules import RuleSource, load_rules, settle
from cerlab.fleet.stage import FixStage, usable
from cerlab.fleet.vehicles import own_facts
from cerlab.live import places
from cerlab.live.addresses import concealed
from cerlab.live.driver import Driver, Plan
from cerlab.live.follower import pause_of, source_of

if TYPE_CHECKING:
    import xarray as xr


class Monitor(calculus.Monitor):
    """A `cerlab.Monitor` that takes GPS fixes.

    A fix counts if it is within `window` of the next query, or after the last one.

    Args:
        rules, stations, weather, vehicles, params, roads, zones, facts, start: As for `fleet.recognize`.
        events: Further input for the rules that is known already. Each record counts once the clock reaches it.
        window: How late a fix may come: a duration such as "30m", or seconds if the times are numbers.
        sink: Receives finished episodes. It is a function that takes a frame, or the path of a JSON Lines file. With
            one, old fixes are forgotten too, so that memory stays bounded.
        event_sink, incremental: As for `cerlab.Monitor`.
    """

    def __init__(
        self,
        rules: RuleSource | None = None,
        *,
        window: Span,
        stations: Frame | Files | None = None,
        weather: "xr.Dataset | None" = None,
        vehicles: Frame | Files | None = None,
        params: Params | None = None,
        roads: Frame | Files | None = None,
        zones: Frame | Files | None = None,
        events: Mapping[str, Frame] | None = None,
        facts: Mapping[str, Frame] | None = None,
        start: Time | None = None,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        incremental: bool = True,
    ) -> None:
        enrichment = Enrichment.of(stations, weather, vehicles, roads, facts, zones)
        rules = load_rules(rules, replace(enrichment, events=check_events(events)))
        settled = settle(rules, params)
        length, longer = _windows(window, reach(settled["maxSilence"]))
        super().__init__(
            rules,
            window=longer,
            facts=enrichment.facts(pl.String()),
            params=params,
            start=start,
            sink=sink,
            event_sink=event_sink,
            incremental=incremental,
        )
        self._stage = FixStage(
            enrichment, enrichment.index(settled), settled, wanted(rules, ()), length, sink is not None
        )
        # Format version 1 could hold the changes of a query that had failed halfway.
        self._unreported: pl.DataFrame | None = None
        if events is not None:
            self.push(events=events)

    @property
    def traits(self) -> Traits:
        """What `cerlab.follow` must know of it."""
        return super().traits._replace(rows="fixes")

    @property
    def late(self) -> pl.DataFrame:
        """The fixes that came too late or, with a sink, the latest of them."""
        return self._stage.late

    @property
    def late_events(self) -> pl.DataFrame:
        """The records of `events` that came too late, as `cerlab.Monitor.late` gives them."""
        return super().late

    @property
    @locked
    def late_count(self) -> int:
        """How many fixes and records of `events` came too late."""
        return self._stage.late_count + super().late_count

    @property
    @locked
    def result(self) -> FleetResult:
        """The history that has not gone to a sink, up to the last query, with the fixes that are still held."""
        state, stage = self._state, self._stage
        observed = stage.observed(None if state.now is None else _micros(state, state.now))
        run = state.as_run()
        # Events that have never happened still give their names and types to the columns of a fluent.
        unseen = [name for name in stage.names if name not in run.events and name in self.rules.input_events]
        blank = Events(observed.without_fixes().events(unseen), symbols=run.symbols)
        run.events = Events.of(blank.inputs | run.events.inputs, run.symbols, run.events.clock)
        result = FleetResult(Result(run), observed, whole=False, has_sink=stage.forgets)
        if stage.late_count:
            what = "Fixes that came too late for the window, in the monitor's .late: "
            result.notes = notes.by_importance([*result.notes, Note(notes.LATE, what, Count(stage.late_count), ".")])
        return result

    @locked
    def push(  # type: ignore[override]
        self, fixes: Frame | Files | None = None, *, events: Mapping[str, Frame] | None = None
    ) -> None:
        """Adds fixes, events or both, to count from the next query on. A bad batch is refused whole.

        Args:
            fixes: As for `fleet.recognize`, in any order. The first batch settles the types of vehicle and time.
            events: Further input for the rules, as for `fleet.recognize`.
        """
        self._order_batch(fixes, events, withdrawn=False)

    @locked
    def retract(  # type: ignore[override]
        self, fixes: Frame | Files | None = None, *, events: Mapping[str, Frame] | None = None
    ) -> None:
        """Withdraws fixes, events or both from the next query on.

        Args:
            fixes: As for `push`. Every fix with the vehicle and time of one of these is withdrawn.
            events: As for `push`. Every record equal to one of these is withdrawn.
        """
        self._order_batch(fixes, events, withdrawn=True)

    def _push_records(self, records: list[Record]) -> None:
        """A record is a fix, unless it names an `event`."""
        fixes = [record for record in records if not self._is_event(record)]
        events = [record for record in records if self._is_event(record)]
        table = check(to_table(fixes), "A fix", **dict.fromkeys(REQUIRED, Column())) if fixes else None
        self.push(table, events=arrivals.frames(events, self._state))

    @staticmethod
    def _is_event(record: Record) -> bool:
        return arrivals.NAME in record and "lat" not in record

    def _heard(self, front: Front, records: list[Record]) -> Front:
        """Only fixes move the clock."""
        fixes = [record for record in records if not self._is_event(record)]
        if not fixes:
            return front
        clock = self._state.timing.clock
        vehicles = pl.Series([str(fix["vehicle"]).removesuffix(".0") for fix in fixes])
        tolerance = self._stage.window * clock.per_unit // MICROS
        times = arrivals.times(fixes, self._state)
        return front.heard(times, clock, tolerance, fixes.__getitem__, vehicles, trusts_first=False)

    def _order_batch(self, fixes: Frame | Files | None, events: Mapping[str, Frame] | None, withdrawn: bool) -> None:
        state, stage = self._draft(), self._stage
        if isinstance(fixes, Mapping) or (fixes is None and events is None):
            raise DataError("Give a frame of fixes, or a mapping from names to frames as events=, or both.")
        if fixes is not None:
            state, stage = _with_fixes(state, stage, fixes, withdrawn)
        if given := check_events(events):
            _check_not_derived(state, stage, given)
            state.orders = list(state.orders)  # The monitor's own list must not grow.
            spelled = respelled(given, state)
            state.order(spelled, retracts=withdrawn)
            stage = stage.with_events(dict(spelled), withdrawn=withdrawn)
        self._state, self._stage = state, stage

    @locked
    def advance(self, query_time: Time) -> pl.DataFrame:
        """Moves the clock on and answers a query. If it fails, nothing has changed.

        Once the clock shows that a tracker is silent, its episodes end just after its last fix.

        Args:
            query_time: A time of the fixes' kind, no earlier than the last one.

        Returns:
            The episodes that were "added", "changed" or "withdrawn", to be applied in order: `id`, `change` and the
            columns of `intervals`.
        """
        return self._advance(query_time, spares_stragglers=False)

    def _follow(self, query_time: Time) -> pl.DataFrame:
        return self._advance(query_time, spares_stragglers=True)

    def _advance(self, query_time: Time, *, spares_stragglers: bool) -> pl.DataFrame:
        """If it `spares_stragglers`, a fix also counts if it is within the window of the last query."""
        state = self._draft()
        now = state.query_time(query_time)
        window_start = _micros(state, now) - self._stage.window
        times, horizon = [now], -LATEST
        if state.now is not None:
            horizon = min(window_start, _micros(state, state.now))
            if spares_stragglers and any(len(fixes.filter(micros(fixes) <= horizon)) for fixes in self._stage.orders):
                horizon = _micros(state, state.now) - self._stage.window
            if self._stage.started and (window_start > horizon or state.orders):
                # After a step this long the rules take nothing from before the last query, so repairs go first.
                times = [state.now, now]
        stage = self._take_in(state, horizon, _micros(state, now))
        # The rules' window reaches back over all that may still change, as far as they have not let it go.
        needed = now - stage.correctable_after(window_start) * state.timing.per_unit // MICROS
        state.window = needed if state.now is None else min(needed, state.window + now - state.now)
        return self._adopt(stage.moved_on(), self._query(state, times))

    @locked
    def close(self) -> pl.DataFrame:
        """Ends the feed once every vehicle's signal is lost, and sends all remaining history to the sinks.

        If no fix was late, the history is then that of `fleet.recognize`. If this fails, nothing has changed.

        Returns:
            The last changes, as `advance` gives them.
        """
        if self._state.closed:
            return self._no_changes()
        state = self._draft()
        horizon = -LATEST if state.now is None else _micros(state, state.now) - self._stage.window
        stage = self._take_in(state, horizon, LATEST)
        return self._adopt(stage, self._close(state))

    def _take_in(self, state: State, horizon: int, now: int) -> FixStage:
        """Orders on a draft what the waiting fixes and the clock change, and gives the stage that goes with it."""
        stage, retyped = self._stage.widened(horizon)
        final = -LATEST if state.now is None else _micros(state, state.now - state.window)
        stage, repairs = stage.taken_in(horizon, now, final)
        state.orders = list(state.orders)  # The monitor's own list must not grow.
        if retyped.added:
            state.order(retyped.removed, retracts=True)
            state.order(retyped.added, retracts=False)
        if self._stage.started:
            state.order(repairs.added, retracts=False)
            state.order(repairs.removed, retracts=True)
        return stage

    def _adopt(self, stage: FixStage, changes: pl.DataFrame) -> pl.DataFrame:
        """Ends a query that has succeeded."""
        if self._unreported is not None:
            changes = pl.concat([self._unreported, changes])
        self._stage, self._unreported = stage, None
        return changes

    def follow(
        self, path: FilePath, *, every: Duration = "1s", clock: Callable[[], Time] | None = None, **hints: Any
    ) -> Iterator[pl.DataFrame]:
        """`cerlab.follow` as a loop in the foreground, with no checkpoint and no destinations.

        Args:
            path: A CSV or JSON Lines file. A line counts once it is ended.
            every: The pause between readings, such as "1s".
            clock: A function that gives the present. By default only the fixes move the clock.
            hints: The options of `fleet.read_gps`, for what a few rows cannot show, such as `speed_unit`.

        Returns:
            An endless iterator over the changes of each query, as `advance` gives them.
        """
        path = concealed(path)
        return self._changes(Plan(source=source_of(path), clock=clock, hints=hints), pause_of(every))

    def _changes(self, plan: Plan, pause: float) -> Iterator[pl.DataFrame]:
        with closing(Driver(self, plan)) as driver:
            driver.open()
            while True:
                poll, answers = driver.round()
                yield pl.concat(answers) if answers else self._no_changes()
                driver.source.wait(0 if poll.has_more else pause)

    def _snapshot(self) -> snapshot.Snapshot:
        saved = super()._snapshot()
        checkpoint.store(saved, self._stage, self._unreported)
        return saved

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        weather: "xr.Dataset | None" = None,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        predicates: Mapping[str, Predicate] | None = None,
    ) -> Self:
        """The monitor as it was saved, by this release or an earlier one, with the place reached in followed files.

        Args:
            path: The checkpoint.
            weather: A checkpoint holds no weather, so give it again if the monitor had some.
            sink, event_sink: The sinks, likewise. A file goes on from where it had got to.
            predicates: The rules' Python predicates, likewise.

        Returns:
            A monitor that goes on where the saved one was.
        """
        saved, rules = read(path, predicates or {}, "fleet monitor")
        with reading(path):
            if saved.about["stage"]["has_weather"] and weather is None:
                raise DataError(
                    f"The monitor in {path} had weather, which a checkpoint does not hold. Give weather= again."
                )
            old_silence = None
            if upgrade.is_needed(saved):
                old_silence = saved.about["params"].get("maxSilence", upgrade.OLD_SILENCE)
                rules = upgrade.migrate(saved, rules)
            stage = checkpoint.stored_stage(saved, rules, weather, forgets=sink is not None)
            bookmarks = checkpoint.stored_bookmarks(saved)
        monitor = cls._resumed(path, saved, rules, sink, event_sink)
        monitor._stage = stage
        for file, place in bookmarks.items():
            places.remember(monitor, file, place)
        monitor._unreported = saved.playing("stage").get("unreported")
        if stage.started:  # Format version 1 told the rules of the fixes' clock only at the next query.
            monitor._state.see_records(clock_of(stage.recent))
        if old_silence is not None:
            monitor._stage = upgrade.derive_anew(monitor._state, stage, old_silence)
        return monitor


def _windows(window: Span, further: int) -> tuple[int, Span]:
    """The fixes' window in microseconds, and the rules' window.

    A fix can change the events of the fixes before it, so the rules' window reaches `further` seconds back.
    """
    if isinstance(window, Real):
        return Clock(pl.Float64()).positive_length(window, "window"), window + further
    length = Clock(pl.Duration("us")).positive_length(window, "window")
    return length, timedelta(seconds=further, microseconds=length)


def _micros(state: State, inside: int) -> int:
    """A time of the rule engine in microseconds. Numbers are seconds."""
    return inside * MICROS // state.timing.per_unit


def _with_fixes(state: State, stage: FixStage, frame: Frame, withdrawn: bool) -> tuple[State, FixStage]:
    """The state, which is a draft, and the stage once they have a batch of fixes."""
    # Later batches must have the first one's kind of time, which in an older checkpoint may lack a zone.
    given = stage.enrichment.checked(frame, needs_zone=not stage.started)
    fixes, ids = usable(given), stage.ids
    if len(fixes):
        if not stage.started:
            _take_zone_of(clock_of(fixes), state)
        stage = stage.ordered(_on_the_clock(state, fixes), withdrawn=withdrawn)
    if stage.ids != ids:
        state = _with_numbered_vehicles(state, stage)
    return state, stage.with_incomplete(given)


def _take_zone_of(clock: Clock, state: State) -> None:
    """Times are in the zone of the fixes, also if the user's events came first."""
    if clock.zone and state.timed and state.timing.clock.zone:
        state.timing = state.timing.on(clock)


def _on_the_clock(state: State, fixes: pl.DataFrame) -> pl.DataFrame:
    """The batch with the monitor's type of time. The state, which is a draft, learns that from the first batch."""
    times = fixes["time"]
    earlier = state.clock_of_numbers if clock_of(fixes).is_numeric else None
    state.see_records(Clock.shared({"This batch": times}, earlier) or clock_of(fixes))
    state.timing.encode(times, "This batch")  # Refuses times that are out of range.
    return fixes.with_columns(times.cast(state.timing.clock.dtype))


def _check_not_derived(state: State, stage: FixStage, events: Mapping[str, pl.DataFrame]) -> None:
    """Events of the user's take the place of derived ones, which they cannot do halfway through a feed."""
    for name in events:
        if name in stage.names and name in state.forms:
            raise DataError(
                f"The fixes have given {name} already. Use another name, or give it in the monitor's events= from the "
                "start, if only as an empty frame."
            )


def _with_numbered_vehicles(state: State, stage: FixStage) -> State:
    """The state with the facts of the table of vehicles, once the first batch has shown that these are numbers."""
    background = state.background
    if state.now is None:
        facts = stage.enrichment.facts(stage.ids)
        return replace(state, background=Background(background.rules, facts, background.params, background.symbols))
    # Earlier queries may have derived initial values from the table.
    saved = snapshot.take(state)
    renumber_state(saved, vehicle_positions(background.rules), stage.ids)
    for name, frame in own_facts(stage.enrichment.vehicles, stage.ids).items():
        if name not in stage.enrichment.other_facts:
            saved.frames[snapshot.Label("facts", name)] = frame
    return snapshot.restore(saved, background.rules)
