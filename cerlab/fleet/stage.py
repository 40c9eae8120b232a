"""The stage before a fleet's rules: it holds the recent fixes, and turns changes to them into events and retractions.

Times here are microseconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from cerlab.calculus.columns.tables import all_pairs
from cerlab.calculus.online.monitor import MAX_LATE_ROWS
from cerlab.core.columns import is_plain
from cerlab.core.errors import DataError
from cerlab.core.time import LATEST, MICROS
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.events import EVENTS, OF_FUEL, OF_PAIRS
from cerlab.fleet.fixes import (
    FULL_TANK,
    REQUIRED,
    Tracks,
    check_fixes,
    clock_of,
    fuel_is_share,
    incomplete_rows,
    micros,
)
from cerlab.fleet.given import since, updated
from cerlab.fleet.observations import Observations
from cerlab.fleet.repair import Frames, Repairs, applied, memory, reach, repairs, without
from cerlab.fleet.repeats import find_repeats, is_from_approach_on, outlines, still_open, with_found
from cerlab.fleet.signals import column_for, signal_columns
from cerlab.fleet.visits import zones_around
from cerlab.geo.places import PlaceIndex

_TYPED = (*REQUIRED, "speed_kmh", "heading_deg", *FULL_TANK, "place", "place_m", "frozen_precipitation")
_FEW_FIXES = 50_000  # A pass over so many takes no time beside the rest of a query.
_FEW = 64  # With one new fix for so many recent ones, it pays to find their vehicles without a pass over all.
_SLACK = 8  # One in so many of the recent fixes may be ungrouped, or of no more use.
_MOST_CHUNKS = 16


def usable(checked: pl.DataFrame) -> pl.DataFrame:
    """The rows and columns of `checked` fixes that a stage keeps."""
    kept = [_undecided(column) for column in checked.get_columns() if is_plain(column.dtype)]
    return pl.DataFrame(kept).drop_nulls(REQUIRED)


def _undecided(column: pl.Series) -> pl.Series:
    """A further column in a type that later batches can join. An empty one has no say in that."""
    if column.name in _TYPED:
        return column
    if not column.count():
        return pl.Series(column.name, dtype=pl.Null).clear(len(column))
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal_relaxed")


def _wider(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    """The type that holds values of both, if there is one."""
    try:
        return _stacked([pl.DataFrame(schema={"value": dtype}) for dtype in (one, other)]).dtypes[0]
    except pl.exceptions.PolarsError:
        return None


def _after(events: Frames, time: int) -> Frames:
    return events if time == -LATEST else {name: frame.filter(micros(frame) > time) for name, frame in events.items()}


def _no_fixes() -> pl.DataFrame:
    return check_fixes(pl.DataFrame(schema=REQUIRED))


def no_silences(fixes: pl.DataFrame) -> pl.DataFrame:
    """An empty table of silences for such `fixes`."""
    return fixes.clear().select("time", "vehicle", fix=pl.lit(0, pl.Int64), shown=pl.lit(0, pl.Int64))


def no_incomplete_rows() -> pl.DataFrame:
    """An empty table of the counts of incomplete rows."""
    return incomplete_rows(_no_fixes())


@dataclass(frozen=True)
class FixStage:
    """Each step gives a new stage, so that a monitor whose query fails still has the old one.

    Attributes:
        enrichment, index, params: What turns fixes into events.
        names: The events and signals to derive.
        window: How late a fix may come.
        forgets: Whether fixes are dropped once no repair can need them.
        started: Whether fixes have shown their types of vehicle and time.
        orders: The batches since the last query. Rows marked `withdrawn` are retractions.
        recent, past: The fixes that a repair may still need, and those before them.
        grouped: How many of the first recent fixes are in the order of their vehicles, which finds those at once.
        kept_from: The time before which the recent fixes were last let go.
        late, late_count: The fixes that came too late, or the latest of them, and how many there were.
        incomplete: How many rows of each vehicle, as text, lacked a vehicle, time or position.
        silences: Those of the recent fixes, as `signal_lost` gives them. The rules are told of one once it is `shown`.
        repeats: Those that `find_repeats` gives, for as long as they are open.
        now: The time of the last query.
        settled: Events up to this time are beyond repair, as the rules of an older checkpoint had let them go.
    """

    enrichment: Enrichment
    index: PlaceIndex | None
    params: Mapping[str, float]
    names: list[str]
    window: int
    forgets: bool
    started: bool = False
    orders: tuple[pl.DataFrame, ...] = ()
    recent: pl.DataFrame = field(default_factory=_no_fixes)
    past: pl.DataFrame = field(default_factory=_no_fixes)
    late: pl.DataFrame = field(default_factory=_no_fixes)
    late_count: int = 0
    incomplete: pl.DataFrame = field(default_factory=no_incomplete_rows)
    silences: pl.DataFrame = field(default_factory=lambda: no_silences(_no_fixes()))
    repeats: pl.DataFrame = field(default_factory=pl.DataFrame)
    now: int = -LATEST
    settled: int = -LATEST
    grouped: int = 0
    kept_from: int = -LATEST

    @property
    def ids(self) -> pl.DataType:
        """The type of the vehicles, which is text until there are fixes."""
        return self.recent["vehicle"].dtype

    def ordered(self, fixes: pl.DataFrame, *, withdrawn: bool) -> "FixStage":
        """With a batch of usable `fixes` to add at the next query or, if `withdrawn`, to take back."""
        fixes = self.enrichment.surround(self._with_known_ids(fixes), self.index)
        self._check_types(fixes)
        stage = self._with_unit_of_fuel(fixes)
        if not self.started:
            none = fixes.clear()
            stage = replace(stage, started=True, recent=none, past=none, late=none, silences=no_silences(none))
            stage = stage.with_its_repeats()
        return replace(stage, orders=(*self.orders, fixes.with_columns(withdrawn=withdrawn)))

    def with_its_repeats(self) -> "FixStage":
        """With the repeats that its recent fixes show."""
        return replace(self, repeats=find_repeats(Tracks.of(self.recent)))

    def correctable_after(self, horizon: int) -> int:
        """The time after which events may change, if fixes may come after the `horizon`.

        The end of a repeat can change all of it. A stage that forgets cannot wait for that, as it may never come.
        """
        if len(self.repeats) and not self.forgets:
            horizon = min(horizon, self.repeats.select(pl.min("since")).item())
        return max(horizon - reach(self.params["maxSilence"]) * MICROS, -LATEST)

    def _with_known_ids(self, fixes: pl.DataFrame) -> pl.DataFrame:
        if not self.started:
            return fixes
        vehicle = fixes["vehicle"].cast(self.ids, strict=False)
        if vehicle.has_nulls():
            raise DataError(f"This batch has vehicles that are not {self.ids}, as those before were.")
        return fixes.with_columns(vehicle)

    def _check_types(self, fixes: pl.DataFrame) -> None:
        """A column may go on in a wider type, but a signal cannot turn from numbers into text."""
        known = _stacked([frame.clear() for frame in (self.recent, *self.orders)]).schema
        columns = signal_columns(fixes.schema)
        read = {column_for(name, columns) for name in self._signals}
        for name in columns:
            before, now = known.get(name, pl.Null()), fixes.schema[name]
            if before == now or pl.Null in (before, now) or (before.is_numeric() and now.is_numeric()):
                continue
            wider = _wider(before, now)
            if wider is None or (name in read and wider != before):
                raise DataError(f"The column {name!r} of this batch holds {now}, but it held {before} before.")

    @property
    def _signals(self) -> list[str]:
        return [name for name in self.names if name not in EVENTS]

    def with_events(self, events: Frames, *, withdrawn: bool) -> "FixStage":
        """With a batch of the user's own `events`, which take the place of any that it derives under their names.

        They are kept, or taken out if `withdrawn`, as the measures of old episodes may need them.
        """
        held = dict(self.enrichment.events)
        for name, frame in events.items():
            held[name] = updated(held.get(name), frame, withdrawn=withdrawn)
        names = [name for name in self.names if name not in held]
        return replace(self, enrichment=replace(self.enrichment, events=held), names=names)

    def _with_unit_of_fuel(self, fixes: pl.DataFrame) -> "FixStage":
        was_share, is_share = self.enrichment.fuel_is_share, fuel_is_share(fixes)
        if was_share and is_share is False:
            raise DataError("fuel was a share of the tank so far, but now exceeds 1. Name liters fuel_l.")
        if was_share is not None:
            return self
        return replace(self, enrichment=replace(self.enrichment, fuel_is_share=is_share))

    def with_incomplete(self, checked: pl.DataFrame) -> "FixStage":
        """With the rows of a `checked` batch counted that lack a vehicle, time or position."""
        more = incomplete_rows(checked).cast({"vehicle": pl.String})
        if more.is_empty():
            return self
        both = pl.concat([self.incomplete, more])
        return replace(self, incomplete=both.group_by("vehicle", "reason").agg(pl.sum("rows")))

    def widened(self, horizon: int) -> tuple["FixStage", Repairs]:
        """The stage with the columns and types of its orders, and how that changes the signals after the `horizon`.

        Rules tell 3 from 3.0, so once a column holds decimals, its earlier readings have to be replaced.
        """
        recent = _stacked([self.recent, *(order.clear().drop("withdrawn") for order in self.orders)])
        if recent.schema == self.recent.schema:
            return self, Repairs({}, {})
        columns = signal_columns(self.recent.schema)
        retyped = [name for name in columns if self.recent.schema[name] not in (recent.schema[name], pl.Null)]
        names = [name for name in self._signals if column_for(name, columns) in retyped]
        sides = [Tracks.of(fixes.filter(micros(fixes) > horizon)) for fixes in (recent, self.recent)]
        return replace(self, recent=recent), Repairs(*(self._events(side, names) if names else {} for side in sides))

    def taken_in(self, horizon: int, now: int, final: int) -> tuple["FixStage", Repairs]:
        """The stage after its orders at a query at `now`, and how events change.

        Fixes up to the `horizon` are too late, and the rules' events up to the time `final` are beyond repair.
        """
        stage, found = self._after_orders(horizon)
        (added, removed), silences, settled = found, self.silences, self.settled
        if "signalLost" in added:
            floor = max(self.correctable_after(horizon), final)
            if len(found.moved_silences(floor)):  # The end of a repeat has told something new of its beginning.
                settled = max(settled, floor)
            kept = silences.join(removed.pop("signalLost"), on=["vehicle", "fix"], how="anti")
            silences = pl.concat([kept, added.pop("signalLost")])
        stage = replace(stage, silences=silences, now=now)
        if self.started and "signalLost" in self.names:
            before, after = self._announced(), stage._announced()
            added, removed = added | without(after, before), removed | without(before, after)
        removed = {name: frame for name, frame in _after(removed, settled).items() if len(frame)}
        return stage, Repairs(_after(added, settled), removed)

    def _after_orders(self, horizon: int) -> tuple["FixStage", Repairs]:
        if not self.orders:
            return self, Repairs({}, {})
        orders = _stacked(list(self.orders))
        is_timely = micros(orders) > horizon
        timely, late = orders.filter(is_timely), orders.filter(~is_timely).drop("withdrawn")
        stage = self._regrouped() if len(timely) * _FEW < len(self.recent) - _FEW_FIXES else self
        found, repeats = stage._repairs(timely)
        if len(self.repeats) and len(self.past):
            overturned = found.moved_silences(horizon - reach(self.params["maxSilence"]) * MICROS)
            if len(overturned):
                stage = stage._with_whole_repeats(overturned)
                found, repeats = stage._repairs(timely)
        stage = replace(stage, repeats=with_found(self.repeats, repeats))
        return stage._with_applied(timely)._with_late(late), found

    def _repairs(self, orders: pl.DataFrame) -> tuple[Repairs, pl.DataFrame]:
        bearing = self.recent if self._reads_pairs else self._fixes_of(orders["vehicle"])
        names = list(dict.fromkeys([*self.names, "signalLost"]))  # The silences also show the freezes.
        return repairs(bearing, orders, self.repeats, self.params["maxSilence"], names, self._events)

    @property
    def _reads_pairs(self) -> bool:
        """Encounters also depend on the vehicles that have not changed."""
        return not set(OF_PAIRS).isdisjoint(self.names)

    def _with_whole_repeats(self, vehicles: pl.Series) -> "FixStage":
        """With all fixes of these vehicles' repeats back among the recent ones, which had only their outlines."""
        repeats = self.repeats.filter(pl.col("vehicle").is_in(vehicles.implode()))
        if self._reads_pairs:
            repeats = self.past.select(pl.col("vehicle").unique()).join(repeats.select(pl.min("since")), how="cross")
        is_needed = is_from_approach_on(self.past, micros(self.past), repeats)
        recent = _stacked([self.recent, self.past.filter(is_needed)])
        return replace(self, recent=recent, past=self.past.filter(~is_needed), kept_from=-LATEST)

    def _regrouped(self) -> "FixStage":
        """With all recent fixes grouped, if many are not."""
        if (len(self.recent) - self.grouped) * _SLACK <= len(self.recent):
            return self
        return replace(self, recent=self.recent.sort("vehicle", maintain_order=True), grouped=len(self.recent))

    def _fixes_of(self, vehicles: pl.Series) -> pl.DataFrame:
        """The recent fixes of these vehicles, in their order, and maybe those of others."""
        if not self.grouped:
            return self.recent
        grouped, others, vehicles = self.recent[: self.grouped], self.recent[self.grouped :], vehicles.unique()
        firsts, stops = (grouped["vehicle"].search_sorted(vehicles, side).to_numpy() for side in ("left", "right"))
        _, rows = all_pairs(firsts.astype(np.int64), stops.astype(np.int64))
        return pl.concat([grouped[rows], others.filter(pl.col("vehicle").is_in(vehicles.implode()))])

    def _with_applied(self, orders: pl.DataFrame) -> "FixStage":
        withdrawn, grouped = orders.filter("withdrawn"), self.grouped
        if len(withdrawn) and grouped:
            grouped = len(applied(self.recent[:grouped], withdrawn))
        return replace(self, recent=applied(self.recent, orders), grouped=grouped, orders=())

    def _events(self, tracks: Tracks, names: list[str]) -> Frames:
        """The named events, where `signalLost` has the further columns of `silences`."""
        if not set(names) <= set(OF_FUEL):
            tracks = self.enrichment.follow(tracks)
        observed = Observations(tracks, self.enrichment, self.params)
        events = observed.events(names)
        if "signalLost" in names:
            events["signalLost"] = observed.lost
        # Text ids come as an Enum of the vehicles at hand, which would differ from batch to batch.
        return {name: frame.cast({"vehicle": self.ids}) for name, frame in events.items()}

    def _announced(self) -> Frames:
        return {"signalLost": self.silences.filter(pl.col("shown") <= self.now).select("time", "vehicle")}

    def derived_anew(self, old_delay: float) -> tuple["FixStage", Frames]:
        """The stage with the silences of its fixes, and all events after `settled` that the rules should have.

        The rules have had events that were derived otherwise, with `signalLost` `old_delay` seconds after its fix.
        """
        fixes = _stacked([self.past, self.recent])
        stage = replace(self, past=fixes.clear(), recent=fixes, grouped=0, kept_from=-LATEST).moved_on()
        events = stage._events(Tracks.of(stage.recent), self.names)
        if "signalLost" in events:
            stage = replace(stage, silences=stage._with_overdue(events["signalLost"], old_delay))
            events |= stage._announced()
        return stage, _after(events, self.settled)

    def _with_overdue(self, silences: pl.DataFrame, old_delay: float) -> pl.DataFrame:
        """A silence that began in the settled past, which the rules have not heard of yet, begins right after that."""
        if self.settled == -LATEST:
            return silences
        clock, fix = clock_of(self.recent), pl.col("fix")
        last_fixes = self.recent.filter(micros(self.recent) <= self.settled).group_by("vehicle")
        silences = silences.join(last_fixes.agg(last=micros(self.recent).max()), on="vehicle", how="left")
        is_overdue = (fix == pl.col("last")) & (fix + round(old_delay * MICROS) > self.settled)
        first_tick = clock.decode(pl.lit(self.settled * clock.per_unit // MICROS + 1, pl.Int64))
        time = pl.when(is_overdue).then(pl.max_horizontal("time", first_tick)).otherwise("time")
        return silences.with_columns(time=time).drop("last")

    def _with_late(self, fixes: pl.DataFrame) -> "FixStage":
        if fixes.is_empty():
            return self
        late = _stacked([self.late, fixes])
        if self.forgets:
            late = late.tail(MAX_LATE_ROWS).rechunk()
        return replace(self, late=late, late_count=self.late_count + len(fixes))

    def moved_on(self) -> "FixStage":
        """After a query, without the recent fixes that no repair can need. Of many, those are let go now and then."""
        oldest = max(self.now - self.window - memory(self.params["maxSilence"]), -LATEST)
        repeats = still_open(self.repeats, self.now - self.window)
        is_soon = (oldest - self.kept_from) * _SLACK < self.now - oldest
        if is_soon and len(self.recent) > _FEW_FIXES:
            return replace(self, recent=self._with_tail_joined(), silences=self.silences.rechunk(), repeats=repeats)
        is_needed = self.recent.select(micros(self.recent) >= oldest).to_series()
        is_recent = self.silences["fix"] >= oldest
        if len(repeats):
            is_needed |= outlines(self.recent, repeats)
            is_recent |= is_from_approach_on(self.silences, pl.col("fix"), repeats)
        past, enrichment = self.past, self.enrichment
        if self.forgets:
            enrichment = replace(
                enrichment, events={name: since(each, oldest) for name, each in enrichment.events.items()}
            )
        else:
            past = pl.concat([past, self.recent.filter(~is_needed)], how="diagonal_relaxed", rechunk=False)
        silences = self.silences.filter(is_recent).rechunk()
        recent = self.recent.filter(is_needed).rechunk()
        stage = replace(self, enrichment=enrichment, past=past, recent=recent, silences=silences, kept_from=oldest)
        return replace(stage, repeats=repeats, grouped=int(is_needed[: self.grouped].sum()))

    def _with_tail_joined(self) -> pl.DataFrame:
        """The recent fixes in few chunks, since each batch adds one and Polars pays for each."""
        if self.recent.n_chunks() <= _MOST_CHUNKS:
            return self.recent
        return pl.concat([self.recent[: self.grouped], self.recent[self.grouped :].rechunk()], rechunk=False)

    def observed(self, now: int | None) -> Observations:
        """What the fixes that are held show, up to `now`."""
        fixes = _stacked([self.past, self.recent])
        if now is not None:
            fixes = fixes.filter(micros(fixes) <= now)
        if not self.started and self.enrichment.zone_index is not None:
            fixes = fixes.with_columns(zones_around(fixes, self.enrichment.zone_index))
        tracks = self.enrichment.follow(Tracks.of(fixes))
        incomplete = self.incomplete.cast({"vehicle": self.ids}, strict=False)
        tracks = replace(tracks, dropped=pl.concat([incomplete, tracks.dropped]))
        return Observations(tracks, self.enrichment, self.params)

    def times(self) -> pl.Series:
        """The times of the recent fixes, and of those that wait for the next query."""
        return pl.concat([frame["time"] for frame in (self.recent, *self.orders)])
