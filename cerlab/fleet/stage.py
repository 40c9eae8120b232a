"""The stage before a fleet's rules: it holds the recent fixes, and turns changes to them into events and retractions.

Times here are microseconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from cerlab.calculus.online.monitor import MAX_LATE_ROWS
from cerlab.core.errors import DataError
from cerlab.core.time import LATEST
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.fixes import (
    FULL_TANK,
    MICROS,
    REQUIRED,
    Tracks,
    check_fixes,
    clock_of,
    fuel_is_share,
    incomplete_rows,
    micros,
)
from cerlab.fleet.motion import add_motion
from cerlab.fleet.repair import Frames, applied, memory, repairs, without
from cerlab.fleet.silence import signal_lost, silences
from cerlab.geo.places import PlaceIndex

_KEPT = (*REQUIRED, "speed_kmh", "heading_deg", *FULL_TANK, "place", "place_m", "temperature_c", "frozen_precipitation")


class Repairs(NamedTuple):
    """The events to push and those to retract, by name."""

    added: Frames
    removed: Frames


def usable(checked: pl.DataFrame) -> pl.DataFrame:
    """The rows and columns of `checked` fixes that a stage keeps."""
    return checked.select(name for name in checked.columns if name in _KEPT).drop_nulls(REQUIRED)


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
        names: The events to derive.
        window: How late a fix may come.
        forgets: Whether fixes are dropped once no repair can need them.
        started: Whether fixes have shown their types of vehicle and time.
        orders: The batches since the last query. Rows marked `withdrawn` are retractions.
        recent, past: The fixes that a repair may still need, and those before them.
        late, late_count: The fixes that came too late, or the latest of them, and how many there were.
        incomplete: How many rows of each vehicle, as text, lacked a vehicle, time or position.
        silences: Those of the recent fixes, as `signal_lost` gives them. The rules are told of one once it is `shown`.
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
    now: int = -LATEST
    settled: int = -LATEST

    @property
    def ids(self) -> pl.DataType:
        """The type of the vehicles, which is text until there are fixes."""
        return self.recent["vehicle"].dtype

    def ordered(self, fixes: pl.DataFrame, *, withdrawn: bool) -> "FixStage":
        """With a batch of usable `fixes` to add at the next query or, if `withdrawn`, to take back."""
        fixes = self.enrichment.surround(self._with_known_ids(fixes), self.index)
        stage = self._with_unit_of_fuel(fixes)
        if not self.started:
            none = fixes.clear()
            stage = replace(stage, started=True, recent=none, past=none, late=none, silences=no_silences(none))
        return replace(stage, orders=(*self.orders, fixes.with_columns(withdrawn=withdrawn)))

    def _with_known_ids(self, fixes: pl.DataFrame) -> pl.DataFrame:
        if not self.started:
            return fixes
        vehicle = fixes["vehicle"].cast(self.ids, strict=False)
        if vehicle.has_nulls():
            raise DataError(f"This batch has vehicles that are not {self.ids}, as those before were.")
        return fixes.with_columns(vehicle)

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

    def taken_in(self, horizon: int, now: int) -> tuple["FixStage", Repairs]:
        """The stage after its orders at a query at `now`, and how events change. Up to the `horizon` is too late."""
        stage, (added, removed) = self._after_orders(horizon)
        silences = self.silences
        if "signalLost" in added:
            kept = silences.join(removed["signalLost"], on=["vehicle", "fix"], how="anti")
            silences = pl.concat([kept, added["signalLost"]])
        stage = replace(stage, silences=silences, now=now)
        if self.started and "signalLost" in self.names:
            before, after = self._announced(), stage._announced()
            added, removed = added | without(after, before), removed | without(before, after)
        removed = {name: frame for name, frame in self._unsettled(removed).items() if len(frame)}
        return stage, Repairs(self._unsettled(added), removed)

    def _after_orders(self, horizon: int) -> tuple["FixStage", Repairs]:
        if not self.orders:
            return self, Repairs({}, {})
        orders = pl.concat(self.orders, how="diagonal_relaxed")
        is_timely = micros(orders) > horizon
        timely, late = orders.filter(is_timely), orders.filter(~is_timely).drop("withdrawn")
        stage = replace(self, recent=applied(self.recent, timely), orders=())
        has_fuel = "fuelLevel" in self.names and bool(FULL_TANK.keys() & set(stage.recent.columns))
        derive = partial(self._events, names=[name for name in self.names if name != "fuelLevel" or not has_fuel])
        derive_fuel = partial(self._events, names=["fuelLevel"]) if has_fuel else None
        found = repairs(self.recent, timely, self.params["maxSilence"], derive, derive_fuel)
        return stage._with_late(late), Repairs(*found)

    def _events(self, tracks: Tracks, names: list[str]) -> Frames:
        """The named events, where `signalLost` has the further columns of `silences`."""
        events = self.enrichment.events(tracks, self.params, [name for name in names if name != "signalLost"])
        if "signalLost" in names:
            longest = self.params["maxSilence"]
            events["signalLost"] = signal_lost(tracks, silences(tracks, longest), longest)
        # Text ids come as an Enum of the vehicles at hand, which would differ from batch to batch.
        return {name: frame.cast({"vehicle": self.ids}) for name, frame in events.items()}

    def _announced(self) -> Frames:
        return {"signalLost": self.silences.filter(pl.col("shown") <= self.now).select("time", "vehicle")}

    def _unsettled(self, events: Frames) -> Frames:
        if self.settled == -LATEST:
            return events
        return {name: frame.filter(micros(frame) > self.settled) for name, frame in events.items()}

    def derived_anew(self, old_delay: float) -> tuple["FixStage", Frames]:
        """The stage with the silences of its fixes, and all events after `settled` that the rules should have.

        The rules have had events that were derived otherwise, with `signalLost` `old_delay` seconds after its fix.
        """
        fixes = pl.concat([self.past, self.recent], how="diagonal_relaxed")
        stage = replace(self, past=fixes.clear(), recent=fixes).moved_on()
        events = stage._events(add_motion(Tracks.of(stage.recent)), self.names)
        if "signalLost" in events:
            stage = replace(stage, silences=stage._with_overdue(events["signalLost"], old_delay))
            events |= stage._announced()
        return stage, stage._unsettled(events)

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
        late = pl.concat([self.late, fixes], how="diagonal_relaxed")
        if self.forgets:
            late = late.tail(MAX_LATE_ROWS).rechunk()
        return replace(self, late=late, late_count=self.late_count + len(fixes))

    def moved_on(self) -> "FixStage":
        """After a query, with only those fixes left as recent that a repair may need."""
        oldest = max(self.now - self.window - memory(self.params["maxSilence"]), -LATEST)
        is_needed = micros(self.recent) >= oldest
        past = self.past
        if not self.forgets:
            past = pl.concat([past, self.recent.filter(~is_needed)], how="diagonal_relaxed", rechunk=False)
        silences = self.silences.filter(pl.col("fix") >= oldest).rechunk()
        return replace(self, past=past, recent=self.recent.filter(is_needed).rechunk(), silences=silences)

    def tracks(self, now: int | None) -> Tracks:
        """The fixes that are held, up to `now`, with their motion."""
        fixes = pl.concat([self.past, self.recent], how="diagonal_relaxed")
        if now is not None:
            fixes = fixes.filter(micros(fixes) <= now)
        tracks = add_motion(Tracks.of(fixes))
        incomplete = self.incomplete.cast({"vehicle": self.ids}, strict=False)
        return replace(tracks, dropped=pl.concat([incomplete, tracks.dropped]))

    def times(self) -> pl.Series:
        """The times of the recent fixes, and of those that wait for the next query."""
        return pl.concat([frame["time"] for frame in (self.recent, *self.orders)])
