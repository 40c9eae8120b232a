"""The stage before a fleet's rules: it holds the recent fixes, and turns changes to them into events and retractions.

Times here are microseconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from cerlab.calculus.online.monitor import MAX_LATE_ROWS
from cerlab.core.errors import DataError
from cerlab.fleet.enrichment import Enrichment
from cerlab.fleet.fixes import FULL_TANK, REQUIRED, Tracks, check_fixes, fuel_is_share, micros
from cerlab.fleet.motion import add_motion
from cerlab.fleet.repair import Frames, applied, memory, repairs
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
        incomplete: How many rows lacked a vehicle, time or position.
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
    incomplete: int = 0

    @property
    def ids(self) -> pl.DataType:
        """The type of the vehicles, which is text until there are fixes."""
        return self.recent["vehicle"].dtype

    def ordered(self, fixes: pl.DataFrame, *, withdrawn: bool) -> "FixStage":
        """With a batch of usable `fixes` to add at the next query or, if `withdrawn`, to take back."""
        fixes = self.enrichment.surround(self._with_known_ids(fixes), self.index)
        stage = self._with_unit_of_fuel(fixes)
        if not self.started:
            stage = replace(stage, started=True, recent=fixes.clear(), past=fixes.clear(), late=fixes.clear())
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

    def taken_in(self, horizon: int) -> tuple["FixStage", Repairs]:
        """The stage after its orders, and how they change the events. Fixes up to the `horizon` are too late."""
        if not self.orders:
            return self, Repairs({}, {})
        orders = pl.concat(self.orders, how="diagonal_relaxed")
        is_timely = micros(orders) > horizon
        timely, late = orders.filter(is_timely), orders.filter(~is_timely).drop("withdrawn")
        added, removed = repairs(self.recent, timely, self.params["maxSilence"], self._events)
        removed = {name: frame for name, frame in removed.items() if len(frame)}
        stage = replace(self, recent=applied(self.recent, timely), orders=())
        return stage._with_late(late), Repairs(added, removed)

    def _events(self, tracks: Tracks) -> Frames:
        events = self.enrichment.events(tracks, self.params, self.names)
        # Text ids come as an Enum of the vehicles at hand, which would differ from batch to batch.
        return {name: frame.cast({"vehicle": self.ids}) for name, frame in events.items()}

    def _with_late(self, fixes: pl.DataFrame) -> "FixStage":
        if fixes.is_empty():
            return self
        late = pl.concat([self.late, fixes], how="diagonal_relaxed")
        if self.forgets:
            late = late.tail(MAX_LATE_ROWS).rechunk()
        return replace(self, late=late, late_count=self.late_count + len(fixes))

    def moved_on(self, now: int) -> "FixStage":
        """After a query at `now`, with only those fixes left as recent that a repair may need."""
        is_needed = micros(self.recent) >= now - self.window - memory(self.params["maxSilence"])
        past = self.past
        if not self.forgets:
            past = pl.concat([past, self.recent.filter(~is_needed)], how="diagonal_relaxed", rechunk=False)
        return replace(self, past=past, recent=self.recent.filter(is_needed).rechunk())

    def tracks(self, now: int | None) -> Tracks:
        """The fixes that are held, up to `now`, with their motion."""
        fixes = pl.concat([self.past, self.recent], how="diagonal_relaxed")
        if now is not None:
            fixes = fixes.filter(micros(fixes) <= now)
        return replace(add_motion(Tracks.of(fixes)), incomplete=self.incomplete)

    def times(self) -> pl.Series:
        """The times of the recent fixes, and of those that wait for the next query."""
        return pl.concat([frame["time"] for frame in (self.recent, *self.orders)])
